//! The `warpsim` command from end to end, as a user meets it.

mod asynchronous_races;
mod book;
mod browser;
mod clusters;
mod copies;
mod debugger;
mod diff;
mod examples;
#[cfg(target_os = "linux")]
mod exec;
mod explain;
mod faults;
mod findings;
mod grading;
mod hangs;
mod inputs;
mod labs;
mod library;
mod measuring;
mod needs_gpu;
mod occupancy;
mod page;
mod presets;
mod public;
mod races;
mod released;
mod reports;
mod results;
mod sweep;
mod tensor_cores;
mod trace;
mod uninit;
mod validation;
mod workloads;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const SCALE: &str = include_str!("../kernels/scale.ptx");
/// Doubles 0, 1, ... 63 into argument 1.
const RUN_SCALE: &str =
    "run scale.ptx --grid 2 --block 32 --arg f32[64]:range --arg f32[64] --arg f32:2 --arg u32:64";
/// The flags that choose each engine.
const ENGINES: [&str; 2] = ["", "--functional"];

/// A user's working folder, which starts with `scale.ptx` in it.
struct Folder(TempDir);

#[derive(Debug, PartialEq)]
struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::Builder::new().prefix("my kernels ").tempdir().unwrap());
        folder.write("scale.ptx", SCALE);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Runs a command line, whose words are parted by spaces.
    fn run(&self, line: &str) -> Outcome {
        self.run_words(line.split_whitespace())
    }

    fn run_words<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Outcome {
        Outcome::of(&mut self.command(words))
    }

    fn command<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpsim"));
        command.args(words).current_dir(&self.0);
        command
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let (output, text) = (command.output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Asserts the exit code, and that stderr holds each of `words`.
    #[track_caller]
    fn exits(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "expected `{word}` in:\n{}", self.stderr);
        }
        self
    }

    #[track_caller]
    fn succeeds(self) -> Self {
        self.exits(0, &[])
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// A kernel `k(out)` whose body starts on line 8, with the thread's index in `%t` and `out` in `%out`.
fn kernel(declarations: &str, body: &str) -> String {
    format!(
        ".version 7.0\n.target sm_75\n.address_size 64\n{declarations}\n.visible .entry k(.param .u64 out) {{\n\
         .reg .pred %p; .reg .b32 %t, %x; .reg .b64 %out, %a, %b;\n\
         mov.u32 %t, %tid.x; ld.param.u64 %out, [out];\n{body}\nret;\n}}\n"
    )
}
