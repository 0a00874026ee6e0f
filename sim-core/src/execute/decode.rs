//! Turns a kernel's instructions into the form that both engines execute, once for each launch.
//!
//! Every operand becomes a place in a [`Frame`](isa::Frame): general and uniform registers are rows of the
//! warp, and immediates and constants are rows that all warps share.

use isa::compute::{Routine, Simd};
use isa::{
    Atomic, AtomicOp, AtomicType, CacheHint, Instruction, Kernel, LaneMask, Location, MatrixOp, Modifier, Op,
    Operand, OperandKind, PREDICATE_SLOTS, Register, RegisterFile, Row, Scope, Service, Space, TextureRead,
    Value, Width,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::AccessKind;
use crate::device_memory::heap;
use crate::execute::copies::AsyncInstruction;
use crate::launch::grid::Banks;

/// The predicate slot that is always true. The predicates lie below it, the uniform ones above.
pub(crate) const TRUE_SLOT: u8 = 7;

pub(crate) struct Code {
    pub instructions: Vec<Decoded>,
    pub literals: Vec<Row>,
    pub layout: Layout,
}

/// Where a warp keeps its registers: the general ones that the kernel uses, then the uniform ones.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    general: u32,
    /// Bit `n` is set if the kernel uses uniform register `n`. Only those have a row.
    uniform: u64,
}

pub(crate) struct Decoded {
    pub guard: Condition,
    /// Lanes written whether or not they execute: all of them when the destination is uniform.
    pub broadcast: LaneMask,
    pub action: Action,
}

pub(crate) enum Action {
    Compute(Routine),
    Memory(MemoryOp),
    Other(Box<OtherOp>),
    Async(Box<AsyncInstruction>),
}

/// A predicate operand.
#[derive(Clone, Copy)]
pub(crate) struct Condition {
    slot: u8,
    flip: u32,
}

/// A load, a store or an atomic.
#[derive(Clone, Copy)]
pub(crate) struct MemoryOp {
    pub kind: AccessKind,
    pub space: Space,
    pub width: Width,
    pub strong: Option<Scope>,
    pub hint: CacheHint,
    pub atomic: Option<Atomic>,
    pub address: AddressParts,
    /// The first row of the result.
    pub destination: Option<u16>,
    /// A store's data, an atomic's two operands, or a texture's handle and coordinates.
    pub data: [Location; 2],
    /// Makes it a texture read: to the caches, a load with no destination.
    pub texture: Option<TextureOp>,
    /// Makes it a load or a store of matrix tiles, for which some lanes each give the address of a row.
    pub tiles: Option<isa::matrix::Tiles>,
}

#[derive(Clone, Copy)]
pub(crate) struct TextureOp {
    pub read: TextureRead,
    /// The first row of each result.
    pub destinations: [Option<u8>; 2],
}

/// Up to two registers, each with whether it is a pair, and an offset.
#[derive(Clone, Copy, Default)]
pub(crate) struct AddressParts {
    pub per_lane: Option<(u16, bool)>,
    pub uniform: Option<(u16, bool)>,
    pub offset: u64,
}

/// Any other instruction, with its operands in the order of [`Op::shape`].
pub(crate) struct OtherOp {
    pub op: Op,
    pub address: AddressParts,
    pub destinations: SmallVec<[Location; 2]>,
    pub sources: SmallVec<[(Location, Modifier); 4]>,
    /// The target of a label, or the number of a convergence barrier.
    pub index: u32,
    /// Its predicate source, if it has one.
    pub condition: Condition,
}

impl MemoryOp {
    /// A load into the rows from `row` on, whose addresses come from elsewhere.
    pub(crate) fn load(isa::Access { space, width, strong, hint }: isa::Access, row: u16) -> Self {
        Self {
            kind: AccessKind::Load,
            space,
            width,
            strong,
            hint,
            atomic: None,
            address: AddressParts::default(),
            destination: Some(row),
            data: [Location::Discard; 2],
            tiles: None,
            texture: None,
        }
    }
}

impl Condition {
    const TRUE: Self = Self { slot: TRUE_SLOT, flip: 0 };

    fn new(location: Location, negated: bool) -> Self {
        let slot = if let Location::Predicate(slot) = location { slot } else { TRUE_SLOT };
        Self { slot, flip: if negated { u32::MAX } else { 0 } }
    }

    #[inline(always)]
    pub(crate) fn lanes(self, predicates: &[LaneMask; PREDICATE_SLOTS]) -> LaneMask {
        LaneMask(predicates[usize::from(self.slot) % PREDICATE_SLOTS].0 ^ self.flip)
    }
}

