//! Makes one atomic serve a whole warp, where all its lanes go to one address.
//!
//! The lanes' operands are combined first, and the highest active lane alone goes to memory. If the old value is
//! wanted, which is done only for a uniform addend, each lane adds its share to the one that comes back.

use isa::compute::{Comparison, Opcode as Arithmetic, Type};
use isa::{Atomic, AtomicOp, AtomicType, Compute, Op, Origin, RegisterFile, Space, SpecialRegister};
use smallvec::smallvec;

use crate::builtin::analysis::{Cfg, Convergence, find_joins};
use crate::builtin::ir::{Condition, Destination, Function, Instruction, Opcode, Source, Word};

pub(crate) fn run(function: &mut Function, is_kernel: bool) {
    if !function.instructions().any(|instruction| matches!(instruction.op(), Some(Op::Atomic(_)))) {
        return;
    }
    let cfg = Cfg::arrange(function);
    let convergence = Convergence::analyse(function, &find_joins(function, &cfg), is_kernel);
    for id in function.block_ids() {
        let old = std::mem::take(&mut function[id].instructions);
        let mut warp = Warp { function, code: Vec::with_capacity(old.len()), origin: Origin::default() };
        for mut instruction in old {
            warp.origin = instruction.origin;
            let Some(Op::Atomic(atomic)) = instruction.op() else {
                warp.code.push(instruction);
                continue;
            };
            let is_uniform = |position: usize| {
                instruction.sources[position].words.iter().all(|&word| convergence.is_uniform(word))
            };
            let (one_address, one_operand, returns) =
                (is_uniform(0), is_uniform(3), instruction.writes().next().is_some());
            let on_words = matches!(atomic.ty, AtomicType::U32 | AtomicType::S32);
            let counts = atomic.op == AtomicOp::Add && on_words && instruction.sources[3].bits() == Some(1);
            let scales = atomic.op == AtomicOp::Add
                && one_operand
                && (on_words
                    || atomic.ty == AtomicType::U64
                        && !returns
                        && instruction.sources[3].words[1] == Word::ZERO);
            if counts && atomic.space == Space::Shared && !returns {
                instruction.opcode = Op::Atomic(Atomic { op: AtomicOp::Count, ..atomic }).into();
                instruction.sources[3] = Word::ZERO.into();
                warp.code.push(instruction);
            } else if !one_address || instruction.guard.is_some() {
                warp.code.push(instruction);
            } else if scales {
                warp.add_once(instruction);
            } else if let Some(reduction) = reduction(atomic).filter(|_| on_words && !returns) {
                let total = warp.emit(reduction, [instruction.sources[3].clone()]);
                let (_, leader) = warp.elect();
                warp.by_leader(instruction, total, leader);
            } else {
                warp.code.push(instruction);
            }
        }
        function[id].instructions = warp.code;
    }
}

fn reduction(atomic: Atomic) -> Option<Compute> {
    let ty = if atomic.ty == AtomicType::S32 { Type::S32 } else { Type::U32 };
    Some(match atomic.op {
        AtomicOp::Add => Arithmetic::ReduceAdd.into(),
        AtomicOp::And => Arithmetic::ReduceAnd.into(),
        AtomicOp::Or => Arithmetic::ReduceOr.into(),
        AtomicOp::Xor => Arithmetic::ReduceXor.into(),
        AtomicOp::Min => Compute::new(Arithmetic::ReduceMin).ty(ty),
        AtomicOp::Max => Compute::new(Arithmetic::ReduceMax).ty(ty),
        _ => return None,
    })
}

struct Warp<'a> {
    function: &'a mut Function,
    code: Vec<Instruction>,
    origin: Origin,
}

impl Warp<'_> {
    /// Returns the first result.
    fn emit<const N: usize>(&mut self, op: impl Into<Op>, sources: [Source; N]) -> Source {
        let op = op.into();
        let kinds = op.shape().destinations;
        let result: Destination = match kinds[0] {
            isa::OperandKind::Words(count) => {
                (0..count).map(|_| self.function.new_reg(RegisterFile::General)).collect()
            }
            _ => smallvec![self.function.new_reg(RegisterFile::Predicate)],
        };
        let results = [result.clone()].into_iter().chain(kinds[1..].iter().map(|_| smallvec![]));
        self.code.push(Instruction::new(Opcode::Machine(op), results, sources, self.origin));
        Source::tuple(result)
    }

    /// The active lanes, and the highest of them.
    fn elect(&mut self) -> (Source, Source) {
        let active = self.emit(Arithmetic::VoteAny, [Word::TRUE.into()]);
        (active.clone(), self.emit(Arithmetic::FindLeading, [active]))
    }

    fn by_leader(&mut self, mut atomic: Instruction, operand: Source, leader: Source) {
        let lane = self.emit(Op::ReadSpecial(SpecialRegister::Laneid), []);
        let equal = Compute::new(Arithmetic::SetPredicate).comparison(Comparison::Eq);
        let leads = self.emit(equal, [lane, leader, Word::TRUE.into()]);
        atomic.guard = Some(Condition::new(leads.words[0], false));
        atomic.otherwise = vec![Word::Undefined; atomic.writes().count()];
        atomic.sources[3] = operand;
        self.code.push(atomic);
    }

    fn add_once(&mut self, mut atomic: Instruction) {
        let (active, leader) = self.elect();
        let (count, each) =
            (self.emit(Arithmetic::PopCount, [active.clone()]), Source::from(atomic.sources[3].words[0]));
        let total = match atomic.sources[3].words.len() {
            1 => self.emit(Arithmetic::Mul, [count, each.clone()]),
            _ => self.emit(Arithmetic::MadWide, [count, each.clone(), Source::wide(0)]),
        };
        let Some(result) = atomic.only_result() else { return self.by_leader(atomic, total, leader) };
        let old = self.function.new_like(result);
        atomic.destinations[0] = smallvec![old];
        self.by_leader(atomic, total, leader.clone());
        let below = self.emit(Op::ReadSpecial(SpecialRegister::LanemaskLt), []);
        let ahead = self.emit(Arithmetic::And, [below, active]);
        let rank = self.emit(Arithmetic::PopCount, [ahead]);
        let first = self.emit(Arithmetic::ShuffleIndex, [old.into(), leader, 31.into()]);
        self.code.push(Instruction::new(
            Arithmetic::Mad,
            [smallvec![result]],
            [rank, each, first],
            self.origin,
        ));
    }
}
