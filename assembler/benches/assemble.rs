//! How the time to assemble a kernel grows with its size, in one block and in thousands.

use criterion::{BenchmarkId, Criterion, Throughput};
use isa::Target;
use warpsim_assembler::{Options, Source, assemble};

/// Ten instructions that keep forty values live, and read and write memory.
fn step(index: usize) -> String {
    let [a, b, c] = [0, 7, 19].map(|ahead| 2 + (index + ahead) % 40);
    let offset = 4 * (index % 1000);
    format!(
        "ld.global.u32 %t, [%own+{offset}];\nmad.lo.s32 %r{a}, %r{b}, %t, %r{a};\nxor.b32 %r{b}, %r{b}, %r{c};\n\
         shl.b32 %t, %r{a}, 3;\nadd.s32 %r{c}, %r{c}, %t;\nmul.wide.u32 %a, %r{c}, 4;\nadd.s64 %a, %a, %own;\n\
         st.global.u32 [%a], %r{b};\nsetp.lt.u32 %p, %r{a}, %r{c};\n@%p add.s32 %r{b}, %r{b}, {index};\n"
    )
}

/// Wraps the code with this number in control flow.
type Shape = fn(usize, String) -> String;

fn kernel(instructions: usize, shape: Shape) -> Source {
    let start: String = (2..42).map(|word| format!("add.s32 %r{word}, %r0, {word};\n")).collect();
    let body: String = (0..instructions / 20).map(|at| shape(at, step(2 * at) + &step(2 * at + 1))).collect();
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.entry large(.param .u64 out) {{\n\
         .reg .b32 %r<42>, %t; .reg .b64 %own, %a; .reg .pred %p;\nld.param.u64 %own, [out];\nmov.u32 %r0, %tid.x;\n\
         setp.eq.u32 %p, %r0, 0;\n{start}{body}END:\nst.global.u32 [%own], %r2;\nret;\n}}\n"
    );
    Source::new("large.ptx", text)
}

fn main() {
    let shapes: [(&str, Shape); 4] = [
        ("one block", |_, code| code),
        ("branches", |at, code| format!("@%p bra L{at};\n{code}L{at}:\n")),
        ("loops", |at, code| format!("L{at}:\n{code}@%p bra L{at};\n")),
        ("early exits", |_, code| format!("@%p bra END;\n{code}")),
    ];
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for (name, shape) in shapes {
        let mut group = criterion.benchmark_group(name);
        for instructions in [20_000, 200_000] {
            let (source, options) = (kernel(instructions, shape), Options::new(Target::SM_90));
            group.throughput(Throughput::Elements(instructions as u64));
            group.bench_function(BenchmarkId::from_parameter(instructions), |bencher| {
                bencher.iter(|| assemble(&source, &options).expect("the kernel is well formed"));
            });
        }
    }
    criterion.final_summary();
}
