//! Translates one SASS instruction.
//!
//! A rule takes from a [`Statement`] the modifiers that it understands and puts the operands in our order.
//! Anything left over refuses the instruction, so an unknown form is never run as a known one.

use isa::{Compute, Guard, Instruction, Op, OperandKind, Pc, Register, Value};

use super::argument::{Argument, Form};
use super::listing::Line;
use super::{arithmetic, floating, machine};

/// An instruction's text, taken apart.
pub(super) struct Statement<'a> {
    /// Without the `U` of a uniform instruction: its registers say as much.
    pub opcode: &'a str,
    modifiers: Vec<&'a str>,
    pub arguments: Vec<Argument<'a>>,
    pub pc: Pc,
    /// A result that our instruction lacks because it is always the same.
    pub implied: Option<(Register, u64)>,
}

/// One of our operations with its results and sources. Results that are left out are discarded.
pub(super) struct Translation<'a> {
    op: Op,
    results: Vec<Argument<'a>>,
    sources: Vec<Argument<'a>>,
}

impl<'a> Statement<'a> {
    /// Removes a modifier, and says whether it was there.
    pub(super) fn take(&mut self, modifier: &str) -> bool {
        self.take_one(&[modifier]).is_some()
    }

    /// Removes the first modifier that is one of these.
    pub(super) fn take_one(&mut self, choices: &[&str]) -> Option<&'a str> {
        let position = self.modifiers.iter().position(|modifier| choices.contains(modifier))?;
        Some(self.modifiers.remove(position))
    }

    /// Removes the first modifier that `parse` understands, and gives its meaning.
    pub(super) fn take_parsed<T>(&mut self, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let position = self.modifiers.iter().position(|modifier| parse(modifier).is_some())?;
        parse(self.modifiers.remove(position))
    }

    /// What the first modifier that is in the table means.
    pub(super) fn choose<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(modifier, _)| self.take(modifier)).map(|&(_, meaning)| meaning)
    }

    /// Drops modifiers that change nothing here.
    pub(super) fn ignore(&mut self, modifiers: &[&str]) {
        self.modifiers.retain(|modifier| !modifiers.contains(modifier));
    }

    /// The integer type among the modifiers; SASS leaves `S32` unsaid.
    pub(super) fn integer_type(&mut self) -> &'a str {
        let types = ["U8", "S8", "U16", "S16", "U32", "S32", "U64", "S64", "U16x2", "S16x2"];
        self.take_one(&types).unwrap_or("S32")
    }

    /// How many arguments are results: the first, and the predicates right after it.
    pub(super) fn leading_results(&self) -> usize {
        1 + self.arguments.iter().skip(1).take_while(|argument| argument.is_predicate()).count()
    }

    /// A compute instruction, whose first `results` arguments are its results. The modifiers that remain go
    /// after the first word of `mnemonic`, where most are spelled as in SASS.
    pub(super) fn compute(&mut self, mnemonic: &str, results: usize) -> Option<Translation<'a>> {
        let spelled = |modifier| match modifier {
            "TRUNC" => "rz",
            "FLOOR" => "rm",
            "CEIL" => "rp",
            "W" => "wrap",
            "SH" => "shiftamt",
            "EX" => "x",
            "F" => "never",
            "T" => "always",
            other => other,
        };
        let mut words: Vec<_> = mnemonic.split('.').collect();
        words.splice(1..1, self.modifiers.drain(..).map(spelled));
        self.op(words.join(".").to_lowercase().parse::<Compute>().ok()?.into(), results)
    }

    /// Any operation, whose first `results` arguments are its results.
    pub(super) fn op(&mut self, op: Op, results: usize) -> Option<Translation<'a>> {
        let (results, sources) = self.arguments.split_at_checked(results)?;
        self.modifiers.is_empty().then(|| Translation {
            op,
            results: results.into(),
            sources: sources.into(),
        })
    }

    /// Puts the arguments at these positions in that order, and drops the others.
    pub(super) fn reorder(&mut self, order: &[usize]) -> Option<&mut Self> {
        self.arguments =
            order.iter().map(|&position| self.arguments.get(position).copied()).collect::<Option<_>>()?;
        Some(self)
    }

    /// Adds `filler` until there are `count` arguments.
    pub(super) fn pad(&mut self, count: usize, filler: Argument<'a>) -> &mut Self {
        self.arguments.resize(count.max(self.arguments.len()), filler);
        self
    }

    pub(super) fn insert(&mut self, position: usize, argument: Argument<'a>) -> Option<&mut Self> {
        (position <= self.arguments.len()).then(|| self.arguments.insert(position, argument))?;
        Some(self)
    }

    /// Drops an argument, which must be `RZ` or `PT`.
    pub(super) fn drop_constant(&mut self, position: usize) -> Option<&mut Self> {
        self.arguments.get(position)?.is_constant_register().then(|| self.arguments.remove(position))?;
        Some(self)
    }
}

