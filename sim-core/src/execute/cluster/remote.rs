//! Distributed shared memory: the part of an access that goes to another block.

use isa::{Atomic, LaneMask, Row, Space, Width, abi};

use super::ClusterFault;
use crate::execute::block::Block;
use crate::execute::decode::{MemoryOp, OtherOp};
use crate::execute::warp::Warp;
use crate::execute::warp::access::{Footprint, bad_address, check_range};
use crate::execute::warp::lanes::AtomicLane;
use crate::execute::warp::paths::groups;
use crate::execute::warp::private::nearest_shared;
use crate::fault::LaneFault;
use crate::launch::grid::Grid;
use crate::{AccessKind, FaultKind, MemorySpace};

const WINDOW_HIGH: u32 = (abi::SHARED_WINDOW >> 32) as u32;

/// The lanes of one instruction that reach one other block. It takes their data there, and brings their results back.
pub(crate) struct RemoteAccess {
    pub rank: u8,
    pub lanes: LaneMask,
    pub kind: AccessKind,
    pub width: Width,
    pub atomic: Option<Atomic>,
    pub destination: Option<u16>,
    /// With offsets in the block's shared memory.
    pub parts: Vec<AtomicLane>,
}

impl RemoteAccess {
    /// Carries it out on the shared memory that it reaches.
    pub(crate) fn apply(&mut self, shared: &mut [u8]) {
        let bytes = self.width.bytes() as usize;
        for part in &mut self.parts {
            let place = part.offset as usize..part.offset as usize + bytes;
            match (self.atomic, self.kind) {
                (Some(atomic), _) => part.apply(atomic, shared),
                (_, AccessKind::Store) => shared[place].copy_from_slice(&part.value.to_le_bytes()[..bytes]),
                _ => {
                    part.value =
                        shared[place].iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte))
                }
            }
        }
    }

    /// Writes its results to the warp's registers.
    pub(crate) fn deliver(&self, warp: &mut Warp) {
        let Some(row) = self.destination else { return };
        let rows = &mut warp.rows[row.into()..];
        for part in &self.parts {
            let lane = usize::from(part.lane);
            match (self.atomic, self.width) {
                (Some(atomic), _) => part.deliver(atomic, rows),
                (_, Width::S8) => rows[0].0[lane] = part.value as i8 as u32,
                (_, Width::S16) => rows[0].0[lane] = part.value as i16 as u32,
                (_, width) => {
                    (0..width.words().into()).for_each(|k| rows[k].0[lane] = (part.value >> (32 * k)) as u32)
                }
            }
        }
    }

    /// Each lane's shared address in the block that it reaches.
    pub(crate) fn addresses(&self) -> Row {
        let mut addresses = Row::default();
        self.parts
            .iter()
            .for_each(|part| addresses.0[usize::from(part.lane)] = abi::SHARED_START + part.offset);
        addresses
    }
}

/// The fault of reaching `rank` from `block`, once that block has exited.
pub(crate) fn exited(grid: &Grid, block: &Block, rank: u8) -> FaultKind {
    let block = grid.clusters.member(grid.clusters.locate(block.index).0, rank);
    FaultKind::Cluster(ClusterFault::Exited { rank: rank.into(), block })
}

/// The fault of a generic address that is in the shared memory of a block that the cluster lacks.
#[cold]
pub(crate) fn bad_rank(lane: usize, address: u64, blocks: u32) -> Option<LaneFault> {
    let fault = ClusterFault::Rank { rank: address as u32 >> abi::RANK_SHIFT, blocks };
    (address >> 32 == WINDOW_HIGH.into()).then(|| Box::new((lane, FaultKind::Cluster(fault))))
}

impl Warp {
    /// Takes the ranks out of the footprint's shared addresses, and lists the accesses to other blocks. Gives the
    /// lanes that are left.
    #[inline(never)]
    pub(crate) fn split_by_rank(
        &self,
        op: &MemoryOp,
        lanes: LaneMask,
        (grid, block): (&Grid, &Block),
        footprint: &mut Footprint,
    ) -> Result<LaneMask, LaneFault> {
        let Footprint { low, high, offsets, remote, .. } = footprint;
        let (ranked, blocks) = (*low, grid.clusters.blocks());
        let rank = |lane: usize| ranked.0[lane] >> abi::RANK_SHIFT;
        let shared = match op.space {
            Space::Generic => lanes & LaneMask::from_fn(|lane| high.0[lane] == WINDOW_HIGH),
            Space::Shared => lanes,
            Space::Global | Space::Local => return Ok(lanes),
        };
        shared.lanes().for_each(|lane| low.0[lane] %= abi::WINDOW_BYTES as u32);
        if op.space == Space::Shared {
            return Ok(lanes);
        }
        let away = shared & LaneMask::from_fn(|lane| rank(lane) != block.rank.into());
        if let Some(lane) = away.lanes().find(|&lane| rank(lane) >= blocks) {
            return Err(Box::new((
                lane,
                FaultKind::Cluster(ClusterFault::Rank { rank: rank(lane), blocks }),
            )));
        }
        let bad = away & check_range(offsets, low, abi::SHARED_START, grid.shared_bytes, op.width);
        if !bad.is_empty() {
            let (lane, address) = (bad.first(), low.0[bad.first()].into());
            let nearest = Some(nearest_shared(grid, address));
            return Err(bad_address(lane, MemorySpace::Shared, (op.kind, op.width), address, nearest));
        }
        let zeros = [Row::default(); 4];
        let operands = op
            .data
            .map(|data| Some(self.operand(grid, data)).filter(|rows| !rows.is_empty()).unwrap_or(&zeros));
        remote.extend(
            groups(away, rank).map(|(rank, lanes)| RemoteAccess {
                rank: rank as u8,
                lanes,
                kind: op.kind,
                width: op.width,
                atomic: op.atomic,
                destination: op.destination,
                parts: lanes
                    .lanes()
                    .map(|lane| AtomicLane::new(operands, lane, offsets.0[lane], op.width))
                    .collect(),
            }),
        );
        Ok(lanes & !away)
    }

    /// The lanes whose generic address, the instruction's source, is in their own block's shared memory.
    pub(crate) fn in_own_shared(&self, instruction: &OtherOp, grid: &Grid, block: &Block) -> LaneMask {
        let address = self.operand(grid, instruction.sources[0].0);
        LaneMask::from_fn(|lane| {
            address[1].0[lane] == WINDOW_HIGH && address[0].0[lane] >> abi::RANK_SHIFT == block.rank.into()
        })
    }
}
