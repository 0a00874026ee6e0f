//! Instructions that are functions of the warp's registers alone.
//!
//! Each is declared once, in the file of its family: its syntax, its pipe, what it means in one lane, and
//! examples that run as tests. Its [`Opcode`], its operands, its printing and parsing, its vectorised lane
//! loops and its row in the book all follow from that declaration.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod bits;
mod compare;
mod convert;
mod declare;
mod float;
mod half;
mod inputs;
mod integer;
mod matrix;
mod mode;
pub(crate) mod numeric;
mod outputs;
mod routine;
mod special_function;
mod syntax;
#[cfg(test)]
mod tests;
pub mod truth_table;
mod warp;

use smallvec::SmallVec;

use crate::{Frame, LaneMask, Location, Modifier, OperandKind, PREDICATE_SLOTS, Pipe, Row, Shape};
use declare::Declaration;
pub(crate) use declare::{Format, Parameter};
pub(crate) use float::directed_fma;
pub use mode::{Combine, Comparison, Flags, Mode, Rounding, Type};
pub use routine::{Routine, Simd};
pub use syntax::UnknownMnemonic;

declare::opcodes!([integer bits compare float special_function half convert warp] []);

/// An arithmetic or warp-wide operation with its modifiers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Compute {
    /// What it does.
    pub opcode: Opcode,
    /// How. What the opcode's syntax does not mention must be as [`Compute::new`] leaves it.
    pub mode: Mode,
}

impl From<Opcode> for Compute {
    fn from(opcode: Opcode) -> Self {
        Self::new(opcode)
    }
}

impl From<Compute> for crate::Op {
    fn from(compute: Compute) -> Self {
        Self::Compute(compute)
    }
}

impl From<Opcode> for crate::Op {
    fn from(opcode: Opcode) -> Self {
        Self::Compute(opcode.into())
    }
}

impl Compute {
    /// The operation with no modifier.
    pub const fn new(opcode: Opcode) -> Self {
        Self { opcode, mode: Mode::PLAIN }
    }

    /// With these flags too.
    pub const fn with(self, flags: Flags) -> Self {
        Self { mode: self.mode.with(flags), ..self }
    }

    /// With this rounding.
    pub const fn rounding(self, rounding: Rounding) -> Self {
        Self { mode: self.mode.rounding(rounding), ..self }
    }

    /// With this comparison.
    pub const fn comparison(self, comparison: Comparison) -> Self {
        Self { mode: Mode { comparison, ..self.mode }, ..self }
    }

    /// With this way to combine a comparison and a predicate.
    pub const fn combine(self, combine: Combine) -> Self {
        Self { mode: Mode { combine, ..self.mode }, ..self }
    }

    /// With this as its first type.
    pub const fn ty(self, ty: Type) -> Self {
        Self { mode: self.mode.ty(ty), ..self }
    }

    /// With this as its second type.
    pub const fn from(self, from: Type) -> Self {
        Self { mode: self.mode.from(from), ..self }
    }

    /// The operands that it takes.
    pub fn shape(&self) -> Shape {
        let results = self.opcode.declaration().results.iter();
        Shape {
            destinations: results.map(|format| format(self.mode).kind()).collect(),
            sources: self.parameters().map(|parameter| (parameter.format)(self.mode).kind()).collect(),
        }
    }

    /// The pipe that executes it.
    pub fn pipe(&self) -> Pipe {
        (self.opcode.declaration().pipe)(self.mode)
    }

    /// The modifiers that the source at this position may carry.
    pub fn accepts(&self, source: usize) -> Modifier {
        self.parameters().nth(source).map_or(Modifier::empty(), |parameter| (parameter.accepts)(self.mode))
    }

    /// Whether the source at this position is part of the encoding, like a look-up table, and so cannot be
    /// a register or a constant.
    pub fn needs_immediate(&self, source: usize) -> bool {
        self.parameters().nth(source).is_some_and(|parameter| parameter.is_immediate)
    }

    /// Whether a lane's results depend on that lane's sources alone, so that the instruction can be folded,
    /// shared, moved or predicated freely.
    pub fn is_pure(&self) -> bool {
        self.opcode.declaration().parameters.iter().all(|parameter| parameter.is_operand)
    }

    /// Binds it to operands that fit its shape.
    pub fn bind(&self, simd: Simd, destinations: &[Location], sources: &[(Location, Modifier)]) -> Routine {
        let is_bare = sources
            .iter()
            .all(|(place, modifier)| modifier.is_empty() || matches!(place, Location::Predicate(_)));
        let declared = || self.opcode.declaration().lane_loop(self.mode, simd, is_bare);
        Routine::new(simd.hand_written(*self).unwrap_or_else(declared), self.mode, destinations, sources)
    }

    /// The results on these sources, or `None` unless it is pure and they are as many as it takes. A
    /// predicate is 0 or 1.
    pub fn evaluate(&self, sources: &[(u64, Modifier)]) -> Option<SmallVec<[u64; 3]>> {
        let shape = self.shape();
        if !self.is_pure() || sources.len() != shape.sources.len() {
            return None;
        }
        let place = |kind: OperandKind, position: usize| match kind {
            OperandKind::Predicate => Location::Predicate(position as u8),
            _ => Location::Row(2 * position as u32),
        };
        let mut rows = [Row::default(); 2 * routine::MAX_OPERANDS];
        let mut predicates = [LaneMask::NONE; PREDICATE_SLOTS];
        let mut located = SmallVec::<[_; routine::MAX_OPERANDS]>::new();
        for (position, (&kind, &(bits, modifier))) in shape.sources.iter().zip(sources).enumerate() {
            rows[2 * position].0[0] = bits as u32;
            rows[2 * position + 1].0[0] = (bits >> 32) as u32;
            predicates[position] = LaneMask(u32::from(bits != 0));
            located.push((place(kind, position), modifier));
        }
        let results = || shape.destinations.iter().enumerate();
        let destinations: SmallVec<[_; 4]> =
            results().map(|(position, &kind)| place(kind, position)).collect();

        let lane = LaneMask::lane(0);
        let mut frame = Frame {
            rows: &mut rows,
            predicates: &mut predicates,
            literals: &[],
            active: lane,
            written: lane,
        };
        self.bind(Simd::SCALAR, &destinations, &located).run(&mut frame);

        let word = |row: usize| u64::from(rows[row].0[0]);
        let result = |(position, kind): (usize, &OperandKind)| match kind {
            OperandKind::Predicate => u64::from(predicates[position].contains(0)),
            OperandKind::Words(2) => word(2 * position) | word(2 * position + 1) << 32,
            _ => word(2 * position),
        };
        Some(results().map(result).collect())
    }

    /// How its sources are declared.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &'static Parameter> + use<> {
        self.opcode.declaration().parameters.iter().filter(|parameter| parameter.is_operand)
    }
}
