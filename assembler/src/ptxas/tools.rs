//! Runs ptxas and nvdisasm, and keeps their output by the content of their input.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use super::{Sass, input};
use crate::cuda::find_tool;
use crate::source::Lines;
use crate::{Diagnostic, Options, Source};

/// The releases of ptxas whose output has been checked against a card's results.
const RELEASES: [&str; 1] = ["13.0"];
const COMPUTE_CAPABILITY: u32 = 90;
const INSTALL: &str =
    "pip install \"cuda-toolkit[nvcc]==13.0.*\" \"nvidia-cuda-nvdisasm==13.0.*\", or set CUDA_HOME";
const LISTING_FLAGS: [&str; 4] = ["-c", "-g", "-gp", "-hex"];
const PTX: &str = "module.ptx";
const CUBIN: &str = "module.cubin";
const LISTING: &str = "module.sass";

pub(super) fn compile(source: &Source, options: &Options) -> Result<Sass, Diagnostic> {
    let flags = flags(source, options)?;
    let ptxas = find("ptxas")?;
    let version = run(Command::new(&ptxas).arg("--version")).map_err(Diagnostic::new)?;
    check_release(&ptxas, &version)?;

    let text = input::prepare(&source.text);
    let key =
        Sha256::digest([&version, &flags.join(" "), &LISTING_FLAGS.join(" "), text.as_str()].join("\0"));
    let key: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
    let cache = cache_folder();
    if let Some(cached) = cache.as_ref().and_then(|cache| read(&cache.join(&key)).ok()) {
        return Ok(cached);
    }

    let nvdisasm = find("nvdisasm")?;
    let failed =
        |error: io::Error| Diagnostic::new(format!("cannot assemble {} with ptxas: {error}", source.name));
    // Made beside the cache's entries, so that one rename adds it whole.
    let beside = cache
        .as_ref()
        .and_then(|cache| fs::create_dir_all(cache).and_then(|()| tempfile::tempdir_in(cache)).ok());
    let scratch = beside.map_or_else(tempfile::tempdir, Ok).map_err(failed)?;
    let folder = scratch.path();
    fs::write(folder.join(PTX), text).map_err(failed)?;
    run(Command::new(ptxas).current_dir(folder).args(&flags).args([PTX, "-o", CUBIN]))
        .map_err(|log| rejection(source, &log))?;
    let listing = run(Command::new(nvdisasm).current_dir(folder).args(LISTING_FLAGS).arg(CUBIN))
        .map_err(Diagnostic::new)?;
    fs::write(folder.join(LISTING), listing)
        .and_then(|()| fs::remove_file(folder.join(PTX)))
        .map_err(failed)?;
    let sass = read(folder).map_err(failed)?;
    // This fails if another run got there first, which is as good.
    let _ = cache.map(|cache| fs::rename(folder, cache.join(key)));
    Ok(sass)
}

fn flags(source: &Source, options: &Options) -> Result<Vec<String>, Diagnostic> {
    let capability = options.target.compute_capability;
    if capability != COMPUTE_CAPABILITY {
        let message = format!(
            "`--assembler ptxas` reads code for sm_{COMPUTE_CAPABILITY}, but this GPU is sm_{capability}"
        );
        return Err(Diagnostic::new(message).with_help("`--assembler builtin` compiles for any GPU"));
    }

    let suffix = if input::is_architecture_specific(&source.text) { "a" } else { "" };
    let most = options.target.max_registers_per_thread;
    let limit = options.max_registers.map(|limit| limit.min(most)).or(Some(most).filter(|&most| most < 255));
    let flags = [format!("-arch=sm_{COMPUTE_CAPABILITY}{suffix}"), "-lineinfo".into()];
    Ok(flags.into_iter().chain(limit.map(|limit| format!("-maxrregcount={limit}"))).collect())
}

fn find(name: &str) -> Result<PathBuf, Diagnostic> {
    let found = find_tool(name).and_then(|path| std::path::absolute(path).ok());
    found.ok_or_else(|| {
        Diagnostic::new(format!("`--assembler ptxas` needs {name}, which was not found")).with_help(INSTALL)
    })
}

fn check_release(ptxas: &Path, version: &str) -> Result<(), Diagnostic> {
    let release =
        version.split_once("release ").and_then(|(_, rest)| rest.split(',').next()).unwrap_or("unknown");
    if RELEASES.contains(&release) {
        return Ok(());
    }
    let message = format!(
        "{} is release {release}, but warpsim reads the code of {}",
        ptxas.display(),
        RELEASES.join(", ")
    );
    Err(Diagnostic::new(message).with_help(INSTALL))
}

fn cache_folder() -> Option<PathBuf> {
    let root = env::var_os("WARPSIM_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("warpsim")))?;
    std::path::absolute(root.join("ptxas")).ok()
}

fn read(folder: &Path) -> io::Result<Sass> {
    Ok(Sass { cubin: fs::read(folder.join(CUBIN))?, listing: fs::read_to_string(folder.join(LISTING))? })
}

/// What the command prints, or else what it complains of.
fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output =
        command.stdin(Stdio::null()).output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(format!(
            "{program} failed ({})\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim_end()
        ))
    }
}

/// ptxas's first error, at its place in the user's file.
fn rejection(source: &Source, log: &str) -> Diagnostic {
    let placed = log.lines().find_map(|entry| {
        let (line, complaint) = entry.split_once(", line ")?.1.split_once("; ")?;
        let (_, message) =
            complaint.split_once(": ").filter(|(severity, _)| !severity.starts_with("warning"))?;
        let span = Lines::new(&source.text).span(&source.text, line.parse().ok()?)?;
        Some(Diagnostic::at(source, span.range(), format!("ptxas: {message}")))
    });
    placed.unwrap_or_else(|| {
        Diagnostic::new(format!("cannot assemble {}: {}", source.name, log.replace(PTX, &source.name)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_releases_and_targets_are_refused_by_name() {
        let check = |release| {
            check_release(Path::new("ptxas"), &format!("Cuda compilation tools, release {release}, V0"))
        };
        assert_eq!(check("13.0"), Ok(()));
        assert!(check("11.8").unwrap_err().message().contains("release 11.8"));
        let ampere = Options::new(isa::Target { compute_capability: 80, ..isa::Target::SM_90 });
        assert!(flags(&Source::new("k.ptx", ""), &ampere).unwrap_err().message().contains("sm_80"));
    }

    #[test]
    fn an_error_of_ptxas_is_placed_in_the_source() {
        let log =
            "ptxas module.ptx, line 1; warning : Old\nptxas module.ptx, line 2; error   : Unknown symbol 'x'";
        let error = rejection(&Source::new("k.ptx", "ret;\nbra x;\n"), log);
        assert_eq!((error.line(), error.message()), (Some(2), "ptxas: Unknown symbol 'x'"));
    }
}
