//! The choices that change no result but decide the time. What is expected is what ptxas 13.0 does.

use isa::{Kernel, Op, Space};
use warpsim_assembler::{Options, Pass, Passes, Source, assemble};

use super::shapes::{build, count, kernel, repeated, source};
use crate::harness::{ENGINES, options, words_of};

fn position(kernel: &Kernel, mnemonic: &str) -> usize {
    kernel.code.iter().position(|one| one.op.to_string().starts_with(mnemonic)).unwrap()
}

fn stack_loads(kernel: &Kernel) -> Vec<usize> {
    let is_fetch =
        |at: &usize| matches!(kernel.code[*at].op, Op::Load(access) if access.space == Space::Local);
    (0..kernel.code.len()).filter(is_fetch).collect()
}

#[test]
fn the_test_of_a_loop_is_done_while_its_load_is_in_flight() {
    let kernel = kernel(
        "mov.u32 %r2, %r0; mov.f32 %f0, 0.0; L: .pragma \"nounroll\"; ld.global.f32 %f1, [%own];
        fma.rn.f32 %f0, %f0, %f1, %f1; st.global.f32 [%own], %f0; add.s32 %r2, %r2, 1; setp.lt.s32 %p0, %r2, %r1; @%p0 bra L;",
    );
    assert!(position(&kernel, "setp") < position(&kernel, "fma"));
}

#[test]
fn a_load_of_which_half_is_read_is_halved() {
    let program = build(
        &source(
            "",
            "st.global.u64 [%all], 0x700000005; bar.sync 0; ld.global.v2.u32 {%r2, %r3}, [%all]; st.global.u32 [%own], %r3;",
        ),
        Passes::ALL,
    );
    assert_eq!(count(&program.kernels[0], "ld.global.b32"), 1);
    assert_eq!(words_of(&program, ENGINES[0], 1, 2), [7, 7]);
}

#[test]
fn a_shared_float_atomic_does_not_yield() {
    let kernel = kernel(".shared .f32 sum; cvt.rn.f32.u32 %f0, %r0; red.shared.add.f32 [sum], %f0;");
    assert_eq!([count(&kernel, "atom.shared.cas_spin.u32"), count(&kernel, "yield")], [1, 0]);
}

#[test]
fn a_warp_barrier_that_all_lanes_reach_together_is_a_nop() {
    let kernel = kernel(
        ".shared .align 8 .b32 pair[2]; ld.shared.u32 %r2, [pair]; bar.warp.sync -1; ld.shared.u32 %r3, [pair+4];
        shfl.sync.bfly.b32 %r2, %r2, %r3, 31, -1; st.global.u32 [%own], %r2;",
    );
    assert_eq!(["nop", "bar.warp.sync", "ld.shared.b32"].map(|mnemonic| count(&kernel, mnemonic)), [1, 0, 2]);
}

#[test]
fn a_zero_dividend_takes_a_slow_path_that_is_laid_out_last() {
    let body = "cvt.rn.f32.u32 %f0, %r0; sub.rn.f32 %f1, %f0, 2.0; div.rn.f32 %f0, %f0, %f1; st.global.f32 [%own], %f0;";
    let program = build(&source("", body), Passes::ALL);
    let kernel = &program.kernels[0];
    assert!(kernel.code.len() - position(kernel, "exit") > 20);
    assert_eq!(words_of(&program, ENGINES[0], 1, 4), [-0.0, -1.0, f32::INFINITY, 3.0].map(f32::to_bits));
}

#[test]
fn constants_at_a_uniform_address_are_read_in_pairs_into_uniform_registers() {
    let body = "mov.u64 %all, taps; mad.wide.u32 %all, %r1, 8, %all; ld.const.u32 %r2, [%all]; ld.const.u32 %r3, [%all+4];
        mad.lo.s32 %r2, %r0, %r2, %r0; xor.b32 %r2, %r2, %r3; st.global.u32 [%own], %r2;";
    let text =
        source("", body).text.replace(".entry", ".const .align 8 .b32 taps[4] = {0, 0, 2, 8};\n.entry");
    let program = build(&Source::new("test.ptx", text), Passes::ALL);
    let load = &program.kernels[0].code[position(&program.kernels[0], "ld.const3.b64")];
    assert!(load.destinations[0].unwrap().file.is_uniform());
    assert_eq!(words_of(&program, ENGINES[0], 1, 2), [8, 11]);
}

#[test]
fn a_uniform_product_may_have_a_narrow_addend() {
    let body = "mov.u32 %r2, %ctaid.x; add.s32 %r2, %r2, 6; cvt.u64.u32 %all, %r2; mad.wide.u32 %all, %r1, %r2, %all;
        mov.b64 {%r3, %r4}, %all; add.s32 %r3, %r3, %r4; add.s32 %r3, %r3, %r0; st.global.u32 [%own], %r3;";
    let program = build(&source("", body), Passes::ALL);
    program.validate().unwrap();
    assert_eq!(words_of(&program, ENGINES[0], 1, 2), [12, 13]);
}

#[test]
fn cheap_values_are_computed_again_to_let_more_warps_be_resident() {
    let source = Source::new("walk.ptx", include_str!("../../../../workloads/kernels/register_pressure.ptx"));
    let registers = |kernel, passes| {
        let program = assemble(&source, &Options { passes, ..options(kernel) }).unwrap();
        program.kernels[0].registers.next_multiple_of(8)
    };
    assert_eq!(["walk_48", "walk_80"].map(|kernel| registers(kernel, Passes::ALL)), [40, 64]);
    assert_eq!(registers("walk_48", Passes::ALL.without(Pass::Rematerialise)), 56);
}