impl Layout {
    fn of(kernel: &Kernel) -> Self {
        let mut layout = Self { general: 0, uniform: 0 };
        for register in
            kernel.code.iter().flat_map(|instruction| instruction.reads().chain(instruction.writes()))
        {
            match register.file {
                RegisterFile::General => layout.general = layout.general.max(register.indices().end.into()),
                RegisterFile::Uniform => register.indices().for_each(|index| layout.uniform |= 1 << index),
                _ => {}
            }
        }
        layout
    }

    pub(crate) fn rows(self) -> usize {
        (self.general + self.uniform.count_ones()) as usize
    }

    /// Where the first of the registers is. Convergence barriers are not in the frame.
    pub(crate) fn locate(self, register: Register) -> Location {
        let index = register.index;
        match register.file {
            RegisterFile::General => Location::Row(index.into()),
            RegisterFile::Uniform => {
                Location::Row(self.general + (self.uniform & ((1 << index) - 1)).count_ones())
            }
            RegisterFile::Predicate => Location::Predicate(index as u8),
            RegisterFile::UniformPredicate => Location::Predicate(TRUE_SLOT + 1 + index as u8),
            RegisterFile::Convergence => Location::Discard,
        }
    }

    fn row(self, register: Register) -> Option<u16> {
        if let Location::Row(row) = self.locate(register) { Some(row as u16) } else { None }
    }
}

impl Code {
    /// The kernel must have passed [`Kernel::validate`].
    pub(crate) fn decode(kernel: &Kernel, banks: &Banks, simd: Simd, has_peers: bool) -> Self {
        let layout = Layout::of(kernel);
        let mut decoder =
            Decoder { layout, banks, simd, has_peers, literals: Vec::new(), known: FxHashMap::default() };
        let instructions = kernel.code.iter().map(|instruction| decoder.decode(instruction)).collect();
        Self { instructions, literals: decoder.literals, layout }
    }
}

struct Decoder<'a> {
    layout: Layout,
    banks: &'a Banks,
    simd: Simd,
    has_peers: bool,
    literals: Vec<Row>,
    known: FxHashMap<SmallVec<[u32; 4]>, u32>,
}

