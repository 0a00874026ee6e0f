//! A config for the card in the machine.
//!
//! Sizes and counts come from the driver. Each latency and rate that a microbenchmark isolates is then changed until
//! the simulator takes as long as the card did. Everything else is the preset's, and says so.

use job::{Card, Measurement, Parameters, Timer};
use measure::{Gpu, Limits};
use sim_core::{Config, ConfigFile};

use super::Comparison;
use super::suite::measure_workload;
use crate::{Error, Options, Plan, Result, Simulation};

/// A microbenchmark that is simulated this near to the card needs no fitting. A closer fit would put the model's own
/// error into the setting.
const AGREEMENT: f64 = 0.04;
const MOST_TRIALS: usize = 6;
/// A fit that is still this far off means that the setting was not the cause, and the preset's value stays.
const POOR_FIT: f64 = 0.1;
/// The farthest that one trial moves a setting, as a factor.
const LONGEST_STEP: f64 = 32.0;

/// A setting, and the built-in workload whose time it decides.
struct Fit {
    setting: &'static str,
    workload: &'static str,
    kind: Kind,
    /// The workload's parameters on a card.
    parameters: fn(&Card) -> Vec<(&'static str, u32)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A whole number of cycles, of which more take longer.
    Cycles,
    /// Any time.
    Time,
    /// A rate, of which more takes less long.
    Rate,
}

/// In an order in which no fit disturbs an earlier one.
const FITS: [Fit; 11] = [
    Fit {
        setting: "sm.pipes.fp32.interval",
        workload: "fp32-peak",
        kind: Kind::Cycles,
        parameters: every_sm,
    },
    Fit {
        setting: "sm.pipes.fp64.interval",
        workload: "fp64-peak",
        kind: Kind::Cycles,
        parameters: every_sm,
    },
    Fit {
        setting: "sm.pipes.fp32.latency",
        workload: "fp32-latency",
        kind: Kind::Cycles,
        parameters: defaults,
    },
    Fit {
        setting: "sm.pipes.fp64.latency",
        workload: "fp64-latency",
        kind: Kind::Cycles,
        parameters: defaults,
    },
    Fit {
        setting: "sm.pipes.special.latency",
        workload: "sfu-latency",
        kind: Kind::Cycles,
        parameters: defaults,
    },
    Fit {
        setting: "sm.pipes.shared.latency",
        workload: "shared-latency",
        kind: Kind::Cycles,
        parameters: defaults,
    },
    Fit {
        setting: "sm.pipes.global.latency",
        workload: "l1-latency",
        kind: Kind::Cycles,
        parameters: defaults,
    },
    Fit {
        setting: "crossbar.reply_latency_cycles",
        workload: "l2-latency",
        kind: Kind::Cycles,
        parameters: defaults,
    },
    Fit { setting: "dram.controller_ns", workload: "dram-latency", kind: Kind::Time, parameters: defaults },
    Fit {
        setting: "l2.read_bytes_per_cycle",
        workload: "l2-bandwidth",
        kind: Kind::Rate,
        parameters: within_l2,
    },
    Fit { setting: "dram.t_rfc_ns", workload: "dram-bandwidth", kind: Kind::Time, parameters: long_stream },
];

fn defaults(_: &Card) -> Vec<(&'static str, u32)> {
    Vec::new()
}

fn every_sm(card: &Card) -> Vec<(&'static str, u32)> {
    vec![("blocks", 4 * card.sm_count)]
}

/// Long enough for the steady rate to outweigh the start.
fn long_stream(card: &Card) -> Vec<(&'static str, u32)> {
    [every_sm(card), vec![("iterations", 24)]].concat()
}

fn within_l2(card: &Card) -> Vec<(&'static str, u32)> {
    [long_stream(card), vec![("kib", 1 << (card.l2_kib / 4).clamp(16, 2048).ilog2())]].concat()
}

/// A config for this card that starts from `base`. `starting` hears of each microbenchmark, and `profile` adds Nsight
/// Compute's duration to a measurement if it can.
pub fn config_from_gpu(
    gpu: &Gpu,
    base: ConfigFile,
    options: &Options,
    starting: impl Fn(&str),
    profile: impl Fn(&mut Measurement),
) -> Result<ConfigFile> {
    let card = gpu.card();
    let measure = |workload, parameters: Vec<(&str, u32)>| -> Result<_> {
        let parameters: Parameters =
            parameters.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect();
        let measurement = measure_workload(gpu, workload, &parameters, &measure::Options::default())?;
        Ok((Plan::workload(workload, &parameters)?, measurement))
    };
    let measured =
        FITS.iter().map(|fit| measure(fit.workload, (fit.parameters)(card))).collect::<Result<Vec<_>>>()?;
    let (least_plan, mut least) = measure("launch-cost", vec![("blocks", 1)])?;
    profile(&mut least);

    let mut file = from_attributes(base, card, gpu.limits())?;
    let clock = least.sm_clock_mhz.to_string();
    set(&mut file, "sm_clock_mhz", &clock, "measured: the cycle counter against the card's timer")?;
    set_launch_cost(&mut file, &least_plan, &least, options)?;
    for (fit, (plan, measurement)) in FITS.iter().zip(&measured) {
        starting(fit.workload);
        let ratio = |config: &Config| {
            let comparison = Comparison::new(plan, config.clone(), options, measurement, &mut ())?;
            Ok(comparison.simulated_us / comparison.measured_us)
        };
        fit.apply(&mut file, ratio)?;
    }
    Ok(file)
}

/// The preset with all that the driver can tell.
fn from_attributes(mut file: ConfigFile, card: &Card, limits: &Limits) -> Result<ConfigFile> {
    let base = file.config.clone();
    file.sources = base
        .settings()
        .into_iter()
        .map(|(path, _)| (path, format!("inherited from {}", base.name)))
        .collect();
    let name: String =
        card.name.chars().filter(|letter| !letter.is_control() && !"\"\\".contains(*letter)).collect();
    let shared_kib = limits.shared_bytes_per_sm / 1024;
    let smaller = base.sm.shared_memory.carveouts_kib.iter().copied().filter(|&kib| kib < shared_kib);
    let told = [
        ("name", format!("\"{name}\"")),
        ("compute_capability", card.compute_capability.to_string()),
        ("sm_count", card.sm_count.to_string()),
        ("launch.max_threads_per_block", limits.threads_per_block.to_string()),
        ("sm.max_warps", limits.warps_per_sm.to_string()),
        ("sm.max_blocks", limits.blocks_per_sm.to_string()),
        ("sm.register_file.registers", limits.registers_per_sm.to_string()),
        ("sm.shared_memory.max_static_kib", (limits.static_shared_bytes / 1024).to_string()),
        ("sm.shared_memory.reserved_bytes_per_block", limits.reserved_shared_bytes.to_string()),
        ("l2.size_kib", card.l2_kib.to_string()),
        ("dram.size_mib", limits.memory_mib.to_string()),
        ("dram.clock_mhz", card.dram_clock_mhz.to_string()),
    ];
    told.iter()
        .try_for_each(|(path, value)| set(&mut file, path, value, "measured: the driver's attribute"))?;

    // Within a family, a chip is made of so many equal slices, each with its share of the channels.
    let scaled = |count: u32| {
        (f64::from(count) * f64::from(card.l2_kib) / f64::from(base.l2.size_kib)).round().max(1.0)
    };
    let (slices, channels) = (scaled(base.l2.slices), scaled(base.dram.channels));
    let bytes_per_cycle = 2.0 * f64::from(card.dram_bus_bits) / 8.0 / channels;
    let beside_shared_kib = base.sm.l1.size_kib.saturating_sub(base.sm.shared_memory.bytes_per_sm() / 1024);
    let by_size = format!("inherited from {}, and scaled by the measured size of L2", base.name);
    let by_shared = format!("inherited from {}, and moved to the measured most shared memory", base.name);
    let by_bus = format!("measured: the driver's {}-bit bus over the channels", card.dram_bus_bits);
    set(&mut file, "l2.slices", &slices.to_string(), &by_size)?;
    set(&mut file, "dram.channels", &channels.to_string(), &by_size)?;
    set(&mut file, "dram.bytes_per_cycle", &format!("{bytes_per_cycle:.3}"), &by_bus)?;
    set(&mut file, "sm.l1.size_kib", &(shared_kib + beside_shared_kib).to_string(), &by_shared)?;
    let carveouts: Vec<u32> = smaller.chain([shared_kib]).collect();
    set(&mut file, "sm.shared_memory.carveouts_kib", &format!("{carveouts:?}"), &by_shared)?;
    set(
        &mut file,
        "validated",
        "false",
        "not measured yet: `warpsim validate --gpu --config FILE` checks it",
    )?;
    file.config
        .check()
        .map_err(|error| Error::new(format!("`{}` cannot be made into this card: {error}", base.name)))?;
    Ok(file)
}

/// The setting is what Nsight Compute counts. CUPTI counts a little more, and events too much to be of use.
fn set_launch_cost(
    file: &mut ConfigFile,
    plan: &Plan,
    measured: &Measurement,
    options: &Options,
) -> Result<()> {
    let profiled = measured.launches.iter().find_map(|launch| launch.counters.get(measure::DURATION));
    let (microseconds, timer) = match profiled {
        Some(nanoseconds) => (nanoseconds / 1e3, "Nsight Compute"),
        None if measured.method.timer == Timer::Cupti => (measured.microseconds(), "CUPTI"),
        None => return Ok(()),
    };
    let simulated = Simulation::new(plan, file.config.clone(), options.clone())?.run(&mut ())?.cycles();
    let missing = microseconds * measured.sm_clock_mhz - simulated.unwrap_or_default() as f64;
    let cycles = (f64::from(file.config.launch.overhead_cycles) + missing).round().max(0.0);
    set(
        file,
        "launch.overhead_cycles",
        &cycles.to_string(),
        &format!("measured: launch-cost with one block, by {timer}"),
    )
}

fn set(file: &mut ConfigFile, path: &str, value: &str, source: &str) -> Result<()> {
    file.set(path, value, source).map_err(|error| Error::new(format!("for this card, {error}")))
}

/// A value of a setting, and the simulated time over the measured one.
#[derive(Clone, Copy)]
struct Trial {
    value: f64,
    ratio: f64,
}

impl Trial {
    fn miss(self) -> f64 {
        self.ratio.ln().abs()
    }
}

impl Fit {
    /// Searches for the value at which `ratio` is one, and notes in the file how near that came.
    fn apply(&self, file: &mut ConfigFile, ratio: impl Fn(&Config) -> Result<f64>) -> Result<()> {
        let inherited = file.config.settings().into_iter().find(|(path, _)| path == self.setting);
        let value = inherited.and_then(|(_, text)| text.parse().ok());
        let value = value.ok_or_else(|| Error::new(format!("`{}` is not a number", self.setting)))?;
        let first = Trial { value, ratio: ratio(&file.config)? };
        let mut trials = vec![first];
        while let Some(value) = self.next_value(&trials) {
            let mut config = file.config.clone();
            if config.set(self.setting, &value.to_string()).and_then(|()| config.check()).is_err() {
                break;
            }
            trials.push(Trial { value, ratio: ratio(&config)? });
        }
        let best = trials.into_iter().min_by(|a, b| a.miss().total_cmp(&b.miss())).unwrap_or(first);
        let error =
            |trial: Trial| format!("{} is simulated {:+.1}% off", self.workload, 100.0 * (trial.ratio - 1.0));
        if best.miss() <= AGREEMENT || best.miss() <= POOR_FIT && best.miss() < first.miss() / 2.0 {
            return set(file, self.setting, &best.value.to_string(), &format!("measured: {}", error(best)));
        }
        let source = file.sources.entry(self.setting.to_owned()).or_default();
        *source += &format!("; {}, and no other value mends that", error(first));
        Ok(())
    }

    /// The secant method on logarithms, which starts as if the time were in proportion to the setting.
    fn next_value(&self, trials: &[Trial]) -> Option<f64> {
        let last = *trials.last().filter(|last| last.miss() > AGREEMENT && trials.len() < MOST_TRIALS)?;
        let sign = if self.kind == Kind::Rate { -1.0 } else { 1.0 };
        let slope = match *trials {
            [.., before, _] => (last.ratio / before.ratio).ln() / (last.value / before.value).ln(),
            _ => sign,
        };
        // A setting that moves the time the wrong way, or not at all, is not what limits the benchmark.
        let slope = Some(slope).filter(|slope| slope * sign > 0.0)?;
        let value = last.value * last.ratio.powf(-1.0 / slope).clamp(1.0 / LONGEST_STEP, LONGEST_STEP);
        let value = match self.kind {
            Kind::Cycles if value.round() == last.value => last.value + (value - last.value).signum(),
            Kind::Cycles => value.round(),
            Kind::Time | Kind::Rate => (value * 10.0).round() / 10.0,
        };
        (value > 0.0 && trials.iter().all(|trial| trial.value != value)).then_some(value)
    }
}
