//! Fuses multiplies and adds that name no rounding, where ptxas does. This changes results.
//!
//! ptxas 13.0 fuses a product only if everything that reads it is such an add in the same block, and then fuses it
//! into all of them. Of two products in one add, it prefers one that is read once, and then the first.

use isa::compute::{Flags, Opcode as Arithmetic};
use isa::{Compute, Modifier};
use rustc_hash::FxHashMap;

use crate::builtin::ir::{Function, Instruction, Source, Word};

/// The add, multiply and fused multiply-add of each precision.
const FAMILIES: [[Arithmetic; 3]; 3] = [
    [Arithmetic::AddF32, Arithmetic::MulF32, Arithmetic::FmaF32],
    [Arithmetic::AddF64, Arithmetic::MulF64, Arithmetic::FmaF64],
    [Arithmetic::AddHalf, Arithmetic::MulHalf, Arithmetic::FmaHalf],
];

pub(crate) fn run(function: &mut Function) {
    let uses = function.use_counts();
    for block in &mut function.blocks {
        let code = &mut block.instructions;
        let products = code.iter().enumerate().filter(|(_, one)| one.fusable && one.guard.is_none());
        let products: FxHashMap<_, _> =
            products.filter_map(|(at, one)| Some((Word::Reg(one.writes().next()?), at))).collect();
        // For each add, the products that its two operands could take.
        let offers: Vec<[Option<usize>; 2]> = code
            .iter()
            .map(|add| {
                let offer = |side: usize| {
                    let at = *products.get(&add.sources.get(side).filter(|_| add.fusable)?.words[0])?;
                    fused(add, side, &code[at]).map(|_| at)
                };
                [offer(0), offer(1)]
            })
            .collect();
        let mut readers = vec![Vec::new(); code.len()];
        for (add, offer) in offers.iter().enumerate().filter(|(_, offer)| offer[0] != offer[1]) {
            (0..2).for_each(|side| {
                offer[side].into_iter().for_each(|product| readers[product].push((add, side)))
            });
        }
        let mut is_fused = vec![false; code.len()];
        for only_single_uses in [true, false] {
            for product in offers.iter().flatten().flatten().copied() {
                if only_single_uses && readers[product].len() > 1 {
                    continue;
                }
                let readers = std::mem::take(&mut readers[product]);
                let has_no_others =
                    code[product].writes().all(|reg| uses[reg.index()] as usize == readers.len());
                if has_no_others && readers.iter().all(|&(add, _)| !is_fused[add]) {
                    for (add, side) in readers {
                        if let Some((compute, sources)) = fused(&code[add], side, &code[product]) {
                            is_fused[add] = code[add].rewrite(compute, sources);
                        }
                    }
                }
            }
        }
    }
}

fn fused(add: &Instruction, side: usize, product: &Instruction) -> Option<(Compute, [Source; 3])> {
    let (sum, multiply) = (add.compute()?, product.compute()?);
    let [_, _, opcode] = *FAMILIES.iter().find(|family| family[..2] == [sum.opcode, multiply.opcode])?;
    let (term, [a, b]) = (&add.sources[side], product.sources.as_array()?);
    let agree = multiply.mode.flags == sum.mode.flags - Flags::SAT && multiply.mode.ty == sum.mode.ty;
    let is_whole = product.writes().map(Word::Reg).eq(term.words.iter().copied());
    let sources = [a.clone().with(a.modifier() ^ term.modifier()), b.clone(), add.sources[1 - side].clone()];
    (agree && is_whole && Modifier::NEGATE.contains(term.modifier()))
        .then_some((Compute { opcode, ..sum }, sources))
}
