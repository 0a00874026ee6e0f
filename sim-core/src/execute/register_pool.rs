//! `setmaxnreg`: the registers that a block's warps hand to each other.
//!
//! The pool starts empty, so an increase waits until other warps have decreased by as much.

use isa::{Kernel, Op, Resize};

use crate::support::bits;
use crate::{FaultKind, Wait};

/// A thread's registers are counted in multiples of this.
pub(crate) const GRANULE: u32 = 8;

/// All counts are of one thread's registers.
#[derive(Clone)]
pub(crate) struct RegisterPool {
    free: u32,
    /// By warp: what it has, and what it last asked for.
    held: Vec<u32>,
    wanted: Vec<u32>,
    /// Bit `n` is set while warp `n` waits.
    waiting: u32,
}

pub(crate) fn is_used_by(kernel: &Kernel) -> bool {
    kernel.code.iter().any(|one| matches!(one.op, Op::ResizeRegisters(_)))
}

impl RegisterPool {
    pub(crate) fn new(warps: u32, registers: u32) -> Self {
        let held = vec![registers.next_multiple_of(GRANULE); warps as usize];
        Self { free: 0, wanted: held.clone(), held, waiting: 0 }
    }

    pub(crate) fn check(&self, warp: u8, resize: Resize, count: u32) -> Result<(), FaultKind> {
        let held = self.held[usize::from(warp)];
        let is_right_way = if resize == Resize::Increase { count >= held } else { count <= held };
        let is_valid = is_right_way && (24..=256).contains(&count) && count.is_multiple_of(GRANULE);
        is_valid.then_some(()).ok_or(FaultKind::Resize { resize, held, count })
    }

    /// A warp asks to have `count`. Gives the warps that now have what they asked for.
    pub(crate) fn resize(&mut self, warp: u8, count: u32) -> u32 {
        self.wanted[usize::from(warp)] = count;
        self.waiting |= 1 << warp;
        let before = self.waiting;
        for warp in [warp.into()].into_iter().chain(bits(before.into())) {
            if let Some(free) = (self.free + self.held[warp]).checked_sub(self.wanted[warp]) {
                (self.free, self.held[warp]) = (free, self.wanted[warp]);
                self.waiting &= !(1 << warp);
            }
        }
        before & !self.waiting
    }

    pub(crate) fn wait_of(&self, warp: u8) -> Option<Wait> {
        let (held, wanted) = (self.held[usize::from(warp)], self.wanted[usize::from(warp)]);
        (self.waiting >> warp & 1 != 0).then(|| Wait::Registers { wanted: wanted - held, free: self.free })
    }
}
