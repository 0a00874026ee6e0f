//! Loads, stores, fences and cache hints.

use isa::{Access, CacheHint, Op, Scope, Width, abi};

use super::{BITS, BYTES, FLOATS, INTEGERS, Rules};
use crate::builtin::ir::Reg;
use crate::diagnostic::{Error, Result};
use crate::lower::address::{Address, Region};
use crate::lower::function::Lowering;
use crate::lower::operand::{Fit, Place};
use crate::lower::value::{Value, ZERO};
use crate::ptx::Space;
use crate::ptx::Type::{self, *};
use crate::ptx::ast::Operand;

pub(super) const RULES: Rules = &[
    ("ld", ld),
    ("ldu", ld),
    ("st", st),
    ("prefetch", prefetch),
    ("prefetchu", prefetch),
    ("membar", membar),
    ("fence", fence),
    ("createpolicy", createpolicy),
    ("applypriority", advise),
    ("discard", advise),
];

const TYPES: &[&[Type]] = &[&[B8, B128], BITS, BYTES, INTEGERS, FLOATS];
const SCOPES: [(&str, Scope); 4] =
    [("cta", Scope::Cta), ("cluster", Scope::Cluster), ("gpu", Scope::Gpu), ("sys", Scope::Sys)];

/// The most that one machine instruction moves.
const WIDEST_ACCESS: u32 = 16;

/// What the memory consistency model asks of an access.
#[derive(Clone, Copy, Default)]
pub(super) struct Ordering {
    /// `None` for a weak access.
    pub(super) scope: Option<Scope>,
    acquires: bool,
    releases: bool,
}

impl Ordering {
    pub(super) fn read(l: &mut Lowering) -> Self {
        let semantics = l.choice(&[
            ("relaxed", (false, false)),
            ("acquire", (true, false)),
            ("release", (false, true)),
            ("acq_rel", (true, true)),
        ]);
        let (acquires, releases) = semantics.unwrap_or_default();
        Self { scope: l.choice(&SCOPES).or(semantics.map(|_| Scope::Gpu)), acquires, releases }
    }

    /// Emits `access` with the fence before it that a release needs, and the invalidation after it that
    /// an acquire does.
    pub(super) fn around<T>(self, l: &mut Lowering, access: impl FnOnce(&mut Lowering) -> T) -> T {
        if let Some(scope) = self.scope.filter(|_| self.releases) {
            l.effect::<0>(Op::Fence(scope), &[]);
        }
        let result = access(l);
        if self.acquires && self.scope > Some(Scope::Cta) {
            l.effect::<0>(Op::InvalidateL1, &[]);
        }
        result
    }
}

/// The modifiers that loads and stores share.
struct Transfer {
    space: Option<Space>,
    ty: Type,
    lanes: usize,
    ordering: Ordering,
    hint: CacheHint,
    /// Whether a cache policy follows the other operands.
    has_policy: bool,
}

impl Transfer {
    fn read(l: &mut Lowering) -> Result<Self> {
        let (space, ty, lanes) = (l.space(), l.ty(TYPES)?, vector_length(l));
        let mut transfer = Self {
            space,
            ty,
            lanes,
            ordering: Ordering::default(),
            hint: CacheHint::Normal,
            has_policy: false,
        };
        if transfer.bytes() > 2 * WIDEST_ACCESS {
            return Err(l.error("moves more than the 32 bytes that one access can"));
        }
        if l.has_modifiers_left() {
            transfer.read_cache_behaviour(l);
        }
        Ok(transfer)
    }

    fn read_cache_behaviour(&mut self, l: &mut Lowering) {
        self.ordering = Ordering::read(l);
        // Bypassing a cache is the same as being strong in the scope beyond it.
        let bypass =
            l.choice(&[("volatile", Scope::Sys), ("cv", Scope::Sys), ("wt", Scope::Sys), ("cg", Scope::Gpu)]);
        self.ordering.scope = self.ordering.scope.or(bypass);
        let eviction = l.choice(&[
            ("cs", CacheHint::EvictFirst),
            ("lu", CacheHint::EvictFirst),
            ("L1::evict_first", CacheHint::EvictFirst),
            ("L1::no_allocate", CacheHint::NoAllocate),
        ]);
        let read_only = l.has("nc").then_some(CacheHint::ReadOnly);
        self.hint = eviction.or(read_only).unwrap_or_default();
        self.has_policy = l.has("L2::cache_hint");
        l.ignore(&["weak", "mmio"]);
        l.ignore(&["ca", "wb", "L1::evict_normal", "L1::evict_unchanged", "L1::evict_last"]);
        l.ignore(&["L2::evict_normal", "L2::evict_first", "L2::evict_last"]);
        l.ignore(&["L2::64B", "L2::128B", "L2::256B"]);
    }

