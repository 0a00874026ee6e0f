//! What asynchronous copies and mbarriers mean, apart from when they happen.
//!
//! Executing one of their instructions checks its operands, does what takes no time, and gives an [`Effect`]: the data
//! that is to be moved, or what is to be waited for. The functional engine carries that out at once, and the timing
//! engine when the data arrives. Whatever reaches shared memory with an mbarrier to tell is a [`Delivery`].

mod delivery;
mod events;
mod mbarrier;
mod tensor;
mod thread;
mod transfer;

use isa::{AsyncOp, Kernel, LaneMask, Row};

pub(crate) use self::delivery::{Delivery, Signal};
pub use self::events::{AsyncEvent, Completion, CopyPart};
pub(crate) use self::mbarrier::PhaseTest;
pub(crate) use self::thread::ThreadCopy;
pub(crate) use self::transfer::{Run, Transfer};
use crate::execute::block::Block;
use crate::execute::decode::{AddressParts, OtherOp};
use crate::execute::warp::Warp;
use crate::execute::warp::access::Footprint;
use crate::fault::LaneFault;
use crate::launch::grid::Grid;
use crate::{Config, FaultKind, GlobalMemory};

/// A decoded [`AsyncOp`].
pub(crate) struct AsyncInstruction {
    pub op: AsyncOp,
    /// Its address is the first, which is in shared memory.
    pub operands: OtherOp,
    pub global_address: AddressParts,
    /// Whether no source is a general register.
    pub is_uniform: bool,
}

/// What an instruction leaves for the engine to do.
pub(crate) enum Effect {
    Done,
    /// Phases of the block's mbarriers at these addresses have ended, and other blocks have signals to get.
    Signalled {
        ended: Vec<u32>,
        remote: Vec<Delivery>,
    },
    /// The footprint has the lines that it reads.
    Copy(Box<ThreadCopy>),
    Commit,
    /// Wait until at most so many groups are unfinished.
    Wait(u32),
    /// Deliver these, at once or when the warp's copies are done.
    Deliver(Vec<Delivery>),
    DeliverAfterCopies(Vec<Delivery>),
    /// A test that some lane has failed.
    Unfinished(Box<PhaseTest>),
    /// Rest for at most so many nanoseconds.
    Sleep(u32),
    Transfers(Vec<Transfer>),
    FetchMap(u64),
    ForgetMap(u64),
}

/// Where a probe's events go, if it wants them.
pub(crate) type Listener<'a> = Option<&'a mut dyn FnMut(LaneMask, AsyncEvent)>;

/// A warp at an asynchronous instruction, with all that it can reach.
pub(crate) struct Execution<'a> {
    pub instruction: &'a AsyncInstruction,
    /// The lanes that execute it, of which there are some.
    pub lanes: LaneMask,
    pub warp: &'a mut Warp,
    pub grid: &'a Grid,
    pub block: &'a mut Block,
    pub memory: &'a GlobalMemory,
    pub footprint: &'a mut Footprint,
    pub listener: Listener<'a>,
}

impl Execution<'_> {
    /// Executes the instruction. The warp stays at it.
    pub(crate) fn run(mut self) -> Result<Effect, LaneFault> {
        let first = self.lanes.first();
        Ok(match self.instruction.op {
            AsyncOp::Copy { width, is_clipped, .. } => Effect::Copy(self.thread_copy(width, is_clipped)?),
            AsyncOp::Commit => {
                self.tell(self.lanes, || AsyncEvent::Commit);
                Effect::Commit
            }
            AsyncOp::Wait => {
                let groups = self.word(0, first);
                self.tell(self.lanes, || AsyncEvent::Wait(groups));
                Effect::Wait(groups)
            }
            AsyncOp::AfterCopies { arrives } => self.after_copies(arrives)?,
            AsyncOp::Init | AsyncOp::Invalidate => self.initialise()?,
            AsyncOp::Update { change, drops } => self.update(change, drops)?,
            AsyncOp::Test { .. } => self.test()?,
            AsyncOp::Sleep => Effect::Sleep(self.word(0, first)),
            AsyncOp::Bulk { .. } | AsyncOp::Tensor { .. } => Effect::Transfers(self.transfers()?),
            AsyncOp::Send { ty, reduction } => Effect::Deliver(self.send(ty, reduction)?),
            AsyncOp::FetchMap => Effect::FetchMap(self.pair(0, first)),
            AsyncOp::ForgetMap => Effect::ForgetMap(self.pair(0, first)),
            AsyncOp::ProxyFence => {
                self.tell(self.lanes, || AsyncEvent::ProxyFence);
                Effect::Done
            }
        })
    }

    fn rows(&self, position: usize) -> &[Row] {
        self.warp.operand(self.grid, self.instruction.operands.sources[position].0)
    }

    fn word(&self, position: usize, lane: usize) -> u32 {
        self.rows(position)[0].0[lane]
    }

    fn pair(&self, position: usize, lane: usize) -> u64 {
        u64::from(self.rows(position)[1].0[lane]) << 32 | u64::from(self.word(position, lane))
    }

    /// Each lane's value of the instruction's first address.
    fn shared_addresses(&mut self) -> Row {
        self.warp.addresses(&self.instruction.operands.address, self.footprint);
        self.footprint.low
    }

    fn tell(&mut self, lanes: LaneMask, event: impl FnOnce() -> AsyncEvent) {
        if let Some(listener) = &mut self.listener {
            listener(lanes, event());
        }
    }

    #[cold]
    fn fault(&self, lane: usize, problem: String) -> LaneFault {
        Box::new((lane, FaultKind::Async { instruction: self.instruction.op.name(), problem }))
    }
}

/// Says which instruction of a kernel needs hardware that the GPU lacks.
pub(crate) fn check_support(kernel: &Kernel, config: &Config) -> Result<(), String> {
    let needs = kernel.code.iter().zip(&kernel.origins).filter_map(|(instruction, origin)| {
        let isa::Op::Async(op) = instruction.op else { return None };
        Some((op, origin.line, op.requirement()?))
    });
    let lacking = needs.filter(|&(_, _, (_, least))| config.compute_capability < least);
    // The newest hardware that is missing is the cause: older kinds only serve it.
    let Some((op, line, (unit, least))) = lacking.rev().max_by_key(|&(op, _, (_, least))| {
        (least, matches!(op, AsyncOp::Bulk { .. } | AsyncOp::Tensor { .. }))
    }) else {
        return Ok(());
    };
    let version = |capability: u32| format!("{}.{}", capability / 10, capability % 10);
    Err(format!(
        "`{}` uses `{}` on line {line}, which needs {unit}: that takes compute capability {}, and {} has {}",
        kernel.signature.name,
        op.name(),
        version(least),
        config.name,
        version(config.compute_capability)
    ))
}
