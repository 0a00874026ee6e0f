//! One simulation of a sweep, and what a path can change in it.

use std::collections::BTreeSet;
use std::path::Path;

use isa::Dim3;
use job::{Launch, Parameters, Role};

use super::pipeline::{self, Pipeline};
use super::{Choice, Invocation};
use crate::{Config, Error, Options, Plan, Result, load_config};

/// The paths that are `run`'s flags.
const FLAGS: [&str; 8] =
    ["grid", "block", "cluster", "shared_bytes", "kernel", "source", "max_registers", "assembler"];

/// A job on a GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Point {
    /// What to run.
    pub plan: Plan,
    /// The GPU.
    pub config: Config,
    /// How to simulate. The sweep decides on the threads.
    pub options: Options,
    pub(crate) kind: Kind,
}

/// What is done with a point's plan.
#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// Its job is run.
    Job,
    /// Its job is run for each of several chunks, between copies.
    Pipeline(Pipeline),
    /// Its source is a whole program.
    Program(Invocation),
}

impl Point {
    /// A built-in workload or a workload file on a preset or a `config.ron`, changed by `choices`.
    pub fn workload(name: impl AsRef<Path>, config: impl AsRef<Path>, choices: &[Choice]) -> Result<Self> {
        let plan = |parameters: &Parameters| Plan::workload(&name, parameters);
        Self::new(plan, load_config(config)?, Options::default(), choices)
    }

    /// Applies `choices` to a config, to options, and to what `plan` makes of the parameters among them.
    ///
    /// A path is the first of these that fits: a setting; `param.NAME` or the bare name of one of the job's
    /// parameters; `define.NAME`; `grid`, `block`, `cluster`, `shared_bytes`, `kernel`, `source`, `max_registers` or `assembler`;
    /// `chunks`, `streams`, `copy_in` or `copy_out`.
    pub fn new(
        plan: impl Fn(&Parameters) -> Result<Plan>,
        config: Config,
        options: Options,
        choices: &[Choice],
    ) -> Result<Self> {
        Self::of_kind(Kind::Job, plan, config, options, choices)
    }

    pub(crate) fn of_kind(
        kind: Kind,
        plan: impl Fn(&Parameters) -> Result<Plan>,
        mut config: Config,
        options: Options,
        choices: &[Choice],
    ) -> Result<Self> {
        let settings = config.settings();
        let is_setting = |path: &str| {
            path.starts_with(Config::POLICY_PREFIX) || settings.iter().any(|(known, _)| known == path)
        };
        let (of_gpu, mut rest): (Vec<_>, Vec<_>) =
            choices.iter().partition(|choice| is_setting(&choice.path));
        of_gpu.iter().try_for_each(|choice| config.set(&choice.path, &choice.value)).map_err(Error::new)?;
        config.check().and_then(|()| options.policies.check(&config)).map_err(Error::new)?;

        let mut parameters = Parameters::new();
        take_parameters(&mut rest, &mut parameters, |path| path.starts_with("param."))?;
        if let (Kind::Program(_), Some(name)) = (&kind, parameters.keys().next()) {
            return Err(Error::new(format!(
                "param.{name}: a program has no parameters; vary `args` or define.NAME"
            )));
        }
        let mut point = Self { plan: plan(&parameters)?, config, options, kind };
        if take_parameters(&mut rest, &mut parameters, |path| point.plan.job.parameters.contains_key(path))? {
            point.plan = plan(&parameters)?;
        }
        rest.iter().try_for_each(|choice| point.apply(choice))?;
        Ok(point)
    }

    fn apply(&mut self, Choice { path, value }: &Choice) -> Result<()> {
        let blame = |problem: &dyn std::fmt::Display| Error::new(format!("{path}={value}: {problem}"));
        match (&mut self.kind, path.as_str()) {
            (Kind::Program(invocation), "args") => {
                invocation.arguments.extend(value.split_whitespace().map(Into::into));
                return Ok(());
            }
            (Kind::Program(_), other)
                if !["max_registers", "assembler"].contains(&other) && !other.starts_with("define.") =>
            {
                return Err(self.unknown(path, value));
            }
            (kind, _) if pipeline::PATHS.contains(&path.as_str()) => {
                let mut pipeline =
                    if let Kind::Pipeline(known) = kind { known.clone() } else { Pipeline::default() };
                pipeline.set(path, value).map_err(|problem| blame(&problem))?;
                *kind = Kind::Pipeline(pipeline);
                return Ok(());
            }
            _ => {}
        }
        let shape = || parse_shape(value, &self.plan.job.parameters).map_err(|error| blame(&error));
        match path.as_str() {
            "grid" => shape().map(|grid| self.change_launches(|launch| launch.grid = grid))?,
            "block" => shape().map(|block| self.change_launches(|launch| launch.block = block))?,
            "cluster" => shape().map(|size| self.change_launches(|launch| launch.cluster = Some(size)))?,
            "shared_bytes" => {
                let bytes = value.parse().map_err(|_| blame(&"expected a number of bytes"))?;
                self.change_launches(|launch| launch.shared_bytes = bytes);
            }
            "kernel" => self.change_launches(|launch| launch.kernel = Some(value.clone())),
            "source" => self.plan.source = Some(value.into()),
            "max_registers" => {
                let registers = value.parse().ok().filter(|registers| (1..=255).contains(registers));
                self.options.max_registers = Some(registers.ok_or_else(|| blame(&"expected 1 to 255"))?);
            }
            "assembler" => {
                self.options.assembler = value.parse().map_err(|_| blame(&"expected builtin or ptxas"))?;
            }
            _ => {
                let name = path.strip_prefix("define.").ok_or_else(|| self.unknown(path, value))?;
                self.plan.defines.retain(|define| define.split('=').next() != Some(name));
                self.plan.defines.push(format!("{name}={value}"));
            }
        }
        Ok(())
    }

    fn change_launches(&mut self, change: impl Fn(&mut Launch)) {
        self.plan.job.launches.iter_mut().filter(|launch| launch.role != Role::Helper).for_each(change);
    }

    fn unknown(&self, path: &str, value: &str) -> Error {
        let others: BTreeSet<_> = self.plan.job.parameters.keys().map(String::as_str).chain(FLAGS).collect();
        let as_setting = self.config.clone().set(path, value).err().map(|error| error.message);
        let others = match self.kind {
            Kind::Program(_) => "args, assembler, max_registers".to_owned(),
            _ => Vec::from_iter(others).join(", ") + ", param.NAME",
        };
        Error::new(format!(
            "{}\n  besides a setting, a path can be {others} or define.NAME",
            as_setting.unwrap_or_default(),
        ))
    }
}

/// Moves the choices whose paths are parameters into `parameters`, and says whether there were any.
fn take_parameters(
    choices: &mut Vec<&Choice>,
    parameters: &mut Parameters,
    is_parameter: impl Fn(&str) -> bool,
) -> Result<bool> {
    let taken: Vec<_> = choices.extract_if(.., |choice| is_parameter(&choice.path)).collect();
    for Choice { path, value } in &taken {
        let text = format!("{}={value}", path.strip_prefix("param.").unwrap_or(path));
        parameters.extend([job::parse_parameter(&text).map_err(|error| error.at(&text))?]);
    }
    Ok(!taken.is_empty())
}

/// Commas part an axis's values, so a shape is `16x8` or `[n / 16, 8]`.
fn parse_shape(text: &str, parameters: &Parameters) -> job::Result<Dim3> {
    job::parse_dim3(
        text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text),
        parameters,
    )
}
