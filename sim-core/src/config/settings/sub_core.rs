//! The settings of a sub-core: branches, the register file, the pipes and the tensor core.

use isa::Pipe;

use crate::config::schema::settings;

settings! {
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
}

impl PipesConfig {
    /// The timing of a pipe.
    #[doc(hidden)]
    pub fn of(&self, pipe: Pipe) -> &PipeConfig {
        match pipe {
            Pipe::Fp32 => &self.fp32,
            Pipe::Alu => &self.alu,
            Pipe::IntAdd => &self.int_add,
            Pipe::IntMul => &self.int_mul,
            Pipe::IntMulWide => &self.int_mul_wide,
            Pipe::Fp16 => &self.fp16,
            Pipe::Fp64 => &self.fp64,
            Pipe::Tensor => &self.tensor,
            Pipe::Special => &self.special,
            Pipe::Convert => &self.convert,
            Pipe::ConvertWide => &self.convert_wide,
            Pipe::ConvertFast => &self.convert_fast,
            Pipe::BitCount => &self.bit_count,
            Pipe::Uniform => &self.uniform,
            Pipe::Vote => &self.vote,
            Pipe::Shuffle => &self.shuffle,
            Pipe::Collective => &self.collective,
            Pipe::SpecialRegister => &self.special_register,
            Pipe::Constant => &self.constant,
            Pipe::Shared => &self.shared,
            Pipe::Global => &self.global,
            Pipe::Texture => &self.texture,
            Pipe::Control => &self.control,
            Pipe::Barrier => &self.barrier,
        }
    }
}
