//! The switches for the compiler's optimisations.

use strum::{Display, EnumString, VariantArray};

/// An optimisation. A race-free kernel computes the same with and without any of them, except [`Pass::Fuse`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Pass {
    /// Propagates copies and constants, and numbers values.
    Simplify,
    /// Makes one machine instruction do the work of several, and folds offsets into addresses.
    Combine,
    /// Turns a multiply and an add that name no rounding into a fused multiply-add.
    Fuse,
    /// Removes what nothing depends on.
    DeadCode,
    /// Removes needless jumps and blocks.
    ControlFlow,
    /// Repeats the bodies of counted loops.
    Unroll,
    /// Moves what does not change ahead of loops, and what few iterations need to where it is read.
    Hoist,
    /// Turns short branches into guarded instructions.
    Predicate,
    /// Merges adjacent accesses to shared and local memory.
    Vectorise,
    /// Makes one atomic serve a whole warp.
    AggregateAtomics,
    /// Finds the branches and warp syncs that need no reconvergence.
    Uniformity,
    /// Computes once for the warp what is the same in all its lanes.
    UniformDatapath,
    /// Brings divergent lanes back together.
    Reconverge,
    /// Computes cheap values again where they are read, to save registers.
    Rematerialise,
    /// Orders instructions to hide latency.
    Schedule,
    /// Gives the two sides of a copy one register.
    Coalesce,
    /// Keeps the operands of an instruction in different register banks.
    Banks,
    /// Spreads moves and integer additions over the pipes that can run them.
    Balance,
}

/// The optimisations that are switched on. By default all are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Passes {
    enabled: u32,
    verify: bool,
    pub(super) marks_unset: bool,
}

impl Passes {
    /// Every optimisation.
    pub const ALL: Self = Self { enabled: u32::MAX, verify: cfg!(test), marks_unset: false };
    /// No optimisation.
    pub const NONE: Self = Self { enabled: 0, ..Self::ALL };

    /// These and `pass`.
    pub const fn with(self, pass: Pass) -> Self {
        Self { enabled: self.enabled | 1 << pass as u32, ..self }
    }

    /// These but `pass`.
    pub const fn without(self, pass: Pass) -> Self {
        Self { enabled: self.enabled & !(1 << pass as u32), ..self }
    }

    /// These, with a check after each that it has left well-formed code.
    pub const fn verified(self) -> Self {
        Self { verify: true, ..self }
    }

    /// These, with each register reading as `%unset` until it is set, for a checker to see.
    pub const fn marking_unset(self) -> Self {
        Self { marks_unset: true, ..self }
    }

    /// Whether `pass` is switched on.
    pub const fn has(self, pass: Pass) -> bool {
        self.enabled >> pass as u32 & 1 != 0
    }

    /// Those of these that ptxas keeps when it compiles for a debugger.
    pub(super) const fn for_debugging(self) -> Self {
        let kept = Self::NONE.with(Pass::Reconverge).with(Pass::Uniformity).with(Pass::DeadCode);
        Self { enabled: self.enabled & kept.enabled, ..self }
    }

    pub(super) const fn verifies(self) -> bool {
        self.verify
    }
}

impl Default for Passes {
    fn default() -> Self {
        Self::ALL
    }
}
