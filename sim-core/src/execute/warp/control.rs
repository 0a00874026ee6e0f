//! Every instruction that is neither arithmetic nor a data access.

use isa::{LaneMask, Location, Op, Pc, Row, Service, SpecialRegister, WARP_SIZE, abi};

use super::Warp;
use super::lanes::blend;
use super::paths::Flow;
use crate::execute::block::{Arrival, Block};
use crate::execute::decode::OtherOp;
use crate::fault::LaneFault;
use crate::launch::grid::Grid;
use crate::{Cycle, FaultKind, GlobalMemory};

/// Where and when a warp runs.
pub(crate) struct Surroundings<'a> {
    pub grid: &'a Grid,
    pub block: &'a Block,
    pub memory: &'a GlobalMemory,
    pub sm: u32,
    /// The warp's slot on its SM.
    pub slot: u32,
    pub now: Cycle,
    /// Whether the warp waits for no access, so that a copy of it is all there is to it.
    pub is_settled: bool,
    /// Takes what `printf` writes.
    pub output: &'a mut Vec<String>,
}

impl Warp {
    /// Executes an instruction in `lanes`, which are not empty, and moves on.
    #[inline(always)]
    pub(crate) fn control(
        &mut self,
        instruction: &OtherOp,
        lanes: LaneMask,
        written: LaneMask,
        around: &mut Surroundings<'_>,
    ) -> Result<Flow, LaneFault> {
        let passing = lanes & instruction.condition.lanes(&self.predicates);
        let (grid, barrier) = (around.grid, instruction.index as u8);
        match instruction.op {
            Op::Branch(isa::BranchKind::Together) => {
                let taken = if passing.is_empty() { passing } else { self.paths.active };
                return Ok(self.paths.branch(taken, Pc(instruction.index)));
            }
            Op::Branch(_) => {
                self.offer_snapshot(around.is_settled);
                return Ok(self.paths.branch(passing, Pc(instruction.index)));
            }
            Op::BranchIndirect(_) => return self.branch_indirect(instruction, lanes, grid),
            Op::BranchIfDiverged => {
                let mask = LaneMask(self.word(instruction, 1, lanes.first(), grid)) & self.paths.live;
                let is_whole = mask == lanes && lanes == self.paths.active;
                let taken = if is_whole { LaneMask::NONE } else { self.paths.active };
                return Ok(self.paths.branch(taken, Pc(instruction.index)));
            }
            Op::Exit => return Ok(self.paths.exit(passing)),
            Op::Converge => return Ok(self.paths.converge(lanes, barrier)),
            Op::Yield if grid.config.sm.branch.independent_threads => return Ok(self.paths.give_way()),
            Op::WarpSync if !self.paths.parked.is_empty() => {
                let masks = self.operand(grid, instruction.sources[0].0)[0];
                return Ok(self.paths.warp_sync(lanes, |lane| LaneMask(masks.0[lane])));
            }
            Op::WarpSyncExclusive => {
                let masks = self.operand(grid, instruction.sources[0].0)[0];
                return Ok(self.paths.sync_apart(lanes, |lane| LaneMask(masks.0[lane])));
            }
            Op::Barrier(mode) => {
                let (number, threads) = self.barrier_operands(instruction, lanes.first(), grid);
                if number as usize >= abi::BLOCK_BARRIERS || threads % 32 != 0 || threads > 1024 {
                    return Err(Box::new((lanes.first(), FaultKind::Barrier { number, threads })));
                }
                let (voters, ayes) = (lanes.count() as u8, passing.count() as u8);
                let arrival =
                    Arrival { number: number as u8, mode, warps: (threads / 32) as u8, voters, ayes };
                return Ok(self.paths.barrier(lanes, arrival));
            }
            Op::ClusterBarrier(step) => {
                return Ok(self.paths.barrier(lanes, Arrival::at_cluster_barrier(step)));
            }
            Op::ResizeRegisters(resize) => {
                let count = self.word(instruction, 0, lanes.first(), grid);
                let check = around
                    .block
                    .register_pool
                    .iter()
                    .try_for_each(|pool| pool.check(self.number, resize, count));
                check.map_err(|fault| Box::new((lanes.first(), fault)))?;
                self.write_predicate(instruction.destinations[0], LaneMask::ALL, written);
                return Ok(self.paths.barrier(lanes, Arrival::at_register_pool(count)));
            }
            // In a cluster, `isspacep.shared` must know the block's rank.
            Op::Compute(_) => {
                let is_own = self.in_own_shared(instruction, grid, around.block);
                self.write_predicate(instruction.destinations[0], is_own, written)
            }
            Op::Matrix(op) => return self.in_warp_group((instruction, op), lanes, around),
            Op::Trap => return Err(Box::new((lanes.first(), FaultKind::Trap))),

            Op::ConvergeSetup => blend(self.paths.members(barrier), &Row::splat(lanes.0), lanes),
            Op::ConvergeBreak if passing.is_empty() => {}
            Op::ConvergeBreak => self.paths.withdraw(passing, barrier),
            Op::ConvergeSave => {
                let members = *self.paths.members(barrier);
                blend(self.paths.members(barrier), &Row::splat(0), lanes);
                self.write(instruction.destinations[0], 0, &members, written);
            }
            Op::ConvergeRestore => {
                let members = self.operand(grid, instruction.sources[0].0)[0];
                blend(self.paths.members(barrier), &members, lanes);
            }
            Op::BarrierResult => {
                let (count, outcome) = self.barrier_result;
                self.write(instruction.destinations[0], 0, &Row::splat(count), written);
                let outcome = if outcome { LaneMask::ALL } else { LaneMask::NONE };
                self.write_predicate(instruction.destinations[1], outcome, written);
            }
            Op::ReadSpecial(register) => {
                self.read_special(instruction.destinations[0], register, written, around)
            }
            Op::LoadConstant { bank, width } => {
                self.load_constant(instruction, bank, width, lanes, written, grid)?
            }
            Op::Service(Service::Printf) => self.printf(instruction, lanes, around)?,
            Op::Service(Service::AssertFail) => {
                return Err(self.failed_assertion(instruction, lanes, around));
            }
            // These only take time.
            Op::Prefetch
            | Op::Fence(_)
            | Op::InvalidateL1
            | Op::Sleep
            | Op::Nop
            | Op::Yield
            | Op::WarpSync => {}
            // These are decoded as other actions.
            Op::Load(_) | Op::Store(_) | Op::Atomic(_) | Op::Texture(_) => {}
            Op::Service(Service::Malloc | Service::Free) => {}
            Op::Async(_) => {}
        }
        Ok(self.paths.advance())
    }

