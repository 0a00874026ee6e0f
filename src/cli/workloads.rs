//! `warpsim workloads`.

use std::path::{Path, PathBuf};

use clap::Args;
use job::{Outputs, Parameters};

use super::{Verdict, deliver, tell};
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
        copy(&files, &folder)?;
        Ok(Verdict::Done)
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

/// The copies are there to be edited, so one that differs is never replaced.
fn copy(files: &[PathBuf], folder: &Path) -> Result<()> {
    let (mut outputs, mut written) = (Outputs::default(), Vec::new());
    for file in files.iter().filter(|file| Files::BuiltIn.has(file)) {
        let (path, text) =
            (folder.join(file.strip_prefix("workloads").unwrap_or(file)), Files::BuiltIn.read(file)?.text);
        if std::fs::read(&path).is_ok_and(|existing| existing != text.as_bytes()) {
            return Err(Error::new(format!(
                "{} exists and differs; move it, or choose another folder",
                path.display()
            )));
        }
        std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .map_err(|error| job::Error::in_file(folder, error))?;
        outputs.write(&path, text)?;
        written.push(path);
    }
    outputs.commit()?;
    written.iter().for_each(|path| tell(format_args!("wrote {}", path.display())));
    Ok(())
}
