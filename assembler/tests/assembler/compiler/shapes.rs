//! The code that the compiler makes of small kernels. What is expected is what ptxas 13.0 makes of them.

use isa::{Kernel, Op};
use warpsim_assembler::{Options, Pass, Passes, Source, assemble};

use crate::harness::{ENGINES, options, words_of};

/// A kernel in which `%own` points to the thread's word, `%r0` is the thread's number, and `%r1` is uniform.
pub(super) fn source(directives: &str, body: &str) -> Source {
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.entry k(.param .u64 out) {directives} {{
        .reg .pred %p<40>; .reg .b32 %r<200>; .reg .f32 %f<200>; .reg .b64 %all, %own;
        ld.param.u64 %all, [out]; mov.u32 %r0, %tid.x; mov.u32 %r1, %nctaid.x; mad.wide.u32 %own, %r0, 4, %all;
        {body}\nret;\n}}"
    );
    Source::new("test.ptx", text)
}

pub(super) fn build(source: &Source, passes: Passes) -> isa::Program {
    let options = Options { passes: passes.verified(), ..options("k") };
    assemble(source, &options).unwrap_or_else(|error| panic!("{error}"))
}

pub(super) fn kernel(body: &str) -> Kernel {
    build(&source("", body), Passes::ALL).kernels.remove(0)
}

pub(super) fn count(kernel: &Kernel, mnemonic: &str) -> usize {
    kernel.code.iter().filter(|instruction| instruction.op.to_string() == mnemonic).count()
}

pub(super) fn repeated(times: usize, line: impl Fn(usize) -> String) -> String {
    (0..times).map(|index| line(index) + "\n").collect()
}

const SUM_LOOP: &str = "mov.u32 %r2, 0; mov.u32 %r3, 0;
    L: PRAGMA ld.global.u32 %r4, [%own]; add.s32 %r3, %r3, %r4; add.s64 %own, %own, 128; add.s32 %r2, %r2, 1;
    setp.lt.s32 %p0, %r2, BOUND; @%p0 bra L; st.global.u32 [%all], %r3;";

fn sum_loop(pragma: &str, bound: &str) -> String {
    SUM_LOOP.replace("PRAGMA", pragma).replace("BOUND", bound)
}

#[test]
fn a_loop_with_and_without_optimisation() {
    let source = source("", &sum_loop("", "%r1"));
    insta::assert_snapshot!("optimised", isa::text::print(&build(&source, Passes::ALL)));
    insta::assert_snapshot!("unoptimised", isa::text::print(&build(&source, Passes::NONE)));
}

#[test]
fn a_product_is_fused_only_if_every_reader_can_take_it() {
    let operations = |body: &str| {
        let loads = "ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%own];";
        let kernel = kernel(&format!("{loads} {body} st.global.v2.f32 [%own], {{%f5, %f6}};"));
        ["add.f32", "fma.f32"].map(|mnemonic| count(&kernel, mnemonic))
    };
    assert_eq!(operations("mul.f32 %f4, %f0, %f1; add.f32 %f5, %f4, %f2; sub.f32 %f6, %f3, %f4;"), [0, 2]);
    assert_eq!(operations("mul.f32 %f6, %f0, %f1; add.f32 %f5, %f6, %f2;"), [1, 0]);
    assert_eq!(operations("mul.rn.f32 %f4, %f0, %f1; add.f32 %f5, %f4, %f2; mov.f32 %f6, %f3;"), [1, 0]);
    assert_eq!(operations("mul.ftz.f32 %f4, %f0, %f1; add.f32 %f5, %f4, %f2; mov.f32 %f6, %f3;"), [1, 0]);
}

#[test]
fn counted_loops_are_unrolled_unless_they_forbid_it() {
    let loads = |pragma, bound| count(&kernel(&sum_loop(pragma, bound)), "ld.global.b32");
    assert_eq!(loads("", "%r1"), 4 + 2 + 1);
    assert_eq!(loads("", "10"), 10);
    assert_eq!(loads("", "1000"), 40);
    assert_eq!(loads(".pragma \"nounroll\";", "%r1"), 1);
}

