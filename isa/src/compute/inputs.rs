//! The types that an instruction's meaning takes. Each says what operand it is, and reads one lane of it
//! with its modifiers applied. Modifiers are masks rather than branches, so they cost a loop almost nothing.

use super::declare::Format;
use super::numeric::{self, Half2, SIGN};
use super::routine::{Routine, Slot};
use super::{Flags, Mode};
use crate::{Frame, LANE_BITS, LaneMask, Modifier, PREDICATE_SLOTS, Row};

const SIGNS: Modifier = Modifier::NEGATE.union(Modifier::ABSOLUTE);
const INVERSIONS: Modifier = Modifier::NEGATE.union(Modifier::NOT);

/// One source operand in all lanes. Its type's format says which fields mean something.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub low: &'a Row,
    pub high: &'a Row,
    pub lanes: LaneMask,
    slot: Slot,
}

impl Source<'_> {
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(super) fn has_modifier(&self) -> bool {
        self.slot != self.slot.without_modifiers()
    }

    #[inline(always)]
    fn word(&self, lane: usize) -> u32 {
        self.low.0[lane]
    }

    #[inline(always)]
    fn pair(&self, lane: usize) -> u64 {
        u64::from(self.low.0[lane]) | u64::from(self.high.0[lane]) << 32
    }

    /// Applies `|x|` and `-x` to the floating-point numbers whose sign bits are `signs`.
    #[inline(always)]
    pub(super) fn signed(&self, bits: u32, signs: u32) -> u32 {
        bits & !(self.slot.mask(Modifier::ABSOLUTE) & signs) ^ self.slot.mask(Modifier::NEGATE) & signs
    }

    /// The double-precision unit leaves the sign of a NaN alone.
    #[inline(always)]
    fn double(&self, mode: Mode, lane: usize) -> f64 {
        let raw = f64::from_bits(self.pair(lane));
        let modified = f64::from_bits(self.typed(super::Type::F64, lane));
        if raw.is_nan() & !mode.has(Flags::NO_NAN_F64) { raw } else { modified }
    }

    /// The word with its halves picked as the modifiers ask.
    #[inline(always)]
    pub(super) fn swizzled(&self, lane: usize) -> u32 {
        let replaced =
            self.slot.mask(Modifier::HIGH_HALF) & 0xffff | self.slot.mask(Modifier::LOW_HALF) & 0xffff_0000;
        self.word(lane) & !replaced | self.word(lane).rotate_left(16) & replaced
    }

    #[inline(always)]
    fn typed(&self, ty: super::Type, lane: usize) -> u64 {
        let sign = if ty.is_float() { 1 << ((ty.bits() - 1) % 32) } else { 0 };
        match ty.bits() {
            64 => u64::from(self.word(lane)) | u64::from(self.signed(self.high.0[lane], sign)) << 32,
            32 => self.signed(self.word(lane), sign).into(),
            _ => self.signed(self.swizzled(lane), sign).into(),
        }
    }
}

/// Hands out an instruction's sources in order.
pub(super) struct Sources<'a> {
    slots: &'a [Slot],
    next: usize,
    rows: &'a [Row],
    literals: &'a [Row],
    predicates: &'a [LaneMask; PREDICATE_SLOTS],
    active: LaneMask,
}

impl<'a> Sources<'a> {
    #[inline(always)]
    pub(super) fn new(routine: &'a Routine, frame: &'a Frame<'_>) -> Self {
        let Frame { rows, literals, predicates, active, .. } = frame;
        Self { slots: &routine.operands, next: 0, rows, literals, predicates, active: *active }
    }

    #[inline(always)]
    pub(super) fn fetch<T: Input<'a>>(&mut self, mode: Mode) -> Source<'a> {
        let slot = self.slots[self.next];
        let unread = Source { low: &LANE_BITS, high: &LANE_BITS, lanes: self.active, slot };
        if !T::IS_OPERAND {
            return unread;
        }
        self.next += 1;
        let format = T::format(mode);
        if matches!(format, Format::Predicate) {
            let lanes = self.predicates[slot.index() % PREDICATE_SLOTS].0 ^ slot.mask(Modifier::NOT);
            return Source { lanes: LaneMask(lanes), ..unread };
        }
        let rows = std::hint::select_unpredictable(slot.is_literal(), self.literals, self.rows);
        let high = &rows[slot.index() + format.is_wide() as usize];
        let low = &rows[slot.index()];
        Source {
            low,
            high,
            slot: if mode.has(Flags::BARE) { slot.without_modifiers() } else { slot },
            ..unread
        }
    }
}

/// A type that a meaning can take.
pub(super) trait Input<'a> {
    const IS_OPERAND: bool = true;
    const IS_IMMEDIATE: bool = false;
    fn format(mode: Mode) -> Format;
    fn accepts(mode: Mode) -> Modifier;
    fn read(source: &Source<'a>, mode: Mode, lane: usize) -> Self;
}

