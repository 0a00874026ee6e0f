//! Line, scatter and bar charts, as SVG for a page or a file and as text for a terminal.
//!
//! Series differ in marker, dash and hatching as well as in colour. A point that its axis cannot show (not finite,
//! or not positive on a logarithmic axis) is left out.
//!
//! ```
//! use warpsim_report::chart::{Axis, Chart};
//!
//! let chart = Chart::new("Latency hiding", Axis::log2("warps"), Axis::linear("cycles"))
//!     .line("simulated", [(4.0, 8300.0), (16.0, 2200.0), (64.0, 1000.0)])
//!     .scatter("measured", [(4.0, 8100.0), (64.0, 980.0)]);
//! assert!(chart.text().contains("o measured"));
//! assert!(chart.svg().starts_with("<svg"));
//! ```

mod axis;
pub(crate) mod svg;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use axis::Scale;
pub use axis::{Axis, short};

/// Lines and points against two axes.
#[derive(Clone, Debug)]
pub struct Chart {
    title: String,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
}

#[derive(Clone, Debug)]
struct Series {
    name: String,
    style: Style,
    points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    Line,
    Scatter,
    Guide,
}

#[derive(Clone, Debug)]
struct Point {
    x: f64,
    y: f64,
    name: Option<String>,
}

impl Chart {
    /// A chart of nothing yet.
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self { title: title.into(), x, y, series: Vec::new() }
    }

    /// Adds points that are joined in the order given.
    pub fn line(self, name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name.into(), Style::Line, points.into_iter().map(unnamed))
    }

    /// Adds points that are not joined.
    pub fn scatter(self, name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name.into(), Style::Scatter, points.into_iter().map(unnamed))
    }

    /// Adds points that are not joined, each with a name that the SVG shows under the pointer.
    pub fn named_scatter(
        self,
        name: impl Into<String>,
        points: impl IntoIterator<Item = (String, f64, f64)>,
    ) -> Self {
        self.with(
            name.into(),
            Style::Scatter,
            points.into_iter().map(|(name, x, y)| Point { x, y, name: Some(name) }),
        )
    }

    /// Adds a line without markers, to compare the data with: a peak, a roof, or `y = x`.
    pub fn guide(self, name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name.into(), Style::Guide, points.into_iter().map(unnamed))
    }

    /// An `<svg>` element, complete enough to be a file.
    pub fn svg(&self) -> String {
        svg::plot(self).into_string()
    }

    /// Lines of text that fit an 80-column terminal.
    pub fn text(&self) -> String {
        text::plot(self)
    }

    fn with(mut self, name: String, style: Style, points: impl Iterator<Item = Point>) -> Self {
        let points = points.filter(|point| self.x.shows(point.x) && self.y.shows(point.y)).collect();
        self.series.push(Series { name, style, points });
        self
    }

    fn scales(&self) -> (Scale, Scale) {
        let points = || self.series.iter().flat_map(|series| &series.points);
        (self.x.fit(points().map(|point| point.x)), self.y.fit(points().map(|point| point.y)))
    }
}

fn unnamed((x, y): (f64, f64)) -> Point {
    Point { x, y, name: None }
}

/// Horizontal bars: a group for each category, and in it a bar for each series.
#[derive(Clone, Debug)]
pub struct BarChart {
    title: String,
    axis: Axis,
    categories: Vec<String>,
    series: Vec<(String, Vec<f64>)>,
}

impl BarChart {
    /// A chart of no series yet, whose values lie along `axis`.
    pub fn new(
        title: impl Into<String>,
        axis: Axis,
        categories: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let categories = categories.into_iter().map(Into::into).collect();
        Self { title: title.into(), axis, categories, series: Vec::new() }
    }

    /// Adds a value for each category, in order. NaN stands for a missing one.
    pub fn series(mut self, name: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        self.series.push((name.into(), values.into_iter().take(self.categories.len()).collect()));
        self
    }

    /// An `<svg>` element, complete enough to be a file.
    pub fn svg(&self) -> String {
        svg::bars(self).into_string()
    }

    /// Lines of text, each bar followed by its value.
    pub fn text(&self) -> String {
        text::bars(self)
    }

    /// A scale on which the least bar still has a length.
    fn scale(&self) -> Scale {
        let values =
            self.series.iter().flat_map(|(_, values)| values).filter(|value| self.axis.shows(**value));
        self.axis.fit(
            values.flat_map(|&value| [value, value * 0.9]).chain([0.0]).filter(|end| self.axis.shows(*end)),
        )
    }

    fn value(&self, series: usize, category: usize) -> Option<f64> {
        self.series[series].1.get(category).copied().filter(|value| self.axis.shows(*value))
    }
}

/// A chart of either kind.
#[derive(Clone, Debug)]
pub enum Drawing {
    /// Against two axes.
    Lines(Chart),
    /// By category.
    Bars(BarChart),
}

impl Drawing {
    /// An `<svg>` element, complete enough to be a file.
    pub fn svg(&self) -> String {
        match self {
            Self::Lines(chart) => chart.svg(),
            Self::Bars(chart) => chart.svg(),
        }
    }

    /// Lines of text.
    pub fn text(&self) -> String {
        match self {
            Self::Lines(chart) => chart.text(),
            Self::Bars(chart) => chart.text(),
        }
    }
}
