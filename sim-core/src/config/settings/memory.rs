//! The settings of the crossbar, L2 and DRAM.

use crate::config::schema::settings;

settings! {
    /// The network between the SMs and the L2 slices.
    pub struct CrossbarConfig {
        /// Cycles from an SM to a slice.
        request_latency_cycles: u32 = 1..=100_000,
        /// Cycles from a slice to an SM.
        reply_latency_cycles: u32 = 1..=100_000,
        /// Further cycles between an SM and a slice at opposite ends of the chip. The average pair
        /// is a third as far apart.
        distance_cycles: u32 = 0..=100_000,
        /// What an SM can send in a cycle. A request without data counts as one sector, and a mask of bytes
        /// or an atomic's header as one more.
        sm_send_bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// What an SM can receive in a cycle.
        sm_receive_bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// Cycles of requests that can wait at an SM's port before L1 stalls.
        queue_cycles: u32 = 1..=100_000,
    }

    /// The L2 cache: write-back, with 128-byte lines of four sectors. Its cycles are its own.
    pub struct L2Config {
        /// The size of all slices together.
        size_kib: u32 = 1..=4_194_304,
        /// Slices, each of which caches a share of the addresses.
        slices: u32 = 1..=4096,
        /// Groups of slices. An SM asks its own partition, which keeps copies of the others' lines.
        partitions: u32 = 1..=16,
        /// Lines in a set.
        ways: u32 = 1..=256,
        /// Replacement and prefetch: "lru", "fifo", "bimodal" or "whole_line".
        policy: String,
        /// The L2's clock.
        clock_mhz: f64 = 10..=100_000,
        /// L2 cycles that a slice takes to answer a hit.
        latency_cycles: u32 = 0..=100_000,
        /// What a slice can read in an L2 cycle.
        read_bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// What a slice can write in an L2 cycle.
        write_bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// What a slice can take from the crossbar in an L2 cycle.
        input_bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// The most reads of the same data, in flight together, that a slice answers as one.
        coalesced_reads: u32 = 1..=255,
        /// L2 cycles for each atomic operation on a sector. Lanes at one address each take their own.
        atomic_cycles: f64 = 0..=10_000,
        /// L2 cycles before a floating-point atomic's result can be added to again.
        float_atomic_cycles: f64 = 0..=10_000,
        /// Extra L2 cycles before an atomic's result leaves the slice.
        atomic_latency_cycles: u32 = 0..=100_000,
        /// The bytes that a slice takes before the next has its turn: a power of two.
        interleave_bytes: u32 = 128..=1_048_576,
        /// If less than that, pairs of slices take their bytes alternately in runs of this many: a power of two.
        run_bytes: u32 = 128..=1_048_576,
        /// The least that a miss fetches: 32, 64 or 128.
        fetch_bytes: u32 = 32..=128,
        /// Requests that a slice can have waiting for DRAM.
        miss_entries: u32 = 1..=65_536,
        /// The share of a set that may be dirty before its oldest dirty line is written back.
        max_dirty_percent: u32 = 0..=100,
        /// The same for lines with partly written sectors, which must first be read from DRAM.
        max_partial_percent: u32 = 0..=100,
        /// L2 cycles from one partition to another.
        link_latency_cycles: u32 = 0..=100_000,
        /// What a slice can send to another partition in an L2 cycle.
        link_bytes_per_cycle: f64 = 0.1..=1_000_000,
    }

    /// The card's memory.
    pub struct DramConfig {
        /// Its size.
        size_mib: u32 = 1..=300_000,
        /// Channels, each with its own controller, data bus and banks.
        channels: u32 = 1..=4096,
        /// The memory clock.
        clock_mhz: f64 = 10..=100_000,
        /// What a channel moves in a memory cycle.
        bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// Banks in a channel.
        banks: u32 = 1..=1024,
        /// The size of a row: a power of two.
        row_bytes: u32 = 128..=1_048_576,
        /// Which request goes next: "fr_fcfs" or "fcfs".
        scheduler: String,
        /// Reads that the scheduler can choose among, and likewise writes.
        queue_entries: u32 = 1..=1024,
        /// Time in the controller and on the way to it and back.
        controller_ns: f64 = 0..=100_000,
        /// tCL: from a read command to its data.
        t_cl_ns: f64 = 0..=100_000,
        /// tRCD: from opening a row to using it.
        t_rcd_ns: f64 = 0..=100_000,
        /// tRP: from closing a row to opening another.
        t_rp_ns: f64 = 0..=100_000,
        /// tRAS: the least time that a row stays open.
        t_ras_ns: f64 = 0..=100_000,
        /// tWR: from a write to closing its row.
        t_wr_ns: f64 = 0..=100_000,
        /// tRRD: between opening rows in different banks.
        t_rrd_ns: f64 = 0..=100_000,
        /// The time that the bus idles when it turns between reading and writing.
        turnaround_ns: f64 = 0..=100_000,
        /// tREFI: between one refresh and the next.
        t_refi_ns: f64 = 100..=100_000_000,
        /// tRFC: the time for which a refresh stops the channel.
        t_rfc_ns: f64 = 0..=100_000,
    }
}

impl DramConfig {
    /// The bandwidth of all the buses, in bytes a second.
    pub fn peak_bytes_per_second(&self) -> f64 {
        f64::from(self.channels) * self.bytes_per_cycle * self.clock_mhz * 1e6
    }
}