macro_rules! inputs {
    ($(
        $ty:ty $(where $constant:ident = $value:literal)?:
        |$source:ident, $m:ident, $lane:ident| $format:expr, $accepts:expr, $read:expr;
    )+) => {$(
        #[allow(unused_variables, reason = "not every type depends on the mode or the lane")]
        impl<'a> Input<'a> for $ty {
            $(const $constant: bool = $value;)?
            #[inline(always)]
            fn format($m: Mode) -> Format {
                $format
            }
            fn accepts($m: Mode) -> Modifier {
                $accepts
            }
            #[inline(always)]
            fn read($source: &Source<'a>, $m: Mode, $lane: usize) -> Self {
                $read
            }
        }
    )+};
}

/// A word that may be inverted.
#[derive(Clone, Copy)]
pub(super) struct Bits(pub u32);

/// A term of a sum, which may be negated or inverted. The adder forms `-x` as `~x + 1`, so even `-0` carries.
#[derive(Clone, Copy)]
pub(super) struct Addend<T = u32> {
    /// Before the modifier.
    pub raw: T,
    inversion: T,
    /// The 1 of a negation.
    pub carry: T,
}

macro_rules! addend {
    ($($ty:ty),+) => {$(
        impl Addend<$ty> {
            /// Without the 1 of a negation.
            #[inline(always)]
            pub(super) fn bits(self) -> $ty {
                self.raw ^ self.inversion
            }

            /// Where carries do not matter.
            #[inline(always)]
            pub(super) fn value(self) -> $ty {
                self.bits().wrapping_add(self.carry)
            }

            #[inline(always)]
            fn new(raw: $ty, slot: Slot) -> Self {
                let inversion = slot.mask(INVERSIONS) as i32 as $ty;
                Self { raw, inversion, carry: (slot.mask(Modifier::NEGATE) & 1) as $ty }
            }
        }
    )+};
}
addend!(u32, u64);

impl Addend {
    /// Another number under the same modifier.
    #[inline(always)]
    pub(super) fn with(self, raw: u32) -> Self {
        Self { raw, ..self }
    }
}

/// Bits of the instruction itself, which are the same in every lane.
#[derive(Clone, Copy)]
pub(super) struct Immediate(pub u32);

/// A number of the mode's first type, in the low bits.
#[derive(Clone, Copy)]
pub(super) struct OfType(pub u64);

/// A number of the mode's second type, in the low bits.
#[derive(Clone, Copy)]
pub(super) struct OfSourceType(pub u64);

/// A whole register or pair of the mode's first type, for instructions that look across lanes.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub low: &'a Row,
    /// The same as `low` for a 32-bit type.
    pub high: &'a Row,
}

/// The lane's place in the warp. It is no operand; taking it marks an instruction as not pure.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub index: u32,
    pub active: LaneMask,
}

fn typed_modifiers(ty: super::Type) -> Modifier {
    let signs = if ty.is_float() { SIGNS } else { Modifier::empty() };
    if ty.bits() < 32 { signs | Modifier::LOW_HALF | Modifier::HIGH_HALF } else { signs }
}

inputs! {
    u32: |source, m, lane| Format::Word, Modifier::empty(), source.word(lane);
    u64: |source, m, lane| Format::Pair, Modifier::empty(), source.pair(lane);
    Bits: |source, m, lane| Format::Word, Modifier::NOT,
        Self(source.word(lane) ^ source.slot.mask(Modifier::NOT));
    Addend<u32>: |source, m, lane| Format::Word, INVERSIONS, Self::new(source.word(lane), source.slot);
    Addend<u64>: |source, m, lane| Format::Pair, INVERSIONS, Self::new(source.pair(lane), source.slot);
    f32: |source, m, lane| Format::F32, SIGNS,
        numeric::flush_if(m.has(Flags::FTZ), f32::from_bits(source.signed(source.word(lane), SIGN)));
    f64: |source, m, lane| Format::F64, SIGNS, source.double(m, lane);
    Half2: |source, m, lane| Format::Word, SIGNS | Modifier::LOW_HALF | Modifier::HIGH_HALF,
        Half2::unpack(source.signed(source.swizzled(lane), 0x8000_8000), m);
    OfType: |source, m, lane| Format::of(m.ty), typed_modifiers(m.ty), Self(source.typed(m.ty, lane));
    OfSourceType: |source, m, lane| Format::of(m.from), typed_modifiers(m.from),
        Self(source.typed(m.from, lane));
    Immediate where IS_IMMEDIATE = true: |source, m, lane| Format::Word, Modifier::empty(),
        Self(source.word(0));
    bool: |source, m, lane| Format::Predicate, Modifier::NOT, source.lanes.0 & LANE_BITS.0[lane] != 0;
    LaneMask: |source, m, lane| Format::Predicate, Modifier::NOT, source.lanes;
    &'a Row: |source, m, lane| Format::Word, Modifier::empty(), source.low;
    Rows<'a>: |source, m, lane| Format::of(m.ty), Modifier::empty(),
        Self { low: source.low, high: source.high };
    Lane where IS_OPERAND = false: |source, m, lane| Format::Word, Modifier::empty(),
        Self { index: lane as u32, active: source.lanes };
}
