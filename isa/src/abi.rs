//! What a kernel finds where when it starts. The offsets are sm_90's, so both front ends share them.

/// The constant bank that the launch fills: sizes, windows and parameters.
pub const LAUNCH_BANK: u8 = 0;
/// The constant bank of a kernel's jump tables, function tables and wide literals.
pub const TABLE_BANK: u8 = 2;
/// The constant bank of a program's `.const` variables.
pub const USER_BANK: u8 = 3;
/// The constant bank that holds the addresses of a program's `.global` variables.
pub const ADDRESS_BANK: u8 = 4;
/// The size of a constant bank.
pub const BANK_BYTES: u32 = 1 << 16;

/// In the launch bank: the block's size, as three `u32`.
pub const BLOCK_SIZE: u32 = 0x00;
/// In the launch bank: the grid's size, as three `u32`.
pub const GRID_SIZE: u32 = 0x0c;
/// In the launch bank: [`SHARED_WINDOW`], as a `u64`.
pub const SHARED_WINDOW_BASE: u32 = 0x18;
/// In the launch bank: [`LOCAL_WINDOW`], as a `u64`.
pub const LOCAL_WINDOW_BASE: u32 = 0x20;
/// In the launch bank: the initial stack pointer, [`STACK_TOP`].
pub const STACK_POINTER: u32 = 0x28;
/// In the launch bank: the bytes of dynamic shared memory.
pub const DYNAMIC_SHARED_BYTES: u32 = 0x2c;
/// In the launch bank: the launch's number, as a `u64`.
pub const GRID_ID: u32 = 0x30;
/// In the launch bank: `%envreg0` to `%envreg31`, in which a driver passes words to a kernel.
pub const ENVIRONMENT: u32 = 0x40;
/// In the launch bank: the high word and then the low one of the address of a cooperative launch's grid barrier.
/// They are `%envreg1` and `%envreg2`, and zero in any other launch.
pub const GRID_WORKSPACE: u32 = ENVIRONMENT + 4;
/// In the launch bank: the generic address of the launch bank itself, as a `u64`.
pub const LAUNCH_BANK_ADDRESS: u32 = 0xc0;
/// In the launch bank: the generic address of the user bank, as a `u64`.
pub const USER_BANK_ADDRESS: u32 = 0xd0;
/// In the launch bank: the number of SMs.
pub const SM_COUNT: u32 = 0x10c;
/// In the launch bank: 1 if the launch or the kernel gave a cluster size, and otherwise 0.
pub const IS_EXPLICIT_CLUSTER: u32 = 0x140;
/// In the launch bank: the cluster's size in blocks, as three `u32`.
pub const CLUSTER_SIZE: u32 = 0x144;
/// In the launch bank: the reciprocals of those, as three `f32`, by which SASS divides a block's index.
pub const CLUSTER_SIZE_RECIPROCALS: u32 = 0x150;
/// In the launch bank: the grid's size in clusters, as three `u32`.
pub const GRID_CLUSTERS: u32 = 0x15c;
/// In the launch bank: the number of blocks in a cluster.
pub const CLUSTER_BLOCKS: u32 = 0x188;
/// In the launch bank: the generic address of the kernel's parameters, as a `u64`.
pub const PARAMETERS_ADDRESS: u32 = 0x198;
/// In the launch bank: the descriptor that every global access names, as a `u64`. It holds only cache policy.
pub const MEMORY_DESCRIPTOR: u32 = 0x208;
/// In the launch bank: where the kernel's parameters start.
pub const PARAMETERS: u32 = 0x210;

/// Whether the word at this offset of the launch bank is one of those above. The driver has more there than we do.
pub fn is_launch_constant(offset: u32) -> bool {
    let is_within = |(start, bytes): (u32, u32)| (start..start + bytes).contains(&offset);
    let known = [
        (BLOCK_SIZE, GRID_ID + 8),
        (GRID_WORKSPACE, 8),
        (LAUNCH_BANK_ADDRESS, 8),
        (USER_BANK_ADDRESS, 8),
        (SM_COUNT, 4),
        (IS_EXPLICIT_CLUSTER, GRID_CLUSTERS + 12 - IS_EXPLICIT_CLUSTER),
        (CLUSTER_BLOCKS, 4),
        (PARAMETERS_ADDRESS, 8),
    ];
    offset >= MEMORY_DESCRIPTOR || known.into_iter().any(is_within)
}

/// The shared address of a block's first byte: static variables, then dynamic shared memory.
pub const SHARED_START: u32 = 0x400;
/// The local address just above a thread's stack, which grows down.
pub const STACK_TOP: u32 = 0x00ff_fdc0;

/// The generic address of shared address 0.
pub const SHARED_WINDOW: u64 = 0x7f01_0000_0000;
/// The generic address of local address 0.
pub const LOCAL_WINDOW: u64 = 0x7f02_0000_0000;
/// The size of either window.
pub const WINDOW_BYTES: u64 = 1 << 24;

/// From this bit up, a shared address holds the rank of the block that it points into.
pub const RANK_SHIFT: u32 = WINDOW_BYTES.ilog2();
/// The most blocks that a cluster can have on any GPU.
pub const MAX_CLUSTER_BLOCKS: usize = 16;

/// The block barriers that a block may use.
pub const BLOCK_BARRIERS: usize = 16;
