//! What the assembler says about wrong input, and where it points.

use isa::Target;
use warpsim_assembler::{Diagnostic, Module, Options, Source, assemble, limits};

use crate::harness::options;

/// The line of `in_kernel`'s text on which its argument starts.
const BODY_LINE: usize = 5;

fn in_kernel(body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_90\n.visible .entry k(.param .u64 out) {{
.reg .pred %p<3>; .reg .b32 %r<8>; .reg .f32 %f<3>; .reg .b64 %rd<6>; .shared .b32 tile[8];\n{body}\n}}\n"
    )
}

fn refusal(text: &str) -> Diagnostic {
    let outcome = assemble(&Source::new("k.ptx", text), &Options::new(Target::SM_90));
    outcome.err().unwrap_or_else(|| panic!("this was accepted: {}", &text[..text.len().min(500)]))
}

#[test]
fn mistakes_in_an_instruction_are_pointed_at() {
    let mistakes = [
        "add.u32 %r4, %r3 1;",
        "add.u32 %r4, %r3, 1\nret;",
        "add.u32 %r4, %r3;",
        "mult.lo.u32 %r4, %r3, %r3;",
        "mul.u32 %r4, %r3, %r3;",
        "add.b32 %r4, %r3, %r3;",
        "div.f32 %f1, %f1, %f2;",
        "ld.globl.u32 %r1, [%rd1];",
        "add.u32 %r8, %r3, 1;",
        "mov.u32 %r1, %tdi.x;",
        "mov.u32 %r1, %tid;",
        "mov.u32 %tid.x, 1;",
        "@%p1 bra DONE;\nDone: ret;",
        "@%r1 ret;",
        "add.u64 %rd4, %rd1, %r3;",
        "add.s32 %r1, %f1, 1;",
        "add.s32 %r1, %r1, 1.5;",
        "add.u64 %rd1, out, 4;",
        "ld.global.u32 %r1, %rd1;",
        "ld.global.u32 %r1, [%rd1+%rd2];",
        "ld.global.u32 %r1, [tile];",
        "ld.global.v4.u32 {%r1, %r2}, [%rd1];",
        "ld.param.u32 %r1, [out+8];",
        "st.param.u64 [out], %rd1;",
        "mov.f32 %f1, 1.0f;",
        "sub.s32 %r1, %r1, \u{2212}1;",
        "bar.sync 16;",
        ".reg .b33 %x;",
        ".reg .b32 %x, %x;",
        "/* ret;",
        "suld.b.1d.b32.zero {%r4}, [%rd1, {%r3}];",
    ];
    let mut messages = String::new();
    for mistake in mistakes {
        let diagnostic = refusal(&in_kernel(mistake));
        assert_eq!(diagnostic.line(), Some(BODY_LINE), "{diagnostic}");
        messages += &format!("{diagnostic}\n\n");
    }
    insta::assert_snapshot!(messages);
}

#[test]
fn mistakes_in_a_file_are_named() {
    let mistakes = [
        "",
        "// Never compiled.\n#include <cstdint>\n__global__ void k() {}",
        "\u{fffd}\u{fffd}.\0v\0e\0r\0",
        ".version 8.0\n.address_size 32",
        ".file 1 \"k.cu\"\n.entry k() {\n    .loc 1 12 3\n    tcgen05.fence::before_thread_sync;\n}",
        ".verison 8.0",
        ".entry k() {\n    st.global.u32 [%rd3",
        ".entry k() {\n    ret;\n.entry other() { ret; }",
        ".entry k() { ret; }\n.entry k() { ret; }",
        ".global .u8 bytes[2] = {1, 2, 3};",
        ".const .b8 huge[65537];",
        ".extern .func puts(.param .b64 p);\n.entry k() { .param .b64 p; call puts, (p); }",
        ".func f(.param .b64 p) { ret; }\n.entry k() { .param .b32 p; call f, (p); }",
        ".machine 1\n.kernel k() {\n    exti;\n}",
    ];
    insta::assert_snapshot!(mistakes.map(|mistake| refusal(mistake).to_string()).join("\n\n"));
}

#[test]
fn an_instruction_that_is_not_implemented_stops_only_the_kernels_that_reach_it() {
    let text = ".func f() { tcgen05.fence::before_thread_sync; }\n.entry blackwell() { call f; }\n.entry plain() { ret; }";
    let source = Source::new("k.ptx", text);
    let module = Module::parse(&source).unwrap();
    assert_eq!(module.assemble(&options("plain")).unwrap().kernels.len(), 1);
    let error = module.assemble(&options("blackwell")).unwrap_err();
    assert_eq!(error.line(), Some(1));
    assert!(error.message().starts_with("`tcgen05.fence::before_thread_sync` is not implemented"), "{error}");
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let deep = |open: &str| open.repeat(100 * limits::NESTING);
    let past_limits = [
        in_kernel(&deep("{")),
        in_kernel(&format!("mov.b32 %r1, {}", deep("("))),
        in_kernel(&format!("mov.b32 %r1, {}", deep("-"))),
        in_kernel(&format!("mov.b32 %r1, {}", deep("1?1:"))),
        in_kernel(&format!("mov.b32 %r1, {}", deep("[{"))),
        in_kernel(&format!("mov.b32 %r1, {}", deep("a["))),
        in_kernel(".local .b8 stack[4000000000];"),
        in_kernel(".param .b8 argument[4000000000];"),
        in_kernel(".param .align 2147483648 .b8 argument[4];"),
        format!(".global .b8 a{};", deep("[1]")),
        ".global .b8 a[4000000000][4000000000];".to_owned(),
        ".global .b8 a[2][4000000000] = {{1}, {2}};".to_owned(),
        ".entry k(.param .b8 a[40000]) {}".to_owned(),
    ];
    for text in past_limits {
        let diagnostic = refusal(&text);
        assert!(diagnostic.message().contains("limit"), "{diagnostic}");
    }
}
