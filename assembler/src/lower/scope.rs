//! The names that a function's blocks declare.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::builtin::ir::{BlockId, Builder, FunctionId, Reg, Slot};
use crate::diagnostic::{Error, Result, quoted};
use crate::ptx::Type;
use crate::ptx::ast::{Variable, Word};

/// What a name stands for.
#[derive(Clone, Debug)]
pub(super) enum Symbol<'a, 's> {
    /// `regs` holds each element of a vector in turn.
    Register {
        ty: Type,
        lanes: u32,
        regs: Rc<[Reg]>,
    },
    /// A `.param` of a device function or of a call, held in registers.
    Parameter(&'a Variable<'s>, Rc<[Reg]>),
    /// At this offset in the launch's constant bank.
    KernelParameter(&'a Variable<'s>, u32),
    /// A `.local` variable, or a parameter whose address is taken.
    Stack(&'a Variable<'s>, Slot),
    /// A `.global`, `.const` or `.shared` variable.
    Static(&'a Variable<'s>),
    Function(FunctionId),
    Label(BlockId),
    BranchTargets(&'a [Word<'s>]),
    CallTargets,
}

impl Symbol<'_, '_> {
    /// New registers for a declaration.
    pub(super) fn register(builder: &mut Builder, name: &str, declaration: &Variable<'_>) -> Self {
        let Variable { ty, lanes, .. } = *declaration;
        let new = |_| if ty == Type::Pred { builder.predicate() } else { builder.word() };
        let regs: Rc<[Reg]> = (0..ty.words() * lanes as usize).map(new).collect();
        builder.name(name, &regs);
        Self::Register { ty, lanes, regs }
    }
}

#[derive(Default)]
struct Scope<'a, 's> {
    names: FxHashMap<&'s str, Symbol<'a, 's>>,
    /// `%r<N>` by its stem. Each register is made when it is first used, since `N` may be huge.
    numbered: FxHashMap<&'s str, (u32, &'a Variable<'s>)>,
}

/// The open blocks, innermost last.
#[derive(Default)]
pub(super) struct Scopes<'a, 's>(Vec<Scope<'a, 's>>);

impl<'a, 's> Scopes<'a, 's> {
    pub(super) fn open(&mut self) {
        self.0.push(Scope::default());
    }

    pub(super) fn close(&mut self) {
        self.0.pop();
    }

    pub(super) fn declare(&mut self, name: Word<'s>, symbol: Symbol<'a, 's>) -> Result<()> {
        check_unique(name, self.0.last_mut().and_then(|scope| scope.names.insert(name.text, symbol)))
    }

    pub(super) fn declare_numbered(&mut self, variable: &'a Variable<'s>, count: u32) -> Result<()> {
        let name = variable.name;
        check_unique(
            name,
            self.0.last_mut().and_then(|scope| scope.numbered.insert(name.text, (count, variable))),
        )
    }

    pub(super) fn find(&mut self, name: &'s str, builder: &mut Builder) -> Option<Symbol<'a, 's>> {
        self.0.iter_mut().rev().find_map(|scope| {
            if let Some(symbol) = scope.names.get(name) {
                return Some(symbol.clone());
            }
            let declaration = stems(name).find_map(|(stem, number)| {
                scope
                    .numbered
                    .get(stem)
                    .filter(|(count, _)| number < *count)
                    .map(|&(_, declaration)| declaration)
            })?;
            let symbol = Symbol::register(builder, name, declaration);
            scope.names.insert(name, symbol.clone());
            Some(symbol)
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'s str> {
        self.0.iter().flat_map(|scope| scope.names.keys().copied())
    }

    /// Explains a name that is just past the end of a numbered declaration.
    pub(super) fn range_help(&self, name: &str) -> Option<String> {
        let (stem, count) = stems(name).find_map(|(stem, _)| {
            self.0.iter().rev().find_map(|scope| scope.numbered.get(stem)).map(|&(count, _)| (stem, count))
        })?;
        Some(format!("`{stem}<{count}>` declares `{stem}0` to `{stem}{}`", count.checked_sub(1)?))
    }
}

/// Each way to read `name` as a stem and a number: `%r12` is `%r1` and 2, or `%r` and 12.
fn stems(name: &str) -> impl Iterator<Item = (&str, u32)> {
    let digits = name.bytes().rev().take(10).take_while(u8::is_ascii_digit).count();
    (1..=digits).rev().filter_map(move |length| {
        let (stem, number) = name.split_at(name.len() - length);
        Some((stem, number.parse().ok().filter(|_| length == 1 || !number.starts_with('0'))?))
    })
}

pub(super) fn check_unique<T>(name: Word<'_>, earlier: Option<T>) -> Result<()> {
    match earlier {
        Some(_) => Err(Error::new(name.span, format!("{} is defined twice", quoted(name.text)))),
        None => Ok(()),
    }
}
