//! A study as a table, as CSV and as JSON.

use std::collections::BTreeMap;

use comfy_table::{CellAlignment, Table, presets};
use job::Format;
use serde_json::{Value, json};

use super::study::{SPEEDUP, Study};
use super::{Choice, Failure, Outcome, label};
use crate::{Error, Result};

const FORMAT: Format = Format { noun: "sweep", version: 1 };

impl Study<'_> {
    /// A row for each point, with what never changes said once above, and the means below.
    pub(crate) fn table(&self) -> String {
        let (paths, columns) = (self.grid.changing_paths(), self.columns());
        let is_shown = |choice: &Choice| paths.contains(&choice.path.as_str());
        let failed = self.outcomes.iter().any(Outcome::is_err);
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(paths.iter().chain(&columns).chain(failed.then_some(&"status")));
        for (point, outcome) in self.outcomes.iter().enumerate() {
            let values = self.grid.choices(point).into_iter().filter(is_shown).map(|choice| choice.value);
            let figures = columns.iter().map(|name| readable(name, self.figure(point, name)));
            table.add_row(values.chain(figures).chain(failed.then(|| status(outcome).to_owned())));
        }
        let figures = table.column_iter_mut().skip(paths.len()).take(columns.len());
        figures.for_each(|column| column.set_cell_alignment(CellAlignment::Right));

        let common: Vec<_> = self.grid.choices(0).into_iter().filter(|choice| !is_shown(choice)).collect();
        let title = if common.is_empty() { String::new() } else { format!("{}\n\n", label(&common)) };
        format!("{title}{}\n{}", table.trim_fmt(), self.summary())
    }

    fn summary(&self) -> String {
        if !self.has(SPEEDUP) {
            return String::new();
        }
        let mut text = format!("\nSpeed-ups are against {}.\n", label(&self.baseline()));
        let (means, free) = (self.means(), self.free_paths());
        let mean = |speedup| readable(SPEEDUP, speedup);
        match means.as_slice() {
            [] => {}
            [all] if free.is_empty() && all.points == 1 => {}
            [all] if free.is_empty() => {
                text +=
                    &format!("Geometric mean of the other {} points: {}\n", all.points, mean(all.speedup));
            }
            _ => {
                text += &format!("Geometric mean over {}:\n", free.join(", "));
                text.extend(
                    means.iter().map(|of| format!("{:>8}  {}\n", mean(of.speedup), label(&of.choices))),
                );
            }
        }
        text
    }

    /// A header and a row for each point, with every digit of each figure.
    pub(crate) fn csv(&self) -> Result<Vec<u8>> {
        let (columns, mut writer) = (self.columns(), csv::Writer::from_writer(Vec::new()));
        let header = self.grid.paths().chain(columns.iter().copied()).chain(["status", "message"]);
        writer.write_record(header.map(inert)).map_err(Error::new)?;
        for (point, outcome) in self.outcomes.iter().enumerate() {
            let values = self.grid.choices(point).into_iter().map(|choice| inert(&choice.value));
            let figures = columns.iter().map(|name| self.figure(point, name));
            let figures = figures.map(|figure| figure.map(|figure| figure.to_string()).unwrap_or_default());
            let message = outcome.as_ref().err().map(ToString::to_string).unwrap_or_default();
            let ending = [status(outcome), message.lines().next().unwrap_or_default()].map(inert);
            writer.write_record(values.chain(figures).chain(ending)).map_err(Error::new)?;
        }
        writer.into_inner().map_err(Error::new)
    }

    /// Every figure of every point, and the means.
    pub(crate) fn json(&self) -> Value {
        let object = |choices: Vec<Choice>| -> BTreeMap<_, _> {
            choices.into_iter().map(|Choice { path, value }| (path, value)).collect()
        };
        let points = self.outcomes.iter().enumerate().map(|(point, outcome)| {
            let (choices, status) = (object(self.grid.choices(point)), status(outcome));
            match outcome {
                Ok(figures) => {
                    let figures: BTreeMap<_, _> =
                        figures.iter().map(|(name, &figure)| (name, number(figure))).collect();
                    json!({"choices": choices, "status": status, "figures": figures})
                }
                Err(failure) => json!({"choices": choices, "status": status, "message": failure.to_string()}),
            }
        });
        let means = self.means().into_iter().filter_map(|mean| {
            Some(json!({"speedup": mean.speedup?, "points": mean.points, "choices": object(mean.choices)}))
        });
        FORMAT.document(json!({
            "points": points.collect::<Value>(),
            "baseline": object(self.baseline()),
            "geometric_means": means.collect::<Value>(),
        }))
    }
}

/// A count is written whole, as `run` writes it.
fn number(figure: f64) -> Value {
    if figure as u64 as f64 == figure { json!(figure as u64) } else { json!(figure) }
}

fn status(outcome: &Outcome) -> &'static str {
    match outcome {
        Ok(_) => "ok",
        Err(Failure::Kernel(_)) => "failed",
        Err(Failure::Refused(_)) => "refused",
    }
}

fn readable(name: &str, figure: Option<f64>) -> String {
    match figure {
        None => "-".to_owned(),
        Some(figure) if name == SPEEDUP || name == "time_us" => format!("{figure:.2}"),
        Some(figure) if figure.fract() == 0.0 || figure >= 1000.0 => report::grouped(figure.round() as u64),
        Some(figure) => format!("{figure:.3}"),
    }
}

/// A spreadsheet runs a cell that starts like a formula, even in quotes, but not one after an apostrophe.
fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula && !is_number { format!("'{text}") } else { text.to_owned() }
}
