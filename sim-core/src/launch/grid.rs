//! A launch made ready to run: everything that its warps share and never change.

use std::sync::Arc;

use isa::compute::Simd;
use isa::{Dim3, Kernel, Op, Program, Row, Service, WARP_SIZE, abi};

use crate::execute::cluster::{self, Clusters};
use crate::execute::decode::Code;
use crate::launch::module::Module;
use crate::{Address, Config, GlobalMemory, Launch, LaunchError, LaunchId, MemoryError, Occupancy};

/// Spare words of the launch bank: the address of the heap's mailbox, and a cooperative launch's grid barrier,
/// which kernels reach in the bank's copy in global memory.
const HEAP_MAILBOX: u32 = 0x110;
const GRID_BARRIER: u32 = 0x180;

pub(crate) struct Grid {
    pub id: LaunchId,
    pub launch: Launch,
    pub program: Arc<Program>,
    pub config: Arc<Config>,
    pub occupancy: Occupancy,
    pub clusters: Clusters,
    /// Whether its blocks have others in their clusters, and can tell.
    pub has_peers: bool,
    pub has_cluster_barrier: bool,
    pub has_register_pool: bool,
    pub code: Code,
    pub banks: Banks,
    /// A copy of the launch bank in global memory, for kernels that take a parameter's address.
    pub launch_bank: Address,
    /// A block's shared memory, static and dynamic.
    pub shared_bytes: u32,
    pub stack_bytes: u32,
    /// For each warp of a block, its threads' x, y and z.
    pub thread_indices: Vec<[Row; 3]>,
}

/// The constant banks, by number.
#[derive(Default)]
pub(crate) struct Banks(Vec<Vec<u8>>);

impl Banks {
    pub(crate) fn bytes(&self, bank: u8) -> &[u8] {
        self.0.get(usize::from(bank)).map_or(&[], Vec::as_slice)
    }

    /// The word at `offset`, where anything past the end reads as zero.
    pub(crate) fn word(&self, bank: u8, offset: u32) -> u32 {
        let bytes = self.bytes(bank);
        u32::from_le_bytes(std::array::from_fn(|k| bytes.get(offset as usize + k).copied().unwrap_or(0)))
    }

    pub(crate) fn heap_mailbox(&self) -> Address {
        let word = |k: u32| u64::from(self.word(abi::LAUNCH_BANK, HEAP_MAILBOX + 4 * k));
        Address(word(1) << 32 | word(0))
    }

    fn put(&mut self, bank: u8, offset: u32, data: &[u8]) {
        self.0.resize(self.0.len().max(usize::from(bank) + 1), Vec::new());
        let (bytes, end) = (&mut self.0[usize::from(bank)], offset as usize + data.len());
        bytes.resize(bytes.len().max(end), 0);
        bytes[offset as usize..end].copy_from_slice(data);
    }
}

impl Grid {
    pub(crate) fn new(
        id: LaunchId,
        mut launch: Launch,
        module: &Module,
        config: &Arc<Config>,
        memory: &mut GlobalMemory,
        simd: Simd,
    ) -> Result<Self, LaunchError> {
        let missing = || LaunchError::Refused(format!("the program has no kernel number {}", launch.kernel));
        let kernel = module.program.kernels.get(launch.kernel).ok_or_else(missing)?;
        let occupancy = launch.check(kernel, config).map_err(LaunchError::Refused)?;
        let clusters = Clusters::of(&launch, kernel, config).map_err(LaunchError::Refused)?;
        launch.grid = launch.blocks(kernel);
        let has_cluster_barrier = cluster::has_barrier(kernel);
        let has_peers = clusters.give_peers(kernel);

        let uses_heap =
            kernel.code.iter().any(|one| matches!(one.op, Op::Service(Service::Malloc | Service::Free)));
        let mailbox = if uses_heap { memory.open_heap()? } else { Address(0) };
        let allowance = launch.stack_bytes.unwrap_or(config.launch.stack_bytes).next_multiple_of(16);
        let [recursion, alloca] =
            [kernel.dynamic_stack, kernel.alloca_area].map(|needs| u32::from(needs) * allowance);

        let bank_bytes = u64::from(abi::PARAMETERS) + launch.arguments.len() as u64;
        let launch_bank = memory.allocate("the kernel's parameters", bank_bytes)?;
        let mut banks = program_banks(kernel, module, memory)?;
        fill_launch_bank(&mut banks, id, &launch, config, [launch_bank, module.user_bank]);
        banks.put(abi::LAUNCH_BANK, abi::STACK_POINTER, &(abi::STACK_TOP - alloca).to_le_bytes());
        banks.put(abi::LAUNCH_BANK, HEAP_MAILBOX, &mailbox.0.to_le_bytes());
        for (offset, words) in clusters.constants() {
            banks.put(
                abi::LAUNCH_BANK,
                offset,
                &words.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>(),
            );
        }
        memory.write(launch_bank, banks.bytes(abi::LAUNCH_BANK))?;

        Ok(Self {
            id,
            code: Code::decode(kernel, &banks, simd, has_peers),
            shared_bytes: kernel.shared_bytes + launch.shared_bytes,
            stack_bytes: (kernel.stack_bytes + recursion + alloca).next_multiple_of(4),
            thread_indices: (0..occupancy.warps_per_block)
                .map(|warp| thread_indices(launch.block, warp))
                .collect(),
            program: Arc::clone(&module.program),
            config: Arc::clone(config),
            has_register_pool: crate::execute::register_pool::is_used_by(kernel),
            launch,
            occupancy,
            clusters,
            has_peers,
            has_cluster_barrier,
            banks,
            launch_bank,
        })
    }

