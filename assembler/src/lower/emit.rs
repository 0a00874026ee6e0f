//! The vocabulary that rules are written in: machine instructions as expressions, and the short
//! sequences that ptxas uses for 16-bit and 64-bit integers.
//!
//! Everything here writes new registers and ignores the PTX instruction's guard, unless it says so.

use isa::compute::{Combine, Comparison, Flags, Opcode, Type as Machine};
use isa::{Compute, Op, OperandKind};
use smallvec::SmallVec;

use super::function::Lowering;
use super::value::{FALSE, TRUE, Value, ZERO, immediate};
use crate::builtin::ir::{Destination, Instruction, Reg, Source, Word};
use crate::ptx::Type;

/// The truth tables of a three-input logic instruction's sources, to be combined with `&`, `|`, `^`.
pub(super) const A: u8 = 0xf0;
pub(super) const B: u8 = 0xcc;
pub(super) const C: u8 = 0xaa;

/// `opcode` on 32-bit words, signed if `ty` is.
pub(super) fn on_words(opcode: Opcode, ty: Type) -> Compute {
    Compute::new(opcode).ty(if ty.is_signed() { Machine::S32 } else { Machine::U32 })
}

/// `flag` if `present`.
pub(super) fn flag_if(present: bool, flag: Flags) -> Flags {
    if present { flag } else { Flags::empty() }
}

impl Lowering<'_, '_> {
    pub(super) fn new_words(&mut self, count: usize) -> Destination {
        (0..count).map(|_| self.builder.word()).collect()
    }

    /// Emits `op` with new registers for its first `N` results, and returns them.
    pub(super) fn emit<const N: usize>(
        &mut self,
        op: Op,
        sources: &[Value],
    ) -> ([Value; N], &mut Instruction) {
        let shape = op.shape();
        let results: [Destination; N] = std::array::from_fn(|index| match shape.destinations[index] {
            OperandKind::Words(count) => self.new_words(count.into()),
            _ => Destination::from_slice(&[self.builder.predicate()]),
        });
        let destinations = results.each_ref().map(|regs| regs.as_slice());
        let instruction =
            self.builder.emit(op, &destinations, sources.iter().map(|&value| Source::from(value)));
        (results.map(Value::new), instruction)
    }

    /// Emits an operation with a side effect, for the lanes that pass the PTX instruction's guard.
    pub(super) fn effect<const N: usize>(&mut self, op: Op, sources: &[Value]) -> [Value; N] {
        let guard = self.guard;
        let (results, instruction) = self.emit(op, sources);
        instruction.guard = guard;
        results
    }

    pub(super) fn results<const N: usize>(
        &mut self,
        compute: impl Into<Compute>,
        sources: &[Value],
    ) -> [Value; N] {
        self.emit(Op::Compute(compute.into()), sources).0
    }

    /// The first result of an arithmetic instruction.
    pub(super) fn op(&mut self, compute: impl Into<Compute>, sources: &[Value]) -> Value {
        let [result] = self.results(compute, sources);
        result
    }

    /// A copy of `value` in new registers, which `update` and `assign` may then change.
    pub(super) fn variable(&mut self, value: Value) -> Value {
        let copy = Value::new(self.new_words(value.words().len()));
        self.assign(copy, value);
        copy
    }

    pub(super) fn assign(&mut self, variable: Value, value: Value) {
        for (reg, &word) in registers(variable).into_iter().zip(value.words()) {
            self.builder.copy(reg, word);
        }
    }

    /// `@condition variable = compute(sources)`.
    pub(super) fn update(
        &mut self,
        condition: Value,
        variable: Value,
        compute: impl Into<Compute>,
        sources: &[Value],
    ) {
        let sources = sources.iter().map(|&value| Source::from(value));
        self.builder.emit(compute.into(), &[&registers(variable)], sources).guard =
            Some(condition.condition());
    }

    /// Runs `body` only in the lanes where `condition` holds, by branching round it.
    pub(super) fn only_if<T>(&mut self, condition: Value, body: impl FnOnce(&mut Self) -> T) -> T {
        let after = self.builder.block();
        self.builder.branch(!condition.condition(), after);
        let result = body(self);
        self.builder.enter(after);
        result
    }

