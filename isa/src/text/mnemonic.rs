//! The mnemonics of the instructions that are not [`Compute`].
//!
//! Parsing is derived from printing: every such operation is printed once into a table.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::LazyLock;

use strum::VariantArray;

use super::near_miss;
use crate::compute::Opcode;
use crate::{
    Access, Atomic, AtomicOp, AtomicType, BarrierMode, BranchKind, CacheHint, Compute, Op, Scope, Service,
    Space, TextureRead, Width,
};

/// The constant banks that the hardware has.
const BANKS: u8 = 18;

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unless = |is_default: bool, word: &dyn fmt::Display| {
            if is_default { String::new() } else { format!(".{word}") }
        };
        let space = |space: Space| unless(space == Space::Generic, &space);
        let access = |access: Access| {
            let strong = access.strong.map(|scope| format!(".{scope}")).unwrap_or_default();
            let hint = unless(access.hint == CacheHint::Normal, &access.hint);
            format!("{}{strong}{hint}.{}", space(access.space), access.width)
        };
        let branch = |kind: BranchKind| match kind {
            BranchKind::Jump => "bra",
            BranchKind::Call => "call",
            BranchKind::Return => "ret",
            BranchKind::Together => "bra.together",
        };
        f.pad(&match *self {
            Self::Compute(compute) => compute.to_string(),
            Self::Matrix(op) => op.to_string(),
            Self::ReadSpecial(register) => format!("mov.b{}", 32 * register.words()),
            Self::Load(load) => format!("ld{}", access(load)),
            Self::LoadConstant { bank, width } => format!("ld.const{bank}.{width}"),
            Self::Store(store) => format!("st{}", access(store)),
            Self::Atomic(Atomic { space: place, op, ty, scope }) => {
                format!("atom{}{}.{op}.{ty}", space(place), unless(scope == Scope::Gpu, &scope))
            }
            Self::Texture(TextureRead { is_sampled, is_2d, channels }) => {
                let wanted = "rgba".chars().zip(0..).filter(|(_, bit)| channels >> bit & 1 != 0);
                let (wanted, stem): (String, _) =
                    (wanted.map(|(letter, _)| letter).collect(), if is_sampled { "tex" } else { "tld" });
                format!("{stem}.{}d.{wanted}", 1 + u8::from(is_2d))
            }
            Self::Prefetch => "prefetch".into(),
            Self::Fence(scope) => format!("fence.{scope}"),
            Self::InvalidateL1 => "invalidate.l1".into(),
            Self::Async(op) => op.to_string(),
            Self::Branch(kind) => branch(kind).into(),
            Self::BranchIndirect(kind) => format!("{}.indirect", branch(kind)),
            Self::BranchIfDiverged => "bra.diverged".into(),
            Self::Exit => "exit".into(),
            Self::ConvergeSetup => "converge.setup".into(),
            Self::Converge => "converge".into(),
            Self::ConvergeBreak => "converge.break".into(),
            Self::ConvergeSave => "converge.save".into(),
            Self::ConvergeRestore => "converge.restore".into(),
            Self::Yield => "yield".into(),
            Self::WarpSync => "bar.warp.sync".into(),
            Self::WarpSyncExclusive => "bar.warp.exclusive".into(),
            Self::Barrier(mode) => format!("bar.{mode}"),
            Self::BarrierResult => "bar.result".into(),
            Self::ClusterBarrier(step) => format!("bar.cluster.{step}"),
            Self::ResizeRegisters(resize) => format!("setmaxnreg.{resize}"),
            Self::Sleep => "nanosleep".into(),
            Self::Trap => "trap".into(),
            Self::Nop => "nop".into(),
            Self::Service(service) => format!("service.{service}"),
        })
    }
}

