//! Lane loops on whole warps.

use strum::VariantArray;

use super::Awkward;
use crate::compute::routine::MAX_OPERANDS;
use crate::compute::{Compute, Opcode, Routine, Simd};
use crate::{Frame, LaneMask, Location, Modifier, OperandKind, PREDICATE_SLOTS, Row, WARP_SIZE};

#[derive(Clone, Debug, PartialEq)]
struct Registers {
    rows: [Row; 2 * MAX_OPERANDS],
    predicates: [LaneMask; PREDICATE_SLOTS],
}

impl Registers {
    fn random(random: &mut Awkward) -> Self {
        let mut rows = [Row::default(); 2 * MAX_OPERANDS];
        for [low, high] in rows.as_chunks_mut().0 {
            for (lane, bits) in (0..WARP_SIZE).map(|lane| (lane, random.any())) {
                (low.0[lane], high.0[lane]) = (bits as u32, (bits >> 32) as u32);
            }
        }
        Self { rows, predicates: std::array::from_fn(|_| LaneMask(random.below(1 << 32) as u32)) }
    }

    /// The sources are the first operands, and the results overwrite them.
    fn after(&self, compute: Compute, simd: Simd, modifiers: &[Modifier], active: LaneMask) -> Self {
        let place = |(position, kind): (usize, &OperandKind)| match kind {
            OperandKind::Predicate => Location::Predicate(position as u8),
            _ => Location::Row(2 * position as u32),
        };
        let (shape, mut after) = (compute.shape(), self.clone());
        let destinations: Vec<_> = shape.destinations.iter().enumerate().map(place).collect();
        let sources: Vec<_> =
            shape.sources.iter().enumerate().map(place).zip(modifiers.iter().copied()).collect();
        let Self { rows, predicates } = &mut after;
        compute.bind(simd, &destinations, &sources).run(&mut Frame {
            rows,
            predicates,
            literals: &[],
            active,
            written: active,
        });
        after
    }
}

/// Runs a form on each input at every level that the host has, with random modifiers or none and random lanes.
fn compare_levels(form: Compute, inputs: &[Registers], random: &mut Awkward) {
    for (number, before) in inputs.iter().enumerate() {
        let allowed = |source| if number % 3 == 0 { Modifier::empty() } else { form.accepts(source) };
        let modifier = |source| Modifier::from_bits_truncate(random.below(32) as u8) & allowed(source);
        let modifiers: Vec<_> = (0..MAX_OPERANDS).map(modifier).collect();
        let active = LaneMask([u32::MAX, random.below(1 << 32) as u32 | 4][random.below(2) as usize]);
        let expected = before.after(form, Simd::SCALAR, &modifiers, active);
        for simd in Simd::available().skip(1) {
            assert!(before.after(form, simd, &modifiers, active) == expected, "{form} differs with {simd}");
        }
    }
}

#[test]
fn every_vectorised_loop_agrees_with_the_scalar_one() {
    let mut random = Awkward::new();
    let inputs: Vec<_> = (0..48).map(|_| Registers::random(&mut random)).collect();
    for opcode in Opcode::VARIANTS {
        let forms = opcode.forms();
        for (number, vectorised) in opcode.declaration().vectorised.iter().enumerate() {
            let served: Vec<_> = forms.iter().filter(|form| vectorised.serves(form.mode, true)).collect();
            assert!(!served.is_empty(), "no form of {opcode:?} uses its loop {number}");
            served.into_iter().for_each(|&form| compare_levels(form, &inputs, &mut random));
        }
    }
}

/// Some of these bet that no lane is unusual, which awkward numbers in all 32 would never let them win. So there
/// are also inputs with the same numbers in every lane.
#[test]
fn every_hand_written_loop_agrees_with_the_scalar_one() {
    let mut random = Awkward::new();
    let mut inputs: Vec<_> = (0..6000).map(|_| Registers::random(&mut random)).collect();
    for input in &mut inputs[500..] {
        input.rows = input.rows.map(|row| Row::splat(row.0[0]));
    }
    let forms = Opcode::VARIANTS.iter().flat_map(|opcode| opcode.forms());
    for form in forms.filter(|&form| Simd::detect().hand_written(form).is_some()) {
        compare_levels(form, &inputs, &mut random);
    }
}

#[test]
fn a_routine_fits_a_cache_line() {
    assert!(size_of::<Routine>() <= 64);
}

/// Lanes 1 to 6 run the instruction on these sources, and a predicate that holds in lanes 0 to 2. Gives each
/// lane's word, and the lanes in which the predicate result holds.
fn across(mnemonic: &str, sources: [fn(u32) -> u32; 3]) -> ([u32; 6], u32) {
    let mut registers = Registers { rows: Default::default(), predicates: Default::default() };
    registers.predicates[0] = LaneMask(0b111);
    for (position, source) in sources.into_iter().enumerate() {
        registers.rows[2 * position] = Row(std::array::from_fn(|lane| source(lane as u32)));
    }
    let after =
        registers.after(mnemonic.parse().unwrap(), Simd::detect(), &[Modifier::empty(); 3], LaneMask(0x7e));
    (std::array::from_fn(|lane| after.rows[0].0[lane + 1]), after.predicates[1].0)
}

#[test]
fn shuffles_stay_within_their_segment() {
    assert_eq!(across("shfl.up.b32", [|lane| lane, |_| 1, |_| 0x1c00]), ([0, 1, 2, 4, 4, 5], 0b110_1110));
    assert_eq!(across("shfl.down.b32", [|lane| lane, |_| 2, |_| 0x1c1f]), ([3, 2, 3, 6, 7, 6], 0b011_0010));
    assert_eq!(across("shfl.bfly.b32", [|lane| lane, |_| 1, |_| 31]), ([0, 3, 2, 5, 4, 7], 0x7e));
    assert_eq!(across("shfl.idx.b32", [|lane| lane, |_| 6, |_| 0x1c1f]), ([2, 2, 2, 6, 6, 6], 0x7e));
}

#[test]
fn collectives_see_only_the_lanes_that_run() {
    let of = |mnemonic, source| across(mnemonic, [source, |_| 0, |_| 0]);
    assert_eq!(of("vote.any.pred", |_| 0), ([0b110; 6], 0x7e));
    assert_eq!(of("vote.all.pred", |_| 0), ([0b110; 6], 0));
    assert_eq!(of("vote.uni.pred", |_| 0), ([0b110; 6], 0));
    assert_eq!(of("match.any.u32", |lane| lane / 4).0, [0xe, 0xe, 0xe, 0x70, 0x70, 0x70]);
    assert_eq!(of("match.all.u32", |lane| lane / 8), ([0x7e; 6], 0x7e));
    assert_eq!(of("redux.add.s32", |lane| lane).0, [21; 6]);
    assert_eq!(of("redux.min.s32", |lane| 3_u32.wrapping_sub(lane)).0, [-3_i32 as u32; 6]);
    assert_eq!(of("redux.max.u32", |lane| 3_u32.wrapping_sub(lane)).0, [u32::MAX; 6]);
    assert_eq!(of("mov.first.test.b32", |lane| 9 + lane / 4), ([9; 6], 0x70));
    assert_eq!(of("elect.b32", |_| !0b11), ([2; 6], 0b100));
}