    /// A block barrier's number and thread count, which SASS may pack into one register.
    #[inline(always)]
    pub(super) fn barrier_operands(&self, instruction: &OtherOp, lane: usize, grid: &Grid) -> (u32, u32) {
        let [number, threads] = [0, 1].map(|position| self.word(instruction, position, lane, grid));
        let is_packed = instruction.sources[0].0 == instruction.sources[1].0;
        if is_packed { (number & 0xffff, threads >> 16) } else { (number, threads) }
    }

    /// One lane's value of a source.
    #[inline(always)]
    pub(crate) fn word(&self, instruction: &OtherOp, position: usize, lane: usize, grid: &Grid) -> u32 {
        self.operand(grid, instruction.sources[position].0)[0].0[lane]
    }

    /// Writes word `k` of a destination.
    #[inline(always)]
    pub(crate) fn write(&mut self, destination: Location, k: usize, value: &Row, lanes: LaneMask) {
        if let Location::Row(row) = destination {
            blend(&mut self.rows[row as usize + k], value, lanes);
        }
    }

    fn write_predicate(&mut self, destination: Location, value: LaneMask, lanes: LaneMask) {
        if let Location::Predicate(slot) = destination {
            let predicate = &mut self.predicates[usize::from(slot)];
            *predicate = *predicate & !lanes | value & lanes;
        }
    }

