//! A sweep as a Slurm job array.
//!
//! Each task runs the command that made the sweep again, for its share of the points, and leaves their outcomes in
//! the store, where the submitter finds them by their keys. So a task that saw another build or other files
//! contributes nothing, and an array that outlives its submitter is not wasted.
//!
//! The batch script is a constant. The user's words reach a task as the script's arguments, which no shell parses.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde::{Deserialize, Serialize};

use super::{Failure, Outcome, Point, Store, compile, contained};
use crate::{Error, Result, parallel};

const SCRIPT: &str = "#!/bin/sh\nexec \"$@\"\n";
const SCRIPT_FILE: &str = "task.sh";
const ORDERS_FILE: &str = "orders.json";
const LOG_FILE: &str = "tasks.log";
const POLL: Duration = Duration::from_millis(200);
/// Each look costs a shared file system a request for every point outstanding.
const LOOK_EVERY: Duration = Duration::from_secs(5);

/// What the tasks are to do. Only the build that wrote it can make use of it, so it has no version.
#[derive(Serialize, Deserialize)]
struct Orders {
    /// Where the command was given.
    folder: PathBuf,
    store: PathBuf,
    tasks: usize,
    /// The number and the key of each point. They are dealt to the tasks in turn.
    points: Vec<(usize, String)>,
}

/// How to submit a sweep.
pub(crate) struct Array<'a> {
    pub(crate) store: &'a Store,
    pub(crate) most_tasks: usize,
    /// More options for `sbatch`.
    pub(crate) options: &'a [OsString],
    /// The arguments that make this program call [`work`].
    pub(crate) arguments: Vec<OsString>,
}

impl Array<'_> {
    /// As [`Sweep::run_watched`](super::Sweep::run_watched), but only compiles here, to learn the keys.
    pub(crate) fn run(
        &self,
        (count, threads): (usize, usize),
        point: impl Fn(usize) -> Result<Point> + Sync,
        watch: impl Fn(usize, &Outcome),
        tell: impl Fn(String),
    ) -> Result<Vec<Outcome>> {
        let keys = parallel::map(count, threads, |index, _| {
            contained(|| Ok(self.store.key(&compile(&point(index)?, 1)?)?))
        });
        let (mut outcomes, mut pending) = (Vec::with_capacity(count), Vec::new());
        for (index, key) in keys.into_iter().enumerate() {
            let known = key.clone().map_or_else(|failure| Some(Err(failure)), |key| self.store.resume(&key));
            match &known {
                Some(outcome) => watch(index, outcome),
                None => pending.extend(key.map(|key| (index, key))),
            }
            outcomes.push(known);
        }
        if !pending.is_empty() {
            let mut record = |index: usize, outcome: Outcome| {
                watch(index, &outcome);
                outcomes[index] = Some(outcome);
            };
            self.simulate(pending, &mut record, tell)?;
        }
        Ok(outcomes.into_iter().flatten().collect())
    }

    /// Gives `record` one outcome for each of `points`.
    fn simulate(
        &self,
        points: Vec<(usize, String)>,
        record: &mut impl FnMut(usize, Outcome),
        tell: impl Fn(String),
    ) -> Result<()> {
        let failed = |error: io::Error| Error::new(format!("cannot submit the job array: {error}"));
        points.iter().for_each(|(_, key)| self.store.forget(key));
        let (folder, store) = (env::current_dir().map_err(failed)?, self.store.folder().to_owned());
        let orders = Orders { folder, store, tasks: self.most_tasks.min(points.len()), points };
        let desk = tempfile::Builder::new().prefix("slurm-").tempdir_in(&orders.store).map_err(failed)?;
        let (mut sbatch, job) = self.submit(&orders, desk.path()).map_err(failed)?;
        tell(format!(
            "submitted {} points as Slurm job {job}, which goes on if this command is stopped",
            orders.points.len()
        ));

        let mut waiting: Vec<_> = orders.points.iter().enumerate().collect();
        let mut has_ended = false;
        while !has_ended {
            has_ended = wait(&mut sbatch, LOOK_EVERY).map_err(failed)?;
            waiting.retain(|(_, (index, key))| {
                self.store.find(key).map(|found| record(*index, found)).is_none()
            });
        }
        if !waiting.is_empty() {
            let log = desk.keep().join(LOG_FILE);
            for (place, (index, _)) in waiting {
                let task = place % orders.tasks;
                let message = format!("Slurm task {job}_{task} left no result; see {}", log.display());
                record(*index, Err(Failure::Refused(message)));
            }
        }
        Ok(())
    }

    /// Starts an `sbatch` that lasts as long as the array, and gives the job's number. Its complaints go straight to
    /// stderr. Tasks start in `desk`, which is how they find their orders.
    fn submit(&self, orders: &Orders, desk: &Path) -> io::Result<(Child, String)> {
        fs::write(desk.join(SCRIPT_FILE), SCRIPT)?;
        fs::write(desk.join(ORDERS_FILE), serde_json::to_vec(orders)?)?;
        let mut command = Command::new("sbatch");
        command.arg("--job-name=warpsim").args(self.options).args([
            "--parsable",
            "--wait",
            "--open-mode=append",
        ]);
        command.arg("--output").arg(literal_pattern(&desk.join(LOG_FILE)));
        command.arg(format!("--array=0-{}", orders.tasks - 1)).arg("--chdir").arg(desk);
        command.arg(desk.join(SCRIPT_FILE)).arg(env::current_exe()?).args(&self.arguments);
        let mut sbatch = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().map_err(|error| {
            io::Error::other(format!("cannot run sbatch: {error}; --slurm is for a cluster's login node"))
        })?;
        let mut line = String::new();
        sbatch.stdout.as_mut().map(|out| BufReader::new(out).read_line(&mut line)).transpose()?;
        match line.trim().split(';').next().filter(|job| job.parse::<u64>().is_ok()) {
            Some(job) => Ok((sbatch, job.to_owned())),
            None => Err(io::Error::other(format!("sbatch did not take it ({})", sbatch.wait()?))),
        }
    }
}

