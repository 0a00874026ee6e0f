//! A warp's read of a texture.
//!
//! A kernel may not read through a texture what it writes, so the result is taken from global memory at issue. The
//! lines that it came from then pass through L1 like a load's, which gives the read its time.

use isa::{LaneMask, Row, WARP_SIZE};

use super::Warp;
use super::access::{Charge, Footprint, LineAccess, bad_address};
use super::lanes::blend;
use super::paths::groups;
use crate::device_memory::address::{LINE_BYTES, SECTOR_BYTES};
use crate::device_memory::texture::Reading;
use crate::execute::decode::{MemoryOp, TextureOp};
use crate::fault::LaneFault;
use crate::launch::grid::Grid;
use crate::{Address, FaultKind, GlobalMemory, Line, MemorySpace, Sectors};

/// The texture unit takes a warp four lanes at a time.
pub(crate) const QUADS: usize = WARP_SIZE / 4;

impl Warp {
    #[inline(never)]
    pub(super) fn read_texture(
        &mut self,
        (op, TextureOp { read, destinations }): (&MemoryOp, TextureOp),
        lanes: LaneMask,
        (grid, memory): (&Grid, &GlobalMemory),
        footprint: &mut Footprint,
    ) -> Result<(), LaneFault> {
        let [handles, coordinates] = op.data.map(|location| self.operand(grid, location));
        let mut results = [Row::default(); 4];
        (footprint.global, footprint.shared, footprint.local) = (lanes, LaneMask::NONE, LaneMask::NONE);
        footprint.lines.clear();
        let mut filter_steps = [1; QUADS];
        for lane in lanes.lanes() {
            let handle = handles[0].0[lane];
            let texture =
                memory.texture(handle.into()).ok_or_else(|| Box::new((lane, FaultKind::Texture(handle))))?;
            let at = [coordinates[0].0[lane], if read.is_2d { coordinates[1].0[lane] } else { 0 }];
            let Reading { channels, texels } =
                texture.read(memory, at, read.is_sampled).map_err(|address| {
                    let nearest = memory.nearest(address).cloned();
                    bad_address(lane, MemorySpace::Global, (op.kind, op.width), address.0, nearest)
                })?;
            results.iter_mut().zip(channels).for_each(|(row, word)| row.0[lane] = word);
            if texture.filters(read.is_sampled) {
                filter_steps[lane / 4] = texture.texel_bytes().div_ceil(4);
            }
            let first = texels.first().unwrap_or(&texture.address).0;
            (footprint.low.0[lane], footprint.high.0[lane]) = (first as u32, (first >> 32) as u32);
            footprint.offsets.0[lane] = first as u32 % LINE_BYTES as u32;
            texels.into_iter().for_each(|texel| footprint.add_texel(lane, texel));
        }
        let half_steps =
            (0..QUADS).map(|quad| footprint.half_steps(quad, read.is_sampled, filter_steps[quad]));
        footprint.texture_steps = half_steps.sum::<u32>().div_ceil(2);
        let wanted = (0..4).filter(|channel| read.channels >> channel & 1 != 0);
        for (position, channel) in wanted.enumerate() {
            if let Some(row) = destinations[position / 2] {
                blend(&mut self.rows[usize::from(row) + position % 2], &results[channel], lanes);
            }
        }
        Ok(())
    }
}

impl Footprint {
    /// To sample, a quad takes a step for each sector that its lanes start in, or for each word of a filtered texel.
    /// To fetch, it takes one for each line, or half of one if it stays within a sector.
    fn half_steps(&self, quad: usize, is_sampled: bool, filter_steps: u32) -> u32 {
        let lanes = self.global & LaneMask(0xf << (4 * quad));
        let distinct = |bytes: u32| groups(lanes, |lane| self.low.0[lane] / bytes).count() as u32;
        match distinct(SECTOR_BYTES) {
            0 => 0,
            sectors if is_sampled => 2 * sectors.max(filter_steps),
            1 => 1,
            _ => 2 * distinct(LINE_BYTES as u32),
        }
    }

    fn add_texel(&mut self, lane: usize, texel: Address) {
        let (line, lanes) = (Line::holding(texel), LaneMask::lane(lane));
        let sectors = Sectors(1 << (texel.0 as u32 % LINE_BYTES as u32 / SECTOR_BYTES));
        match self.lines.iter_mut().rfind(|access| access.line == line) {
            Some(access) => (access.lanes, access.sectors) = (access.lanes | lanes, access.sectors | sectors),
            None => self.lines.push(LineAccess { line, lanes, sectors, charge: Charge::Own }),
        }
    }
}
