//! Comparing a buffer with what it should hold.

use std::fmt;

use serde::Serialize;

use crate::error::refuse;
use crate::{Buffer, BufferId, Element, Number, Result};

const MISMATCHES_KEPT: usize = 8;

/// A claim about a buffer's contents after the last launch.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub(crate) buffer: BufferId,
    /// The first element that is compared.
    pub(crate) start: u64,
    pub(crate) expected: Expected,
    pub(crate) tolerance: f64,
}

/// What a buffer should hold.
#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    /// What another buffer holds at the end, such as one that a reference kernel filled.
    Buffer(BufferId),
    /// A file or generated values, which never go to the device.
    Array(Buffer),
}

impl Expected {
    pub(crate) fn buffer<'a>(&'a self, buffers: &'a [Buffer]) -> &'a Buffer {
        match self {
            Self::Buffer(id) => &buffers[id.0],
            Self::Array(array) => array,
        }
    }
}

impl Check {
    /// Compares the whole of `buffer`, or with a `start` as many elements from there as are expected.
    ///
    /// An element may be off by `tolerance` times the sum of its expected magnitude and the mean expected
    /// magnitude. The second term forgives cancellation near zero, whatever the data's scale.
    pub fn new(
        buffers: &[Buffer],
        buffer: BufferId,
        start: Option<u64>,
        expected: Expected,
        tolerance: f64,
    ) -> Result<Self> {
        let (Buffer { name, layout, .. }, wanted) = (&buffers[buffer.0], &expected.buffer(buffers).layout);
        if !(tolerance >= 0.0 && tolerance.is_finite()) {
            refuse!("a tolerance must be zero or more, not {tolerance}");
        }
        if expected == Expected::Buffer(buffer) {
            refuse!("`{name}` is compared with itself");
        }
        match start {
            None if wanted.elements() != layout.elements() => {
                refuse!("`{name}` is {layout}, but the expected result is {wanted}")
            }
            Some(start) if start.saturating_add(wanted.elements()) > layout.elements() => {
                refuse!(
                    "{} elements from {start} on run past the end of `{name}`, {layout}",
                    wanted.elements()
                )
            }
            _ => Ok(Self { buffer, start: start.unwrap_or(0), expected, tolerance }),
        }
    }
}

/// What a check found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CheckResult {
    /// The buffer's name.
    pub buffer: String,
    /// The name of what it was compared with.
    pub against: String,
    /// Whether every element was right.
    pub passed: bool,
    /// How many elements were compared.
    pub elements: u64,
    /// How many of them were wrong.
    pub wrong: u64,
    /// The check's tolerance.
    pub tolerance: f64,
    /// The first few wrong elements.
    pub first_wrong: Vec<Mismatch>,
}

/// A wrong element.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its place in the flattened buffer.
    pub index: u64,
    /// What it should be.
    pub expected: Number,
    /// What it is.
    pub actual: Number,
}

impl fmt::Display for CheckResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { buffer, against, elements, wrong, tolerance, .. } = self;
        let within = if *tolerance > 0.0 { format!(" within {tolerance:e}") } else { String::new() };
        if self.passed {
            return write!(f, "`{buffer}` matches `{against}`{within} in all {elements} elements");
        }
        write!(f, "`{buffer}` does not match `{against}`{within} in {wrong} of {elements} elements")?;
        write!(f, "\n{:>12} {:>24} {:>24}", "index", "expected", "actual")?;
        self.first_wrong.iter().try_for_each(|Mismatch { index, expected, actual }| {
            write!(f, "\n{index:>12} {:>24} {:>24}", expected.to_string(), actual.to_string())
        })
    }
}

/// A check in progress, which sees both arrays a chunk at a time.
pub(crate) struct Comparison {
    actual: Element,
    expected: Element,
    mean_magnitude: f64,
    pub(crate) result: CheckResult,
}

impl Comparison {
    pub(crate) fn new(actual: &Buffer, expected: &Buffer, tolerance: f64) -> Self {
        let result = CheckResult {
            buffer: actual.name.clone(),
            against: expected.name.clone(),
            passed: true,
            elements: expected.layout.elements(),
            wrong: 0,
            tolerance,
            first_wrong: Vec::new(),
        };
        let (actual, expected) = match (actual.layout.element, expected.layout.element) {
            // That is how a `.npy` file holds them.
            (Element::Bf16, Element::U16) => (Element::Bf16, Element::Bf16),
            others => others,
        };
        Self { actual, expected, mean_magnitude: 0.0, result }
    }

    /// Adds expected elements to the mean magnitude, before any is compared.
    pub(crate) fn weigh(&mut self, expected: &[u8]) {
        let values = expected.chunks_exact(self.expected.bytes()).map(|bytes| self.expected.decode(bytes));
        let magnitudes = values.map(|value| value.to_f64().abs()).filter(|magnitude| magnitude.is_finite());
        self.mean_magnitude +=
            magnitudes.map(|magnitude| magnitude / self.result.elements as f64).sum::<f64>();
    }

    pub(crate) fn compare(&mut self, first: u64, actual: &[u8], expected: &[u8]) {
        if self.actual == self.expected && actual == expected {
            return;
        }
        let pairs =
            actual.chunks_exact(self.actual.bytes()).zip(expected.chunks_exact(self.expected.bytes()));
        for (index, (actual, expected)) in (first..).zip(pairs) {
            let (actual, mut expected) = (self.actual.decode(actual), self.expected.decode(expected));
            if self.actual.is_float() {
                // NumPy computes in double precision unless told otherwise.
                expected = Number::Float(self.actual.widen(self.actual.round(expected.to_f64())));
            }
            if !self.agree(actual, expected) {
                self.result.passed = false;
                self.result.wrong += 1;
                if self.result.first_wrong.len() < MISMATCHES_KEPT {
                    self.result.first_wrong.push(Mismatch { index, expected, actual });
                }
            }
        }
    }

    fn agree(&self, actual: Number, expected: Number) -> bool {
        let (got, wanted) = (actual.to_f64(), expected.to_f64());
        let error = match (actual, expected) {
            (Number::Integer(a), Number::Integer(b)) => a.abs_diff(b) as f64,
            _ if !got.is_finite() || !wanted.is_finite() => {
                return got == wanted || got.is_nan() && wanted.is_nan();
            }
            _ => (got - wanted).abs(),
        };
        error == 0.0 || error <= self.result.tolerance * (wanted.abs() + self.mean_magnitude)
    }
}
