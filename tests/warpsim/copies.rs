//! Asynchronous copies and mbarriers.

use std::fmt::Write;
use std::fs;

use crate::{ENGINES, Folder, Outcome};

const RECORDED: &str = include_str!("../fixtures/copies/h100.txt");
const PTXAS: &str = "--assembler ptxas";
const RIGHT: [&str; 5] = ["by_thread", "by_arrival", "in_bulk", "to_a_peer", "with_a_new_map"];

/// Runs one of the kernels that copy the numbers from 1 on, and gives how many of them it did.
fn run(kernel: &str, mistake: u32, flags: &str) -> (Outcome, usize) {
    let folder = Folder::new();
    let source = match kernel {
        "with_a_new_map" => include_str!("../kernels/edited_map.ptx"),
        _ => include_str!("../kernels/copies.ptx"),
    };
    folder.write("k.ptx", source);
    let blocks = if kernel == "to_a_peer" { 2 } else { 1 };
    let outcome = folder.run(&format!(
        "run k.ptx --kernel {kernel} --grid {blocks} --block 64 --arg u32[1024]:range(1) --arg u32[1024]:uninit \
         --arg u32:{mistake} --save saved {flags}"
    ));
    let saved = fs::read(folder.path("saved/arg1.npy")).unwrap_or_default();
    let words = saved[saved.len().saturating_sub(4096)..].as_chunks().0.iter().zip(1..);
    (outcome, words.filter(|&(&word, number)| u32::from_le_bytes(word) == number).count())
}

fn assert_all_copy(flags: &str) {
    for kernel in RIGHT {
        let (outcome, copied) = run(kernel, 0, flags);
        outcome.succeeds();
        assert_eq!(copied, if kernel.starts_with("by_") { 64 } else { 1024 }, "{kernel} {flags}");
    }
}

#[test]
fn each_kind_of_copy_arrives_and_leaves_nothing_unwritten() {
    ENGINES.iter().for_each(|engine| assert_all_copy(&format!("{engine} --check uninit")));
}

#[test]
fn data_that_is_not_waited_for_is_not_there() {
    for (kernel, mistake) in [("by_thread", 1), ("by_thread", 2), ("in_bulk", 10)] {
        let (outcome, copied) = run(kernel, mistake, "");
        assert_eq!((outcome.code, copied), (Some(0), 0), "{kernel} {mistake}");
    }
}

#[test]
fn timing_does_not_depend_on_threads_or_windows() {
    let folder = Folder::new();
    let timing = |kernel, flags: &str| {
        run(kernel, 0, &format!("--json {flags}")).0.succeeds().json()["launches"].take()
    };
    for kernel in RIGHT {
        assert_eq!(timing(kernel, ""), timing(kernel, "--window 1 --threads 2"), "{kernel}");
    }
    let product =
        |flags| folder.run(&format!("run matmul-multicast --param n=256 --json {flags}")).succeeds().json();
    assert_eq!(product("")["launches"], product("--window 7 --threads 3")["launches"]);
}

#[test]
fn copies_are_counted_and_their_waits_have_a_reason() {
    let counters = |kernel| run(kernel, 0, "--json").0.succeeds().json()["kernels"][0]["metrics"].take();
    let (bulk, by_thread) = (counters("in_bulk"), counters("by_thread"));
    for (name, count) in [
        ("smsp__inst_executed_op_tma_ld.sum", 2.0),
        ("smsp__inst_executed_op_tma_st.sum", 2.0),
        ("l1tex__m_xbar2l1tex_read_bytes_mem_global_op_tma_ld.sum", 4096.0),
        ("l1tex__m_l1tex2xbar_write_bytes_mem_global_op_tma_st.sum", 4096.0),
        ("lts__t_sectors_srcunit_tex_op_read.sum", 128.0),
        ("lts__t_sectors_srcunit_tex_op_write.sum", 128.0),
        ("l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum", 0.0),
    ] {
        assert_eq!(bulk[name].as_f64(), Some(count), "{name}");
    }
    assert_eq!(by_thread["smsp__inst_executed_op_ldgsts.sum"].as_f64(), Some(2.0));
    assert_eq!(by_thread["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"].as_f64(), Some(8.0));
    assert!(
        by_thread["smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio"].as_f64()
            > Some(10.0)
    );
}