/// Slurm reads `%` in a log's path, its folders included, as a placeholder, unless the path has a backslash.
fn literal_pattern(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.contains('\\') { path.replace('\\', "\\\\") } else { path.replace('%', "%%") }
}

/// Whether the process ends within `patience`.
fn wait(process: &mut Child, patience: Duration) -> io::Result<bool> {
    let start = Instant::now();
    while process.try_wait()?.is_none() {
        if start.elapsed() >= patience {
            return Ok(false);
        }
        thread::sleep(POLL);
    }
    Ok(true)
}

/// Simulates this task's share of the points, from the folder in which the sweep was submitted.
pub(crate) fn work(point: impl Fn(usize) -> Result<Point> + Sync) -> Result<()> {
    let number = |name| env::var(name).ok().and_then(|text| text.parse::<usize>().ok());
    let task =
        number("SLURM_ARRAY_TASK_ID").ok_or_else(|| Error::new("this is not a task of a job array"))?;
    let orders = fs::read(ORDERS_FILE).and_then(|json| Ok(serde_json::from_slice::<Orders>(&json)?));
    let orders = orders.map_err(|error| job::Error::in_file(ORDERS_FILE.as_ref(), error))?;
    env::set_current_dir(&orders.folder).map_err(|error| job::Error::in_file(&orders.folder, error))?;
    let store = Store::open(&orders.store)?;

    let share: Vec<_> = orders.points.iter().skip(task).step_by(orders.tasks.max(1)).collect();
    let results = parallel::map(share.len(), number("SLURM_CPUS_PER_TASK").unwrap_or(1), |place, threads| {
        let (index, key) = share[place];
        let point = point(*index)?;
        let simulation = compile(&point, threads)?;
        if store.key(&simulation)? != *key {
            return Err(Error::new("warpsim, a compiler or an input differs here from what was submitted"));
        }
        if store.find(key).is_none() {
            store.keep(key, &super::run(&simulation));
        }
        Ok(())
    });
    results.into_iter().chain(store.problem().cloned().map(Err)).collect()
}
