//! The exact timing of L1, the crossbar, L2 and DRAM.

use crate::rig::{Rig, Run};

/// Loads each `(modifier, offset)` once the one before has come. Load `k` is instruction `1 + 2 * k`.
fn one_by_one(loads: &[(&str, u32)]) -> Rig {
    let load = |(modifier, offset): &(&str, u32)| {
        format!("ld.global{modifier}.u32 r0, [r2:3 + {offset}]; add.f32 r1, r0, 1.0;")
    };
    Rig::new(&format!("mov.b64 r2:3, out; {}", loads.iter().map(load).collect::<String>()))
}

fn latencies(run: &Run) -> Vec<u64> {
    (0..(run.profile.instructions.len() as u32 - 2) / 2).map(|k| run.between(1 + 2 * k, 2 + 2 * k)).collect()
}

/// Each lane does `access` at its own multiple of `stride`. The access is instruction 2, and 3 uses its result.
fn strided(stride: u32, access: &str) -> Rig {
    Rig::new(&format!(
        "mov.u32 r0, %laneid; mad.wide.u32 r2:3, r0, {stride}, out; {access}; add.f32 r1, r1, 1.0;"
    ))
}

const LOAD: &str = "ld.global.u32 r1, [r2:3]";
const L1_HIT: u64 = 20;
/// To the tag stage, through the port, over the crossbar, through the slice, back, and out of L1.
const L2_HIT: u64 = 1 + 1 + 30 + (1 + 20) + 30 + L1_HIT;
/// In place of the slice's own cycle: a sector's burst, tCL and the controller.
const ROW_HIT: u64 = L2_HIT - 1 + 2 + 20 + 50;
const ROW_OPEN: u64 = ROW_HIT + 20;

#[test]
fn each_level_answers_in_its_own_time() {
    let run = one_by_one(&[("", 0), ("", 4), (".gpu", 0), ("", 32)]).run();
    assert_eq!(latencies(&run), [ROW_OPEN, L1_HIT, L2_HIT, ROW_HIT]);
    assert_eq!(
        (run.timing().dram.row_misses, run.timing().dram.row_hits, run.timing().dram.read_bytes),
        (1, 1, 64)
    );
}

#[test]
fn another_row_of_the_same_bank_must_close_the_first() {
    let run = one_by_one(&[("", 0), ("", 4096)]).set("dram.channels", 1).set("dram.banks", 1).run();
    assert_eq!(latencies(&run), [ROW_OPEN, ROW_OPEN + 20]);
}