    fn branch_indirect(
        &mut self,
        instruction: &OtherOp,
        lanes: LaneMask,
        grid: &Grid,
    ) -> Result<Flow, LaneFault> {
        let [base, offset] = [0, 1].map(|position| &self.operand(grid, instruction.sources[position].0)[0].0);
        let targets: [u32; WARP_SIZE] = std::array::from_fn(|lane| base[lane].wrapping_add(offset[lane]));
        let end = Pc(grid.code.instructions.len() as u32).byte_address();
        let is_bad = |target: u32| target >= end || !target.is_multiple_of(Pc::INSTRUCTION_BYTES);
        match lanes.lanes().find(|&lane| is_bad(targets[lane])) {
            Some(lane) => Err(Box::new((lane, FaultKind::Jump(targets[lane])))),
            None => Ok(self.paths.branch_each(lanes, |lane| Pc(targets[lane] / Pc::INSTRUCTION_BYTES))),
        }
    }

    fn read_special(
        &mut self,
        to: Location,
        register: SpecialRegister,
        lanes: LaneMask,
        around: &Surroundings<'_>,
    ) {
        use SpecialRegister as R;
        let (grid, index) = (around.grid, around.block.index);
        let by_lane = |value: fn(u32) -> u32| Row(std::array::from_fn(|lane| value(lane as u32)));
        let threads = &grid.thread_indices[usize::from(self.number)];
        let nanoseconds = || (1000.0 * grid.config.microseconds(around.now.0 as f64)) as u64;
        let row = match register {
            R::ThreadX => threads[0],
            R::ThreadY => threads[1],
            R::ThreadZ => threads[2],
            R::BlockX => Row::splat(index.x),
            R::BlockY => Row::splat(index.y),
            R::BlockZ => Row::splat(index.z),
            R::Laneid => by_lane(|lane| lane),
            R::Warpid => Row::splat(around.slot),
            R::Nwarpid => Row::splat(grid.config.sm.max_warps),
            R::VirtualId => Row::splat(around.slot << 8),
            R::VirtualConfig => Row::splat(grid.config.sm.max_warps << 8),
            R::Smid => Row::splat(around.sm),
            R::LanemaskEq => by_lane(|lane| 1 << lane),
            R::LanemaskLt => by_lane(|lane| !(u32::MAX << lane)),
            R::LanemaskLe => by_lane(|lane| !(u32::MAX << lane << 1)),
            R::LanemaskGt => by_lane(|lane| u32::MAX << lane << 1),
            R::LanemaskGe => by_lane(|lane| u32::MAX << lane),
            R::ClusterCtarank => Row::splat(around.block.rank.into()),
            R::ClusterX => Row::splat(grid.clusters.split(index)[0].x),
            R::ClusterY => Row::splat(grid.clusters.split(index)[0].y),
            R::ClusterZ => Row::splat(grid.clusters.split(index)[0].z),
            R::ClusterBlockX => Row::splat(grid.clusters.split(index)[1].x),
            R::ClusterBlockY => Row::splat(grid.clusters.split(index)[1].y),
            R::ClusterBlockZ => Row::splat(grid.clusters.split(index)[1].z),
            R::Unset => Row::splat(0),
            R::SharedWindowHi => Row::splat((abi::SHARED_WINDOW >> 32) as u32),
            R::TotalSmemSize => Row::splat(grid.shared_bytes),
            R::Clock => Row::splat(around.now.0 as u32),
            R::ClockHi => Row::splat((around.now.0 >> 32) as u32),
            R::GlobaltimerLo => Row::splat(nanoseconds() as u32),
            R::GlobaltimerHi => Row::splat((nanoseconds() >> 32) as u32),
            R::Clock64 | R::Globaltimer => {
                let value = if register == R::Clock64 { around.now.0 } else { nanoseconds() };
                self.write(to, 1, &Row::splat((value >> 32) as u32), lanes);
                Row::splat(value as u32)
            }
        };
        self.write(to, 0, &row, lanes);
    }
}