    fn operands<'a, 's>(&self, l: &mut Lowering<'a, 's>) -> Result<&'a [Operand<'s>; 2]> {
        let (operands, policy) = l.operands_and(self.has_policy)?;
        policy.map(|policy| l.read(policy, B64)).transpose().map(|_| operands)
    }

    fn bytes(&self) -> u32 {
        self.ty.bytes() * self.lanes as u32
    }

    /// How many elements one machine instruction moves.
    fn lanes_per_access(&self) -> usize {
        self.lanes.min((WIDEST_ACCESS / self.ty.bytes()) as usize)
    }

    fn width(&self) -> Width {
        match (self.bytes(), self.lanes == 1 && self.ty.is_signed()) {
            (1, false) => Width::U8,
            (1, true) => Width::S8,
            (2, false) => Width::U16,
            (2, true) => Width::S16,
            (4, _) => Width::B32,
            (8, _) => Width::B64,
            _ => Width::B128,
        }
    }

    fn access(&self, space: isa::Space) -> Access {
        let strong = self.ordering.scope.filter(|_| space != isa::Space::Local);
        Access { space, width: self.width(), strong, hint: self.hint }
    }
}

pub(super) fn vector_length(l: &mut Lowering) -> usize {
    l.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
}

fn ld(l: &mut Lowering) -> Result<()> {
    let transfer = Transfer::read(l)?;
    let [d, a] = transfer.operands(l)?;
    let (address, places) =
        (l.address(a, transfer.space)?, l.places(d, transfer.lanes, transfer.ty, Fit::OrWider)?);
    check_parameter_bounds(l, &transfer, &address, a)?;
    // The first half of a 32-byte load may overwrite the register that holds the address.
    let address = if transfer.bytes() > WIDEST_ACCESS {
        Address { base: l.variable(address.base), ..address }
    } else {
        address
    };
    transfer.ordering.around(l, |l| {
        for (extra, places) in
            (0..).step_by(WIDEST_ACCESS as usize).zip(places.chunks(transfer.lanes_per_access()))
        {
            load(l, &transfer, &address, extra, places);
        }
    });
    Ok(())
}

/// One machine load, from `extra` bytes past `address`.
fn load(l: &mut Lowering, transfer: &Transfer, address: &Address, extra: u32, places: &[Place]) {
    let (ty, width) = (transfer.ty, transfer.width());
    let offset = (address.offset as u32).wrapping_add(extra);
    let op = match address.region {
        Region::Memory(space) => Op::Load(transfer.access(space)),
        Region::ConstantBank(bank) if is_constant_operand(address, transfer) => {
            let words = Value::constant(bank, offset, width.words().into());
            return distribute(l, words, 0, ty, places);
        }
        Region::ConstantBank(bank) => Op::LoadConstant { bank, width },
        Region::Registers(ref regs) => {
            let words = Value::new(regs[offset as usize / 4..].iter().copied());
            return distribute(l, words, offset % 4 / ty.bytes(), ty, places);
        }
    };
    let regs: Vec<Reg> = places.iter().flat_map(|place| place.regs.iter().copied()).collect();
    let fills_registers = places.iter().all(|place| place.regs.len() == ty.words());
    let are_distinct = (1..regs.len()).all(|index| !regs[..index].contains(&regs[index]));
    if fills_registers && are_distinct && regs.len() == usize::from(width.words()) {
        return l.effect_into(op, &regs, &address.sources(extra));
    }
    let [words] = l.effect(op, &address.sources(extra));
    match places {
        // The load has already extended a lone element to a word.
        [place] => deliver(l, words, ty, place),
        _ => distribute(l, words, 0, ty, places),
    }
}

/// Whether instructions can read these bytes of a constant bank themselves, with no load.
fn is_constant_operand(address: &Address, transfer: &Transfer) -> bool {
    let bytes = transfer.width().bytes();
    // Anything that could fault is left to a load, which reports it.
    bytes >= 4 && address.offset % i64::from(bytes) == 0 && address.room >= Some(transfer.bytes().into())
}

/// Gives each place its element of `words`, counting from element `first`.
fn distribute(l: &mut Lowering, words: Value, first: u32, ty: Type, places: &[Place]) {
    for (index, place) in (first..).zip(places) {
        let element = l.unpack(words, index, ty.bytes());
        let element = if place.ty.bits() > ty.bits() { l.extend(element, ty) } else { element };
        deliver(l, element, ty, place);
    }
}

fn deliver(l: &mut Lowering, element: Value, ty: Type, place: &Place) {
    let element = l.widen(element, ty, place.regs.len());
    l.store_words(&place.regs, element.words());
}

