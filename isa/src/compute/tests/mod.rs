//! The declarations against their examples, against independent arithmetic, and against each other's loops.

mod book;
mod examples;
mod loops;
mod oracle;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// Bit patterns that favour where arithmetic goes wrong: limits, ties, cancellation and subnormal numbers.
struct Awkward(Xoshiro256PlusPlus);

impl Awkward {
    fn new() -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(1))
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.0.next_u64() % limit
    }

    /// Some bits at the top, and the rest all zeros or all ones.
    fn digits(&mut self, bits: u64) -> u64 {
        let tail = (1 << self.below(bits + 1)) - 1;
        let head = self.below(1 << bits);
        [head & !tail, head | tail, head, head & !tail | 1][self.below(4) as usize]
    }

    fn float(&mut self, exponent_bits: u64, fraction_bits: u64) -> u64 {
        let (top, bias) = ((1 << exponent_bits) - 1, (1 << (exponent_bits - 1)) - 1);
        let exponent = match self.below(8) {
            0 => self.below(3),
            1 => top - self.below(3),
            2 => self.below(top),
            3 => (bias + self.below(70)).min(top),
            4 => (bias + self.below(290)).saturating_sub(155).min(top),
            _ => bias - 3 + self.below(6),
        };
        (self.below(2) << exponent_bits | exponent) << fraction_bits | self.digits(fraction_bits)
    }

    fn integer(&mut self) -> u64 {
        let magnitude = (self.digits(63) << 1 | self.below(2)) >> self.below(64);
        if self.below(4) == 0 { !magnitude } else { magnitude }
    }

    /// A pair, or in its low half a word, of any kind.
    fn any(&mut self) -> u64 {
        match self.below(6) {
            0 => self.float(11, 52),
            1 => self.float(5, 10) << 16 | self.float(5, 10),
            2 => self.below(70),
            3 => self.integer(),
            _ => self.float(8, 23) << 32 | self.float(8, 23),
        }
    }
}