fn assert_deadlocks(flags: &str) {
    for (mistake, counts) in
        [(1, "0 of 2 arrivals pending and a transaction count of 16"), (2, "1 of 3 arrivals pending")]
    {
        run("in_bulk", mistake, flags)
            .0
            .exits(1, &["deadlock", "mbarrier at 0x400", "parity 0", counts, "k.ptx:78"]);
    }
}

#[test]
fn a_wait_that_cannot_end_is_a_deadlock_with_its_counts() {
    ENGINES.into_iter().for_each(assert_deadlocks);
    insta::assert_snapshot!(run("in_bulk", 1, "").0.stderr);
}

#[test]
fn a_mistake_is_named_with_its_instruction() {
    let (bulk, tensor, arrive) = ("`cp.async.bulk`", "tensor`", "`mbarrier.arrive.expect_tx`");
    for (kernel, mistake, words) in [
        ("in_bulk", 3, [bulk, "2040 bytes is not a multiple of 16"]),
        ("in_bulk", 4, [bulk, "0004 is misaligned"]),
        ("in_bulk", 5, [bulk, "the destination at 0x488 is misaligned"]),
        ("in_bulk", 6, [bulk, "2064 bytes into `arg0`"]),
        ("in_bulk", 7, [bulk, "3072 bytes into `tile`"]),
        ("in_bulk", 8, [arrive, "too many arrivals"]),
        ("in_bulk", 9, [arrive, "never initialised"]),
        ("with_a_new_map", 1, [tensor, "malformed: it is all zeros"]),
        ("with_a_new_map", 2, [tensor, "2 coordinates, but the tensor map"]),
        ("with_a_new_map", 3, [tensor, "144 bytes, which is more than the swizzle of 128"]),
        ("with_a_new_map", 4, [tensor, "just past the end of `arg0`"]),
    ] {
        run(kernel, mistake, ENGINES[mistake as usize % 2]).0.exits(1, &words);
    }
}

#[test]
fn a_gpu_without_the_unit_says_so() {
    run("in_bulk", 0, "--config a100").0.exits(2, &["`cp.async.bulk` on line 74", "(TMA)", "a100 has 8.0"]);
    run("by_thread", 0, "--config v100").0.exits(2, &["`cp.async` on line 14", "v100 has 7.0"]);
    run("by_thread", 0, "--config a100").0.succeeds();
}

#[test]
fn a_copy_carries_what_is_unwritten() {
    let folder = Folder::new();
    folder.write("k.ptx", include_str!("../kernels/copies.ptx"));
    for (kernel, line) in [("by_thread", "k.ptx:22"), ("in_bulk", "k.ptx:81")] {
        let launch = "--grid 1 --block 64 --arg u32[1024]:uninit --arg u32[1024] --arg u32:0 --check uninit";
        folder.run(&format!("run k.ptx --kernel {kernel} {launch}")).exits(1, &["`tile`", line]);
    }
}

#[test]
fn a_watchpoint_stops_at_the_copy() {
    let folder = Folder::new();
    folder.write("k.ptx", include_str!("../kernels/copies.ptx"));
    folder.write("commands", "watch tile[600]\ncontinue\n");
    let line = "debug k.ptx --kernel in_bulk --grid 1 --block 64 --arg u32[1024] --arg u32[1024] --arg u32:0";
    let commands = fs::File::open(folder.path("commands")).unwrap();
    let said = Outcome::of(folder.command(line.split(' ')).stdin(commands)).succeeds().stdout;
    assert!(
        said.contains("to be written by an asynchronous copy") && said.contains("thread (1, 0, 0)"),
        "{said}"
    );
}

