//! `measure`, `compare`, `validate --gpu` and `config --from-gpu` on a real card, with CUPTI and Nsight Compute.
//! They time the card, so run them one at a time: `cargo test needs_gpu -- --ignored --test-threads 1`.

use serde_json::Value;

use crate::{Folder, Outcome, RUN_SCALE, kernel};

const ONE_THREAD: &str = "k.ptx --grid 1 --block 1 --arg u32[4]";

fn median_us(spread: &Value) -> f64 {
    spread["median"].as_f64().unwrap() / 1e3
}

fn with_kernel(declarations: &str, body: &str) -> Folder {
    let folder = Folder::new();
    folder.write("k.ptx", kernel(declarations, body));
    folder
}

#[test]
#[ignore = "needs a GPU"]
fn the_card_computes_what_the_simulator_does() {
    let comparison =
        Folder::new().run(&(RUN_SCALE.replacen("run", "compare", 1) + " --json")).succeeds().json();
    assert_eq!(
        (comparison["buffers"].as_u64(), comparison["differences"].as_array().unwrap().len()),
        (Some(2), 0)
    );
}

#[test]
#[ignore = "needs a GPU"]
fn both_timers_agree_with_nsight_compute_once_an_empty_kernel_is_taken_off() {
    let folder = with_kernel("", "");
    let times = |job: &str| {
        let record = folder.run(&format!("measure {job} --counters --json")).succeeds().json();
        let profiled = record["launches"][0]["counters"]["gpu__time_duration.sum"].as_f64().unwrap() / 1e3;
        (
            median_us(&record["launches"][0]["time_ns"]) - median_us(&record["empty_kernel"]["cold_ns"]),
            profiled,
        )
    };
    let (_, fixed_cost) = times(ONE_THREAD);
    for timer in ["cupti", "events"] {
        let (ours, profiled) = times(&format!("vector-add --param n=16000000 --timer {timer}"));
        assert!(
            ((ours + fixed_cost) / profiled - 1.0).abs() < 0.05,
            "{timer}: {ours} + {fixed_cost} and {profiled}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_cold_launch_misses_in_l2_and_a_warm_one_hits() {
    let [cold, warm] = ["", "--warm"].map(|flag| {
        let record = Folder::new().run(&format!("measure dram-latency --json {flag}")).succeeds().json();
        median_us(&record["launches"][0]["time_ns"])
    });
    assert!(cold > 1.4 * warm, "{cold} µs cold and {warm} µs warm");
}

#[test]
#[ignore = "needs a GPU"]
fn every_repeat_starts_from_the_same_buffers_and_variables() {
    let body = "atom.global.add.u32 %x, [%out], 1; atom.global.add.u32 %t, [runs], 1;
        or.b32 %x, %x, %t; setp.ne.u32 %p, %x, 0; @%p trap;";
    with_kernel(".global .u32 runs;", body).run(&format!("measure {ONE_THREAD}")).succeeds();
}

#[test]
#[ignore = "needs a GPU"]
fn what_a_kernel_prints_comes_once_and_not_in_the_record() {
    let declarations = ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a); \
        .global .b8 text[4] = {104, 105, 10, 0};";
    let body = "cvta.global.u64 %a, text; { .param .b64 f; .param .b64 a; .param .b32 r;
        st.param.b64 [f], %a; st.param.b64 [a], 0; call (r), vprintf, (f, a); }";
    let outcome = with_kernel(declarations, body).run(&format!("measure {ONE_THREAD} --json")).succeeds();
    assert_eq!((outcome.stderr.as_str(), outcome.json()["schema"].as_u64()), ("hi\n", Some(1)));
}

#[test]
#[ignore = "needs a GPU"]
fn what_the_driver_or_the_card_refuses_leaves_no_record() {
    let four_seconds = "mov.u64 %a, %globaltimer; add.u64 %a, %a, 4000000000;
        wait: mov.u64 %b, %globaltimer; setp.lt.u64 %p, %b, %a; @%p bra wait;";
    let failures: [(String, i32, &[&str]); 5] = [
        (kernel("", "add.u32 %x, %t, %out;"), 2, &["the driver rejected k.ptx", "k.ptx:8: error"]),
        (kernel("", "").replace("7.0", "99.0"), 2, &["too old for this PTX"]),
        (kernel("", "mov.u64 %a, 8; st.global.u32 [%a], %t;"), 1, &["`k` faulted", "ILLEGAL_ADDRESS"]),
        (kernel("", "trap;"), 1, &["`k` faulted"]),
        (kernel("", four_seconds), 1, &["still running"]),
    ];
    let (folder, line) = (Folder::new(), format!("measure {ONE_THREAD} --timeout 1 --out r.json"));
    for (ptx, code, words) in failures {
        folder.write("k.ptx", ptx);
        folder.run(&line).exits(code, words);
    }
    folder.run(&line.replace("--block 1", "--block 2048")).exits(2, &["2048 threads"]);
    Outcome::of(folder.command(line.split(' ')).env("CUDA_VISIBLE_DEVICES", "")).exits(2, &["NO_DEVICE"]);
    assert!(!folder.path("r.json").exists());
}

#[test]
#[ignore = "needs a GPU"]
fn a_fitted_config_is_the_cards_and_predicts_it() {
    let folder = Folder::new();
    folder.run("config --from-gpu --out card.ron").succeeds();
    let text = std::fs::read_to_string(folder.path("card.ron")).unwrap();
    let settings = text.lines().filter(|line| line.contains(": ") && line.contains(", //"));
    assert!(
        settings.into_iter().all(|line| line.contains("measured") || line.contains("inherited")),
        "{text}"
    );
    let outcome =
        folder.run("validate vector-add l2-latency stencil --gpu --config card.ron --json").succeeds();
    assert_eq!(outcome.stderr, "");
    assert!(outcome.json()["overall"]["mean_error_percent"].as_f64().unwrap() < 20.0, "{}", outcome.stdout);
}
