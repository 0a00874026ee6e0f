//! `measure` and `compare` against a stand-in for the driver, which can be broken as a real one cannot.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use crate::{Folder, Outcome, RUN_SCALE, SCALE, kernel};

static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fake-driver");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/fake_driver.rs");
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc
        .args([source, "--edition=2021", "--crate-type=cdylib", "--crate-name=cuda", "--out-dir"])
        .arg(&folder);
    assert!(rustc.status().unwrap().success());
    folder
});

impl Folder {
    /// Runs a command line on a machine whose driver has this trouble, and whose programs are those in `bin`.
    pub(crate) fn on_fake_gpu(&self, trouble: &str, line: &str) -> Outcome {
        let mut command = self.command(line.split_whitespace());
        command.env("LD_LIBRARY_PATH", &*DRIVER).env("FAKE_DRIVER", trouble).env("PATH", self.path("bin"));
        Outcome::of(&mut command)
    }

    fn install_ncu(&self, script: &str) {
        self.write(
            "bin/ncu",
            format!("#!/bin/sh\nwhile [ \"$1\" != --log-file ]; do shift; done\n{script}\n"),
        );
        fs::set_permissions(self.path("bin/ncu"), fs::Permissions::from_mode(0o755)).unwrap();
    }
}

/// `RUN_SCALE`'s job under another command.
fn scale(command: &str, flags: &str) -> String {
    format!("{} {flags}", RUN_SCALE.replacen("run", command, 1))
}

#[test]
fn without_a_usable_gpu_each_command_names_the_cause() {
    let folder = Folder::new();
    for line in ["measure vector-add", "compare vector-add", "validate --gpu", "config --from-gpu"] {
        folder.on_fake_gpu("no-card", line).exits(2, &["no GPU can be used", "CUDA_ERROR_NO_DEVICE"]);
        folder.on_fake_gpu("old", line).exits(2, &["too old", "CUDA 10.2", "11.0 or later"]);
        folder.on_fake_gpu("", &format!("{line} --device 3")).exits(2, &["there is no GPU 3"]);
        // Whether this machine has no driver or a hidden card, that is the answer.
        let hidden = Outcome::of(folder.command(line.split(' ')).env("CUDA_VISIBLE_DEVICES", ""));
        assert!(hidden.exits(2, &["GPU"]).stderr.starts_with("error: no "));
    }
}

#[test]
fn a_failed_measurement_names_its_cause_and_leaves_the_old_record() {
    let failures: [(&str, &str, i32, &[&str]); 7] = [
        (
            "bad-ptx",
            "",
            2,
            &["rejected scale.ptx", "CUDA_ERROR_INVALID_PTX", "scale.ptx:9: error", "compiler's words"],
        ),
        ("new-ptx", "", 2, &["too old for this PTX", "CUDA 12.4 or earlier"]),
        ("fault", "", 1, &["`scale` faulted on the card", "CUDA_ERROR_ILLEGAL_ADDRESS"]),
        ("hang", "--timeout 1", 1, &["still running", "--timeout"]),
        ("", "--expect 1=right/arg1.npy", 1, &["on the card, `arg1` does not match"]),
        ("", "--shared-bytes 999999", 2, &["999999 bytes of dynamic shared memory"]),
        ("", "--arg u32:1", 2, &["takes 4 arguments, but got 5"]),
    ];
    let folder = Folder::new();
    folder.run(&scale("run", "--functional --save right")).succeeds();
    folder.write("records/old.json", "the last one");
    for (trouble, flags, code, words) in failures {
        let line = scale(
            "measure",
            &format!("--timer events --out records/old.json --save records/buffers {flags}"),
        );
        assert_eq!(folder.on_fake_gpu(trouble, &line).exits(code, words).stdout, "");
        assert_eq!(fs::read_to_string(folder.path("records/old.json")).unwrap(), "the last one");
        assert_eq!(fs::read_dir(folder.path("records")).unwrap().count(), 1);
    }
    folder
        .on_fake_gpu("", "measure vector-add --timer events --param n=500000000")
        .exits(2, &["no room", "`a`"]);
    folder
        .on_fake_gpu("", &scale("measure", "--out nowhere/new.json"))
        .exits(2, &["cannot write nowhere/new.json"]);
}

#[test]
fn a_record_holds_the_card_the_method_and_the_times() {
    let folder = Folder::new();
    let outcome =
        folder.on_fake_gpu("prints", &scale("measure", "--timer events --repeats 3 --json")).succeeds();
    let record = outcome.json();
    assert_eq!(outcome.stderr, "hello from the card\n");
    assert_eq!((&record["schema"], &record["card"]["name"]), (&json!(1), &json!("Fake GPU")));
    assert_eq!(record["method"], json!({"timer": "events", "repeats": 3, "warm": false}));
    assert_eq!(
        (&record["sm_clock_mhz"], &record["empty_kernel"]["cold_ns"]["median"]),
        (&json!(1500.0), &json!(3000))
    );
    let time = json!({"median": 4000, "quartiles": [4000, 4000], "range": [4000, 4000]});
    let launch = json!({"kernel": "scale", "cache": "Cold", "time_ns": time,
        "registers_per_thread": 16, "blocks_per_sm": 12, "warps_per_sm": 12});
    assert_eq!(record["launches"], json!([launch]));

    let warm = folder.on_fake_gpu("", &scale("measure", "--timer events --warm --json")).succeeds().json();
    assert_eq!(
        (warm["launches"].as_array().unwrap().len(), &warm["launches"][0]["cache"]),
        (1, &json!("Warm"))
    );
}

