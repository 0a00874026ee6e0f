//! Which slice, channel, bank and row a line belongs to.
//!
//! NVIDIA's hash is not public. This one has the properties that matter: it works for any count of units,
//! consecutive addresses load all units evenly, and no stride camps on one.

use std::ops::Range;

use crate::global::LINE_BYTES;
use crate::{Config, Line};

#[derive(Clone)]
pub(crate) struct AddressMap {
    pub shards: u32,
    /// For each partition, its slices among a shard's.
    partitions: Vec<Range<u32>>,
    /// The channels in a shard.
    pub channels: u32,
    banks: u32,
    /// The logarithms of the lines in an interleaved chunk, and in a DRAM row.
    chunk_shift: u32,
    row_shift: u32,
}

/// A slice in its shard, and a line's number among those that the slice can cache.
#[derive(Clone, Copy, Default)]
pub(super) struct SliceAddress {
    pub slice: u16,
    pub number: u32,
}

pub(super) struct DramAddress {
    pub channel: usize,
    pub bank: u16,
    pub row: u32,
}

/// Deals numbers to `count` units, each round in its own rotation. Gives the unit and the round.
#[inline(always)]
fn deal(number: u32, count: u32) -> (u32, u32) {
    if count == 1 {
        return (0, number);
    }
    let (round, place) = (number / count, number % count);
    let mixed = round.wrapping_mul(0x9e37_79b9);
    let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b);
    let unit = place + ((u64::from(mixed) * u64::from(count)) >> 32) as u32;
    (if unit >= count { unit - count } else { unit }, round)
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl AddressMap {
    pub(crate) fn new(config: &Config) -> Self {
        let (slices, count) = (config.l2.slices, config.l2.partitions.min(config.l2.slices));
        let sizes = (0..count).map(|partition| (slices + partition) / count);
        let shards = sizes.clone().fold(config.dram.channels, gcd);
        let ends = sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size / shards)..*end));
        let log_lines = |bytes: u32| (bytes / LINE_BYTES as u32).ilog2();
        Self {
            shards,
            partitions: ends.collect(),
            channels: config.dram.channels / shards,
            banks: config.dram.banks,
            chunk_shift: log_lines(config.l2.interleave_bytes),
            row_shift: log_lines(config.dram.row_bytes),
        }
    }

    /// The slices in a shard.
    pub(super) fn slices(&self) -> u32 {
        self.partitions.last().map_or(0, |last| last.end)
    }

    #[inline(always)]
    pub(crate) fn shard(&self, line: Line) -> usize {
        self.deal_chunks(line.0, self.shards).0 as usize
    }

    /// As [`deal`], keeping the lines of a chunk together.
    #[inline(always)]
    fn deal_chunks(&self, number: u32, count: u32) -> (u32, u32) {
        let (unit, round) = deal(number >> self.chunk_shift, count);
        (unit, round << self.chunk_shift | number & ((1 << self.chunk_shift) - 1))
    }

    /// The slice that an SM asks for a line, and the slice that is the line's home.
    #[inline(always)]
    pub(super) fn slices_of(&self, line: Line, sm: u16) -> [SliceAddress; 2] {
        let (number, partitions) = (self.deal_chunks(line.0, self.shards).1, self.partitions.len() as u32);
        let home = deal(number >> self.row_shift.max(self.chunk_shift), partitions).0;
        [u32::from(sm) % partitions, home].map(|partition| {
            let slices = &self.partitions[partition as usize];
            let (slice, number) = self.deal_chunks(number, slices.end - slices.start);
            SliceAddress { slice: (slices.start + slice) as u16, number }
        })
    }

    #[inline(always)]
    pub(super) fn dram(&self, line: Line) -> DramAddress {
        let number = self.deal_chunks(line.0, self.shards).1;
        let (channel, row) = deal(number >> self.row_shift, self.channels);
        let (bank, row) = deal(row, self.banks);
        DramAddress { channel: channel as usize, bank: bank as u16, row }
    }
}
