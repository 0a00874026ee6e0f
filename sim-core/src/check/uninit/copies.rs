//! How asynchronous copies carry what is unwritten from one memory to another. They count as made when they are asked for.

use isa::abi::RANK_SHIFT;

use super::memory::Unwritten;
use super::taint::{Taint, WHOLE};
use super::{Step, UNSET, Uninit};
use crate::check::defect::Log;
use crate::check::{DefectKind, Subject, Use, Variable};
use crate::{Actor, AsyncEvent, CopyPart, MemorySpace};

/// The address within its block.
fn local((space, address): (MemorySpace, u64)) -> u64 {
    if space == MemorySpace::Shared { address % (1 << RANK_SHIFT) } else { address }
}

/// The words of a part: each one's offset, and a bit for each of its bytes.
fn words(part: &CopyPart) -> impl Iterator<Item = (u64, u8)> {
    let (start, end) = (part.to.1, part.to.1 + u64::from(part.bytes));
    let firsts = [start].into_iter().chain((start / 4 * 4 + 4..end).step_by(4));
    firsts.map(move |first| (first - start, WHOLE >> (4 - (end.min(first / 4 * 4 + 4) - first))))
}

impl Uninit {
    pub(super) fn copy(
        &mut self,
        (actor, pc): (&Actor, isa::Pc),
        event: &AsyncEvent,
        subject: &Subject,
        global: &mut Unwritten,
        log: &mut Log,
    ) {
        let &AsyncEvent::Copy { ref parts, block, is_reduction, .. } = event else { return };
        for part in parts {
            for (offset, bytes) in words(part) {
                let from = part.from.map(|from| (from.0, local(from) + offset));
                let written = from.map_or(WHOLE, |(space, address)| match space {
                    MemorySpace::Global => global.at(address).map_or(WHOLE, |written| written.get(address)),
                    _ => self.blocks.get(&actor.block).map_or(WHOLE, |own| own.memory.written.get(address)),
                });
                let to = local(part.to) + offset;
                if part.to.0 == MemorySpace::Shared {
                    let Some(owner) = self.blocks.get_mut(&block) else { continue };
                    let before = if is_reduction { owner.memory.written.get(to) } else { WHOLE };
                    owner.memory.written.set(to, bytes, written & before);
                    owner.memory.stored.remove(&(to & !3));
                    continue;
                }
                // As for a store, bytes beside some that mean something are taken for padding.
                if let Some(from) = from.filter(|_| written & bytes == 0) {
                    self.report_stored((actor, pc), part.lane, from, subject, log);
                }
                if let Some(buffer) = global.at(to) {
                    if is_reduction && buffer.get(to) & bytes != bytes {
                        self.report_stored((actor, pc), part.lane, (MemorySpace::Global, to), subject, log);
                    }
                    buffer.set(to, bytes, if written & bytes == 0 { WHOLE } else { written });
                }
            }
        }
    }

    /// Reports a word without a value that goes into a result in global memory.
    fn report_stored(
        &mut self,
        (actor, pc): (&Actor, isa::Pc),
        lane: usize,
        (space, address): (MemorySpace, u64),
        subject: &Subject,
        log: &mut Log,
    ) {
        let Some(own) = self.blocks.get_mut(&actor.block) else { return };
        let (instruction, registers) = (subject.instruction(pc), &mut own.warps[actor.warp as usize]);
        let mut step = Step { subject, actor, pc, instruction, registers, log };
        let stored = own.memory.stored.get(&(address & !3)).filter(|_| space == MemorySpace::Shared);
        let taint = stored.cloned().unwrap_or_else(|| Taint {
            cause: step.cause(DefectKind::UnwrittenMemory, lane, Variable::at(space, address, 4)),
            ..UNSET
        });
        step.report_one(&taint, lane, Use::Result);
    }
}
