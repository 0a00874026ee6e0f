//! Which bytes of a tensor a box holds.

use isa::{AtomicOp, Route, TensorElement, TensorMap};

use super::Execution;
use super::delivery::{CHUNK_BYTES, Tile};
use super::transfer::{Extent, Run, TensorSource, is_mapped, reduction};
use crate::Address;

/// What a box's address in shared memory must be a multiple of.
const TILE_ALIGNMENT: u32 = 128;
/// Each half-word of an element outside the tensor, where the map asks for NaN.
pub(super) const NAN: [u8; 2] = isa::TensorMap::NAN_FILL.to_le_bytes();

/// Rounds each number to the nearest with 10 bits of fraction.
pub(super) fn round_to_tf32(numbers: &mut [u8]) {
    for number in numbers.as_chunks_mut().0 {
        let bits = u32::from_le_bytes(*number);
        let rounded =
            if f32::from_bits(bits).is_nan() { 0x7fff_ffff } else { bits + 0xfff + (bits >> 13 & 1) };
        *number = (rounded & !0x1fff).to_le_bytes();
    }
}

impl Execution<'_> {
    pub(super) fn tensor_extent(
        &self,
        lane: usize,
        route: Route,
        op: Option<AtomicOp>,
        dimensions: usize,
    ) -> Result<Extent, String> {
        let address = self.pair(dimensions, lane);
        let map = self.tensor_map(Address(address))?;
        let corner: Vec<i64> = (0..dimensions).map(|k| (self.word(k, lane) as i32).into()).collect();
        let (element, inner) = (map.element, map.dimensions[0]);
        let row_bytes = inner.box_size * element.bytes();
        let (pitch, rows) =
            (row_bytes.max(map.swizzle), map.dimensions[1..].iter().map(|outer| u64::from(outer.copied())));
        let (rows, skipped) = (rows.product::<u64>(), corner[0] * i64::from(element.bytes()));
        if dimensions != map.dimensions.len() {
            let has = map.dimensions.len();
            return Err(format!(
                "it has {dimensions} coordinates, but the tensor map at {address:#x} has {has} dimensions"
            ));
        } else if map.interleave != 0 {
            return Err("the tensor map has interleaved channels, which warpsim does not model".into());
        } else if rows * u64::from(pitch) > self.grid.config.sm.shared_memory.bytes_per_block().into() {
            return Err(format!(
                "the box has {} bytes, which is more than any block's shared memory",
                rows * u64::from(pitch)
            ));
        } else if skipped % i64::from(CHUNK_BYTES) != 0 {
            return Err(format!(
                "the innermost coordinate {} is misaligned: it is {skipped} bytes into its row, not a multiple of {CHUNK_BYTES}",
                corner[0]
            ));
        } else if route == Route::Store && corner.iter().any(|&coordinate| coordinate < 0) {
            return Err(format!(
                "the box starts at {corner:?}, and only a load may have a negative coordinate"
            ));
        }
        let reduced = |op| {
            let ty = element.reduced_as().ok_or_else(|| format!("there is no `{op}` of {element}"))?;
            reduction(op, ty, matches!(element, TensorElement::F32Ftz | TensorElement::Tf32Ftz))
        };
        let tile = Tile { start: 0, rows: rows as u32, row_bytes, pitch, swizzle: map.swizzle };
        let runs = runs(&map, &corner, tile);
        Ok(Extent {
            runs: if route == Route::Store { self.in_whole_chunks(runs) } else { runs },
            tile,
            alignment: TILE_ALIGNMENT,
            reduction: op.map(reduced).transpose()?,
            tensor: Some(TensorSource { map: address, element, fills_nan: map.fills_nan }),
        })
    }

    /// A store clips only whole chunks, and so writes past a row that ends within one. A card's buffers are padded, so
    /// that is no fault.
    fn in_whole_chunks(&self, mut runs: Vec<Run>) -> Vec<Run> {
        for run in runs.iter_mut().filter(|run| !run.bytes.is_multiple_of(CHUNK_BYTES)) {
            let whole = Run { bytes: run.bytes.next_multiple_of(CHUNK_BYTES), ..*run };
            *run = if is_mapped(whole, self.memory) { whole } else { *run };
        }
        runs
    }

    fn tensor_map(&self, address: Address) -> Result<TensorMap, String> {
        let mut bytes = [0; TensorMap::BYTES];
        if !address.0.is_multiple_of(TensorMap::ALIGNMENT) {
            let alignment = TensorMap::ALIGNMENT;
            return Err(format!(
                "the tensor map at {address} is misaligned: it must be on a multiple of {alignment} bytes"
            ));
        }
        self.memory.read(address, &mut bytes).map_err(|_| {
            format!("the tensor map at {address} is not in global or constant memory, or a `__grid_constant__` parameter")
        })?;
        TensorMap::decode(&bytes)
            .map_err(|problem| format!("the tensor map at {address} is malformed: {problem}"))
    }
}

/// The part of each of the box's rows that is inside the tensor.
fn runs(map: &TensorMap, corner: &[i64], tile: Tile) -> Vec<Run> {
    let (inner, size) = (map.dimensions[0], i64::from(map.element.bytes()));
    let (first, end) = (corner[0].max(0), (corner[0] + i64::from(inner.box_size)).min(inner.size as i64));
    let run = |row: u32| {
        let (mut rest, mut address) = (row, Address(map.address).offset((first * size) as u64));
        for (outer, &start) in map.dimensions.iter().zip(corner).skip(1) {
            let index = start + i64::from(rest % outer.copied() * outer.element_stride);
            let index = u64::try_from(index).ok().filter(|&index| index < outer.size)?;
            (rest, address) = (rest / outer.copied(), address.offset(index.wrapping_mul(outer.stride)));
        }
        let offset = row * tile.row_bytes + ((first - corner[0]) * size) as u32;
        Some(Run { address, offset, bytes: ((end - first) * size) as u32 })
    };
    (0..tile.rows).filter(|_| first < end).filter_map(run).collect()
}