/// Every operation but the compute instructions and the reads of special registers.
pub(super) fn operations() -> Vec<Op> {
    use Op::*;
    let mut all = vec![Prefetch, InvalidateL1, BranchIfDiverged, Exit, Yield, WarpSync, BarrierResult, Sleep];
    all.extend([
        ConvergeSetup,
        Converge,
        ConvergeBreak,
        ConvergeSave,
        ConvergeRestore,
        Trap,
        Nop,
        WarpSyncExclusive,
    ]);
    all.extend(TextureRead::all().map(Texture));
    all.extend(crate::AsyncOp::all().into_iter().map(Async));
    all.extend(Scope::VARIANTS.iter().copied().map(Fence));
    all.extend(BranchKind::VARIANTS.iter().copied().map(Branch));
    all.extend([BranchKind::Jump, BranchKind::Call, BranchKind::Return].map(BranchIndirect));
    all.extend(BarrierMode::VARIANTS.iter().copied().map(Barrier));
    all.extend(crate::ClusterStep::VARIANTS.iter().copied().map(ClusterBarrier));
    all.extend(crate::Resize::VARIANTS.iter().copied().map(ResizeRegisters));
    all.extend(self::Service::VARIANTS.iter().copied().map(Op::Service));
    all.extend(
        Width::VARIANTS.iter().flat_map(|&width| (0..BANKS).map(move |bank| LoadConstant { bank, width })),
    );
    for &space in Space::VARIANTS {
        all.extend(accesses(space).flat_map(|access| [Load(access), Store(access)]));
        all.extend(atomics(space).map(Op::Atomic));
    }
    all
}

fn pairs<A: Copy, B: Copy>(first: &'static [A], second: &'static [B]) -> impl Iterator<Item = (A, B)> {
    first.iter().flat_map(move |&a| second.iter().map(move |&b| (a, b)))
}

fn accesses(space: Space) -> impl Iterator<Item = Access> {
    pairs(Width::VARIANTS, CacheHint::VARIANTS).flat_map(move |(width, hint)| {
        let strengths = Scope::VARIANTS.iter().copied().map(Some).chain([None]);
        strengths.map(move |strong| Access { space, width, strong, hint })
    })
}

fn atomics(space: Space) -> impl Iterator<Item = Atomic> {
    pairs(AtomicOp::VARIANTS, AtomicType::VARIANTS)
        .flat_map(move |(op, ty)| Scope::VARIANTS.iter().map(move |&scope| Atomic { space, op, ty, scope }))
}

/// A mnemonic with PTX's synonyms replaced and its modifiers in a fixed order.
fn normalised(mnemonic: &str) -> String {
    let mut words = mnemonic.split('.');
    let stem = words.next().unwrap_or_default();
    let synonym = |word| match (stem, word) {
        (_, "generic") | ("atom", "gpu") => None,
        ("atom", "b16") | ("ld" | "st", "b16" | "f16" | "bf16") => Some("u16"),
        ("atom", "b32") => Some("u32"),
        ("atom", "b64") => Some("u64"),
        ("ld" | "st", "b8") => Some("u8"),
        ("ld" | "st", "u32" | "s32" | "f32") => Some("b32"),
        ("ld" | "st", "u64" | "s64" | "f64") => Some("b64"),
        ("ld" | "st", "volatile") => Some("sys"),
        ("ld", "nc") => Some("read_only"),
        ("ld", "const") => Some("const3"),
        ("ld", "param") => Some("const0"),
        _ => Some(word),
    };
    let mut modifiers: Vec<_> = words.filter_map(synonym).collect();
    modifiers.sort_unstable();
    format!("{stem}.{}", modifiers.join("."))
}

static OPERATIONS: LazyLock<HashMap<String, Op>> =
    LazyLock::new(|| operations().into_iter().map(|op| (normalised(&op.to_string()), op)).collect());

pub(super) fn read(mnemonic: &str) -> Option<Op> {
    OPERATIONS
        .get(&normalised(mnemonic))
        .copied()
        .or_else(|| mnemonic.parse::<Compute>().ok().map(Op::Compute))
        .or_else(|| crate::MatrixOp::parse(mnemonic).map(Op::Matrix))
}

/// What an unknown mnemonic may have been meant as.
pub(super) fn suggest(mnemonic: &str) -> Option<String> {
    let stem = mnemonic.split('.').next().unwrap_or_default();
    let forms = Opcode::VARIANTS.iter().filter(|opcode| opcode.stem() == stem);
    let forms = forms.map(|opcode| format!("`{}`", opcode.syntax()));
    let forms: Vec<_> = forms.chain(crate::MatrixOp::forms(stem).map(str::to_owned)).collect();
    if !forms.is_empty() {
        return Some(format!("its forms are {}", forms.join(", ")));
    }
    let others: Vec<_> = OPERATIONS.values().map(Op::to_string).collect();
    let other_stems = others.iter().filter_map(|other| other.split('.').next());
    let stems: BTreeSet<_> = other_stems.chain(Opcode::VARIANTS.iter().map(|opcode| opcode.stem())).collect();
    if stems.contains(stem) { near_miss(mnemonic, &others) } else { near_miss(stem, stems) }
}
