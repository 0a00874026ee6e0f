//! An instruction bound to its operands and to the best lane loop that the host can run.
//!
//! A lane loop is plain Rust that the compiler vectorises. It is compiled once for each level of the host's
//! vector instructions, and the choice is made when an instruction is bound, not when it runs. A few
//! instructions that the compiler vectorises badly also have a loop in [`super::avx2`].

use std::fmt;

use super::{Compute, Flags, Mode};
use crate::{Frame, Location, Modifier, WARP_SIZE};

/// The most sources and destinations that an instruction has, together.
pub(super) const MAX_OPERANDS: usize = 11;

/// How lane loops use the host. Only the levels that this host has can be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Scalar,
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Simd {
    /// One lane at a time: the reference that the others must agree with.
    pub const SCALAR: Self = Self(Level::Scalar);

    /// The widest that this host has.
    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self::SCALAR)
    }

    /// All that this host has, the narrowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let portable = [Level::Scalar, Level::Baseline].into_iter();
        #[cfg(target_arch = "x86_64")]
        let portable = portable.chain(x86::available());
        portable.map(Self)
    }

    /// A loop written for this level by hand, where the compiler's is far from the best.
    pub(super) fn hand_written(self, compute: Compute) -> Option<LaneLoop> {
        #[cfg(target_arch = "x86_64")]
        if matches!(self.0, Level::Avx2 | Level::Avx512) {
            return super::avx2::lane_loop(compute);
        }
        let _ = compute;
        None
    }
}

impl fmt::Display for Simd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// Where an operand is, and its modifier, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot(u32);

impl Slot {
    const LITERAL: u32 = 1 << 7;
    const INDEX_SHIFT: u32 = 8;
    pub(super) const DISCARD: Self = Self(u32::MAX);

    fn new(location: Location, modifier: Modifier) -> Self {
        let place = match location {
            Location::Row(index) => index << Self::INDEX_SHIFT,
            Location::Literal(index) => index << Self::INDEX_SHIFT | Self::LITERAL,
            Location::Predicate(index) => u32::from(index) << Self::INDEX_SHIFT,
            Location::Discard => return Self::DISCARD,
        };
        Self(place | u32::from(modifier.bits()))
    }

    #[inline(always)]
    pub(super) fn index(self) -> usize {
        (self.0 >> Self::INDEX_SHIFT) as usize
    }

    #[inline(always)]
    pub(super) fn is_literal(self) -> bool {
        self.0 & Self::LITERAL != 0
    }

    #[inline(always)]
    pub(super) fn without_modifiers(self) -> Self {
        Self(self.0 & !u32::from(Modifier::all().bits()))
    }

    /// All ones if the operand has any of these modifiers, and otherwise zero.
    #[inline(always)]
    pub(super) fn mask(self, modifiers: Modifier) -> u32 {
        u32::from(self.0 & u32::from(modifiers.bits()) != 0).wrapping_neg()
    }
}

/// Calling one is safe on a host that has the vector instructions that it was compiled for.
pub(super) type LaneLoop = unsafe fn(&Routine, &mut Frame<'_>);

/// An instruction bound to its operands and to a lane loop, ready to run many times.
#[derive(Clone, Debug)]
pub struct Routine {
    lane_loop: LaneLoop,
    pub(super) mode: Mode,
    /// The sources from the front and the destinations from the back, so that a loop finds each at a fixed
    /// place.
    pub(super) operands: [Slot; MAX_OPERANDS],
}

impl Routine {
    pub(super) fn new(
        lane_loop: LaneLoop,
        mode: Mode,
        destinations: &[Location],
        sources: &[(Location, Modifier)],
    ) -> Self {
        let mut operands = [Slot::DISCARD; MAX_OPERANDS];
        for (slot, &(location, modifier)) in operands.iter_mut().zip(sources) {
            *slot = Slot::new(location, modifier);
        }
        for (slot, &location) in operands.iter_mut().rev().zip(destinations) {
            *slot = Slot::new(location, Modifier::empty());
        }
        Self { lane_loop, mode, operands }
    }

    #[cfg(target_arch = "x86_64")]
    pub(super) fn with_loop(&self, lane_loop: LaneLoop) -> Self {
        Self { lane_loop, ..self.clone() }
    }

    /// Runs it on one warp.
    #[inline(always)]
    #[expect(unsafe_code, reason = "loops compiled for AVX2 and AVX-512 are several times faster")]
    pub fn run(&self, frame: &mut Frame<'_>) {
        // SAFETY: a lane loop is safe code that needs only the instructions it was compiled for. It was
        // picked by a `Simd`, and only `Simd::available` makes one for AVX2 or AVX-512, after asking the
        // host.
        unsafe { (self.lane_loop)(self, frame) }
    }
}

/// The body of an opcode's lane loops.
pub(super) trait Meaning {
    /// Reads the sources, computes `lanes` and writes the results.
    fn run(mode: Mode, routine: &Routine, frame: &mut Frame<'_>, lanes: impl Iterator<Item = usize>);
}

/// An opcode with part of its mode known at compile time.
pub(super) trait Specialisation {
    type Meaning: Meaning;
    fn fix(mode: Mode) -> Mode;
}

#[inline(never)]
pub(super) fn scalar<M: Meaning>(routine: &Routine, frame: &mut Frame<'_>) {
    M::run(routine.mode, routine, frame, frame.written.lanes());
}

#[inline(always)]
fn every_lane<S: Specialisation>(routine: &Routine, frame: &mut Frame<'_>) {
    let mode = S::fix(routine.mode.without(Flags::BARE));
    S::Meaning::run(mode.with(Flags::NO_NAN_F64), routine, frame, 0..WARP_SIZE);
}

pub(super) fn vectorised<S: Specialisation>(simd: Simd) -> LaneLoop {
    match simd.0 {
        Level::Scalar | Level::Baseline => every_lane::<S>,
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => x86::avx2::<S>,
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => x86::avx512::<S>,
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::is_x86_feature_detected as has;

    use super::{Frame, Level, Routine, Specialisation, every_lane};

    pub(super) fn available() -> impl Iterator<Item = Level> {
        let avx2 = has!("avx2") && has!("fma") && has!("f16c");
        let avx512 = avx2 && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
        avx2.then_some(Level::Avx2).into_iter().chain(avx512.then_some(Level::Avx512))
    }

    #[target_feature(enable = "avx2,fma")]
    pub(super) fn avx2<S: Specialisation>(routine: &Routine, frame: &mut Frame<'_>) {
        every_lane::<S>(routine, frame);
    }

    #[target_feature(enable = "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")]
    pub(super) fn avx512<S: Specialisation>(routine: &Routine, frame: &mut Frame<'_>) {
        every_lane::<S>(routine, frame);
    }
}
