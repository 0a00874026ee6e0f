//! Why a card and the simulator may both be right and yet compute different results.

use job::Element;
use report::{Report, line_costs};

/// The likeliest first.
const CAUSES: [Cause; 5] = [
    Cause {
        is_at: is_float_atomic,
        floats_only: true,
        text: "floating-point atomics round differently in another order",
    },
    Cause {
        is_at: is_approximate,
        floats_only: true,
        text: "approximate instructions may differ in their last bits",
    },
    Cause {
        is_at: reads_the_machine,
        floats_only: false,
        text: "the kernel reads a clock or its place on the GPU",
    },
    Cause { is_at: is_atomic, floats_only: false, text: "atomics return other values in another order" },
    Cause {
        is_at: may_be_fused,
        floats_only: true,
        text: "two compilers may fuse different multiplies and adds",
    },
];

struct Cause {
    is_at: fn(&Statement) -> bool,
    floats_only: bool,
    text: &'static str,
}

/// A line of PTX.
struct Statement<'a> {
    /// The opcode and its modifiers.
    parts: Vec<&'a str>,
    text: &'a str,
}

/// The likeliest cause among the instructions that ran, with the place of one of them.
pub(super) fn likely_cause(report: &Report, element: Element) -> String {
    let lines =
        report.kernels.iter().flat_map(|totals| line_costs(&totals.longest, |origin| Some(origin.line)));
    let quotes: Vec<_> = lines.filter_map(|cost| report.listing.assembled.quote(cost.origin.line)).collect();
    // Whole numbers may have been computed from floating-point ones, but that is less likely.
    let (direct, indirect): (Vec<_>, Vec<_>) =
        CAUSES.iter().partition(|cause| element.is_float() || !cause.floats_only);
    let found = direct.into_iter().chain(indirect).find_map(|cause| {
        let quote = quotes.iter().find(|quote| (cause.is_at)(&Statement::new(quote.text)))?;
        Some(format!("{} ({}:{})", cause.text, quote.file, quote.line))
    });
    found.unwrap_or_else(|| {
        "a race, memory that is read before it is written, other inputs, or a fault in warpsim".to_owned()
    })
}

impl<'a> Statement<'a> {
    fn new(text: &'a str) -> Self {
        let opcode = text.split_whitespace().find(|word| word.contains('.')).unwrap_or_default();
        Self { parts: opcode.split('.').collect(), text }
    }

    fn has(&self, parts: &[&str]) -> bool {
        self.parts.iter().any(|part| parts.contains(part))
    }

    fn is_float(&self) -> bool {
        self.has(&["f16", "f16x2", "bf16", "bf16x2", "f32", "f64"])
    }
}

fn is_atomic(statement: &Statement) -> bool {
    statement.has(&["atom"])
}

fn is_float_atomic(statement: &Statement) -> bool {
    statement.has(&["atom", "red"]) && statement.is_float()
}

fn is_approximate(statement: &Statement) -> bool {
    statement.has(&["approx", "full"])
}

fn reads_the_machine(statement: &Statement) -> bool {
    ["%clock", "%globaltimer", "%smid", "%warpid"].iter().any(|register| statement.text.contains(register))
}

fn may_be_fused(statement: &Statement) -> bool {
    statement.has(&["mul"]) && statement.is_float() && !statement.has(&["rn", "rz", "rm", "rp"])
}
