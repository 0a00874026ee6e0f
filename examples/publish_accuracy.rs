//! Validates against every card's stored measurements, and rewrites all that states the result: the marked parts of
//! the README and of the book, the plots, and the figures that the tests hold the model to.
//!
//! Run it in the repository's root, with ptxas installed: `cargo run --release --example publish_accuracy`.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;

use warpsim::assembler::Assembler;
use warpsim::job::Measurement;
use warpsim::measure::DURATION;
use warpsim::validation::{Accuracy, Slowdown, Suite, Summary, Table, cases};
use warpsim::{Options, load_config};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const CARDS: [&str; 2] = ["h100", "h200"];
/// The slowdowns that the README shows.
const SHOWN: [&str; 6] = [
    "divergence blocks=16 ways=2",
    "divergence blocks=16 ways=32",
    "coalescing stride=4",
    "coalescing stride=32",
    "occupancy shared_kib=48",
    "occupancy shared_kib=200",
];
/// Shorter launches are mostly their fixed cost.
const LONG_US: f64 = 10.0;

/// One card's measurements, and each assembler's errors against them.
struct Validated {
    card: String,
    suite: Suite,
    builtin: Accuracy,
    ptxas: Accuracy,
}

fn main() -> Result<()> {
    let cards = CARDS.into_iter().map(validate).collect::<Result<Vec<_>>>()?;
    let readme = [("errors", errors(&cards)), ("slowdowns", slowdowns(&cards, |name| SHOWN.contains(&name)))];
    fill("README.md", &readme)?;
    let parts = [
        ("errors", errors(&cards)),
        ("effects", effects(&cards)),
        ("slowdowns", slowdowns(&cards, |_| true)),
        ("cards", conditions(&cards)),
        ("profiler", agreement(&cards)),
        ("held-out", workloads(&cards, true)),
        ("tuned", workloads(&cards, false)),
    ];
    fill("book/src/validation.md", &parts)?;
    let mut figures = BTreeMap::new();
    for Validated { builtin, .. } in &cards {
        fs::write(format!("book/src/validation-{}.svg", builtin.config.name), builtin.plot().svg())?;
        let tuned = builtin.workloads.iter().filter(|score| !score.held_out);
        let errors = tuned.map(|score| (&score.name, (score.error_percent * 10.0).round() / 10.0));
        figures.insert(&builtin.config.name, errors.collect::<BTreeMap<_, _>>());
    }
    Ok(fs::write("tests/fixtures/accuracy.json", serde_json::to_string_pretty(&figures)? + "\n")?)
}

fn validate(card: &str) -> Result<Validated> {
    let (suite, config) = (Suite::stored(format!("workloads/measurements/{card}.json"))?, load_config(card)?);
    let accuracy = |assembler| -> Result<Accuracy> {
        let mut options = Options::default();
        (options.assembler, options.threads) = (assembler, std::thread::available_parallelism()?.get());
        eprintln!("simulating {card} with {assembler}");
        let accuracy = Accuracy::new(&suite, &cases()?, &config, &options, || ())?;
        accuracy.skipped.iter().for_each(|case| eprintln!("  {} is left out: {}", case.name, case.reason));
        Ok(accuracy)
    };
    let (ptxas, builtin) = (accuracy(Assembler::Ptxas)?, accuracy(Assembler::Builtin)?);
    Ok(Validated { card: card.to_uppercase(), suite, builtin, ptxas })
}

/// Replaces what stands between `<!-- NAME -->` and `<!-- /NAME -->`.
fn fill(path: &str, parts: &[(&str, Table)]) -> Result<()> {
    let mut text = fs::read_to_string(path)?;
    for (name, table) in parts {
        let (open, close) = (format!("<!-- {name} -->"), format!("<!-- /{name} -->"));
        let (start, end) =
            text.find(&open).zip(text.find(&close)).ok_or(format!("{path} lacks {open} or {close}"))?;
        text.replace_range(start + open.len()..end, &format!("\n\n{}\n", table.markdown()));
    }
    Ok(fs::write(path, text)?)
}

fn errors(cards: &[Validated]) -> Table {
    let cells = |summary: &Option<Summary>| match summary {
        Some(it) => [
            it.cases.to_string(),
            format!("**{:.1}%**", it.mean_error_percent),
            percent(it.worst_error_percent),
        ],
        None => Default::default(),
    };
    let rows = cards.iter().flat_map(|it| [(it, &it.ptxas), (it, &it.builtin)]).map(|(it, accuracy)| {
        let names = [it.card.clone(), format!("`{}`", accuracy.assembler)];
        [&names[..], &cells(&accuracy.held_out), &cells(&accuracy.tuned)].concat()
    });
    let header =
        ["Card", "Assembler", "Held-out cases", "Mean error", "Worst", "Tuned cases", "Mean error", "Worst"];
    Table::new(header, 2, rows)
}