/// A parameter's offsets are known, so a bad one is refused before the kernel runs.
fn check_parameter_bounds<'s>(
    l: &Lowering<'_, 's>,
    transfer: &Transfer,
    address: &Address,
    operand: &Operand<'s>,
) -> Result<()> {
    let outside = || Err(Error::new(operand.span, "this access is outside the parameter"));
    let regs = match &address.region {
        Region::ConstantBank(abi::LAUNCH_BANK) if address.room == Some(0) => return outside(),
        Region::Registers(regs) => regs,
        _ => return Ok(()),
    };
    let (offset, bytes) = (address.offset, i64::from(transfer.bytes()));
    if address.base != ZERO {
        return Err(l.expected(operand, "a constant offset into the parameter"));
    }
    if offset < 0 || offset > 4 * regs.len() as i64 - bytes {
        return outside();
    }
    if offset % bytes.min(4) != 0 {
        return Err(Error::new(
            operand.span,
            format!("this access is misaligned: its offset must be a multiple of {bytes}"),
        ));
    }
    Ok(())
}

fn st(l: &mut Lowering) -> Result<()> {
    let transfer = Transfer::read(l)?;
    let [a, b] = transfer.operands(l)?;
    let address = l.address(a, transfer.space)?;
    let elements = l.read_elements(b, transfer.lanes, transfer.ty, Fit::OrWider)?;
    check_parameter_bounds(l, &transfer, &address, a)?;
    transfer.ordering.around(l, |l| {
        for (extra, elements) in
            (0..).step_by(WIDEST_ACCESS as usize).zip(elements.chunks(transfer.lanes_per_access()))
        {
            let data = l.pack(elements, transfer.ty.bytes());
            match &address.region {
                Region::Memory(space) => {
                    let [base, uniform, offset] = address.sources(extra);
                    l.effect::<0>(Op::Store(transfer.access(*space)), &[base, uniform, offset, data]);
                }
                Region::Registers(regs) => {
                    store_parameter(l, regs, address.offset as u32 + extra, transfer.bytes(), data)
                }
                Region::ConstantBank(_) => {
                    return Err(Error::new(a.span, "constants and a kernel's parameters are read-only"));
                }
            }
        }
        Ok(())
    })
}

fn store_parameter(l: &mut Lowering, regs: &[Reg], offset: u32, bytes: u32, data: Value) {
    let regs = &regs[offset as usize / 4..];
    let data = if bytes < 4 { l.insert_bytes(Value::new([regs[0]]), data, offset % 4, bytes) } else { data };
    l.store_words(regs, data.words());
}

fn prefetch(l: &mut Lowering) -> Result<()> {
    let (space, [a]) = (l.space(), l.operands()?);
    if l.has("tensormap") {
        let map = super::copy::generic_address(l, a, space)?;
        l.effect::<0>(Op::Async(isa::AsyncOp::FetchMap), &[map]);
        return Ok(());
    }
    l.required(&[("L1", ()), ("L2", ()), ("L2::evict_last", ()), ("L2::evict_normal", ())])?;
    let address = l.address(a, space)?;
    if let Region::Memory(isa::Space::Global | isa::Space::Generic) = address.region {
        l.effect::<0>(Op::Prefetch, &address.sources(0));
    }
    Ok(())
}

fn membar(l: &mut Lowering) -> Result<()> {
    if super::mbarrier::special_fence(l)? {
        return Ok(());
    }
    let scope = l.required(&[("cta", Scope::Cta), ("gl", Scope::Gpu), ("sys", Scope::Sys)])?;
    let [] = l.operands()?;
    l.effect::<0>(Op::Fence(scope), &[]);
    Ok(())
}

fn fence(l: &mut Lowering) -> Result<()> {
    if super::mbarrier::special_fence(l)? {
        return Ok(());
    }
    l.ignore(&["sc", "acq_rel", "acquire", "release"]);
    let scope = l.required(&SCOPES)?;
    let [] = l.operands()?;
    l.effect::<0>(Op::Fence(scope), &[]);
    Ok(())
}

/// L2's eviction policies are not modelled, so every policy is the same opaque zero.
fn createpolicy(l: &mut Lowering) -> Result<()> {
    l.ignore(&["range", "fractional", "cvt"]);
    l.ignore(&["global", "L2"]);
    l.ignore(&["L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"]);
    l.ignore(&["L2::evict_first", "L2::evict_unchanged"]);
    let ty = l.ty(&[&[B64]])?;
    let d = l.instruction.operands.first().ok_or_else(|| l.error("needs a destination"))?;
    l.write(d, ty, ZERO)
}

/// Advice to L2 about a range of addresses, which it may ignore.
fn advise(l: &mut Lowering) -> Result<()> {
    let space = l.space();
    l.required(&[("L2", ()), ("L2::evict_normal", ())])?;
    let [a, size] = l.operands()?;
    l.address(a, space)?;
    l.read_constant(size, 128)?;
    l.effect::<0>(Op::Nop, &[]);
    Ok(())
}