#[test]
fn only_a_loop_that_may_diverge_gets_a_convergence_barrier() {
    let barriers = |bound| count(&kernel(&sum_loop(".pragma \"nounroll\";", bound)), "converge");
    assert_eq!([barriers("%r1"), barriers("%r0")], [0, 1]);
}

#[test]
fn short_branches_are_predicated() {
    let branches = |length| {
        let arm = repeated(length, |_| "mad.lo.s32 %r2, %r2, %r2, %r0;".into());
        let body = format!(
            "mov.u32 %r2, %r0; setp.lt.u32 %p0, %r0, 9; @%p0 bra E; {arm} E: st.global.u32 [%own], %r2;"
        );
        count(&kernel(&body), "bra")
    };
    assert_eq!([branches(8), branches(9)], [0, 1]);
}

#[test]
fn adjacent_shared_loads_are_merged_if_they_are_aligned() {
    let loads = |stride: u32| {
        let loads = repeated(4, |word| format!("ld.shared.u32 %r{}, [%r2+{}];", 10 + word, 4 * word));
        let kernel = kernel(&format!(
            ".shared .align 16 .b8 tile[4096]; mov.u32 %r2, tile; mad.lo.s32 %r2, %r0, {stride}, %r2;
            {loads} st.global.v4.u32 [%own], {{%r10, %r11, %r12, %r13}};"
        ));
        ["b32", "b64", "b128"].map(|width| count(&kernel, &format!("ld.shared.{width}")))
    };
    assert_eq!([loads(4), loads(8), loads(16)], [[4, 0, 0], [0, 2, 0], [0, 0, 1]]);
}

#[test]
fn one_atomic_serves_a_warp_and_each_lane_gets_its_own_ticket() {
    let source =
        source("", ".shared .u32 next; atom.shared.add.u32 %r2, [next], 3; st.global.u32 [%own], %r2;");
    let program = build(&source, Passes::ALL);
    let mut atomics = program.kernels[0].code.iter().filter(|one| matches!(one.op, Op::Atomic(_)));
    assert!(atomics.next().unwrap().guard.is_some());
    for engine in ENGINES {
        let tickets = words_of(&program, engine, 1, 20);
        assert!(tickets.windows(2).all(|pair| pair[1] == pair[0].wrapping_add(3)), "{tickets:?}");
    }
}

#[test]
fn loads_rise_as_far_as_the_register_target_allows() {
    let chain =
        repeated(100, |at| format!("ld.global.f32 %f1, [%own+{}]; fma.rn.f32 %f0, %f0, %f0, %f1;", 128 * at));
    let body = format!("mov.f32 %f0, 0.0; {chain} st.global.f32 [%own], %f0;");
    let first_loads = |directives, passes| {
        let kernel = build(&source(directives, &body), passes).kernels.remove(0);
        let before_use = kernel.code.iter().take_while(|one| one.op.to_string() != "fma.f32");
        (before_use.filter(|one| matches!(one.op, Op::Load(_))).count(), kernel.registers)
    };
    assert_eq!(first_loads("", Passes::ALL.without(Pass::Schedule)).0, 1);
    assert!(matches!(first_loads("", Passes::ALL), (20.., ..=32)));
    assert!(matches!(first_loads(".maxntid 256 .minnctapersm 1", Passes::ALL), (60.., 64..)));
}

#[test]
fn what_does_not_fit_is_spilled() {
    let make = repeated(60, |at| format!("mad.lo.s32 %r{}, %r{}, %r0, 7;", at + 3, at + 2));
    let tests = repeated(20, |at| format!("setp.lt.u32 %p{at}, %r{}, 0x80000000;", at + 10));
    let fold = repeated(60, |at| format!("@%p{} mad.lo.s32 %r62, %r62, 31, %r{};", at % 20, 61 - at));
    let body = format!("mov.u32 %r2, %r0; {make} {tests} {fold} st.global.u32 [%own], %r62;");
    let [free, bounded] =
        ["", ".maxntid 1024 .minnctapersm 2"].map(|bounds| build(&source(bounds, &body), Passes::ALL));
    assert_eq!(free.kernels[0].spill_bytes, 0);
    let kernel = &bounded.kernels[0];
    assert!(
        kernel.registers <= 32
            && kernel.spill_bytes > 0
            && kernel.origins.iter().any(|origin| origin.is_spill)
    );
    assert_eq!(words_of(&free, ENGINES[0], 1, 32), words_of(&bounded, ENGINES[0], 1, 32));
}

