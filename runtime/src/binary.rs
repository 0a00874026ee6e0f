//! An executable, and the checks that tell whether it can run under our runtime.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use assembler::Diagnostic;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::fatbin;

const REBUILD: &str = "rebuild it with `nvcc -cudart shared -arch=compute_90`, or give warpsim its .cu files";
const VERSIONS: [u32; 2] = [12, 13];
/// How the functions of NVIDIA's other libraries start. They go to the driver, past the runtime.
const LIBRARIES: [(&str, &str); 8] = [
    ("cublas", "cuBLAS"),
    ("cufft", "cuFFT"),
    ("curand", "cuRAND's host API"),
    ("cusparse", "cuSPARSE"),
    ("cusolver", "cuSOLVER"),
    ("cudnn", "cuDNN"),
    ("nccl", "NCCL"),
    ("nvrtc", "NVRTC"),
];

/// A Linux program that links CUDA's runtime dynamically and has PTX.
#[derive(Clone, Debug)]
pub struct Binary {
    pub(crate) path: PathBuf,
    /// What the user calls it.
    pub(crate) name: String,
    /// The major version of the runtime that it was built for.
    pub(crate) version: u32,
    /// The runtime's functions that it names.
    pub(crate) calls: BTreeSet<String>,
}

impl Binary {
    /// Checks the executable at `path`, which messages call `name`.
    pub fn open(path: &Path, name: &str) -> Result<Self, Diagnostic> {
        let unreadable = |error| Diagnostic::new(format!("cannot read {name}: {error}"));
        let path = std::path::absolute(path).map_err(unreadable)?;
        let is_file = path.metadata().map_err(unreadable)?.is_file();
        let bytes = if is_file { std::fs::read(&path).map_err(unreadable)? } else { Vec::new() };
        let file = object::File::parse(&*bytes).map_err(|_| {
            Diagnostic::new(format!(
                "{name} is neither a Linux executable nor a source file such as program.cu"
            ))
        })?;
        let imports = file.dynamic_symbols().filter(ObjectSymbol::is_undefined);
        let imports: Vec<_> = imports.filter_map(|symbol| symbol.name().ok()).collect();
        imports.iter().try_for_each(|import| check_import(import, name))?;

        let calls: BTreeSet<_> =
            imports.into_iter().filter(|import| is_runtime_call(import)).map(str::to_owned).collect();
        let section = file.section_by_name(".nv_fatbin").and_then(|section| section.data().ok());
        if section.is_some() && calls.is_empty() {
            let message =
                format!("{name} has CUDA's runtime linked in statically, so warpsim cannot replace it");
            return Err(Diagnostic::new(message).with_help(REBUILD));
        }
        if let Some(section) = section.filter(|_| calls.contains("__cudaRegisterFunction")) {
            let relocatable = file.section_by_name("__nv_relfatbin").and_then(|section| section.data().ok());
            let all = [fatbin::split(section)?, fatbin::split(relocatable.unwrap_or_default())?].concat();
            if !all.iter().any(|one| fatbin::ptx(one, 0).is_ok_and(|ptx| ptx.is_some())) {
                return Err(lacks_ptx(name));
            }
        }
        Ok(Self { version: runtime_version(&path, name)?, path, name: name.to_owned(), calls })
    }
}

pub(crate) fn lacks_ptx(what: &str) -> Diagnostic {
    Diagnostic::new(format!("{what} has only machine code (SASS), and warpsim needs PTX")).with_help(REBUILD)
}

/// Whether `name` is `prefix` and then a capitalised word.
fn is_of(prefix: &str, name: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// The names go into the shim's source, so they must be plain identifiers.
fn is_runtime_call(name: &str) -> bool {
    is_of("cuda", name.trim_start_matches('_')) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn check_import(import: &str, name: &str) -> Result<(), Diagnostic> {
    let mut all = LIBRARIES.into_iter().chain([("cu", "CUDA's driver API")]);
    let Some((_, library)) = all.find(|(prefix, _)| is_of(prefix, import)) else { return Ok(()) };
    Err(Diagnostic::new(format!("{name} calls `{import}` of {library}, which warpsim does not have")))
}

/// The loader knows best what a program needs, which may be through a library of its own.
fn runtime_version(path: &Path, name: &str) -> Result<u32, Diagnostic> {
    let listed = Command::new("ldd").arg(path).stdin(Stdio::null()).output();
    let listed = listed.map_err(|error| Diagnostic::new(format!("cannot run ldd on {name}: {error}")))?;
    let libraries = String::from_utf8_lossy(&listed.stdout);
    let version = libraries.split_whitespace().find_map(|word| word.strip_prefix("libcudart.so."));
    let unlinked = || Diagnostic::new(format!("{name} does not load CUDA's runtime")).with_help(REBUILD);
    let version = version.ok_or_else(unlinked)?;
    version.parse().ok().filter(|version| VERSIONS.contains(version)).ok_or_else(|| {
        Diagnostic::new(format!(
            "{name} was built for CUDA {version}, and warpsim has the runtime of 12 and 13"
        ))
    })
}
