//! Lines of the source and of the PTX: naming them, listing them, and saying at which a warp is.

use std::fmt::Write;

use isa::{Kernel, LaneMask, Pc};
use report::{Quote, Text, grouped};
use sim_core::Wait;

use super::tape::Step;
use super::{Debugger, Stop, lane_list, number};
use crate::{Error, Result};

const QUOTE_WIDTH: usize = 100;
const LINES_LISTED: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line {
    /// One of the program's source files, or none for the text that was assembled.
    pub file: Option<u32>,
    pub number: u32,
}

impl Line {
    pub(super) fn of(kernel: &Kernel, pc: Pc, in_source: bool) -> Option<Self> {
        let origin = kernel.origins.get(pc.index())?;
        let source = || origin.source.map(|source| Self { file: Some(source.file), number: source.line });
        if in_source { source() } else { Some(Self { file: None, number: origin.line }) }
            .filter(|line| line.number > 0)
    }
}

/// The lanes for which a step starts a line: they come from another, or round a loop that is all on this one.
pub(super) fn entering(step: &Step, kernel: &Kernel, in_source: bool) -> LaneMask {
    let Some(line) = Line::of(kernel, step.pc, in_source) else { return LaneMask::NONE };
    let continues = |last: Pc| last < step.pc && Line::of(kernel, last, in_source) == Some(line);
    LaneMask::from_fn(|lane| step.active.contains(lane) && !step.previous[lane].is_some_and(continues))
}

