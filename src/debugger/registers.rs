//! Showing registers across the lanes.
//!
//! A register of the PTX lives in a machine register only from where it is set to where it is last read. Outside that
//! stretch, or while a load is still filling it, its value is fetched from the moment at which it was there.

use std::fmt::Write;

use isa::{Kernel, LaneMask, Op, Pc, Register, RegisterFile, Row, Space, WARP_SIZE};

use super::condition::Coordinate;
use super::memory::Format;
use super::replay::Moment;
use super::tape::{Found, Position};
use super::{Debugger, Focus, lane_list};
use crate::{Error, Result};

type Values = [Option<u64>; WARP_SIZE];

/// A 64-bit register that is not kept in a pair has a home for each half.
fn whole_name(name: &str) -> &str {
    name.trim_end_matches(".lo").trim_end_matches(".hi")
}

/// The machine register of each of its words.
fn home(kernel: &Kernel, name: &str, pc: Pc) -> Option<Vec<Register>> {
    let find = |suffix| {
        let mut homes = kernel.register_homes.iter().filter(|home| home.code.contains(&pc));
        homes.find(|home| home.name.strip_prefix(name) == Some(suffix)).map(|home| home.register)
    };
    find("").map(|whole| vec![whole]).or_else(|| Some(vec![find(".lo")?, find(".hi")?]))
}

/// `r4`, `r4:5`, `$p0` and the like.
fn machine_register(name: &str) -> Option<Register> {
    use RegisterFile::{General, Predicate, Uniform, UniformPredicate};
    let name = name.trim_start_matches('$');
    let registers = [General, Uniform, Predicate, UniformPredicate].into_iter().flat_map(|file| {
        (0..file.size()).flat_map(move |index| [1, 2].map(|count| Register { file, index, count }))
    });
    registers
        .filter(|one| one.count == 1 || matches!(one.file, General | Uniform))
        .find(|one| one.to_string() == name)
}

fn in_lane(words: &[Row], lane: usize) -> u64 {
    words.iter().take(2).rev().fold(0, |bits, word| bits << 32 | u64::from(word.0[lane]))
}

