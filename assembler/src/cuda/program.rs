//! Builds a whole program with nvcc, such that another runtime can stand in for CUDA's.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use super::{Compiler, INSTALL_NVCC, architecture_flag, with_usual_places};
use crate::Diagnostic;

/// Flags that say which cards to compile for.
const ARCHITECTURE_FLAGS: [&str; 4] = ["-arch", "--gpu-architecture", "-gencode", "--generate-code"];
/// Flags whose values are ours to choose.
const OWN_FLAGS: [&str; 4] = ["-cudart", "--cudart", "-o", "--output-file"];
const OLD_NAMES: &str = include_str!("old_names.h");
/// pip's toolkit lacks this header, which many programs include.
const PROFILER_HEADER: (&str, &str) = ("cuda_profiler_api.h", include_str!("cuda_profiler_api.h"));

/// An executable, which is deleted with this value.
#[derive(Debug)]
pub struct Executable {
    /// Where it is.
    pub path: PathBuf,
    /// The compiler and its version, for the report.
    pub compiler: String,
    /// What the compiler had to say.
    pub warnings: String,
    _folder: tempfile::TempDir,
}

/// Compiles and links `source`. `more` are further sources and nvcc's flags.
pub fn build(source: &Path, more: &[OsString], compute_capability: u32) -> Result<Executable, Diagnostic> {
    let file = source.display();
    let failed = |error: io::Error| Diagnostic::new(format!("cannot compile {file}: {error}"));
    source.metadata().map_err(failed)?;
    let missing = || Diagnostic::new(format!("compiling the program {file} needs nvcc, which was not found"));
    let nvcc = Compiler::find_nvcc().ok_or_else(|| missing().with_help(INSTALL_NVCC))?;
    let (folder, compiler) = (tempfile::tempdir().map_err(failed)?, nvcc.name());
    let path = folder.path().join("program");

    let mut command = Command::new(nvcc.path());
    // nvcc would take a path that starts with `-` for a flag. Any other stays as it is, since `__FILE__` shows it.
    let is_like_flag = source.as_os_str().as_encoded_bytes().starts_with(b"-");
    command.arg(Path::new(if is_like_flag { "." } else { "" }).join(source)).args(without_own_flags(more));
    // nvcc knows the extension only in lower case.
    if source.extension().is_some_and(|extension| extension != "cu" && extension.eq_ignore_ascii_case("cu")) {
        command.args(["-x", "cu"]);
    }
    let has = |flags: &[&str]| more.iter().any(|word| flags.contains(&flag_name(word)));
    if !has(&ARCHITECTURE_FLAGS) {
        command.arg(architecture_flag(compute_capability));
    }
    if !has(&["-G", "--device-debug"]) {
        command.arg("-lineinfo");
    }
    if !compiler.starts_with("nvcc 12") {
        // nvcc's own `-include` would come after CUDA's headers.
        let header = folder.path().join("old_names.h");
        fs::write(&header, OLD_NAMES).map_err(failed)?;
        command.arg("-Xcompiler").arg(format!("-include,\"{}\"", header.display()));
    }
    complete_toolkit(nvcc.path(), folder.path(), &mut command).map_err(failed)?;
    let output =
        command.args(["-cudart", "shared", "-o"]).arg(&path).stdin(Stdio::null()).output().map_err(failed)?;
    let log = with_usual_places(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    if !output.status.success() || !path.exists() {
        return Err(
            Diagnostic::new(format!("{compiler} could not build a program from {file}")).with_log(&log)
        );
    }
    Ok(Executable { path, compiler, warnings: log, _folder: folder })
}

fn flag_name(word: &OsStr) -> &str {
    word.to_str().and_then(|word| word.split('=').next()).unwrap_or_default()
}

/// So that a command line can be pasted from a Makefile.
fn without_own_flags(words: &[OsString]) -> Vec<&OsString> {
    let (mut words, mut kept) = (words.iter(), Vec::new());
    while let Some(word) = words.next() {
        if !OWN_FLAGS.contains(&flag_name(word)) {
            kept.push(word);
        } else if word == flag_name(word) {
            words.next();
        }
    }
    kept
}

/// pip's toolkit has its libraries where nvcc does not look, and lacks a header and the name `libcudart.so`, which
/// `scratch` is given.
fn complete_toolkit(nvcc: &Path, scratch: &Path, command: &mut Command) -> io::Result<()> {
    let plan = Command::new(nvcc).args(["--dryrun", "-E", "-x", "cu", "-"]).stdin(Stdio::null()).output()?;
    let plan = String::from_utf8_lossy(&plan.stderr);
    let Some(top) = plan.lines().find_map(|line| line.strip_prefix("#$ TOP=")) else { return Ok(()) };
    let libraries = Path::new(top).join("lib");
    let mut runtimes = ["libcudart.so.13", "libcudart.so.12"].into_iter().map(|name| libraries.join(name));
    if let Some(runtime) = runtimes.find(|runtime| runtime.exists()) {
        fs::copy(runtime, scratch.join("libcudart.so"))?;
        fs::write(scratch.join(PROFILER_HEADER.0), PROFILER_HEADER.1)?;
        command.arg("-L").arg(libraries).arg("-L").arg(scratch).arg("-isystem").arg(scratch);
    }
    Ok(())
}
