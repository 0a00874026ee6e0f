//! Branches, calls, and the ways in which a thread ends.

use isa::{Op, Service};

use super::Rules;
use crate::builtin::ir::{BlockId, FunctionId, Reg, Terminator, Word};
use crate::diagnostic::{Error, Result, quoted};
use crate::lower::function::{Lowering, parameter_words};
use crate::lower::scope::Symbol;
use crate::lower::value::Value;
use crate::ptx::Type::*;
use crate::ptx::ast::{Operand, OperandKind, Variable};
use crate::source::Span;

pub(super) const RULES: Rules = &[
    ("bra", bra),
    ("brx", brx),
    ("call", call),
    ("ret", ret),
    ("exit", |l| end(l, Terminator::Exit)),
    ("trap", |l| end(l, Terminator::Trap)),
    // With no debugger attached, a breakpoint stops the launch.
    ("brkpt", |l| end(l, Terminator::Trap)),
    ("nanosleep", nanosleep),
    ("pmevent", pmevent),
    ("griddepcontrol", griddepcontrol),
];

/// The runtime's functions, with the words of each argument.
const SERVICES: [(&str, Service, &[usize]); 4] = [
    ("vprintf", Service::Printf, &[2, 2]),
    ("__assertfail", Service::AssertFail, &[2, 2, 1, 2, 2]),
    ("malloc", Service::Malloc, &[2]),
    ("free", Service::Free, &[2]),
];

impl<'s> Lowering<'_, 's> {
    pub(in crate::lower) fn label(&mut self, name: &'s str, span: Span) -> Result<BlockId> {
        match self.resolve(name, span, "label")? {
            Symbol::Label(block) => Ok(block),
            _ => Err(Error::new(span, format!("expected a label, found {}", quoted(name)))),
        }
    }
}

fn name<'s>(l: &Lowering<'_, 's>, operand: &Operand<'s>, what: &str) -> Result<&'s str> {
    if let OperandKind::Name(name) = operand.kind { Ok(name) } else { Err(l.expected(operand, what)) }
}

fn bra(l: &mut Lowering) -> Result<()> {
    l.ignore(&["uni"]);
    let [target] = l.operands()?;
    let block = l.label(name(l, target, "a label")?, target.span)?;
    match l.guard {
        Some(condition) => l.builder.branch(condition, block),
        None => l.builder.terminate(None, Terminator::Jump(block.into())),
    }
    Ok(())
}

fn brx(l: &mut Lowering) -> Result<()> {
    const LIST: &str = "the label of a `.branchtargets` list";
    l.required(&[("idx", ())])?;
    l.ignore(&["uni"]);
    let [index, list] = l.operands()?;
    let index = l.read(index, U32)?;
    let Symbol::BranchTargets(targets @ [_, ..]) = l.resolve(name(l, list, LIST)?, list.span, "label")?
    else {
        return Err(l.expected(list, LIST));
    };
    let edges = targets
        .iter()
        .map(|target| l.label(target.text, target.span).map(Into::into))
        .collect::<Result<_>>()?;
    l.builder.terminate(l.guard, Terminator::Table(index.words()[0], edges));
    Ok(())
}

fn ret(l: &mut Lowering) -> Result<()> {
    l.ignore(&["uni"]);
    let [] = l.operands()?;
    l.leave();
    Ok(())
}

fn end(l: &mut Lowering, terminator: Terminator) -> Result<()> {
    let [] = l.operands()?;
    l.builder.terminate(l.guard, terminator);
    Ok(())
}

/// `call [(RESULTS),] TARGET [, (ARGUMENTS)] [, PROTOTYPE]`
fn call(l: &mut Lowering) -> Result<()> {
    l.ignore(&["uni"]);
    let mut operands = l.instruction.operands.iter().peekable();
    let is_list = |operand: &&Operand| matches!(operand.kind, OperandKind::List(_));
    let results = items(operands.next_if(is_list));
    let target = operands.next().ok_or_else(|| l.error("is missing the function to call"))?;
    let arguments = items(operands.next_if(is_list));
    let callee = match l.resolve(name(l, target, "a function")?, target.span, "function")? {
        Symbol::Function(id) => Some(id),
        _ => None,
    };
    // After an indirect call comes a prototype or a list of targets, which nothing here depends on.
    if let Some(extra) = operands.nth(usize::from(callee.is_none())) {
        return Err(l.expected(extra, "`;`"));
    }
    l.branching_on_guard(|l| match callee {
        Some(id) => call_directly(l, id, target, results, arguments),
        None => {
            let address = l.read(target, U64)?.words()[0];
            let arguments = arguments.iter().map(|argument| argument_words(l, argument, None));
            let arguments = arguments.collect::<Result<Vec<_>>>()?.concat();
            let results =
                results.iter().map(|result| result_registers(l, result)).collect::<Result<Vec<_>>>()?;
            l.builder.call_indirect(address, &results.concat(), &arguments);
            Ok(())
        }
    })
}

