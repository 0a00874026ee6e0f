//! Measurements, comparisons and accuracy as text.

use job::{Cache, Card, Difference, MeasuredLaunch, Measurement, Method};
use report::grouped;

use sim_core::Config;

use super::comparison::CountPair;
use super::comparison::error_percent;
use super::{Accuracy, Comparison, LaunchPair, ResultPair, Slowdown, Table};

/// Of a job with more launches, only the longest are listed.
const MOST_LAUNCHES: usize = 16;
const MOST_COUNTERS: usize = 6;

pub(crate) fn measurement_text(measured: &Measurement) -> String {
    let row = |(number, launch): (usize, &MeasuredLaunch)| {
        let [low, high] = launch.time_ns.quartiles.map(|time| time as f64 / 1e3);
        let [least, most] = launch.time_ns.range.map(|time| time as f64 / 1e3);
        [
            numbered(number, &launch.kernel, measured.launches.len()),
            if launch.cache == Cache::Cold { "cold" } else { "warm" }.to_owned(),
            format!("{:.2}", launch.time_ns.microseconds()),
            format!("{low:.2}-{high:.2}"),
            format!("{least:.2}-{most:.2}"),
            launch.registers_per_thread.to_string(),
            launch.blocks_per_sm.to_string(),
            launch.warps_per_sm.to_string(),
        ]
    };
    let header =
        ["Kernel", "Caches", "Median µs", "Quartiles", "Range", "Registers", "Blocks/SM", "Warps/SM"];
    let listed = longest(&measured.launches, |launch| launch.time_ns.microseconds());
    let mut text = heading(&measured.card, measured.method, measured.sm_clock_mhz);
    text += &Table::new(header, 2, listed.iter().copied().map(row)).text();
    if let count @ 2.. = measured.launches.len() {
        text += &format!(" The {count} launches take {:.2} µs together.\n", measured.microseconds());
    }
    let [cold, warm] = [Cache::Cold, Cache::Warm].map(|cache| measured.empty_kernel.of(cache).microseconds());
    text += &format!(
        "\nEach time includes a launch's fixed cost: an empty kernel takes {cold:.2} µs cold, {warm:.2} µs warm.\n"
    );
    let slowest = measured.launches.iter().max_by_key(|launch| launch.time_ns.median);
    if let Some(launch) = slowest.filter(|launch| !launch.counters.is_empty()) {
        let rows = launch.counters.iter().map(|(name, &value)| [name.clone(), figure(value)]);
        text += &format!("\n{}", Table::new(["Nsight Compute's counter", &launch.kernel], 1, rows).text());
    }
    text
}

pub(crate) fn comparison_text(comparison: &Comparison) -> String {
    let Comparison { card, method, config, launches, .. } = comparison;
    let (config, sm_clock_mhz) = (&config.name, &config.sm_clock_mhz);
    let row = |(number, pair): (usize, &LaunchPair)| {
        let [simulated, measured, error] = times(pair.simulated_us, pair.measured_us);
        let both = |CountPair { simulated, measured }| format!("{simulated} / {measured}");
        let name = numbered(number, &pair.kernel, launches.len());
        vec![name, simulated, measured, error, both(pair.registers_per_thread), both(pair.blocks_per_sm)]
    };
    let mut rows: Vec<_> = longest(launches, |pair| pair.measured_us).into_iter().map(row).collect();
    if let count @ 2.. = launches.len() {
        let total = times(comparison.simulated_us, comparison.measured_us);
        rows.push([&[format!("all {count} launches")][..], &total].concat());
    }
    let mut text = heading(card, *method, *sm_clock_mhz);
    text +=
        &Table::new(["Kernel", "Simulated µs", "Measured µs", "Error", "Registers", "Blocks/SM"], 1, rows)
            .text();
    if let Some(slowest) = launches.iter().max_by(|a, b| a.measured_us.total_cmp(&b.measured_us)) {
        text += &format!(
            "\nSimulated on `{config}` at the measured clock; a pair is simulated / measured. The simulated time has\n\
             {:+.2} µs a launch, which makes an empty kernel take as long as it did on the card.\n\n{}",
            slowest.offset_us,
            counters_text(slowest)
        );
    }
    text + "\n" + &results_text(comparison)
}

fn counters_text(pair: &LaunchPair) -> String {
    if pair.counters.is_empty() {
        return "No counters were measured; --counters takes them from Nsight Compute.\n".to_owned();
    }
    let rows = pair.counters.iter().take(MOST_COUNTERS);
    let rows =
        rows.map(|counter| [counter.name.clone(), figure(counter.simulated), figure(counter.measured)]);
    Table::new([&format!("Counters of {} that differ most", pair.kernel), "Simulated", "Measured"], 1, rows)
        .text()
}