/// Each phase holds 40 values that cannot be computed again, and reads each twice in a row.
fn spilling(phases: usize) -> Kernel {
    let make = repeated(40, |at| format!("ld.volatile.global.u32 %r{}, [%own+{}];", at + 3, 4 * at));
    let fold = repeated(80, |at| format!("mad.lo.s32 %r2, %r2, %r2, %r{};", 42 - at / 2));
    let body = format!("{make} {fold} st.volatile.global.u32 [%own], %r2;").repeat(phases);
    build(&source(".maxnreg 32", &format!("mov.u32 %r2, %r0; {body}")), Passes::ALL).kernels.remove(0)
}

#[test]
fn a_spilled_value_is_fetched_early_and_once_for_neighbouring_readers() {
    let kernel = spilling(1);
    let fetches = stack_loads(&kernel);
    assert_eq!(fetches.len() as u32, kernel.spill_bytes / 4);
    for fetch in fetches {
        let fetched = kernel.code[fetch].destinations[0];
        let readers = kernel.code[fetch + 1..].iter();
        assert!(readers.take(2).all(|next| next.sources.iter().all(|source| source.register() != fetched)));
    }
}

#[test]
fn spills_that_do_not_overlap_share_the_stack() {
    assert!(spilling(4).spill_bytes < 2 * spilling(1).spill_bytes);
}

#[test]
fn a_debug_build_keeps_jumps_and_saves_registers_in_the_callee() {
    let text = ".version 8.0\n.target sm_90, debug\n.address_size 64
        .func (.reg .b32 %y) inner(.reg .b32 %x) { add.s32 %y, %x, 1; ret; }
        .func (.reg .b32 %y) outer(.reg .b32 %x) { call (%y), inner, (%x); mul.lo.s32 %y, %y, %x; ret; }
        .entry k(.param .u64 out) { .reg .b32 %r<2>; .reg .b64 %own; ld.param.u64 %own, [out]; mov.u32 %r0, %tid.x;
        mad.wide.u32 %own, %r0, 4, %own; bra NEXT; NEXT: call (%r1), outer, (%r0); st.u32 [%own], %r1; ret; }";
    let program = build(&Source::new("test.ptx", text), Passes::ALL);
    let kernel = &program.kernels[0];
    assert_eq!(["bra", "mov.first.b32", "fence.gpu"].map(|mnemonic| count(kernel, mnemonic)), [1, 2, 1]);
    assert_eq!(stack_loads(kernel).len(), 2);
    assert_eq!(words_of(&program, ENGINES[0], 1, 4), [0, 2, 6, 12]);
}

#[test]
fn lines_may_end_in_a_carriage_return() {
    let clean = source("", "// a comment\nst.global.u32 [%own], %r0;");
    let old = Source::new("test.ptx", clean.text.replace('\n', "\r"));
    assert_eq!(build(&old, Passes::ALL), build(&clean, Passes::ALL));
}

#[test]
fn divisions_share_nothing_and_nothing_leaves_their_loop() {
    let kernel = kernel(
        "cvt.rn.f32.u32 %f0, %r0; mov.u32 %r2, 0; L: ld.global.v2.f32 {%f1, %f2}, [%own]; ex2.approx.ftz.f32 %f3, %f0;
        div.rn.f32 %f1, %f1, %f3; div.rn.f32 %f2, %f2, %f3; st.global.v2.f32 [%own], {%f1, %f2};
        add.s32 %r2, %r2, 1; setp.lt.s32 %p0, %r2, %r1; @%p0 bra L;",
    );
    assert_eq!(count(&kernel, "rcp.approx.f32"), 2);
    let mut branches = kernel.code.iter().filter_map(|one| match one.sources.first()?.value {
        isa::Value::Code(to) => Some(to.index()),
        _ => None,
    });
    assert!(branches.any(|to| to <= position(&kernel, "ex2")));
}

#[test]
fn a_wide_rotation_is_two_funnel_shifts() {
    for (left, expected) in [(8, [0x0400_0001, 0x0200_0003]), (40, [0x0200_0003, 0x0400_0001])] {
        let body = format!(
            ".reg .b64 %x, %y; add.s32 %r2, %r0, 0x03040000; add.s32 %r3, %r0, 0x01020000; mov.b64 %x, {{%r2, %r3}};
            shr.b64 %y, %x, {}; shl.b64 %x, %x, {left}; add.u64 %x, %x, %y; setp.eq.u32 %p0, %r0, 0; @%p0 st.global.u64 [%all], %x;",
            64 - left
        );
        let program = build(&source("", &body), Passes::ALL);
        assert_eq!(count(&program.kernels[0], "shf.l.hi.u64"), 2);
        assert_eq!(words_of(&program, ENGINES[0], 1, 2), expected);
    }
}

#[test]
fn occupancy_is_not_bought_with_the_registers_that_keep_loads_in_flight() {
    let text = include_str!("../../../../workloads/kernels/matmul.ptx");
    let program = assemble(&Source::new("matmul.ptx", text), &options("matmul_registers")).unwrap();
    assert_eq!(program.kernels[0].registers.next_multiple_of(8), 48);
}
