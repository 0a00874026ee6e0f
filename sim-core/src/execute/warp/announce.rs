//! The events of an instruction, which both engines take from here.

use isa::compute::Opcode;
use isa::{Intent, LaneMask, Location, Op, OperandKind, Pc, Pipe, Row, Value};

use super::Warp;
use super::access::Footprint;
use super::paths::groups;
use crate::execute::block::Block;
use crate::execute::decode::{Action, MemoryOp, OtherOp};
use crate::launch::grid::Grid;
use crate::{AccessKind, EventKind, Interests, MemoryAccess, SyncKind};

impl Warp {
    /// Tells of the instruction that the warp is about to execute in the `enabled` lanes.
    #[inline(never)]
    pub(crate) fn announce(
        &self,
        grid: &Grid,
        interests: Interests,
        enabled: LaneMask,
        tell: &mut dyn FnMut(EventKind),
    ) {
        let (pc, active) = (self.paths.pc, self.paths.active);
        if interests.contains(Interests::ISSUE) {
            tell(EventKind::Issue { pc, active, enabled });
        }
        if enabled.is_empty() {
            return;
        }
        let instruction = &grid.kernel().code[pc.index()];
        if interests.contains(Interests::OPERANDS) && shows_operands(instruction.op) {
            tell(EventKind::Operands { pc, lanes: enabled, values: self.source_values(grid, instruction) });
        }
        if let (Action::Other(other), Op::Matrix(op)) =
            (&grid.code.instructions[pc.index()].action, instruction.op)
            && interests.contains(Interests::SYNC)
        {
            return self.announce_in_warp_group((other, op), enabled, grid, tell);
        }
        if interests.contains(Interests::SYNC) {
            let mut tell = |lanes, kind| tell(EventKind::Sync { pc, lanes, kind });
            match (&grid.code.instructions[pc.index()].action, instruction.op) {
                (Action::Other(other), _) => self.synchronisation(grid, other, enabled, &mut tell),
                (_, Op::Compute(_) | Op::Matrix(_)) if is_collective(instruction.op) => {
                    tell(enabled, SyncKind::Collective)
                }
                _ => {}
            }
        }
    }

    fn synchronisation(
        &self,
        grid: &Grid,
        other: &OtherOp,
        lanes: LaneMask,
        tell: &mut impl FnMut(LaneMask, SyncKind),
    ) {
        let intent = || grid.kernel().intents.get(&self.paths.pc).copied();
        match other.op {
            Op::Fence(scope) => tell(lanes, SyncKind::Fence(scope)),
            Op::InvalidateL1 => tell(lanes, SyncKind::Acquire),
            Op::Nop if intent() == Some(Intent::WarpBarrier) => {
                tell(lanes, SyncKind::Warp { mask: lanes, orders: true })
            }
            Op::WarpSync | Op::WarpSyncExclusive => {
                let orders = intent() != Some(Intent::Gather);
                for (mask, lanes) in groups(lanes, |lane| LaneMask(self.word(other, 0, lane, grid))) {
                    tell(lanes, SyncKind::Warp { mask, orders });
                }
            }
            Op::Barrier(_) => {
                let (number, threads) = self.barrier_operands(other, lanes.first(), grid);
                tell(lanes, SyncKind::Barrier { number, threads });
            }
            Op::ClusterBarrier(step) => tell(lanes, SyncKind::Cluster(step)),
            Op::Exit => {
                let leaving = lanes & other.condition.lanes(&self.predicates);
                if !leaving.is_empty() {
                    tell(leaving, SyncKind::Exit);
                }
            }
            _ => {}
        }
    }

    fn source_values(&self, grid: &Grid, instruction: &isa::Instruction) -> Vec<Row> {
        let sources = instruction.sources.iter().zip(instruction.op.shape().sources);
        let words = sources.flat_map(|(source, kind)| {
            let count = if let OperandKind::Words(count) = kind { count } else { 1 };
            (0..u32::from(count)).map(move |k| (source.value, k))
        });
        words.map(|(value, k)| self.value(grid, value, k)).collect()
    }

    /// Word `k` of a value in each lane. A predicate is 0 or 1.
    pub(crate) fn value(&self, grid: &Grid, value: Value, k: u32) -> Row {
        let word = |bits: u64| Row::splat(bits.checked_shr(32 * k).unwrap_or(0) as u32);
        match value {
            Value::Register(register) => match grid.code.layout.locate(register) {
                Location::Row(row) => self.rows.get((row + k) as usize).copied().unwrap_or_default(),
                Location::Predicate(slot) => {
                    Row::from_fn(|lane| self.predicates[usize::from(slot)].contains(lane).into())
                }
                _ => Row::default(),
            },
            Value::Immediate(bits) => word(bits),
            Value::Code(pc) => word(pc.byte_address().into()),
            Value::Constant { bank, offset } => {
                Row::splat(grid.banks.word(bank, offset.saturating_add(4 * k)))
            }
        }
    }

    /// Tells of an access whose footprint has just been worked out.
    #[inline(never)]
    pub(crate) fn announce_access(
        &self,
        (grid, block, pc): (&Grid, &Block, Pc),
        op: &MemoryOp,
        footprint: &Footprint,
        tell: &mut dyn FnMut(EventKind),
    ) {
        let describe = |space, lanes: LaneMask| {
            let address = |lane| if lanes.contains(lane) { footprint.address(space, lane) } else { 0 };
            let words = if op.kind == AccessKind::Store { op.width.words().into() } else { 0 };
            let data = match op.tiles.filter(|_| words > 0) {
                Some(tiles) => self.stored_rows((op, tiles), grid),
                None => self.operand(grid, op.data[0]).iter().take(words).map(|row| row.0).collect(),
            };
            let (kind, bytes, addresses) = (op.kind, op.width.bytes(), std::array::from_fn(address));
            Box::new(MemoryAccess { pc, space, kind, bytes, lanes, addresses, data })
        };
        for (space, lanes) in footprint.spaces().into_iter().filter(|(_, lanes)| !lanes.is_empty()) {
            tell(EventKind::Access(describe(space, lanes)));
        }
        for remote in &footprint.remote {
            let owner = grid.clusters.peer(block.index, remote.rank);
            tell(EventKind::RemoteAccess {
                owner,
                access: describe(crate::MemorySpace::Shared, remote.lanes),
            });
        }
    }
}

fn is_collective(op: Op) -> bool {
    matches!(op.pipe(), Pipe::Shuffle | Pipe::Vote | Pipe::Collective | Pipe::Tensor)
}

/// Whether an instruction has an [`EventKind::Operands`]: it picks lanes or bits, or one predicate can decide it.
pub(crate) fn shows_operands(op: Op) -> bool {
    use Opcode::*;
    let Op::Compute(compute) = op else { return false };
    op.pipe() == Pipe::Shuffle
        || matches!(compute.opcode, And | Or | Logic3 | Logic3Test | Permute | PermuteMode | Extend)
        || matches!(compute.opcode, ShiftLeft | ShiftRight | FunnelLeft | FunnelRight | Select | SelectF32)
        || matches!(compute.opcode, PredicateLogic | PredicateLogic2 | PackPredicates | UnpackPredicates)
        || matches!(compute.opcode, SetPredicate | SetPredicateExtended | SetPredicateF32 | SetPredicateF64)
}
