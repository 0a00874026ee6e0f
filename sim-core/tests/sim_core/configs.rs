//! The config file: what it accepts, what it refuses, and the presets.

use warpsim_sim_core::{BlockDemand, Gpu, Limiter, Occupancy};

use crate::rig::{PRESETS, parse, preset};

fn refusal(text: &str) -> (Option<usize>, String) {
    let error = parse(text).unwrap_err();
    (error.line, error.message)
}

#[test]
fn a_printed_preset_reads_back_the_same_with_a_source_for_every_hardware_number() {
    for (name, text) in PRESETS {
        let file = preset(name);
        assert_eq!(parse(&file.to_ron()).unwrap(), file);
        let settings = file.config.settings().into_iter().map(|(path, _)| path);
        let is_hardware =
            |path: &String| !["name", "validated", "ideal."].iter().any(|other| path.starts_with(other));
        let unsourced: Vec<_> =
            settings.filter(is_hardware).filter(|path| !file.sources.contains_key(path)).collect();
        assert!(unsourced.is_empty(), "{name}: {unsourced:?}");
        assert!(
            text.contains("base:") || text == file.to_ron(),
            "write {name}.ron again with `warpsim config`"
        );
    }
}

#[test]
fn a_file_with_a_base_gives_what_differs_nested_or_by_path() {
    let mut expected = preset("h100").config;
    (expected.sm_count, expected.sm.l1.policy, expected.validated) = (66, "fifo".to_owned(), false);
    for text in [
        r#"(base: "h100", sm_count: 66, sm: (l1: (policy: "fifo")))"#,
        r#"Config(set: {"sm_count": 66, "sm.l1.policy": fifo}, base: "h100")"#,
        "\u{feff}(\r\n\tbase: \"h100\", // größe\r\n\tsm_count: 66 /* half */,\r\n\tsm: (l1: (policy: fifo)),\r\n)",
    ] {
        assert_eq!(parse(text).unwrap().config, expected);
    }
}

#[test]
fn a_mistake_is_refused_by_name_and_line() {
    let with = |setting| refusal(&format!("(\nbase: \"h100\",\n{setting},\n)"));
    let at_line_3 = |message: &str| (Some(3), message.to_owned());
    assert_eq!(with("sm_cuont: 4"), at_line_3("there is no setting `sm_cuont`; did you mean `sm_count`?"));
    assert_eq!(
        with("max_warps: 4"),
        at_line_3("there is no setting `max_warps`; did you mean `sm.max_warps`?")
    );
    assert_eq!(with("sm: (sub_cores: 0)"), at_line_3("`sm.sub_cores` must be from 1 to 16, not 0"));
    assert_eq!(
        with("sm_count: 3.5"),
        at_line_3("`sm_count` must be a whole number from 0 to 4294967295, not `3.5`")
    );
    assert_eq!(with("sm_count: 1, sm_count: 2"), at_line_3("`sm_count` is given twice"));
    assert_eq!(with("l2: (fetch_bytes: 96)").1, "`l2.fetch_bytes` must be a power of two, not 96");
    assert!(refusal("(sm_count: 4)").1.starts_with("this config lacks `name` and "));

    let mut config = preset("h100").config;
    config.set("dram.scheduler", "frfcfs").unwrap();
    assert_eq!(
        Gpu::new(config).err().unwrap().message,
        "`dram.scheduler` must be one of fr_fcfs, fcfs, not `frfcfs`"
    );
}

#[test]
fn occupancy_is_the_cards() {
    let config = preset("h100").config;
    let of = |threads, registers_per_thread, shared_bytes| {
        let occupancy =
            Occupancy::of(&config, BlockDemand { threads, registers_per_thread, shared_bytes, barriers: 1 });
        (occupancy.blocks_per_sm, occupancy.limiter)
    };
    // Each as the driver reported it.
    assert_eq!(of(256, 12, 0), (8, Limiter::Warps));
    assert_eq!(of(32, 12, 0), (32, Limiter::Blocks));
    assert_eq!(of(256, 48, 0), (5, Limiter::Registers));
    assert_eq!(of(128, 38, 16), (12, Limiter::Registers));
    assert_eq!(of(128, 12, 26 * 1024), (8, Limiter::SharedMemory));
}
