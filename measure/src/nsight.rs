//! Hardware counters, from Nsight Compute watching another process that calls [`Gpu::replay`](crate::Gpu::replay).

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use job::{Cache, MeasuredLaunch};

use crate::{Error, Result};

/// A kernel's time in nanoseconds.
pub const DURATION: &str = "gpu__time_duration.sum";

/// The counters that the simulator models too, and that every card since Volta has.
pub const COUNTERS: &[&str] = &[
    DURATION,
    "gpc__cycles_elapsed.max",
    "sm__cycles_active.max",
    "smsp__inst_executed.sum",
    "smsp__thread_inst_executed_per_inst_executed.ratio",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
    "l1tex__t_sector_hit_rate.pct",
    "lts__t_sector_hit_rate.pct",
    "lts__t_sectors_srcunit_tex_op_read.sum",
    "lts__t_sectors_srcunit_tex_op_write.sum",
    "dram__bytes_read.sum",
    "dram__bytes_write.sum",
    "smsp__average_warps_issue_stalled_barrier_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_branch_resolving_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_dispatch_stall_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_drain_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_lg_throttle_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_math_pipe_throttle_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_membar_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_mio_throttle_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_no_instruction_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_not_selected_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_short_scoreboard_per_issue_active.ratio",
    "smsp__average_warps_issue_stalled_wait_per_issue_active.ratio",
];

/// Nsight Compute's command line, `ncu`.
#[derive(Clone, Debug)]
pub struct Profiler {
    program: PathBuf,
}

impl Profiler {
    /// Looks where the toolkit's programs are installed.
    pub fn find() -> Result<Self> {
        let missing = "Nsight Compute (ncu) was not found; install it, and put it on PATH or set CUDA_HOME";
        Ok(Self { program: assembler::cuda::find_tool("ncu").ok_or_else(|| Error::refused(missing))? })
    }

    /// Runs `replay`, a command line that makes exactly these launches under the profiler, and gives each its
    /// counters. On an error they stay as they were.
    pub fn count(
        &self,
        replay: &[OsString],
        counters: &[&str],
        launches: &mut [&mut MeasuredLaunch],
    ) -> Result<()> {
        let cannot_run =
            |error| Error::refused(format_args!("cannot run {}: {error}", self.program.display()));
        let scratch = tempfile::tempdir().map_err(cannot_run)?;
        let log = scratch.path().join("log.csv");
        // Replaying one kernel for each group of counters loses what its predecessors left in the caches.
        let replaying = if launches.iter().all(|launch| launch.cache == Cache::Cold) {
            "--replay-mode kernel --cache-control all"
        } else {
            "--replay-mode application --cache-control none"
        };
        let mut command = Command::new(&self.program);
        command.args(
            "--profile-from-start off --clock-control none --csv --page raw --print-units base".split(' '),
        );
        command.args(replaying.split(' ')).args(["--metrics", &counters.join(","), "--log-file"]).arg(&log);
        // The locale decides how numbers are written.
        let output =
            command.args(replay).env("LC_ALL", "C").stdin(Stdio::null()).output().map_err(cannot_run)?;
        let log = std::fs::read_to_string(log).unwrap_or_default();
        let rows = rows(&log, counters);
        if !output.status.success() || rows.len() != launches.len() {
            let said =
                [log.as_bytes(), &output.stdout, &output.stderr].map(String::from_utf8_lossy).join("\n");
            return Err(failure(&said, rows.len(), launches.len()));
        }
        launches.iter_mut().zip(rows).for_each(|(launch, row)| launch.counters = row);
        Ok(())
    }
}

/// Each launch's counters. One that the card lacks is absent.
fn rows(log: &str, counters: &[&str]) -> Vec<BTreeMap<String, f64>> {
    let table: String = log.split_inclusive('\n').filter(|line| line.starts_with('"')).collect();
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let numbers = |row: BTreeMap<String, String>| {
        let wanted = row.into_iter().filter(|(name, _)| counters.contains(&name.as_str()));
        let parsed =
            wanted.filter_map(|(name, value)| Some((name, value.replace(',', "").parse::<f64>().ok()?)));
        parsed.filter(|(_, value)| value.is_finite()).collect()
    };
    // The first row holds the units.
    reader.deserialize().skip(1).flatten().map(numbers).collect()
}

fn failure(said: &str, profiled: usize, launches: usize) -> Error {
    if said.contains("ERR_NVGPUCTRPERM") {
        return Error::refused(
            "the card lets only administrators read its counters (ERR_NVGPUCTRPERM); run with sudo, or give a \
             container --cap-add SYS_ADMIN, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0",
        );
    }
    let complaints = said.lines().filter(|line| line.starts_with("==ERROR==") || line.starts_with("error"));
    let complaints: String = complaints.take(5).map(|line| format!("\n  {line}")).collect();
    Error::refused(format_args!("Nsight Compute profiled {profiled} of {launches} launches{complaints}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gives_each_launch_the_counters_that_have_a_value() {
        let log = "==PROF== Connected to process 7\n\
            \"ID\",\"Kernel Name\",\"dram__bytes_read.sum\",\"gpu__time_duration.sum\"\n\
            \"\",\"\",\"byte\",\"ns\"\n\
            \"0\",\"add(float *, int)\",\"8,004,096\",\"5888\"\n\
            \"1\",\"add(float *, int)\",\"n/a\",\"2400\"\n";
        let first = [("dram__bytes_read.sum".to_owned(), 8_004_096.0), (DURATION.to_owned(), 5888.0)];
        assert_eq!(rows(log, COUNTERS), [first.into(), [(DURATION.to_owned(), 2400.0)].into()]);
    }
}
