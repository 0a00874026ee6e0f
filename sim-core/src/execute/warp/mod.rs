//! A warp's state and what each instruction does to it. Both engines execute through this module, which is why
//! they agree.

pub(crate) mod access;
pub(crate) mod announce;
#[cfg(target_arch = "x86_64")]
mod avx2;
pub(crate) mod control;
mod direct;
pub(crate) mod lanes;
pub(crate) mod matrix;
pub(crate) mod paths;
mod printf;
pub(crate) mod private;
pub(crate) mod texture;

use isa::compute::Routine;
use isa::{Frame, LaneMask, Location, PREDICATE_SLOTS, Pc, Row, WARP_SIZE};

use self::paths::{Parked, Paths};
use crate::execute::block::{Block, Release};
use crate::execute::decode::{Decoded, TRUE_SLOT};
use crate::hang::Snapshot;
use crate::launch::grid::Grid;
use crate::{Fault, FaultKind, Place, Wait, WarpPath};

/// The fields that every instruction touches come first, to share the host's cache lines.
#[derive(Clone, Default)]
#[repr(C)]
pub(crate) struct Warp {
    /// As on hardware, a warp starts with whatever the last one left here.
    pub rows: Vec<Row>,
    pub predicates: [LaneMask; PREDICATE_SLOTS],
    pub paths: Paths,
    /// Local memory, a word of every lane to a row, from the top of the stack down. It grows as it is used.
    pub stack: Vec<Row>,
    /// Its number in its block.
    pub number: u8,
    /// The count and the outcome of the last block barrier.
    pub barrier_result: (u32, bool),
    pub snapshot: Snapshot,
}

impl Warp {
    /// Starts a warp, reusing the storage of the last.
    pub(crate) fn start(&mut self, grid: &Grid, number: u8) {
        let threads = grid.launch.block.count() as usize - usize::from(number) * WARP_SIZE;
        self.paths.start(LaneMask(u32::MAX >> WARP_SIZE.saturating_sub(threads)));
        self.rows.resize(grid.code.layout.rows(), Row::default());
        self.predicates.fill(LaneMask::NONE);
        self.predicates[usize::from(TRUE_SLOT)] = LaneMask::ALL;
        self.number = number;
        self.snapshot = Snapshot::default();
    }

    /// The active lanes that pass an instruction's guard.
    #[inline(always)]
    pub(crate) fn enabled(&self, instruction: &Decoded) -> LaneMask {
        self.paths.active & instruction.guard.lanes(&self.predicates)
    }

    #[inline(always)]
    pub(crate) fn compute(&mut self, grid: &Grid, instruction: &Decoded, routine: &Routine, lanes: LaneMask) {
        routine.run(&mut Frame {
            rows: &mut self.rows,
            predicates: &mut self.predicates,
            literals: &grid.code.literals,
            active: lanes,
            written: lanes | instruction.broadcast,
        });
    }

    /// The rows from an operand's first on.
    #[inline(always)]
    pub(crate) fn operand<'a>(&'a self, grid: &'a Grid, location: Location) -> &'a [Row] {
        match location {
            Location::Row(row) => &self.rows[row as usize..],
            Location::Literal(row) => &grid.code.literals[row as usize..],
            Location::Predicate(_) | Location::Discard => &[],
        }
    }

    pub(crate) fn leave_barrier(&mut self, release: &Release) {
        self.barrier_result = (release.ayes, release.outcome);
        self.paths.leave_barrier();
    }

    pub(crate) fn place(&self, grid: &Grid, block: &Block, lane: usize, pc: Pc) -> Place {
        let thread = grid.launch.block.place((usize::from(self.number) * WARP_SIZE + lane) as u64);
        let origin = grid.kernel().origins.get(pc.index()).copied().unwrap_or_default();
        Place { block: block.index, thread, pc, origin }
    }

    #[cold]
    pub(crate) fn fault(
        &self,
        grid: &Grid,
        block: &Block,
        pc: Pc,
        (lane, kind): (usize, FaultKind),
    ) -> Box<Fault> {
        Box::new(Fault { kind, place: Some(self.place(grid, block, lane, pc)) })
    }

    /// Where each of its paths is, and what it waits for.
    pub(crate) fn describe(&self, grid: &Grid, block: &Block) -> Vec<WarpPath> {
        let paths = &self.paths;
        let wait = block.wait_of(self.number).unwrap_or(Wait::Running);
        let running = (!paths.active.is_empty()).then_some((paths.pc, paths.active, wait));
        let parked = paths.parked.iter().map(|path| {
            let wait = match path.state {
                Parked::Ready | Parked::Yielded => Wait::Running,
                Parked::Converge(..) => Wait::Reconvergence,
                state => block.wait_of(self.number).unwrap_or(Wait::Lanes(paths.missing(state))),
            };
            (path.pc, path.lanes, wait)
        });
        let warp = self.number.into();
        let describe = |(pc, lanes, wait): (_, LaneMask, _)| WarpPath {
            place: self.place(grid, block, lanes.first(), pc),
            warp,
            lanes,
            wait,
        };
        running.into_iter().chain(parked).map(describe).collect()
    }
}