#[test]
fn lanes_reconverge_from_branches_nested_deeper_than_there_are_barriers() {
    let enter = repeated(30, |depth| format!("setp.le.u32 %p0, %r0, {depth}; @%p0 bra J{depth};"));
    let leave = repeated(30, |step| {
        let depth = 29 - step;
        format!("J{depth}: activemask.b32 %r3; popc.b32 %r3, %r3; add.s32 %r2, %r2, %r3;")
    });
    let program = build(
        &source("", &format!("mov.u32 %r2, 0; {enter} {leave} st.global.u32 [%own], %r2;")),
        Passes::ALL,
    );
    // The lanes from `depth` up meet at that depth's join.
    let expected: Vec<u32> = (0..32).map(|lane| (0..=lane.min(29)).map(|depth| 32 - depth).sum()).collect();
    for engine in ENGINES {
        assert_eq!(words_of(&program, engine, 1, 32), expected);
    }
}

#[test]
fn lanes_that_stay_in_a_loop_reconverge_without_those_that_broke_out() {
    let body = "mov.u32 %r2, 0; mov.u32 %r3, 0;
        L: and.b32 %r4, %r0, 1; setp.eq.u32 %p0, %r4, 0; @%p0 bra JOIN;
        setp.lt.u32 %p1, %r0, 8; @%p1 bra OUT; activemask.b32 %r2;
        JOIN: activemask.b32 %r5; xor.b32 %r2, %r2, %r5; add.s32 %r3, %r3, 1; setp.lt.u32 %p2, %r3, %r1; @%p2 bra L;
        OUT: st.global.u32 [%own], %r2;";
    let words = words_of(&build(&source("", body), Passes::ALL), ENGINES[0], 1, 32);
    assert_eq!([words[0], words[1], words[9]], [0xffff_ff55, 0, 0xffff_ff55 ^ 0xaaaa_aa00]);
}

#[test]
fn a_named_register_has_a_home_where_it_is_read() {
    let kernel = kernel("mad.lo.s32 %r7, %r0, %r0, 5; st.global.u32 [%own], %r7;");
    let store = kernel.code.iter().position(|one| matches!(one.op, Op::Store(_))).unwrap();
    let home = |name: &str| {
        let mut homes = kernel.register_homes.iter();
        homes
            .find(|home| home.name == name && home.code.contains(&isa::Pc(store as u32)))
            .map(|home| home.register)
    };
    assert_eq!(home("%own"), kernel.code[store].sources[0].register());
    assert_eq!(home("%r7"), kernel.code[store].sources[3].register());
}

#[test]
fn too_large_a_frame_is_refused() {
    let source =
        source("", &repeated(2, |at| format!(".local .b8 a{at}[400000]; st.local.u32 [a{at}], %r0;")));
    let error = assemble(&source, &options("k")).unwrap_err().to_string();
    assert!(error.contains("800000 bytes of local memory"), "{error}");
}

#[test]
fn a_value_that_a_loop_resets_keeps_its_old_value_for_the_exit() {
    let body =
        "mov.u32 %r2, 0; add.s32 %r3, %r0, 7; L: .pragma \"nounroll\"; mov.u32 %r4, %r3; mov.u32 %r3, 0;
        add.s32 %r2, %r2, 1; setp.le.s32 %p0, %r2, %r0; @%p0 bra L; st.global.u32 [%own], %r4;";
    assert_eq!(words_of(&build(&source("", body), Passes::ALL), ENGINES[0], 1, 2), [7, 0]);
}
