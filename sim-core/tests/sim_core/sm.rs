//! The exact timing of each unit in an SM.

use warpsim_sim_core::{Limiter, Stall};

use crate::rig::Rig;

const CHAIN: &str = "add.f32 r0, r0, 1.0; add.f32 r0, r0, 1.0;";
const INDEPENDENT: &str = "add.f32 r0, r4, 1.0; add.f32 r1, r4, 1.0; add.f32 r2, r4, 1.0;";

#[test]
fn a_stall_count_holds_a_dependent_instruction_for_the_latency() {
    let run = Rig::new(CHAIN).run();
    assert_eq!(run.between(0, 1), 4);
    assert_eq!(run.profile.instructions[1].stalls[Stall::Wait], 3);
    assert_eq!(Rig::new(CHAIN).set("sm.pipes.fp32.latency", 100).run().between(0, 1), 100);
}

#[test]
fn a_result_takes_longer_to_reach_another_pipe_or_a_guard() {
    let rig =
        |body| Rig::new(body).set("sm.pipes.forwarding_cycles", 1).set("sm.branch.guard_latency_cycles", 13);
    assert_eq!(rig(CHAIN).run().between(0, 1), 4);
    assert_eq!(rig("add.f32 r0, r0, 1.0; and.b32 r1, r0, 1;").run().between(0, 1), 5);
    assert_eq!(rig("setp.eq.u32 p0, r0, 0; @p0 add.f32 r1, r1, 1.0;").run().between(0, 1), 13);
}

#[test]
fn a_pipe_takes_an_instruction_every_interval() {
    assert_eq!(Rig::new(INDEPENDENT).run().between(0, 2), 2);
    let run = Rig::new(INDEPENDENT).set("sm.pipes.fp32.interval", 5).run();
    assert_eq!(run.between(0, 2), 10);
    // One warp's stall counts keep it from the busy pipe. Only another warp runs into it.
    assert_eq!(run.profile.total().stalls[Stall::MathPipeThrottle], 0);
    let run = Rig::new("add.f32 r0, r4, 1.0;").shape(1, 64).set("sm.pipes.fp32.interval", 5).run();
    assert_eq!(run.profile.total().stalls[Stall::MathPipeThrottle], 4);
}

#[test]
fn each_scheduler_orders_warps_in_its_own_way() {
    let order = |scheduler| {
        let run =
            Rig::new(INDEPENDENT).shape(1, 96).set("sm.scheduler", scheduler).set("sm.active_warps", 2).run();
        run.issues().iter().map(|issue| issue.1.to_string()).collect::<String>()
    };
    assert_eq!(order("loose_round_robin"), "012012012012");
    assert_eq!(order("greedy_then_oldest"), "000011112222");
    assert_eq!(order("greedy_then_youngest"), "222211110000");
    assert_eq!(order("two_level"), "010101012222");
}

#[test]
fn sub_cores_issue_side_by_side() {
    let cycles =
        |sub_cores| Rig::new(INDEPENDENT).shape(1, 128).set("sm.sub_cores", sub_cores).run().between(0, 3);
    assert_eq!([1, 2, 4].map(cycles), [15, 7, 3]);
}

#[test]
fn operands_in_one_bank_hold_up_issue_unless_they_are_reused() {
    let cycles = |sources: &str, reuse| {
        let body: String = (10..14).map(|to| format!("fma.rn.f32 r{to}, {sources};")).collect();
        let rig = Rig::new(&body)
            .set("sm.register_file.ports_per_bank", 1)
            .set("sm.register_file.reuse_cache", reuse);
        let run = rig.run();
        (run.between(0, 3), run.profile.instructions[3].stalls[Stall::DispatchStall])
    };
    assert_eq!(cycles("r0, r1, 1.0", false), (3, 0));
    assert_eq!(cycles("r0, r2, r4", false), (7, 2));
    assert_eq!(cycles("r0, r2, r4", true), (3, 0));
}

