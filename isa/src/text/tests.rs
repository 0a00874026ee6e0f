use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::{is_machine_text, mnemonic, nearest, parse, print};
use crate::{Op, Operand, Pc, Value};

/// Uses every directive and every kind of operand.
const SAMPLE: &str = r#"// A comment may come first: größe.
.machine 1
.file 0 "dir/a \"b\".cu"
.global head[8] = { &table + 4 }
.global table[10] = { 1, -2.5, 7 }
.const weights[8] = { 0.5, 0x3f800000 }

.kernel sample(.u64 out, .f32 scale, .b8 pair[12] at 16, .u32 n)
{
    .shared tile[1024];
    .stack_bytes 16
    .reqntid 64, 2
    .bank 2 = { 0x40, 0x80 }
    mov.u32 r0, %tid.x;
    mov.b64 r2, %clock64;
    mad.lo.s32 r0, r0, %ntid.x, -n;
    .loc 0 12
again:
    setp.lt.or.s32 p0|p1, r0, pair + 4, !p2;
    fma.rn.ftz.f32 r1, -|r0|, 2, weights + 4;
    add3.cc.s32 _|p0, r0, -(0);
    add.f16x2 r1, r1.h1, -r0.swap;
    mov.f64 r4:5, -1e-3;
    mov.b64 ur2:3, table;
    ld.shared.f32 r1, [r0 + tile + 4];
    ld.global.nc.b128 r4:7, [r0:0 + ur2 - 16];
    ld.const.f32 r1, [r0 + weights];
    atom.global.add.f32 _, [r2], 1;
    .spill st.local.u32 [r1 - 4], r0; /* and another */
    bar.sync 1; .intent unaligned
    @!p0 bra again;
    mov.b32 r0, done;
done:
    exit;
}
"#;

#[test]
fn the_sample_prints_as_it_parses() {
    assert!(is_machine_text(SAMPLE) && !is_machine_text(".version 8.0"));
    insta::assert_snapshot!(print(&parse(SAMPLE).unwrap()));
}

#[test]
fn a_printed_program_parses_to_the_same() {
    let without_lines = |text: &str| {
        let mut program = parse(text).unwrap();
        program.kernels[0].origins.iter_mut().for_each(|origin| origin.line = 0);
        program
    };
    assert_eq!(without_lines(&print(&parse(SAMPLE).unwrap())), without_lines(SAMPLE));
}

#[test]
fn labels_lines_and_resources_are_worked_out() {
    let kernel = parse(SAMPLE).unwrap().kernels.remove(0);
    assert_eq!((kernel.registers, kernel.barriers, kernel.shared_bytes), (8, 2, 1024));
    assert_eq!(kernel.code[15].sources[..], [Value::Code(Pc(3)).into(), Operand::TRUE]);
    assert_eq!(kernel.code[16].sources[0].value, Value::Code(Pc(17)));
    assert_eq!(kernel.origins[0].line, 14);
}

#[test]
fn the_way_a_file_is_saved_makes_no_difference() {
    let saved = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n").replace("    ", "\t").trim_end());
    assert!(is_machine_text(&saved));
    assert_eq!(parse(&saved), parse(SAMPLE));
}

#[test]
fn every_operation_has_a_mnemonic_of_its_own() {
    for op in mnemonic::operations() {
        assert_eq!(mnemonic::read(&op.to_string()), Some::<Op>(op));
    }
}

#[test]
fn mistakes_are_named_and_placed() {
    let mistakes = [
        "add.f32 r0, r1;",
        "ad.f32 r0, r1, r2;",
        "add.f8 r0, r1, r2;",
        "ld.globl.f32 r0, [r2];",
        "add.s32 r0, r1, 1.5;",
        "add.s32 r0, r1, 0x100000000;",
        "add.s32 r0, p1, 1;",
        "add.s32 r0, %tid.x, 1;",
        "mov.u32 r0, %tdi.x;",
        "mov.u32 r255, 0;",
        "mov.u32 r0, out;",
        "mov.u64 r0:2, out;",
        "bra otu;",
        "shl.b32 r0, -r1, 2;",
        "lop3.b32 r0, r1, r2, r3, r4;",
        "mov.b32 ur0, r1;",
        "ld.global.b32 r0, [out];",
        "ld.global.b32 r0, [r2 + r4];",
        "mov.b32 r0, c[2][0];",
        "bar.sync 16;",
        "nop\n",
        "x: x:",
        "r1: nop;",
        ".register 4",
        "nop; } .kernel other { exit;",
        "/* open",
        "nop; é",
    ];
    let describe = |mistake: &str| {
        let text = format!(".machine 1 .kernel k(.u64 out) {{ {mistake} exit; }}");
        let error = parse(&text).expect_err(mistake);
        let help = error.help.map(|help| format!(" ({help})")).unwrap_or_default();
        format!("{}\n    at `{}`: {}{help}\n", mistake.trim(), &text[error.span], error.message)
    };
    insta::assert_snapshot!(mistakes.map(describe).concat());
}

#[test]
fn a_damaged_text_is_refused_or_survives_printing() {
    let words: Vec<_> = SAMPLE.split_inclusive([' ', ',', ';', '[', ']', '\n', '.', '(']).collect();
    let extremes = ["4294967295 ", "65535 ", "0xffffffffffffffff ", "r65535:65535 ", "", "0 "];
    let replacement = proptest::sample::select([&words[..], &extremes.repeat(10)].concat());
    let damage = (proptest::collection::vec((0..words.len(), replacement), 1..3), 0..4 * words.len());
    let outcome = TestRunner::deterministic().run(&proptest::collection::vec(damage, 8), |damages| {
        for (edits, length) in damages {
            let mut words = words.clone();
            edits.into_iter().for_each(|(place, word)| words[place] = word);
            words.truncate(length);
            let text = words.concat();
            match parse(&text) {
                Ok(program) => {
                    prop_assert_eq!(parse(&print(&program)).map(|again| print(&again)), Ok(print(&program)))
                }
                Err(error) => prop_assert!(text.get(error.span).is_some()),
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn the_books_first_kernel_parses() {
    let kernel = parse(include_str!("../../../book/src/vector_add.asm")).unwrap().kernels.remove(0);
    assert_eq!((kernel.code.len(), kernel.registers), (13, 8));
}

#[test]
fn initial_values_are_read_in_either_case() {
    let bytes = |values: &str| {
        parse(&format!(".machine 1 .global x[8] = {{ {values} }}"))
            .unwrap()
            .variables
            .remove(0)
            .initialiser
            .bytes
    };
    assert_eq!(bytes("1E3, -0Xe"), [1000_f32.to_le_bytes(), (-14_i32).to_le_bytes()].concat());
}

#[test]
fn only_near_misses_are_suggested() {
    assert_eq!(nearest("mult", ["mad", "mul", "mul24"]), Some("mul"));
    assert_eq!(nearest("DONE", ["Done", "LOOP"]), Some("Done"));
    assert_eq!(nearest("frobnicate", ["fma", "fence"]), None);
}
