//! Builds the shim with the host's C compiler, and keeps it by the content of its source.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io};

use assembler::Diagnostic;
use sha2::{Digest, Sha256};
use sim_core::GlobalMemory;
use strum::{EnumMessage, IntoEnumIterator};

use crate::Binary;
use crate::api::{self, Code};

const SOURCE: &str = include_str!("shim.c");
/// What `shim.c` defines by hand.
const HANDWRITTEN: [&str; 11] = [
    "__cudaPopCallConfiguration",
    "__cudaPushCallConfiguration",
    "cudaCreateChannelDesc",
    "cudaGetDriverEntryPoint",
    "cudaGetDriverEntryPointByVersion",
    "cudaGetErrorName",
    "cudaGetErrorString",
    "cudaMalloc3D",
    "cudaMalloc3DArray",
    "cudaMemset3D",
    "cudaMemset3DAsync",
];
const FLAGS: [&str; 4] = ["-std=c11", "-shared", "-fPIC", "-pthread"];

/// The shim for `binary`. It has the calls that we lack too, so that the program gets as far as the first of them.
pub(super) fn open(binary: &Binary) -> Result<File, Diagnostic> {
    let (soname, tables) = (format!("libcudart.so.{}", binary.version), tables(&binary.calls));
    let key = Sha256::digest([SOURCE, &tables, &soname, env::consts::ARCH].join("\0"));
    let cache = dirs::cache_dir().map(|cache| cache.join("warpsim").join("runtime"));
    let kept = cache.as_ref().map(|cache| cache.join(format!("{key:x}.so")));
    if let Some(file) = kept.as_ref().and_then(|kept| File::open(kept).ok()) {
        return Ok(file);
    }
    // Made beside the cache's entries, so that one rename adds it whole.
    let beside =
        cache.and_then(|cache| fs::create_dir_all(&cache).and_then(|()| tempfile::tempdir_in(cache)).ok());
    let scratch = beside.map_or_else(tempfile::tempdir, Ok).map_err(failed)?;
    compile(scratch.path(), &soname, &tables, &[])?;
    let built = scratch.path().join("shim.so");
    let file = File::open(&built).map_err(failed)?;
    // Without a cache it is built again next time, which is as good.
    let _ = kept.map(|kept| fs::rename(built, kept));
    Ok(file)
}

fn failed(error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot build warpsim's CUDA runtime: {error}"))
}

fn compile(folder: &Path, soname: &str, tables: &str, more_flags: &[&str]) -> Result<(), Diagnostic> {
    let versions = format!("{soname} {{ global: cuda*; __cuda*; local: *; }};");
    for (name, text) in [("shim.c", SOURCE), ("tables.h", tables), ("versions", &versions)] {
        fs::write(folder.join(name), text).map_err(failed)?;
    }
    let mut command = Command::new("cc");
    command.current_dir(folder).args(FLAGS).args(more_flags).args(["shim.c", "-o", "shim.so"]);
    let output =
        command.arg(format!("-Wl,-soname,{soname},--version-script,versions")).stdin(Stdio::null()).output();
    let output =
        output.map_err(|error| failed(error).with_help("it needs a C compiler named `cc`: install gcc"))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(failed(io::Error::other(String::from_utf8_lossy(&output.stderr))))
    }
}

fn tables(imports: &BTreeSet<String>) -> String {
    let ours = api::names().flat_map(|name| api::SUFFIXES.map(|suffix| format!("{name}{suffix}")));
    let mut calls: BTreeSet<_> = ours.chain(imports.iter().cloned()).collect();
    calls.retain(|name| name.contains("cuda") && !HANDWRITTEN.contains(&api::plain_name(name)));
    let (first, end) = (GlobalMemory::ADDRESSES.start, GlobalMemory::ADDRESSES.end);
    let mut text = format!(
        "#define FIRST_ADDRESS {first}UL\n#define ADDRESS_SPAN {}UL\n#define PLAIN_CALLS(X)",
        end - first
    );
    for name in calls {
        let _ = write!(text, " X({name})");
    }
    text += "\n#define ERRORS(X)";
    for code in Code::iter() {
        let _ =
            write!(text, " X({}, \"{code}\", \"{}\")", code as u32, code.get_message().unwrap_or_default());
    }
    text + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs the C compiler that nvcc needs"]
    fn the_shim_passes_the_compilers_warnings_and_its_analyser_needs_nvcc() {
        let strict =
            ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror", "-fanalyzer"];
        let tables = tables(&["cudaGraphLaunch".to_owned()].into());
        let built = compile(tempfile::tempdir().unwrap().path(), "libcudart.so.13", &tables, &strict);
        assert_eq!(built.map_err(|error| error.to_string()), Ok(()));
    }
}