/// The instruction for a line at `pc`, and the result that it implies, if the line is understood. `resolve`
/// gives what a label or a relocated expression comes to.
pub(super) fn translate(
    line: &Line<'_>,
    pc: Pc,
    resolve: impl Fn(&str) -> Option<Value>,
) -> Option<(Instruction, Option<(Register, u64)>)> {
    let (guard, text) = match line.text.strip_prefix('@') {
        Some(guarded) => guarded.split_once(' ').map(|(guard, text)| (Some(guard), text.trim_start()))?,
        None => (None, line.text),
    };
    let guard = guard
        .map_or(Some(Argument::TRUE), |guard| Argument::parse(guard, 0))?
        .source(OperandKind::Predicate)?;
    let guard = match guard.value {
        Value::Register(predicate) => Some(Guard { predicate, negated: !guard.modifier.is_empty() }),
        Value::Immediate(0) => return Some((bare(Op::Nop), None)),
        _ => None,
    };

    let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
    let mut words = mnemonic.split('.');
    let opcode = words.next()?;
    let opcode = opcode.strip_prefix('U').unwrap_or(opcode);
    let counts_groups = operands.starts_with("SB0,");
    let arguments = if machine::does_nothing(opcode) && !counts_groups {
        Vec::new()
    } else {
        arguments(operands, line.immediate, resolve)?
    };
    let mut statement = Statement { opcode, modifiers: words.collect(), arguments, pc, implied: None };
    // A family leaves alone what is not its own, so at most one touches the statement.
    let families =
        [arithmetic::rule, floating::rule, super::copies::rule, super::matrix::rule, machine::rule];
    let Translation { op, mut results, sources } =
        families.into_iter().find_map(|rule| rule(&mut statement))?;

    let shape = op.shape();
    (results.len() <= shape.destinations.len() && sources.len() == shape.sources.len()).then_some(())?;
    results.resize(shape.destinations.len(), Argument::ZERO);
    let destinations = results.iter().zip(shape.destinations).map(|(result, kind)| result.destination(kind));
    let sources = sources
        .iter()
        .zip(shape.sources)
        .map(|(source, kind)| source.source(kind).filter(|_| !source.is_odd_byte));
    let instruction = Instruction {
        guard,
        op,
        destinations: destinations.collect::<Option<_>>()?,
        sources: sources.collect::<Option<_>>()?,
    };
    Some((instruction, statement.implied))
}

/// An instruction that has no operands.
pub(super) fn bare(op: Op) -> Instruction {
    Instruction { guard: None, op, destinations: Default::default(), sources: Default::default() }
}

fn arguments<'a>(
    text: &'a str,
    immediate: u32,
    resolve: impl Fn(&str) -> Option<Value>,
) -> Option<Vec<Argument<'a>>> {
    // An indirect branch has a space, not a comma, before its base.
    let split = |operand: &'a str| {
        let (register, base) =
            operand.split_once(' ').filter(|_| operand.starts_with(['R', 'U'])).unwrap_or((operand, ""));
        [register, base.trim()]
    };
    let operands = text.split(',').map(str::trim).flat_map(split).filter(|operand| !operand.is_empty());
    let argument = |operand: &'a str| match operand.contains('(') {
        true => resolve(operand.trim_start_matches('`').trim_matches(['(', ')']))
            .map(|value| Form::Value(value).into()),
        false => Argument::parse(operand, immediate),
    };
    let mut arguments: Vec<Argument<'a>> = operands.map(argument).collect::<Option<_>>()?;
    // A pair of halves is written as two numbers.
    arguments.dedup_by(|second, first| matches!((first.form, second.form), (Form::Float(_), Form::Float(_))));
    Some(arguments)
}
