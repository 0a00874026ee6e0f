//! The flags of the commands that take a whole program.

use std::ffi::OsString;
use std::ops::Range;

use clap::Args;
use runtime::Filter;

use crate::{Options, Report};

/// How to build and run a program, for every command that takes one.
#[derive(Args, Clone)]
#[command(next_help_heading = "Programs")]
pub(crate) struct ProgramFlags {
    /// Pass a source or a flag to nvcc
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    pub(crate) nvcc: Vec<OsString>,
    /// Time only kernels whose names contain this; the rest run without timing, and faster
    #[arg(long = "time-kernel", value_name = "NAME", conflicts_with = "functional")]
    names: Vec<String>,
    /// Of those kernels' launches, counted from 0, time only N, or from FROM up to but not including TO
    #[arg(long = "time-launches", value_name = "N|FROM..TO", conflicts_with = "functional", value_parser = launches)]
    launches: Option<Range<u64>>,
    /// The program's arguments
    #[arg(id = "program_arguments", last = true, value_name = "ARGS")]
    pub(crate) arguments: Vec<OsString>,
}

fn launches(text: &str) -> Result<Range<u64>, String> {
    match text.trim().parse::<u64>() {
        Ok(one) => Ok(one..one.saturating_add(1)),
        Err(_) => super::range(text, "2..5", "launches"),
    }
}

impl ProgramFlags {
    pub(crate) fn are_given(&self) -> bool {
        !(self.nvcc.is_empty()
            && self.names.is_empty()
            && self.launches.is_none()
            && self.arguments.is_empty())
    }

    /// A warning for each flag that chose nothing of this run.
    pub(crate) fn unmatched(&self, report: &Report) -> impl Iterator<Item = String> {
        let is_absent =
            |name: &&String| !report.listing.kernel_names.iter().any(|kernel| kernel.contains(*name));
        let names =
            self.names.iter().filter(is_absent).map(|name| format!("no kernel's name contains `{name}`"));
        let is_past = self.launches.is_some() && report.cycles().is_none();
        names.chain(is_past.then(|| "--time-launches chose no launch; they are counted from 0".to_owned()))
    }

    /// The launches to time.
    pub(crate) fn timed(&self, simulator: &Options) -> Filter {
        let launches = self.launches.clone().unwrap_or(0..u64::MAX);
        if simulator.functional { Filter::NONE } else { Filter { names: self.names.clone(), launches } }
    }
}
