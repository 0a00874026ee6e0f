//! A lab for the terminal, and as a handout in Markdown with its plots in SVG.

use std::fmt::Write;

use comfy_table::{CellAlignment, Table, presets};
use report::chart::{Axis, BarChart, Chart, Drawing, short};

use super::Lab;
use super::file::{PlotAxis, Scale};
use super::findings::{Findings, Plotted};
use super::hunt::{Hunted, block};
use crate::Result;
use crate::files::{Files, has_extension};

const WIDTH: usize = 80;
const CARD: &str = "real H100";

impl Lab {
    /// What a student reads before anything runs.
    pub(crate) fn opening(&self) -> String {
        let question = self.file.prediction.as_ref().map(|it| prose(&format!("Predict: {}", it.question)));
        let introduction = prose(&self.file.introduction) + &self.how_to_copy().unwrap_or_default();
        format!("{}\n\n{introduction}{}", self.file.title, question.unwrap_or_default())
    }

    fn how_to_copy(&self) -> Option<String> {
        let has_files = self.files == Files::BuiltIn && !self.file.hunts.is_empty();
        has_files.then(|| {
            prose("This puts the files in your folder:")
                + &code(&format!("warpsim lab {0} --out {0}.ron", self.name))
        })
    }
}

impl Findings<'_> {
    /// What follows the opening in a terminal.
    pub(crate) fn text(&self, prediction: Option<f64>) -> String {
        let file = &self.lab.file;
        let mut text: String = self
            .plots
            .iter()
            .map(|plot| format!("{}\n{}\n\n", plot.drawing().text(), plot.table(str::to_owned)))
            .collect();
        let guess = prediction.map(|guess| format!("You predicted {}. ", short(guess))).unwrap_or_default();
        text.extend(self.verdict().map(|verdict| prose(&format!("{guess}{verdict}"))));
        text += &prose(&file.explanation);
        for (question, command) in &file.exercises {
            let _ = writeln!(text, "{}\n    {command}\n", prose(question).trim_end());
        }
        text
    }

    /// The handout and its plots, each with its file's name. `command` runs the lab.
    pub(crate) fn handout(&self, command: &str, hunts: &[Hunted<'_>]) -> Result<Vec<(String, String)>> {
        let (file, name) = (&self.lab.file, &self.lab.name);
        let markdown = |text: &str| escaped(&prose(text));
        let mut page = format!("# {}\n\n{}", escaped(&file.title), markdown(&file.introduction));
        page.extend(file.prediction.iter().map(|it| markdown(&format!("**Predict:** {}", it.question))));
        page += &(code(command) + &self.lab.how_to_copy().unwrap_or_default());
        for source in file.files.iter().filter(|name| has_extension(name.as_ref(), "cu")) {
            let text = self.lab.files.read(&self.lab.beside(source))?.text;
            let numbered: String =
                text.lines().zip(1..).map(|(line, number)| format!("{number:2}  {line}\n")).collect();
            page += &format!("`{}`:\n\n{}", escaped(source), block(&numbered));
        }
        page.extend(hunts.iter().map(Hunted::markdown));
        page += if self.plots.is_empty() { "" } else { "## Results\n\n" };
        let mut files = Vec::new();
        for (number, plotted) in (1..).zip(&self.plots) {
            let (picture, title) = (format!("{name}-{number}.svg"), escaped(&plotted.plot.title));
            let _ = write!(page, "![{title}](<{picture}>)\n\n{}\n\n", plotted.table(escaped));
            files.push((picture, plotted.drawing().svg() + "\n"));
        }
        page.extend(self.verdict().map(|verdict| markdown(&format!("**Answer:** {verdict}"))));
        page += &markdown(&file.explanation);
        page += if file.exercises.is_empty() { "" } else { "## Going further\n\n" };
        page.extend(file.exercises.iter().map(|(question, command)| markdown(question) + &code(command)));
        files.push((format!("{name}.md"), format!("{}\n", page.trim_end())));
        Ok(files)
    }

    fn verdict(&self) -> Option<String> {
        let answer = self.answer()?;
        let card =
            answer.measured.map(|value| format!(", and a {CARD} {}", short(value))).unwrap_or_default();
        let mut unchecked: Vec<_> = self
            .lab
            .runs
            .iter()
            .map(|run| &run.config)
            .filter(|config| !config.validated)
            .map(|config| &*config.name)
            .collect();
        unchecked.sort_unstable();
        unchecked.dedup();
        let caveat = match unchecked.as_slice() {
            [] => String::new(),
            names => format!(" The timing of {} has not been checked against a real card.", names.join(", ")),
        };
        Some(format!("The simulator gives {}{card}.{caveat}", short(answer.simulated)))
    }
}

