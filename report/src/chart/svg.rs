//! Charts as SVG. Every mark has a class to style it by and a title to hover over.

use maud::{Markup, PreEscaped, Render, html};

use super::{BarChart, Chart, Point, Scale, Series, Style, short};

const WIDTH: f64 = 680.0;
const TOP: f64 = 40.0;
const RIGHT: f64 = WIDTH - 28.0;
const PLOT_HEIGHT: f64 = 280.0;
const ROW: f64 = 20.0;
/// About the width of a character, for leaving room.
const CHARACTER: f64 = 6.8;
const COLOURS: usize = 7;
/// A line with more points than this has a marker on only some.
const MOST_MARKERS: usize = 40;
const MARKERS: [&str; 6] = [
    "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "m-4-4h8v8h-8z",
    "m0-5l5 9h-10z",
    "m0-5l5 5l-5 5l-5-5z",
    "m0 5l5-9h-10z",
    "m-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
];
const DASHES: [&str; 5] = ["none", "7 4", "2 3", "10 3 2 3", "14 5"];
const HATCHES: [&str; 6] = ["", "M0 6L6 0", "M3 0v6", "M0 0L6 6", "M0 3h6", "M0 6L6 0M0 0L6 6"];

/// A coordinate, written to a tenth of a pixel.
#[derive(Clone, Copy)]
pub(crate) struct Pixels(pub f64);

impl std::fmt::Display for Pixels {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        ((self.0 * 10.0).round() / 10.0).fmt(formatter)
    }
}

impl Render for Pixels {
    fn render_to(&self, buffer: &mut String) {
        buffer.push_str(&self.to_string());
    }
}

pub(super) fn plot(chart: &Chart) -> Markup {
    let (x, y) = chart.scales();
    let (left, bottom) = (40.0 + widest(y.ticks.iter().map(|(_, label)| label)), TOP + PLOT_HEIGHT);
    let height_of = |value| bottom - y.position(value) * PLOT_HEIGHT;
    let place = |point: &Point| (left + x.position(point.x) * (RIGHT - left), height_of(point.y));
    let (axis, below) = horizontal_axis(&x, &chart.x.caption(), left, bottom);
    let keys = looks(chart).map(|(look, series)| {
        let stroke = look.stroke(series, &[(0.0, 0.0), (26.0, 0.0)]);
        (
            series.name.as_str(),
            html! { g class=(look.class(series)) { (stroke) (look.marker(series, (13.0, 0.0))) } },
        )
    });
    let (legend, height) = legend(keys, left, below);
    let body = html! {
        @for (value, label) in &y.ticks {
            path.grid d={ "M" (Pixels(left)) " " (Pixels(height_of(*value))) "H" (RIGHT) } {}
            text.tick x=(Pixels(left - 8.0)) y=(Pixels(height_of(*value) + 4.0)) text-anchor="end" { (label) }
        }
        text transform={ "translate(16 " (TOP + PLOT_HEIGHT / 2.0) ")rotate(-90)" } text-anchor="middle" {
            (chart.y.caption())
        }
        (axis)
        @for (look, series) in looks(chart) {
            g class=(look.class(series)) {
                (look.stroke(series, &series.points.iter().map(place).collect::<Vec<_>>()))
                @for point in marked(series) {
                    g { title { (tooltip(chart, series, point)) } (look.marker(series, place(point))) }
                }
            }
        }
        (legend)
    };
    document(&chart.title, height, body)
}

fn marked(series: &Series) -> impl Iterator<Item = &Point> {
    let count = series.points.len();
    let stride = if series.style == Style::Line && count > MOST_MARKERS { count / 8 } else { 1 };
    series.points.iter().step_by(stride).filter(|_| series.style != Style::Guide)
}

fn tooltip(chart: &Chart, series: &Series, point: &Point) -> String {
    let name = point.name.as_ref().unwrap_or(&series.name);
    let (x, y) = (short(point.x), short(point.y));
    format!("{name}: {} {x}, {} {y}", chart.x.label, chart.y.label)
}

/// How the series with this index is told from the others.
#[derive(Clone, Copy)]
struct Look(usize);

/// Guides are counted apart, so that they do not change the look of the data.
fn looks(chart: &Chart) -> impl Iterator<Item = (Look, &Series)> {
    chart.series.iter().scan([0, 0], |counts, series| {
        let count = &mut counts[usize::from(series.style == Style::Guide)];
        *count += 1;
        Some((Look(*count - 1), series))
    })
}

impl Look {
    fn colour(self) -> String {
        format!("series-{}", self.0 % COLOURS)
    }

    fn class(self, series: &Series) -> String {
        if series.style == Style::Guide { "guide".to_owned() } else { self.colour() }
    }

    fn stroke(self, series: &Series, points: &[(f64, f64)]) -> Markup {
        html! {
            @if series.style != Style::Scatter {
                polyline.line stroke-dasharray=(DASHES[self.0 % DASHES.len()])
                    points={ @for (x, y) in points { (Pixels(*x)) "," (Pixels(*y)) " " } } {}
            }
        }
    }

