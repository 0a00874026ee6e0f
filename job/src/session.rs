//! Carries a job out on a device: upload, launch, check, save.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use isa::TensorMap;

use crate::buffer::{CHUNK_BYTES, Contents, pieces};
use crate::check::Comparison;
use crate::{Buffer, BufferId, Check, CheckResult, Error, Expected, Job, Launch, Outputs, Sample, npy};

/// Writes an array's next elements into each slice that it is given.
pub type Filler<'a> = dyn FnMut(&mut [u8]) -> Result<(), Error> + 'a;

/// A GPU, simulated or real, that has the job's kernels loaded. It keeps whatever it measures of the launches.
pub trait Device {
    /// Why it stopped: a kernel's fault, or input that is refused.
    type Error: From<Error>;

    /// Reserves memory that reads as zero, and returns its address. `name` is for messages.
    fn allocate(&mut self, name: &str, bytes: u64) -> Result<u64, Self::Error>;

    /// Copies to the device.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Self::Error>;

    /// Fills so many bytes from `address` on. `next` writes the next of them into each slice that it is given, which
    /// must hold whole elements. A device whose memory is the host's can so spare a copy.
    fn fill(&mut self, address: u64, bytes: u64, next: &mut Filler<'_>) -> Result<(), Self::Error> {
        let mut chunk = vec![0; CHUNK_BYTES];
        pieces(bytes, CHUNK_BYTES).try_for_each(|(offset, length)| {
            next(&mut chunk[..length])?;
            self.write(address + offset, &chunk[..length])
        })
    }

    /// Copies from the device.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Self::Error>;

    /// The bytes of a tensor map.
    fn encode_map(&self, map: &TensorMap) -> Result<[u8; TensorMap::BYTES], Self::Error> {
        Ok(map.encode())
    }

    /// Runs a kernel to its end. `addresses` is for [`Launch::parameter_bytes`].
    fn launch(&mut self, launch: &Launch, addresses: &[u64]) -> Result<(), Self::Error>;
}

/// A job whose buffers are on a device.
pub struct Session<'a, D> {
    job: &'a Job,
    device: &'a mut D,
    addresses: Vec<u64>,
}

impl<'a, D: Device> Session<'a, D> {
    /// Allocates the buffers and fills them. Buffers of zeros are not touched.
    pub fn upload(job: &'a Job, device: &'a mut D) -> Result<Self, D::Error> {
        let addresses = job.buffers.iter().map(|buffer| device.allocate(&buffer.name, buffer.layout.bytes()));
        let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
        for (buffer, &address) in job.buffers.iter().zip(&addresses) {
            if let Some(map) = buffer.tensor_map() {
                let bytes = device.encode_map(&map.at(&addresses))?;
                device.write(address, &bytes)?;
            } else if !matches!(buffer.contents, Contents::Zeros | Contents::Uninitialised) {
                device.fill(address, buffer.layout.bytes(), &mut buffer.stream()?)?;
            }
        }
        Ok(Self { job, device, addresses })
    }

    /// Runs the launches in order, up to the first that fails.
    pub fn launch_all(&mut self) -> Result<(), D::Error> {
        self.job.launches.iter().try_for_each(|launch| self.device.launch(launch, &self.addresses))
    }

    /// Makes every check.
    pub fn check(&mut self) -> Result<Vec<CheckResult>, D::Error> {
        self.job.checks.iter().map(|check| self.compare(check)).collect()
    }

    /// Reads a buffer's bytes from `offset` on.
    fn read(&mut self, buffer: BufferId, offset: u64, bytes: &mut [u8]) -> Result<(), D::Error> {
        self.device.read(self.addresses[buffer.0] + offset, bytes)
    }

