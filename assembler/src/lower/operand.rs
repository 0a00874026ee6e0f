//! Reading and writing operands. This is where names are resolved and types are checked.

use isa::Op;
use smallvec::SmallVec;

use super::emit::A;
use super::function::Lowering;
use super::scope::Symbol;
use super::special;
use super::value::{TRUE, Value, immediate, wide};
use crate::builtin::ir::{Destination, Opcode, Reg, Source, Word};
use crate::diagnostic::{Error, Result, quoted};
use crate::ptx::ast::{Operand, OperandKind};
use crate::ptx::{Class, Constant, Type};
use crate::source::Span;

/// How a register's size may differ from the instruction's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    Exact,
    /// `ld`, `st` and `cvt` let a narrow value sit in a wider register.
    OrWider,
}

/// A scalar register: a declared one, an element of a vector, or `_`, which has no `regs`.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) ty: Type,
    pub(super) regs: Destination,
}

impl<'a, 's> Lowering<'a, 's> {
    /// The instruction's operands, of which there must be `N`.
    pub(super) fn operands<const N: usize>(&self) -> Result<&'a [Operand<'s>; N]> {
        self.instruction.operands.as_slice().try_into().map_err(|_| self.wrong_count(N))
    }

    pub(super) fn operand_list(&self, count: usize) -> Result<&'a [Operand<'s>]> {
        let operands = &self.instruction.operands;
        if operands.len() == count { Ok(operands) } else { Err(self.wrong_count(count)) }
    }

    /// The first `N` operands, and one more if `has_last`.
    pub(super) fn operands_and<const N: usize>(
        &self,
        has_last: bool,
    ) -> Result<(&'a [Operand<'s>; N], Option<&'a Operand<'s>>)> {
        match self.instruction.operands.split_first_chunk() {
            Some((first, rest)) if rest.len() == usize::from(has_last) => Ok((first, rest.first())),
            _ => Err(self.wrong_count(N + usize::from(has_last))),
        }
    }

    /// A destination and then sources of these types, which is the form of most instructions.
    pub(super) fn form<const N: usize>(&mut self, types: [Type; N]) -> Result<(&'a Operand<'s>, [Value; N])> {
        let (destination, operands) = match self.instruction.operands.split_first() {
            Some((destination, operands)) if operands.len() == N => (destination, operands),
            _ => return Err(self.wrong_count(N + 1)),
        };
        let mut values = [TRUE; N];
        for ((value, operand), ty) in values.iter_mut().zip(operands).zip(types) {
            *value = self.read(operand, ty)?;
        }
        Ok((destination, values))
    }

    fn wrong_count(&self, expected: usize) -> Error {
        let (name, found) = (self.quoted_name(), self.instruction.operands.len());
        let plural = if expected == 1 { "" } else { "s" };
        let message = format!("expected {expected} operand{plural} for {name}, found {found}");
        Error::new(self.instruction.name_span(), message)
    }

    pub(super) fn find(&mut self, name: &'s str) -> Option<Symbol<'a, 's>> {
        self.scopes.find(name, &mut self.builder).or_else(|| self.module.symbol(name))
    }

    /// What `name` stands for. `noun` is what it should be, for the message if it is undeclared.
    pub(super) fn resolve(&mut self, name: &'s str, span: Span, noun: &str) -> Result<Symbol<'a, 's>> {
        self.find(name).ok_or_else(|| {
            let error = Error::new(span, format!("undeclared {noun} {}", quoted(name)));
            match self.scopes.range_help(name) {
                Some(help) => error.with_help(help),
                None => error
                    .suggesting(name, self.scopes.names().chain(self.module.names()).chain(special::names())),
            }
        })
    }

    pub(super) fn read(&mut self, operand: &Operand<'s>, ty: Type) -> Result<Value> {
        self.read_fitting(operand, ty, Fit::Exact)
    }

    pub(super) fn read_fitting(&mut self, operand: &Operand<'s>, ty: Type, fit: Fit) -> Result<Value> {
        match &operand.kind {
            OperandKind::Constant(constant) => return constant_value(*constant, ty, operand.span),
            &OperandKind::Offset(name, offset) if !ty.is_float() && ty != Type::Pred => {
                let register =
                    self.read(&Operand { kind: OperandKind::Name(name), span: operand.span }, ty)?;
                return Ok(self.add(register, wide(offset as u64).resized(ty.words())));
            }
            OperandKind::Name(name)
                if ty.bits() >= 32
                    && let Some(Symbol::Function(id)) = self.find(name) =>
            {
                return Ok(immediate(id.address()).resized(ty.words()));
            }
            OperandKind::Not(inner) if ty == Type::Pred => return Ok(!self.read(inner, ty)?),
            OperandKind::Vector(elements) if elements.len() == 1 => {
                return self.read_fitting(&elements[0], ty, fit);
            }
            _ => {}
        }
        if let Some(value) = self.special_register(operand)? {
            // Old PTX reads the sizes and indices as 16 bits, so they may be cut short.
            let found = match operand.kind {
                OperandKind::Name("%is_explicit_cluster") => Type::Pred,
                _ if value.is_wide() => Type::U64,
                _ => Type::U32,
            };
            self.check_type(operand.span, found, ty, Fit::OrWider)?;
            return Ok(value.resized(ty.words()));
        }
        let place = self.register(operand)?;
        self.check_type(operand.span, place.ty, ty, fit)?;
        Ok(Value::new(place.regs).resized(ty.words()))
    }

    /// An operand that must be an integer known now, up to `most`.
    pub(super) fn read_constant(&self, operand: &Operand<'s>, most: u32) -> Result<u32> {
        let value =
            if let OperandKind::Constant(constant) = operand.kind { constant.integer() } else { None };
        let value = value.and_then(|value| u32::try_from(value).ok()).filter(|&value| value <= most);
        value.ok_or_else(|| Error::new(operand.span, format!("expected a constant from 0 to {most}")))
    }

    /// The scalar register that `operand` names.
    pub(super) fn register(&mut self, operand: &Operand<'s>) -> Result<Place> {
        let (name, component) = match operand.kind {
            OperandKind::Name(name) => (name, None),
            OperandKind::Component(name, component) => (name, Some(component)),
            _ => return Err(self.expected(operand, "a register")),
        };
        let (ty, lanes, regs) = match self.resolve(name, operand.span, "register")? {
            Symbol::Register { ty, lanes, regs } => (ty, lanes, regs),
            Symbol::Parameter(..) | Symbol::KernelParameter(..) => {
                let help =
                    format!("load the parameter into a register first, with `ld.param` from `[{name}]`");
                return Err(self.expected(operand, "a register").with_help(help));
            }
            _ => return Err(self.expected(operand, "a register")),
        };
        let lane = match component {
            None if lanes == 1 => Some(0),
            Some(component) if lanes > 1 && component.len() == 1 => {
                "xyzw".find(component).or("rgba".find(component))
            }
            _ => None,
        };
        let regs = lane.and_then(|lane| regs.chunks(ty.words()).nth(lane));
        let regs =
            regs.ok_or_else(|| self.expected(operand, "a scalar register or one element of a vector"))?;
        Ok(Place { ty, regs: regs.into() })
    }

    /// Where a result of type `ty` goes.
    pub(super) fn place(&mut self, operand: &Operand<'s>, ty: Type, fit: Fit) -> Result<Place> {
        match &operand.kind {
            OperandKind::Sink => Ok(Place { ty, regs: Destination::new() }),
            OperandKind::Vector(elements) if elements.len() == 1 => self.place(&elements[0], ty, fit),
            OperandKind::Name(name) | OperandKind::Component(name, _)
                if self.find(name).is_none() && special::names().any(|special| special == *name) =>
            {
                Err(Error::new(operand.span, format!("`{name}` is read-only")))
            }
            _ => {
                let place = self.register(operand)?;
                self.check_type(operand.span, place.ty, ty, fit).map(|()| place)
            }
        }
    }

    /// The `count` elements of `{a, b}` or of a vector register, or a lone operand if `count` is 1.
    pub(super) fn places(
        &mut self,
        operand: &Operand<'s>,
        count: usize,
        ty: Type,
        fit: Fit,
    ) -> Result<Vec<Place>> {
        match &operand.kind {
            _ if count == 1 => Ok(vec![self.place(operand, ty, fit)?]),
            OperandKind::Vector(elements) if elements.len() == count => {
                elements.iter().map(|element| self.place(element, ty, fit)).collect()
            }
            &OperandKind::Name(name) => match self.resolve(name, operand.span, "register")? {
                Symbol::Register { ty: found, lanes, regs } if lanes as usize == count => {
                    self.check_type(operand.span, found, ty, fit)?;
                    Ok(regs
                        .chunks(found.words())
                        .map(|regs| Place { ty: found, regs: regs.into() })
                        .collect())
                }
                _ => Err(self.expected(operand, &format!("a vector of {count} elements"))),
            },
            _ => Err(self.expected(operand, &format!("a vector of {count} elements"))),
        }
    }

    /// Like `places`, for sources.
    pub(super) fn read_elements(
        &mut self,
        operand: &Operand<'s>,
        count: usize,
        ty: Type,
        fit: Fit,
    ) -> Result<Vec<Value>> {
        match &operand.kind {
            _ if count == 1 => Ok(vec![self.read_fitting(operand, ty, fit)?]),
            OperandKind::Vector(elements) if elements.len() == count => {
                elements.iter().map(|element| self.read_fitting(element, ty, fit)).collect()
            }
            _ => {
                let places = self.places(operand, count, ty, fit)?;
                Ok(places.into_iter().map(|place| Value::new(place.regs).resized(ty.words())).collect())
            }
        }
    }

    /// Writes a result, in the lanes that pass the guard.
    pub(super) fn write(&mut self, operand: &Operand<'s>, ty: Type, value: Value) -> Result<()> {
        let place = self.place(operand, ty, Fit::Exact)?;
        let negated = ty == Type::Pred && value.condition().negated;
        let value = if negated { self.predicate_logic(A, [value, TRUE]) } else { value };
        self.store_words(&place.regs, value.resized(ty.words()).words());
        Ok(())
    }

    /// Writes `d` or `d|p`.
    pub(super) fn write_with_predicate(
        &mut self,
        operand: &Operand<'s>,
        ty: Type,
        [d, p]: [Value; 2],
    ) -> Result<()> {
        let OperandKind::Pair(pair) = &operand.kind else { return self.write(operand, ty, d) };
        self.write(&pair[0], ty, d)?;
        self.write(&pair[1], Type::Pred, p)
    }

    /// Copies all the words at once, in the lanes that pass the guard.
    pub(super) fn store_words(&mut self, regs: &[Reg], words: &[Word]) {
        // A word may be a register that an earlier copy overwrites, as in a swap.
        let saved: SmallVec<[Word; 4]> = match words {
            [_] => words.into(),
            _ => words.iter().map(|&word| self.variable(word.into()).words()[0]).collect(),
        };
        for (&reg, word) in regs.iter().zip(saved) {
            self.builder.emit(Opcode::Copy, &[&[reg]], [word.into()]).guard = self.guard;
        }
    }

    /// Emits an operation whose one result goes straight to `regs`, in the lanes that pass the guard.
    pub(super) fn effect_into(&mut self, op: Op, regs: &[Reg], sources: &[Value]) {
        self.builder.emit(op, &[regs], sources.iter().map(|&value| Source::from(value))).guard = self.guard;
    }

    fn check_type(&self, span: Span, found: Type, wanted: Type, fit: Fit) -> Result<()> {
        use Class::{Bits, Float, Predicate, Signed, Unsigned};
        let is_ieee = |ty| matches!(ty, Type::F32 | Type::F64);
        let is_vector =
            || self.instruction.modifiers.iter().any(|word| matches!(word.text, "v2" | "v4" | "v8"));
        let same_size = found.bits() == wanted.bits();
        let sizes_fit = same_size || (fit == Fit::OrWider && found.bits() > wanted.bits());
        let fits = match (found.class(), wanted.class()) {
            (Predicate, _) | (_, Predicate) => found == wanted,
            (Bits, _) | (_, Bits) | (Signed | Unsigned, Signed | Unsigned) => sizes_fit,
            (Float, Float) => same_size,
            // A vector's elements, like the formats that have no register type of their own, are only bits.
            (Signed | Unsigned, Float) => same_size && (!is_ieee(wanted) || is_vector()),
            (Float, Signed | Unsigned) => sizes_fit && found == Type::F16x2,
        };
        if fits {
            return Ok(());
        }
        let (name, operand) = (self.quoted_name(), quoted(&self.module.text[span.range()]));
        let error = Error::new(
            span,
            format!("type mismatch: {name} expects `{wanted}` here, but {operand} is `{found}`"),
        );
        Err(match (found, wanted) {
            (Type::Pred, _) => error.with_help("`selp` turns a predicate into a number"),
            (_, Type::Pred) => error.with_help("`setp` makes a predicate from a comparison"),
            _ if same_size => error
                .with_help(format!("convert it with `cvt`, or copy its bits with `mov.b{}`", found.bits())),
            _ => error.with_help(format!(
                "convert between {} and {} bits with `cvt`",
                found.bits(),
                wanted.bits()
            )),
        })
    }

    pub(super) fn expected(&self, operand: &Operand<'s>, what: &str) -> Error {
        Error::new(
            operand.span,
            format!("expected {what}, found {}", quoted(&self.module.text[operand.span.range()])),
        )
    }
}

fn constant_value(constant: Constant, ty: Type, span: Span) -> Result<Value> {
    let bits = constant.to_bits(ty).ok_or_else(|| {
        let error = Error::new(span, format!("type mismatch: this constant cannot be a `{ty}`"));
        if ty.is_float() { error.with_help("move its bits into a register with `mov` first") } else { error }
    })?;
    Ok(if ty == Type::Pred { immediate((bits != 0).into()) } else { wide(bits).resized(ty.words()) })
}
