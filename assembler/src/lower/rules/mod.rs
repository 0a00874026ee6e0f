//! The meaning of each PTX instruction, a file to a family.
//!
//! A rule takes the instruction's modifiers, reads its operands, emits machine instructions and
//! writes the result. The helpers that it uses do the checking, so a rule reads like the manual.
//! Where the machine has the very instruction, the rule is one call of [`direct`].

mod atomic;
mod bits;
mod cluster;
mod compare;
mod control;
mod convert;
mod copy;
mod divide;
mod float;
mod integer;
mod matrix;
mod mbarrier;
mod memory;
mod movement;
mod special_function;
mod stack;
mod tensor_map;
mod texture;
mod video;
mod warp;

use std::sync::LazyLock;

use isa::Compute;
use isa::compute::Type as Machine;
use rustc_hash::FxHashMap;

use super::function::Lowering;
use crate::diagnostic::{Error, Result, quoted};
use crate::ptx::Type::{self, *};

pub(super) type Rule = fn(&mut Lowering<'_, '_>) -> Result<()>;
type Rules = &'static [(&'static str, Rule)];

const FAMILIES: &[Rules] = &[
    atomic::RULES,
    bits::RULES,
    cluster::RULES,
    compare::RULES,
    control::RULES,
    convert::RULES,
    copy::RULES,
    divide::RULES,
    integer::RULES,
    matrix::RULES,
    mbarrier::RULES,
    memory::RULES,
    movement::RULES,
    stack::RULES,
    tensor_map::RULES,
    texture::RULES,
    video::RULES,
    warp::RULES,
];

/// Where an opcode is in both lists, these are for when it has a floating-point type.
const FLOAT_FAMILIES: [Rules; 2] = [float::RULES, special_function::RULES];

/// The rest of the manual, by what the instructions are for.
const NOT_IMPLEMENTED: &[(&str, &[&str])] = &[
    ("gathers from textures and queries about them", &["tld4", "txq", "istypep"]),
    ("surfaces", &["suld", "sust", "sured", "suq"]),
    ("Blackwell's tensor cores", &["tcgen05"]),
    ("the cancelling of clusters", &["clusterlaunchcontrol"]),
    ("accesses to several GPUs", &["multimem"]),
];

/// Modifiers that put a known opcode among those.
const MODIFIERS_NOT_IMPLEMENTED: &[(&str, &str, &str)] = &[
    ("tex", "3d", "3D textures"),
    ("tex", "a1d", "layered textures"),
    ("tex", "a2d", "layered textures"),
    ("tex", "cube", "cubemaps"),
    ("tex", "acube", "cubemaps"),
    ("tex", "grad", "mipmaps"),
];

const INTEGERS: &[Type] = &[U16, U32, U64, S16, S32, S64];
const BYTES: &[Type] = &[U8, S8];
const BITS: &[Type] = &[B16, B32, B64];
const FLOATS: &[Type] = &[F32, F64];
const HALVES: &[Type] = &[F16, F16x2, Bf16, Bf16x2];

fn table(families: &[Rules]) -> FxHashMap<&'static str, Rule> {
    let mut table = FxHashMap::default();
    for &(mnemonic, rule) in families.iter().copied().flatten() {
        assert!(table.insert(mnemonic, rule).is_none(), "`{mnemonic}` has two rules");
    }
    table
}

/// The rule for the current instruction.
pub(super) fn find(l: &Lowering<'_, '_>) -> Result<Rule> {
    static GENERAL: LazyLock<FxHashMap<&str, Rule>> = LazyLock::new(|| table(FAMILIES));
    static FLOAT: LazyLock<FxHashMap<&str, Rule>> = LazyLock::new(|| table(&FLOAT_FAMILIES));

    let (opcode, modifiers) = (l.instruction.opcode, &l.instruction.modifiers);
    let lacking = |feature: &str| l.error(&format!("is not implemented: warpsim does not model {feature}"));
    for &(name, modifier, feature) in MODIFIERS_NOT_IMPLEMENTED {
        if name == opcode.text && modifiers.iter().any(|word| word.text == modifier) {
            return Err(lacking(feature));
        }
    }
    if matches!(opcode.text, "st" | "red") && modifiers.iter().any(|word| word.text == "async") {
        return Ok(copy::send);
    }
    let is_float = || modifiers.iter().any(|word| word.text.parse().is_ok_and(Type::is_float));
    match (GENERAL.get(opcode.text), FLOAT.get(opcode.text)) {
        (Some(_), Some(&rule)) if is_float() => return Ok(rule),
        (Some(&rule), _) | (None, Some(&rule)) => return Ok(rule),
        (None, None) => {}
    }
    if let Some((feature, _)) = NOT_IMPLEMENTED.iter().find(|(_, names)| names.contains(&opcode.text)) {
        return Err(lacking(feature));
    }
    let error = Error::new(opcode.span, format!("unknown instruction {}", quoted(opcode.text)));
    Err(error.suggesting(opcode.text, GENERAL.keys().chain(FLOAT.keys())))
}

/// The whole rule for an instruction that is one of the machine's, whose operands all have its type. That is one of
/// `types`, and the machine's instruction is told which if there is a choice.
fn direct(l: &mut Lowering, compute: impl Into<Compute>, types: &[Type]) -> Result<()> {
    let (compute, ty) = (compute.into(), l.ty(&[types])?);
    let compute = if types.len() > 1 { compute.ty(machine(ty)) } else { compute };
    let operands = l.operand_list(1 + compute.shape().sources.len())?;
    let sources = operands[1..].iter().map(|operand| l.read(operand, ty)).collect::<Result<Vec<_>>>()?;
    let result = l.op(compute, &sources);
    l.write(&operands[0], ty, result)
}

/// The machine's name for a type. Untyped bits count as unsigned.
fn machine(ty: Type) -> Machine {
    match ty {
        U8 | B8 => Machine::U8,
        U16 | B16 => Machine::U16,
        U32 | B32 | Pred => Machine::U32,
        U64 | B64 | B128 | Texref | Samplerref | Surfref => Machine::U64,
        S8 => Machine::S8,
        S16 => Machine::S16,
        S32 => Machine::S32,
        S64 => Machine::S64,
        U16x2 => Machine::U16x2,
        S16x2 => Machine::S16x2,
        F16 => Machine::F16,
        F16x2 => Machine::F16x2,
        Bf16 => Machine::Bf16,
        Bf16x2 => Machine::Bf16x2,
        Tf32 => Machine::Tf32,
        F32 => Machine::F32,
        F64 => Machine::F64,
        E4m3x2 => Machine::E4m3x2,
        E5m2x2 => Machine::E5m2x2,
    }
}

/// The pair that holds a 16-bit type. The machine works on pairs, and a lone value is the low half of one.
fn paired(ty: Type) -> Machine {
    machine(match ty {
        F16 => F16x2,
        Bf16 => Bf16x2,
        U16 => U16x2,
        S16 => S16x2,
        _ => ty,
    })
}
