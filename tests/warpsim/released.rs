//! What earlier releases promised, from the samples in `tests/released`.
//!
//! Each release has a folder, whose `runs.txt` lists commands on its files. They must still end as they did, and write
//! every key that they wrote then, with the same type. No value is compared, since the model may change.
//!
//! With `WARPSIM_FREEZE=1` these tests write this version's samples instead. That is for before its release.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Folder;

/// Objects whose keys depend on what the model found.
const FOUND_BY_THE_MODEL: [&str; 3] = ["stalls", "kernels.figures", "kernels.lines"];

struct Release {
    samples: PathBuf,
    is_being_frozen: bool,
}

fn releases() -> Vec<Release> {
    let current = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    assert!(root.join(current).is_dir(), "version {current} has no samples");
    let release = |samples: PathBuf| Release {
        is_being_frozen: samples.ends_with(current) && std::env::var_os("WARPSIM_FREEZE").is_some(),
        samples,
    };
    fs::read_dir(root).unwrap().map(|entry| release(entry.unwrap().path())).collect()
}

impl Release {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.samples.join(name)).unwrap()
    }

    fn copy(&self) -> Folder {
        let folder = Folder::new();
        for entry in fs::read_dir(&self.samples).unwrap().map(Result::unwrap) {
            folder.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
        folder
    }

    /// Holds what is written now to a sample.
    fn hold(&self, sample: &str, now: &str) {
        if self.is_being_frozen {
            return fs::write(self.samples.join(sample), now).unwrap();
        }
        let (then, now) = (promises(sample, &self.read(sample)), promises(sample, now));
        let broken: Vec<_> = then.difference(&now).collect();
        assert!(
            broken.is_empty(),
            "{} has what is now missing: {broken:#?}",
            self.samples.join(sample).display()
        );
    }

    fn repeat_runs(&self, is_wanted: impl Fn(&str) -> bool) {
        let (folder, runs, mut count) = (self.copy(), self.read("runs.txt"), 0);
        for line in runs.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let [code, sample, command] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let outcome = match command.split(' ').next().unwrap() {
                name if !is_wanted(name) => continue,
                #[cfg(target_os = "linux")]
                "measure" => folder.on_fake_gpu("", command),
                #[cfg(not(target_os = "linux"))]
                "measure" | "exec" => continue,
                _ => folder.run(command),
            };
            assert_eq!(outcome.code, code.parse().ok(), "{command}\n{}", outcome.stderr);
            let to_file = command.ends_with(" OUT");
            let now = if to_file { fs::read_to_string(folder.path("OUT")).unwrap() } else { outcome.stdout };
            if sample != "-" {
                self.hold(sample, &now);
                // Later commands read the sample, which freezing has just changed.
                folder.write(sample, self.read(sample));
            }
            count += 1;
        }
        assert!(count > 0 || cfg!(not(target_os = "linux")));
    }
}

/// What a reader of such a file may rely on. A config and machine code are only there to be opened.
fn promises(name: &str, text: &str) -> BTreeSet<String> {
    match name.rsplit('.').next().unwrap() {
        "json" => keys("", &serde_json::from_str(text).unwrap()),
        "csv" => text.lines().next().unwrap().split(',').map(str::to_owned).collect(),
        "txt" => text.lines().map(str::to_owned).collect(),
        _ => BTreeSet::new(),
    }
}

/// The path and the type of everything in `value`. The items of a list share a path.
fn keys(path: &str, value: &Value) -> BTreeSet<String> {
    let (kind, inner): (_, BTreeSet<_>) = match value {
        Value::Null => return BTreeSet::new(),
        Value::Bool(_) => ("a boolean", BTreeSet::new()),
        Value::Number(number) => {
            (if number.is_f64() { "a number" } else { "a whole number" }, BTreeSet::new())
        }
        Value::String(_) => ("a string", BTreeSet::new()),
        Value::Array(items) => {
            ("a list", items.iter().flat_map(|item| keys(&format!("{path}[]"), item)).collect())
        }
        Value::Object(fields) => {
            let is_found = FOUND_BY_THE_MODEL
                .iter()
                .any(|end| path.replace("[]", "").ends_with(end) && !path.ends_with(']'));
            let name = |key| if is_found { format!("{path}.*") } else { format!("{path}.{key}") };
            ("an object", fields.iter().flat_map(|(key, field)| keys(&name(key), field)).collect())
        }
    };
    inner.into_iter().chain([format!("{path} is {kind}")]).collect()
}

#[test]
fn released_files_open_and_released_keys_are_written() {
    releases().iter().for_each(|release| release.repeat_runs(|command| command != "exec"));
}

#[test]
#[ignore = "needs nvcc"]
fn released_keys_of_programs_are_written_needs_nvcc() {
    releases().iter().for_each(|release| release.repeat_runs(|command| command == "exec"));
}

/// Each way to write an argument of a command, such as `--grid VALUE`, `--check races` or, by position, `$1`.
fn spellings(argument: &clap::Arg) -> Vec<String> {
    let longs = argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default());
    let names = (longs.map(|long| format!("--{long}")))
        .chain(argument.get_short().map(|short| format!("-{short}")))
        .chain(argument.get_index().map(|index| format!("${index}")));
    let values: Vec<_> = match argument.get_possible_values() {
        _ if !argument.get_action().takes_values() => vec![String::new()],
        named if named.is_empty() => vec![" VALUE".to_owned()],
        named => named.iter().map(|value| format!(" {}", value.get_name())).collect(),
    };
    names.flat_map(|name| values.iter().map(move |value| format!("{name}{value}"))).collect()
}

#[test]
fn released_commands_and_flags_are_accepted() {
    let (mut warpsim, mut lines) = (warpsim::cli::command(), String::new());
    warpsim.build();
    for command in warpsim.get_subcommands().filter(|command| command.get_name() != "help") {
        let shown = command.get_arguments().filter(|argument| !argument.is_hide_set());
        lines
            .extend(shown.flat_map(spellings).map(|spelling| format!("{} {spelling}\n", command.get_name())));
    }
    releases().iter().for_each(|release| release.hold("flags.txt", &lines));
}

#[test]
fn a_newer_file_is_refused_for_its_version_whatever_else_it_holds() {
    let folder = Folder::new();
    let rons = [
        "(version: 2)",
        "(novelty: Some(Thing(x: [1, 'c'], y: {1: ()})), base: (name: 1), title: 3, source: [], version: 2)",
        "\u{feff}// Saved by an editor.\r\n#![enable(implicit_some)]\r\nRenamed(launches: 5, version: 2,)\r\n",
    ];
    for text in rons {
        folder.write("new.ron", text);
        for command in ["run new.ron", "lab new.ron", "config new.ron"] {
            folder.run(command).exits(2, &["new.ron", "version 2", "needs a newer warpsim"]);
        }
    }
    folder.write("new.json", r#"{"kernels": 5, "measurements": {}, "card": [], "schema": 2}"#);
    for command in ["diff new.json new.json", "compare new.json", "validate launch-cost --record new.json"] {
        folder.run(command).exits(2, &["new.json", "schema 2", "needs a newer warpsim"]);
    }
}
