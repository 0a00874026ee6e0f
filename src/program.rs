//! Whole CUDA programs: building one, and running it to a report.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicI32;

use assembler::cuda;
use report::{KernelDefect, KernelFault, ProgramRun, Report};
use runtime::Binary;
use sim_core::{Config, FaultKind, GlobalMemory, Gpu, MemorySpace, Probe};

use crate::files::{folder_of, has_extension};
use crate::{Code, Error, Result};

/// What nvcc compiles or links.
const SOURCE_EXTENSIONS: [&str; 6] = ["cu", "cpp", "cc", "cxx", "c", "o"];

/// A program with a `main`, ready to run under warpsim's CUDA runtime.
#[derive(Debug)]
pub(crate) struct Program {
    name: PathBuf,
    binary: Binary,
    /// Where the binary is, if it was built here.
    built: Option<cuda::Executable>,
}

/// What came of a program, however it ended.
#[derive(Debug)]
pub(crate) struct Execution {
    /// What it did. [`Report::program`] is set.
    pub report: Report,
    /// Why it was stopped, if it needed something that warpsim cannot do.
    pub refusal: Option<Error>,
    /// Why a kernel did not start, if one did not.
    pub failed_launch: Option<String>,
}

impl Program {
    /// Whether `path` is for nvcc, rather than an executable.
    pub(crate) fn is_source(path: &Path) -> bool {
        SOURCE_EXTENSIONS.iter().any(|extension| has_extension(path, extension))
    }

    /// An executable, or a source that is built for this GPU with `more` sources and nvcc's flags.
    pub(crate) fn open(path: &Path, more: &[OsString], config: &Config) -> Result<Self> {
        runtime::check_system()?;
        let name = path.display().to_string();
        let built = match (Self::is_source(path), more.first()) {
            (true, _) => Some(cuda::build(path, more, config.compute_capability).map_err(blame_arguments)?),
            (false, None) => None,
            (false, Some(word)) => {
                return Err(Error::new(format!(
                    "`{}` is not an option of warpsim, and {name} is no source for nvcc; a program's own arguments \
                     go after `--`",
                    word.display()
                )));
            }
        };
        let binary = Binary::open(built.as_ref().map_or(path, |built| &built.path), &name)?;
        Ok(Self { name: path.to_owned(), binary, built })
    }

    /// What the compiler had to say.
    pub(crate) fn warnings(&self) -> &str {
        self.built.as_ref().map_or("", |built| &built.warnings)
    }

    /// Runs it on a fresh GPU. Storing a signal's number in `interrupt` ends it early.
    pub(crate) fn run(
        &self,
        arguments: &[OsString],
        gpu: Gpu,
        options: &runtime::Options,
        probe: &mut dyn Probe,
        interrupt: &AtomicI32,
    ) -> Result<Execution> {
        let outcome = runtime::run(&self.binary, arguments, gpu, options, probe, interrupt)?;
        let (mut report, mut warnings) = (outcome.report, outcome.warnings);
        let compiler = self.built.as_ref().map(|built| built.compiler.clone());
        report.listing = Arc::new(
            Code::new(outcome.ptx, compiler, folder_of(&self.name))
                .listing(&outcome.kernels, Some(&options.compiling)),
        );
        report.fault = outcome.fault.map(|(mut fault, kernel)| {
            warnings.extend(blame_host_pointer(&mut fault.kind));
            KernelFault {
                fault,
                kernel: report.listing.kernel_names[kernel].clone(),
                listing: Arc::clone(&report.listing),
            }
        });
        let defects = outcome.defects.into_iter();
        report.defects =
            defects.map(|defect| KernelDefect::new(defect, Arc::clone(&report.listing))).collect();
        report.program = Some(ProgramRun {
            name: self.name.display().to_string(),
            arguments: arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect(),
            ending: outcome.ending,
            warnings,
            streams: outcome.streams,
        });
        Ok(Execution {
            report,
            refusal: outcome.refusal.map(Error::from),
            failed_launch: outcome.failed_launch,
        })
    }
}

/// A word that nvcc takes for neither a flag nor a file was most likely meant for the program.
fn blame_arguments(error: assembler::Diagnostic) -> assembler::Diagnostic {
    let is_stray = error.to_string().contains("Don't know what to do with");
    if is_stray { error.with_help("a program's own arguments go after `--`") } else { error }
}

/// An address far from all the GPU's has nothing to do with the nearest buffer.
fn blame_host_pointer(fault: &mut FaultKind) -> Option<String> {
    let FaultKind::Address(bad) = fault else { return None };
    let is_hosts =
        (1 << 16..1 << 48).contains(&bad.address) && !GlobalMemory::ADDRESSES.contains(&bad.address);
    (bad.space == MemorySpace::Global && is_hosts).then(|| {
        bad.nearest = None;
        let address = bad.address;
        format!("a kernel used {address:#x}, which looks like a host pointer; kernels need memory from cudaMalloc or the like")
    })
}
