//! Recovers what the PTX asked of an instruction, where both compilers leave no trace of it in the code.
//!
//! Every instruction knows its line, whichever compiler made it. So the line's mnemonic is looked up afterwards.

use isa::{Intent, Op, Pc, Program};

use crate::source::Lines;

/// Keeps a file that is all on one line from being read again for each instruction.
const LONGEST_LINE: usize = 1000;

pub(crate) fn mark(program: &mut Program, text: &str) {
    let lines = Lines::new(text);
    for kernel in &mut program.kernels {
        for ((instruction, origin), pc) in kernel.code.iter().zip(&kernel.origins).zip(0..) {
            let Some(span) = lines.span(text, origin.line).filter(|_| may_have_intent(instruction.op)) else {
                continue;
            };
            let line = Some(&text[span.range()]).filter(|line| line.len() <= LONGEST_LINE);
            let code = line.and_then(|line| line.split("//").next()).unwrap_or_default();
            let mut words = code.split(|c: char| c.is_whitespace() || "{};[%".contains(c));
            if let Some(intent) = words.find_map(|word| intent(instruction.op, word)) {
                kernel.intents.insert(Pc(pc), intent);
            }
        }
    }
}

fn may_have_intent(op: Op) -> bool {
    use Op::{Atomic, Barrier, Load, Nop, Store, WarpSync, WarpSyncExclusive};
    matches!(op, Load(_) | Store(_) | Atomic(_) | Nop | WarpSync | WarpSyncExclusive | Barrier(_))
}

fn intent(op: Op, mnemonic: &str) -> Option<Intent> {
    let (opcode, modifiers) = mnemonic.split_once('.')?;
    let has = |wanted: &[&str]| modifiers.split('.').any(|modifier| wanted.contains(&modifier));
    Some(match (op, opcode) {
        (Op::Nop | Op::WarpSync | Op::WarpSyncExclusive, "bar") if has(&["warp"]) => Intent::WarpBarrier,
        (Op::WarpSync | Op::WarpSyncExclusive, "shfl" | "vote" | "match" | "redux" | "elect") => {
            Intent::Gather
        }
        (Op::WarpSync, "mma" | "wmma" | "wgmma" | "ldmatrix" | "stmatrix" | "movmatrix") => Intent::Gather,
        (Op::Barrier(_), "barrier") if !has(&["aligned"]) => Intent::Unaligned,
        (Op::Load(_), "ld") | (Op::Atomic(_), "atom") if has(&["acquire", "acq_rel"]) => Intent::Acquire,
        (Op::Load(_), "ld") | (Op::Store(_), "st") if has(&["volatile", "cv", "wt", "cg"]) => {
            Intent::Volatile
        }
        (Op::Load(_) | Op::Store(_), "atom" | "red") => Intent::PartOfAtomic,
        _ => return None,
    })
}
