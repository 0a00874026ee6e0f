use warpsim_job::{CheckResult, Result, Session};

use crate::{Memory, assert_refused, workload};

fn check(buffer: &str, claim: &str) -> Result<CheckResult> {
    let job = workload(&format!(
        r#"(source: "k.ptx", buffers: {{"x": "{buffer}", "y": "u8[3]:range"}}, launches: [(grid: 1, block: 1)],
            checks: [(buffer: "x", {claim})])"#
    ))?;
    Ok(Session::upload(&job, &mut Memory::default())?.check()?.remove(0))
}

#[test]
fn a_failure_counts_the_wrong_elements_and_shows_the_first() {
    let result = check("i32[200000]:values(0, 0, 0, -7)", r#"equals: "i64[200000]""#).unwrap();
    assert_eq!((result.passed, result.wrong, result.first_wrong.len()), (false, 50_000, 8));
    let text = result.to_string();
    assert_eq!(text.lines().nth(2).unwrap().split_whitespace().collect::<Vec<_>>(), ["3", "0", "-7"]);
}

#[test]
fn values_are_compared_from_their_place() {
    assert!(check("u32[9]:range", r#"values: [7, "2 * 4"], at: 7"#).unwrap().passed);
    assert_eq!(check("u32[9]:range", "values: [7, 9], at: 7").unwrap().first_wrong[0].index, 8);
    assert_refused(check("u32[9]", "values: [0, 0], at: 8"), "past the end");
}

#[test]
fn another_buffer_can_be_what_is_expected() {
    assert!(check("f32[3]:range", r#"equals: "y""#).unwrap().passed);
    assert_eq!(check("f32[3]", r#"equals: "y""#).unwrap().wrong, 2);
    assert_refused(check("f32[4]", r#"equals: "y""#), "f32[4], but the expected result is u8[3]");
    assert_refused(check("f32[4]", r#"equals: "x""#), "itself");
}

#[test]
fn tolerance_follows_the_scale_of_the_data() {
    let within = |tolerance| {
        let claim = format!("values: [0, 2e-20], tolerance: {tolerance}");
        check("f64[2]:values(1e-23, 2e-20)", &claim).unwrap().passed
    };
    assert!(within(0.0011) && !within(0.0009));
}

#[test]
fn special_values_equal_only_themselves() {
    let wrong = |claim| check("f32[3]:values(nan, inf, -0.0)", claim).unwrap().wrong;
    assert_eq!(wrong("values: [NaN, inf, 0]"), 0);
    assert_eq!(wrong("values: [1, -inf, NaN], tolerance: 100"), 3);
}

#[test]
fn large_integers_are_compared_exactly_and_doubles_at_the_buffers_precision() {
    assert!(!check("u64[1]:constant(1 << 63)", r#"values: ["(1 << 63) + 1"]"#).unwrap().passed);
    assert!(check("f32[1]:constant(0.1)", r#"equals: "f64[1]:constant(0.1)""#).unwrap().passed);
}