    fn marker(self, series: &Series, (x, y): (f64, f64)) -> Markup {
        let hollow = (self.0 + self.0 / MARKERS.len()) % 2 == 1;
        html! {
            @if series.style != Style::Guide {
                path.marker.hollow[hollow] d={ "M" (Pixels(x)) " " (Pixels(y)) (MARKERS[self.0 % MARKERS.len()]) } {}
            }
        }
    }

    fn bar(self, x: f64, y: f64, width: f64) -> Markup {
        let outline = format!("M{} {}h{}v14H{0}z", Pixels(x), Pixels(y - 7.0), Pixels(width));
        html! {
            path class={ "bar " (self.colour()) } d=(outline) {}
            path fill={ "url(#hatch-" (self.0 % HATCHES.len()) ")" } d=(outline) {}
        }
    }
}

pub(super) fn bars(chart: &BarChart) -> Markup {
    let scale = chart.scale();
    let left = 24.0 + widest(chart.categories.iter()).min(WIDTH / 2.0);
    let x_of = |value| left + scale.position(value) * (RIGHT - left);
    let group = chart.series.len() as f64 * 16.0 + 8.0;
    let bottom = TOP + group * chart.categories.len() as f64;
    let (axis, below) = horizontal_axis(&scale, &chart.axis.caption(), left, bottom);
    let keys =
        chart.series.iter().enumerate().map(|(index, (name, _))| (&**name, Look(index).bar(0.0, 0.0, 26.0)));
    let (legend, height) = legend(keys.filter(|_| chart.series.len() > 1), left, below);
    let body = html! {
        @for (index, hatch) in HATCHES.iter().enumerate() {
            pattern id={ "hatch-" (index) } width="6" height="6" patternUnits="userSpaceOnUse" { path.hatch d=(hatch) {} }
        }
        (axis)
        @for (row, category) in chart.categories.iter().enumerate() {
            @let top = TOP + group * row as f64;
            text x=(Pixels(left - 8.0)) y=(Pixels(top + group / 2.0 + 4.0)) text-anchor="end" { (category) }
            @for (index, (name, _)) in chart.series.iter().enumerate() {
                @if let Some(value) = chart.value(index, row) {
                    @let (y, zero, end) = (top + 12.0 + 16.0 * index as f64, x_of(0.0), x_of(value));
                    g {
                        title { (category) ", " (name) ": " (short(value)) }
                        (Look(index).bar(zero, y, end - zero))
                        text.tick x=(Pixels(end.max(zero) + 4.0)) y=(Pixels(y + 4.0)) { (short(value)) }
                    }
                }
            }
        }
        (legend)
    };
    document(&chart.title, height, body)
}

/// The grid, ticks and caption of an axis along `bottom`, and the height at which they end.
fn horizontal_axis(scale: &Scale, caption: &str, left: f64, bottom: f64) -> (Markup, f64) {
    let widest = widest(scale.ticks.iter().map(|(_, label)| label));
    let slanted = widest * scale.ticks.len() as f64 > RIGHT - left;
    let below = bottom + 36.0 + if slanted { widest * 0.6 } else { 0.0 };
    let axis = html! {
        @for (value, label) in &scale.ticks {
            @let x = Pixels(left + scale.position(*value) * (RIGHT - left));
            path.grid d={ "M" (x) " " (TOP) "V" (Pixels(bottom)) } {}
            text.tick text-anchor=(if slanted { "end" } else { "middle" })
                transform={ "translate(" (x) " " (Pixels(bottom + 17.0)) ")" @if slanted { "rotate(-35)" } } { (label) }
        }
        text x=(Pixels((left + RIGHT) / 2.0)) y=(Pixels(below)) text-anchor="middle" { (caption) }
    };
    (axis, below)
}

/// Keys in rows under `top`, and the height at which they end.
fn legend<'a>(keys: impl Iterator<Item = (&'a str, Markup)>, left: f64, top: f64) -> (Markup, f64) {
    let (mut x, mut y) = (WIDTH, top);
    let mut placed = Vec::new();
    for (name, key) in keys {
        let width = 52.0 + name.chars().count() as f64 * CHARACTER;
        if x + width > WIDTH {
            (x, y) = (left, y + ROW);
        }
        placed.push(html! {
            g transform={ "translate(" (Pixels(x)) " " (Pixels(y)) ")" } { (key) text x="32" y="4" { (name) } }
        });
        x += width;
    }
    (html! { g.legend { @for key in placed { (key) } } }, y + 14.0)
}

fn widest<'a>(labels: impl Iterator<Item = &'a String>) -> f64 {
    labels.map(|label| label.chars().count()).max().unwrap_or(0) as f64 * CHARACTER
}

fn document(title: &str, height: f64, body: Markup) -> Markup {
    // A bar that reaches the end of its axis has its value after it.
    let width = WIDTH + 16.0;
    html! {
        svg.chart xmlns="http://www.w3.org/2000/svg" role="img" aria-label=(title) width=(width)
            height=(Pixels(height)) viewBox={ "0 0 " (width) " " (Pixels(height)) } {
            style { (PreEscaped(include_str!("chart.css"))) }
            rect.paper width="100%" height="100%" {}
            text.title x="10" y="22" { (title) }
            (body)
        }
    }
}