    /// Turns the PTX instruction's guard into a branch round `body`, for what cannot be predicated.
    pub(super) fn branching_on_guard<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let Some(guard) = self.guard.take() else { return body(self) };
        let predicate = Value::from(guard.predicate);
        let result = self.only_if(if guard.negated { !predicate } else { predicate }, body);
        self.guard = Some(guard);
        result
    }

    /// Runs `body` again in the lanes where the predicate that it returns is false.
    pub(super) fn repeat_until(&mut self, body: impl FnOnce(&mut Self) -> Value) {
        let start = self.builder.block();
        self.builder.enter(start);
        self.builder.never_unroll();
        let done = body(self);
        self.builder.branch(!done.condition(), start);
    }

    /// Builds a value of `count` words, one word at a time.
    pub(super) fn per_word(
        &mut self,
        count: usize,
        mut word: impl FnMut(&mut Self, usize) -> Value,
    ) -> Value {
        let words: SmallVec<[Word; 4]> = (0..count).map(|index| word(self, index).words()[0]).collect();
        Value::new(words)
    }

    pub(super) fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let count = a.words().len().max(b.words().len());
        self.per_word(count, |this, index| {
            this.op(Opcode::Select, &[a.word(index), b.word(index), condition])
        })
    }

    pub(super) fn logic(&mut self, table: u8, [a, b, c]: [Value; 3]) -> Value {
        self.per_word(a.words().len(), |this, index| {
            this.op(Opcode::Logic3, &[a.word(index), b.word(index), c.word(index), immediate(table.into())])
        })
    }

    pub(super) fn predicate_logic(&mut self, table: u8, [a, b]: [Value; 2]) -> Value {
        self.op(Opcode::PredicateLogic, &[a, b, TRUE, immediate(table.into())])
    }

    /// `And`, `Or` or `Xor`, word by word.
    pub(super) fn bitwise(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        self.per_word(a.words().len(), |this, index| this.op(opcode, &[a.word(index), b.word(index)]))
    }

    pub(super) fn mask(&mut self, a: Value, bits: u32) -> Value {
        match a.known() {
            Some(known) => immediate(known & bits),
            None => self.op(Opcode::And, &[a, immediate(bits)]),
        }
    }

    pub(super) fn permute(&mut self, a: Value, b: Value, selector: u32) -> Value {
        self.op(Opcode::Permute, &[a, b, immediate(selector)])
    }

    /// Element `index` of `words`, where each has so many `bytes`.
    pub(super) fn unpack(&mut self, words: Value, index: u32, bytes: u32) -> Value {
        let (first_word, first_byte) = ((index * bytes / 4) as usize, index * bytes % 4);
        if first_byte == 0 {
            return self.per_word(bytes.div_ceil(4) as usize, |_, index| words.word(first_word + index));
        }
        self.shift_right(words.word(first_word), immediate(8 * first_byte), Type::U32)
    }

    /// Puts elements of so many `bytes` side by side, the first lowest.
    pub(super) fn pack(&mut self, elements: &[Value], bytes: u32) -> Value {
        if bytes >= 4 {
            return Value::new(elements.iter().flat_map(|element| element.words()).copied());
        }
        let words: SmallVec<[&[Value]; 4]> = elements.chunks(4 / bytes as usize).collect();
        self.per_word(words.len(), |this, index| {
            let later = (1..).zip(&words[index][1..]);
            later.fold(words[index][0], |word, (place, &element)| {
                this.insert_bytes(word, element, place * bytes, bytes)
            })
        })
    }

    /// `word` with `count` bytes from `first` on replaced by the lowest of `new`.
    pub(super) fn insert_bytes(&mut self, word: Value, new: Value, first: u32, count: u32) -> Value {
        let source = |byte| if (first..first + count).contains(&byte) { 4 + byte - first } else { byte };
        self.permute(word, new, (0..4).map(|byte| source(byte) << (4 * byte)).sum())
    }

    /// Gives a narrow integer the upper bits of a word. A wider one is left as it is.
    pub(super) fn extend(&mut self, a: Value, ty: Type) -> Value {
        match (ty.bits(), ty.is_signed()) {
            (8, true) => self.permute(a, ZERO, 0x8880),
            (16, true) => self.permute(a, ZERO, 0x9910),
            (8, false) => self.mask(a, 0xff),
            (16, false) => self.mask(a, 0xffff),
            _ => a,
        }
    }

    /// Extends whole words to `count` words.
    pub(super) fn widen(&mut self, a: Value, ty: Type, count: usize) -> Value {
        let length = a.words().len();
        if count <= length || !ty.is_signed() {
            return a.resized(count);
        }
        let sign = self.shift_right(a.word(length - 1), immediate(31), Type::S32);
        self.per_word(count, |_, index| if index < length { a.word(index) } else { sign })
    }

    pub(super) fn add(&mut self, a: Value, b: Value) -> Value {
        if !a.is_wide() && !b.is_wide() {
            return self.op(Opcode::Add, &[a, b]);
        }
        let [low, carry] = self.results(Opcode::Add3Carry, &[a.low(), b.low(), ZERO]);
        Value::pair(low, self.op(Opcode::Add3Extended, &[a.high(), b.high(), ZERO, carry, FALSE]))
    }

    pub(super) fn subtract(&mut self, a: Value, b: Value) -> Value {
        if !a.is_wide() && !b.is_wide() {
            return self.op(Opcode::Add, &[a, -b]);
        }
        let [low, carry] = self.results(Opcode::Add3Carry, &[a.low(), -b.low(), ZERO]);
        Value::pair(low, self.op(Opcode::Add3Extended, &[a.high(), !b.high(), ZERO, carry, FALSE]))
    }

    /// The lower half of `a * b + c`.
    pub(super) fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        if !a.is_wide() {
            return if c == ZERO { self.op(Opcode::Mul, &[a, b]) } else { self.op(Opcode::Mad, &[a, b, c]) };
        }
        let cross = self.op(Opcode::Mul, &[a.high(), b.low()]);
        let product = self.op(on_words(Opcode::MadWide, Type::U32), &[a.low(), b.low(), c]);
        let cross = self.op(Opcode::Mad, &[a.low(), b.high(), cross]);
        Value::pair(product.low(), self.add(product.high(), cross))
    }

    /// The upper half of the product of two 32-bit or 64-bit integers.
    pub(super) fn multiply_high(&mut self, a: Value, b: Value, ty: Type) -> Value {
        if !a.is_wide() {
            return self.op(on_words(Opcode::MadHigh, ty), &[a, b, ZERO]);
        }
        let [plain, carrying] =
            [Opcode::MadWide, Opcode::MadWideCarry].map(|opcode| on_words(opcode, Type::U32));
        let cross = self.op(plain, &[a.high(), b.low(), ZERO]);
        let [cross, overflow] = self.results(carrying, &[a.low(), b.high(), cross, FALSE]);
        let bottom = self.op(plain, &[a.low(), b.low(), ZERO]);
        let top = self.op(Opcode::Add3Extended, &[ZERO, ZERO, ZERO, overflow, FALSE]);
        let [_, carry] = self.results(Opcode::Add3Carry, &[bottom.high(), cross.low(), ZERO]);
        let mut high = self.op(carrying, &[a.high(), b.high(), Value::pair(cross.high(), top), carry]);
        if ty.is_signed() {
            // Read as unsigned, a negative factor is 2⁶⁴ too large.
            for (factor, other) in [(a, b), (b, a)] {
                let corrected = self.subtract(high, other);
                let negative = self.is_negative(factor);
                high = self.select(negative, corrected, high);
            }
        }
        high
    }

    /// A shift by the width or more leaves nothing.
    pub(super) fn shift_left(&mut self, a: Value, amount: Value) -> Value {
        let low = self.op(Opcode::ShiftLeft, &[a.low(), amount]);
        if !a.is_wide() {
            return low;
        }
        let funnel = Compute::new(Opcode::FunnelLeft).with(Flags::HI).ty(Machine::U64);
        Value::pair(low, self.op(funnel, &[a.low(), amount, a.high()]))
    }

    pub(super) fn shift_right(&mut self, a: Value, amount: Value, ty: Type) -> Value {
        let shift = on_words(Opcode::ShiftRight, ty);
        if !a.is_wide() {
            return self.op(shift, &[a, amount]);
        }
        let funnel =
            Compute::new(Opcode::FunnelRight).ty(if ty.is_signed() { Machine::S64 } else { Machine::U64 });
        let low = self.op(funnel, &[a.low(), amount, a.high()]);
        Value::pair(low, self.op(shift, &[a.high(), amount]))
    }

    /// Compares integers of whole words.
    pub(super) fn compare(&mut self, a: Value, comparison: Comparison, b: Value, ty: Type) -> Value {
        let [outcome] = self.compare_and_combine([a, b], comparison, ty, (Combine::And, TRUE));
        outcome
    }

    /// Compares integers, and combines the outcome, then its negation, with another predicate.
    pub(super) fn compare_and_combine<const N: usize>(
        &mut self,
        [a, b]: [Value; 2],
        comparison: Comparison,
        ty: Type,
        (combine, c): (Combine, Value),
    ) -> [Value; N] {
        let compare = |opcode, ty| on_words(opcode, ty).comparison(comparison);
        if !a.is_wide() {
            return self.results(compare(Opcode::SetPredicate, ty).combine(combine), &[a, b, c]);
        }
        let low = self.op(compare(Opcode::SetPredicate, Type::U32), &[a.low(), b.low(), TRUE]);
        self.results(
            compare(Opcode::SetPredicateExtended, ty).combine(combine),
            &[a.high(), b.high(), c, low],
        )
    }

    pub(super) fn is_negative(&mut self, a: Value) -> Value {
        self.compare(a.word(a.words().len() - 1), Comparison::Lt, ZERO, Type::S32)
    }

    pub(super) fn absolute(&mut self, a: Value) -> Value {
        if !a.is_wide() {
            return self.op(Opcode::Abs, &[a]);
        }
        let negative = self.is_negative(a);
        self.negate_if(negative, a)
    }

    pub(super) fn negate_if(&mut self, condition: Value, a: Value) -> Value {
        if a.is_wide() {
            let negated = self.subtract(ZERO, a);
            return self.select(condition, negated, a);
        }
        let result = self.variable(a);
        self.update(condition, result, Opcode::Add, &[ZERO, -a]);
        result
    }

    /// The lesser of two integers of whole words if `is_min`, and otherwise the greater.
    pub(super) fn min_max(&mut self, is_min: bool, a: Value, b: Value, ty: Type) -> Value {
        if !a.is_wide() {
            return self.op(on_words(Opcode::MinMax, ty), &[a, b, immediate(is_min.into())]);
        }
        let take_a = self.compare(a, if is_min { Comparison::Lt } else { Comparison::Gt }, b, ty);
        self.select(take_a, a, b)
    }
}

fn registers(value: Value) -> SmallVec<[Reg; 4]> {
    value.words().iter().filter_map(|word| word.reg()).collect()
}