    /// Whether its blocks send anything to other SMs.
    pub(crate) fn uses_network(&self) -> bool {
        self.has_peers || self.has_cluster_barrier
    }

    pub(crate) fn kernel(&self) -> &Kernel {
        &self.program.kernels[self.launch.kernel]
    }
}

fn program_banks(kernel: &Kernel, module: &Module, memory: &GlobalMemory) -> Result<Banks, MemoryError> {
    let mut banks = Banks::default();
    let mut user_bank = vec![0; module.user_bank_bytes as usize];
    memory.read(module.user_bank, &mut user_bank)?;
    banks.put(abi::USER_BANK, 0, &user_bank);
    for bank in &kernel.banks {
        banks.put(bank.bank, 0, &bank.initialiser.bytes);
        let relocations = module.relocations(&bank.initialiser);
        for (offset, address) in relocations.filter(|&(offset, _)| offset < abi::BANK_BYTES.into()) {
            banks.put(bank.bank, offset as u32, &address);
        }
    }
    Ok(banks)
}

fn fill_launch_bank(
    banks: &mut Banks,
    id: LaunchId,
    launch: &Launch,
    config: &Config,
    [own, user]: [Address; 2],
) {
    let (block, grid) = (launch.block, launch.grid);
    let mut put = |offset, data: &[u8]| banks.put(abi::LAUNCH_BANK, offset, data);
    put(abi::BLOCK_SIZE, [block.x, block.y, block.z].map(u32::to_le_bytes).as_flattened());
    put(abi::GRID_SIZE, [grid.x, grid.y, grid.z].map(u32::to_le_bytes).as_flattened());
    put(abi::SHARED_WINDOW_BASE, &abi::SHARED_WINDOW.to_le_bytes());
    put(abi::LOCAL_WINDOW_BASE, &abi::LOCAL_WINDOW.to_le_bytes());
    put(abi::DYNAMIC_SHARED_BYTES, &launch.shared_bytes.to_le_bytes());
    put(abi::GRID_ID, &id.0.to_le_bytes());
    put(abi::LAUNCH_BANK_ADDRESS, &own.0.to_le_bytes());
    put(abi::PARAMETERS_ADDRESS, &own.offset(abi::PARAMETERS.into()).0.to_le_bytes());
    put(abi::USER_BANK_ADDRESS, &user.0.to_le_bytes());
    put(abi::SM_COUNT, &config.sm_count.to_le_bytes());
    if launch.cooperative {
        put(abi::GRID_WORKSPACE, &own.offset(GRID_BARRIER.into()).0.rotate_left(32).to_le_bytes());
    }
    put(abi::PARAMETERS, &launch.arguments);
}

fn thread_indices(block: Dim3, warp: u32) -> [Row; 3] {
    let places: [Dim3; WARP_SIZE] =
        std::array::from_fn(|lane| block.place(u64::from(warp) * 32 + lane as u64));
    [places.map(|place| place.x), places.map(|place| place.y), places.map(|place| place.z)].map(Row)
}