/// A header's first columns, and then some for each card.
fn header(first: &[&str], cards: &[Validated], each: &[&str]) -> Vec<String> {
    let each = cards.iter().flat_map(|it| each.iter().map(|column| format!("{} {column}", it.card)));
    first.iter().map(ToString::to_string).chain(each).collect()
}

fn effects(cards: &[Validated]) -> Table {
    let rows = cards[0].builtin.effects().map(|(effect, slowdowns)| {
        let errors = cards.iter().flat_map(|it| [&it.ptxas, &it.builtin]).map(|accuracy| {
            let found = accuracy.effects().find(|(name, _)| *name == effect);
            found.map(|(_, slowdowns)| percent(Slowdown::mean_error_percent(slowdowns))).unwrap_or_default()
        });
        [effect.to_owned(), slowdowns.len().to_string()].into_iter().chain(errors).collect::<Vec<_>>()
    });
    Table::new(header(&["Effect", "Slowdowns"], cards, &["`ptxas`", "`builtin`"]), 1, rows)
}

fn slowdowns(cards: &[Validated], is_shown: impl Fn(&str) -> bool) -> Table {
    let rows =
        cards[0].builtin.slowdowns.iter().filter(|slowdown| is_shown(&slowdown.name)).map(|slowdown| {
            let ratios = cards.iter().flat_map(|it| {
                let same = it.builtin.slowdowns.iter().find(|other| other.name == slowdown.name);
                same.map(|it| [it.simulated, it.measured].map(|ratio| format!("{ratio:.2}x")))
                    .unwrap_or_default()
            });
            [&slowdown.name, &slowdown.baseline]
                .map(|name| format!("`{name}`"))
                .into_iter()
                .chain(ratios)
                .collect::<Vec<_>>()
        });
    Table::new(header(&["Slowdown of", "Against"], cards, &["simulated", "measured"]), 2, rows)
}

fn workloads(cards: &[Validated], held_out: bool) -> Table {
    let rows = cards[0].builtin.workloads.iter().filter(|score| score.held_out == held_out).map(|score| {
        let cells = cards.iter().flat_map(|it| {
            let [ptxas, builtin] = [&it.ptxas, &it.builtin].map(|accuracy| accuracy.score(&score.name));
            let measured = builtin.map(|score| format!("{:.2}", score.measured_us));
            let [ptxas, builtin] =
                [ptxas, builtin].map(|score| score.map(|it| format!("{:+.1}%", it.error_percent)));
            [measured, ptxas, builtin].map(Option::unwrap_or_default)
        });
        std::iter::once(format!("`{}`", score.name)).chain(cells).collect::<Vec<_>>()
    });
    Table::new(header(&["Case"], cards, &["µs", "`ptxas`", "`builtin`"]), 1, rows)
}

fn conditions(cards: &[Validated]) -> Table {
    let rows = cards.iter().map(|it| {
        let Measurement { card, method, date, sm_clock_mhz, empty_kernel, .. } = &it.suite.measurements()[0];
        let (day, empty) = (date.split('T').next().unwrap_or(date), empty_kernel.cold_ns.microseconds());
        let method = format!("{}, median of {}", method.timer, method.repeats);
        [
            card.name.clone(),
            card.driver.clone(),
            day.to_owned(),
            method,
            sm_clock_mhz.to_string(),
            format!("{empty:.2}"),
        ]
    });
    Table::new(["Card", "Driver", "Date", "Method", "MHz", "Empty kernel, µs"], 4, rows)
}

/// `measure`'s times beside Nsight Compute's. The offset is their median difference on the short launches, so the long
/// ones that are judged play no part in it.
fn agreement(cards: &[Validated]) -> Table {
    let rows = cards.iter().map(|it| {
        let launches = it.suite.measurements().iter().flat_map(|measured| &measured.launches);
        let pairs =
            launches.filter_map(|it| Some((it.time_ns.microseconds(), it.counters.get(DURATION)? / 1e3)));
        let (long, short): (Vec<(f64, f64)>, Vec<_>) = pairs.partition(|&(_, profiled)| profiled > LONG_US);
        let mut gaps: Vec<f64> = short.iter().map(|(ours, profiled)| profiled - ours).collect();
        gaps.sort_by(f64::total_cmp);
        let offset = gaps.get(gaps.len() / 2).copied().unwrap_or(0.0);
        let errors = || long.iter().map(|(ours, profiled)| 100.0 * ((ours + offset) / profiled - 1.0).abs());
        let (mean, worst) = (errors().sum::<f64>() / long.len() as f64, errors().fold(0.0, f64::max));
        let within = errors().filter(|&error| error <= 5.0).count().to_string();
        [
            it.card.clone(),
            format!("{offset:+.2}"),
            long.len().to_string(),
            within,
            percent(mean),
            percent(worst),
        ]
    });
    Table::new(
        ["Card", "Offset, µs", "Launches over 10 µs", "Within 5%", "Mean difference", "Worst"],
        1,
        rows,
    )
}

fn percent(error: f64) -> String {
    format!("{error:.1}%")
}
