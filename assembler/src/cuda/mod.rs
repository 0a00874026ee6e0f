//! Compiles CUDA source to PTX: with nvcc if there is one, and otherwise with LLVM's clang.
//!
//! nvcc takes any `.cu` file. clang needs no toolkit, which macOS cannot have, because a header of our
//! own stands in for CUDA's; that covers a course's kernels, but not host code or CUDA's libraries.

mod link;
mod program;
mod toolkit;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Diagnostic, Source};
pub use link::link;
pub use program::{Executable, build};
pub use toolkit::{find_tool, toolkits};

const INSTALL_NVCC: &str =
    "on Linux or Windows: pip install \"cuda-toolkit[nvcc,cccl]==13.0.*\", or set CUDA_HOME";

/// What stands in for CUDA's headers under clang.
const HEADER: &str = include_str!("warpsim_cuda.h");

/// Headers that a kernel's file often includes, and whose device side [`HEADER`] covers.
const COVERED_HEADERS: [&str; 15] = [
    "assert.h",
    "cassert",
    "cfloat",
    "climits",
    "cmath",
    "cstddef",
    "cstdint",
    "cstdio",
    "cstdlib",
    "cuda.h",
    "cuda_runtime.h",
    "device_launch_parameters.h",
    "math.h",
    "stdio.h",
    "stdlib.h",
];

/// A program that compiles CUDA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Compiler {
    /// NVIDIA's, at this path.
    Nvcc(PathBuf),
    /// LLVM's, at this path.
    Clang(PathBuf),
}

impl Compiler {
    /// nvcc if it is installed, and otherwise a clang that can emit PTX.
    pub fn find() -> Option<Self> {
        Self::find_nvcc().or_else(Self::find_clang)
    }

    /// See [`find_tool`] for where it is sought.
    pub fn find_nvcc() -> Option<Self> {
        find_tool("nvcc").map(Self::Nvcc)
    }

    /// Apple's clang cannot emit PTX, and is passed over.
    pub fn find_clang() -> Option<Self> {
        toolkit::find_clang().map(Self::Clang)
    }

    fn path(&self) -> &Path {
        let (Self::Nvcc(path) | Self::Clang(path)) = self;
        path
    }

    /// Such as `nvcc 13.0`.
    fn name(&self) -> String {
        let (name, marker) =
            if matches!(self, Self::Nvcc(_)) { ("nvcc", "release ") } else { ("clang", "version ") };
        let output = toolkit::output_of(self.path(), "--version");
        let version = output.split_once(marker).and_then(|(_, rest)| rest.split([',', ' ', '\n']).next());
        version.map_or_else(|| name.to_owned(), |version| format!("{name} {version}"))
    }
}

/// How to compile.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Macros, each as `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// The compute capability, such as 90, which is also the default.
    pub compute_capability: Option<u32>,
    /// The compiler to use; by default, [`Compiler::find`]'s.
    pub compiler: Option<Compiler>,
}

/// The result of compiling a `.cu` file.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// PTX whose `.loc` directives point into the CUDA source.
    pub ptx: Source,
    /// The compiler and its version, for the report.
    pub compiler: String,
}

/// Compiles the device code of the file at `path`.
pub fn compile(path: &Path, options: &Options) -> Result<Compiled, Diagnostic> {
    let file = path.display();
    let failed = |error: std::io::Error| Diagnostic::new(format!("cannot compile {file}: {error}"));
    // The compilers would take a relative path that starts with `-` for a flag.
    let absolute = std::path::absolute(path).map_err(failed)?;
    absolute.metadata().map_err(failed)?;
    let compiler = options.compiler.clone().or_else(Compiler::find).ok_or_else(|| {
        Diagnostic::new(format!("compiling {file} needs nvcc or LLVM's clang, and neither was found"))
            .with_help(INSTALL_NVCC)
            .with_help("on macOS: brew install llvm")
    })?;
    let scratch = tempfile::tempdir().map_err(failed)?;
    let ptx_path = scratch.path().join("out.ptx");
    let mut command = command(&compiler, scratch.path(), options).map_err(failed)?;
    command.args(options.defines.iter().map(|define| format!("-D{define}")));
    let output =
        command.arg("-o").arg(&ptx_path).arg(&absolute).stdin(Stdio::null()).output().map_err(failed)?;
    let name = compiler.name();
    if !output.status.success() {
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let error =
            Diagnostic::new(format!("{name} could not compile {file}")).with_log(&with_usual_places(&log));
        return Err(match compiler {
            Compiler::Nvcc(_) => error,
            Compiler::Clang(_) => {
                error.with_help("without nvcc, the file may hold only kernels and device functions")
            }
        });
    }
    let ptx = Source { name: format!("{file}.ptx"), ..Source::read(&ptx_path)? };
    Ok(Compiled { ptx, compiler: name })
}

/// nvcc names a place as `FILE(LINE): `. Editors and our own messages have `FILE:LINE: `.
fn with_usual_places(log: &str) -> String {
    let usual = |line: &str| {
        let (place, rest) = line.split_once("): ")?;
        let (file, number) = place.rsplit_once('(')?;
        Some(format!("{file}:{}: {rest}", number.parse::<u32>().ok()?))
    };
    log.trim_end()
        .lines()
        .map(|line| usual(line).unwrap_or_else(|| line.to_owned()))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Asks nvcc for PTX with every instruction that a GPU of this compute capability has.
fn architecture_flag(capability: u32) -> String {
    match capability {
        // Without the suffix there is no `wgmma` or `setmaxnreg`.
        90 => "-gencode=arch=compute_90a,code=compute_90a".to_owned(),
        // PTX for the oldest architecture that current toolkits know also serves older presets.
        _ => format!("-arch=compute_{}", capability.max(75)),
    }
}

fn command(compiler: &Compiler, scratch: &Path, options: &Options) -> std::io::Result<Command> {
    let capability = options.compute_capability.unwrap_or(90);
    let mut command = Command::new(compiler.path());
    match compiler {
        Compiler::Nvcc(_) => {
            command.args(["-ptx", "-lineinfo", "-x", "cu"]).arg(architecture_flag(capability))
        }
        Compiler::Clang(_) => {
            let header = scratch.join("warpsim_cuda.h");
            std::fs::write(&header, HEADER)?;
            COVERED_HEADERS.iter().try_for_each(|name| std::fs::write(scratch.join(name), ""))?;
            command.args([
                "-x",
                "cuda",
                "--cuda-device-only",
                "-nocudainc",
                "-nocudalib",
                "-nostdlibinc",
                "-S",
                "-O3",
            ]);
            command.args([
                "-std=c++17",
                "-gline-directives-only",
                "-Xclang",
                "-target-feature",
                "-Xclang",
                "+ptx75",
            ]);
            command.arg(format!("--cuda-gpu-arch=sm_{}", capability.clamp(70, 80)));
            command.arg("-isystem").arg(scratch).arg("-include").arg(header)
        }
    };
    Ok(command)
}
