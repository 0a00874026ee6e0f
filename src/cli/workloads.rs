//! `warpsim workloads`.

use std::path::PathBuf;

use clap::Args;
use job::Parameters;

use super::{Verdict, deliver, write_copies};
use crate::files::Files;
use crate::plan::find_workload;
use crate::{Error, Result, workloads};

/// List the built-in workloads, print one, or copy it with its sources to change it
#[derive(Args)]
pub(super) struct Workloads {
    /// A built-in workload's name
    name: Option<String>,
    /// Copy it and its sources into this folder
    #[arg(long, value_name = "DIR", requires = "name")]
    out: Option<PathBuf>,
}

impl Workloads {
    pub(super) fn execute(self) -> Result<Verdict> {
        let Some(name) = self.name else { return deliver(&list()?, None) };
        if !workloads().any(|known| known == name) {
            return Err(Error::new(format!(
                "`{name}` is not a built-in workload; {}",
                job::suggestion(&name, workloads())
            )));
        }
        let file = PathBuf::from(format!("workloads/{name}.ron"));
        let Some(folder) = self.out else { return deliver(&Files::BuiltIn.read(&file)?.text, None) };
        let source = find_workload(name.as_ref())?.1.job(&Parameters::new())?.source;
        let mut files = vec![file, source.with_extension("cu")];
        let cuda = Files::BuiltIn.read(&files[1]).map(|cuda| cuda.text).unwrap_or_default();
        let headers = cuda.lines().filter_map(|line| line.strip_prefix("#include \"")?.strip_suffix('"'));
        files.extend(headers.map(|header| source.with_file_name(header)));
        let python = source.with_extension("py");
        if Files::BuiltIn.has(&python) {
            files.extend([python, source.with_file_name("to_ptx.py")]);
        }
        files.push(source);
        let copy = |file: &PathBuf| {
            Some((folder.join(file.strip_prefix("workloads").ok()?), Files::BuiltIn.read(file).ok()?.text))
        };
        write_copies(&files.iter().filter_map(copy).collect::<Vec<_>>())
    }
}

fn list() -> Result<String> {
    let width = workloads().map(str::len).max().unwrap_or(0);
    let mut list = String::new();
    for name in workloads() {
        let (_, workload) = find_workload(name.as_ref())?;
        list += &format!("{name:width$}  {}\n", workload.description);
        let parameters: Vec<_> =
            workload.parameters.iter().map(|(name, value)| format!("--param {name}={value}")).collect();
        if !parameters.is_empty() {
            list += &format!("{:width$}    {}\n", "", parameters.join(" "));
        }
    }
    Ok(list)
}
