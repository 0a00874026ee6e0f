//! From values to positions, and round numbers to mark them with.

/// An axis has at most this many intervals between its ticks.
const INTERVALS: f64 = 8.0;
/// Values beyond this size are left out, so that a range cannot overflow.
const LARGEST: f64 = 1e300;

/// What an axis is called and how it is divided. Its range comes from the data.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) label: String,
    division: Division,
    included: Vec<f64>,
}

#[derive(Clone, Debug)]
enum Division {
    Linear,
    Logarithmic { base: f64 },
}

impl Axis {
    /// An even axis that includes zero.
    pub fn linear(label: impl Into<String>) -> Self {
        Self::tight(label).including(0.0)
    }

    /// An even axis over the data's range alone.
    pub(crate) fn tight(label: impl Into<String>) -> Self {
        Self::new(label, Division::Linear)
    }

    /// A logarithmic axis marked at powers of ten.
    pub fn log(label: impl Into<String>) -> Self {
        Self::new(label, Division::Logarithmic { base: 10.0 })
    }

    /// A logarithmic axis marked at powers of two.
    pub fn log2(label: impl Into<String>) -> Self {
        Self::new(label, Division::Logarithmic { base: 2.0 })
    }

    /// Stretches the range to hold `value`.
    pub(crate) fn including(mut self, value: f64) -> Self {
        if self.shows(value) {
            self.included.push(value);
        }
        self
    }

    fn new(label: impl Into<String>, division: Division) -> Self {
        Self { label: label.into(), division, included: Vec::new() }
    }

    pub(super) fn shows(&self, value: f64) -> bool {
        match &self.division {
            Division::Linear => value.abs() < LARGEST,
            Division::Logarithmic { .. } => (LARGEST.recip()..LARGEST).contains(&value),
        }
    }

    /// The label, saying so if the axis is logarithmic.
    pub(super) fn caption(&self) -> String {
        match self.division {
            Division::Logarithmic { .. } => format!("{} (log scale)", self.label),
            Division::Linear => self.label.clone(),
        }
    }

    /// The scale that holds `values`, all of which the axis [`shows`](Self::shows).
    pub(crate) fn fit(&self, values: impl Iterator<Item = f64>) -> Scale {
        let ends = values.chain(self.included.iter().copied()).map(|value| (value, value));
        let (least, most) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1.0, 1.0));
        match &self.division {
            Division::Linear => Scale::linear(least, most),
            Division::Logarithmic { base } => Scale::logarithmic(*base, least, most),
        }
    }
}

/// An axis fitted to its data.
#[derive(Clone, Debug)]
pub(crate) struct Scale {
    start: f64,
    end: f64,
    logarithmic: bool,
    /// Values, and what is written at them.
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    fn linear(least: f64, most: f64) -> Self {
        let flat = most - least <= most.abs() * 1e-9 + LARGEST.recip();
        let most = if flat { most + most.abs().max(1.0) } else { most };
        let rough = (most - least) / (INTERVALS - 2.0);
        let power = 10f64.powf(rough.log10().floor());
        let step =
            power * [1.0, 2.0, 5.0].into_iter().find(|multiple| multiple * power >= rough).unwrap_or(10.0);
        let (first, last) = ((least / step + 1e-9).floor(), (most / step - 1e-9).ceil());
        let digits = first.abs().max(last.abs()).log10() as i32 + 2;
        let values = (first as i64..=last as i64).map(|index| index as f64 * step);
        let ticks = values.map(|value| (value, rounded(value, digits))).collect();
        Self { start: first * step, end: last * step, logarithmic: false, ticks }
    }

    fn logarithmic(base: f64, least: f64, most: f64) -> Self {
        let first = (least.log(base) + 1e-9).floor() as i32;
        let last = ((most.log(base) - 1e-9).ceil() as i32).max(first + 1);
        let stride = (f64::from(last - first) / INTERVALS).ceil() as usize;
        let ticks =
            (first..=last).step_by(stride).map(|power| base.powi(power)).map(|value| (value, short(value)));
        Self { start: base.powi(first), end: base.powi(last), logarithmic: true, ticks: ticks.collect() }
    }

    /// Where `value` lies, from 0 at the start to 1 at the end.
    pub(crate) fn position(&self, value: f64) -> f64 {
        let even = |value: f64| if self.logarithmic { value.max(self.start).ln() } else { value };
        ((even(value) - even(self.start)) / (even(self.end) - even(self.start))).clamp(0.0, 1.0)
    }
}

/// A number in few characters: `0.0312`, `4096`, `65.5k`, `2.1G`.
pub fn short(value: f64) -> String {
    rounded(value, 3)
}

fn rounded(value: f64, digits: i32) -> String {
    let (unit, suffix) = match value.abs() {
        0.0 => return "0".to_owned(),
        1e-4..1e4 => (1.0, ""),
        1e4..1e6 => (1e3, "k"),
        1e6..1e9 => (1e6, "M"),
        1e9..1e12 => (1e9, "G"),
        1e12..1e15 => (1e12, "T"),
        _ => return format!("{value:.1e}"),
    };
    let decimals = (digits - 1 - (value / unit).abs().log10().floor() as i32).max(0) as usize;
    let number = format!("{:.decimals$}", value / unit);
    let number = if decimals > 0 { number.trim_end_matches('0').trim_end_matches('.') } else { &number };
    format!("{number}{suffix}")
}
