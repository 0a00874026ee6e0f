//! Walks one function's statements, keeps its scopes, and hands each instruction to its rule.

use std::rc::Rc;

use isa::{Access, Op, Origin, SourceLine, Width, abi};
use rustc_hash::FxHashMap;

use super::layout::Layout;
use super::modifiers::Modifiers;
use super::module::Module;
use super::scope::{Scopes, Symbol};
use super::survey::Survey;
use super::value::{Value, ZERO, wide};
use super::{rules, signature};
use crate::builtin::ir::{self, Builder, Condition, Opcode, Reg, Slot, Terminator};
use crate::diagnostic::{Error, Result, quoted};
use crate::limits;
use crate::ptx::ast::{Function, Instruction, Location, Position, Shape, Statement, Variable};
use crate::ptx::{Space, Type};

/// The state in which rules run. `'s` is the source text, and `'a` the trees and tables made from it.
pub(super) struct Lowering<'a, 's> {
    pub(super) module: &'a Module<'s>,
    pub(super) layout: &'a mut Layout,
    pub(super) function: &'a Function<'s>,
    pub(super) survey: &'a Survey<'s>,
    pub(super) target: &'a isa::Target,
    pub(super) builder: Builder,
    pub(super) scopes: Scopes<'a, 's>,
    /// The instruction being lowered.
    pub(super) instruction: &'a Instruction<'s>,
    pub(super) modifiers: Modifiers<'s>,
    pub(super) guard: Option<Condition>,
    /// The condition code of extended-precision arithmetic.
    pub(super) carry: Reg,
    /// Registers that only ever hold one constant.
    pub(super) constants: FxHashMap<Reg, u32>,
    /// Where the next `alloca` would have gone when the function was entered, if it has any.
    pub(super) alloca_mark: Option<Value>,
    /// Where a device function's results are until it returns.
    results: Vec<Symbol<'a, 's>>,
    /// For each position that `.loc` has named, the one to report for code inlined there.
    call_sites: FxHashMap<Position, Position>,
}

pub(super) fn lower<'s>(
    module: &Module<'s>,
    layout: &mut Layout,
    function: &Function<'s>,
    survey: &Survey<'s>,
    target: &isa::Target,
) -> Result<ir::Function> {
    let result_words = function.results.iter().map(parameter_words).sum::<Result<usize>>()?;
    let mut builder = Builder::new(function.name.text, result_words);
    builder.origin.line = module.lines.of(function.name.span);
    let header = Instruction {
        guard: None,
        opcode: function.name,
        modifiers: Default::default(),
        operands: Vec::new(),
    };
    let mut lowering = Lowering {
        module,
        layout,
        function,
        survey,
        target,
        carry: builder.predicate(),
        builder,
        scopes: Scopes::default(),
        instruction: &header,
        modifiers: Modifiers::default(),
        guard: None,
        constants: FxHashMap::default(),
        alloca_mark: None,
        results: Vec::new(),
        call_sites: FxHashMap::default(),
    };
    lowering.scopes.open();
    lowering.declare_parameters()?;
    lowering.enter_alloca_area();
    lowering.body()?;
    lowering.guard = None;
    lowering.leave();
    Ok(lowering.builder.finish())
}

/// The words in which a parameter of a device function is passed.
pub(super) fn parameter_words(parameter: &Variable<'_>) -> Result<usize> {
    let refuse = |why: String| Err(Error::new(parameter.name.span, why));
    match parameter.bytes() {
        _ if parameter.ty == Type::Pred => refuse("passing a predicate is not implemented".to_owned()),
        _ if parameter.space == Space::Reg => Ok(parameter.ty.words() * parameter.lanes as usize),
        bytes if bytes.max(parameter.align.into()) <= limits::PARAMETER_BYTES => {
            Ok(bytes.div_ceil(4) as usize)
        }
        _ => refuse(format!("this parameter is past the limit of {} bytes", limits::PARAMETER_BYTES)),
    }
}

