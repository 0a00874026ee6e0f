//! The host time of one warp's load or store, by space and by the pattern of its addresses, in both engines.

use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use isa::Dim3;
use warpsim_sim_core::{ConfigFile, Engine, Gpu, Launch};

const ACCESSES: [&str; 5] = [
    "ld.shared.b32 r4, [r1 + tile]",
    "ld.shared.b128 r4, [r1 + tile]",
    "st.shared.b32 [r1 + tile], r0",
    "ld.global.b32 r4, [r2:3]",
    "st.global.b32 [r2:3], r0",
];
/// Elements from one lane to the next.
const STRIDES: [(&str, u32); 3] = [("uniform", 0), ("consecutive", 1), ("strided", 33)];
const UNROLLED: usize = 16;
const TURNS: usize = 64;
const WARPS: usize = 8;

fn kernel(access: &str, stride: u32) -> String {
    let bytes = stride * if access.contains("b128") { 16 } else { 4 };
    format!(
        ".machine 1 .kernel k(.u64 data) {{ .shared tile[32768];
         mov.b32 r0, %laneid; mul.lo.s32 r1, r0, {bytes}; mad.wide.u32 r2:3, r1, 1, data; mov.b32 r8, {TURNS};
         again: {} add.s32 r8, r8, -1; setp.ne.s32 p0, r8, 0; @p0 bra again; exit; }}",
        format!("{access};").repeat(UNROLLED)
    )
}

fn accesses(criterion: &mut Criterion) {
    let preset: Result<_, warpsim_sim_core::ConfigError> =
        ConfigFile::parse(include_str!("../../configs/classroom.ron"), |_| unreachable!("it has no base"));
    let mut gpu = Gpu::new(preset.expect("a preset").config).expect("a preset");
    let data = gpu.memory_mut().allocate("data", 32768).expect("an empty GPU").0.to_le_bytes();
    for engine in [Engine::Functional, Engine::Timed] {
        let mut group = criterion.benchmark_group(format!("{engine:?}"));
        group
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(500))
            .sample_size(10);
        group.throughput(Throughput::Elements((UNROLLED * TURNS * WARPS) as u64));
        for (access, (pattern, stride)) in
            ACCESSES.iter().flat_map(|access| STRIDES.map(|stride| (access, stride)))
        {
            let module = gpu.load(isa::text::parse(&kernel(access, stride)).expect(access)).expect(access);
            let mut launch =
                Launch::new(module, 0, Dim3::linear(1), Dim3::linear(32 * WARPS as u32), data.into());
            launch.engine = engine;
            let name = format!("{} {pattern}", access.split(' ').next().unwrap_or_default());
            group.bench_function(name, |bencher| {
                bencher.iter(|| gpu.run(launch.clone(), &mut ()).expect(access))
            });
        }
    }
}

criterion_group!(benches, accesses);
criterion_main!(benches);
