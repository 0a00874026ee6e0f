//! The names that `--metric` takes, known before any point has been simulated.

use std::collections::BTreeSet;

use super::study::SPEEDUP;
use crate::{Config, Error, Options, Plan, Result, Simulation, load_config};

/// Refuses a name that no point could have a figure of. A policy's counters have whatever names it gives them.
pub(crate) fn check(names: &[String]) -> Result<()> {
    let mut names = names.iter().filter(|name| !name.starts_with(Config::POLICY_PREFIX)).peekable();
    if names.peek().is_none() {
        return Ok(());
    }
    let known = possible()?;
    let Some(name) = names.find(|name| !known.contains(*name)) else { return Ok(()) };
    let known = || known.iter().map(String::as_str);
    let longer: Vec<_> = known().filter(|known| known.contains(name)).collect();
    let hint = if longer.is_empty() { job::suggestion(name, known()) } else { job::suggestion(name, longer) };
    Err(Error::new(format!("--metric {name}: a launch has no such number in `run --json`; {hint}")))
}

fn possible() -> Result<BTreeSet<String>> {
    let plan = Plan::workload("vector-add", &[("n".to_owned(), 32)].into())?;
    let report = Simulation::new(&plan, load_config("classroom")?, Options::default())?.run(&mut ())?;
    let names = report.kernels.into_iter().flat_map(|totals| report::figure_names(totals.longest));
    Ok(names.chain([SPEEDUP.to_owned()]).collect())
}
