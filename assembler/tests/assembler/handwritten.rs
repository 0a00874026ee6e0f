//! PTX that people type and compilers seldom emit.

use isa::Target;
use sim_core::Engine;
use warpsim_assembler::{Options, Source, assemble};

use crate::harness::{compile, fixture, words_of};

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
