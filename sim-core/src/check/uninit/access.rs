//! How loads, stores and atomics carry taint between registers and memory.

use isa::{AtomicOp, Op};
use rustc_hash::FxHashMap;

use super::memory::{ByteSet, Unwritten};
use super::taint::{CLEAN, Taint, Taints, WHOLE};
use super::{DATA, Step, UNSET};
use crate::check::{DefectKind, Thread, Use, Variable};
use crate::{AccessKind, MemoryAccess, MemorySpace};

/// A block's shared memory and, above it, the local memory of each of its threads.
#[derive(Default)]
pub(super) struct BlockMemory {
    pub written: ByteSet,
    /// The words to which something tainted was stored.
    pub stored: FxHashMap<u64, Taint>,
}

/// One lane's access to one word, or to part of it.
struct Part<'a> {
    lane: usize,
    space: MemorySpace,
    address: u64,
    bytes: u32,
    /// The address among those of `written` and `stored`.
    key: u64,
    written: &'a mut ByteSet,
    stored: Option<&'a mut FxHashMap<u64, Taint>>,
}

/// A bit for each of so many bytes of a word.
fn all_of(bytes: u32) -> u8 {
    WHOLE >> (4 - bytes.min(4))
}

impl BlockMemory {
    fn shared_word(&mut self, lane: usize, address: u64) -> Part<'_> {
        let (written, stored) = (&mut self.written, Some(&mut self.stored));
        Part { lane, space: MemorySpace::Shared, address, bytes: 4, key: address, written, stored }
    }

    /// Stores a word of shared memory.
    pub(super) fn store_shared(&mut self, address: u64, taint: Option<&Taint>) {
        self.shared_word(0, address).store(taint);
    }
}

impl Step<'_> {
    pub(super) fn access(&mut self, access: &MemoryAccess, block: &mut BlockMemory, global: &mut Unwritten) {
        let &MemoryAccess { space, kind, bytes, lanes, .. } = access;
        let has_data = kind != AccessKind::Load && !self.registers.is_clean();
        let data = if has_data { self.sources().split_off(DATA) } else { Vec::new() };
        let replaces = kind == AccessKind::Store
            || matches!(self.instruction.op, Op::Atomic(atomic) if atomic.op == AtomicOp::Exch);
        let mut loaded: Vec<Taints> = Vec::new();
        for (lane, word) in
            lanes.lanes().flat_map(|lane| (0..bytes.div_ceil(4) as usize).map(move |word| (lane, word)))
        {
            let address = access.addresses[lane] + 4 * word as u64;
            let owner = if space == MemorySpace::Local { Thread::of(self.actor, lane).number + 1 } else { 0 };
            let (written, stored) = match space {
                MemorySpace::Global => (global.at(address), None),
                _ => (Some(&mut block.written), Some(&mut block.stored)),
            };
            let Some(written) = written else { continue };
            let key = u64::from(owner) << 32 | address;
            let mut part = Part { lane, space, address, bytes: bytes.min(4), key, written, stored };
            let old = if kind == AccessKind::Store { None } else { self.load(&part) };
            match (&old, kind) {
                _ if replaces => part.store(data.get(word).and_then(|taints| taints[lane].as_ref())),
                (Some(old), AccessKind::Atomic) if space == MemorySpace::Global => {
                    self.report_one(old, lane, Use::Result)
                }
                (Some(old), AccessKind::Atomic) => {
                    part.store(Some(&Taint { is_computed: true, ..old.clone() }))
                }
                _ => {}
            }
            if old.is_some() {
                loaded.resize(loaded.len().max(word + 1), CLEAN);
                loaded[word][lane] = old;
            }
        }
        if has_data && (space == MemorySpace::Global || kind == AccessKind::Atomic) {
            lanes.lanes().for_each(|lane| self.judge_data(&data, lane, bytes));
        }
        if !loaded.is_empty() || !self.registers.is_clean() {
            self.write(lanes, |word| loaded.get(word).cloned().unwrap_or(CLEAN));
        }
    }

    /// A lane's load of a word of shared memory.
    pub(super) fn load_shared(&self, block: &mut BlockMemory, lane: usize, address: u64) -> Option<Taint> {
        self.load(&block.shared_word(lane, address))
    }

    fn load(&self, part: &Part<'_>) -> Option<Taint> {
        let missing =
            Some(!part.written.get(part.key) & all_of(part.bytes)).filter(|&missing| missing != 0)?;
        let taint =
            part.stored.as_ref().and_then(|stored| stored.get(&(part.key & !3))).cloned().unwrap_or_else(
                || {
                    let variable = Variable::at(part.space, part.address, part.bytes);
                    Taint { cause: self.cause(DefectKind::UnwrittenMemory, part.lane, variable), ..UNSET }
                },
            );
        Some(Taint { bytes: if missing == all_of(part.bytes) { WHOLE } else { missing }, ..taint })
    }

    /// Bytes that were only copied, and go beside some that mean something, are taken for padding.
    fn judge_data(&mut self, data: &[Taints], lane: usize, bytes: u32) {
        let (all, words) = (all_of(bytes), data.iter().map(|taints| taints[lane].as_ref()));
        let mut stored = words.clone().take(bytes.div_ceil(4) as usize);
        let is_all_tainted = stored.all(|taint| taint.is_some_and(|taint| taint.bytes & all == all));
        let counts = |taint: &&Taint| taint.bytes & all != 0 && (taint.is_computed || is_all_tainted);
        if let Some(taint) = words.flatten().find(counts) {
            self.report_one(taint, lane, Use::Result);
        }
    }
}

impl Part<'_> {
    fn store(&mut self, taint: Option<&Taint>) {
        let missing = taint.map_or(0, |taint| taint.bytes) & all_of(self.bytes);
        // A whole value that reaches global memory is reported there, and not again by each who reads it.
        let is_reported = self.stored.is_none() && missing == all_of(self.bytes);
        self.written.set(self.key, all_of(self.bytes), if is_reported { WHOLE } else { !missing });
        if let (Some(stored), Some(taint)) = (&mut self.stored, taint) {
            stored.insert(self.key & !3, taint.clone());
        }
    }
}
