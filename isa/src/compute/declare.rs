//! Turns the declaration of an instruction into everything that follows from it.

use super::routine::{LaneLoop, Simd};
use super::{Flags, Mode, Type};
use crate::{Modifier, OperandKind, Pipe};

/// All that is known of one opcode.
pub(super) struct Declaration {
    /// The mnemonic with its choices, in the notation that [`super::syntax`] reads.
    pub syntax: &'static str,
    pub pipe: fn(Mode) -> Pipe,
    pub parameters: &'static [Parameter],
    pub results: &'static [fn(Mode) -> Format],
    /// Runs any mode, one lane at a time.
    pub scalar: LaneLoop,
    /// The first whose modes include an instruction's runs it.
    pub vectorised: &'static [Vectorised],
    #[cfg(test)]
    pub description: &'static [&'static str],
    /// Each is `mnemonic sources => results`.
    #[cfg(test)]
    pub examples: &'static [&'static str],
}

/// A lane loop for the modes that `fix` leaves unchanged. What `fix` sets is a constant in the loop.
pub(super) struct Vectorised {
    pub fix: fn(Mode) -> Mode,
    pub compiled_for: fn(Simd) -> LaneLoop,
}

impl Vectorised {
    pub(super) fn serves(&self, mode: Mode, is_bare: bool) -> bool {
        let fixed = (self.fix)(mode);
        fixed == mode || is_bare && fixed == mode.with(Flags::BARE)
    }
}

impl Declaration {
    pub(super) fn lane_loop(&self, mode: Mode, simd: Simd, is_bare: bool) -> LaneLoop {
        let vectorised = self.vectorised.iter().find(|candidate| candidate.serves(mode, is_bare));
        vectorised.filter(|_| simd != Simd::SCALAR).map_or(self.scalar, |found| (found.compiled_for)(simd))
    }
}

/// One argument of an instruction's meaning.
pub(crate) struct Parameter {
    #[cfg(test)]
    pub name: &'static str,
    pub format: fn(Mode) -> Format,
    pub accepts: fn(Mode) -> Modifier,
    /// The immediate that stands for it where the text leaves it out.
    pub default: Option<u64>,
    pub is_immediate: bool,
    /// False for the lane's own place in the warp.
    pub is_operand: bool,
}

/// How much room a value takes, and how the text writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Predicate,
    Word,
    Pair,
    F32,
    F64,
}

impl Format {
    #[inline(always)]
    pub(super) const fn of(ty: Type) -> Self {
        match ty {
            Type::F32 => Self::F32,
            Type::F64 => Self::F64,
            Type::U64 | Type::S64 => Self::Pair,
            _ => Self::Word,
        }
    }

    #[inline(always)]
    pub(super) const fn is_wide(self) -> bool {
        matches!(self, Self::Pair | Self::F64)
    }

    pub(crate) const fn kind(self) -> OperandKind {
        match self {
            Self::Predicate => OperandKind::Predicate,
            Self::Word | Self::F32 => OperandKind::Words(1),
            Self::Pair | Self::F64 => OperandKind::Words(2),
        }
    }
}