/// The recorded cases as one workload, in which case `k` leaves its results in the buffer `out{k}`.
fn recorded_workload() -> String {
    let (mut buffers, mut maps, mut launches) = (String::new(), String::new(), String::new());
    for (k, line) in RECORDED.lines().enumerate() {
        let fields: Vec<_> = line.split(' ').collect();
        let (kernel, out) = (fields[0], format!("out{k}"));
        let is_in_place = matches!(kernel, "store" | "reduce");
        let tensor = if is_in_place { &out } else { "tensor" };
        write!(buffers, "{out:?}: \"u32[{}]\",", if is_in_place { 4096 } else { 1026 }).unwrap();
        let arguments = match fields[1..] {
            [op, element, size, strides, sides, steps, corner, swizzle, promotion, fill, offset, ..] => {
                let strides = strides.trim_matches('-');
                write!(
                    maps,
                    "\"map{k}\": (buffer: {tensor:?}, element: {element:?}, size: {size:?}, strides: {strides:?}, box: {sides:?}, \
                     element_strides: {steps:?}, swizzle: {swizzle}, l2_promotion: {promotion}, fill: {fill}),"
                )
                .unwrap();
                let first = if is_in_place {
                    [format!("&map{k}"), format!("i32:{op}")]
                } else {
                    [format!("map{k}"), out.clone()]
                };
                let rank = size.split(',').count().to_string();
                let numbers = [&*rank, offset].into_iter().chain(corner.split(',')).chain(["0"; 4]).take(7);
                first.into_iter().chain(numbers.map(|number| format!("i32:{number}"))).collect()
            }
            _ if kernel == "gather" => vec!["tensor".to_owned(), out.clone()],
            _ => vec![out.clone()],
        };
        write!(launches, "(kernel: \"fill\", grid: 1, block: 256, args: [{tensor:?}], functional: true),")
            .unwrap();
        write!(launches, "(kernel: {kernel:?}, grid: 1, block: 32, args: {arguments:?}),").unwrap();
    }
    format!(
        "(source: \"k.ptx\", buffers: {{\"tensor\": \"u32[4096]\", {buffers}}}, tensor_maps: {{{maps}}}, launches: [{launches}])"
    )
}

fn assert_as_recorded(flags: &str) {
    let folder = Folder::new();
    folder.write("k.ptx", include_str!("../fixtures/copies/kernels.ptx"));
    folder.write("w.ron", recorded_workload());
    folder.run(&format!("run w.ron --save saved --set sm_count=1 {flags}")).succeeds();
    let differs = |&(k, line): &(usize, &str)| {
        let saved = fs::read(folder.path(&format!("saved/out{k}.npy"))).unwrap();
        let header = 10 + usize::from(u16::from_le_bytes([saved[8], saved[9]]));
        !line.ends_with(&format!(" {:08x}", crc32fast::hash(&saved[header..])))
    };
    let wrong: Vec<_> = RECORDED.lines().enumerate().filter(differs).collect();
    assert!(wrong.is_empty(), "{flags}: {wrong:#?}");
}

#[test]
fn results_are_the_cards_bit_for_bit() {
    ENGINES.into_iter().for_each(assert_as_recorded);
}

#[test]
#[ignore = "needs nvcc"]
fn the_cards_own_code_does_the_same_needs_nvcc() {
    assert_as_recorded(PTXAS);
    assert_all_copy(PTXAS);
    assert_deadlocks(PTXAS);
}

#[test]
#[ignore = "needs nvcc"]
#[cfg(target_os = "linux")]
fn a_program_encodes_maps_as_on_the_card_needs_nvcc() {
    let recorder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/copies/record.cu");
    assert_eq!(Folder::new().run_words(["exec", "--functional", recorder]).succeeds().stdout, RECORDED);
}
