//! What ptxas adds to code that it compiles for a debugger, which is most of why such code is slow.
//!
//! Each parameter is loaded and then copied. Each access computes its address in full, and copies the descriptor of global memory into uniform registers.
//! A thread makes its writes visible before it ends. A device function follows the standard calling convention:
//! it saves and restores every register from [`FIRST_PRESERVED`] up that it uses.

use isa::compute::Opcode as Arithmetic;
use isa::{Access, Atomic, Op, RegisterFile, Scope, Space, Width};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::operands::{DESCRIPTOR, fill};
use crate::builtin::allocate::Allocation;
use crate::builtin::ir::{Destination, Function, Instruction, Reg, Source, Terminator, Word};

pub(crate) const FIRST_PRESERVED: u16 = 16;

fn needs_descriptor(instruction: &Instruction) -> bool {
    let Some(
        Op::Load(Access { space, .. }) | Op::Store(Access { space, .. }) | Op::Atomic(Atomic { space, .. }),
    ) = instruction.op()
    else {
        return false;
    };
    matches!(space, Space::Global | Space::Generic)
}

/// On SSA form, after the last removal of dead code.
pub(crate) fn spell_out(function: &mut Function) {
    write_directly(function);
    let is_used = function.instructions().any(needs_descriptor);
    let (descriptor, load) =
        fill(function, &DESCRIPTOR, RegisterFile::General, function[Function::ENTRY].origin);
    for id in function.block_ids() {
        let mut code = if id == Function::ENTRY && is_used { load.clone() } else { Vec::new() };
        for mut instruction in std::mem::take(&mut function[id].instructions) {
            if let Some((_, constant @ Word::Constant { .. })) = instruction.as_copy() {
                let (loaded, load) = fill(function, &[constant], RegisterFile::General, instruction.origin);
                code.extend(load);
                instruction.sources[0] = loaded[0].into();
            }
            if needs_descriptor(&instruction) {
                add_offset(function, &mut instruction, &mut code);
                for &word in &descriptor {
                    let copy = smallvec![function.new_reg(RegisterFile::Uniform)];
                    code.push(Instruction::new(
                        Arithmetic::ToUniform,
                        [copy],
                        [word.into()],
                        instruction.origin,
                    ));
                }
            }
            code.push(instruction);
        }
        if function[id].terminator == Terminator::Exit {
            code.push(Instruction::new(Op::Fence(Scope::Gpu), [], [], function[id].origin));
        }
        function[id].instructions = code;
    }
}

/// Lowering computes into a new register and copies it. ptxas has that copy only for a value that leaves its block.
fn write_directly(function: &mut Function) {
    let uses = function.use_counts();
    for block in &mut function.blocks {
        let mut local_uses = FxHashMap::<Reg, u32>::default();
        let reads = block
            .instructions
            .iter()
            .flat_map(Instruction::reads)
            .chain(block.terminator.operands().iter().copied());
        reads.filter_map(Word::reg).for_each(|reg| *local_uses.entry(reg).or_default() += 1);
        block.instructions.dedup_by(|copy, computed| {
            let Some((to, Word::Reg(from))) = copy.as_copy() else { return false };
            let is_direct = computed.compute().is_some()
                && computed.only_result() == Some(from)
                && uses[from.index()] == 1
                && function.files[to.index()] == function.files[from.index()]
                && (local_uses.get(&to) == Some(&uses[to.index()])
                    || function.files[to.index()] == RegisterFile::Predicate);
            computed.writes_mut().filter(|_| is_direct).for_each(|result| *result = to);
            is_direct
        });
    }
}

fn add_offset(function: &mut Function, access: &mut Instruction, code: &mut Vec<Instruction>) {
    let Some((base, offset)) =
        access.address().filter(|&(base, offset)| offset != 0 && base.words.len() == 2)
    else {
        return;
    };
    let [low, high] = [(); 2].map(|()| function.new_reg(RegisterFile::General));
    let (carry, offset) = (function.new_reg(RegisterFile::Predicate), Source::wide(offset as u64));
    let sources = [base.words[0], offset.words[0], Word::ZERO].map(Source::from);
    let results = [smallvec![low], smallvec![carry], smallvec![]];
    code.push(Instruction::new(Arithmetic::Add3Carry, results, sources, access.origin));
    let sources = [base.words[1], offset.words[1], Word::ZERO, carry.into(), Word::ZERO].map(Source::from);
    let results = [smallvec![high], smallvec![], smallvec![]];
    code.push(Instruction::new(Arithmetic::Add3Extended, results, sources, access.origin));
    (access.sources[0], access.sources[2]) = (Source::tuple([low, high]), Source::wide(0));
}

/// After allocation. The frame grows by a word for each register.
pub(crate) fn preserve_registers(function: &mut Function, allocation: &mut Allocation) {
    let is_general = |reg: &Reg| function.files[reg.index()] == RegisterFile::General;
    let written = function.blocks.iter().flat_map(|block| block.writes()).filter(is_general);
    let placed = written.filter_map(|reg| Some((allocation.places[reg.index()]?, reg)));
    let preserved: std::collections::BTreeMap<_, _> =
        placed.filter(|&(place, _)| place >= FIRST_PRESERVED).collect();
    let (access, origin) = (Access::plain(Space::Local, Width::B32), function[Function::ENTRY].origin);
    let (mut saves, mut restores) = (Vec::new(), Vec::new());
    for reg in preserved.into_values() {
        let address = [Word::Frame.into(), Word::ZERO.into(), Source::wide(allocation.frame_bytes.into())];
        allocation.frame_bytes += 4;
        saves.push(Instruction::new(
            Op::Store(access),
            [],
            address.iter().cloned().chain([reg.into()]),
            origin,
        ));
        restores.push(Instruction::new(Op::Load(access), [Destination::from_slice(&[reg])], address, origin));
    }
    function[Function::ENTRY].instructions.splice(0..0, saves);
    for block in function.blocks.iter_mut().filter(|block| matches!(block.terminator, Terminator::Return(_)))
    {
        let origin = block.origin;
        block.instructions.extend(restores.iter().map(|restore| Instruction { origin, ..restore.clone() }));
    }
}
