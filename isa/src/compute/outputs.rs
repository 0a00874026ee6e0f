//! The types that an instruction's meaning returns. Each says what operands it is, finishes a lane's result
//! as the mode asks, and writes the lanes that are kept.

use super::declare::Format;
use super::inputs::OfType;
use super::numeric::{Half2, SIGN, canonical, flush_if, saturate_if};
use super::routine::{MAX_OPERANDS, Routine, Slot};
use super::{Flags, Mode};
use crate::{Frame, LANE_BITS, LaneMask, PREDICATE_SLOTS, Row, WARP_SIZE};

/// Takes an instruction's results in order.
pub(super) struct Destinations<'a, 'frame> {
    slots: &'a [Slot; MAX_OPERANDS],
    remaining: usize,
    frame: &'a mut Frame<'frame>,
}

impl<'a, 'frame> Destinations<'a, 'frame> {
    #[inline(always)]
    pub(super) fn new(routine: &'a Routine, frame: &'a mut Frame<'frame>) -> Self {
        Self { slots: &routine.operands, remaining: MAX_OPERANDS, frame }
    }

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        self.remaining -= 1;
        let slot = self.slots[self.remaining];
        (slot != Slot::DISCARD).then_some(slot.index())
    }

    #[inline(always)]
    pub(super) fn rows(&mut self, results: &[Row]) {
        let Some(first) = self.next() else { return };
        let written = self.frame.written;
        for (row, result) in self.frame.rows[first..first + results.len()].iter_mut().zip(results) {
            if written == LaneMask::ALL {
                *row = *result;
                continue;
            }
            for lane in 0..WARP_SIZE {
                let kept = u32::from(written.0 & LANE_BITS.0[lane] != 0).wrapping_neg();
                row.0[lane] ^= (row.0[lane] ^ result.0[lane]) & kept;
            }
        }
    }

    #[inline(always)]
    pub(super) fn predicate(&mut self, lanes: impl FnOnce() -> u32) {
        let Some(index) = self.next() else { return };
        let predicate = &mut self.frame.predicates[index % PREDICATE_SLOTS].0;
        // Beside a uniform result, a lane's own predicate is still written only where the instruction executes.
        let written = if index < PREDICATE_SLOTS / 2 { self.frame.active } else { self.frame.written };
        *predicate ^= (*predicate ^ lanes()) & written.0;
    }
}

/// A type that a meaning can return.
pub(super) trait Output {
    const FORMATS: &'static [fn(Mode) -> Format];
    /// Whether one lane's result is the whole warp's, so that the loop can stop there.
    const IS_WARP_WIDE: bool = false;
    /// The results of all lanes.
    type Lanes: bytemuck::Zeroable;

    #[inline(always)]
    fn empty() -> Self::Lanes {
        bytemuck::Zeroable::zeroed()
    }
    fn keep(self, lanes: &mut Self::Lanes, mode: Mode, lane: usize);
    /// Whether [`Flags::NO_NAN_F64`] proved wrong.
    #[inline(always)]
    fn has_nan_f64(_: &Self::Lanes) -> bool {
        false
    }
    fn write(lanes: &Self::Lanes, mode: Mode, destinations: &mut Destinations<'_, '_>);
}

/// Types that fill a register or a pair in each lane, with the bits that each is written as.
macro_rules! registers {
    ($($ty:ty: |$value:ident, $m:ident| $format:expr, $bits:expr;)+) => {$(
        #[allow(unused_variables, reason = "not every type depends on the mode")]
        impl Output for $ty {
            const FORMATS: &'static [fn(Mode) -> Format] = &[|$m| $format];
            type Lanes = [Row; 2];

            #[inline(always)]
            fn keep(self, [low, high]: &mut [Row; 2], $m: Mode, lane: usize) {
                let $value = self;
                let bits = u64::from($bits);
                low.0[lane] = bits as u32;
                if $format.is_wide() {
                    high.0[lane] = (bits >> 32) as u32;
                }
            }

            #[inline(always)]
            fn has_nan_f64([_, high]: &[Row; 2]) -> bool {
                const INFINITY: u32 = (f64::INFINITY.to_bits() >> 32) as u32;
                // A type that depends on the mode is never F64 in this one: conversions mind their own NaNs.
                let $m = Mode::PLAIN;
                // The NaN of an arithmetic result is quiet, so it shows in the high word.
                matches!($format, Format::F64)
                    && high.0.iter().fold(0, |most, word| most.max(word & !SIGN)) > INFINITY
            }

            #[inline(always)]
            fn write(rows: &[Row; 2], $m: Mode, destinations: &mut Destinations<'_, '_>) {
                destinations.rows(&rows[..1 + $format.is_wide() as usize]);
            }
        }
    )+};
}

