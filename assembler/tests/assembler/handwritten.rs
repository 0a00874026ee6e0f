//! PTX that people type and compilers seldom emit.

use isa::Target;
use sim_core::Engine;
use warpsim_assembler::{Options, Source, assemble};

use crate::harness::{ENGINES, compile, fixture, words_of};

/// What `body` leaves in `r` in each of four threads, whose numbers are in `i`.
fn result(definitions: &str, body: &str) -> Vec<u32> {
    let text = format!(
        ".version 9.9\n.target sm_52\n{definitions}
        .entry k(.param .u64 out) {{
            .reg .u32 r, i; .reg .u64 a; .reg .pred p;
            mov.u32 i, %tid.x;
            {body}
            ld.param.u64 a, [out]; mad.wide.u32 a, i, 4, a; st.u32 [a], r;
        }}"
    );
    words_of(&compile(&Source::new("k.ptx", text), "k"), Engine::Functional, 1, 4)
}

#[test]
fn inner_blocks_shadow_registers_and_labels() {
    let body = "mov.u32 r, i; { .reg .u32 r; mov.u32 r, 9; bra L; trap; L: } { bra L; L: add.u32 r, r, 1; }";
    assert_eq!(result("", body), [1, 2, 3, 4]);
}

#[test]
fn a_huge_range_of_registers_costs_nothing() {
    assert_eq!(
        result("", ".reg .u32 x1<4000000000>; mov.u32 x13999999999, 7; mov.u32 r, x13999999999;"),
        [7; 4]
    );
}

#[test]
fn vector_registers_have_named_elements() {
    let definitions = ".const .v4 .u32 quad = {1, 20, 300, 4000};";
    let body =
        ".reg .v4 .u32 v; ld.const.v4.u32 v, [quad]; mov.v2.u32 {v.x, v.y}, {v.y, v.x}; sub.u32 r, v.a, v.x;";
    assert_eq!(result(definitions, body), [3980; 4]);
}

#[test]
fn arrays_are_indexed_by_element_and_padded_with_zeros() {
    let definitions = ".global .s16 grid[][3] = {{-1}, {4, 5, 6}};";
    assert_eq!(result(definitions, "ld.global.s16 r, grid[i+2];"), [0, 4, 5, 6]);
    assert_eq!(result(definitions, "mov.u64 a, grid[5]; ld.global.s16 r, [a-10];"), [u32::MAX; 4]);
}

#[test]
fn functions_take_registers_and_constants() {
    let definitions = ".func (.reg .u32 sum, .reg .u32 product) both(.reg .u32 x, .reg .u32 y) {
        add.u32 sum, x, y; mul.lo.u32 product, x, y; }
        .func (.reg .u32 sum, .reg .u32 product) other(.reg .u32 x, .reg .u32 y); .alias other, both;";
    let body = ".reg .u32 t; mov.u32 r, 0; setp.ne.u32 p, i, 1; @p call (t, r), other, (i, 5);";
    assert_eq!(result(definitions, body), [0, 0, 10, 15]);
}

#[test]
fn an_instruction_may_overwrite_its_own_guard() {
    let body =
        ".reg .pred q; mov.pred q, 0; setp.lt.u32 p, i, 2; @p setp.eq.u32 p|q, i, 0; selp.u32 r, 1, 0, q;";
    assert_eq!(result("", body), [0, 1, 0, 0]);
}

#[test]
fn a_table_branches_each_thread_its_own_way() {
    let body = "mov.u32 r, 0; ways: .branchtargets C, A, B, A; brx.idx i, ways;
        A: add.u32 r, r, 1; B: add.u32 r, r, 10; C:";
    assert_eq!(result("", body), [0, 11, 10, 11]);
}

#[test]
fn dynamic_shared_memory_follows_the_static_variables_that_are_used() {
    let definitions =
        ".shared .b8 unused[1000]; .shared .b8 used[3]; .extern .shared .align 16 .b8 dynamic[];";
    assert_eq!(
        result(definitions, "mov.u32 r, dynamic; { .reg .u32 t; mov.u32 t, used; sub.u32 r, r, t; }"),
        [16; 4]
    );
}

#[test]
fn operands_may_be_small_expressions() {
    assert_eq!(result("", "add.u32 r, i+40, -WARP_SZ; lop3.b32 r, r, 1, 0, ~0xf0 ^ ~0xcc;"), [9, 8, 11, 10]);
}

#[test]
fn old_shuffles_and_votes_act_on_the_active_lanes() {
    let body = "setp.ne.u32 p, i, 1; vote.ballot.b32 r, p; add.u32 r, r, i; shfl.bfly.b32 r, r, 1, 31;";
    assert_eq!(result("", body), [14, 13, 16, 15]);
}