impl Debugger<'_> {
    /// The name as the PTX has it: gdb's `$r1` and a bare `r1` may stand for `%r1`.
    fn ptx_name(&self, name: &str) -> Option<String> {
        let kernels = &self.simulation.kernels.program.kernels;
        let exists = |name: &String| {
            kernels
                .iter()
                .flat_map(|kernel| &kernel.register_homes)
                .any(|home| whole_name(&home.name) == name)
        };
        let prefixed =
            Some(format!("%{}", name.trim_start_matches('$'))).filter(|_| machine_register(name).is_none());
        std::iter::once(name.to_owned()).chain(prefixed).find(exists)
    }

    pub(super) fn is_register(&self, name: &str) -> bool {
        name.starts_with('%') || self.ptx_name(name).is_some() || machine_register(name).is_some()
    }

    pub(super) fn print(&mut self, text: &str) -> Result<String> {
        let (format, name) = Format::split(text)?;
        if name.is_empty() {
            return Err(Error::new(
                "expected a register or a place in memory, as in `print %r1` or `print arg0[5]`",
            ));
        } else if name.contains(['[', '+']) || !self.is_register(name) && Coordinate::named(name).is_none() {
            return self.examine(text, if name.starts_with('*') { 1 } else { WARP_SIZE as u64 });
        }
        let (values, natural) = self.values(name)?;
        let shown = values.map(|value| value.map_or("-".to_owned(), |bits| format.or(natural).show(bits)));
        let known = LaneMask::from_fn(|lane| values[lane].is_some());
        if known.lanes().all(|lane| values[lane] == values[known.first()]) {
            return Ok(format!("{name} = {} in {}\n", shown[known.first()], lane_list(known)));
        }
        let width = shown.iter().map(String::len).max().unwrap_or(0);
        let (in_row, mut said) = (if width > 11 { 4 } else { 8 }, format!("{name} =\n"));
        for (row, values) in
            shown.chunks(in_row).enumerate().filter(|(_, values)| values.iter().any(|value| value != "-"))
        {
            let values: String = values.iter().map(|value| format!(" {value:>width$}")).collect();
            let _ = writeln!(
                said,
                "  lanes {:>5}:{values}",
                format!("{}-{}", row * in_row, (row + 1) * in_row - 1)
            );
        }
        Ok(said)
    }

    pub(super) fn value_in_focus(&mut self, name: &str) -> Result<u64> {
        let lane = self.focus()?.1.lane;
        self.values(name)?.0[lane]
            .ok_or_else(|| Error::new(format!("the thread in focus has not set {name}")))
    }

    pub(super) fn registers(&mut self) -> Result<String> {
        let (moment, (scene, focus)) = (self.position().moment, self.focus()?);
        let paths = self.warp_at(moment, focus)?.paths();
        let path = paths.iter().find(|path| path.lanes.contains(focus.lane));
        let pc = path.ok_or_else(|| Error::new("the thread in focus has exited"))?.place.pc;
        let live = scene.kernel.register_homes.iter().filter(|home| home.code.contains(&pc));
        let mut names: Vec<_> = live.map(|home| whole_name(&home.name).to_owned()).collect();
        if scene.kernel.register_homes.is_empty() {
            let written = scene
                .kernel
                .code
                .iter()
                .flat_map(|one| one.writes())
                .filter(|one| one.file != RegisterFile::Convergence);
            names = written
                .flat_map(|one| one.indices().map(move |index| Register::single(one.file, index).to_string()))
                .collect();
        }
        names.sort_by_key(|name| {
            (name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned(), name.len(), name.clone())
        });
        names.dedup();
        let mut said = format!("In {}:\n", scene.name(focus));
        for name in names {
            let (values, format) = self.values(&name)?;
            let _ = writeln!(
                said,
                "  {name} = {}",
                values[focus.lane].map_or("-".to_owned(), |bits| format.show(bits))
            );
        }
        Ok(said)
    }

    /// A register in each lane that has it, of which there is at least one, and how its type is shown.
    fn values(&mut self, name: &str) -> Result<(Values, Format)> {
        let (moment, (scene, focus)) = (self.position().moment, self.focus()?);
        let threads = LaneMask::from_fn(|lane| Focus { lane, ..focus }.thread() < scene.block.count());
        let ptx_name = self.ptx_name(name);
        if let Some(coordinate) = Coordinate::named(name).filter(|_| ptx_name.is_none()) {
            let value = |lane| threads.contains(lane).then(|| coordinate.of(Focus { lane, ..focus }, &scene));
            return Ok((std::array::from_fn(value), Format { size: Some(8), ..Format::default() }));
        }
        let machine = machine_register(if self.simulation.kernels.is_handwritten {
            name.trim_start_matches('%')
        } else {
            name
        });
        let (mut values, mut size) = ([None; WARP_SIZE], 4);
        let mut sources: Vec<(Moment, Vec<Register>, LaneMask)> = Vec::new();
        match (&ptx_name, machine) {
            (Some(name), _) => {
                let paths = self.warp_at(moment, focus).map(|warp| warp.paths()).unwrap_or_default();
                let mut missing = threads;
                for (register, lanes) in paths
                    .iter()
                    .filter_map(|path| Some((home(scene.kernel, name, path.place.pc)?, path.lanes)))
                {
                    sources.push((self.when_loaded(&register)?, register, lanes));
                    missing &= !lanes;
                }
                sources.extend(self.last_homes(name, missing)?);
            }
            (None, Some(register)) => sources.push((self.when_loaded(&[register])?, vec![register], threads)),
            (None, None) => return Err(self.unknown_register(name, scene.kernel)),
        }
        sources.sort_by_key(|&(moment, ..)| moment);
        for (moment, register, lanes) in sources {
            let warp = self.warp_at(moment, focus)?;
            let words: Vec<_> = register.into_iter().flat_map(|part| warp.register(part)).collect();
            lanes.lanes().for_each(|lane| values[lane] = Some(in_lane(&words, lane)));
            size = 4 * words.len().min(2);
        }
        if values.iter().all(Option::is_none) {
            return Err(Error::new(format!("no lane of this warp has set {name} yet")));
        }
        let usual = Format { count: None, letter: Some(if size == 8 { 'x' } else { 'd' }), size: Some(size) };
        Ok((values, ptx_name.map_or(usual, |name| self.declared(&name, scene.kernel).or(usual))))
    }

    /// A moment at which a register holds what it holds now, or what a load that has issued will put there.
    fn when_loaded(&mut self, parts: &[Register]) -> Result<Moment> {
        let (moment, (scene, focus)) = (self.position().moment, self.focus()?);
        let overlaps = |other: Register| {
            parts.iter().any(|part| {
                other.file == part.file && other.indices().any(|index| part.indices().contains(&index))
            })
        };
        let is_slow = |op| {
            !matches!(op, Op::Compute(_) | Op::ReadSpecial(_) | Op::LoadConstant { .. })
                && !matches!(op, Op::Load(access) if access.space == Space::Shared)
        };
        let may_be_loaded = scene.kernel.code.iter().any(|one| is_slow(one.op) && one.writes().any(overlaps));
        if !may_be_loaded || self.warp_at(moment, focus)?.is_settled {
            return Ok(moment);
        }
        let found = self.tape.forwards(Position { moment, rank: 0 }, |step| {
            let touches = |one: &isa::Instruction| one.reads().chain(one.writes()).any(overlaps);
            focus.is(&step.actor)
                && (step.ends_warp || scene.kernel.code.get(step.pc.index()).is_some_and(touches))
        })?;
        Ok(if let Found::Step(step) = found { step.position.moment } else { moment })
    }

    /// For lanes that no longer keep a register, where each had it last.
    fn last_homes(
        &mut self,
        name: &str,
        mut lanes: LaneMask,
    ) -> Result<Vec<(Moment, Vec<Register>, LaneMask)>> {
        let (moment, (scene, focus), mut homes) = (self.position().moment, self.focus()?, Vec::new());
        while !lanes.is_empty() {
            let last = self.tape.backwards(Position { moment, rank: 0 }, |step| {
                let is_ours = focus.is(&step.actor) && step.position.moment.launch == moment.launch;
                is_ours && !(step.active & lanes).is_empty() && home(scene.kernel, name, step.pc).is_some()
            })?;
            let Some((register, step)) =
                last.and_then(|step| Some((home(scene.kernel, name, step.pc)?, step)))
            else {
                break;
            };
            homes.push((step.position.moment, register, step.active & lanes));
            lanes &= !step.active;
        }
        Ok(homes)
    }

    /// How the nearest `.reg` before the kernel's end says that a register is to be shown.
    fn declared(&self, name: &str, kernel: &Kernel) -> Format {
        let (family, last) = (
            name.trim_end_matches(|c: char| c.is_ascii_digit()),
            kernel.origins.iter().map(|origin| origin.line).max(),
        );
        let lines = (1..=last.unwrap_or(0)).rev().filter_map(|line| self.listing().assembled.line(line));
        let declares = |statement: &&str| {
            let mut words = statement.split([' ', '\t', ',']);
            statement.contains(".reg")
                && words.any(|word| word == name || word.split_once('<').is_some_and(|(it, _)| it == family))
        };
        let declaration = lines.flat_map(|line| line.split(';')).find(declares).unwrap_or_default();
        let has = |types: &[&str]| types.iter().any(|ty| declaration.contains(ty));
        // nvcc declares all as bits, and tells floating point by the name.
        let is_float = has(&[".f16", ".f32", ".f64"]) || ["%f", "%fd"].contains(&family);
        let letter = if is_float {
            Some('f')
        } else {
            has(&[".u16", ".u32"]).then_some('u').or(has(&[".s64"]).then_some('d'))
        };
        Format { count: None, letter, size: has(&["16 ", "16\t"]).then_some(2) }
    }

    fn unknown_register(&self, name: &str, kernel: &Kernel) -> Error {
        let mut names: Vec<_> = kernel.register_homes.iter().map(|home| whole_name(&home.name)).collect();
        names.sort_unstable();
        names.dedup();
        Error::new(match names.is_empty() {
            true => format!(
                "this code does not say where {name} is kept; print a machine register, such as r4 (see `disassemble`)"
            ),
            false => format!(
                "no register {name} is kept, as it does not exist or nothing reads it; {}",
                job::suggestion(name, names)
            ),
        })
    }
}
