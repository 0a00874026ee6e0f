//! Addresses: of variables, and in `[...]` operands.

use std::rc::Rc;

use isa::abi;

use super::function::Lowering;
use super::scope::Symbol;
use super::value::{Value, ZERO, immediate, wide};
use crate::builtin::ir::{Opcode, Reg};
use crate::diagnostic::{Error, Result, quoted};
use crate::ptx::ast::{Operand, OperandKind, Variable};
use crate::ptx::{Space, Type};
use crate::source::Span;

/// Where an access goes, once parameters have been given their real homes.
#[derive(Clone)]
pub(super) enum Region {
    Memory(isa::Space),
    ConstantBank(u8),
    /// A parameter that is held in these registers.
    Registers(Rc<[Reg]>),
}

#[derive(Clone)]
pub(super) struct Address {
    pub(super) region: Region,
    pub(super) base: Value,
    pub(super) offset: i64,
    /// If it is a constant offset into a named variable, the bytes from there to the variable's end.
    pub(super) room: Option<u64>,
}

impl Address {
    /// The three sources that make a machine address, `extra` bytes further on.
    pub(super) fn sources(&self, extra: u32) -> [Value; 3] {
        let words = if let Region::Memory(space) = self.region { space.address_words() } else { 1 };
        let base = self.base.resized(words.into());
        [base, ZERO, wide(self.offset.wrapping_add(extra.into()) as u64)]
    }
}

impl<'a, 's> Lowering<'a, 's> {
    /// Takes the state space modifier. `None` is a generic address.
    pub(super) fn space(&mut self) -> Option<Space> {
        self.choice(&[
            ("global", Space::Global),
            ("shared", Space::Shared),
            ("param", Space::Param),
            ("local", Space::Local),
            ("const", Space::Const),
            ("shared::cta", Space::Shared),
            ("shared::cluster", Space::Shared),
            ("param::entry", Space::Param),
            ("param::func", Space::Param),
        ])
    }

    /// What an address in a register points into.
    pub(super) fn region(&self, space: Option<Space>) -> Region {
        let names_entry =
            || self.instruction.modifiers.iter().any(|modifier| modifier.text == "param::entry");
        match space {
            None | Some(Space::Reg) => Region::Memory(isa::Space::Generic),
            Some(Space::Global) => Region::Memory(isa::Space::Global),
            Some(Space::Shared) => Region::Memory(isa::Space::Shared),
            Some(Space::Const) => Region::ConstantBank(abi::USER_BANK),
            Some(Space::Param) if self.function.is_kernel || names_entry() => {
                Region::ConstantBank(abi::LAUNCH_BANK)
            }
            Some(Space::Local | Space::Param) => Region::Memory(isa::Space::Local),
        }
    }

    /// The operand of a load, a store or an atomic in `space`.
    pub(super) fn address(&mut self, operand: &Operand<'s>, space: Option<Space>) -> Result<Address> {
        let inner = match &operand.kind {
            OperandKind::Address(parts) if parts.len() == 1 => &parts[0],
            OperandKind::Element(..) => operand,
            _ => return Err(self.expected(operand, "an address in square brackets")),
        };
        self.address_within(inner, space)
    }

    /// Likewise, given what is between the brackets.
    pub(super) fn address_within(&mut self, inner: &Operand<'s>, space: Option<Space>) -> Result<Address> {
        if let Some((variable, address)) = self.variable_address(inner)? {
            self.check_space(variable, space, inner.span)?;
            return Ok(self.reaching_cluster(address));
        }
        let (base, offset) = match inner.kind {
            OperandKind::Constant(constant) if let Some(offset) = constant.integer() => (ZERO, offset),
            OperandKind::Name(_) => (self.pointer(inner, space)?, 0),
            OperandKind::Offset(name, offset) => {
                (self.pointer(&Operand { kind: OperandKind::Name(name), span: inner.span }, space)?, offset)
            }
            _ => return Err(self.expected(inner, "a register or a variable, with an optional offset")),
        };
        Ok(self.reaching_cluster(Address { region: self.region(space), base, offset, room: None }))
    }

