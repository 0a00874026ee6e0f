use super::{Axis, BarChart, Chart, short};

#[test]
fn a_plot_as_text() {
    let chart = Chart::new("Latency hiding", Axis::log2("warps"), Axis::linear("cycles"))
        .line("simulated", [(4.0, 8300.0), (16.0, 2200.0), (64.0, 1000.0)])
        .scatter("measured", [(4.0, 7100.0), (64.0, 980.0)])
        .guide("floor", [(4.0, 500.0), (64.0, 500.0)]);
    insta::assert_snapshot!(chart.text());
}

#[test]
fn bars_as_text() {
    let chart = BarChart::new("Speed-up", Axis::linear("times"), ["scan", "transpose"])
        .series("a100", [1.0, 2.5])
        .series("h100", [f64::NAN, 4.0]);
    insta::assert_snapshot!(chart.text());
}

#[test]
fn numbers_are_short() {
    let numbers = [0.0, 0.03125, 1.5, 100.0, 4096.0, 65536.0, -2.1e9].map(short);
    assert_eq!(numbers, ["0", "0.0312", "1.5", "100", "4096", "65.5k", "-2.1G"]);
}

#[test]
fn ticks_of_a_narrow_range_differ() {
    let scale = Axis::tight("").fit([100_010.0, 100_040.0].into_iter());
    assert_eq!(scale.ticks[..2].iter().map(|(_, label)| label).collect::<Vec<_>>(), ["100.01k", "100.015k"]);
}

#[test]
fn names_stay_text() {
    let name = "<script>\"&";
    let plot = Chart::new(name, Axis::linear(name), Axis::log(name)).line(name, [(0.0, 1.0)]);
    let bars = BarChart::new(name, Axis::linear(name), [name]).series(name, [1.0]).series(name, [2.0]);
    for svg in [plot.svg(), bars.svg()] {
        assert!(!svg.contains("<script") && svg.contains("&lt;script&gt;&quot;&amp;"));
    }
}

#[test]
fn any_values_can_be_drawn() {
    let odd = [0.0, -1.0, 1.0, 5e-324, 1e-290, 1e299, -1e299, f64::MAX, f64::NAN, f64::INFINITY];
    for axis in [Axis::linear(""), Axis::tight(""), Axis::log(""), Axis::log2("")] {
        for (a, b) in odd.into_iter().flat_map(|a| odd.map(|b| (a, b))) {
            let plot = Chart::new("", axis.clone(), axis.clone()).line("", [(a, a), (b, b)]);
            let bars = BarChart::new("", axis.clone(), ["", ""]).series("", [a, b]);
            let drawn = [plot.svg(), plot.text(), bars.svg(), bars.text()].concat();
            assert!(!drawn.contains("NaN") && !drawn.contains("inf"), "{a} {b} {axis:?}");
        }
    }
}
