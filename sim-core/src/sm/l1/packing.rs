//! Puts the operands of stores and atomics into requests.

use isa::{LaneMask, WARP_SIZE};

use super::misses::{Access, Operation};
use crate::Sectors;
use crate::device_memory::address::{LINE_BYTES, SECTOR_BYTES};
use crate::execute::warp::access::LineAccess;
use crate::execute::warp::lanes::{AtomicLane, byte_mask, scatter};
use crate::memory::crossbar::{AtomicWork, SectorWrite};

/// Adds a write for each of the line's sectors, and gives those that are written whole.
#[inline(always)]
pub(super) fn pack_store(
    writes: &mut Vec<SectorWrite>,
    access: &Access,
    op: Operation,
    line: LineAccess,
) -> Sectors {
    let mut bytes = [0; LINE_BYTES];
    let mask = if line.line.is_local() {
        // The bytes stay with the warp, and the words of lanes that do not store are not written.
        match line.lanes {
            LaneMask::ALL => u128::MAX,
            lanes => lanes.lanes().fold(0, |bytes, lane| bytes | 0xf << (4 * lane)),
        }
    } else if line.lanes.0.is_power_of_two() && op.width.bytes() == 4 && line.sectors.count() == 1 {
        // A scattered store has up to 32 of these.
        let lane = line.lanes.first() % WARP_SIZE;
        let bytes = bytemuck::cast([access.operands[0].0[lane].to_le_bytes(); SECTOR_BYTES as usize / 4]);
        writes.push(SectorWrite { bytes, mask: 0xf << (access.offsets.0[lane] % SECTOR_BYTES) });
        return Sectors::NONE;
    } else {
        scatter(&mut bytes, &access.operands, &access.offsets, line.lanes, op.width);
        byte_mask(&access.offsets, line.lanes, op.width)
    };
    for sector in line.sectors.indices() {
        writes.push(SectorWrite {
            bytes: bytes.as_chunks().0[sector % 4],
            mask: (mask >> (32 * sector)) as u32,
        });
    }
    Sectors::touched_and_full(mask).1
}

/// L2 must make, for each sector, as many operations as the most lanes at one of its addresses.
pub(super) fn pack_atomic(
    parts: &mut Vec<AtomicLane>,
    access: &Access,
    op: Operation,
    lanes: LaneMask,
) -> AtomicWork {
    let operands = access.operands.split_at(op.width.words().into());
    let (mut at_address, mut in_sector) = ([0u8; 64], [0u8; 4]);
    for lane in lanes.lanes() {
        let offset = access.offsets.0[lane];
        parts.push(AtomicLane::new(operands.into(), lane, offset, op.width));
        let (count, deepest) =
            (&mut at_address[offset as usize / 2], &mut in_sector[(offset / SECTOR_BYTES) as usize]);
        *count += 1;
        *deepest = (*deepest).max(*count);
    }
    AtomicWork { passes: in_sector.into_iter().sum(), depth: in_sector.into_iter().fold(0, u8::max) }
}
