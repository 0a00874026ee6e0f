//! What requests do to the bytes of global memory.
//!
//! They take effect in the order in which they left their SMs' L1, whatever time they then take.

use super::Post;
use super::crossbar::{Body, Request, Requests};
use crate::{GlobalMemory, Line};

/// The lines that a batch of requests writes, and a few others.
pub(super) struct WrittenLines([u64; 64]);

impl WrittenLines {
    pub(super) const NONE: Self = Self([0; 64]);

    #[inline(always)]
    fn place(line: Line) -> (usize, u64) {
        let hash = line.0.wrapping_mul(0x9e37_79b9) >> 20;
        (hash as usize / 64, 1 << (hash % 64))
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, line: Line) {
        let (word, bit) = Self::place(line);
        self.0[word] |= bit;
    }

    #[inline(always)]
    pub(super) fn may_hold(&self, line: Line) -> bool {
        let (word, bit) = Self::place(line);
        self.0[word] & bit != 0
    }
}

/// Carries out a request, whose data is in `batch`.
#[inline(always)]
pub(super) fn carry_out(request: &Request, batch: &Requests, memory: &GlobalMemory, post: &mut Post) {
    let (line, ticket) = (request.access.line, request.ticket);
    #[expect(unsafe_code, reason = "shards on several threads share global memory")]
    // SAFETY: each line belongs to one shard, a shard runs on one thread at a time, and SMs never run beside shards.
    let Some(bytes) = (unsafe { memory.line_unchecked(line) }) else { return };
    match request.body {
        Body::Read if ticket.returns_data => post.to(ticket).lines.push((ticket, *bytes)),
        Body::Read => {}
        Body::Write { first } => {
            for (sector, write) in request.access.sectors.indices().zip(&batch.sectors[first as usize..]) {
                write.apply(bytes, sector);
            }
        }
        Body::Atomic { atomic, first, lanes, .. } => {
            for &(mut lane) in &batch.lanes[first as usize..][..lanes.into()] {
                memory.heap.apply(atomic, std::slice::from_mut(&mut lane), line, bytes);
                if ticket.returns_data {
                    post.to(ticket).results.push((ticket, lane));
                }
            }
        }
    }
}
