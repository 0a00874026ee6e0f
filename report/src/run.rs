//! The report itself: what is kept of a run.

use std::sync::Arc;

use job::{BoundResult, CheckResult, Parameters};
use sim_core::check::Checks;
use sim_core::{Config, Profile};

use crate::{KernelDefect, KernelFault, Listing, ProgramRun};

/// Everything that came of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The GPU, with every override applied.
    pub config: Arc<Config>,
    /// The overrides, as `PATH=VALUE`.
    #[doc(hidden)]
    pub overrides: Vec<String>,
    /// The workload's parameters.
    pub parameters: Parameters,
    /// The text that the kernels came from.
    #[doc(hidden)]
    pub listing: Arc<Listing>,
    /// Each kernel that ran, in the order of first launches.
    pub kernels: Vec<KernelTotals>,
    /// Every launch that finished. `None` keeps only the totals, so that memory does not grow with the launches;
    /// [`json`](crate::json()) then lists no kernels, and [`figures`](crate::figures()) gives none.
    pub launches: Option<Vec<Profile>>,
    /// What the checks found. There are none after a fault.
    pub checks: Vec<CheckResult>,
    /// How the counters compare with their bounds. There are none after a fault, or without timing.
    pub bounds: Vec<BoundResult>,
    /// What the checkers were asked to look for.
    pub checked: Checks,
    /// What they found.
    #[doc(hidden)]
    pub defects: Vec<KernelDefect>,
    /// What ended the run early.
    #[doc(hidden)]
    pub fault: Option<KernelFault>,
    /// What the kernels printed.
    pub output: String,
    /// The calls of `printf` that came past the limit, and are not in `output`.
    pub output_dropped: u64,
    /// What else a whole program did.
    #[doc(hidden)]
    pub program: Option<ProgramRun>,
}

/// The launches of one kernel together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelTotals {
    /// How many there were.
    pub launches: u64,
    /// How many of them were timed.
    pub timed_launches: u64,
    /// Their cycles, if any was timed.
    pub cycles: Option<u64>,
    /// Their warp instructions.
    pub warp_instructions: u64,
    /// The one that took longest.
    pub longest: Profile,
}

impl Report {
    /// A report of nothing yet, which will keep every launch.
    #[doc(hidden)]
    pub fn new(config: Arc<Config>, listing: Arc<Listing>) -> Self {
        Self {
            config,
            overrides: Vec::new(),
            parameters: Parameters::new(),
            listing,
            kernels: Vec::new(),
            launches: Some(Vec::new()),
            checks: Vec::new(),
            bounds: Vec::new(),
            checked: Checks::empty(),
            defects: Vec::new(),
            fault: None,
            output: String::new(),
            output_dropped: 0,
            program: None,
        }
    }

    /// Adds a launch of one of the listing's kernels.
    #[doc(hidden)]
    pub fn record(&mut self, profile: Profile) {
        let (cycles, warp_instructions) = length(&profile);
        if let Some(launches) = &mut self.launches {
            launches.push(profile.clone());
        }
        let same_kernel = |totals: &&mut KernelTotals| totals.longest.kernel_index == profile.kernel_index;
        let Some(totals) = self.kernels.iter_mut().find(same_kernel) else {
            return self.kernels.push(KernelTotals {
                launches: 1,
                timed_launches: cycles.is_some().into(),
                cycles,
                warp_instructions,
                longest: profile,
            });
        };
        totals.launches += 1;
        totals.timed_launches += u64::from(cycles.is_some());
        totals.cycles = totals.cycles.into_iter().chain(cycles).reduce(|sum, more| sum + more);
        totals.warp_instructions += warp_instructions;
        if (cycles, warp_instructions) > length(&totals.longest) {
            totals.longest = profile;
        }
    }

    /// The name that the kernel of one of its launches has in the source.
    pub fn kernel_name(&self, launch: &Profile) -> &str {
        self.listing.kernel_names.get(launch.kernel_index).map_or("", String::as_str)
    }

    /// The cycles of all the timed launches, if there were any.
    pub fn cycles(&self) -> Option<u64> {
        self.kernels.iter().filter_map(|totals| totals.cycles).reduce(|sum, more| sum + more)
    }

    /// Whether the run ended without a fault or a defect, and every check passed.
    pub fn passed(&self) -> bool {
        self.failures().next().is_none()
    }

    /// A message for each defect that is an error, for the fault, and for each check that failed.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let checks = self.checks.iter().filter(|check| !check.passed).map(ToString::to_string);
        let bounds = self.bounds.iter().filter(|bound| !bound.passed).map(ToString::to_string);
        let defects = self.defects.iter().filter(|defect| defect.is_error()).map(ToString::to_string);
        defects.chain(self.fault.iter().map(ToString::to_string)).chain(checks).chain(bounds)
    }

    /// A message for each defect that is only a warning.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.defects.iter().filter(|defect| !defect.is_error()).map(ToString::to_string)
    }
}

/// A launch's cycles and warp instructions, which say which of two is the longer.
pub(crate) fn length(profile: &Profile) -> (Option<u64>, u64) {
    (profile.timing.as_ref().map(|timing| timing.cycles.0), profile.total().executed)
}
