//! Contents that are computed rather than read. The same description gives the same bytes on every host and in
//! every release, so nothing here depends on a library's distributions.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::buffer::{Context, Stream};
use crate::error::refuse;
use crate::{Element, Layout, Number, Result, expression, suggestion};

const FORMS: [(&str, &str); 7] = [
    ("zeros", "zeros"),
    ("uninit", "uninit"),
    ("constant", "constant(VALUE)"),
    ("values", "values(A, B, ...)"),
    ("range", "range, range(START) or range(START, STEP)"),
    ("random", "random or random(LOW, HIGH), with seed = N last if you like"),
    ("permutation", "permutation or permutation(seed = N)"),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Generator {
    /// These elements' bits, over and over.
    Cycle(Vec<u64>),
    Range {
        start: Number,
        step: Number,
    },
    /// Uniform from `low` up to but not including `high`.
    Random {
        low: Number,
        high: Number,
        seed: u64,
    },
    Permutation {
        seed: u64,
    },
}

impl Generator {
    /// Reads `NAME` or `NAME(NUMBER, ..., seed = N)`.
    pub(crate) fn parse(text: &str, layout: &Layout, context: Context) -> Result<Self> {
        let (name, list) = text.split_once('(').unwrap_or((text, ")"));
        let Some(list) = list.strip_suffix(')') else { refuse!("expected `)` at the end of `{text}`") };
        let (name, element) = (name.trim(), layout.element);
        let Some((_, form)) = FORMS.iter().find(|(known, _)| *known == name) else {
            refuse!("`{name}` is not a kind of contents; {}", suggestion(name, FORMS.map(|(name, _)| name)));
        };
        let mut items = expression::split_list(list);
        let seed = items.last().and_then(|last| last.strip_prefix("seed")?.trim_start().strip_prefix('='));
        let seed = seed.map(|seed| expression::count(seed, context.parameters)).transpose()?;
        items.truncate(items.len() - usize::from(seed.is_some()));
        let numbers = items.iter().map(|item| expression::number(item, element, context.parameters));
        let numbers = numbers.collect::<Result<Vec<_>>>()?;

        let whole = |n: i128| if element.is_float() { Number::Float(n as f64) } else { Number::Integer(n) };
        let random = |low, high| Self::Random { low, high, seed: seed.unwrap_or(context.seed) };
        let generator = match (name, numbers.as_slice(), seed) {
            ("constant", [_], None) | ("values", [_, ..], None) => {
                Self::Cycle(numbers.iter().map(|&number| element.encode(number)).collect::<Result<_>>()?)
            }
            ("range", [], None) => Self::Range { start: whole(0), step: whole(1) },
            ("range", &[start], None) => Self::Range { start, step: whole(1) },
            ("range", &[start, step], None) => Self::Range { start, step },
            ("random", [], _) if element.is_float() => random(whole(0), whole(1)),
            ("random", [], _) => random(whole(element.bounds().0), whole(element.bounds().1 + 1)),
            ("random", &[low, high], _) => random(low, high),
            ("permutation", [], _) => Self::Permutation { seed: seed.unwrap_or(context.seed) },
            _ => refuse!("expected {form}"),
        };
        generator.check_fit(layout).map(|()| generator)
    }

    /// Refuses contents whose extremes the element type cannot hold.
    fn check_fit(&self, layout: &Layout) -> Result<()> {
        use Number::{Float, Integer};
        let last = i128::from(layout.elements().saturating_sub(1));
        let (least, most) = match *self {
            Self::Cycle(ref values) if values.len() as u64 > layout.elements().max(1) => {
                refuse!("{} values do not fit {layout}", values.len())
            }
            Self::Cycle(_) => return Ok(()),
            Self::Range { start: Integer(start), step: Integer(step) } => {
                (Integer(start), Integer(start.saturating_add(step.saturating_mul(last))))
            }
            Self::Range { start, step } => (start, Float(start.to_f64() + step.to_f64() * last as f64)),
            Self::Random { low: Integer(low), high: Integer(high), .. } if low < high => {
                (Integer(low), Integer(high - 1))
            }
            Self::Random { low: Float(low), high: Float(high), .. }
                if low < high && (high - low).is_finite() =>
            {
                (Float(low), Float(high))
            }
            Self::Random { low, high, .. } => refuse!("there is no finite range from {low} up to {high}"),
            Self::Permutation { .. } => (Integer(0), Integer(last)),
        };
        layout.element.encode(least).and(layout.element.encode(most)).map(drop)
    }

    pub(crate) fn stream<'a>(&'a self, layout: &Layout) -> Stream<'a> {
        use Number::Integer;
        let element = layout.element;
        match *self {
            Self::Cycle(ref values) => {
                let mut values = values.iter().copied().cycle();
                from_bits(element, move |_| values.next().unwrap_or_default())
            }
            Self::Range { start: Integer(start), step: Integer(step) } => {
                from_bits(element, move |i| (start as u64).wrapping_add(i.wrapping_mul(step as u64)))
            }
            Self::Range { start, step } => {
                let (start, step) = (start.to_f64(), step.to_f64());
                from_bits(element, move |i| element.round(start + step * i as f64))
            }
            Self::Random { low: Integer(low), high: Integer(high), seed } => {
                let (mut random, span) = (Xoshiro256PlusPlus::seed_from_u64(seed), (high - low) as u128);
                from_bits(element, move |_| {
                    (low + ((u128::from(random.next_u64()) * span) >> 64) as i128) as u64
                })
            }
            Self::Random { low, high, seed } => random_floats(element, low.to_f64(), high.to_f64(), seed),
            Self::Permutation { seed } => {
                let shuffle = Shuffle::new(layout.elements(), seed);
                from_bits(element, move |i| match shuffle.at(i) {
                    place if element.is_float() => element.round(place as f64),
                    place => place,
                })
            }
        }
    }
}

