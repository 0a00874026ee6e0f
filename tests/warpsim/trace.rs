//! `--trace`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;

use crate::{Folder, RUN_SCALE, kernel};

const RUN: &str = "run vector-add --param n=4096 --config classroom --json --trace t.json";

fn events(folder: &Folder) -> Vec<Value> {
    let mut trace: Value = serde_json::from_slice(&fs::read(folder.path("t.json")).unwrap()).unwrap();
    serde_json::from_value(trace["traceEvents"].take()).unwrap()
}

fn number(event: &Value, key: &str) -> u64 {
    event[key].as_u64().unwrap_or(0)
}

#[test]
fn a_trace_adds_up_to_the_report() {
    let folder = Folder::new();
    let report = folder.run(&format!("{RUN} --sm all")).succeeds().json();
    let (launch, events) = (&report["kernels"][0], events(&folder));
    let of = |category: &'static str| events.iter().filter(move |event| event["cat"] == category);
    let cycles = |category| of(category).map(|event| number(event, "dur")).sum::<u64>();
    assert_eq!(launch["warp_instructions"], cycles("issue"));
    assert_eq!(launch["cycles"], cycles("launch"));
    let warp_cycles: u64 =
        launch["lines"].as_array().unwrap().iter().map(|line| number(line, "warp_cycles")).sum();
    assert_eq!(cycles("issue") + cycles("stall"), warp_cycles);
    assert_eq!(of("block").count(), 2 * 16);

    let reads: Vec<_> = events.iter().filter(|event| event["name"] == "DRAM read GB/s").collect();
    let area = |ends: &[&Value]| {
        ends[0]["args"]["value"].as_f64().unwrap() * (number(ends[1], "ts") - number(ends[0], "ts")) as f64
    };
    let bytes =
        reads.windows(2).map(area).sum::<f64>() * 1e3 / report["config"]["sm_clock_mhz"].as_f64().unwrap();
    assert!(
        (bytes / launch["metrics"]["dram__bytes_read.sum"].as_f64().unwrap() - 1.0).abs() < 0.01,
        "{bytes}"
    );

    // Viewers drop slices that overlap on one thread.
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for slice in events.iter().filter(|event| event["ph"] == "X") {
        threads.entry(number(slice, "tid")).or_default().push((number(slice, "ts"), number(slice, "dur")));
    }
    for slices in threads.values_mut() {
        slices.sort_unstable();
        assert!(slices.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0));
    }
}

#[test]
fn a_trace_keeps_to_its_window_and_its_sms() {
    let folder = Folder::new();
    folder.run(&format!("{RUN} --sm 1 --cycles 1200..1500")).succeeds();
    let events: Vec<_> = events(&folder).into_iter().filter(|event| event["ph"] != "M").collect();
    assert!(
        events
            .iter()
            .all(|event| number(event, "ts") >= 1200 && number(event, "ts") + number(event, "dur") <= 1500)
    );
    assert_eq!(events.iter().map(|event| number(event, "pid")).collect::<BTreeSet<_>>(), [0, 2].into());
}

#[test]
fn a_hang_is_traced_as_far_as_it_came() {
    let folder = Folder::new();
    folder.write("k.ptx", kernel("", "spin: bra spin;"));
    folder.run("run k.ptx --grid 1 --block 32 --arg u32[1] --max-cycles 6000 --trace t.json").exits(1, &[]);
    let events = events(&folder);
    assert!(events.iter().filter(|event| event["name"] == "bra").count() > 10);
    assert_eq!(events.iter().filter(|event| event["cat"] == "block").count(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    for run in [RUN_SCALE, "run vector-add --param n=65536 --config classroom"] {
        Folder::new().run(&format!("{run} --trace /dev/full")).exits(2, &["cannot write /dev/full"]);
    }
}
