//! Clusters and `setmaxnreg`.
//!
//! As on the card, a shared address holds a block's rank in its top byte, and only a generic access looks at that.

use isa::{ClusterStep, Op, Resize, Scope, SpecialRegister, abi};

use super::Rules;
use crate::diagnostic::Result;
use crate::lower::address::{Address, Region};
use crate::lower::function::Lowering;
use crate::lower::value::{Value, ZERO, immediate};
use crate::ptx::Type::{self, *};
use crate::ptx::ast::Operand;

pub(super) const RULES: Rules = &[("mapa", mapa), ("getctarank", getctarank), ("setmaxnreg", setmaxnreg)];

/// The high word of a generic address that may point into another block. The compiler cannot see that it is the
/// shared window's, and so does not turn an access through it into one of the block's own.
pub(super) fn cluster_window() -> Value {
    Value::constant(abi::LAUNCH_BANK, abi::SHARED_WINDOW_BASE + 4, 1)
}

impl Lowering<'_, '_> {
    /// What the addresses of the block's shared variables count from.
    pub(in crate::lower) fn own_shared_base(&mut self) -> Value {
        if !self.layout.kernel.is_cluster_aware {
            return ZERO;
        }
        let [rank] = self.emit(Op::ReadSpecial(SpecialRegister::ClusterCtarank), &[]).0;
        self.shift_left(rank, immediate(abi::RANK_SHIFT))
    }

    pub(in crate::lower) fn has_modifier(&self, modifier: &str) -> bool {
        self.instruction.modifiers.iter().any(|word| word.text == modifier)
    }

    /// Makes the address of a `.shared::cluster` load, store or atomic generic.
    pub(in crate::lower) fn reaching_cluster(&self, address: Address) -> Address {
        let is_access = matches!(self.instruction.opcode.text, "ld" | "st" | "atom" | "red");
        if !is_access || !self.has_modifier("shared::cluster") || self.has_modifier("async") {
            return address;
        }
        let base = Value::pair(address.base.low(), cluster_window());
        Address { region: Region::Memory(isa::Space::Generic), base, ..address }
    }
}

/// A shared or generic address: in a register, or a variable's.
fn address<'s>(l: &mut Lowering<'_, 's>, operand: &Operand<'s>, ty: Type) -> Result<Value> {
    match l.variable_address(operand)? {
        Some((variable, address)) => {
            l.check_space(variable, Some(crate::ptx::Space::Shared), operand.span)?;
            Ok(l.address_value(&address, operand.span)?.resized(ty.words()))
        }
        None => l.read(operand, ty),
    }
}

fn mapa(l: &mut Lowering) -> Result<()> {
    let (is_shared, ty) = (l.has("shared::cluster"), l.ty(&[&[U32, U64]])?);
    let [d, a, b] = l.operands()?;
    let (address, rank) = (address(l, a, ty)?, l.read(b, U32)?);
    let low = l.insert_bytes(address.low(), rank, abi::RANK_SHIFT / 8, 1);
    l.write(
        d,
        ty,
        if ty == U64 { Value::pair(low, if is_shared { ZERO } else { cluster_window() }) } else { low },
    )
}

fn getctarank(l: &mut Lowering) -> Result<()> {
    l.ignore(&["shared::cluster"]);
    let ty = l.ty(&[&[U32, U64]])?;
    let [d, a] = l.operands()?;
    let address = address(l, a, ty)?;
    let rank = l.shift_right(address.low(), immediate(abi::RANK_SHIFT), U32);
    l.write(d, U32, rank)
}

/// `barrier.cluster`. The card has no fence for a cluster, and takes the GPU's.
pub(super) fn barrier(l: &mut Lowering) -> Result<()> {
    let step = l.required(&[("arrive", ClusterStep::Arrive), ("wait", ClusterStep::Wait)])?;
    l.ignore(&["aligned"]);
    let [] = l.operands()?;
    if step == ClusterStep::Arrive && l.choice(&[("release", true), ("relaxed", false)]).unwrap_or(true) {
        l.effect::<0>(Op::Fence(Scope::Gpu), &[]);
    }
    l.effect::<0>(Op::ClusterBarrier(step), &[]);
    if step == ClusterStep::Wait {
        l.ignore(&["acquire"]);
        l.effect::<0>(Op::InvalidateL1, &[]);
    }
    Ok(())
}

fn setmaxnreg(l: &mut Lowering) -> Result<()> {
    let resize = l.required(&[("inc", Resize::Increase), ("dec", Resize::Decrease)])?;
    l.required(&[("sync", ())])?;
    l.required(&[("aligned", ())])?;
    l.ty(&[&[U32]])?;
    let [operand] = l.operands()?;
    let count = l.read_constant(operand, 256).ok().filter(|&count| count >= 24 && count.is_multiple_of(8));
    let count = count.ok_or_else(|| l.expected(operand, "a multiple of 8 from 24 to 256"))?;
    if l.layout.kernel.may_resize {
        l.effect::<0>(Op::ResizeRegisters(resize), &[immediate(count)]);
    }
    Ok(())
}
