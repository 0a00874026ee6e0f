//! The settings of the CPU, its driver and the link to the card.

use crate::config::schema::settings;

settings! {
    /// The CPU, its driver and the link to the card, which only whole programs meet.
    pub struct HostConfig {
        /// The host's time for a call that asks whether work is done, or starts to wait for it.
        query_us: f64 = 0.01..=1_000_000,
        /// The host's time to queue an event or another small task.
        call_us: f64 = 0..=1_000_000,
        /// The host's time to queue a copy over the link.
        copy_call_us: f64 = 0..=1_000_000,
        /// The host's time to queue a kernel, or a set or copy within the card.
        launch_call_us: f64 = 0..=1_000_000,
        /// The host's time to allocate or free, where the driver has to go to the system.
        allocation_us: f64 = 0..=1_000_000,
        /// The host's time to put a file's code on the card, when it is first used.
        module_load_us: f64 = 0..=1_000_000,
        /// The same for each of its kernels.
        kernel_load_us: f64 = 0..=1_000_000,
        /// From a call's end until an idle GPU starts its task.
        submit_us: f64 = 0..=1_000_000,
        /// From a task's end until a call that waits for it returns.
        wake_us: f64 = 0..=1_000_000,
        /// The GPU's time to record an event.
        event_us: f64 = 0..=1_000_000,
        /// What a host function adds to its stream, besides its own running.
        callback_us: f64 = 0..=1_000_000,
        /// The part of `launch.overhead_cycles` that only a profiler sees, and a stream does not.
        hidden_launch_cycles: u32 = 0..=100_000_000,
        /// Kernels that can be in flight at once.
        concurrent_kernels: u32 = 1..=128,
        /// Copy engines. With two or more, a copy can cross the link each way at once.
        copy_engines: u32 = 1..=16,
        /// The wait when a stream's work passes from one engine to another, the SMs being one.
        engine_switch_us: f64 = 0..=1_000_000,
        /// The largest copy that travels among a stream's commands, and so needs no such switch.
        inline_copy_bytes: u32 = 0..=1_048_576,
        /// Copies over the link to the card.
        to_device: LinkConfig,
        /// Copies over the link to the host.
        to_host: LinkConfig,
        /// The share of its rate that a copy gets while another goes the other way.
        duplex_percent: f64 = 1..=100,
        /// The driver's pinned buffer, through which pageable memory is copied.
        staging_kib: u32 = 0..=1_048_576,
        /// The rate each way at which kernels reach mapped memory on the host.
        mapped_gb_per_s: f64 = 0.001..=1_000_000,
        /// So much of it is taken to be still in the CPU's cache, and comes at half that rate.
        cpu_cache_kib: u32 = 0..=1_048_576,
        /// Managed memory that a kernel finds on the host.
        page_faults: MigrationConfig,
        /// Managed memory that the program prefetches.
        prefetches: MigrationConfig,
        /// The share of DRAM's peak rate that a set or copy within the card gets.
        device_copy_percent: f64 = 1..=100,
        /// The largest set that costs only what an event does.
        inline_set_bytes: u32 = 0..=1_048_576,
    }

    /// One direction of the link between the host and the card.
    pub struct LinkConfig {
        /// What a copy takes on its engine besides its bytes.
        latency_us: f64 = 0..=1_000_000,
        /// The link's rate, which copies with pinned memory get.
        pinned_gb_per_s: f64 = 0.001..=1_000_000,
        /// The rate at which the CPU moves pageable memory through the staging buffer.
        pageable_gb_per_s: f64 = 0.001..=1_000_000,
    }

    /// One way in which managed memory crosses the link.
    pub struct MigrationConfig {
        /// What it takes besides the bytes.
        latency_us: f64 = 0..=1_000_000,
        /// The rate at which pages move.
        gb_per_s: f64 = 0.001..=1_000_000,
    }
}
