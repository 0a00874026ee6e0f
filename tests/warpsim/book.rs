//! The `warpsim` commands in the shell blocks of the README and the book.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use crate::Folder;

/// Commands with these words need a GPU or a cluster, or run the whole library. Tests of their own cover them.
const NOT_RUN: [&str; 5] = ["measure", "compare", "validate", "--from-gpu", "--slurm"];

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// Calls `check` with each command, and a folder that the commands of its page share.
fn each_command(check: impl Fn(&Folder, &str)) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut count = 0;
    for page in pages(&root.join("book/src")).into_iter().chain([root.join("README.md")]) {
        let (folder, text) = (Folder::new(), fs::read_to_string(page).unwrap().replace("\\\n", " "));
        let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("sh\n"));
        for command in blocks.flat_map(str::lines).filter(|line| line.starts_with("warpsim ")) {
            check(&folder, command.split(" # ").next().unwrap());
            count += 1;
        }
    }
    assert!(count > 20);
}

fn shell(folder: &Folder, command: &str) -> Output {
    let binaries = Path::new(env!("CARGO_BIN_EXE_warpsim")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), env::var("PATH").unwrap());
    Command::new("sh").args(["-c", command]).env("PATH", path).current_dir(folder.path("")).output().unwrap()
}

#[test]
#[cfg(unix)]
fn every_flag_in_the_book_exists() {
    each_command(|folder, command| {
        // Flags are read in order, so help comes only if all before it are known.
        let command = command.split(" -- ").next().unwrap();
        let output = shell(folder, &format!("warpsim() {{ command warpsim \"$@\" --help; }}; {command}"));
        assert!(output.status.success(), "{command}\n{}", String::from_utf8_lossy(&output.stderr));
    });
}

#[test]
#[ignore = "needs a release build, and nvcc"]
fn every_command_in_the_book_runs_needs_release() {
    each_command(|folder, command| {
        if command.split(' ').any(|word| NOT_RUN.contains(&word)) {
            return;
        }
        let output = shell(folder, command);
        let message = String::from_utf8_lossy(&output.stderr);
        let is_readers_file = |word: &str| {
            let file = word.trim_start_matches('@');
            file.contains('.')
                && ["read", "compile"].iter().any(|verb| message.contains(&format!("cannot {verb} {file}:")))
        };
        assert!(output.status.success() || command.split(' ').any(is_readers_file), "{command}\n{message}");
    });
}