impl<'a> Debugger<'a> {
    fn text(&self, file: Option<u32>) -> Option<&'a Text> {
        file.map_or(Some(&self.listing().assembled), |file| {
            self.listing().sources.get(file as usize)?.as_ref()
        })
    }

    fn lines_with_code(&self, in_source: bool) -> impl Iterator<Item = Line> {
        let kernels = self.simulation.kernels.program.kernels.iter();
        let lines = kernels.flat_map(move |kernel| {
            (0..kernel.code.len() as u32).filter_map(move |pc| Line::of(kernel, Pc(pc), in_source))
        });
        lines.filter(|line| self.text(line.file).is_some())
    }

    pub(super) fn has_source(&self) -> bool {
        self.lines_with_code(true).next().is_some()
    }

    pub(super) fn choose_lines(&mut self, text: &str) -> Result<String> {
        self.by_source = match text.to_lowercase().as_str() {
            "source" if self.has_source() => true,
            "source" => {
                return Err(Error::new(
                    "the source is not at hand: compile with -lineinfo, and keep it beside the PTX",
                ));
            }
            "ptx" => false,
            _ => return Err(Error::new("expected `lines source` or `lines ptx`")),
        };
        self.listed = None;
        Ok(String::new())
    }

    /// `12`, `kernel.cu:12` or `ptx:40`.
    pub(super) fn line_named(&mut self, text: &str) -> Result<Line> {
        let Some((name, line)) = text.rsplit_once(':') else {
            let kernels = job::suggestion(text, self.listing().kernel_names.iter().map(String::as_str));
            let line = number(text)
                .map_err(|_| Error::new(format!("`{text}` is neither a line nor a kernel; {kernels}")))?;
            return Ok(Line { number: line.min(u32::MAX.into()) as u32, ..self.current_line()? });
        };
        let base = |name: &'_ str| name.rsplit(['/', '\\']).next().unwrap_or_default().to_owned();
        let files = std::iter::once(None).chain((0..self.listing().sources.len() as u32).map(Some));
        let mut names: Vec<_> =
            files.filter_map(|file| Some((base(self.text(file)?.name()), file))).collect();
        names.push(("ptx".to_owned(), None));
        let Some(&(_, file)) = names.iter().find(|(known, _)| *known == base(name)) else {
            let hint = job::suggestion(name, names.iter().map(|(known, _)| known.as_str()));
            return Err(Error::new(format!("no code comes from a file `{name}`; {hint}")));
        };
        Ok(Line { file, number: number(line)?.min(u32::MAX.into()) as u32 })
    }

    /// As in gdb, a breakpoint on a line without code moves down to the next with some.
    pub(super) fn next_with_code(&self, line: Line) -> Result<Line> {
        let same_file = || self.lines_with_code(line.file.is_some()).filter(|other| other.file == line.file);
        same_file().filter(|&other| other >= line).min().ok_or_else(|| {
            let last =
                same_file().max().map_or(String::new(), |last| format!("; the last is {}", self.quote(last)));
            Error::new(format!("no code of the kernel comes from line {} or after it{last}", line.number))
        })
    }

    /// The instruction that the warp in focus executes next, with its lanes and what they wait for.
    fn current(&mut self) -> Result<Option<(Pc, LaneMask, Wait)>> {
        let (moment, (_, focus)) = (self.position().moment, self.focus()?);
        if let Stop::At(_, _, Some(step)) = &self.here {
            return Ok(Some((step.pc, step.active, Wait::Running)));
        }
        let paths = self.warp_at(moment, focus).map(|warp| warp.paths()).unwrap_or_default();
        Ok(paths.first().map(|path| (path.place.pc, path.lanes, path.wait)))
    }

    /// The line that the warp in focus is at, or else the kernel's first.
    pub(super) fn current_line(&mut self) -> Result<Line> {
        let at = self.focus().ok().zip(self.current().ok().flatten());
        let line = at.and_then(|((scene, _), (pc, ..))| Line::of(scene.kernel, pc, self.by_source));
        let first = || self.lines_with_code(self.by_source).next();
        line.filter(|line| self.text(line.file).is_some())
            .or_else(first)
            .ok_or_else(|| Error::new("the code has no lines"))
    }

    pub(super) fn quote(&self, line: Line) -> String {
        self.text(line.file)
            .and_then(|text| text.quote(line.number))
            .map_or_else(|| format!("line {}", line.number), quoted)
    }

    /// The line that the user thinks in, for an instruction.
    pub(super) fn quote_at(&self, kernel: &Kernel, pc: Pc) -> String {
        let origin = kernel.origins.get(pc.index()).copied().unwrap_or_default();
        let line = if self.by_source {
            self.listing().written_line(origin)
        } else {
            self.listing().assembled_line(origin)
        };
        line.map_or_else(|| format!("instruction {}", pc.0), quoted)
    }

    /// When it is, who is in focus, and at which lines.
    pub(super) fn describe(&mut self) -> Result<String> {
        self.listed = None;
        let (scene, focus) = match self.here {
            Stop::Start => return Ok("At the start of the run.\n".to_owned()),
            Stop::End => return Ok("The run has finished.\n".to_owned()),
            Stop::At(..) => self.focus()?,
        };
        let (name, unit) =
            (&self.listing().kernel_names[scene.kernel_index], if scene.is_timed { "cycle" } else { "step" });
        let mut said = format!(
            "{name}, {unit} {}: {}, warp {}",
            grouped(self.position().moment.cycle.0),
            scene.name(focus),
            focus.warp
        );
        let Some((pc, lanes, wait)) = self.current()? else { return Ok(said + ", which is not running\n") };
        let wait = if wait == Wait::Running { String::new() } else { format!(", {wait}") };
        let _ = writeln!(said, ", {}{wait}", lane_list(lanes));
        let origin = scene.kernel.origins.get(pc.index()).copied().unwrap_or_default();
        for line in self.listing().lines_of(origin) {
            let _ = writeln!(said, "  {}", quoted(line));
        }
        if !self.simulation.kernels.is_handwritten && !self.by_source {
            let _ = writeln!(said, "  instruction {}: {}", pc.0, isa::text::instruction(scene.kernel, pc));
        }
        Ok(said)
    }

    pub(super) fn list(&mut self, text: &str) -> Result<String> {
        let here = self.current_line()?;
        let around =
            |line: Line| Line { number: line.number.saturating_sub(LINES_LISTED / 2).max(1), ..line };
        let first = if text.is_empty() {
            self.listed.unwrap_or(around(here))
        } else {
            around(self.line_named(text)?)
        };
        let is_running = matches!(self.here, Stop::At(..));
        let mut said = String::new();
        for number in first.number..first.number.saturating_add(LINES_LISTED) {
            let Some(line) = self.text(first.file).and_then(|text| text.line(number)) else { break };
            let mark = if is_running && (Line { number, ..first }) == here { "=>" } else { "" };
            let line: String = line
                .replace('\t', "    ")
                .chars()
                .filter(|c| !c.is_control())
                .take(2 * QUOTE_WIDTH)
                .collect();
            let _ = writeln!(said, "{}", format!("{mark:2} {number:4}  {line}").trim_end());
        }
        if said.is_empty() {
            return Err(Error::new("the file has no more lines"));
        }
        self.listed = Some(Line { number: first.number + LINES_LISTED, ..first });
        Ok(said)
    }

    pub(super) fn disassemble(&mut self) -> Result<String> {
        let (scene, _) = self.focus()?;
        let (Pc(here), ..) = self.current()?.ok_or_else(|| Error::new("the warp in focus is not running"))?;
        let line = |pc: u32| {
            let (mark, line) =
                (if pc == here { "=>" } else { "" }, Line::of(scene.kernel, Pc(pc), self.by_source));
            let line = line.map_or(String::new(), |line| format!("// line {}", line.number));
            format!("{mark:2} {pc:4}  {:50} {line}", isa::text::instruction(scene.kernel, Pc(pc)))
                .trim_end()
                .to_owned()
                + "\n"
        };
        Ok((here.saturating_sub(LINES_LISTED / 2)..(here + LINES_LISTED).min(scene.kernel.code.len() as u32))
            .map(line)
            .collect())
    }
}

fn quoted(line: Quote<'_>) -> String {
    format!("{line}: {}", line.excerpt(QUOTE_WIDTH))
}