registers! {
    u32: |value, m| Format::Word, value;
    u64: |value, m| Format::Pair, value;
    f32: |value, m| Format::F32,
        canonical(flush_if(m.has(Flags::FTZ), saturate_if(m.has(Flags::SAT), value)));
    f64: |value, m| Format::F64, value.to_bits();
    Half2: |value, m| Format::Word, value.pack(m);
    OfType: |value, m| Format::of(m.ty), value.0;
}

impl Output for bool {
    const FORMATS: &'static [fn(Mode) -> Format] = &[|_| Format::Predicate];
    // A running mask beside another result's rows would stay in memory, and the loop would not vectorise.
    type Lanes = Row;

    #[inline(always)]
    fn keep(self, bits: &mut Row, _: Mode, lane: usize) {
        bits.0[lane] = u32::from(self).wrapping_neg();
    }

    #[inline(always)]
    fn write(bits: &Row, _: Mode, destinations: &mut Destinations<'_, '_>) {
        destinations.predicate(|| LaneMask::negative(*bits).0);
    }
}

/// A predicate for all lanes at once.
impl Output for LaneMask {
    const FORMATS: &'static [fn(Mode) -> Format] = bool::FORMATS;
    const IS_WARP_WIDE: bool = true;
    type Lanes = u32;

    #[inline(always)]
    fn keep(self, lanes: &mut u32, _: Mode, _: usize) {
        *lanes = self.0;
    }

    #[inline(always)]
    fn write(lanes: &u32, _: Mode, destinations: &mut Destinations<'_, '_>) {
        destinations.predicate(|| *lanes);
    }
}

/// A word that is the same in every lane.
pub(super) struct Broadcast(pub u32);

impl Output for Broadcast {
    const FORMATS: &'static [fn(Mode) -> Format] = u32::FORMATS;
    const IS_WARP_WIDE: bool = true;
    type Lanes = u32;

    #[inline(always)]
    fn keep(self, value: &mut u32, _: Mode, _: usize) {
        *value = self.0;
    }

    #[inline(always)]
    fn write(value: &u32, _: Mode, destinations: &mut Destinations<'_, '_>) {
        destinations.rows(&[Row::splat(*value)]);
    }
}

/// Two predicates: a comparison's outcome and its opposite, each combined with a third as the mode says.
pub(super) struct Outcome(pub bool, pub LaneMask);

impl Output for Outcome {
    const FORMATS: &'static [fn(Mode) -> Format] = <(bool, bool)>::FORMATS;
    type Lanes = (Row, u32);

    #[inline(always)]
    fn keep(self, (holds, other): &mut (Row, u32), mode: Mode, lane: usize) {
        self.0.keep(holds, mode, lane);
        *other = self.1.0;
    }

    #[inline(always)]
    fn write(&(holds, other): &(Row, u32), mode: Mode, destinations: &mut Destinations<'_, '_>) {
        let holds = LaneMask::negative(holds).0;
        destinations.predicate(|| mode.combine.apply(holds, other));
        destinations.predicate(|| mode.combine.apply(!holds, other));
    }
}

macro_rules! tuple {
    ($($part:ident $position:tt),+) => {
        impl<$($part: Output),+> Output for ($($part,)+) {
            const FORMATS: &'static [fn(Mode) -> Format] = &[$($part::FORMATS[0]),+];
            const IS_WARP_WIDE: bool = $($part::IS_WARP_WIDE)&&+;
            type Lanes = ($($part::Lanes,)+);

            #[inline(always)]
            fn keep(self, lanes: &mut Self::Lanes, mode: Mode, lane: usize) {
                $(self.$position.keep(&mut lanes.$position, mode, lane);)+
            }

            #[inline(always)]
            fn write(lanes: &Self::Lanes, mode: Mode, destinations: &mut Destinations<'_, '_>) {
                $($part::write(&lanes.$position, mode, destinations);)+
            }
        }
    };
}
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