/// Declares a family of instructions. Each reads:
///
/// ```text
/// /// What it does.
/// Name = "syntax" on pipe,
/// |m, a: Input, b: Input = default| -> Output { the meaning in one lane, in mode m },
/// vectorised [modes, each as a function of m], examples ["mnemonic sources => results"];
/// ```
///
/// The types give the operands and apply their modifiers: see [`super::inputs`] and [`super::outputs`].
/// A mode that no entry of `vectorised` leaves unchanged runs one lane at a time. Whatever a meaning calls
/// must be `#[inline(always)]`, or it is compiled without the host's vector instructions.
macro_rules! instructions {
    ($(
        $(#[doc = $doc:literal])+
        $name:ident = $syntax:literal on $pipe:expr,
        |$m:ident $(, $argument:ident: $input:ty $(= $default:literal)?)*| -> $output:ty $meaning:block,
        vectorised [$($fixed:expr),* $(,)?], examples [$($example:literal),* $(,)?];
    )+) => {
        /// Hands the family's names on to `opcodes!`.
        macro_rules! with_names {
            ($family:ident $families:tt $so_far:tt) => {
                declare::opcodes!($families $so_far $family [$($(#[doc = $doc])+ $name)+]);
            };
        }
        pub(super) use with_names;

        #[expect(non_upper_case_globals, reason = "each is named as its opcode")]
        #[allow(unused_variables, reason = "not every meaning depends on the mode")]
        pub(super) mod declarations {
            use super::*;
            use crate::compute::declare::{Declaration, Parameter, Vectorised};
            use crate::compute::inputs::{Input, Sources};
            use crate::compute::outputs::{Destinations, Output};
            use crate::compute::routine::{self, Meaning, Routine, Specialisation};
            use crate::compute::Mode;

            $(pub(in crate::compute) static $name: Declaration = {
                #[inline(always)]
                #[allow(clippy::too_many_arguments, reason = "they are the instruction's operands")]
                fn meaning($m: Mode $(, $argument: $input)*) -> $output $meaning

                struct This;
                impl Meaning for This {
                    #[inline(always)]
                    fn run(
                        mode: Mode,
                        routine: &Routine,
                        frame: &mut crate::Frame<'_>,
                        lanes: impl Iterator<Item = usize>,
                    ) {
                        let mut sources = Sources::new(routine, frame);
                        $(let $argument = sources.fetch::<$input>(mode);)*
                        let mut results = <$output>::empty();
                        for lane in lanes {
                            meaning(mode $(, <$input>::read(&$argument, mode, lane))*)
                                .keep(&mut results, mode, lane);
                            if <$output>::IS_WARP_WIDE {
                                break;
                            }
                        }
                        if mode.has(crate::compute::Flags::NO_NAN_F64) && <$output>::has_nan_f64(&results) {
                            return routine::scalar::<This>(routine, frame);
                        }
                        <$output>::write(&results, mode, &mut Destinations::new(routine, frame));
                    }
                }

                Declaration {
                    syntax: $syntax,
                    pipe: |$m| $pipe,
                    parameters: &[$(Parameter {
                        #[cfg(test)]
                        name: stringify!($argument),
                        format: <$input>::format,
                        accepts: <$input>::accepts,
                        default: [$(Some($default as u64),)? None][0],
                        is_immediate: <$input>::IS_IMMEDIATE,
                        is_operand: <$input>::IS_OPERAND,
                    }),*],
                    results: <$output>::FORMATS,
                    scalar: routine::scalar::<This>,
                    vectorised: &[$({
                        struct Fixed;
                        impl Specialisation for Fixed {
                            type Meaning = This;
                            #[inline(always)]
                            fn fix($m: Mode) -> Mode {
                                $fixed
                            }
                        }
                        Vectorised { fix: Fixed::fix, compiled_for: routine::vectorised::<Fixed> }
                    }),*],
                    #[cfg(test)]
                    description: &[$($doc),+],
                    #[cfg(test)]
                    examples: &[$($example),*],
                }
            };)+
        }
    };
}
pub(super) use instructions;

/// Asks each family in turn for its names, and makes one enum of them all.
macro_rules! opcodes {
    ([$next:ident $($rest:ident)*] [$($so_far:tt)*] $($latest:tt)*) => {
        $next::with_names!($next [$($rest)*] [$($so_far)* $($latest)*]);
    };
    ([] [$($so_far:tt)*] $($latest:tt)*) => {
        declare::opcodes!(@define $($so_far)* $($latest)*);
    };
    (@define $($family:ident [$($(#[$doc:meta])+ $name:ident)+])+) => {
        /// What a [`Compute`] instruction does. Sources are `a`, `b` and `c` in that order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::VariantArray)]
        pub enum Opcode {
            $($($(#[$doc])+ $name,)+)+
        }

        impl Opcode {
            fn declaration(self) -> &'static Declaration {
                match self {
                    $($(Self::$name => &$family::declarations::$name,)+)+
                }
            }

            #[cfg(test)]
            fn family(self) -> &'static str {
                match self {
                    $($(Self::$name)|+ => stringify!($family),)+
                }
            }
        }
    };
}
pub(super) use opcodes;
