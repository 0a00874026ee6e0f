//! Jobs from text to results, on a device that is only memory.

mod arguments;
mod checks;
mod files;
mod mutations;
mod tensor_maps;
mod workloads;

use std::path::Path;

use isa::Dim3;
use warpsim_job::{Device, Error, Job, Launch, Parameters, Result, Session, Workload};

/// A buffer's address is its number in the upper half.
#[derive(Default)]
struct Memory {
    buffers: Vec<Vec<u8>>,
    bytes_written: usize,
}

impl Memory {
    fn at(&mut self, address: u64, length: usize) -> &mut [u8] {
        &mut self.buffers[(address >> 32) as usize][address as u32 as usize..][..length]
    }
}

impl Device for Memory {
    type Error = Error;

    fn allocate(&mut self, _: &str, bytes: u64) -> Result<u64> {
        if bytes > 1 << 24 {
            return Err(Error::new("out of memory"));
        }
        self.buffers.push(vec![0; bytes as usize]);
        Ok((self.buffers.len() as u64 - 1) << 32)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.bytes_written += bytes.len();
        self.at(address, bytes.len()).copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(self.at(address, bytes.len()));
        Ok(())
    }

    fn launch(&mut self, _: &Launch, _: &[u64]) -> Result<()> {
        Ok(())
    }
}

fn single(arguments: &[&str]) -> Result<Job> {
    Job::single(
        Path::new("k.ptx"),
        Parameters::new(),
        Launch::new(Dim3::linear(1), Dim3::linear(1)),
        arguments,
    )
}

fn workload(text: &str) -> Result<Job> {
    Workload::parse(Path::new("w.ron"), text)?.job(&Parameters::new())
}

/// The bytes that a buffer starts with.
fn contents(description: &str) -> Result<Vec<u8>> {
    let mut memory = Memory::default();
    Session::upload(&single(&[description])?, &mut memory)?;
    Ok(memory.buffers.remove(0))
}

fn words(description: &str) -> Vec<u32> {
    contents(description).unwrap().as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect()
}

/// A `.npy` file as NumPy writes it.
fn npy(dtype: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {dtype}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "expected `{words}` in: {message}");
}