impl<'a, 's> Lowering<'a, 's> {
    fn declare_parameters(&mut self) -> Result<()> {
        let function = self.function;
        if function.is_kernel {
            for (variable, laid_out) in function.parameters.iter().zip(signature::of(function)?.parameters) {
                self.scopes.declare(
                    variable.name,
                    Symbol::KernelParameter(variable, abi::PARAMETERS + laid_out.offset),
                )?;
            }
            return Ok(());
        }
        for variable in &function.parameters {
            let regs = (0..parameter_words(variable)?).map(|_| self.builder.parameter()).collect();
            self.declare_parameter(variable, regs)?;
        }
        for variable in &function.results {
            let regs = self.new_words(parameter_words(variable)?).as_slice().into();
            let symbol = self.declare_parameter(variable, regs)?;
            self.results.push(symbol);
        }
        Ok(())
    }

    fn declare_parameter(&mut self, variable: &'a Variable<'s>, regs: Rc<[Reg]>) -> Result<Symbol<'a, 's>> {
        let symbol = if variable.space == Space::Reg {
            Symbol::Register { ty: variable.ty, lanes: variable.lanes, regs }
        } else if self.survey.takes_address_of(variable.name.text) {
            let slot = self.builder.slot(4 * regs.len() as u32, variable.align.max(4));
            for (index, &reg) in regs.iter().enumerate() {
                let [base, uniform, offset] = self.slot_word(slot, index);
                self.emit::<0>(Op::Store(STACK_WORD), &[base, uniform, offset, Value::new([reg])]);
            }
            Symbol::Stack(variable, slot)
        } else {
            Symbol::Parameter(variable, regs)
        };
        self.scopes.declare(variable.name, symbol.clone()).map(|()| symbol)
    }

    fn slot_word(&mut self, slot: Slot, index: usize) -> [Value; 3] {
        let base = self.builder.word();
        self.builder.emit(Opcode::SlotAddress(slot), &[&[base]], []);
        [Value::new([base]), ZERO, wide(4 * index as u64)]
    }

    /// The words of a parameter or a register, as a call or a return passes them.
    pub(super) fn passed_words(&mut self, symbol: &Symbol<'a, 's>) -> Option<Vec<ir::Word>> {
        match symbol {
            Symbol::Register { ty: Type::Pred, .. } => None,
            Symbol::Register { regs, .. } | Symbol::Parameter(_, regs) => {
                Some(regs.iter().map(|&reg| reg.into()).collect())
            }
            Symbol::Stack(variable, slot) if variable.space == Space::Param => {
                let load = |index| {
                    let address = self.slot_word(*slot, index);
                    self.emit::<1>(Op::Load(STACK_WORD), &address).0[0].words()[0]
                };
                Some((0..variable.bytes().div_ceil(4) as usize).map(load).collect())
            }
            _ => None,
        }
    }

    /// `ret`: returns from a device function, or ends a kernel's thread.
    pub(super) fn leave(&mut self) {
        let results = self.results.clone();
        let words = results.iter().filter_map(|result| self.passed_words(result)).flatten().collect();
        self.leave_alloca_area();
        let terminator = if self.function.is_kernel { Terminator::Exit } else { Terminator::Return(words) };
        self.builder.terminate(self.guard, terminator);
    }

    fn body(&mut self) -> Result<()> {
        let survey = self.survey;
        let mut labels = survey.labels.iter();
        for statement in &survey.statements {
            match statement {
                Statement::Open => {
                    self.scopes.open();
                    // A branch may come before its label, so a block's labels are declared as it opens.
                    for &index in labels.next().into_iter().flatten() {
                        self.declare_label(&survey.statements[index])?;
                    }
                }
                Statement::Close => self.scopes.close(),
                Statement::Declaration(variable) => self.declare(variable)?,
                Statement::Label(name) => {
                    let block = self.label(name.text, name.span)?;
                    self.builder.enter(block);
                }
                Statement::Location(location) => self.locate(*location),
                Statement::NoUnroll => self.builder.never_unroll(),
                Statement::Instruction(instruction) => {
                    self.lower_instruction(instruction).map_err(|error| self.with_source_line(error))?;
                }
                Statement::BranchTargets(..) | Statement::CallTargets(_) => {}
            }
        }
        Ok(())
    }