#[test]
fn an_empty_kernel_has_no_error_whatever_the_fixed_cost() {
    let folder = Folder::new();
    folder
        .write("empty.ptx", ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }\n");
    for flags in ["", "--warm", "--set launch.overhead_cycles=50000"] {
        let line =
            format!("compare empty.ptx --grid 1 --block 32 --timer events --config h100 --json {flags}");
        let outcome = folder
            .on_fake_gpu("", &line)
            .exits(0, &["`h100` is not the Fake GPU", "132 SMs against the card's 4"]);
        assert_eq!(outcome.json()["config"]["sm_clock_mhz"], 1500.0);
        assert!(outcome.json()["error_percent"].as_f64().unwrap().abs() < 1e-6, "{}", outcome.stdout);
    }
}

#[test]
fn a_difference_in_the_results_has_a_place_and_a_likely_cause() {
    let causes = [
        ("red.global.add.f32 [%out + 4], 0f3f800000;", "floating-point atomics"),
        ("ex2.approx.ftz.f32 %x, %t; st.global.b32 [%out + 4], %x;", "approximate instructions"),
        ("st.global.b32 [%out + 4], 0x3f800000;", "a race"),
    ];
    let folder = Folder::new();
    for (body, cause) in causes {
        folder.write("k.ptx", kernel("", body));
        let line = "compare k.ptx --grid 1 --block 1 --arg f32[4] --timer events --config classroom";
        let text = folder.on_fake_gpu("", line).succeeds().stdout;
        for words in ["1 of 4 elements differ", "[1]: 1.0 simulated and 0.0 measured", cause] {
            assert!(text.contains(words), "expected `{words}` in:\n{text}");
        }
    }
}

#[test]
fn a_record_is_compared_without_a_gpu_and_only_with_its_own_job() {
    let folder = Folder::new();
    folder.on_fake_gpu("", &scale("measure", "--timer events --out r.json")).succeeds();
    let live = folder.on_fake_gpu("", &scale("compare", "--timer events --config classroom")).succeeds();
    assert_eq!(folder.run("compare r.json --config classroom"), live);
    assert_eq!(folder.run(&scale("compare", "--record r.json --config classroom")), live);

    let record = fs::read_to_string(folder.path("r.json")).unwrap();
    folder.write("windows.json", format!("\u{feff}{}", record.replace('\n', "\r\n")));
    folder.write("scale.ptx", format!("// a comment\n{}", SCALE.replace('\n', "\r\n")));
    assert_eq!(folder.run("compare windows.json --config classroom").stderr, live.stderr);
    folder.write("scale.ptx", SCALE.replace("ret;", "ret; ret;"));
    folder.run("compare r.json --config classroom").exits(0, &["the PTX is not the one that was measured"]);

    folder
        .run("compare vector-add --record r.json")
        .exits(2, &["other launches", "measure scale.ptx --grid 2"]);
    let broken = [
        (record[..record.len() / 2].to_owned(), "not a record"),
        (record.replace("\"schema\": 1", "\"schema\": 2"), "schema 2"),
        (record.replace("\"stride\": 1", "\"stride\": 0"), "do not fit"),
        (record.replace("4000", "0"), "above zero"),
        (record.replace("1500.0", "0.0"), "sm_clock_mhz"),
    ];
    for (text, words) in broken {
        folder.write("broken.json", text);
        folder.run("compare broken.json").exits(2, &[words]);
    }
}

#[test]
fn counters_come_from_the_profiler_and_its_refusal_keeps_the_times() {
    let (folder, line) = (Folder::new(), scale("measure", "--timer events --counters --json"));
    folder.install_ncu(r#"printf '"ID","dram__bytes_read.sum"\n"","byte"\n"0","2,560"\n' > "$2""#);
    let record = folder.on_fake_gpu("", &line).succeeds().json();
    assert_eq!(record["launches"][0]["counters"], json!({"dram__bytes_read.sum": 2560.0}));

    folder.install_ncu(
        r#"echo '==ERROR== ERR_NVGPUCTRPERM - The user does not have permission' > "$2"; exit 1"#,
    );
    let denied =
        folder.on_fake_gpu("", &line).exits(0, &["the times stand", "NVreg_RestrictProfilingToAdminUsers=0"]);
    assert_eq!(denied.json()["launches"][0]["time_ns"]["median"], 4000);
}
