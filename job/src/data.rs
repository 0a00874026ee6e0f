//! The part of a job that lies in files, which its description alone does not fix.

use crate::buffer::{CHUNK_BYTES, Contents, pieces};
use crate::{Job, Result};

impl Job {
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
