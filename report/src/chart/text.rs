//! Charts drawn with characters.

use super::{BarChart, Chart, Scale, Style, short};

const COLUMNS: usize = 64;
const ROWS: usize = 17;
const BAR_COLUMNS: f64 = 40.0;
const MARKERS: [char; 10] = ['*', 'o', '+', 'x', '#', '%', '=', '^', '$', '&'];
/// Where points of different series fall on one character.
const OVERLAP: char = '@';
const FILLS: [char; 6] = ['█', '░', '▓', '=', '#', '▒'];

pub(super) fn plot(chart: &Chart) -> String {
    let (x, y) = chart.scales();
    let mut cells = [[' '; COLUMNS]; ROWS];
    let mut keys = Vec::new();
    let mut markers = MARKERS.into_iter().cycle();
    for series in &chart.series {
        let points: Vec<_> =
            series.points.iter().map(|point| (x.position(point.x), y.position(point.y))).collect();
        let marker = if series.style == Style::Guide { None } else { markers.next() };
        if series.style != Style::Scatter {
            points
                .windows(2)
                .for_each(|ends| join(&mut cells, ends[0], ends[1], marker.map_or('-', |_| '·')));
        }
        if let Some(marker) = marker {
            for &point in &points {
                let cell = cell(&mut cells, point);
                *cell = if matches!(*cell, ' ' | '·' | '-') || *cell == marker { marker } else { OVERLAP };
            }
        }
        keys.push(format!("{} {}", marker.unwrap_or('-'), series.name));
    }
    if cells.as_flattened().contains(&OVERLAP) {
        keys.push(format!("{OVERLAP} several"));
    }

    let margin = y.ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0) + 2;
    let mut lines = vec![chart.title.clone(), format!("  {}", chart.y.caption())];
    for (row, cells) in cells.iter().enumerate().rev() {
        let tick = y.ticks.iter().find(|(value, _)| nearest(y.position(*value), ROWS) == row);
        let (label, edge) = tick.map_or(("", '│'), |(_, label)| (label, '┤'));
        lines.push(format!("{label:>margin$} {edge}{}", String::from_iter(cells)));
    }
    lines.extend(horizontal_axis(&x, margin));
    lines.push(format!("{:margin$}  {:^COLUMNS$}", "", chart.x.caption()));
    lines.extend(legend(&keys));
    finish(&lines)
}

fn nearest(position: f64, cells: usize) -> usize {
    (position * (cells - 1) as f64).round() as usize
}

fn cell(cells: &mut [[char; COLUMNS]; ROWS], (x, y): (f64, f64)) -> &mut char {
    &mut cells[nearest(y, ROWS)][nearest(x, COLUMNS)]
}

fn join(cells: &mut [[char; COLUMNS]; ROWS], from: (f64, f64), to: (f64, f64), ink: char) {
    let steps = nearest((to.0 - from.0).abs(), COLUMNS).max(nearest((to.1 - from.1).abs(), ROWS)).max(1);
    for along in (0..=steps).map(|step| step as f64 / steps as f64) {
        let cell = cell(cells, (from.0 + (to.0 - from.0) * along, from.1 + (to.1 - from.1) * along));
        if *cell == ' ' {
            *cell = ink;
        }
    }
}

/// The rule, then its labels, on as many lines as keep them apart.
fn horizontal_axis(scale: &Scale, margin: usize) -> Vec<String> {
    let mut rule = ['─'; COLUMNS];
    let mut lines: Vec<String> = Vec::new();
    for (value, label) in &scale.ticks {
        let column = nearest(scale.position(*value), COLUMNS);
        rule[column] = '┬';
        let start = (margin + 2 + column).saturating_sub(label.chars().count() / 2);
        match lines.iter_mut().find(|line| line.chars().count() < start) {
            Some(line) => *line = format!("{line:start$}{label}"),
            None => lines.push(format!("{:start$}{label}", "")),
        }
    }
    lines.insert(0, format!("{:margin$} └{}", "", String::from_iter(rule)));
    lines
}

pub(super) fn bars(chart: &BarChart) -> String {
    let scale = chart.scale();
    let margin = chart.categories.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let fills = || FILLS.into_iter().cycle().zip(&chart.series);
    let mut lines = vec![chart.title.clone(), format!("  {:margin$}  {}", "", chart.axis.caption())];
    for (row, category) in chart.categories.iter().enumerate() {
        for (index, (fill, _)) in fills().enumerate() {
            let bar = chart.value(index, row).map_or(" -".to_owned(), |value| {
                let [zero, end] =
                    [0.0, value].map(|value| (scale.position(value) * BAR_COLUMNS).round() as usize);
                format!(
                    "{}{} {}",
                    " ".repeat(zero.min(end)),
                    fill.to_string().repeat(zero.abs_diff(end)),
                    short(value)
                )
            });
            lines.push(format!("  {:>margin$} │{bar}", if index == 0 { category } else { "" }));
        }
    }
    if chart.series.len() > 1 {
        lines.extend(legend(&fills().map(|(fill, (name, _))| format!("{fill} {name}")).collect::<Vec<_>>()));
    }
    finish(&lines)
}

fn legend(keys: &[String]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for key in keys {
        match lines.last_mut().filter(|line| line.chars().count() + key.chars().count() < COLUMNS + 10) {
            Some(line) => *line += &format!("    {key}"),
            None => lines.push(format!("  {key}")),
        }
    }
    lines
}

fn finish(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}
