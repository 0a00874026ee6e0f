//! The driver's functions for tensor maps, which a program reaches through `cudaGetDriverEntryPoint`.
//!
//! Their results are the driver's, whose numbers for success and for an invalid value are the runtime's too.

use isa::{TensorDimension, TensorElement, TensorMap};

use super::{Answer, Code, Runtime, Table, Words, lacking, require};

/// In the order in which the shim passes their addresses.
const FUNCTIONS: [&str; 2] = ["cuTensorMapEncodeTiled", "cuTensorMapReplaceAddress"];
const LEAST_CAPABILITY: u32 = 90;

pub(super) const CALLS: Table = &[
    ("cudaGetDriverEntryPoint", |r, words| r.entry_point(words)),
    ("cudaGetDriverEntryPointByVersion", |r, words| r.entry_point(words)),
    (FUNCTIONS[0], |r, words| r.encode_tiled(words)),
    (FUNCTIONS[1], |r, [map, address, ..]| r.replace_address(map, address)),
];

/// Whether a call is the driver's, and so leaves the runtime's last error alone.
pub(super) fn is_of_driver(name: &str) -> bool {
    FUNCTIONS.contains(&name)
}

/// What one of the driver's enums stands for.
fn chosen<T: Copy>(choices: &[T], number: u64, what: &str) -> Answer<T> {
    let choice = choices.get(number as u32 as usize).copied();
    choice.ok_or_else(|| Code::InvalidValue.because(format!("there is no {what} {}", number as u32)))
}

impl Runtime<'_> {
    fn entry_point(&mut self, [symbol, out, status, functions @ ..]: Words) -> Answer {
        require(symbol != 0, Code::InvalidValue, "the symbol is a null pointer")?;
        let name = self.machine.host.text(symbol)?;
        let position = FUNCTIONS.iter().position(|function| *function == name);
        self.put(out, functions[position.ok_or_else(|| lacking(&format!("the driver's `{name}`")))?])?;
        self.offer(status, 0_u32)
    }

    fn encode_tiled(&mut self, words: Words) -> Answer {
        let [out, element, rank, address, sizes, strides, boxes, steps, interleave, swizzle, promotion, fill] =
            words;
        let (element, rank) =
            (chosen(&TensorElement::OF_DRIVER, element, "data type")?, u64::from(rank as u32));
        require(
            rank <= TensorMap::MOST_DIMENSIONS as u64,
            Code::InvalidValue,
            "a tensor has at most 5 dimensions",
        )?;
        let mut dimensions = Vec::new();
        for k in 0..rank {
            dimensions.push(TensorDimension {
                size: self.item(sizes, k)?,
                stride: if k == 0 { element.bytes().into() } else { self.item(strides, k - 1)? },
                box_size: self.item(boxes, k)?,
                element_stride: self.item(steps, k)?,
            });
        }
        let map = TensorMap {
            address,
            element,
            dimensions,
            interleave: chosen(&TensorMap::INTERLEAVES, interleave, "interleave")?,
            swizzle: chosen(&TensorMap::SWIZZLES, swizzle, "swizzle")?,
            l2_promotion: chosen(&TensorMap::L2_PROMOTIONS, promotion, "L2 promotion")?,
            fills_nan: chosen(&[false, true], fill, "fill")?,
        };
        self.put_map(out, &map)
    }

    fn replace_address(&mut self, place: u64, address: u64) -> Answer {
        let map = TensorMap::decode(&self.get(place)?).map_err(malformed)?;
        self.put_map(place, &TensorMap { address, ..map })
    }

    fn item<T: bytemuck::Pod>(&mut self, array: u64, index: u64) -> Answer<T> {
        require(array != 0, Code::InvalidValue, "an array is a null pointer")?;
        self.get(array.wrapping_add(index * size_of::<T>() as u64))
    }

    fn put_map(&mut self, place: u64, map: &TensorMap) -> Answer {
        let is_supported = self.machine.config.compute_capability >= LEAST_CAPABILITY;
        require(is_supported, Code::NotSupported, "tensor maps take compute capability 9.0")?;
        let is_aligned = place.is_multiple_of(TensorMap::ALIGNMENT);
        require(is_aligned, Code::InvalidValue, "a tensor map must be on a multiple of 64 bytes")?;
        map.check().map_err(malformed)?;
        self.put_bytes(place, &map.encode())
    }
}

fn malformed(problem: String) -> super::Failure {
    Code::InvalidValue.because(format!("malformed tensor map: {problem}"))
}