#[test]
fn a_debug_function_saves_registers_above_a_frame_of_odd_size() {
    let definitions = ".target sm_90, debug
        .func (.reg .u32 y) inner(.reg .u32 x) { add.u32 y, x, 1; }
        .func (.reg .u32 y) outer(.reg .u32 x) {
            .local .b8 byte; .reg .u32 t;
            st.local.u8 [byte], x; call (t), inner, (x); ld.local.u8 y, [byte]; add.u32 y, y, t; }";
    assert_eq!(result(definitions, "call (r), outer, (i);"), [1, 3, 5, 7]);
}

#[test]
fn the_scratch_space_of_cooperative_groups_is_apart_from_the_blocks_variables() {
    let body =
        ".reg .u32 s; mov.u32 s, %reserved_smem_offset_1; st.shared.u32 [own], 5; st.shared.u32 [s+284], 7;
        st.shared.u32 [s], 1; ld.shared.u32 r, [own]; ld.shared.u32 s, [s+284]; add.u32 r, r, s;";
    assert_eq!(result(".shared .u32 own;", body), [12; 4]);
}

#[test]
fn an_mbarrier_takes_a_short_address_with_no_state_space() {
    let body = "mov.u32 r, bar; mbarrier.init.b64 [r], 4; cp.async.mbarrier.arrive.noinc.b64 [r];
        mbarrier.test_wait.parity.b64 p, [r], 0; selp.u32 r, 1, 0, p;";
    assert_eq!(result(".shared .b64 bar;", body), [1; 4]);
}

#[test]
fn a_factor_from_outside_a_tensor_makes_its_half_zero() {
    let body = ".reg .b32 x, y; mov.b32 x, 0x7ff74000; mov.b32 y, 0x40004000; fma.rn.oob.f16x2 r, x, y, y;";
    assert_eq!(result("", body), [0x4600; 4]);
}

#[test]
fn sums_of_warp_groups_that_do_not_fit_are_spilled() {
    // Three sets of 64 sums. Every factor is 1, so each product adds 16 to them.
    let names = |set: usize| (0..64).map(move |sum| format!("s{}", 64 * set + sum));
    let product = |set| {
        let sums = names(set).collect::<Vec<_>>().join(", ");
        format!("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {{{sums}}}, d, d, 1, 1, 1, 0, 0;")
    };
    let each = |line: fn(String) -> String| (0..3).flat_map(names).map(line).collect::<String>();
    let text = format!(
        ".shared .align 128 .b8 tile[128]; .entry k(.param .u64 out) {{
            .reg .f32 s<192>, t; .reg .u32 i, j, at; .reg .u64 d; .reg .pred p;
            mov.u32 i, %tid.x; and.b32 j, i, 31;
            mov.u32 at, tile; mad.lo.u32 j, j, 4, at; st.shared.u32 [j], 0x3c003c00; bar.sync 0;
            shr.u32 at, at, 4; cvt.u64.u32 d, at; mov.u32 j, 0; {}
            L: .pragma \"nounroll\"; wgmma.fence.sync.aligned; {} wgmma.commit_group.sync.aligned;
            add.u32 j, j, 1; setp.lt.u32 p, j, 3; @p bra L; wgmma.wait_group.sync.aligned 0;
            mov.f32 t, 0.0; {} cvt.rni.u32.f32 j, t;
            ld.param.u64 d, [out]; mad.wide.u32 d, i, 4, d; st.u32 [d], j; }}",
        each(|sum| format!("mov.f32 {sum}, 1.0;")),
        [0, 1, 1, 2, 2, 2].map(product).concat(),
        each(|sum| format!("add.f32 t, t, {sum};")),
    );
    for (limit, spills) in [(255, false), (192, true), (96, true)] {
        let options = Options { max_registers: Some(limit), ..Options::new(Target::SM_90) };
        let program =
            assemble(&Source::new("k.ptx", &text), &options).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(program.kernels[0].spill_bytes > 0, spills);
        for engine in ENGINES {
            assert_eq!(words_of(&program, engine, 1, 128), [192 + 3 * 6 * 64 * 16; 128]);
        }
    }
}

#[test]
fn machine_text_is_taken_in_place_of_ptx() {
    let text = ".machine 1\n.kernel unused() { exit; }\n.kernel k(.u64 out) {
        mov.u32 r0, %tid.x; mad.wide.u32 r2:3, r0, 4, out; st.global.u32 [r2:3], r0; exit; }";
    assert_eq!(words_of(&compile(&Source::new("k.s", text), "k"), Engine::Functional, 1, 4), [0, 1, 2, 3]);
}

#[test]
fn a_file_gives_the_same_program_however_it_was_saved() {
    let clean = std::fs::read_to_string(fixture("suite/control_flow.ptx")).unwrap();
    let program = |text: &str| assemble(&Source::new("k.ptx", text), &Options::new(Target::SM_90)).unwrap();
    let expected = program(&clean);
    for saved in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.trim_end().to_owned(),
        clean.replace('\t', "\u{a0} "),
        clean.replace(";\n", "; // größer als 行\n"),
        format!("{clean}\0"),
    ] {
        assert!(program(&saved) == expected);
    }
}
