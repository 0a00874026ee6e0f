//! Allocations on the stack whose size is known only at run time.
//!
//! They grow upwards in an area above the initial stack pointer, while frames grow down from it. So frames keep
//! their fixed offsets, and an overflow of either faults. The area's first word holds where the next one goes.

use isa::{Op, abi};

use super::Rules;
use crate::diagnostic::{Error, Result};
use crate::lower::function::{Lowering, STACK_WORD};
use crate::lower::value::{Value, ZERO, immediate, wide};
use crate::ptx::Type::{self, U32, U64};

pub(super) const RULES: Rules = &[("alloca", alloca), ("stacksave", save), ("stackrestore", restore)];

const TYPES: &[&[Type]] = &[&[U32, U64]];
/// PTX's default, and its limit.
const ALIGNMENT: u32 = 8;
const MAX_ALIGNMENT: u32 = 1 << 23;

fn area() -> Value {
    Value::constant(abi::LAUNCH_BANK, abi::STACK_POINTER, 1)
}

impl Lowering<'_, '_> {
    /// A kernel empties the area, and a function that allocates notes how full it is.
    pub(in crate::lower) fn enter_alloca_area(&mut self) {
        if self.function.is_kernel && self.layout.kernel.alloca_area {
            let first = self.add(area(), immediate(4));
            self.set_next_allocation(first);
        } else if self.survey.allocates {
            self.alloca_mark = Some(self.next_allocation());
        }
    }

    /// Frees what a function allocated, as it returns.
    pub(in crate::lower) fn leave_alloca_area(&mut self) {
        self.alloca_mark.into_iter().for_each(|mark| self.set_next_allocation(mark));
    }

    fn next_allocation(&mut self) -> Value {
        self.emit::<1>(Op::Load(STACK_WORD), &[area(), ZERO, wide(0)]).0[0]
    }

    fn set_next_allocation(&mut self, address: Value) {
        self.effect::<0>(Op::Store(STACK_WORD), &[area(), ZERO, wide(0), address]);
    }
}

fn alloca(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(TYPES)?;
    let ([d, size], alignment) = l.operands_and(l.instruction.operands.len() > 2)?;
    let mut align = ALIGNMENT;
    if let Some(operand) = alignment {
        align = l.read_constant(operand, MAX_ALIGNMENT)?.max(1);
        if !align.is_power_of_two() {
            return Err(Error::new(operand.span, "an alignment must be a power of two"));
        }
    }
    let (size, next) = (l.read(size, ty)?.low(), l.next_allocation());
    let padded = l.add(next, immediate(align - 1));
    let start = l.mask(padded, !(align - 1));
    let end = l.add(start, size);
    l.set_next_allocation(end);
    l.write(d, ty, start)
}

fn save(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(TYPES)?;
    let [d] = l.operands()?;
    let next = l.next_allocation();
    l.write(d, ty, next)
}

fn restore(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(TYPES)?;
    let [a] = l.operands()?;
    let next = l.read(a, ty)?.low();
    l.set_next_allocation(next);
    Ok(())
}
