use isa::{Dim3, Parameter, ParameterKind, Signature};
use warpsim_job::{Argument, Parameters, Session, parse_dim3};

use crate::{Memory, assert_refused, contents, single, words};

fn value(text: &str) -> Vec<u8> {
    match single(&[text]).unwrap().launches.remove(0).arguments.remove(0) {
        Argument::Value(value) => value.bytes,
        _ => panic!("{text} is a buffer"),
    }
}

#[test]
fn values_have_their_types_bits() {
    assert_eq!(value("i8:-128"), [0x80]);
    assert_eq!(value("u64:18446744073709551615"), [0xff; 8]);
    assert_eq!(value("u16: 0x1e-1"), [0x1d, 0]);
    assert_eq!(value("i32:1e6"), 1_000_000i32.to_le_bytes());
    assert_eq!(value("f32:-0.0"), (-0.0f32).to_le_bytes());
    assert_eq!(value("f32:1e-05"), 1e-5f32.to_le_bytes());
    assert_eq!(value("f64:-inf"), f64::NEG_INFINITY.to_le_bytes());
    assert_eq!(value("bytes:00fF10"), [0, 0xff, 0x10]);
}

#[test]
fn a_half_just_above_a_tie_rounds_up() {
    assert_eq!(value("f16:1 + (1 >> 11) + (1 >> 40)"), [0x01, 0x3c]);
    assert_eq!(value("f16:1 + (1 >> 11)"), [0x00, 0x3c]);
}

#[test]
fn arithmetic_is_whole_for_integers_and_real_for_floats() {
    assert_eq!(value("u8:1 << 2 + 1"), [8]);
    assert_eq!(value("u8:20 - 7 / 2 * 3 - 1"), [10]);
    assert_eq!(value("u8:ceil_div(7, 2) + min(1, 2) * max(-(3), 9 % 5)"), [8]);
    assert_eq!(value("f32:1/4"), 0.25f32.to_le_bytes());
}

#[test]
fn bad_arguments_are_refused_with_their_cause() {
    for (text, cause) in [
        ("5", "has no type"),
        ("float:1", "`float` is not a type"),
        ("u8:256", "from 0 to 255"),
        ("i32:1.5", "not a whole number"),
        ("f32:0,5", "before `,5`"),
        ("f16:1e6", "too large for f16"),
        ("i32:1/0", "divided by zero"),
        ("bytes:abc", "two hexadecimal digits"),
        ("f32[-1]", "negative"),
        ("f32[4][4]", "f32[rows, columns]"),
        ("f32[1 << 40, 1 << 40]", "larger than any GPU"),
        ("f32[4]:randon", "did you mean `random`?"),
        ("f32[4]:random(1)", "random(LOW, HIGH)"),
        ("i32[4]:random(3, 3)", "no finite range"),
        ("u8[300]:range", "299 does not fit u8"),
        ("@missing.npy", "missing.npy"),
        (&format!("i32:{}1", "(".repeat(100_000)), "limit of 64"),
    ] {
        assert_refused(single(&[text]), cause);
    }
}

#[test]
fn sizes_have_one_to_three_dimensions() {
    let parse = |text| parse_dim3(text, &Parameters::new());
    assert_eq!(parse("ceil_div(9, 2), 3"), Ok(Dim3 { x: 5, y: 3, z: 1 }));
    assert_refused(parse("1,2,3,4"), "4 sizes");
    assert_refused(parse("4,0"), "at least 1");
    assert_refused(parse("1,024"), "thousands");
}

#[test]
fn generators_give_what_they_say() {
    assert_eq!(words("i32[2, 2]:range(5, -2)"), [5, 3, 1, u32::MAX]);
    assert_eq!(words("f32[2]:range(0.5)"), [0.5f32.to_bits(), 1.5f32.to_bits()]);
    assert_eq!(words("u32[5]:values(1, 2)"), [1, 2, 1, 2, 1]);
    assert_eq!(contents("i16[2]:constant(-2)").unwrap(), [0xfe, 0xff, 0xfe, 0xff]);
    assert!(words("u32[200000]:range").into_iter().eq(0..200_000));
}

#[test]
fn random_numbers_fill_their_range_and_never_change() {
    let mut dice = words("u32[1000]:random(1, 7)");
    dice.sort_unstable();
    dice.dedup();
    assert_eq!(dice, [1, 2, 3, 4, 5, 6]);
    let halves = contents("f16[100000]:random").unwrap();
    assert!(halves.as_chunks().0.iter().all(|&bytes| u16::from_le_bytes(bytes) < 0x3c00));
    // The upper halves of xoshiro256++'s first outputs, seeded by SplitMix64 from 0.
    assert_eq!(words("u32[2]:random(seed = 0)"), [0x5317_5d61, 0x61da_6f3d]);
}

#[test]
fn a_permutation_holds_each_index_once() {
    for length in [0, 1, 2, 3, 17, 70_000] {
        let mut order = words(&format!("u32[{length}]:permutation"));
        assert!(length < 17 || !order.is_sorted());
        order.sort_unstable();
        assert!(order.into_iter().eq(0..length));
    }
    assert_ne!(words("u32[99]:permutation(seed=1)"), words("u32[99]:permutation(seed=2)"));
}

#[test]
fn random_buffers_differ_and_zeros_are_not_written() {
    let mut memory = Memory::default();
    Session::upload(&single(&["f32[8]:random", "f32[8]:random", "f32[999]"]).unwrap(), &mut memory).unwrap();
    assert_ne!(memory.buffers[0], memory.buffers[1]);
    assert_eq!(memory.bytes_written, 64);
}

#[test]
fn arguments_are_held_against_the_signature() {
    let parameter = |name: &str, offset, bytes, kind| Parameter { name: name.into(), offset, bytes, kind };
    let parameters =
        vec![parameter("scale", 0, 4, ParameterKind::Float), parameter("out", 8, 8, ParameterKind::Integer)];
    let signature = Signature { name: "k".into(), parameters, ..Signature::default() };
    let launch = |arguments: &[&str]| single(arguments).unwrap().launches.remove(0);

    let block = launch(&["f32:2", "u8[1]"]).parameter_bytes(&signature, &[0x0102]).unwrap();
    assert_eq!(block, [0, 0, 0, 0x40, 0, 0, 0, 0, 2, 1, 0, 0, 0, 0, 0, 0]);
    assert_refused(launch(&["f32:2"]).check_arguments(&signature), "takes 2 arguments, but got 1");
    assert_refused(launch(&["f64:2", "u8[1]"]).check_arguments(&signature), "8 bytes, but `scale` takes 4");
    let warnings = launch(&["i32:2", "u64:0"]).check_arguments(&signature).unwrap();
    assert!(matches!(&warnings[..], [only] if only.contains("`scale` is a floating-point number")));
}