/// A curve to draw. A value that was not measured is NaN.
struct Series {
    name: String,
    values: Vec<f64>,
    is_guide: bool,
}

impl Plotted<'_> {
    /// Each curve, followed by the card's if it has one.
    fn series(&self) -> Vec<Series> {
        let mut series = Vec::new();
        for (curve, values) in self.plot.curves.iter().zip(&self.values) {
            let simulated = values.iter().map(|value| value.simulated).collect();
            series.push(Series { name: curve.name.clone(), values: simulated, is_guide: curve.guide });
            if values.iter().any(|value| value.measured.is_some()) {
                let name =
                    if self.values.len() == 1 { CARD.to_owned() } else { format!("{} ({CARD})", curve.name) };
                let values = values.iter().map(|value| value.measured.unwrap_or(f64::NAN)).collect();
                series.push(Series { name, values, is_guide: false });
            }
        }
        series
    }

    fn drawing(&self) -> Drawing {
        let (plot, series) = (self.plot, self.series().into_iter());
        if plot.x.scale == Scale::Bars {
            let bars = BarChart::new(&plot.title, plot.y.axis(), self.steps);
            return Drawing::Bars(series.fold(bars, |bars, series| bars.series(series.name, series.values)));
        }
        Drawing::Lines(series.fold(Chart::new(&plot.title, plot.x.axis(), plot.y.axis()), |chart, series| {
            let points = self.x.iter().copied().zip(series.values);
            if series.is_guide { chart.guide(series.name, points) } else { chart.line(series.name, points) }
        }))
    }

    /// A table that is also Markdown. `text` prepares the author's words.
    fn table(&self, text: impl Fn(&str) -> String) -> Table {
        let (series, mut table) = (self.series(), Table::new());
        let names = series.iter().map(|series| text(&series.name));
        table
            .load_style(presets::ASCII_MARKDOWN)
            .set_header([text(&self.plot.x.label)].into_iter().chain(names));
        for (row, step) in self.steps.iter().enumerate() {
            let place = self.x.get(row).filter(|_| self.plot.x.formula.is_some());
            let number = |series: &Series| {
                Some(series.values[row]).filter(|value| !value.is_nan()).map(short).unwrap_or_default()
            };
            table.add_row(
                [place.map_or_else(|| text(step), |&x| short(x))]
                    .into_iter()
                    .chain(series.iter().map(number)),
            );
        }
        table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        table
    }
}

impl PlotAxis {
    fn axis(&self) -> Axis {
        match self.scale {
            Scale::Linear | Scale::Bars => Axis::linear(&self.label),
            Scale::Log => Axis::log(&self.label),
            Scale::Log2 => Axis::log2(&self.label),
        }
    }
}

/// Fills each paragraph again, however the file indents it, and leaves a blank line after it.
pub(super) fn prose(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let paragraphs = lines.split(|line| line.is_empty()).filter(|lines| !lines.is_empty());
    paragraphs.map(|lines| report::wrapped(&lines.join(" "), WIDTH).join("\n") + "\n\n").collect()
}

/// Keeps the author's emphasis, but lets nothing become HTML, a link or a table's border.
pub(super) fn escaped(text: &str) -> String {
    let escape = |character| match character {
        '\\' | '<' | '[' | ']' | '|' => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

/// An indented block, which no text inside it can end.
fn code(text: &str) -> String {
    format!("    {}\n\n", text.replace(['\n', '\r'], " "))
}
