//! Every setting of the model. Cycles are SM cycles unless a setting says otherwise.

use std::collections::BTreeMap;

use super::schema::settings;

settings! {
    /// A GPU.
    pub struct Config {
        /// The name in reports.
        name: String,
        /// Whether the model was checked against the real card. Reports say so when it was not.
        validated: bool,
        /// Major and minor version as one number. It decides which instructions exist.
        compute_capability: u32 = 10..=999,
        /// Streaming multiprocessors (SMs).
        sm_count: u32 = 1..=4096,
        /// The SMs' clock. Cycles are SM cycles unless a setting says otherwise.
        sm_clock_mhz: f64 = 10..=100_000,
        /// How a launch reaches the SMs.
        launch: LaunchConfig,
        /// One SM.
        sm: SmConfig,
        /// The network between the SMs and the L2 slices.
        crossbar: CrossbarConfig,
        /// Clusters of blocks, and the network between the SMs of a GPC.
        cluster: ClusterConfig,
        /// The cache that all SMs share.
        l2: L2Config,
        /// The card's memory.
        dram: DramConfig,
        /// The CPU, its driver and the link to the card, which only whole programs meet.
        host: HostConfig,
        /// Costs to leave out, to see what they add. No real GPU can.
        ideal: IdealConfig,
        /// The settings of policies that a program has registered, by name. `--set policy.NAME=VALUE` changes one.
        policy: BTreeMap<String, f64>,
    }

    /// Costs to leave out, to see what they add. Results stay the same.
    pub struct IdealConfig {
        /// Whether shared memory serves every access in the fewest passes, as if it had no bank conflicts.
        conflict_free_banks: bool,
        /// Whether a global load or store pays only for the lines that its data would fill if it were packed.
        coalesced_accesses: bool,
    }

    /// How a launch reaches the SMs.
    pub struct LaunchConfig {
        /// The fixed cost of a launch, as a profiler counts it.
        overhead_cycles: u32 = 0..=100_000_000,
        /// The part of that which follows the last block: a fence, behind which its last writes finish.
        final_fence_cycles: u32 = 0..=100_000,
        /// Cycles between one block's dispatch and the next, over the whole GPU.
        block_interval_cycles: f64 = 0..=100_000,
        /// Cycles from a block's dispatch to its arrival at an SM.
        dispatch_latency_cycles: u32 = 1..=100_000,
        /// Cycles between one warp's start and the next on an SM.
        warp_interval_cycles: u32 = 0..=10_000,
        /// Cycles from a warp's start until its first instruction is fetched.
        warp_start_cycles: u32 = 1..=10_000,
        /// Cycles from a warp's exit until its slot is free.
        warp_exit_cycles: u32 = 0..=10_000,
        /// Which SM gets the next block: "most_room", "round_robin" or "first_fit".
        placement: String,
        /// The most threads in a block.
        max_threads_per_block: u32 = 32..=1024,
        /// The stack that a thread gets for recursion, on top of what the compiler counts.
        stack_bytes: u32 = 0..=524_288,
    }

    /// One SM.
    pub struct SmConfig {
        /// Sub-cores, each of which issues one warp instruction a cycle.
        sub_cores: u32 = 1..=16,
        /// The most warps resident at once. A sub-core holds at most 64.
        max_warps: u32 = 1..=1024,
        /// The most blocks resident at once.
        max_blocks: u32 = 1..=1024,
        /// Block barriers, shared among the resident blocks.
        barriers: u32 = 1..=16_384,
        /// Which ready warp issues: "loose_round_robin", "greedy_then_oldest",
        /// "greedy_then_youngest" or "two_level".
        scheduler: String,
        /// The size of the "two_level" scheduler's active set, for each sub-core.
        active_warps: u32 = 1..=64,
        /// Each warp's counters for results of variable latency. Results that share one are waited for together.
        dependence_counters: u32 = 2..=8,
        /// The least cycles from one instruction of a warp to its next, in code that was compiled for a debugger.
        debug_stall_cycles: u32 = 1..=10_000,
        /// Branches and divergence.
        branch: BranchConfig,
        /// The register file.
        register_file: RegisterFileConfig,
        /// The execution pipes of each sub-core.
        pipes: PipesConfig,
        /// The tensor core of each sub-core. Its rates are in multiply-adds a cycle, and 0 for a type that it lacks.
        tensor: TensorConfig,
        /// The instruction caches.
        instruction_cache: InstructionCacheConfig,
        /// The constant cache.
        constant_cache: ConstantCacheConfig,
        /// The load-store unit.
        load_store: LoadStoreConfig,
        /// Asynchronous copies and mbarriers, from compute capability 8.0, and the unit for bulk copies, from 9.0.
        copies: CopiesConfig,
        /// Shared memory.
        shared_memory: SharedMemoryConfig,
        /// The L1 data cache.
        l1: L1Config,
    }

    /// Branches and divergence.
    pub struct BranchConfig {
        /// Whether a path that spins lets its siblings run (Volta and later). Otherwise paths
        /// form a reconvergence stack, and a lock contended within a warp hangs.
        independent_threads: bool,
        /// Cycles from writing a predicate to an instruction that it guards.
        guard_latency_cycles: u32 = 1..=10_000,
        /// Extra cycles before the target of a taken branch can issue.
        taken_cycles: u32 = 0..=10_000,
        /// The same for a return, or another branch whose target is in a register.
        indirect_cycles: u32 = 0..=10_000,
        /// Extra cycles when a warp splits or turns to another of its paths.
        switch_cycles: u32 = 0..=10_000,
    }

    /// The register file.
    pub struct RegisterFileConfig {
        /// 32-bit registers in the SM, divided evenly among the sub-cores.
        registers: u32 = 256..=16_777_216,
        /// The most registers that a thread may have.
        max_per_thread: u32 = 16..=255,
        /// A warp is given registers in multiples of this.
        allocation_unit: u32 = 1..=8192,
        /// Whether the warps of a block can hand registers to each other, by `setmaxnreg`.
        resizable: bool,
        /// Cycles that this takes once the registers are there.
        resize_cycles: u32 = 0..=10_000,
        /// Banks in each sub-core. Register n is in bank n mod banks.
        banks: u32 = 1..=8,
        /// Registers that a bank can read in a cycle.
        ports_per_bank: u32 = 1..=8,
        /// Cycles after issue in which an instruction must read its operands. Issue stalls
        /// while the banks are booked further ahead.
        read_window_cycles: u32 = 1..=16,
        /// Whether an operand that the warp's last instruction read in the same position
        /// skips its bank.
        reuse_cache: bool,
    }

    /// The timing of one execution pipe.
    pub struct PipeConfig {
        /// Cycles between one warp instruction and the next.
        interval: u32 = 1..=10_000,
        /// Cycles from issue until a dependent instruction can issue.
        latency: u32 = 1..=100_000,
    }

    /// The execution pipes of a sub-core.
    pub struct PipesConfig {
        /// FP32 add, multiply and fused multiply-add.
        fp32: PipeConfig,
        /// Integer add, logic, shift, compare, select and move.
        alu: PipeConfig,
        /// Two-input integer add. Shares the integer multiplier.
        int_add: PipeConfig,
        /// 32-bit integer multiply-add.
        int_mul: PipeConfig,
        /// Integer multiply-add with a high or 64-bit result. Takes the integer multiplier, the FP32 pipe and a turn of the ALU.
        int_mul_wide: PipeConfig,
        /// Packed half-precision arithmetic.
        fp16: PipeConfig,
        /// Double-precision arithmetic.
        fp64: PipeConfig,
        /// Matrix products: the least interval, and the latency before what `sm.tensor` adds for a product's size.
        tensor: PipeConfig,
        /// Reciprocal, root, logarithm, exponential and sine, in the special-function unit.
        special: PipeConfig,
        /// Conversions in the special-function unit.
        convert: PipeConfig,
        /// Conversions to or from 64 bits, in the special-function unit.
        convert_wide: PipeConfig,
        /// Conversions that share the ALU.
        convert_fast: PipeConfig,
        /// Bit counts, in the special-function unit.
        bit_count: PipeConfig,
        /// The uniform datapath.
        uniform: PipeConfig,
        /// Votes, and moves to uniform registers. Shares the ALU.
        vote: PipeConfig,
        /// Shuffles, which also take a pass of the load-store unit.
        shuffle: PipeConfig,
        /// Warp-wide reduction, and match for each distinct value. Shares the unit of constant loads.
        collective: PipeConfig,
        /// Reads of special registers such as the thread's index.
        special_register: PipeConfig,
        /// Indexed constant loads, for each distinct address in the warp.
        constant: PipeConfig,
        /// Shared-memory accesses. The latency is that of one conflict-free pass.
        shared: PipeConfig,
        /// Global and local accesses. The latency is that of an L1 hit.
        global: PipeConfig,
        /// Texture reads. The interval is between warps over the whole SM, for texels of up to 32 bits, and the
        /// latency is what a read takes longer than a global load.
        texture: PipeConfig,
        /// Branches and other control. The latency delays the warp's next instruction.
        control: PipeConfig,
        /// Block barriers. The interval is between arrivals over the whole SM, and the latency
        /// runs from the last arrival.
        barrier: PipeConfig,
        /// Extra cycles for a result that moves to another pipe.
        forwarding_cycles: u32 = 0..=1000,
        /// Whether the FP32 pipe is two halves that take turns, of which one is the integer multiplier.
        split_fp32: bool,
        /// Cycles that a texture read adds when it samples at floating-point coordinates.
        sampling_cycles: u32 = 0..=10_000,
    }

    /// The tensor core of a sub-core.
    pub struct TensorConfig {
        /// The rate for FP16 with sums in FP32.
        f16: u32 = 0..=1_000_000,
        /// For FP16 with sums in FP16.
        f16_sums: u32 = 0..=1_000_000,
        /// For BF16.
        bf16: u32 = 0..=1_000_000,
        /// For TF32.
        tf32: u32 = 0..=1_000_000,
        /// For FP8.
        fp8: u32 = 0..=1_000_000,
        /// For 8-bit integers.
        int8: u32 = 0..=1_000_000,
        /// For single bits.
        b1: u32 = 0..=1_000_000,
        /// For FP64.
        f64: u32 = 0..=1_000_000,
        /// A product of fewer rows takes as long as one of so many.
        least_rows: u32 = 8..=16,
        /// Cycles for which the multipliers rest between one warp's products, except in FP64.
        gap_cycles: u32 = 0..=1000,
        /// Cycles that each 16 bytes of k add to the latency of one warp's product, except in FP64.
        step_cycles: u32 = 0..=1000,
        /// Cycles from the last multiply-add of an FP64 product until its result can be read.
        f64_drain_cycles: u32 = 0..=1000,
        /// Whether four warps can make a product together, in the background (`wgmma`).
        warp_groups: bool,
        /// Such products that can wait behind the one that runs.
        group_queue_entries: u32 = 0..=64,
        /// The least cycles that such a product takes.
        group_least_cycles: u32 = 1..=100_000,
        /// While one runs, its sub-core issues one instruction that reads registers in so many cycles.
        group_dispatch_cycles: u32 = 1..=64,
        /// Cycles from the end of such a product until a warp that waits for it goes on.
        group_latency_cycles: u32 = 0..=100_000,
    }

    /// The instruction caches. Their lines hold 8 instructions.
    pub struct InstructionCacheConfig {
        /// The SM's own.
        size_kib: u32 = 1..=16_384,
        /// The one behind it, which a group of SMs shares, and which holds constants too.
        shared_kib: u32 = 1..=16_384,
        /// How much of a kernel's code the launch puts in the shared one.
        preloaded_kib: u32 = 0..=16_384,
        /// Cycles that a miss takes when the shared one has the line.
        miss_latency_cycles: u32 = 0..=100_000,
        /// Lines fetched ahead of the one in use.
        prefetch_lines: u32 = 0..=64,
    }

    /// The constant cache.
    pub struct ConstantCacheConfig {
        /// Its size.
        size_bytes: u32 = 64..=1_048_576,
        /// The size of a line.
        line_bytes: u32 = 4..=4096,
        /// Cycles that a miss adds when the shared instruction cache has the line.
        miss_latency_cycles: u32 = 0..=100_000,
        /// What that cache fetches when it does not.
        fetch_bytes: u32 = 4..=65_536,
        /// How much of each bank the launch puts there.
        preloaded_kib: u32 = 0..=64,
    }

    /// The load-store unit.
    pub struct LoadStoreConfig {
        /// Shared-memory, shuffle and special-function instructions that a sub-core can have
        /// waiting for their unit.
        queue_entries: u32 = 1..=64,
        /// Global and local instructions that a sub-core can have waiting for L1.
        global_queue_entries: u32 = 1..=1024,
        /// Cycles from the start of a queued instruction until its operands' registers can be written again.
        operand_hold_cycles: u32 = 0..=1000,
        /// Cycles that each pass of the data banks after the first adds to an access's latency.
        pass_latency_cycles: u32 = 1..=1000,
        /// Cycles for which each register or pass of a shared load takes its sub-core's path to the register file.
        write_back_cycles: u32 = 0..=1000,
        /// Passes of the data banks that a shared atomic takes for each round of conflicts.
        atomic_passes: u32 = 1..=1000,
        /// Cycles that a fence within the block takes.
        block_fence_cycles: u32 = 1..=100_000,
        /// Cycles that a fence over the whole GPU takes, unless the SM's earlier writes take longer.
        gpu_fence_cycles: u32 = 1..=100_000,
        /// Likewise for a fence over the whole system.
        system_fence_cycles: u32 = 1..=100_000,
    }

    /// Asynchronous copies and mbarriers.
    pub struct CopiesConfig {
        /// Cycles from closing an empty group of copies until a warp that waits for it goes on.
        commit_cycles: u32 = 1..=100_000,
        /// Instructions on mbarriers. The interval is over the whole SM, for each mbarrier that the warp names.
        mbarrier: PipeConfig,
        /// Cycles from the end of a phase until a warp that is suspended at the mbarrier goes on.
        mbarrier_wake_cycles: u32 = 1..=100_000,
        /// The longest that `mbarrier.try_wait` suspends a warp when it is given no limit.
        suspend_cycles: u32 = 1..=100_000_000,
        /// Cycles that a proxy fence takes, beside the memory fence before it.
        proxy_fence_cycles: u32 = 1..=100_000,
        /// Cycles from the issue of a bulk or tensor copy until the copy unit can start on it.
        bulk_start_cycles: u32 = 1..=100_000,
        /// Cycles that the unit takes to get a tensor map that is one of the kernel's parameters.
        parameter_map_cycles: u32 = 1..=100_000,
        /// The least cycles from the unit's start on one copy to the next.
        bulk_interval_cycles: u32 = 0..=100_000,
        /// Cycles between the unit's requests, each of which is for at most one line.
        bulk_request_cycles: f64 = 1..=100_000,
        /// The copies that can wait for the unit. A warp that asks for one more is throttled.
        bulk_queue_entries: u32 = 1..=1024,
        /// The tensor maps that the unit keeps. It must first get any other from L2, or from the parameters.
        cached_maps: u32 = 1..=1024,
    }

    /// Shared memory.
    pub struct SharedMemoryConfig {
        /// Banks of 4 bytes, which L1's data uses too. A power of two.
        banks: u32 = 1..=32,
        /// The sizes that shared memory can take out of L1, in rising order.
        carveouts_kib: Vec<u32> = 0..=16_384,
        /// The most that a block may declare statically.
        max_static_kib: u32 = 0..=16_000,
        /// What the system takes for each block.
        reserved_bytes_per_block: u32 = 0..=65_536,
        /// A block is given shared memory in multiples of this.
        allocation_unit_bytes: u32 = 1..=65_536,
    }

    /// The L1 data cache: write-through, with 128-byte lines of four sectors.
    pub struct L1Config {
        /// L1 and shared memory together. What shared memory leaves is the cache, which may be nothing.
        size_kib: u32 = 0..=16_384,
        /// Lines in a set.
        ways: u32 = 1..=256,
        /// Replacement and prefetch: "lru", "fifo", "bimodal" or "whole_line".
        policy: String,
        /// Whether a global store of whole sectors takes a place in L1. A local one always does.
        allocate_on_write: bool,
        /// Lines looked up in a cycle, if each is in another bank of the tags.
        tags_per_cycle: u32 = 1..=128,
        /// Read requests that can be in flight.
        miss_entries: u32 = 1..=16_384,
        /// Write and atomic requests that can be in flight.
        write_entries: u32 = 1..=16_384,
    }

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

    /// Clusters of blocks, and the network between the SMs of a GPC.
    pub struct ClusterConfig {
        /// The most blocks in a cluster; 0 if there are no clusters.
        max_blocks: u32 = 0..=16,
        /// The SMs of each GPC, on one of which a whole cluster runs. The list is repeated or cut to fit `sm_count`.
        gpc_sms: Vec<u32> = 1..=4096,
        /// Cycles from one SM to another.
        latency_cycles: u32 = 1..=100_000,
        /// What an SM can send to the others in a cycle. A request without data counts as one sector.
        send_bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// What it can receive from them.
        receive_bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// Cycles from the arrival of a block's last warp at the cluster barrier until the blocks hear of it.
        barrier_latency_cycles: u32 = 1..=100_000,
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
