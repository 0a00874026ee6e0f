//! Starts every register of the source as `%unset`, so that a checker can follow a value that was never set.
//!
//! Dead-code elimination then removes that start from each register that is set on every way to its readers.

use isa::compute::{Comparison, Opcode as Arithmetic};
use isa::{Compute, Op, Origin, RegisterFile, SpecialRegister};
use smallvec::smallvec;

use super::ir::{Function, Instruction, Reg, Word};

/// The function must not be in SSA form yet.
pub(super) fn mark(function: &mut Function) {
    let named = function.names.iter().flat_map(|name| &name.words).filter_map(|word| word.reg());
    let named: Vec<_> = named.filter(|reg| !function[Function::ENTRY].parameters.contains(reg)).collect();
    let origin = Origin::default();
    let unset =
        |reg: Reg| Instruction::new(Op::ReadSpecial(SpecialRegister::Unset), [smallvec![reg]], [], origin);
    let mut code = Vec::new();
    for reg in named {
        if function.files[reg.index()] == RegisterFile::Predicate {
            let word = function.new_reg(RegisterFile::General);
            let test = Op::Compute(Compute::new(Arithmetic::SetPredicate).comparison(Comparison::Ne));
            let sources = [word.into(), Word::ZERO.into(), Word::TRUE.into()];
            code.extend([
                unset(word),
                Instruction::new(test, [smallvec![reg], smallvec![]], sources, origin),
            ]);
        } else {
            code.push(unset(reg));
        }
    }
    function[Function::ENTRY].instructions.splice(..0, code);
}
