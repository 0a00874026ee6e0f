//! From a lab's simulations to the numbers on its plots.

use super::file::{Curve, Plot, Scale};
use super::{DEFAULT_CONFIG, Lab, Layout, Place, Spot, blame};
use crate::sweep::{Figures, Kind, Point};
use crate::validation::{Suite, with_simulated_launch_cost};
use crate::{Error, Result, load_config};

/// What a lab found.
pub(crate) struct Findings<'a> {
    pub(super) lab: &'a Lab,
    pub(super) plots: Vec<Plotted<'a>>,
}

/// A plot with its numbers.
pub(super) struct Plotted<'a> {
    pub(super) plot: &'a Plot,
    pub(super) steps: &'a [String],
    /// Where each step lies. Bars need none.
    pub(super) x: Vec<f64>,
    /// For each curve, a value at each step.
    pub(super) values: Vec<Vec<Value>>,
}

/// A number from the simulator and, if there is one, from the real card.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub(super) simulated: f64,
    pub(super) measured: Option<f64>,
}

/// What formulas can name for one simulation, apart from its parameters.
struct Run<'a> {
    point: &'a Point,
    /// The GPU's numeric settings.
    settings: Figures,
    /// The same with the counters.
    simulated: Figures,
    /// The same with the real card's time.
    measured: Option<Figures>,
}

impl<'a> Findings<'a> {
    /// `figures` has an entry for each of the lab's runs.
    pub(crate) fn new(lab: &'a Lab, figures: Vec<Figures>) -> Result<Self> {
        let (card, suite) = (load_config(DEFAULT_CONFIG)?, Suite::stored(DEFAULT_CONFIG)?);
        let run = |(point, figures): (&'a Point, Figures)| {
            let is_as_measured =
                point.config == card && point.plan.source.is_none() && point.options.max_registers.is_none();
            let measurement = (is_as_measured && matches!(point.kind, Kind::Job))
                .then(|| suite.find_plan(&point.plan))
                .flatten();
            let time = measurement.map(|measurement| with_simulated_launch_cost(measurement, &card));
            Ok(Run::new(point, figures, time.transpose()?))
        };
        let runs = lab.runs.iter().zip(figures).map(run).collect::<Result<Vec<_>>>()?;
        let evaluator = Evaluator { definitions: &lab.file.definitions, runs: &runs };
        let plots = lab.file.plots.iter().zip(&lab.plots);
        let plots = plots.map(|(plot, layout)| {
            evaluator.plot(plot, layout).map_err(|error| blame(error, &lab.path, plot))
        });
        Ok(Self { lab, plots: plots.collect::<Result<_>>()? })
    }

    /// The answer to the lab's question.
    pub(super) fn answer(&self) -> Option<Value> {
        let at = |Place { plot, curve, step }| self.plots[plot].values[curve][step];
        let one = Value { simulated: 1.0, measured: Some(1.0) };
        let (of, over) = self.lab.answer.map(|(of, over)| (at(of), over.map_or(one, at)))?;
        let measured = of.measured.zip(over.measured).map(|(of, over)| of / over);
        Some(Value { simulated: of.simulated / over.simulated, measured })
    }
}

impl<'a> Run<'a> {
    fn new(point: &'a Point, mut simulated: Figures, measured_us: Option<f64>) -> Self {
        let numeric = |(path, value): (String, String)| Some((path, value.parse().ok()?));
        let settings: Figures = point.config.settings().into_iter().filter_map(numeric).collect();
        simulated.extend(settings.clone());
        let measured = measured_us.map(|time| {
            let times =
                [("time_us".to_owned(), time), ("cycles".to_owned(), time * point.config.sm_clock_mhz)];
            settings.clone().into_iter().chain(times).collect()
        });
        Self { point, settings, simulated, measured }
    }
}

struct Evaluator<'a> {
    definitions: &'a [(String, String)],
    runs: &'a [Run<'a>],
}

impl Evaluator<'_> {
    fn plot<'a>(&self, plot: &'a Plot, layout: &'a Layout) -> Result<Plotted<'a>> {
        let x = |(step, spot): (&String, &Spot)| match &plot.x.formula {
            Some(formula) => self.simulated(formula, spot),
            None => step.parse().map_err(|_| {
                Error::new(format!("`{step}` is not a number: give x `scale: Bars` or a `formula`"))
            }),
        };
        let places = layout.steps.iter().zip(&layout.curves[0]).filter(|_| plot.x.scale != Scale::Bars);
        let curve = |(curve, spots): (&Curve, &Vec<Spot>)| {
            let formula = curve.formula.as_deref().or(plot.y.formula.as_deref()).unwrap_or("time_us");
            spots.iter().map(|spot| self.value(formula, spot)).collect()
        };
        let values = plot.curves.iter().zip(&layout.curves).map(curve).collect::<Result<_>>()?;
        Ok(Plotted { plot, steps: &layout.steps, x: places.map(x).collect::<Result<_>>()?, values })
    }

    fn value(&self, formula: &str, spot: &Spot) -> Result<Value> {
        let run = &self.runs[spot.run];
        // The card has nothing to add to a formula that needs no run, and no answer to one that needs a counter.
        let needs_run = self.if_known(formula, spot, &run.settings).is_none();
        let measured =
            run.measured.as_ref().filter(|_| needs_run).and_then(|known| self.if_known(formula, spot, known));
        Ok(Value { simulated: self.simulated(formula, spot)?, measured })
    }

    /// A definition that cannot be worked out is an error here.
    fn simulated(&self, formula: &str, spot: &Spot) -> Result<f64> {
        let run = &self.runs[spot.run];
        let mut known = run.simulated.clone();
        let evaluate = |text: &str, known: &Figures| {
            job::formula(text, &run.point.plan.job.parameters, known)
                .map_err(|error| error.at(format_args!("`{text}`")))
        };
        for (name, text) in self.definitions_at(spot) {
            known.insert(name.to_owned(), evaluate(text, &known)?);
        }
        Ok(evaluate(formula, &known)?)
    }

    /// Here it only matters if the formula uses it.
    fn if_known(&self, formula: &str, spot: &Spot, known: &Figures) -> Option<f64> {
        let (parameters, mut known) = (&self.runs[spot.run].point.plan.job.parameters, known.clone());
        for (name, text) in self.definitions_at(spot) {
            let value = job::formula(text, parameters, &known).ok();
            known.extend(value.map(|value| (name.to_owned(), value)));
        }
        job::formula(formula, parameters, &known).ok()
    }

    fn definitions_at<'a>(&'a self, spot: &'a Spot) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.definitions.iter().map(|(name, text)| {
            let chosen = spot.definitions.iter().find(|choice| choice.path == *name);
            (name.as_str(), chosen.map_or(text, |choice| &choice.value).as_str())
        })
    }
}