#[test]
fn divergent_paths_run_one_after_the_other_and_join() {
    let body = |bound| {
        format!(
            "mov.u32 r0, %laneid; setp.lt.u32 p0, r0, {bound}; converge.setup b0; @p0 bra other;
             {INDEPENDENT} bra join; other: {INDEPENDENT} join: converge b0; add.f32 r3, r4, 1.0;"
        )
    };
    let (uniform, split) = (Rig::new(&body(32)).run(), Rig::new(&body(8)).run());
    // Before a path jumps or gives way, its last add must have its result: two more cycles for each path.
    assert_eq!((uniform.between(3, 12), split.between(3, 12)), (5, 10 + 2 * 2));
    let counters = &split.profile.instructions;
    assert_eq!(counters[3].divergent, 1);
    assert_eq!(
        [4, 8, 12].map(|pc| (counters[pc].executed, counters[pc].active_lanes)),
        [(1, 24), (1, 8), (1, 32)]
    );
    assert_eq!(Rig::new(&body(32)).set("sm.branch.taken_cycles", 7).run().between(3, 8), 8);
}

#[test]
fn a_barrier_opens_a_latency_after_the_last_arrival() {
    // Four warps issue in cycles 0 to 3, and the last is counted in cycle 4.
    let run = Rig::new("bar.sync 0; add.f32 r0, r0, 1.0;").shape(1, 128).run();
    let issues = run.issues();
    assert_eq!(issues[4].0 - issues[0].0, 4 + 10);
}

#[test]
fn a_bank_conflict_adds_a_cycle_for_each_further_word() {
    let rig = |stride: u32| {
        Rig::new(&format!(
            "mov.u32 r0, %laneid; mul.lo.u32 r0, r0, {}; ld.shared.u32 r1, [r0 + tile]; add.f32 r1, r1, 1.0;",
            4 * stride
        ))
    };
    assert_eq!([0, 1, 2, 3, 32].map(|stride| rig(stride).run().between(2, 3)), [20, 20, 21, 20, 51]);
    assert_eq!(rig(32).set("ideal.conflict_free_banks", true).run().between(2, 3), 20);
    assert_eq!(
        rig(32).run().profile.metrics()["l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum"],
        31.0
    );
}

#[test]
fn a_wide_load_of_one_element_merges_its_passes_unless_its_address_is_generic() {
    let passes = |load: &str| {
        let window = isa::abi::SHARED_WINDOW >> 32;
        let rig = Rig::new(&format!("mov.u32 r2, tile; mov.u32 r3, {window:#x}; {load};"));
        rig.run().profile.total().traffic.wavefronts
    };
    assert_eq!(["ld.shared.b128 r4:7, [r2]", "ld.b128 r4:7, [r2:3]"].map(passes), [2, 4]);
}

#[test]
fn a_full_queue_throttles_shared_accesses() {
    let loads: String = (1..5).map(|to| format!("ld.shared.u32 r{to}, [r0 + tile];")).collect();
    let rig = Rig::new(&format!("mov.u32 r0, %laneid; mul.lo.u32 r0, r0, 128; {loads}"));
    assert_eq!(rig.run().between(2, 5), 3);
    // The fourth can queue once the third starts, after two accesses of 32 passes.
    let run = rig.set("sm.load_store.queue_entries", 1).run();
    assert_eq!(run.between(2, 5), 64);
    assert_eq!(run.profile.total().stalls[Stall::MioThrottle], 61);
}

#[test]
fn a_stores_operand_cannot_be_overwritten_until_it_is_read() {
    let rig = Rig::new("st.shared.u32 [tile], r0; add.f32 r0, r1, 1.0;");
    assert_eq!(rig.set("sm.load_store.operand_hold_cycles", 12).run().between(0, 1), 12);
}

#[test]
fn an_instruction_miss_stalls_unless_the_line_was_prefetched() {
    let rig = Rig::new(&"nop;".repeat(9)).set("sm.instruction_cache.miss_latency_cycles", 50);
    assert_eq!(rig.run().between(7, 8), 50);
    assert_eq!(rig.set("sm.instruction_cache.prefetch_lines", 1).run().between(7, 8), 1);
}

#[test]
fn the_constant_cache_misses_once_and_serves_an_address_at_a_time() {
    let run = Rig::new("nop; mov.b32 r0, out + 0; mov.b32 r1, out + 4;")
        .set("sm.constant_cache.miss_latency_cycles", 30)
        .run();
    assert_eq!((run.between(0, 1), run.between(1, 2)), (31, 1));
    let indexed =
        Rig::new("mov.u32 r0, %laneid; and.b32 r0, r0, 12; ld.param.u32 r1, [r0]; add.f32 r1, r1, 1.0;");
    assert_eq!(indexed.run().between(2, 3), 10 + 3);
}