fn results_text(comparison: &Comparison) -> String {
    let Some(ResultPair { difference, likely_cause }) = comparison.differences.first() else {
        return match comparison.buffers {
            0 => "There are no buffers to compare.\n".to_owned(),
            _ => "The results are identical, bit for bit.\n".to_owned(),
        };
    };
    let Difference { buffer, elements, compared, differing, largest, .. } = difference;
    let sampled = if compared < elements { " sampled" } else { "" };
    let extent = format!("{} of {}{sampled} elements", grouped(*differing), grouped(*compared));
    let detail = largest.map_or_else(
        || format!("`{buffer}` has another checksum, although {extent} differ in value."),
        |it| {
            let values = format!("{} simulated and {} measured", it.simulated, it.measured);
            format!(
                "In `{buffer}`, {extent} differ.\nMost at [{}]: {values}, or {:.1e} of its size.",
                it.index, it.relative
            )
        },
    );
    let (different, buffers) = (comparison.differences.len(), comparison.buffers);
    format!(
        "The results differ in {different} of {buffers} buffers. {detail}\nLikely cause: {likely_cause}.\n"
    )
}

pub(crate) fn accuracy_text(accuracy: &Accuracy) -> String {
    let Accuracy { card, method, config: Config { name: config, .. }, assembler, .. } = accuracy;
    let mut sections = vec![
        format!(
            "`{config}` with the {assembler} assembler, against {}, by {}\n",
            described(card),
            method.timer
        ),
        accuracy.workload_table(false).map(|table| table.text()).unwrap_or_default(),
        accuracy.workload_table(true).map(|table| table.text()).unwrap_or_default(),
    ];
    if !accuracy.slowdowns.is_empty() {
        sections.extend([accuracy.slowdown_table(), accuracy.effect_table()].map(|table| table.text()));
    }
    sections.extend([accuracy.plot().text(), accuracy.summary_table().text()]);
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

impl Accuracy {
    fn workload_table(&self, held_out: bool) -> Option<Table> {
        let scores = self.workloads.iter().filter(|score| score.held_out == held_out);
        let rows: Vec<_> = scores
            .map(|it| [&[it.name.clone()][..], &times(it.simulated_us, it.measured_us)].concat())
            .collect();
        let title = if held_out { "Held-out workload" } else { "Workload" };
        (!rows.is_empty()).then(|| Table::new([title, "Simulated µs", "Measured µs", "Error"], 1, rows))
    }

    fn slowdown_table(&self) -> Table {
        let rows = self.slowdowns.iter().map(|it| {
            let [simulated, measured] = [it.simulated, it.measured].map(|ratio| format!("{ratio:.2}x"));
            [it.effect.clone(), it.name.clone(), it.baseline.clone(), simulated, measured]
        });
        Table::new(["Effect", "Slowdown of", "Against", "Simulated", "Measured"], 3, rows)
    }

    fn effect_table(&self) -> Table {
        let rows = self.effects().map(|(effect, slowdowns)| {
            let worst = slowdowns.iter().map(|slowdown| slowdown.error_percent.abs()).fold(0.0, f64::max);
            let [mean, worst] =
                [Slowdown::mean_error_percent(slowdowns), worst].map(|error| format!("{error:.1}%"));
            [effect.to_owned(), slowdowns.len().to_string(), mean, worst]
        });
        Table::new(["Effect", "Slowdowns", "Mean error", "Worst"], 1, rows)
    }

    fn summary_table(&self) -> Table {
        let sets = [
            ("tuned", self.tuned.as_ref()),
            ("held out", self.held_out.as_ref()),
            ("all", Some(&self.overall)),
        ];
        let rows = sets.into_iter().filter_map(|(name, summary)| {
            let summary = summary?;
            let errors =
                [summary.mean_error_percent, summary.median_error_percent, summary.worst_error_percent];
            let [mean, median, worst] = errors.map(|error| format!("{error:.1}%"));
            let correlation =
                summary.correlation.map(|correlation| format!("{correlation:.4}")).unwrap_or_default();
            Some([name.to_owned(), summary.cases.to_string(), mean, median, worst, correlation])
        });
        Table::new(["Workloads", "Cases", "Mean error", "Median", "Worst", "Correlation"], 1, rows)
    }
}

fn heading(card: &Card, method: Method, clock_mhz: f64) -> String {
    let Method { timer, repeats, .. } = method;
    format!(
        "{}: {} SMs at {clock_mhz} MHz\nThe median of {repeats} runs, by {timer}\n\n",
        described(card),
        card.sm_count
    )
}

fn described(card: &Card) -> String {
    format!("{} (driver {})", card.name, card.driver)
}

fn times(simulated: f64, measured: f64) -> [String; 3] {
    [
        format!("{simulated:.2}"),
        format!("{measured:.2}"),
        format!("{:+.1}%", error_percent(simulated, measured)),
    ]
}

fn figure(value: f64) -> String {
    if value.fract() == 0.0 && value >= 0.0 { grouped(value as u64) } else { format!("{value:.2}") }
}

fn numbered(index: usize, kernel: &str, launches: usize) -> String {
    if launches == 1 { kernel.to_owned() } else { format!("{}. {kernel}", index + 1) }
}

/// The longest launches with their indices, in order.
fn longest<T>(launches: &[T], time: impl Fn(&T) -> f64) -> Vec<(usize, &T)> {
    let mut listed: Vec<_> = launches.iter().enumerate().collect();
    listed.sort_by(|a, b| time(b.1).total_cmp(&time(a.1)));
    listed.truncate(MOST_LAUNCHES);
    listed.sort_by_key(|&(index, _)| index);
    listed
}
