//! Works a workload's sizes out and unrolls its repeats, which gives a [`Job`].

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::syntax::{Claim, Document, File, Fill, Map, Step, Text};
use crate::buffer::{Contents, Context};
use crate::error::refuse;
use crate::generate::Generator;
use crate::tensor_map::{Declaration, element_named};
use crate::{
    Argument, Buffer, BufferId, BufferMap, Cache, Check, CounterBound, Element, Error, Expected, Job, Launch,
    Layout, Parameters, Result, Role, Value, expression, parse_dim3, suggestion,
};

const MOST_LAUNCHES: usize = 100_000;
const MOST_ARGUMENTS: usize = 4_000_000;

pub(super) struct Resolver<'a> {
    document: &'a Document<'a>,
    job: Job,
    buffer_ids: HashMap<String, BufferId>,
    /// Each tensor map, with the buffer that holds it in global memory.
    maps: BTreeMap<String, (BufferMap, BufferId)>,
    /// How many steps and arguments have been unrolled.
    steps: usize,
    arguments: usize,
}

impl<'a> Resolver<'a> {
    /// Each parameter may use those before it, so that it follows when one of them is overridden.
    pub(super) fn parameters(document: &Document, file: &File, overrides: &Parameters) -> Result<Parameters> {
        let mut parameters = Parameters::new();
        for &(key, value) in &file.parameters.0 {
            let name = new_name(document, key, |name| parameters.contains_key(name))?;
            let value = match overrides.get(&name) {
                Some(&value) => value,
                None => document.read(value, |text| expression::parameter(text, &parameters))?,
            };
            parameters.insert(name, value);
        }
        if let Some(unknown) = overrides.keys().find(|name| !parameters.contains_key(*name)) {
            let hint = suggestion(unknown, parameters.keys().map(String::as_str));
            return Err(Error::in_file(document.path, format!("`{unknown}` is not a parameter; {hint}")));
        }
        Ok(parameters)
    }

    pub(super) fn job(document: &'a Document<'a>, file: &File, overrides: &Parameters) -> Result<Job> {
        let job = Job { parameters: Self::parameters(document, file, overrides)?, ..Job::default() };
        let mut resolver =
            Self { document, job, buffer_ids: HashMap::new(), maps: BTreeMap::new(), steps: 0, arguments: 0 };
        resolver.job.source = resolver.context().folder.join(&file.source);
        for &(key, value) in &file.defines.0 {
            let name = new_name(document, key, |_| false)?;
            let value = document.read(value, |text| expression::integer(text, &resolver.job.parameters))?;
            resolver.job.defines.push(format!("{name}={value}"));
        }
        file.buffers.0.iter().try_for_each(|&(key, value)| resolver.add_buffer(key, value))?;
        file.tensor_maps.0.iter().try_for_each(|(key, map)| resolver.add_map(key, map))?;
        // References run before the kernels under test, which therefore cannot change what is expected of them.
        let references = file.checks.iter().filter_map(|check| check.reference.as_ref());
        file.setup
            .iter()
            .chain(references)
            .try_for_each(|step| resolver.add_step(step, Role::Helper, None))?;
        file.launches.iter().try_for_each(|step| resolver.add_step(step, Role::Timed, None))?;
        if resolver.job.launches_under_test().next().is_none() {
            return Err(Error::in_file(document.path, "`launches` launches nothing"));
        }
        file.checks.iter().try_for_each(|claim| resolver.add_claim(claim))?;
        Ok(resolver.job)
    }

