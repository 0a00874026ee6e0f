//! A parsed file with its top-level names indexed.

use std::cell::OnceCell;

use isa::{Signature, SourceFile, SourceLine};
use rustc_hash::FxHashMap;

use super::scope::{Symbol, check_unique};
use super::signature;
use super::survey::Survey;
use crate::builtin::ir::FunctionId;
use crate::diagnostic::{Error, Result, quoted};
use crate::ptx::ast::{self, Function, Position, Shape, Word};
use crate::ptx::{self, Space};
use crate::reserved;
use crate::source::{Lines, Span};

#[derive(Clone, Copy)]
enum Item {
    Variable(usize),
    Function(FunctionId),
}

pub(crate) struct Module<'s> {
    pub(super) text: &'s str,
    pub(super) lines: Lines,
    pub(super) tree: ast::Module<'s>,
    /// Each name's definition, or its declaration if it has none.
    items: FxHashMap<&'s str, Item>,
    address_taken: OnceCell<Vec<FunctionId>>,
}

impl<'s> Module<'s> {
    pub(crate) fn is_debug(&self) -> bool {
        self.tree.is_debug
    }

    pub(crate) fn parse(text: &'s str) -> Result<Self> {
        let mut tree = ptx::parse_module(text)?;
        tree.variables.extend(text.contains(reserved::SCRATCH).then(reserved_scratch));
        let mut module = Self {
            text,
            lines: Lines::new(text),
            tree,
            items: FxHashMap::default(),
            address_taken: OnceCell::new(),
        };
        for index in 0..module.tree.variables.len() {
            let variable = &module.tree.variables[index];
            if matches!(variable.space, Space::Reg | Space::Param | Space::Local)
                || matches!(variable.shape, Shape::Numbered(_))
            {
                let message =
                    format!("this `{}` variable must be declared inside a function", variable.space);
                return Err(Error::new(variable.name.span, message));
            }
            module.add(variable.name, Item::Variable(index))?;
        }
        for index in 0..module.tree.functions.len() {
            module.add(module.tree.functions[index].name, Item::Function(FunctionId(index as u32)))?;
        }
        for &(alias, original) in &module.tree.aliases {
            let undeclared =
                || Error::new(original.span, format!("undeclared function {}", quoted(original.text)));
            let item = *module.items.get(original.text).ok_or_else(undeclared)?;
            module.items.insert(alias.text, item);
        }
        Ok(module)
    }

    fn add(&mut self, name: Word<'s>, item: Item) -> Result<()> {
        let is_definition = |item: &Item| match *item {
            Item::Variable(index) => !self.tree.variables[index].is_extern,
            Item::Function(id) => self.tree.functions[id.index()].body.is_some(),
        };
        let defined = self.items.get(name.text).copied().filter(is_definition);
        if is_definition(&item) {
            check_unique(name, defined)?;
        }
        self.items.insert(name.text, defined.unwrap_or(item));
        Ok(())
    }

    pub(super) fn symbol(&self, name: &str) -> Option<Symbol<'_, 's>> {
        Some(match *self.items.get(name)? {
            Item::Variable(index) => Symbol::Static(&self.tree.variables[index]),
            Item::Function(id) => Symbol::Function(id),
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'s str> {
        self.items.keys().copied()
    }

    pub(super) fn function(&self, id: FunctionId) -> &Function<'s> {
        &self.tree.functions[id.index()]
    }

    /// The device function that `name` is defined as.
    pub(super) fn device_function(&self, name: &str) -> Option<FunctionId> {
        let Item::Function(id) = *self.items.get(name)? else { return None };
        (!self.function(id).is_kernel && self.function(id).body.is_some()).then_some(id)
    }

    pub(super) fn kernels(&self) -> impl Iterator<Item = &Function<'s>> {
        self.tree.functions.iter().filter(|function| function.is_kernel && function.body.is_some())
    }

    pub(crate) fn signatures(&self) -> Result<Vec<Signature>> {
        self.kernels().map(signature::of).collect()
    }

    /// The functions that an indirect call may reach. One kernel may store an address for another
    /// to call, so the whole file is searched.
    pub(super) fn address_taken(&self) -> Result<&[FunctionId]> {
        if let Some(functions) = self.address_taken.get() {
            return Ok(functions);
        }
        let mut names: Vec<&str> = self.tree.variables.iter().flat_map(initial_symbols).collect();
        for function in &self.tree.functions {
            let survey = Survey::of(self.text, function)?;
            names.extend(survey.statics().flat_map(initial_symbols));
            names.extend(
                survey
                    .mentioned
                    .iter()
                    .filter(|name| survey.takes_address_of(name) && self.items.contains_key(*name)),
            );
        }
        let mut functions: Vec<_> = names.into_iter().filter_map(|name| self.device_function(name)).collect();
        functions.sort_unstable();
        functions.dedup();
        Ok(self.address_taken.get_or_init(|| functions))
    }

    pub(super) fn files(&self) -> Vec<SourceFile> {
        self.tree.files.iter().map(|(_, path)| SourceFile { path: path.clone() }).collect()
    }

    /// Line 0 marks code that the compiler made up.
    pub(super) fn source_line(&self, Position { file, line, .. }: Position) -> Option<SourceLine> {
        let index = self.tree.files.binary_search_by_key(&file, |&(number, _)| number).ok()?;
        (line != 0).then_some(SourceLine { file: index as u32, line })
    }
}

/// As if it were declared first in the file.
fn reserved_scratch<'s>() -> ast::Variable<'s> {
    ast::Variable {
        name: Word { text: reserved::SCRATCH, span: Span::default() },
        space: Space::Shared,
        is_extern: false,
        ty: ptx::Type::B8,
        lanes: 1,
        align: reserved::SCRATCH_ALIGNMENT,
        shape: Shape::Array(reserved::SCRATCH_BYTES),
        initializer: None,
    }
}

fn initial_symbols<'s>(variable: &ast::Variable<'s>) -> impl Iterator<Item = &'s str> {
    variable
        .initializer
        .iter()
        .flat_map(|initializer| &initializer.addresses)
        .map(|address| address.symbol.text)
}
