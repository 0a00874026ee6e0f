//! Moves between registers, and addresses as data.

use isa::abi;
use isa::compute::{Combine, Comparison, Opcode};

use super::{BITS, FLOATS, INTEGERS, Rules};
use crate::diagnostic::Result;
use crate::lower::address::Region;
use crate::lower::function::Lowering;
use crate::lower::operand::Fit;
use crate::lower::scope::Symbol;
use crate::lower::value::{Value, immediate, wide};
use crate::ptx::Type::{self, *};
use crate::ptx::ast::{Operand, OperandKind};
use crate::ptx::{Class, Space};

pub(super) const RULES: Rules = &[("mov", mov), ("cvta", cvta), ("isspacep", isspacep)];

fn mov(l: &mut Lowering) -> Result<()> {
    let lanes = l.choice(&[("v2", 2), ("v4", 4)]);
    let ty = l.ty(&[&[Pred, B128], BITS, INTEGERS, FLOATS])?;
    let [d, a] = l.operands()?;
    if let Some(lanes) = lanes {
        let values = l.read_elements(a, lanes, ty, Fit::Exact)?;
        return write_elements(l, d, ty, &values);
    }
    if let Some(part) = part_type(l, d, ty)? {
        let whole = l.read(a, ty)?;
        let parts: Vec<_> =
            (0..ty.bytes() / part.bytes()).map(|index| l.unpack(whole, index, part.bytes())).collect();
        return write_elements(l, d, part, &parts);
    }
    let value = if let Some(part) = part_type(l, a, ty)? {
        let parts = l.read_elements(a, (ty.bytes() / part.bytes()) as usize, part, Fit::Exact)?;
        l.pack(&parts, part.bytes())
    } else if ty.bits() >= 32
        && !ty.is_float()
        && let Some(address) = address_of(l, a)?
    {
        address
    } else {
        l.read(a, ty)?
    };
    if let (OperandKind::Name(name), Some(constant)) = (&d.kind, l.known(value))
        && l.survey.is_written_once(name)
    {
        let reg = l.register(d)?.regs[0];
        l.constants.insert(reg, constant);
    }
    l.write(d, ty, value)
}

/// If `operand` is a vector that a `ty` is packed from or unpacked into, the type of its elements.
fn part_type<'s>(l: &mut Lowering<'_, 's>, operand: &Operand<'s>, ty: Type) -> Result<Option<Type>> {
    let count = match &operand.kind {
        OperandKind::Vector(elements) if elements.len() != 1 => elements.len(),
        OperandKind::Name(name) if let Some(Symbol::Register { lanes: lanes @ 2.., .. }) = l.find(name) => {
            lanes as usize
        }
        _ => return Ok(None),
    };
    let part =
        [B8, B16, B32, B64].into_iter().find(|part| part.bits() as usize * count == ty.bits() as usize);
    let part = part.filter(|_| ty.class() == Class::Bits);
    part.map(Some).ok_or_else(|| l.expected(operand, &format!("a `{ty}` register")))
}

fn write_elements<'s>(
    l: &mut Lowering<'_, 's>,
    operand: &Operand<'s>,
    ty: Type,
    values: &[Value],
) -> Result<()> {
    // The sources may be among the destinations, as in a swap.
    let values: Vec<_> = values.iter().map(|&value| l.variable(value)).collect();
    for (place, value) in l.places(operand, values.len(), ty, Fit::Exact)?.iter().zip(values) {
        l.store_words(&place.regs, value.words());
    }
    Ok(())
}

/// The address of the variable that `operand` names, if it names one.
fn address_of<'s>(l: &mut Lowering<'_, 's>, operand: &Operand<'s>) -> Result<Option<Value>> {
    l.variable_address(operand)?.map(|(_, address)| l.address_value(&address, operand.span)).transpose()
}

/// The generic address of address 0 in a state space.
fn window(l: &Lowering, space: Space) -> Value {
    // Kernel parameters are the only ones with a window.
    let region =
        if space == Space::Param { Region::ConstantBank(abi::LAUNCH_BANK) } else { l.region(Some(space)) };
    match region {
        Region::Memory(isa::Space::Shared) => wide(abi::SHARED_WINDOW),
        Region::Memory(isa::Space::Local) => wide(abi::LOCAL_WINDOW),
        Region::ConstantBank(abi::LAUNCH_BANK) => {
            Value::constant(abi::LAUNCH_BANK, abi::LAUNCH_BANK_ADDRESS, 2)
        }
        Region::ConstantBank(_) => Value::constant(abi::LAUNCH_BANK, abi::USER_BANK_ADDRESS, 2),
        _ => wide(0),
    }
}

fn required_space(l: &mut Lowering) -> Result<Space> {
    l.space().ok_or_else(|| l.error("is missing a modifier: expected a state space such as `.global`"))
}

fn cvta(l: &mut Lowering) -> Result<()> {
    let (from_generic, space, ty) = (l.has("to"), required_space(l)?, l.ty(&[&[U64]])?);
    let [d, a] = l.operands()?;
    let address = match l.variable_address(a)? {
        Some((variable, address)) => {
            l.check_space(variable, Some(space), a.span)?;
            l.address_value(&address, a.span)?
        }
        None => l.read(a, ty)?,
    };
    let window = window(l, space);
    let shift = |l: &mut Lowering, a, b| if from_generic { l.subtract(a, b) } else { l.add(a, b) };
    let result = match space {
        Space::Global => address,
        Space::Shared if !from_generic && l.has_modifier("shared::cluster") => {
            Value::pair(address.low(), super::cluster::cluster_window())
        }
        // These windows start at a multiple of 2³².
        Space::Shared | Space::Local => Value::pair(address.low(), shift(l, address.high(), window.high())),
        _ => shift(l, address, window),
    };
    l.write(d, ty, result)
}

fn isspacep(l: &mut Lowering) -> Result<()> {
    let space = required_space(l)?;
    let (d, [address]) = l.form([U64])?;
    let in_bank = |l: &mut Lowering, space, comparison, other| {
        let window = window(l, space);
        let offset = l.subtract(address, window);
        let [outcome] = l.compare_and_combine([offset, wide(abi::BANK_BYTES.into())], comparison, U64, other);
        outcome
    };
    let outcome = match space {
        Space::Shared if l.has_modifier("shared::cluster") => l.op(Opcode::IsClusterShared, &[address]),
        Space::Shared => l.op(Opcode::IsShared, &[address]),
        Space::Local => l.op(Opcode::IsLocal, &[address]),
        // The constant window lies inside the global one.
        Space::Global => {
            let is_global = l.op(Opcode::IsGlobal, &[address]);
            in_bank(l, Space::Const, Comparison::Ge, (Combine::And, is_global))
        }
        _ => in_bank(l, space, Comparison::Lt, (Combine::And, immediate(1))),
    };
    l.write(d, Pred, outcome)
}
