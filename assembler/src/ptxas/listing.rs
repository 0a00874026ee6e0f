//! Splits nvdisasm's listing into sections, labels and instructions.

use isa::CounterUse;
use rustc_hash::FxHashMap;

/// What the listing calls the PTX that was assembled.
const PTX_FILE: &str = ".nv_debug_ptx_txt";

/// One section of code: a kernel with the functions that ptxas copied into it, or one function.
#[derive(Default)]
pub(super) struct Code<'a> {
    pub lines: Vec<Line<'a>>,
    /// The position in `lines` of each label.
    pub labels: FxHashMap<&'a str, usize>,
}

/// One instruction.
#[derive(Clone, Copy, Default)]
pub(super) struct Line<'a> {
    /// Such as `@!P0 FADD.FTZ R1, -R2, 0.5`.
    pub text: &'a str,
    /// The bits of its immediate. The text rounds them, and hides a NaN's payload.
    pub immediate: u32,

    pub counters: CounterUse,
    pub ptx_line: u32,
    pub source: Option<(&'a str, u32)>,
}

/// The name and the text of each section of code, in order.
pub(super) fn sections(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    let sections = listing.split("\t.section\t").skip(1);
    sections.filter_map(|section| section.split_once(',')).filter(|(name, _)| name.starts_with(".text."))
}

impl<'a> Code<'a> {
    pub(super) fn parse(section: &'a str) -> Self {
        let (mut code, mut place) = (Self::default(), Line::default());
        for line in section.lines().map(str::trim) {
            if let Some((file, number)) = location(line) {
                match file {
                    PTX_FILE => place.ptx_line = number,
                    _ => place.source = Some((file, number)).filter(|_| number != 0),
                }
            } else if let Some(label) = line.strip_suffix(':') {
                code.labels.insert(label, code.lines.len());
            } else if let Some((counters, last)) = counters(line).zip(code.lines.last_mut()) {
                last.counters = counters;
            } else {
                code.lines.extend(instruction(line, place));
            }
        }
        // A section is padded to whole cache lines.
        while code.lines.pop_if(|last| last.text == "NOP").is_some() {}
        code
    }
}

/// `//## File "path", line 12`.
fn location(line: &str) -> Option<(&str, u32)> {
    let (file, rest) = line.strip_prefix("//## File \"")?.split_once("\", line ")?;
    Some((file, rest.split(' ').next()?.parse().ok()?))
}

/// `/* 0x0123456789abcdef */`: an instruction's upper half, with its control bits (Jia et al., 2018).
fn counters(line: &str) -> Option<CounterUse> {
    let bits = u64::from_str_radix(line.strip_prefix("/* 0x")?.get(..16)?, 16).ok()?;
    let counter =
        |shift: u32| Some((bits >> shift) as u8 & 7).filter(|&number| number < CounterUse::COUNTERS);
    Some(CounterUse { write: counter(46), read: counter(49), waits: (bits >> 52) as u8 & 0x3f })
}

/// `/*0010*/ TEXT (*"annotation"*); /* 0x0123456789abcdef */`.
fn instruction<'a>(line: &'a str, place: Line<'a>) -> Option<Line<'a>> {
    let (text, encoding) = line.strip_prefix("/*")?.split_once("*/")?.1.rsplit_once(';')?;
    let text = text.split("(*").next()?;
    let immediate = u32::from_str_radix(encoding.split_once("0x")?.1.get(..8)?, 16).ok()?;
    Some(Line { text: text.trim(), immediate, ..place })
}
