//! Buffers, launches and checks, with every size worked out.

use std::path::{Path, PathBuf};

use crate::buffer::{CHUNK_BYTES, Contents, Context, pieces};
use crate::error::refuse;
use crate::{
    Argument, Buffer, BufferId, Cache, Check, CounterBound, Error, Expected, Launch, Parameters, Result,
    Role, Value,
};

/// Everything that one run does.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Job {
    /// The file that holds the kernels.
    pub source: PathBuf,
    /// Macros for a `.cu` source, as `NAME=VALUE`.
    pub defines: Vec<String>,
    /// The workload's parameters as they were used.
    pub parameters: Parameters,
    /// The arrays in device memory.
    pub buffers: Vec<Buffer>,
    /// The launches in order, helpers first.
    pub launches: Vec<Launch>,
    /// What must hold after the last launch.
    pub checks: Vec<Check>,
    /// What must hold of the counters of a timed simulation.
    pub bounds: Vec<CounterBound>,
}

impl Job {
    /// A job that does nothing yet with the kernels of `source`.
    pub fn new(source: &Path) -> Self {
        Self { source: source.to_owned(), ..Self::default() }
    }

    /// A job of one launch, with `arguments` as `--arg` takes them. Argument K, if a buffer, is named `argK`.
    pub fn single(
        source: &Path,
        parameters: Parameters,
        mut launch: Launch,
        arguments: &[impl AsRef<str>],
    ) -> Result<Self> {
        let mut job = Self { parameters, ..Self::new(source) };
        for (position, text) in arguments.iter().map(AsRef::as_ref).enumerate() {
            let argument = job.add_argument(position, text);
            launch.arguments.push(argument.map_err(|error| error.at(format_args!("argument {position}")))?);
        }
        job.launches.push(launch);
        Ok(job)
    }

    fn add_argument(&mut self, position: usize, text: &str) -> Result<Argument> {
        if !Buffer::is_description(text) {
            return Value::parse(text, &self.parameters).map(Argument::Value);
        }
        let context = Context { parameters: &self.parameters, folder: Path::new(""), seed: position as u64 };
        self.buffers.push(Buffer::parse(&format!("arg{position}"), text, context)?);
        Ok(Argument::Buffer(BufferId(self.buffers.len() - 1)))
    }

    /// Adds a check against a `.npy` file. The buffer is given by its name, or by its position among the last
    /// launch's arguments.
    pub fn expect(&mut self, buffer: &str, file: &Path, tolerance: f64) -> Result<()> {
        let arguments = self.launches.last().map_or(&[][..], |launch| &launch.arguments);
        let buffer = match buffer.parse().map(|position: usize| arguments.get(position)) {
            Ok(Some(Argument::Buffer(id))) => *id,
            Ok(Some(value)) => refuse!("argument {buffer} is {}, not a buffer", value.describe()),
            Ok(None) => refuse!("there are {} arguments, counted from 0", arguments.len()),
            Err(_) => self.buffer_named(buffer)?,
        };
        let expected = Expected::Array(Buffer::from_file(&file.display().to_string(), file)?);
        self.checks.push(Check::new(&self.buffers, buffer, None, expected, tolerance)?);
        Ok(())
    }

    /// The buffer that an argument gives a kernel, itself or through a tensor map.
    pub fn reached_by(&self, argument: &Argument) -> Option<BufferId> {
        match argument {
            Argument::Buffer(id) => Some(self.buffers[id.0].tensor_map().map_or(*id, |map| map.buffer)),
            Argument::TensorMap(map) => Some(map.buffer),
            Argument::Value(_) => None,
        }
    }

    /// The buffer of this name.
    pub fn buffer_named(&self, name: &str) -> Result<BufferId> {
        let names = || self.buffers.iter().map(|buffer| buffer.name.as_str());
        let unknown =
            || Error::new(format!("`{name}` is not a buffer; {}", crate::suggestion(name, names())));
        names().position(|known| known == name).map(BufferId).ok_or_else(unknown)
    }

    /// The launches that are reported, which are all but the helpers.
    pub fn launches_under_test(&self) -> impl Iterator<Item = &Launch> + Clone {
        self.launches.iter().filter(|launch| launch.role != Role::Helper)
    }

    /// The launches that are timed.
    pub fn timed_launches(&self) -> impl Iterator<Item = &Launch> {
        self.launches.iter().filter(|launch| launch.role == Role::Timed)
    }

    /// The job with its launches made a second time on warm caches, as a benchmark's loop makes them. The times
    /// of the second round are the ones that count. It has no checks, since a kernel may change its own input.
    pub fn warmed(&self) -> Self {
        let mut warmed = Self { checks: Vec::new(), ..self.clone() };
        let again = self.launches_under_test();
        warmed.launches.extend(again.map(|launch| Launch { cache: Cache::Warm, ..launch.clone() }));
        warmed
    }

    /// Shows `visit`, a chunk at a time, every array that the job reads from a file, as input or to check against.
    pub fn read_files(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let expected = self.checks.iter().map(|check| check.expected.buffer(&self.buffers));
        let arrays = self.buffers.iter().chain(expected);
        for array in arrays.filter(|array| matches!(array.contents, Contents::File(_))) {
            let (mut stream, mut chunk) = (array.stream()?, vec![0; CHUNK_BYTES]);
            for (_, length) in pieces(array.layout.bytes(), CHUNK_BYTES) {
                stream(&mut chunk[..length])?;
                visit(&chunk[..length]);
            }
        }
        Ok(())
    }
}