fn random_floats<'a>(element: Element, low: f64, high: f64, seed: u64) -> Stream<'a> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (low_bits, high_bits) = (element.round(low), element.round(high));
    from_bits(element, move |_| {
        let fraction = (random.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
        let bits = element.round(low + (high - low) * fraction);
        // Rounding can reach the excluded end, which then wraps round.
        if bits == high_bits { low_bits } else { bits }
    })
}

/// A stream of the elements whose bits `bits_at` gives for each index in turn.
fn from_bits<'a>(element: Element, mut bits_at: impl FnMut(u64) -> u64 + 'a) -> Stream<'a> {
    fn fill<const BYTES: usize>(chunk: &mut [u8], first: u64, bits_at: &mut impl FnMut(u64) -> u64) {
        for (index, place) in (first..).zip(chunk.as_chunks_mut::<BYTES>().0) {
            place.copy_from_slice(&bits_at(index).to_le_bytes()[..BYTES]);
        }
    }
    let mut first = 0;
    Box::new(move |chunk| {
        match element.bytes() {
            1 => fill::<1>(chunk, first, &mut bits_at),
            2 => fill::<2>(chunk, first, &mut bits_at),
            4 => fill::<4>(chunk, first, &mut bits_at),
            _ => fill::<8>(chunk, first, &mut bits_at),
        }
        first += (chunk.len() / element.bytes()) as u64;
        Ok(())
    })
}

/// A random permutation that needs no table: a Feistel network over the next power of four, applied again until
/// the result is in range.
struct Shuffle {
    length: u64,
    half_bits: u32,
    keys: [u64; 6],
}

impl Shuffle {
    fn new(length: u64, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let half_bits = length.next_power_of_two().ilog2().div_ceil(2).max(1);
        Self { length, half_bits, keys: std::array::from_fn(|_| random.next_u64()) }
    }

    fn at(&self, mut index: u64) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        loop {
            let (mut left, mut right) = (index >> self.half_bits, index & ((1 << self.half_bits) - 1));
            for key in self.keys {
                let mixed = (right ^ key).wrapping_mul(GOLDEN_RATIO);
                let mixed = (mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO);
                (left, right) = (right, left ^ mixed >> (64 - self.half_bits));
            }
            index = left << self.half_bits | right;
            if index < self.length {
                return index;
            }
        }
    }
}
