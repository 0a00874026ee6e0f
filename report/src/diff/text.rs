//! A diff for a terminal.

use std::cmp::Reverse;

use serde_json::Value;

use super::{Change, Diff, KernelDiff};
use crate::chart::short;
use crate::words::{duration, grouped, paragraphs, shortened, wrapped};

/// A figure that moves by less than this share of itself, or by less than this much, is listed only on request.
const LEAST_CHANGE: f64 = 0.02;
const ROWS_SHOWN: usize = 12;
const LINES_SHOWN: usize = 5;
const LONGEST_NAME: usize = 84;
const LONGEST_VALUE: usize = 40;

impl Diff {
    /// The verdict, and then tables of what changed. Unless `all`, they hold only the larger changes.
    pub fn text(&self, all: bool) -> String {
        let settings = self.settings.iter().map(|(path, change)| (path.as_str(), change.clone()));
        let mut settings: Vec<_> = settings.collect();
        settings.sort_by_key(|(path, _)| path.matches('.').count());
        let opening = [vec![self.verdict()], table("Set-up", &settings, (!all).then_some(ROWS_SHOWN))];
        paragraphs(opening.into_iter().chain(self.kernels.iter().flat_map(|kernel| kernel.paragraphs(all))))
    }

    fn verdict(&self) -> String {
        match (self.cycles.before, self.cycles.after) {
            (Some(before), Some(after)) => {
                format!("Time: {}; {} -> {} cycles", times(self.time_us), grouped(before), grouped(after))
            }
            _ => format!("Time: {}", times(self.time_us)),
        }
    }
}

impl KernelDiff {
    fn paragraphs(&self, all: bool) -> Vec<Vec<String>> {
        let name = self.name.map(|name| Some(shortened(name, LONGEST_NAME)));
        let title = match (name.before, name.after) {
            (Some(before), Some(after)) if before != after => format!("{before} -> {after}"),
            (Some(name), Some(_)) if self.figures.is_empty() && self.lines.is_empty() => {
                return vec![vec![format!("{name}: no change")]];
            }
            (Some(name), Some(_)) => name,
            (Some(name), None) => return vec![vec![format!("{name}: only in the first run")]],
            (None, name) => {
                return vec![vec![format!("{}: only in the second run", name.unwrap_or_default())]];
            }
        };
        let mut heading = vec![format!("{title}: {}", times(self.time_us))];
        for (word, findings) in [("Gone", &self.findings_gone), ("New", &self.findings_new)] {
            for finding in findings {
                let lines =
                    wrapped(&shortened(&format!("{word}: {}. {}", finding.kind, finding.message), 500), 96);
                heading.extend(
                    lines
                        .iter()
                        .enumerate()
                        .map(|(index, line)| format!("{}{line}", if index == 0 { "  " } else { "    " })),
                );
            }
        }

        let figures = self.figures.iter().filter(|(_, change)| all || size(change) >= LEAST_CHANGE);
        let (mut counters, mut figures) =
            (Vec::new(), figures.map(|(path, change)| (path.as_str(), change.clone())).collect::<Vec<_>>());
        figures.retain(|(path, change)| {
            path.strip_prefix("metrics.").map(|name| counters.push((name, change.clone()))).is_none()
        });
        counters.sort_by(|a, b| size(&b.1).total_cmp(&size(&a.1)));
        let mut lines: Vec<_> = self.lines.iter().collect();
        lines.sort_by_key(|(_, cost)| Reverse(cost.before.unwrap_or(0).abs_diff(cost.after.unwrap_or(0))));
        let lines: Vec<_> = lines
            .into_iter()
            .map(|(line, cost)| (line.as_str(), cost.map(|&cycles| Some(cycles.into()))))
            .collect();
        vec![
            heading,
            table("Figures", &figures, None),
            table("Counters, largest change first", &counters, (!all).then_some(ROWS_SHOWN)),
            table("Warp cycles by line", &lines, (!all).then_some(LINES_SHOWN)),
        ]
    }
}

fn times(change: Change<f64>) -> String {
    let [before, after] =
        [change.before, change.after].map(|time| time.map_or("not simulated".to_owned(), duration));
    match change.before.zip(change.after) {
        Some((old, new)) if old == new => format!("{before} in both"),
        Some((old, new)) if old > new => format!("{before} -> {after}, {:.2} times as fast", old / new),
        Some((old, new)) => format!("{before} -> {after}, {:.2} times as slow", new / old),
        None => format!("{before} -> {after}"),
    }
}

/// How large a change is, up to 1. The floor keeps a figure that was next to nothing from looking important.
fn size(change: &Change<Value>) -> f64 {
    let numbers = change.map(Value::as_f64);
    match numbers.before.zip(numbers.after) {
        Some((before, after)) => (after - before).abs() / (before.abs().max(after.abs()) + 1.0),
        None => 1.0,
    }
}

fn number(value: f64) -> String {
    if (1000.0..1e15).contains(&value) { grouped(value.round() as u64) } else { short(value) }
}

fn cell(value: Option<&Value>) -> String {
    match value {
        None => "-".to_owned(),
        Some(Value::String(text)) => shortened(text, LONGEST_VALUE),
        Some(value) => value.as_f64().map_or_else(|| shortened(&value.to_string(), LONGEST_VALUE), number),
    }
}

fn table(title: &str, rows: &[(&str, Change<Value>)], most: Option<usize>) -> Vec<String> {
    let shown = &rows[..rows.len().min(most.unwrap_or(usize::MAX))];
    let cells = shown.iter().map(|(name, change)| {
        let numbers = change.map(Value::as_f64);
        let relative = numbers.before.zip(numbers.after).filter(|&(before, _)| before > 0.0);
        let relative = relative.map(|(before, after)| match after / before {
            factor @ 2.0.. => format!("x{}", short(factor)),
            factor => format!("{:+.0}%", 100.0 * (factor - 1.0)),
        });
        [
            cell(change.before.as_ref()),
            cell(change.after.as_ref()),
            relative.unwrap_or_default(),
            shortened(name, LONGEST_NAME),
        ]
    });
    let cells: Vec<_> = cells.collect();
    let width = |column: usize| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let [first, second, third] = [0, 1, 2].map(width);
    let mut lines = Vec::from_iter((!rows.is_empty()).then(|| title.to_owned()));
    lines.extend(cells.iter().map(|[before, after, relative, name]| {
        format!("  {before:>first$} -> {after:<second$}  {relative:>third$}  {name}")
    }));
    if shown.len() < rows.len() {
        lines.push(format!("  and {} more, which --all lists", rows.len() - shown.len()));
    }
    lines
}
