//! The simulator beside a real GPU.
//!
//! A [`Comparison`] simulates one job beside its [`Measurement`]. A [`Suite`] holds the measurements of every
//! built-in [`Case`] on one card, and its [`Accuracy`] is what the project publishes. [`config_from_gpu`] turns the
//! comparison round, and fits a config to the card.
//!
//! ```
//! use warpsim::validation::{Comparison, Suite};
//! use warpsim::{Options, Plan};
//!
//! let (suite, parameters) = (Suite::stored("h100")?, [("stride".to_owned(), 2)].into());
//! let measured = suite.find("coalescing", &parameters).expect("a point of the series");
//! let (plan, config) = (Plan::workload("coalescing", &parameters)?, warpsim::load_config("h100")?);
//! let comparison = Comparison::new(&plan, config, &Options::default(), measured, &mut ())?;
//! assert!(comparison.error_percent.abs() < 25.0);
//! # Ok::<(), warpsim::Error>(())
//! ```
//!
//! [`Measurement`]: job::Measurement

mod accuracy;
mod calibrate;
mod card;
mod cause;
mod comparison;
mod show;
mod suite;
mod table;

pub use accuracy::{Accuracy, Score, Skipped, Slowdown, Summary};
pub use calibrate::config_from_gpu;
pub use card::{CardCode, mismatches, nearest_preset};
pub use comparison::{Comparison, CounterPair, LaunchPair, ResultPair, with_simulated_launch_cost};
pub(crate) use show::{accuracy_text, comparison_text, measurement_text};
pub use suite::{Case, Suite, cases};
pub use table::Table;
