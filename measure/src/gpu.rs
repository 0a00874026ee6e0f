//! The method: one run for the results, then repeats from the same starting state for the times.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use job::{
    Cache, Card, CheckResult, Device, EmptyKernel, Job, JobDigest, Launch, Measurement, Outputs, Role,
    Session, Spread, Timer,
};

use crate::cupti::Cupti;
use crate::device::{Ready, RealGpu};
use crate::driver::Context;
use crate::instruments::Instruments;
use crate::printf::Diversion;
use crate::stopwatch::Stopwatch;
use crate::{Error, Limits, Result, Work, card};

/// How to measure.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How often the job is timed.
    pub repeats: u32,
    /// Whether to time the job [`warmed`](Job::warmed), rather than with the caches that its launches ask for.
    pub warm: bool,
    /// The longest that one launch may take.
    pub timeout: Duration,
    /// About how many elements of each buffer the record keeps.
    pub sampled_elements: u64,
    /// A folder to save the buffers in.
    pub save: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            repeats: 15,
            warm: false,
            timeout: Duration::from_secs(60),
            sampled_elements: 4096,
            save: None,
        }
    }
}

/// What came of a job that passed its checks.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The record.
    pub measurement: Measurement,
    /// What the checks found.
    pub checks: Vec<CheckResult>,
    /// What is legal but looks like a mistake.
    pub warnings: BTreeSet<String>,
    /// The saved buffers, which appear when these are committed.
    pub outputs: Outputs,
}

/// A real GPU. After a kernel's fault the driver serves this process no more.
pub struct Gpu {
    context: Rc<Context>,
    card: Card,
    limits: Limits,
    instruments: Instruments,
    stopwatch: Stopwatch,
    fallback: Option<String>,
}

impl Gpu {
    /// Opens the card of this number. With no `timer`, CUPTI is used if it works, and otherwise events.
    pub fn open(ordinal: u32, timer: Option<Timer>) -> Result<Self> {
        let context = Context::open(ordinal)?;
        let (card, limits) = card::describe(&context)?;
        let (instruments, stopwatch) = (Instruments::new(&context, &card)?, Stopwatch::events(&context)?);
        let mut gpu = Self { context, card, limits, instruments, stopwatch, fallback: None };
        if timer != Some(Timer::Events) {
            gpu.fallback = gpu.switch_to_cupti().err();
        }
        if let Some(reason) = gpu.fallback.as_ref().filter(|_| timer.is_some()) {
            return Err(Error::refused(reason));
        }
        gpu.instruments.wake()?;
        Ok(gpu)
    }

    fn switch_to_cupti(&mut self) -> std::result::Result<(), String> {
        let stopwatch = Stopwatch::cupti(Cupti::start()?, &self.context);
        // In some containers CUPTI starts, and then reports nothing.
        let trial = self.instruments.launch_empty().and_then(|()| self.instruments.finish());
        trial.and_then(|()| stopwatch.read()).map_err(|_| "CUPTI started, but gave no timestamps")?;
        self.stopwatch = stopwatch;
        Ok(())
    }

    /// What it is.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// What it has room for.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Why events are used although nobody asked for them.
    pub fn fallback(&self) -> Option<&str> {
        self.fallback.as_deref()
    }

    /// Runs a job, checks it and times it. What its kernels print goes to stderr, once.
    pub fn measure(&self, work: Work, options: &Options) -> Result<Outcome> {
        let job = work.job;
        if job.timed_launches().next().is_none() {
            return Err(Error::refused("every launch is `functional`, so there is nothing to time"));
        }
        let mut device = RealGpu::new(&self.context, work, options.timeout)?;
        let warnings = job.launches.iter().map(|launch| device.check_arguments(launch));
        let warnings = warnings.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let (mut measurement, mut outputs) = (self.blank_record(work, options), Outputs::default());

        let _printed = Diversion::to_stderr();
        let mut session = Session::upload(job, &mut device)?;
        session.launch_all()?;
        let checks = session.check()?;
        if let Some(failed) = checks.iter().find(|check| !check.passed) {
            return Err(Error::Fault(format!("on the card, {failed}")));
        }
        measurement.results = session.sample(options.sampled_elements)?;
        options.save.iter().try_for_each(|folder| session.save(folder, &mut outputs))?;
        let addresses = session.addresses().to_vec();

        let _unprinted = Diversion::to_nowhere();
        self.time_job(&mut measurement, &mut device, job, &addresses)?;
        let empty = |cache| self.time_empty_kernel(cache, options.repeats);
        measurement.empty_kernel = EmptyKernel { cold_ns: empty(Cache::Cold)?, warm_ns: empty(Cache::Warm)? };
        Ok(Outcome { measurement, checks, warnings, outputs })
    }