    /// Writes each buffer to `folder/NAME.npy`.
    pub fn save(&mut self, folder: &Path, outputs: &mut Outputs) -> Result<(), D::Error> {
        Outputs::create_folder(folder)?;
        let mut chunk = vec![0; CHUNK_BYTES];
        for (index, buffer) in
            self.job.buffers.iter().enumerate().filter(|(_, buffer)| buffer.tensor_map().is_none())
        {
            let path = folder.join(format!("{}.npy", buffer.name));
            let mut file = outputs.create(&path)?;
            let mut write =
                |bytes: &[u8]| file.write_all(bytes).map_err(|error| Error::cannot_write(&path, error));
            write(&npy::header(&buffer.layout))?;
            for (offset, length) in pieces(buffer.layout.bytes(), CHUNK_BYTES) {
                self.read(BufferId(index), offset, &mut chunk[..length])?;
                write(&chunk[..length])?;
            }
        }
        Ok(())
    }

    /// The address of each of the job's buffers.
    pub fn addresses(&self) -> &[u64] {
        &self.addresses
    }

    /// About `most` elements of each buffer that a kernel under test was given.
    pub fn sample(&mut self, most: u64) -> Result<Vec<Sample>, D::Error> {
        let job = self.job;
        let given = job
            .launches_under_test()
            .flat_map(|launch| &launch.arguments)
            .filter_map(|argument| Some(job.reached_by(argument)?.0));
        let given: BTreeSet<usize> = given.collect();
        given
            .into_iter()
            .map(|index| self.fill(BufferId(index), Sample::new(&job.buffers[index], most)))
            .collect()
    }

    /// The elements that `other` holds of the buffer of its name, if there is one of its type and size.
    pub fn sample_like(&mut self, other: &Sample) -> Result<Option<Sample>, D::Error> {
        let found = self.job.buffers.iter().position(|Buffer { name, layout, .. }| {
            (name, layout.element(), layout.elements()) == (&other.buffer, other.element, other.elements)
        });
        found.map(|index| self.fill(BufferId(index), other.emptied())).transpose()
    }

    fn fill(&mut self, buffer: BufferId, mut sample: Sample) -> Result<Sample, D::Error> {
        let (size, mut chunk) = (sample.element.bytes(), vec![0; CHUNK_BYTES]);
        for (first, count) in pieces(sample.elements, CHUNK_BYTES / size) {
            self.read(buffer, first * size as u64, &mut chunk[..count * size])?;
            sample.absorb(first, &chunk[..count * size]);
        }
        Ok(sample)
    }

    fn compare(&mut self, check: &Check) -> Result<CheckResult, D::Error> {
        let buffers = &self.job.buffers;
        let mut comparison =
            Comparison::new(&buffers[check.buffer.0], check.expected.buffer(buffers), check.tolerance);
        if check.tolerance > 0.0 {
            self.walk(check, |_, _, expected| comparison.weigh(expected))?;
        }
        self.walk(check, |first, actual, expected| comparison.compare(first, actual, expected))?;
        Ok(comparison.result)
    }

    /// Shows `visit` each chunk of a check: its first index, its actual bytes and its expected bytes.
    fn walk(&mut self, check: &Check, mut visit: impl FnMut(u64, &[u8], &[u8])) -> Result<(), D::Error> {
        let buffers = &self.job.buffers;
        let wanted = check.expected.buffer(buffers);
        let (size, wanted_size) =
            (buffers[check.buffer.0].layout.element.bytes(), wanted.layout.element.bytes());
        let (mut actual, mut expected) = (vec![0; CHUNK_BYTES], vec![0; CHUNK_BYTES]);
        let mut stream = wanted.stream()?;
        for (first, count) in pieces(wanted.layout.elements(), CHUNK_BYTES / size.max(wanted_size)) {
            let (actual, expected) = (&mut actual[..count * size], &mut expected[..count * wanted_size]);
            self.read(check.buffer, (check.start + first) * size as u64, actual)?;
            match check.expected {
                Expected::Buffer(other) => self.read(other, first * wanted_size as u64, expected)?,
                Expected::Array(_) => stream(expected)?,
            }
            visit(check.start + first, actual, expected);
        }
        Ok(())
    }
}
