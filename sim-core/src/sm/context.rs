//! What the engine lends an SM for a window: the launches to read, and the outbox to write.

use super::load_store::bank_conflicts::BankModel;
use super::network::Packet;
use super::plan::{self, Plan};
use crate::device_memory::global::BufferSet;
use crate::dispatch::{Notice, Stream};
use crate::execute::warp::access::Footprint;
use crate::launch::grid::Grid;
use crate::memory::AddressMap;
use crate::memory::crossbar::Requests;
use crate::observe::counters::{InstructionCounters, SmCounters, Tally};
use crate::{Cycle, Cycles, Event, Fault, GlobalMemory, Interests};

/// A launch as the SMs see it.
pub(crate) struct Kernel {
    pub grid: Grid,
    pub(super) plans: Vec<Plan>,
    pub(super) operand_hold: Cycles,
}

impl Kernel {
    pub(crate) fn new(grid: Grid) -> Self {
        Self {
            plans: plan::plan(&grid),
            operand_hold: grid.config.sm.load_store.operand_hold_cycles.into(),
            grid,
        }
    }
}

/// What every SM can read during a window.
pub(crate) struct World<'a> {
    /// By stream.
    pub kernels: &'a [Option<Kernel>],
    /// For the bounds of buffers, and for `printf`. Data comes through the caches.
    pub memory: &'a GlobalMemory,
    pub map: &'a AddressMap,
    pub interests: Interests,
}

impl<'a> World<'a> {
    #[inline(always)]
    pub(super) fn kernel(&self, stream: Stream) -> &'a Kernel {
        self.kernels[stream.index()].as_ref().expect("a launch ends only once no SM holds anything of it")
    }
}

/// What some SMs have counted of one launch.
pub(crate) struct Ledger {
    pub instructions: Vec<InstructionCounters>,
    pub sm: SmCounters,
}

impl Ledger {
    pub(crate) fn new(grid: &Grid) -> Self {
        Self {
            instructions: vec![InstructionCounters::default(); grid.code.instructions.len()],
            sm: SmCounters::default(),
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.instructions.iter_mut().zip(&other.instructions).for_each(|(mine, theirs)| mine.add(theirs));
        self.sm.add(&other.sm);
    }
}

/// What the SMs on one host thread write, and their scratch space.
#[derive(Default)]
pub(crate) struct Outbox {
    pub notices: Vec<Notice>,
    pub packets: Vec<Packet>,
    pub events: Vec<Event>,
    /// The first fault, with its cycle and SM.
    pub fault: Option<((Cycle, u32), Box<Fault>)>,
    /// By stream.
    pub ledgers: Vec<Ledger>,
    /// Instructions and requests, as a measure of the host's work.
    pub work: u64,
    /// The buffers that every SM must hold before the shards next run.
    pub held: BufferSet,
    pub(super) footprint: Footprint,
    pub(super) banks: BankModel,
}

/// What every step of an SM is given.
pub(crate) struct Context<'a> {
    pub now: Cycle,
    pub world: &'a World<'a>,
    pub outbox: &'a mut Outbox,
    pub requests: &'a mut Requests,
}