    fn declare_label(&mut self, statement: &'a Statement<'s>) -> Result<()> {
        match statement {
            Statement::Label(name) => self.scopes.declare(*name, Symbol::Label(self.builder.block())),
            Statement::BranchTargets(name, targets) => {
                self.scopes.declare(*name, Symbol::BranchTargets(targets))
            }
            Statement::CallTargets(name) => self.scopes.declare(*name, Symbol::CallTargets),
            _ => Ok(()),
        }
    }

    fn declare(&mut self, variable: &'a Variable<'s>) -> Result<()> {
        let name = variable.name;
        let symbol = match (variable.space, variable.shape) {
            (Space::Reg, Shape::Numbered(count)) => return self.scopes.declare_numbered(variable, count),
            (Space::Reg, Shape::Single) => Symbol::register(&mut self.builder, name.text, variable),
            (Space::Reg, _) => {
                return Err(Error::new(name.span, "registers cannot form an array: write `name<N>`"));
            }
            (_, Shape::Numbered(_)) => {
                return Err(Error::new(name.span, "only registers can be declared with `<N>`"));
            }
            (Space::Param, _) => {
                Symbol::Parameter(variable, self.new_words(parameter_words(variable)?).as_slice().into())
            }
            (Space::Local, _) if variable.bytes().max(variable.align.into()) > limits::LOCAL_BYTES => {
                let limit = limits::LOCAL_BYTES >> 10;
                let message =
                    format!("{} is past a thread's limit of {limit} KiB of local memory", quoted(name.text));
                return Err(Error::new(name.span, message));
            }
            (Space::Local, _) => {
                Symbol::Stack(variable, self.builder.slot(variable.bytes() as u32, variable.align))
            }
            (Space::Global | Space::Const | Space::Shared, _) => Symbol::Static(variable),
        };
        self.scopes.declare(name, symbol)
    }

    /// Code inlined from another file, such as an intrinsic's header, is reported at its call.
    fn locate(&mut self, Location { position, inlined_at }: Location) {
        let caller = inlined_at.map(|site| self.call_sites.get(&site).copied().unwrap_or(site));
        let reported = caller.filter(|caller| caller.file != position.file).unwrap_or(position);
        self.call_sites.insert(position, reported);
        self.builder.origin.source = self.module.source_line(reported);
    }

    /// Whoever ran a `.cu` file has never seen its PTX.
    fn with_source_line(&self, error: Error) -> Error {
        let Some(SourceLine { file, line }) = self.builder.origin.source else { return error };
        error.with_help(format!("this was compiled from {}:{line}", self.module.tree.files[file as usize].1))
    }

    fn lower_instruction(&mut self, instruction: &'a Instruction<'s>) -> Result<()> {
        self.instruction = instruction;
        self.builder.origin =
            Origin { line: self.module.lines.of(instruction.opcode.span), ..self.builder.origin };
        self.modifiers.reset(&instruction.modifiers);
        let rule = rules::find(self)?;
        self.guard = None;
        if let Some(guard) = &instruction.guard {
            // A copy, since the instruction may write its own guard before its last result.
            let condition = self.read(guard, Type::Pred)?.condition();
            let copy = self.builder.predicate();
            self.builder.copy(copy, condition.predicate);
            self.guard = Some(Condition::new(copy, condition.negated));
        }
        rule(self)?;
        self.check_no_modifier_is_left()
    }

    /// The one constant that `value` can be, if there is one.
    pub(super) fn known(&self, value: Value) -> Option<u32> {
        value.known().or_else(|| self.constants.get(&value.words()[0].reg()?).copied())
    }

    /// The current instruction's opcode and modifiers, for messages.
    pub(super) fn quoted_name(&self) -> String {
        quoted(&self.module.text[self.instruction.name_span().range()])
    }

    pub(super) fn error(&self, complaint: &str) -> Error {
        Error::new(self.instruction.name_span(), format!("{} {complaint}", self.quoted_name()))
    }
}

pub(super) const STACK_WORD: Access = Access::plain(isa::Space::Local, Width::B32);
