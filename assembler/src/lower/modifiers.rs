//! Reading an instruction's modifiers.
//!
//! A rule takes the modifiers that it understands, in any order. Whatever is left over is an error,
//! so a modifier can never be ignored by accident.

use isa::compute::{Flags, Rounding};

use super::emit::flag_if;
use super::function::Lowering;
use crate::diagnostic::{Error, Result, quoted};
use crate::ptx::Type;
use crate::ptx::ast::Word;

const ROUNDINGS: [(&str, Rounding); 4] =
    [("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)];

/// The modifiers of the current instruction that no rule has taken yet.
#[derive(Default)]
pub(super) struct Modifiers<'s> {
    left: Vec<Word<'s>>,
    /// Those that the rule looked for, to suggest in place of a misspelt one.
    sought: Vec<&'static str>,
}

impl<'s> Modifiers<'s> {
    pub(super) fn reset(&mut self, modifiers: &[Word<'s>]) {
        self.left.clear();
        self.left.extend(modifiers);
        self.sought.clear();
    }
}

impl Lowering<'_, '_> {
    /// Takes the modifier `name`, if it is there.
    pub(super) fn has(&mut self, name: &'static str) -> bool {
        self.modifiers.sought.push(name);
        let position = self.modifiers.left.iter().position(|modifier| modifier.text == name);
        position.map(|position| self.modifiers.left.remove(position)).is_some()
    }

    /// Takes the first modifier that `parse` understands, and returns its meaning.
    pub(super) fn take_parsed<T>(&mut self, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let position = self.modifiers.left.iter().position(|modifier| parse(modifier.text).is_some())?;
        parse(self.modifiers.left.remove(position).text)
    }

    pub(super) fn has_modifiers_left(&self) -> bool {
        !self.modifiers.left.is_empty()
    }

    pub(super) fn flag(&mut self, name: &'static str, flag: Flags) -> Flags {
        flag_if(self.has(name), flag)
    }

    /// Takes one of a set of modifiers, and returns what the table pairs it with.
    pub(super) fn choice<T: Copy>(&mut self, table: &[(&'static str, T)]) -> Option<T> {
        table.iter().find(|(name, _)| self.has(name)).map(|&(_, meaning)| meaning)
    }

    pub(super) fn required<T: Copy>(&mut self, table: &[(&'static str, T)]) -> Result<T> {
        self.choice(table).ok_or_else(|| self.missing(table.iter().map(|(name, _)| format!(".{name}"))))
    }

    /// Takes one of a set of modifiers that change nothing here.
    pub(super) fn ignore(&mut self, names: &[&'static str]) {
        names.iter().any(|name| self.has(name));
    }

    pub(super) fn rounding(&mut self) -> Option<Rounding> {
        self.choice(&ROUNDINGS)
    }

    pub(super) fn required_rounding(&mut self) -> Result<Rounding> {
        self.required(&ROUNDINGS)
    }

    /// Takes the next type, which must be in one of the lists.
    pub(super) fn ty(&mut self, allowed: &[&[Type]]) -> Result<Type> {
        let allowed = || allowed.iter().copied().flatten();
        let mut left = self.modifiers.left.iter().enumerate();
        let Some((position, ty)) =
            left.find_map(|(position, word)| Some((position, word.text.parse().ok()?)))
        else {
            return Err(self.missing(allowed().map(Type::to_string)));
        };
        let span = self.modifiers.left.remove(position).span;
        if !allowed().any(|&candidate| candidate == ty) {
            let error = Error::new(
                span,
                format!("the type `{ty}` is not valid for `{}`", self.instruction.opcode.text),
            );
            return Err(error.with_help(format!("expected {}", one_of(allowed().map(Type::to_string)))));
        }
        Ok(ty)
    }

    fn missing(&self, names: impl Iterator<Item = String>) -> Error {
        let message = format!("{} is missing a modifier: expected {}", self.quoted_name(), one_of(names));
        Error::new(self.instruction.name_span(), message)
    }

    pub(super) fn check_no_modifier_is_left(&self) -> Result<()> {
        let Some(modifier) = self.modifiers.left.first() else { return Ok(()) };
        let text = format!(".{}", modifier.text);
        let error = Error::new(
            modifier.span,
            format!("unexpected modifier {} in {}", quoted(&text), self.quoted_name()),
        );
        let others = self.modifiers.sought.iter().filter(|&&name| name != modifier.text);
        Err(error.suggesting(&text, others.map(|name| format!(".{name}"))))
    }
}

fn one_of(names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} or {last}", names.join(", ")) }
}