    pub(super) fn check_space(
        &self,
        variable: &Variable<'s>,
        space: Option<Space>,
        span: Span,
    ) -> Result<()> {
        let on_stack =
            variable.space == Space::Param && space == Some(Space::Local) && !self.function.is_kernel;
        match space {
            Some(space) if space != variable.space && !on_stack => {
                let name = quoted(variable.name.text);
                Err(Error::new(
                    span,
                    format!("state space mismatch: {name} is in `{}`, not `{space}`", variable.space),
                ))
            }
            _ => Ok(()),
        }
    }

    /// A register that holds an address. The small state spaces can do with 32 bits.
    fn pointer(&mut self, operand: &Operand<'s>, space: Option<Space>) -> Result<Value> {
        let is_short =
            !matches!(space, None | Some(Space::Global)) && self.register(operand)?.ty.bits() == 32;
        self.read(operand, if is_short { Type::U32 } else { Type::U64 })
    }

    /// The address that `name`, `name+4` or `name[i]` means, if `name` is a variable.
    pub(super) fn variable_address(
        &mut self,
        operand: &Operand<'s>,
    ) -> Result<Option<(&'a Variable<'s>, Address)>> {
        let (OperandKind::Name(name) | OperandKind::Offset(name, _) | OperandKind::Element(name, _)) =
            operand.kind
        else {
            return Ok(None);
        };
        let at = |region, offset: u32| Address { region, base: ZERO, offset: offset.into(), room: None };
        let (variable, mut address) = match self.find(name) {
            Some(Symbol::Parameter(variable, regs)) => (variable, at(Region::Registers(regs), 0)),
            Some(Symbol::KernelParameter(variable, offset)) => {
                (variable, at(Region::ConstantBank(abi::LAUNCH_BANK), offset))
            }
            Some(Symbol::Stack(variable, slot)) => {
                let base = self.builder.word();
                self.builder.emit(Opcode::SlotAddress(slot), &[&[base]], []);
                (variable, Address { base: Value::new([base]), ..at(Region::Memory(isa::Space::Local), 0) })
            }
            Some(Symbol::Static(variable)) => {
                let (base, offset) = self.layout.locate(variable, operand.span)?;
                let base = if variable.space == Space::Shared { self.own_shared_base() } else { base };
                (variable, Address { base, ..at(self.region(Some(variable.space)), offset) })
            }
            _ => return Ok(None),
        };
        let start = (address.base, address.offset);
        match &operand.kind {
            OperandKind::Offset(_, offset) => address.offset = address.offset.wrapping_add(*offset),
            OperandKind::Element(_, index) => self.index(&mut address, index, variable.element_bytes())?,
            _ => {}
        }
        let distance = address.offset.wrapping_sub(start.1) as u64;
        address.room = (address.base == start.0).then(|| variable.bytes().saturating_sub(distance));
        Ok(Some((variable, address)))
    }

    /// Moves `address` on by `index` elements: a constant, a register, or their sum.
    fn index(&mut self, address: &mut Address, index: &Operand<'s>, element_bytes: u32) -> Result<()> {
        let (register, constant) = match index.kind {
            OperandKind::Constant(constant) if let Some(constant) = constant.integer() => (None, constant),
            OperandKind::Name(name) => (Some(name), 0),
            OperandKind::Offset(name, constant) => (Some(name), constant),
            _ => return Err(self.expected(index, "an index")),
        };
        address.offset = address.offset.wrapping_add(constant.wrapping_mul(element_bytes.into()));
        if let Some(name) = register {
            let operand = Operand { kind: OperandKind::Name(name), span: index.span };
            let ty = if self.register(&operand)?.ty.bits() == 64 { Type::S64 } else { Type::S32 };
            let value = self.read(&operand, ty)?;
            let value = self.widen(value, ty, address.base.words().len());
            address.base = self.multiply_add(value, immediate(element_bytes), address.base);
        }
        Ok(())
    }

    /// An address within its own state space, as a 64-bit number.
    pub(super) fn address_value(&mut self, address: &Address, span: Span) -> Result<Value> {
        if let Region::Registers(_) = address.region {
            return Err(Error::new(span, "the address of a call's parameter cannot be taken"));
        }
        let offset = wide(address.offset as u64);
        Ok(match address.base {
            ZERO => offset,
            base if address.offset == 0 => base.resized(2),
            base => self.add(base.resized(2), offset),
        })
    }
}