    /// Runs a job once for a profiler that watches this process, and shows it the timed launches alone.
    pub fn replay(&self, work: Work, options: &Options) -> Result<()> {
        let _unprinted = Diversion::to_nowhere();
        let mut device = RealGpu::new(&self.context, work, options.timeout)?;
        let addresses = Session::upload(work.job, &mut device)?.addresses().to_vec();
        let job = if options.warm { &work.job.warmed() } else { work.job };
        let mut to_skip = job.timed_launches().count() - work.job.timed_launches().count();
        self.round(&mut device, job, &addresses, |device, ready| {
            self.context.profile(to_skip == 0)?;
            to_skip = to_skip.saturating_sub(1);
            ready.queue()?;
            device.finish(ready)?;
            Ok(self.context.profile(false)?)
        })?;
        Ok(())
    }

    fn blank_record(&self, work: Work, options: &Options) -> Measurement {
        let mut record = Measurement::default();
        let stamp = Measurement::FORMAT.stamp();
        (record.schema, record.version) = (stamp.schema, stamp.version.to_owned());
        record.date = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        (record.card, record.digest) = (self.card.clone(), JobDigest::of(work.job, &work.ptx.text));
        let method = &mut record.method;
        (method.timer, method.repeats, method.warm) =
            (self.stopwatch.timer(), options.repeats.max(1), options.warm);
        record
    }

    /// Fills in the record's launches and clock.
    fn time_job(
        &self,
        record: &mut Measurement,
        device: &mut RealGpu,
        job: &Job,
        addresses: &[u64],
    ) -> Result<()> {
        let counted = job.timed_launches().count();
        let job = if record.method.warm { &job.warmed() } else { job };
        let (mut rounds, mut clocks) = (Vec::new(), Vec::new());
        for _ in 0..record.method.repeats {
            device.reset()?;
            rounds.push(self.round(device, job, addresses, |device, ready| {
                self.stopwatch.around(|| ready.queue())?;
                device.finish(ready)?;
                self.stopwatch.read()
            })?);
            clocks.push(self.instruments.clock_khz()?);
        }
        record.sm_clock_mhz = (Spread::of(clocks).median as f64 / 1e3).round();
        let timed: Vec<(usize, &Launch)> = job.timed_launches().enumerate().collect();
        for &(index, launch) in &timed[timed.len() - counted..] {
            let mut measured = device.ready(launch, addresses)?.describe()?;
            measured.time_ns = Spread::of(rounds.iter().map(|times| times[index]));
            // Nothing that ran before the first timed launch is in the caches.
            if index == 0 {
                measured.cache = Cache::Cold;
            }
            record.launches.push(measured);
        }
        Ok(())
    }

    /// Makes the job's launches in order. `observe` makes each timed one, once the caches are as it wants them.
    fn round<T>(
        &self,
        device: &mut RealGpu,
        job: &Job,
        addresses: &[u64],
        mut observe: impl FnMut(&RealGpu, &Ready) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut observed = Vec::new();
        for launch in &job.launches {
            if launch.role != Role::Timed {
                device.launch(launch, addresses)?;
                continue;
            }
            let ready = device.ready(launch, addresses)?;
            // In the simulator, uploads and helpers leave nothing in the caches.
            self.instruments.prepare(if observed.is_empty() { Cache::Cold } else { launch.cache })?;
            observed.push(observe(device, &ready)?);
        }
        Ok(observed)
    }

    fn time_empty_kernel(&self, cache: Cache, repeats: u32) -> Result<Spread> {
        let once = |_| {
            self.instruments.prepare(cache)?;
            self.stopwatch.around(|| self.instruments.launch_empty())?;
            self.instruments.finish()?;
            self.stopwatch.read()
        };
        Ok(Spread::of((0..repeats.max(1)).map(once).collect::<Result<Vec<_>>>()?))
    }
}
