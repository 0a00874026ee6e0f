//! `warpsim diff`.

use serde_json::json;

use crate::findings::{FULL, TILE, shared_loads};
use crate::{Folder, RUN_SCALE, kernel};

/// Saves a run's report, and gives its cycles.
fn save(folder: &Folder, name: &str, command: &str) -> Option<f64> {
    let outcome = folder.run(&format!("{command} --json")).succeeds();
    folder.write(name, &outcome.stdout);
    outcome.json()["cycles"].as_f64()
}

#[test]
fn a_diff_says_what_changed_and_what_it_gained() {
    let folder = Folder::new();
    folder.write("k.ptx", kernel(TILE, &shared_loads(16)));
    let before = save(&folder, "a.json", FULL).unwrap();
    folder.write("k.ptx", kernel(TILE, &shared_loads(17)).replace("entry k", "entry padded"));
    let after = save(&folder, "b.json", &format!("{FULL} --set sm_count=4")).unwrap();

    let text = folder.run("diff a.json b.json").succeeds().stdout;
    let speed_up = format!("{:.2} times as fast", before / after);
    for words in [&speed_up, "2 -> 4  x2  config.sm_count", "k -> padded", "Gone: bank_conflicts", "line 10"]
    {
        assert!(text.contains(words), "expected `{words}` in:\n{text}");
    }
    let diff = folder.run("diff a.json b.json --json").succeeds().json();
    let conflicts =
        &diff["kernels"][0]["figures"]["metrics.l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum"];
    assert_eq!(*conflicts, json!({"before": 256.0 * 32.0 * 15.0, "after": 0.0}));
    assert!(folder.run("diff a.json a.json").succeeds().stdout.ends_with("k: no change\n"));
}

#[test]
fn a_report_may_be_untimed_or_saved_by_an_editor() {
    let folder = Folder::new();
    save(&folder, "a.json", RUN_SCALE);
    save(&folder, "f.json", &format!("{RUN_SCALE} --functional"));
    assert!(folder.run("diff f.json a.json").succeeds().stdout.starts_with("Time: not simulated -> "));
    let pretty = format!("\u{feff}{:#}\n", folder.run(&format!("{RUN_SCALE} --json")).json());
    folder.write("b.json", pretty.replace('\n', "\r\n"));
    assert!(folder.run("diff a.json b.json").succeeds().stdout.ends_with("scale: no change\n"));
}

#[test]
fn what_is_not_a_report_is_refused_by_name() {
    let folder = Folder::new();
    save(&folder, "a.json", RUN_SCALE);
    folder.run("diff a.json b.json").exits(2, &["cannot read b.json"]);
    let utf16: Vec<u8> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (contents, message) in [
        (&b""[..], "b.json:1"),
        (b"{\n\"schema\": 1, \"kernels\": [", "b.json:2"),
        (b"{}", "schema"),
        (b"{\"schema\": 2}", "has schema 2, but this warpsim reads up to 1"),
        (&utf16, "UTF-8"),
    ] {
        folder.write("b.json", contents);
        folder.run("diff a.json b.json").exits(2, &[message]);
    }
}

#[test]
fn a_limit_on_registers_is_among_the_settings_that_changed() {
    let folder = Folder::new();
    save(&folder, "free.json", RUN_SCALE);
    save(&folder, "limited.json", &format!("{RUN_SCALE} --max-registers 24"));
    assert!(folder.run("diff free.json limited.json").succeeds().stdout.contains("max_registers"));
}
