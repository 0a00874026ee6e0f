//! What lowering rules compute with.

use std::ops::{Neg, Not};

use isa::Modifier;

use crate::builtin::ir::{Condition, Source, Word};

/// A predicate or up to four words, with the modifier that an instruction applies as it reads them.
///
/// A value narrower than 32 bits sits in the low bits of a word, and the bits above it are undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Value {
    words: [Word; 4],
    length: u8,
    modifier: Modifier,
}

/// Zero of any width.
pub(super) const ZERO: Value = immediate(0);
pub(super) const FALSE: Value = immediate(0);
pub(super) const TRUE: Value = immediate(1);
pub(super) const ONES: Value = immediate(u32::MAX);

pub(super) const fn immediate(bits: u32) -> Value {
    Value {
        words: [Word::Immediate(bits), Word::ZERO, Word::ZERO, Word::ZERO],
        length: 1,
        modifier: Modifier::empty(),
    }
}

pub(super) fn wide(bits: u64) -> Value {
    Value::pair(immediate(bits as u32), immediate((bits >> 32) as u32))
}

pub(super) fn single(number: f32) -> Value {
    immediate(number.to_bits())
}

pub(super) fn double(number: f64) -> Value {
    wide(number.to_bits())
}

impl Value {
    pub(super) fn new(words: impl IntoIterator<Item = impl Into<Word>>) -> Self {
        let mut value = Self { length: 0, ..ZERO };
        for (place, word) in value.words.iter_mut().zip(words) {
            *place = word.into();
            value.length += 1;
        }
        value
    }

    pub(super) fn pair(low: Value, high: Value) -> Self {
        Self::new([low.words[0], high.words[0]])
    }

    /// `count` words of a constant bank.
    pub(super) fn constant(bank: u8, offset: u32, count: usize) -> Self {
        Self::new((offset..).step_by(4).take(count).map(|offset| Word::Constant { bank, offset }))
    }

    pub(super) fn words(&self) -> &[Word] {
        &self.words[..self.length.into()]
    }

    /// One word, with the same modifier. Past the end it is zero.
    pub(super) fn word(self, index: usize) -> Self {
        Self { modifier: self.modifier, ..self.words[index].into() }
    }

    pub(super) fn low(self) -> Self {
        self.word(0)
    }

    pub(super) fn high(self) -> Self {
        self.word(1)
    }

    /// Cut or zero-extended to `count` words.
    pub(super) fn resized(self, count: usize) -> Self {
        Self::new(self.words.into_iter().take(count))
    }

    pub(super) fn is_wide(self) -> bool {
        self.length > 1
    }

    pub(super) fn abs(self) -> Self {
        Self { modifier: Modifier::ABSOLUTE, ..self }
    }

    /// With its upper 16 bits in the place of the lower.
    pub(super) fn high_half(self) -> Self {
        Self { modifier: Modifier::HIGH_HALF, ..self }
    }

    /// The bits of a one-word immediate.
    pub(super) fn known(self) -> Option<u32> {
        self.words[0].immediate().filter(|_| self.length == 1 && self.modifier.is_empty())
    }

    pub(super) fn condition(self) -> Condition {
        Condition::new(self.words[0], self.modifier.contains(Modifier::NOT))
    }
}

impl Neg for Value {
    type Output = Self;
    fn neg(self) -> Self {
        Self { modifier: self.modifier ^ Modifier::NEGATE, ..self }
    }
}

impl Not for Value {
    type Output = Self;
    fn not(self) -> Self {
        Self { modifier: self.modifier ^ Modifier::NOT, ..self }
    }
}

impl From<Word> for Value {
    fn from(word: Word) -> Self {
        Self::new([word])
    }
}

impl From<Value> for Source {
    fn from(value: Value) -> Self {
        Source::tuple(value.words().iter().copied()).with(value.modifier)
    }
}