fn items<'a, 's>(list: Option<&'a Operand<'s>>) -> &'a [Operand<'s>] {
    if let Some(Operand { kind: OperandKind::List(items), .. }) = list { items } else { &[] }
}

fn call_directly<'s>(
    l: &mut Lowering<'_, 's>,
    id: FunctionId,
    target: &Operand<'s>,
    results: &[Operand<'s>],
    arguments: &[Operand<'s>],
) -> Result<()> {
    let callee = l.module.function(id);
    let complain = |what: &str| {
        Error::new(target.span, format!("{} {what}", quoted(&crate::demangle(callee.name.text))))
    };
    if callee.is_kernel {
        return Err(complain("is a kernel, which cannot be called"));
    }
    if (results.len(), arguments.len()) != (callee.results.len(), callee.parameters.len()) {
        let expected = format!("{} arguments and {} results", callee.parameters.len(), callee.results.len());
        return Err(complain(&format!("is declared with {expected}, which this call does not match")));
    }
    let (mut passed, mut received) = (Vec::new(), Vec::new());
    for (argument, formal) in arguments.iter().zip(&callee.parameters) {
        let words = argument_words(l, argument, Some(formal))?;
        passed.push(fit(words, argument, formal)?);
    }
    for (result, formal) in results.iter().zip(&callee.results) {
        let regs = result_registers(l, result)?;
        received.extend(fit(regs, result, formal)?);
    }
    if callee.body.is_some() {
        l.builder.call(id, &received, &passed.concat());
        return Ok(());
    }
    let is_called = |(name, _, sizes): &&(&str, Service, &[usize])| {
        *name == callee.name.text && passed.iter().map(Vec::len).eq(sizes.iter().copied())
    };
    let Some(&(_, service, _)) = SERVICES.iter().find(is_called) else {
        let help = "the runtime provides only `vprintf`, `__assertfail`, `malloc` and `free`; every other function \
                    must be in this file";
        return Err(complain("is not defined in this file, and not implemented by warpsim").with_help(help));
    };
    let sources: Vec<_> = passed.into_iter().map(Value::new).collect();
    match service {
        Service::Printf => l.effect_into(Op::Service(service), &received[..received.len().min(1)], &sources),
        Service::AssertFail => drop(l.effect::<0>(Op::Service(service), &sources[..4])),
        Service::Malloc => {
            let [pointer] = l.effect(Op::Service(service), &sources);
            l.store_words(&received, pointer.words());
        }
        Service::Free => drop(l.effect::<0>(Op::Service(service), &sources)),
    }
    Ok(())
}

/// Checks that an argument or a result has the size of its formal parameter.
fn fit<T>(words: Vec<T>, actual: &Operand, formal: &Variable) -> Result<Vec<T>> {
    if words.len() != parameter_words(formal)? {
        let message = format!(
            "size mismatch: the function's {} has {} bytes",
            quoted(formal.name.text),
            formal.bytes()
        );
        return Err(Error::new(actual.span, message));
    }
    Ok(words)
}

fn argument_words<'s>(
    l: &mut Lowering<'_, 's>,
    argument: &Operand<'s>,
    formal: Option<&Variable<'s>>,
) -> Result<Vec<Word>> {
    let OperandKind::Name(name) = argument.kind else {
        return Ok(l.read(argument, formal.map_or(B32, |formal| formal.ty))?.words().to_vec());
    };
    let symbol = l.resolve(name, argument.span, "parameter")?;
    l.passed_words(&symbol).ok_or_else(|| l.expected(argument, "a register or a call's `.param` variable"))
}

fn result_registers<'s>(l: &mut Lowering<'_, 's>, result: &Operand<'s>) -> Result<Vec<Reg>> {
    const RESULT: &str = "a register or a call's `.param` variable";
    match l.resolve(name(l, result, RESULT)?, result.span, "parameter")? {
        Symbol::Register { ty, regs, .. } if ty != Pred => Ok(regs.to_vec()),
        Symbol::Parameter(_, regs) => Ok(regs.to_vec()),
        _ => Err(l.expected(result, RESULT)),
    }
}

fn nanosleep(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[&[U32]])?;
    let [time] = l.operands()?;
    let time = l.read(time, ty)?;
    l.effect::<0>(Op::Sleep, &[time]);
    Ok(())
}

/// Signals a profiler, of which there is none.
fn pmevent(l: &mut Lowering) -> Result<()> {
    l.ignore(&["mask"]);
    let [event] = l.operands()?;
    l.read_constant(event, u16::MAX.into())?;
    l.effect::<0>(Op::Nop, &[]);
    Ok(())
}

/// A launch starts only when those before it have ended, so there is never anything to wait for.
fn griddepcontrol(l: &mut Lowering) -> Result<()> {
    l.required(&[("launch_dependents", ()), ("wait", ())])?;
    let [] = l.operands()?;
    l.effect::<0>(Op::Nop, &[]);
    Ok(())
}
