//! A lab's bug hunts: a kernel with a planted bug, run as it is and then under the checkers or the debugger.

use std::path::{Path, PathBuf};

use sim_core::check::Checks;

use super::Lab;
use super::file::Hunt;
use super::show::{escaped, prose};
use crate::debugger::{Debugger, PROMPT, UNOPTIMISED};
use crate::files::Files;
use crate::{Error, Options, Plan, Result, Simulation, load_config};

/// What the simulator says of a hunt's kernel. The runs are without timing, so that no change of the model moves them.
pub(crate) struct Hunted<'a> {
    hunt: &'a Hunt,
    /// Each a command with what it prints.
    symptom: String,
    evidence: String,
}

impl Lab {
    pub(crate) fn hunt(&self) -> Result<Vec<Hunted<'_>>> {
        let blame =
            |hunt: &Hunt, error: Error| error.at(format_args!("{}: hunt `{}`", self.path, hunt.title));
        self.file.hunts.iter().map(|hunt| self.carry_out(hunt).map_err(|error| blame(hunt, error))).collect()
    }

    fn carry_out<'a>(&self, hunt: &'a Hunt) -> Result<Hunted<'a>> {
        let plan = Plan::from_file(self.files, &self.beside(&hunt.workload))?;
        let (config, plain) =
            (load_config(super::DEFAULT_CONFIG)?, Options { functional: true, ..Options::default() });
        let simulation = |options| Simulation::new(&plan, config.clone(), options);
        let run = |flags: &str, checks| -> Result<String> {
            let report = simulation(Options { checks, ..plain.clone() })?.run(&mut ())?;
            let passed = report
                .checks
                .iter()
                .filter(|_| report.passed())
                .map(|check| format!("Check passed: {check}\n"));
            let said: String =
                report.failures().map(|failure| format!("error: {failure}\n")).chain(passed).collect();
            Ok(format!("$ warpsim run {} --functional{flags}\n{said}", hunt.workload))
        };
        let symptom = run("", Checks::empty())?;
        if hunt.session.is_empty() {
            return Ok(Hunted { hunt, symptom, evidence: run(" --check all", Checks::all())? });
        }
        let simulation = simulation(Options { passes: UNOPTIMISED, ..plain.clone() })?;
        let (mut debugger, mut evidence) =
            (Debugger::new(&simulation, true)?, format!("$ warpsim debug {} --functional\n", hunt.workload));
        for command in &hunt.session {
            evidence += &format!("{PROMPT}{command}\n{}", debugger.execute(command)?);
        }
        Ok(Hunted { hunt, symptom, evidence })
    }

    pub(super) fn beside(&self, name: &str) -> PathBuf {
        crate::files::folder_of(Path::new(&self.path)).join(name)
    }

    /// The files that a copy of a built-in lab needs beside it, each with its text.
    pub(crate) fn companions(&self) -> Result<Vec<(&str, String)>> {
        let names = self.file.hunts.iter().map(|hunt| &hunt.workload).chain(&self.file.files);
        let built_in = names.filter(|_| self.files == Files::BuiltIn);
        built_in.map(|name| Ok((name.as_str(), self.files.read(&self.beside(name))?.text))).collect()
    }
}

impl Hunted<'_> {
    /// What a student reads before looking, and what afterwards.
    pub(crate) fn text(&self) -> [String; 2] {
        let Hunt { title, story, answer, .. } = self.hunt;
        [
            format!("{title}\n\n{}{}", prose(story), block(&self.symptom)),
            block(&self.evidence) + &prose(answer),
        ]
    }

    pub(super) fn markdown(&self) -> String {
        let Hunt { title, story, answer, .. } = self.hunt;
        let [story, answer] = [story, answer].map(|text| escaped(&prose(text)));
        let hidden = format!(
            "<details><summary>Show the bug</summary>\n\n{}{answer}</details>\n\n",
            block(&self.evidence)
        );
        format!("## {}\n\n{story}{}{hidden}", escaped(title), block(&self.symptom))
    }
}

/// An indented block, which no text inside it can end.
pub(super) fn block(text: &str) -> String {
    text.lines()
        .map(|line| format!("    {}", line.replace('\r', " ")).trim_end().to_owned() + "\n")
        .collect::<String>()
        + "\n"
}
