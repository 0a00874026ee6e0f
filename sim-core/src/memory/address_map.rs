//! Which slice, channel, bank and row a line belongs to.
//!
//! NVIDIA's hash is not public. This one has the properties that matter: it works for any count of units,
//! consecutive addresses load all units evenly, and no stride camps on one.

use crate::device_memory::address::LINE_BYTES;
use crate::{Config, Line};

#[derive(Clone)]
pub(crate) struct AddressMap {
    pub shards: u32,
    /// The channels in a shard.
    pub channels: u32,
    to_shards: Dealer,
    to_partitions: Dealer,
    /// For each partition, its first slice among a shard's, and how it deals to them.
    partitions: Vec<(u32, Dealer)>,
    to_channels: Dealer,
    to_banks: Dealer,
    /// The logarithms of the lines in a run, in a chunk, and in a DRAM row.
    run_shift: u32,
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

/// Deals numbers to some units, each round in its own rotation.
#[derive(Clone, Copy)]
struct Dealer {
    count: u32,
    /// For dividing by multiplication (Lemire et al., 2019).
    reciprocal: u64,
}

impl Dealer {
    fn new(count: u32) -> Self {
        Self { count, reciprocal: (u64::MAX / u64::from(count)).wrapping_add(1) }
    }

    /// The quotient and the remainder.
    #[inline(always)]
    fn divide(self, number: u32) -> (u32, u32) {
        let quotient = if self.count == 1 {
            number
        } else {
            ((u128::from(self.reciprocal) * u128::from(number)) >> 64) as u32
        };
        (quotient, number - quotient * self.count)
    }

    /// The unit and the round.
    #[inline(always)]
    fn deal(self, number: u32) -> (u32, u32) {
        if self.count == 1 {
            return (0, number);
        }
        let (round, place) = self.divide(number);
        let mixed = round.wrapping_mul(0x9e37_79b9);
        let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b);
        let unit = place + ((u64::from(mixed) * u64::from(self.count)) >> 32) as u32;
        (unit.min(unit.wrapping_sub(self.count)), round)
    }
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl AddressMap {
    pub(crate) fn new(config: &Config) -> Self {
        let (slices, count) = (config.l2.slices, config.l2.partitions.min(config.l2.slices));
        let sizes = (0..count).map(|partition| (slices + partition) / count);
        let shards = sizes.clone().fold(config.dram.channels, gcd);
        let partitions = sizes.scan(0, |end, size| {
            Some((std::mem::replace(end, *end + size / shards), Dealer::new(size / shards)))
        });
        let (channels, log_lines) =
            (config.dram.channels / shards, |bytes: u32| (bytes / LINE_BYTES as u32).ilog2());
        Self {
            shards,
            channels,
            to_shards: Dealer::new(shards),
            to_partitions: Dealer::new(count),
            partitions: partitions.collect(),
            to_channels: Dealer::new(channels),
            to_banks: Dealer::new(config.dram.banks),
            run_shift: log_lines(config.l2.run_bytes.min(config.l2.interleave_bytes)),
            chunk_shift: log_lines(config.l2.interleave_bytes),
            row_shift: log_lines(config.dram.row_bytes),
        }
    }

    /// The slices in a shard.
    pub(super) fn slices(&self) -> u32 {
        self.partitions.last().map_or(0, |(first, dealer)| first + dealer.count)
    }

    #[inline(always)]
    pub(crate) fn shard(&self, line: Line) -> usize {
        self.in_shard(line).0 as usize
    }

    /// The shard, and the line's number there. Two neighbouring chunks take runs of their addresses in turn.
    #[inline(always)]
    fn in_shard(&self, line: Line) -> (u32, u32) {
        let differ = (line.0 >> self.run_shift ^ line.0 >> self.chunk_shift) & 1;
        self.deal_chunks(line.0 ^ differ << self.run_shift ^ differ << self.chunk_shift, self.to_shards)
    }

    /// Keeps the lines of a chunk together.
    #[inline(always)]
    fn deal_chunks(&self, number: u32, dealer: Dealer) -> (u32, u32) {
        let (unit, round) = dealer.deal(number >> self.chunk_shift);
        (unit, round << self.chunk_shift | number & ((1 << self.chunk_shift) - 1))
    }

    #[inline(always)]
    fn in_partition(&self, number: u32, partition: u32) -> SliceAddress {
        let (first, dealer) = self.partitions[partition as usize];
        let (slice, number) = self.deal_chunks(number, dealer);
        SliceAddress { slice: (first + slice) as u16, number }
    }

    /// The slice that an SM asks for a line, and the slice that is the line's home.
    #[inline(always)]
    pub(super) fn slices_of(&self, line: Line, sm: u16) -> [SliceAddress; 2] {
        let number = self.in_shard(line).1;
        let home = self.to_partitions.deal(number >> self.row_shift.max(self.chunk_shift)).0;
        [self.in_partition(number, self.to_partitions.divide(sm.into()).1), self.in_partition(number, home)]
    }

    /// The slice in each partition that can hold a line.
    #[inline(always)]
    pub(super) fn copies_of(&self, line: Line) -> impl Iterator<Item = SliceAddress> {
        let number = self.in_shard(line).1;
        (0..self.to_partitions.count).map(move |partition| self.in_partition(number, partition))
    }

    #[inline(always)]
    pub(super) fn dram(&self, line: Line) -> DramAddress {
        let (channel, row) = self.to_channels.deal(self.in_shard(line).1 >> self.row_shift);
        let (bank, row) = self.to_banks.deal(row);
        DramAddress { channel: channel as usize, bank: bank as u16, row }
    }
}