impl Decoder<'_> {
    fn decode(&mut self, instruction: &Instruction) -> Decoded {
        let layout = self.layout;
        let guard =
            instruction.guard.map(|guard| Condition::new(layout.locate(guard.predicate), guard.negated));
        Decoded {
            guard: guard.unwrap_or(Condition::TRUE),
            broadcast: if instruction.is_uniform() { LaneMask::ALL } else { LaneMask::NONE },
            action: self.action(instruction),
        }
    }

    fn action(&mut self, instruction: &Instruction) -> Action {
        let (op, layout, kinds) = (instruction.op, self.layout, instruction.op.shape().sources);
        let operands = || instruction.sources.iter().copied().zip(kinds.iter().copied());
        let sources: SmallVec<[_; 4]> =
            operands().map(|(operand, kind)| self.source(operand, kind)).collect();
        let places = instruction.destinations.iter();
        let destinations: SmallVec<[_; 2]> =
            places.map(|to| to.map_or(Location::Discard, |to| layout.locate(to))).collect();
        let address =
            self.address(operands().filter(|(_, kind)| *kind == OperandKind::Address).map(|(part, _)| part));

        let memory = |kind, access: isa::Access, atomic| {
            let isa::Access { space, width, strong, hint } = access;
            let destination = instruction.writes().next().and_then(|register| layout.row(register));
            let data =
                [3, 4].map(|position| sources.get(position).map_or(Location::Discard, |source| source.0));
            MemoryOp {
                kind,
                space,
                width,
                strong,
                hint,
                atomic,
                address,
                destination,
                data,
                texture: None,
                tiles: None,
            }
        };
        let atomically = |atomic: Atomic| {
            let plain = isa::Access::plain(atomic.space, atomic.ty.width());
            memory(AccessKind::Atomic, isa::Access { strong: Some(atomic.scope), ..plain }, Some(atomic))
        };
        match op {
            Op::Compute(compute) if !self.needs_rank(compute) => {
                Action::Compute(compute.bind(self.simd, &destinations, &sources))
            }
            Op::Load(access) => Action::Memory(memory(AccessKind::Load, access, None)),
            Op::Store(access) => Action::Memory(memory(AccessKind::Store, access, None)),
            Op::Atomic(atomic) => Action::Memory(atomically(atomic)),
            Op::Matrix(op) if let Some(routine) = op.bind(&destinations, &sources) => {
                Action::Compute(routine)
            }
            Op::Matrix(op @ (MatrixOp::Load(tiles) | MatrixOp::Store(tiles)))
                if let Some(access) = op.access() =>
            {
                let kind = if op == MatrixOp::Load(tiles) { AccessKind::Load } else { AccessKind::Store };
                Action::Memory(MemoryOp { tiles: Some(tiles), ..memory(kind, access, None) })
            }
            Op::Texture(read) => {
                let row =
                    |position| layout.row((*instruction.destinations.get(position)?)?).map(|row| row as u8);
                Action::Memory(MemoryOp {
                    destination: None,
                    data: [sources[0].0, sources[1].0],
                    texture: Some(TextureOp { read, destinations: [row(0), row(1)] }),
                    ..memory(AccessKind::Load, isa::Access::plain(Space::Global, Width::U8), None)
                })
            }
            Op::Service(service @ (Service::Malloc | Service::Free)) => {
                let offset = if service == Service::Malloc { heap::MALLOC } else { heap::FREE };
                let (op, ty) = (AtomicOp::Exch, AtomicType::U64);
                Action::Memory(MemoryOp {
                    address: AddressParts {
                        offset: self.banks.heap_mailbox().offset(offset.into()).0,
                        ..address
                    },
                    data: [sources[0].0; 2],
                    ..atomically(Atomic { space: Space::Global, op, ty, scope: Scope::Gpu })
                })
            }
            _ => {
                let predicate =
                    kinds.iter().position(|&kind| kind == OperandKind::Predicate).map(|at| sources[at]);
                let condition = predicate.map_or(Condition::TRUE, |(location, modifier)| {
                    Condition::new(location, modifier.contains(Modifier::NOT))
                });
                let index = label_or_barrier(instruction);
                let other = OtherOp { op, address, destinations, sources, index, condition };
                match op {
                    Op::Async(op) => Action::Async(Box::new(self.asynchronous(op, instruction, other))),
                    _ => Action::Other(Box::new(other)),
                }
            }
        }
    }

    /// Whether arithmetic depends on the block that executes it.
    fn needs_rank(&self, compute: isa::Compute) -> bool {
        compute.opcode == isa::compute::Opcode::IsShared && self.has_peers
    }

    fn asynchronous(&self, op: isa::AsyncOp, instruction: &Instruction, other: OtherOp) -> AsyncInstruction {
        let parts = instruction.sources.iter().zip(op.shape().sources);
        let mut parts = parts.filter(|(_, kind)| *kind == OperandKind::Address).map(|(&part, _)| part);
        let mut registers = instruction.sources.iter().filter_map(|source| source.register());
        AsyncInstruction {
            op,
            operands: OtherOp { address: self.address(parts.by_ref().take(3)), ..other },
            global_address: self.address(parts),
            is_uniform: registers.all(|register| register.file.is_uniform()),
        }
    }

    fn source(&mut self, operand: Operand, kind: OperandKind) -> (Location, Modifier) {
        let location = match (operand.value, kind) {
            (Value::Register(register), _) => self.layout.locate(register),
            (value, OperandKind::Words(count)) => self.literal(value, count),
            (Value::Immediate(0), OperandKind::Predicate) => {
                return (Location::Predicate(TRUE_SLOT), operand.modifier ^ Modifier::NOT);
            }
            (_, OperandKind::Predicate) => Location::Predicate(TRUE_SLOT),
            _ => Location::Discard,
        };
        (location, operand.modifier)
    }

    /// Word `k` of a value that is known before the launch.
    fn word(&self, value: Value, k: u32) -> u32 {
        let of = |bits: u64| bits.checked_shr(32 * k).unwrap_or(0) as u32;
        match value {
            Value::Immediate(bits) => of(bits),
            Value::Code(pc) => of(pc.byte_address().into()),
            Value::Constant { bank, offset } => self.banks.word(bank, offset.saturating_add(4 * k)),
            Value::Register(_) => 0,
        }
    }

    fn literal(&mut self, value: Value, count: u8) -> Location {
        let words = (0..count.into()).map(|k| self.word(value, k)).collect();
        Location::Literal(*self.known.entry(words).or_insert_with_key(|words| {
            self.literals.extend(words.iter().copied().map(Row::splat));
            (self.literals.len() - words.len()) as u32
        }))
    }

    fn address(&self, parts: impl Iterator<Item = Operand>) -> AddressParts {
        let mut address = AddressParts::default();
        for part in parts {
            match part.value {
                Value::Register(register) => {
                    let is_free = register.file == RegisterFile::General || address.uniform.is_some();
                    let slot = if is_free { &mut address.per_lane } else { &mut address.uniform };
                    *slot = self.layout.row(register).map(|row| (row, register.count == 2));
                }
                Value::Immediate(bits) => address.offset = address.offset.wrapping_add(bits),
                value => address.offset = address.offset.wrapping_add(self.word(value, 0).into()),
            }
        }
        address
    }
}

fn label_or_barrier(instruction: &Instruction) -> u32 {
    let mut registers = instruction.reads().chain(instruction.writes());
    match (registers.find(|register| register.file == RegisterFile::Convergence), instruction.sources.first())
    {
        (Some(barrier), _) => barrier.index.into(),
        (None, Some(Operand { value: Value::Code(target), .. })) => target.0,
        _ => 0,
    }
}
