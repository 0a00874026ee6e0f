//! The host time of one warp instruction, for the instructions that kernels spend their time in.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use warpsim_isa::compute::Simd;
use warpsim_isa::{Compute, Frame, LaneMask, Location, Modifier, OperandKind, PREDICATE_SLOTS, Row};

const MNEMONICS: &str = "
    mov.b32 add.s32 add3.s32 add3.cc.s32 add3.x.s32 mad.lo.s32 mad.wide.s32 mad.hi.u32 lea.s32 lea.cc.s32
    lea.hi.s32 minmax.s32 dp4a.s8.s8 and.b32 lop3.b32 lop3.test.b32 shl.b32 shr.s32 shf.l.hi.u64 prmt.b32
    popc.b32 bfind.u32 setp.lt.s32 setp.lt.x.s32 setp.lt.f32 setp.lt.f64 selp.b32 lop3.pred add.f32 mul.f32
    fma.f32 fma.ftz.f32 fma.rm.f32 add.rz.f32 mul.rz.f32 minmax.f32 div.check.f32 div.finish.f32 add.f64
    mul.f64 fma.f64 rcp.approx.f32 rsqrt.approx.f32 ex2.approx.f32 lg2.approx.f32 sin.turns.f32
    tanh.approx.f32 cvt.f32.s32 cvt.rp.f32.u32 cvt.rz.s32.f32 cvt.rz.ftz.u32.f32 cvt.f64.f32 cvt.f32.f64
    round.f32 add.f16x2 fma.f16x2 fma.bf16x2 widen.f32.f16 pack.f16x2.f32 shfl.down.b32 vote.any.pred
    redux.add.s32";

fn lanes(criterion: &mut Criterion) {
    let simd = Simd::detect();
    let mut group = criterion.benchmark_group(simd.to_string());
    group.warm_up_time(Duration::from_millis(100)).measurement_time(Duration::from_millis(500));
    for mnemonic in MNEMONICS.split_whitespace() {
        let compute: Compute = mnemonic.parse().expect(mnemonic);
        let shape = compute.shape();
        let mut places =
            shape.destinations.iter().chain(&shape.sources).zip(0..).map(|(kind, position)| match kind {
                OperandKind::Predicate => Location::Predicate(position),
                _ => Location::Row(2 * u32::from(position)),
            });
        let destinations: Vec<_> = places.by_ref().take(shape.destinations.len()).collect();
        let sources: Vec<_> = places.map(|place| (place, Modifier::empty())).collect();
        let routine = compute.bind(simd, &destinations, &sources);

        // Ordinary numbers in every floating-point format.
        let mut rows = [Row(std::array::from_fn(|lane| 0x3f80_3f80 + 0x0003_0005 * lane as u32)); 24];
        let (rows, predicates) = (&mut rows, &mut [LaneMask(0x1234_5678); PREDICATE_SLOTS]);
        let mut frame =
            Frame { rows, predicates, literals: &[], active: LaneMask::ALL, written: LaneMask::ALL };
        group.bench_function(mnemonic, |bencher| bencher.iter(|| black_box(&routine).run(&mut frame)));
    }
}

criterion_group!(benches, lanes);
criterion_main!(benches);
