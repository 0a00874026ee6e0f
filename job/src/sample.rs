//! A buffer's contents in little room: a checksum of all of it, and evenly spaced elements.

use serde::{Deserialize, Serialize};

use crate::error::refuse;
use crate::{Buffer, Element, Number, Result};

/// What a buffer held at the end of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The buffer's name.
    pub buffer: String,
    /// The type of its elements.
    pub element: Element,
    /// How many it has.
    pub elements: u64,
    /// The CRC-32 of all its bytes.
    pub crc32: u32,
    /// Elements 0, `stride`, 2 x `stride` and so on are kept.
    pub stride: u64,
    /// Their little-endian bytes.
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}

/// How two runs' results differ in one buffer.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The buffer's name.
    pub buffer: String,
    /// The type of its elements.
    pub element: Element,
    /// How many it has.
    pub elements: u64,
    /// How many of them were at hand.
    pub compared: u64,
    /// How many of those differ.
    pub differing: u64,
    /// The worst of them. It is absent if only the checksums differ.
    pub largest: Option<Deviation>,
}

/// An element on which two runs differ.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Deviation {
    /// Its place in the flattened buffer.
    pub index: u64,
    /// What the simulator computed.
    pub simulated: Number,
    /// What the card did.
    pub measured: Number,
    /// The difference, over the sum of the measured and the mean magnitude, which is a check's measure too. It is 1
    /// where only one of the two is finite.
    pub relative: f64,
}

impl Sample {
    /// An empty sample that will keep about `most` of a buffer's elements.
    pub(crate) fn new(buffer: &Buffer, most: u64) -> Self {
        let (element, elements) = (buffer.layout.element(), buffer.layout.elements());
        // An odd stride visits every lane of a warp, and every column of most matrices.
        let stride = elements.div_ceil(most.max(1)) | 1;
        Self { buffer: buffer.name.clone(), element, elements, crc32: 0, stride, bytes: Vec::new() }
    }

    /// An empty sample that will keep the same elements.
    pub(crate) fn emptied(&self) -> Self {
        Self { buffer: self.buffer.clone(), crc32: 0, bytes: Vec::new(), ..*self }
    }

    /// Takes in the buffer's next chunk, which starts at element `first`.
    pub(crate) fn absorb(&mut self, first: u64, chunk: &[u8]) {
        let mut digest = crc32fast::Hasher::new_with_initial(self.crc32);
        digest.update(chunk);
        self.crc32 = digest.finalize();
        if self.stride == 1 {
            return self.bytes.extend(chunk);
        }
        let skipped = (first.next_multiple_of(self.stride) - first) as usize;
        let kept = chunk.chunks_exact(self.element.bytes()).skip(skipped).step_by(self.stride as usize);
        self.bytes.extend(kept.flatten());
    }

    pub(crate) fn check(&self) -> Result<()> {
        let kept = (self.stride > 0).then(|| self.elements.div_ceil(self.stride));
        if kept.and_then(|kept| kept.checked_mul(self.element.bytes() as u64))
            != Some(self.bytes.len() as u64)
        {
            refuse!("the `bytes` of `{}` do not fit its `elements` and `stride`", self.buffer);
        }
        Ok(())
    }

    /// How a simulation's sample of the same elements differs from this measured one, if it does.
    pub fn difference(&self, simulated: &Self) -> Option<Difference> {
        if self == simulated {
            return None;
        }
        let compared = self.elements.div_ceil(self.stride);
        let magnitudes = self.values().map(|value| value.to_f64().abs()).filter(|size| size.is_finite());
        let mean: f64 = magnitudes.map(|magnitude| magnitude / compared as f64).sum();
        let (mut differing, mut largest) = (0, None::<Deviation>);
        for (place, (measured, simulated)) in (0..).zip(self.values().zip(simulated.values())) {
            let (card, model) = (measured.to_f64(), simulated.to_f64());
            if measured == simulated || card.is_nan() && model.is_nan() {
                continue;
            }
            differing += 1;
            let relative = Some((model - card).abs() / (card.abs() + mean)).filter(|ratio| ratio.is_finite());
            let relative = relative.unwrap_or(1.0);
            if largest.is_none_or(|largest| relative > largest.relative) {
                largest = Some(Deviation { index: place * self.stride, simulated, measured, relative });
            }
        }
        let (buffer, element, elements) = (self.buffer.clone(), self.element, self.elements);
        Some(Difference { buffer, element, elements, compared, differing, largest })
    }

    fn values(&self) -> impl Iterator<Item = Number> {
        self.bytes.chunks_exact(self.element.bytes()).map(|bytes| self.element.decode(bytes))
    }
}
