//! Limits on a run's counters, with which a workload can ask for speed as well as for the right answer.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::{Parameters, Result, formula};

/// A claim about the counters of the timed launches together.
#[derive(Clone, Debug, PartialEq)]
pub struct CounterBound {
    /// A counter's name, or arithmetic on counters.
    pub(crate) formula: String,
    pub(crate) at_least: Option<f64>,
    pub(crate) at_most: Option<f64>,
    /// The `FILE:LINE` that made the claim.
    pub(crate) place: String,
}

/// What came of a [`CounterBound`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BoundResult {
    /// The counter or the formula.
    pub counter: String,
    /// Its value.
    pub value: f64,
    /// The least that it may be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_least: Option<f64>,
    /// The most that it may be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_most: Option<f64>,
    /// Whether it is within its limits. A ratio of nothing to nothing is not.
    pub passed: bool,
}

impl CounterBound {
    /// Holds a run's `counters` to the bound.
    pub fn check(&self, parameters: &Parameters, counters: &BTreeMap<String, f64>) -> Result<BoundResult> {
        let Self { at_least, at_most, .. } = *self;
        let value = formula(&self.formula, parameters, counters).map_err(|error| error.at(&self.place))?;
        let passed = at_least.is_none_or(|least| value >= least) && at_most.is_none_or(|most| value <= most);
        Ok(BoundResult { counter: self.formula.clone(), value, at_least, at_most, passed })
    }
}

impl fmt::Display for BoundResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limits = [("at least", self.at_least), ("at most", self.at_most)];
        let limits: Vec<_> =
            limits.iter().filter_map(|(side, limit)| Some(format!("{side} {}", (*limit)?))).collect();
        let joint = if self.passed { "which is" } else { "but must be" };
        write!(f, "`{}` is {}, {joint} {}", self.counter, self.value, limits.join(" and "))
    }
}