#[test]
fn first_ready_scheduling_gathers_the_hits_to_a_row() {
    // The lanes alternate between two rows of one bank.
    let body = format!("mov.u32 r0, %laneid; and.b32 r1, r0, 1; and.b32 r0, r0, 14; mul.lo.u32 r0, r0, 64;
                        mad.lo.u32 r0, r1, 1024, r0; mad.wide.u32 r2:3, r0, 1, out; {LOAD}; add.f32 r1, r1, 1.0;");
    let rig = Rig::new(&body).set("dram.channels", 1).set("dram.banks", 1).set("l2.slices", 1);
    let misses = |scheduler| rig.clone().set("dram.scheduler", scheduler).run().timing().dram.row_misses;
    assert_eq!((misses("fcfs"), misses("fr_fcfs")), (16, 2));
}

#[test]
fn a_refresh_stops_the_channel() {
    let rig =
        one_by_one(&[("", 0)]).set("dram.channels", 1).set("dram.t_refi_ns", 1000).set("dram.t_rfc_ns", 300);
    // The load issues in cycle 15 of the launch and reaches the channel 31 later, while it refreshes from 1000 to 1300.
    let run = rig.set("launch.overhead_cycles", 1000).run();
    assert_eq!(latencies(&run), [ROW_HIT + 1300 - 1046]);
}

#[test]
fn the_coalescer_asks_for_just_the_sectors_touched() {
    let sectors = |stride| {
        let traffic = strided(stride, LOAD).run().profile.instructions[2].traffic;
        (traffic.sectors, traffic.ideal_sectors)
    };
    assert_eq!([0, 4, 8, 32, 128].map(sectors), [(1, 1), (4, 4), (8, 4), (32, 4), (32, 4)]);
    let cycles =
        |stride, ideal| strided(stride, LOAD).set("ideal.coalesced_accesses", ideal).run().between(2, 3);
    assert!(cycles(128, false) > cycles(4, false));
    assert_eq!(cycles(128, true), cycles(4, false));
}

#[test]
fn loads_of_a_sector_in_flight_share_its_request() {
    let run = strided(4, LOAD).shape(1, 256).run();
    assert_eq!(run.timing().l2.read_sectors, 4);
    let run = strided(4, LOAD).shape(2, 32).run();
    assert_eq!((run.timing().l2.read_sectors, run.timing().dram.read_bytes), (8, 128));
}

#[test]
fn with_one_miss_entry_misses_go_one_at_a_time() {
    let rig = Rig::new(
        "mov.b64 r2:3, out; ld.global.u32 r0, [r2:3]; ld.global.u32 r1, [r2:3 + 32]; add.f32 r1, r1, 1.0;",
    );
    // The second leaves the tag stage when the first's reply comes.
    let run = rig.set("sm.l1.miss_entries", 1).run();
    assert_eq!(run.between(1, 3), ROW_OPEN - L1_HIT + ROW_HIT - 1);
    // It gets there behind the first and the first's fill, which take a pass of the banks each.
    assert_eq!(run.timing().sm.miss_entry_stall_cycles, ROW_OPEN - L1_HIT - 3);
}

#[test]
fn the_cache_policy_picks_the_victim() {
    // Shared memory leaves one set of eight lines. The first line is used again before a ninth comes.
    let loads: Vec<_> = (0..8).chain([0, 8, 0]).map(|line| ("", 128 * line)).collect();
    let rig = one_by_one(&loads).set("sm.shared_memory.carveouts_kib", "[63]").set("sm.l1.ways", 8);
    let last = |policy| latencies(&rig.clone().set("sm.l1.policy", policy).run())[10];
    assert_eq!(["lru", "fifo", "bimodal"].map(last), [L1_HIT, L2_HIT, L1_HIT]);
    let neighbours = one_by_one(&[("", 0), ("", 96)]).set("sm.l1.policy", "whole_line");
    assert_eq!(latencies(&neighbours.run())[1], L1_HIT);
}

#[test]
fn a_store_takes_the_port_for_each_sector() {
    let end = |bytes| {
        strided(4, "st.global.u32 [r2:3], r0")
            .set("crossbar.sm_send_bytes_per_cycle", bytes)
            .run()
            .timing()
            .cycles
            .0
    };
    assert_eq!(end(8) - end(32), 4 * (4 - 1));
}

#[test]
fn atomics_at_one_address_take_turns_in_l2() {
    let add = "atom.global.add.u32 r1, [r2:3], 1";
    let twice = |cycles| {
        strided(0, &format!("{add}; add.f32 r1, r1, 1.0; {add}")).set("l2.atomic_cycles", cycles).run()
    };
    assert_eq!(twice(4).between(4, 5) - twice(2).between(4, 5), 32 * 2);
    assert_eq!(twice(1).out[0], 64);
}

#[test]
fn a_far_line_costs_the_link_once_and_is_then_near() {
    let lines: Vec<_> = [0, 1024, 0, 1024].map(|offset| (".gpu", offset)).into();
    let mut run =
        latencies(&one_by_one(&lines).set("l2.partitions", 2).set("l2.link_latency_cycles", 100).run());
    run[..2].sort_unstable();
    assert_eq!(run, [ROW_OPEN, ROW_OPEN + 2 * 100 + 1, L2_HIT, L2_HIT]);
}

#[test]
fn a_partly_written_sector_is_read_before_it_is_written_back() {
    let traffic = |stride| {
        let dram =
            strided(stride, "st.global.u32 [r2:3], r0").set("l2.max_dirty_percent", 0).run().timing().dram;
        (dram.read_bytes, dram.write_bytes)
    };
    assert_eq!([4, 8].map(traffic), [(0, 128), (256, 256)]);
}

#[test]
fn l1_is_stale_until_a_fence() {
    // Block 0 reads a word, waits for block 1 to change it and raise a flag, and reads it again.
    let body = |fence| {
        format!(
            "mov.b64 r2:3, out; mov.u32 r0, %ctaid.x; setp.eq.u32 p0, r0, 0; @p0 bra reader;
             nanosleep 1000; st.global.u32 [r2:3], 7; fence.gpu; st.global.gpu.u32 [r2:3 + 128], 1; exit;
             reader: ld.global.u32 r4, [r2:3];
             spin: ld.global.gpu.u32 r1, [r2:3 + 128]; setp.eq.u32 p0, r1, 0; @p0 bra spin;
             {fence} ld.global.u32 r4, [r2:3]; st.global.u32 [r2:3 + 256], r4;"
        )
    };
    assert_eq!(["", "fence.gpu;"].map(|fence| Rig::new(&body(fence)).shape(2, 32).run().out[64]), [0, 7]);
}

#[test]
fn a_fence_takes_its_own_time_or_that_of_earlier_writes() {
    let time = |before: &str, fence: &str, cycles: u32| {
        let rig = Rig::new(&format!("mov.b64 r2:3, out; {before}; fence.{fence}; nop;"));
        rig.set("sm.load_store.gpu_fence_cycles", cycles)
            .set("sm.load_store.system_fence_cycles", 900)
            .run()
            .between(2, 3)
    };
    let store = "st.global.u32 [r2:3], 1";
    assert_eq!([time("nop", "gpu", 500), time(store, "gpu", 500), time(store, "sys", 500)], [501, 501, 901]);
    assert!(time("nop", "gpu", 10) == 11 && time(store, "gpu", 10) > 80);
}

#[test]
fn a_store_overtakes_no_load_of_its_own_sm() {
    let body =
        "mov.b64 r2:3, out; ld.global.u32 r0, [r2:3]; st.global.u32 [r2:3], 5; ld.global.u32 r1, [r2:3];
                st.global.u32 [r2:3 + 128], r0; st.global.u32 [r2:3 + 132], r1;";
    assert_eq!(Rig::new(body).run().out[32..34], [0, 5]);
}

#[test]
fn reads_of_one_line_in_flight_together_are_answered_as_one() {
    let sectors =
        |most| strided(4, LOAD).shape(2, 32).set("l2.coalesced_reads", most).run().timing().l2.read_sectors;
    assert_eq!([1, 2].map(sectors), [8, 4]);
}

#[test]
fn a_write_at_a_lines_home_drops_the_copy_in_the_other_partition() {
    let links = |between: &str| {
        let read = |offset| format!("ld.global.gpu.u32 r0, [r2:3 + {offset}]; add.f32 r1, r0, 1.0;");
        let body = format!("mov.b64 r2:3, out; {0}{1} {between} {0}{1}", read(0), read(1024));
        Rig::new(&body).shape(1, 1).set("l2.partitions", 2).run().timing().l2.link_sectors
    };
    // One of the two lines is far. Its atomic crosses the link, and so must the read that follows.
    assert_eq!(
        ["", "atom.global.add.u32 _, [r2:3], 1; atom.global.add.u32 _, [r2:3 + 1024], 1;"].map(links),
        [1, 3]
    );
}

#[test]
fn a_float_atomic_waits_for_the_one_before_at_its_address() {
    let end = |ty, one| {
        strided(0, &format!("atom.global.add.{ty} _, [r2:3], {one}; fence.gpu"))
            .set("l2.float_atomic_cycles", 10)
            .run()
            .between(3, 4)
    };
    assert!(end("f32", "1.0") >= 31 * 10 && end("u32", "1") < 31 * 10);
}

#[test]
fn a_launchs_last_writes_finish_behind_its_final_fence() {
    let cycles = |body| {
        Rig::new(body)
            .set("launch.overhead_cycles", 1000)
            .set("launch.final_fence_cycles", 500)
            .run()
            .timing()
            .cycles
    };
    assert_eq!(
        cycles("mov.b64 r2:3, out; st.global.u32 [r2:3], 1;"),
        cycles("mov.b64 r2:3, out; add.s32 r2, r2, 1;")
    );
}

#[test]
fn lines_in_one_bank_of_the_tags_take_a_pass_each() {
    // Four lanes read different banks of data. Lines 0, 5, 10 and 15 all fold to one bank of the tags.
    let passes = |lines: u32| {
        let run = strided(128 * lines + 4, LOAD).shape(1, 4).set("sm.l1.tags_per_cycle", 4).run();
        run.profile.instructions[2].traffic.wavefronts
    };
    assert_eq!([1, 4, 5].map(passes), [1, 1, 4]);
}
