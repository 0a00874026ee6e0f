//! A study as a chart: one figure against the last axis that changes, with a series for each step of the others.

use report::ELAPSED;
use report::chart::{Axis, BarChart, Chart, Drawing};

use super::label;
use super::study::{SPEEDUP, Study};

/// More than this cannot be told apart in a terminal.
const MOST_TEXT_LINES: usize = 6;
const MOST_TEXT_BARS: usize = 40;
/// Values that span this factor are spread on a logarithmic axis.
const WIDE_SPAN: f64 = 8.0;

/// Lines where the axis is numbers, and otherwise bars.
pub(crate) struct Plot {
    pub(crate) drawing: Drawing,
    /// Whether a terminal can show it: it is neither empty nor too crowded, and has more than a single bar.
    pub(crate) suits_terminal: bool,
}

impl Study<'_> {
    pub(crate) fn plot(&self) -> Plot {
        let (grid, figure) = (self.grid, self.plotted());
        let along = &grid.axes()[(0..grid.axes().len()).rfind(|&axis| grid.changes(axis)).unwrap_or(0)];
        let (name, steps, changing) = (along.paths().join(":"), along.steps().len(), grid.changing_paths());
        let series = (0..grid.points()).step_by(steps).map(|first| {
            let mut choices = grid.choices(first);
            choices
                .retain(|choice| changing.contains(&&*choice.path) && !along.paths().contains(&choice.path));
            let values = (first..first + steps).map(|point| self.figure(point, figure).unwrap_or(f64::NAN));
            (if choices.is_empty() { figure.to_owned() } else { label(&choices) }, values)
        });
        let (title, categories) =
            (format!("{figure} by {name}"), along.steps().iter().map(|step| step.join(":")));
        let numbers = categories.clone().map(|text| text.parse().ok().filter(|x: &f64| x.is_finite()));
        let Some(xs) = numbers.collect::<Option<Vec<_>>>() else {
            let chart = BarChart::new(title, Axis::linear(figure), categories);
            let drawing = Drawing::Bars(series.fold(chart, |chart, (name, ys)| chart.series(name, ys)));
            return Plot {
                drawing,
                suits_terminal: self.has(figure) && (2..=MOST_TEXT_BARS).contains(&grid.points()),
            };
        };
        let chart = Chart::new(title, spread(&name, &xs), Axis::linear(figure));
        let chart = series.fold(chart, |chart, (name, ys)| {
            let mut points: Vec<_> = xs.iter().copied().zip(ys).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            chart.line(name, points)
        });
        Plot {
            drawing: Drawing::Lines(chart),
            suits_terminal: self.has(figure) && grid.points() / steps <= MOST_TEXT_LINES,
        }
    }

    /// The first metric that was asked for. Otherwise speed-ups, where they put unlike runs on one scale, or time.
    fn plotted(&self) -> &str {
        match self.metrics.first() {
            Some(metric) => metric,
            None if self.has(SPEEDUP) && !self.free_paths().is_empty() => SPEEDUP,
            None if self.has(ELAPSED) => ELAPSED,
            None if self.has("time_us") => "time_us",
            None => "warp_instructions",
        }
    }
}

/// A logarithmic axis for values that span much and crowd its lower half.
fn spread(name: &str, xs: &[f64]) -> Axis {
    let (least, most) = xs.iter().fold((f64::MAX, f64::MIN), |(least, most), &x| (least.min(x), most.max(x)));
    let low = xs.iter().filter(|&&x| x <= (least + most) / 2.0).count();
    let is_crowded = least > 0.0 && most >= WIDE_SPAN * least && 3 * low >= 2 * xs.len();
    if is_crowded { Axis::log2(name) } else { Axis::linear(name) }
}
