//! The lists of values that a sweep goes through, as people type them.

use crate::{Error, Result};

const MOST_POINTS: usize = 1_000_000;

/// One value for one thing that can change. [`Point::new`](super::Point::new) lists the paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// What changes.
    pub path: String,
    /// What it becomes.
    pub value: String,
}

impl Choice {
    /// Gives `path` this value.
    pub fn new(path: impl Into<String>, value: impl ToString) -> Self {
        Self { path: path.into(), value: value.to_string() }
    }
}

/// Choices as a reader sees them.
pub(crate) fn label(choices: &[Choice]) -> String {
    choices.iter().map(|Choice { path, value }| format!("{path}={value}")).collect::<Vec<_>>().join(" ")
}

/// A path with the values that it takes in turn, or several paths that change together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    paths: Vec<String>,
    /// Each step has a value for each path.
    steps: Vec<Vec<String>>,
}

impl Axis {
    /// An axis of one path.
    pub fn new(path: impl Into<String>, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let steps = values.into_iter().map(|value| vec![value.to_string()]).collect();
        Self { paths: vec![path.into()], steps }
    }

    /// Reads `PATH=V1,V2` or `PATH:PATH=V1:W1,V2:W2`. In the first form a value may be a range that includes its
    /// end: `1..4`, `0..100+25` or `1..64*2`. Commas inside brackets part nothing.
    pub fn parse(text: &str) -> Result<Self> {
        let form = || Error::new("expected PATH=V1,V2, such as sm_count=66,132");
        let (paths, values) = text.split_once('=').ok_or_else(form)?;
        let paths: Vec<_> = paths.split(':').map(|path| path.trim().to_owned()).collect();
        let items = items(values.trim().trim_end_matches(','));
        if paths.iter().any(String::is_empty) || items.contains(&"") {
            return Err(form());
        }
        let mut steps = Vec::new();
        for item in items {
            if paths.len() > 1 {
                steps.push(together(item, paths.len())?);
            } else if let Some(range) = range(item)? {
                let room = (MOST_POINTS + 1).saturating_sub(steps.len());
                steps.extend(range.take(room).map(|value| vec![value.to_string()]));
            } else {
                steps.push(vec![alone(item)?]);
            }
        }
        count_points([steps.len()])?;
        if let ([path], Some([size, _])) = (&paths[..], steps.array_windows().find(|[a, b]| a == b))
            && ["grid", "block", "cluster"].contains(&path.as_str())
        {
            let size = size.concat();
            return Err(Error::new(format!(
                "{size} is there twice; commas part the values, so write a shape as {size}x{size}"
            )));
        }
        Ok(Self { paths, steps })
    }

    /// What changes.
    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// For each step, a value for each path.
    pub fn steps(&self) -> &[Vec<String>] {
        &self.steps
    }

    /// The choices of one step.
    pub(crate) fn choices(&self, step: usize) -> impl Iterator<Item = Choice> {
        self.paths.iter().zip(&self.steps[step]).map(|(path, value)| Choice::new(path, value))
    }
}

/// The size of a grid whose axes have these lengths.
pub(super) fn count_points(lengths: impl IntoIterator<Item = usize>) -> Result<usize> {
    match lengths.into_iter().fold(1, usize::saturating_mul) {
        points @ ..=MOST_POINTS => Ok(points),
        _ => Err(Error::new(format!(
            "a sweep may have at most {} points",
            report::grouped(MOST_POINTS as u64)
        ))),
    }
}

fn items(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = |character| {
        depth += i32::from(matches!(character, '(' | '[')) - i32::from(matches!(character, ')' | ']'));
        character == ',' && depth == 0
    };
    list.split(parts).map(str::trim).collect()
}

fn alone(item: &str) -> Result<String> {
    if item.len() > 1 && item.starts_with('0') && item.bytes().all(|byte| byte.is_ascii_digit()) {
        let problem =
            format!("`{item}` starts with a zero; commas part the values, so write thousands without them");
        return Err(Error::new(problem));
    }
    Ok(item.to_owned())
}

fn together(item: &str, paths: usize) -> Result<Vec<String>> {
    let values = item.split(':').map(|value| alone(value.trim())).collect::<Result<Vec<_>>>()?;
    if values.len() != paths {
        return Err(Error::new(format!(
            "`{item}` must have {paths} values parted by `:`, one for each path"
        )));
    }
    Ok(values)
}

/// The numbers of a range, if `item` starts as one.
fn range(item: &str) -> Result<Option<impl Iterator<Item = i64>>> {
    let number = |text: &str| text.trim().replace('_', "").parse::<i64>().ok();
    let Some((Some(first), rest)) = item.split_once("..").map(|(first, rest)| (number(first), rest)) else {
        return Ok(None);
    };
    let (last, factor, step) = match (rest.split_once('*'), rest.split_once('+')) {
        (Some((last, factor)), _) => {
            (last, number(factor).filter(|&factor| factor > 1 && first > 0), Some(0))
        }
        (_, Some((last, step))) => (last, Some(1), number(step).filter(|&step| step > 0)),
        _ => (rest, Some(1), Some(1)),
    };
    let last = number(last.trim_start_matches('=')).filter(|&last| last >= first);
    let (Some(last), Some(factor), Some(step)) = (last, factor, step) else {
        return Err(Error::new(format!("`{item}` is not a rising range such as 1..4, 0..100+25 or 1..64*2")));
    };
    let values =
        std::iter::successors(Some(first), move |value| value.checked_mul(factor)?.checked_add(step));
    Ok(Some(values.take_while(move |&value| value <= last)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> String {
        Axis::parse(text).unwrap().steps.iter().map(|step| step.join("&")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn lists_and_ranges_give_their_values() {
        assert_eq!(values(" a = 1, 2 ,x,"), "1 2 x");
        assert_eq!(values("a=-1..2,0..100+40,3..24*2"), "-1 0 1 2 0 40 80 3 6 12 24");
        assert_eq!(values("a=[0,16],min(n,2),../b.ptx"), "[0,16] min(n,2) ../b.ptx");
        assert_eq!(values("grid:block=4:256, 8:16x8"), "4&256 8&16x8");
        assert_eq!(values(&format!("a={0}..{0}*2", i64::MAX)), i64::MAX.to_string());
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("a", "expected PATH=V1,V2"),
            ("a=", "expected PATH=V1,V2"),
            ("a=1,,2", "expected PATH=V1,V2"),
            ("a=1,000", "starts with a zero"),
            ("block=32,32", "write a shape as 32x32"),
            ("a=4..1", "rising range"),
            ("a=0..8*2", "rising range"),
            ("a=1..8+0", "rising range"),
            ("a:b=1:2,3", "must have 2 values"),
            ("a=0..99999999999", "at most 1,000,000 points"),
        ] {
            assert!(Axis::parse(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