    fn context(&self) -> Context<'_> {
        let folder = self.document.path.parent().unwrap_or(Path::new(""));
        Context { parameters: &self.job.parameters, folder, seed: self.job.buffers.len() as u64 }
    }

    fn count<T: TryFrom<i128>>(&self, value: Option<Text>) -> Result<Option<T>> {
        let read = |value| self.document.read(value, |text| expression::count(text, &self.job.parameters));
        value.map(read).transpose()
    }

    fn buffer_named(&self, name: &str) -> Result<BufferId> {
        self.buffer_ids.get(name).map_or_else(|| self.job.buffer_named(name), |&id| Ok(id))
    }

    fn add_buffer(&mut self, key: Text, value: Text) -> Result<()> {
        let name = new_name(self.document, key, |name| self.buffer_ids.contains_key(name))?;
        let buffer = self.document.read(value, |text| Buffer::parse(&name, text, self.context()))?;
        self.buffer_ids.insert(name, BufferId(self.job.buffers.len()));
        self.job.buffers.push(buffer);
        Ok(())
    }

    fn list<T: TryFrom<i128>>(&self, value: Text) -> Result<Vec<T>> {
        let item = |text: &str| expression::count(text, &self.job.parameters);
        self.document.read(value, |text| expression::split_list(text).into_iter().map(item).collect())
    }

    fn add_map(&mut self, key: Text, map: &Map) -> Result<()> {
        let document = self.document;
        let name = new_name(document, key, |name| {
            self.buffer_ids.contains_key(name) || self.maps.contains_key(name)
        })?;
        let id = document.read(map.buffer, |name| self.buffer_named(name))?;
        let declaration = Declaration {
            element: map.element.map(|name| document.read(name, element_named)).transpose()?,
            offset: self.count(map.offset)?.unwrap_or(0),
            sizes: map.size.map(|list| self.list(list)).transpose()?,
            strides: map.strides.map(|list| self.list(list)).transpose()?,
            box_sizes: self.list(map.box_sizes)?,
            element_strides: map.element_strides.map(|list| self.list(list)).transpose()?,
            swizzle: self.count(map.swizzle)?.unwrap_or(0),
            l2_promotion: self.count(map.l2_promotion)?.unwrap_or(0),
            fills_nan: map.fill == Fill::Nan,
        };
        let map = BufferMap::new(id, &self.job.buffers[id.0], declaration)
            .map_err(|error| document.error(key, format_args!("`{name}`: {error}")))?;
        let layout = Layout::new(Element::U8, vec![isa::TensorMap::BYTES as u64], false)?;
        self.maps.insert(name.clone(), (map.clone(), BufferId(self.job.buffers.len())));
        self.job.buffers.push(Buffer { name, layout, contents: Contents::TensorMap(map) });
        Ok(())
    }

    fn map_address(&self, name: &str) -> Result<Argument> {
        let hint = || suggestion(name, self.maps.keys().map(String::as_str));
        let unknown = || Error::new(format!("`{name}` is not a tensor map; {}", hint()));
        self.maps.get(name).map(|&(_, holder)| Argument::Buffer(holder)).ok_or_else(unknown)
    }

    /// A group's `functional` and `cache` hold for the launches in it.
    fn add_step(&mut self, step: &Step, role: Role, cache: Option<Cache>) -> Result<()> {
        let role = if step.functional && role == Role::Timed { Role::Functional } else { role };
        let cache = step.cache.or(cache);
        let has_kernel =
            step.kernel.or(step.grid).or(step.block).or(step.cluster).or(step.shared_bytes).is_some();
        if !step.launches.is_empty() && (has_kernel || !step.args.is_empty()) {
            return Err(self.step_error(step, "give either a kernel or a group of `launches`, not both"));
        }
        let is_taken = |name: &str| self.job.parameters.contains_key(name);
        let index = step.index.map(|index| new_name(self.document, index, is_taken)).transpose()?;
        let times = self.count::<usize>(step.repeat)?.unwrap_or(1);
        // A group that repeats costs time even if nothing in it runs, so it counts too.
        self.steps = self.steps.saturating_add(times.max(1));
        self.arguments = self.arguments.saturating_add(times.saturating_mul(step.args.len()));
        if self.steps > MOST_LAUNCHES || self.arguments > MOST_ARGUMENTS {
            let limit =
                format!("the limit is {MOST_LAUNCHES} launches and groups, with {MOST_ARGUMENTS} arguments");
            return Err(self.step_error(step, &format!("too many launches: {limit}")));
        }
        for time in 0..times {
            self.job.parameters.extend(index.clone().map(|index| (index, time as i64)));
            if step.launches.is_empty() {
                self.job.launches.push(self.launch(step, role, cache)?);
            }
            step.launches.iter().try_for_each(|inner| self.add_step(inner, role, cache))?;
        }
        if let Some(index) = index {
            self.job.parameters.remove(&index);
        }
        Ok(())
    }

    fn step_error(&self, step: &Step, message: &str) -> Error {
        match step.repeat.or(step.kernel).or(step.grid).or(step.block).or(step.args.first().copied()) {
            Some(value) => self.document.error(value, message),
            None => Error::in_file(self.document.path, message),
        }
    }

    fn launch(&self, step: &Step, role: Role, cache: Option<Cache>) -> Result<Launch> {
        let (Some(grid), Some(block)) = (step.grid, step.block) else {
            return Err(self.step_error(step, "a launch needs a `grid` and a `block`"));
        };
        let (document, parameters) = (self.document, &self.job.parameters);
        let argument = |text: &str| match text {
            _ if let Some(name) = text.strip_prefix('&') => self.map_address(name.trim()),
            _ if let Some((map, _)) = self.maps.get(text) => Ok(Argument::TensorMap(map.clone())),
            _ if Buffer::is_description(text) => {
                refuse!("declare the buffer in `buffers`, and give its name here")
            }
            _ if expression::is_name(text)
                && parameters.contains_key(text)
                && self.buffer_named(text).is_err() =>
            {
                refuse!("a parameter needs a type to be an argument, such as i32:{text}")
            }
            _ if expression::is_name(text) => self.buffer_named(text).map(Argument::Buffer),
            _ => Value::parse(text, parameters).map(Argument::Value),
        };
        let kernel = |name| document.read(name, |name| expression::fill_in(name, parameters));
        let follows_another = self.job.launches.last().is_some_and(|last| last.role != Role::Helper);
        Ok(Launch {
            kernel: step.kernel.map(kernel).transpose()?,
            grid: document.read(grid, |text| parse_dim3(text, parameters))?,
            block: document.read(block, |text| parse_dim3(text, parameters))?,
            cluster: step
                .cluster
                .map(|size| document.read(size, |text| parse_dim3(text, parameters)))
                .transpose()?,
            shared_bytes: self.count(step.shared_bytes)?.unwrap_or(0),
            arguments: step.args.iter().map(|value| document.read(value, argument)).collect::<Result<_>>()?,
            cache: cache.unwrap_or(if follows_another { Cache::Warm } else { Cache::Cold }),
            role,
            place: Some(document.place(step.kernel.unwrap_or(grid))),
        })
    }

    fn add_claim(&mut self, claim: &Claim) -> Result<()> {
        let compares =
            claim.equals.or(claim.at).is_some() || claim.reference.is_some() || !claim.values.is_empty();
        let limit = claim.at_least.or(claim.at_most);
        match (claim.buffer, claim.counter, limit) {
            (Some(buffer), None, None) => self.job.checks.push(self.check(buffer, claim)?),
            (None, Some(counter), Some(_)) if !compares && claim.tolerance == 0.0 => {
                self.job.bounds.push(self.bound(counter, claim)?);
            }
            (buffer, counter, _) => {
                let forms = "a check has a `buffer` with `equals` or `values`, or a `counter` with `at_least` or `at_most`";
                return Err(match buffer.or(counter).or(limit).or(claim.equals) {
                    Some(value) => self.document.error(value, forms),
                    None => Error::in_file(self.document.path, forms),
                });
            }
        }
        Ok(())
    }

    fn bound(&self, counter: Text, claim: &Claim) -> Result<CounterBound> {
        let document = self.document;
        let number = |text: &str| match expression::number(text, Element::F64, &self.job.parameters)?.to_f64()
        {
            limit if limit.is_finite() => Ok(limit),
            limit => refuse!("a limit must be finite, not {limit}"),
        };
        let limit = |value: Option<Text>| value.map(|value| document.read(value, number)).transpose();
        let (at_least, at_most) = (limit(claim.at_least)?, limit(claim.at_most)?);
        if at_least.zip(at_most).is_some_and(|(least, most)| least > most) {
            return Err(document.error(counter, "`at_least` is more than `at_most`"));
        }
        let formula = document.read(counter, |text| Ok(text.to_owned()))?;
        Ok(CounterBound { formula, at_least, at_most, place: document.place(counter) })
    }

    fn check(&self, name: Text, claim: &Claim) -> Result<Check> {
        let document = self.document;
        let buffer = document.read(name, |name| self.buffer_named(name))?;
        let start = self.count(claim.at)?;
        let (expected, start) = match (claim.equals, claim.values.as_slice()) {
            (Some(equals), []) => (document.read(equals, |text| self.expected(text))?, start),
            (None, values @ [_, ..]) => (self.listed(values, buffer)?, start.or(Some(0))),
            _ => return Err(document.error(name, "a check needs either `equals` or `values`")),
        };
        if claim.reference.is_some() && !matches!(expected, Expected::Buffer(_)) {
            return Err(document.error(name, "`equals` must name the buffer that the `reference` fills"));
        }
        Check::new(&self.job.buffers, buffer, start, expected, claim.tolerance)
            .map_err(|error| document.error(name, error))
    }

    fn expected(&self, text: &str) -> Result<Expected> {
        if Buffer::is_description(text) {
            Buffer::parse(text, text, self.context()).map(Expected::Array)
        } else {
            self.buffer_named(text).map(Expected::Buffer)
        }
    }

    fn listed(&self, values: &[Text], buffer: BufferId) -> Result<Expected> {
        let element = self.job.buffers[buffer.0].layout.element;
        let bits = |text: &str| element.encode(expression::number(text, element, &self.job.parameters)?);
        let bits = values.iter().map(|value| self.document.read(value, bits)).collect::<Result<_>>()?;
        Ok(Expected::Array(Buffer {
            name: "values".to_owned(),
            layout: Layout::new(element, vec![values.len() as u64], false)?,
            contents: Contents::Generated(Generator::Cycle(bits)),
        }))
    }
}

fn new_name(document: &Document, key: Text, is_taken: impl Fn(&str) -> bool) -> Result<String> {
    document.read(key, |name| match name {
        _ if !expression::is_name(name) => {
            refuse!("`{name}` is not a name: use letters, digits and underscores")
        }
        _ if is_taken(name) => refuse!("`{name}` is declared twice"),
        _ => Ok(name.to_owned()),
    })
}
