//! Lists the files in `configs/`, `labs/` and `workloads/`, so that the binary embeds a new one without further ado.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut files = Vec::new();
    for folder in ["configs", "labs", "workloads"] {
        println!("cargo::rerun-if-changed={folder}");
        collect(folder, &mut files)?;
    }
    files.sort();
    let entry =
        |path| format!("({path:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))),\n");
    let table: String = files.iter().map(entry).collect();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("embedded.rs"), format!("&[\n{table}]"))
}

fn collect(folder: &str, files: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = format!("{folder}/{}", entry?.file_name().display());
        if Path::new(&path).is_dir() {
            collect(&path, files)?;
        } else if [".ron", ".ptx", ".cu", ".cuh", ".py", ".json"].iter().any(|kind| path.ends_with(kind)) {
            files.push(path);
        }
    }
    Ok(())
}