#[test]
fn blocks_are_dispatched_in_turn_and_wait_for_room() {
    let rig = Rig::new("").shape(3, 32).set("launch.overhead_cycles", 1000).set("sm.max_blocks", 1);
    let run = rig.run();
    assert_eq!(run.profile.occupancy.limiter, Limiter::Blocks);
    // The first block leaves at 1011. That news takes 30 cycles to the dispatcher, and the next block 10 to come.
    let blocks: Vec<_> =
        run.timing().blocks.iter().map(|block| (block.sm, block.start.0, block.end.0)).collect();
    assert_eq!(blocks, [(0, 1010, 1011), (1, 1011, 1012), (0, 1051, 1052)]);
    assert_eq!(run.timing().cycles.0, 1082);

    let places = |policy| {
        Rig::new(CHAIN)
            .shape(4, 32)
            .set("launch.placement", policy)
            .run()
            .timing()
            .blocks
            .iter()
            .map(|b| b.sm)
            .collect::<Vec<_>>()
    };
    assert_eq!(places("most_room"), [0, 1, 0, 1]);
    assert_eq!(places("round_robin"), [0, 1, 0, 1]);
    assert_eq!(places("first_fit"), [0, 0, 0, 0]);
}

#[test]
fn a_stall_count_runs_from_the_actual_issue() {
    // The second add needs the first's result and, by then, has long had it. Its stall count does not know that.
    let run =
        Rig::new("ld.shared.u32 r4, [tile]; add.f32 r0, r0, 1.0; and.b32 r5, r4, 1; add.f32 r0, r0, 1.0;")
            .run();
    assert_eq!((run.between(0, 2), run.between(2, 3)), (20, 3));
}

#[test]
fn results_that_share_a_counter_are_waited_for_together() {
    let loads = |second: &str| {
        format!(
            "ld.shared.u32 r0, [tile]; .write 0 {} ld.shared.u32 r1, [tile]; .write {second} add.f32 r2, r0, 1.0; .wait 0",
            "nop;".repeat(5)
        )
    };
    let wait = |second, counters| {
        Rig::new(&loads(second)).set("sm.dependence_counters", counters).run().between(0, 7)
    };
    assert_eq!([wait("1", 6), wait("0", 6)], [20, 26]);
    // With another number than the card's, the model assigns them itself.
    assert_eq!([wait("0", 8), wait("1", 2)], [20, 26]);
}

#[test]
fn a_load_is_waited_for_whatever_the_counters_say() {
    let body = "mov.b64 r2:3, out; st.global.u32 [r2:3], 7; mov.b32 r0, 0; mov.b32 r1, 0;
                again: add.s32 r4, r0, r0; st.global.u32 [r2:3 + 4], r4; ld.global.gpu.u32 r0, [r2:3]; .read 3
                add.s32 r1, r1, 1; setp.lt.u32 p0, r1, 2; @p0 bra again;";
    assert_eq!(Rig::new(body).shape(1, 1).set("sm.dependence_counters", 6).run().out[1], 14);
}

#[test]
fn an_integer_multiply_collides_with_fp32_on_the_heavy_half() {
    let stalls = |before: &str| {
        let run =
            Rig::new(&format!("{before} mul.lo.u32 r3, r4, r5; nop;")).set("sm.pipes.split_fp32", true).run();
        run.profile.total().stalls[Stall::DispatchStall]
    };
    assert_eq!(["add.f32 r0, r4, 1.0;", "add.f32 r0, r4, 1.0; add.f32 r1, r4, 1.0;"].map(stalls), [1, 0]);
}

#[test]
fn a_match_takes_its_interval_for_each_distinct_value() {
    let wait = |mask| {
        let body = format!(
            "mov.u32 r0, %laneid; and.b32 r0, r0, {mask}; match.any.u32 r1, r0; add.f32 r1, r1, 1.0;"
        );
        Rig::new(&body).set("sm.pipes.collective.interval", 8).run().between(2, 3)
    };
    assert_eq!(wait(3) - wait(0), 3 * 8);
}

#[test]
fn debug_code_overlaps_nothing() {
    let body = format!(".debug {INDEPENDENT} ld.shared.u32 r5, [tile]; nop;");
    let run = Rig::new(&body).set("sm.debug_stall_cycles", 15).run();
    assert_eq!((run.between(0, 2), run.between(3, 4)), (2 * 15, 20));
}
