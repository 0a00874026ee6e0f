//! The order of the passes for one function.

use isa::{RegisterFile, Target};

use super::allocate::{self, Allocation, Exhausted, Footprint, Request};
use super::analysis::{Cfg, Convergence, find_joins};
use super::budget::{self, Budget};
use super::emit::Compiled;
use super::ir::{BlockId, Function, Opcode, Terminator};
use super::machine::{balance, debugging, operands, rematerialise, schedule, uniform};
use super::optimise::simplify::Rule;
use super::optimise::{
    atomics, control_flow, dead_code, fuse, hoist, predicate, rules, simplify, sink, unroll, vectorise, wide,
};
use super::{Error, Pass, Passes, calls, reconverge, ssa, verify};

/// The hardware's limit on a thread's local memory.
pub(super) const STACK_LIMIT: u64 = 512 << 10;

/// How deeply nested branches can be if-converted.
const PREDICATION_ROUNDS: usize = 2;
/// When allocation overshoots the scheduler's target, a function up to this size is scheduled again, each time
/// leaving more registers spare.
const RESCHEDULED_SIZE: usize = 20_000;
const SPARE_REGISTERS: [u16; 4] = [0, 2, 4, 8];

pub(super) fn stack_too_large(name: &str, bytes: u64) -> Error {
    Error::new(format!("`{name}` needs {bytes} bytes of local memory a thread; the limit is {STACK_LIMIT}"))
}

#[derive(Clone, Copy)]
pub(super) struct Pipeline<'a> {
    pub target: &'a Target,
    pub passes: Passes,
    /// Whether to compile as ptxas does for a debugger.
    pub debug: bool,
    pub budget: Budget,
    /// Every frame is a multiple of this, which keeps the stack pointer aligned for every slot.
    pub frame_alignment: u32,
    pub is_kernel: bool,
    pub clobbers: &'a dyn Fn(Opcode) -> Footprint,
}

type Allocated = Result<(Function, Allocation), Exhausted>;

impl Pipeline<'_> {
    pub(super) fn run(&self, mut function: Function) -> Result<Compiled, Error> {
        calls::pass_excess_in_memory(&mut function);
        let slot_bytes = calls::lay_out_frame(&mut function);
        if slot_bytes > STACK_LIMIT {
            return Err(stack_too_large(&function.name, slot_bytes));
        }
        if self.passes.marks_unset {
            super::unset::mark(&mut function);
        }
        self.step("ssa", &mut function, ssa::construct)?;
        self.optimise(&mut function)?;
        let (name, returns_together) =
            (function.name.clone(), !self.is_kernel && self.returns_together(&mut function));
        let (mut function, mut allocation) = self.fit(function, slot_bytes as u32)?.map_err(|_| {
            let limit = budget::reported(self.budget.limit);
            Error::new(format!(
                "`{name}` has an instruction that needs more than the {limit} registers allowed"
            ))
        })?;
        if self.passes.has(Pass::Balance) {
            balance::run(&mut function, &allocation);
        }
        let spill_bytes = allocation.frame_bytes - slot_bytes as u32;
        if self.debug && !self.is_kernel {
            debugging::preserve_registers(&mut function, &mut allocation);
        }
        let frame_bytes = allocation.frame_bytes.next_multiple_of(self.frame_alignment);
        Ok(Compiled {
            function,
            allocation,
            frame_bytes,
            spill_bytes,
            returns_together,
            keeps_copies: !self.passes.has(Pass::Coalesce),
            keeps_jumps: self.debug,
        })
    }

    fn returns_together(&self, function: &mut Function) -> bool {
        let cfg = control_flow::shape_loops(function);
        let convergence = Convergence::analyse(function, &find_joins(function, &cfg), true);
        let returns = |&block: &BlockId| matches!(function[block].terminator, Terminator::Return(_));
        function.block_ids().filter(returns).all(|block| convergence.is_convergent(block))
    }

    fn optimise(&self, function: &mut Function) -> Result<(), Error> {
        self.pass(Pass::DeadCode, function, dead_code::run)?;
        self.pass(Pass::Combine, function, wide::gather)?;
        self.clean(function, rules::CANONICAL)?;
        self.pass(Pass::ControlFlow, function, control_flow::tidy)?;
        self.clean(function, rules::CANONICAL)?;
        self.pass(Pass::Fuse, function, fuse::run)?;
        self.pass(Pass::DeadCode, function, dead_code::run)?;
        if self.passes.has(Pass::Reconverge) {
            self.pass(Pass::AggregateAtomics, function, |function| atomics::run(function, self.is_kernel))?;
        }
        if !Cfg::arrange(function).loops.is_empty() {
            self.pass(Pass::Hoist, function, |function| hoist::run(function, &self.budget))?;
            self.pass(Pass::Unroll, function, |function| unroll::run(function, self.is_kernel))?;
            self.clean(function, rules::CANONICAL)?;
            self.pass(Pass::ControlFlow, function, control_flow::tidy)?;
        }
        self.pass(Pass::Combine, function, wide::expand)?;
        self.pass(Pass::DeadCode, function, dead_code::run)?;
        self.clean(function, rules::CANONICAL)?;
        self.pass(Pass::Hoist, function, sink::run)?;
        self.pass(Pass::Vectorise, function, vectorise::run)?;
        self.clean(function, rules::SELECTING)?;
        self.convert_branches(function)
    }

    fn convert_branches(&self, function: &mut Function) -> Result<(), Error> {
        for _ in 0..PREDICATION_ROUNDS {
            let mut changed = false;
            self.pass(Pass::ControlFlow, function, control_flow::tidy)?;
            self.pass(Pass::Predicate, function, |function| {
                changed = predicate::run(function, self.is_kernel)
            })?;
            if !changed {
                break;
            }
            self.pass(Pass::ControlFlow, function, control_flow::tidy)?;
            self.clean(function, rules::SELECTING)?;
        }
        Ok(())
    }

    fn clean(&self, function: &mut Function, rules: &[Rule]) -> Result<(), Error> {
        let rules = if self.passes.has(Pass::Combine) { rules } else { &[] };
        self.pass(Pass::Simplify, function, |function| simplify::run(function, rules))?;
        self.pass(Pass::DeadCode, function, dead_code::run)
    }

    /// Uniform registers cannot be spilled, so a function that runs out of them does without.
    fn fit(&self, mut function: Function, slot_bytes: u32) -> Result<Allocated, Error> {
        let has_uniforms = self.passes.has(Pass::UniformDatapath) && self.target.has_uniform_datapath();
        let plain = has_uniforms.then(|| function.clone());
        let mut this = *self;
        self.step("operands", &mut function, |function| this.prepare(function, has_uniforms))?;
        match (this.schedule_and_allocate(function, slot_bytes)?, plain) {
            (Err(Exhausted(file)), Some(plain)) if file.is_uniform() => {
                Self { passes: self.passes.without(Pass::UniformDatapath), ..*self }.fit(plain, slot_bytes)
            }
            (allocated, _) => Ok(allocated),
        }
    }

    fn prepare(&mut self, function: &mut Function, has_uniforms: bool) {
        let cfg = control_flow::shape_loops(function);
        let joins = if self.passes.has(Pass::Reconverge) { find_joins(function, &cfg) } else { Vec::new() };
        let convergence = if self.passes.has(Pass::Uniformity) {
            Convergence::analyse(function, &joins, self.is_kernel)
        } else {
            Convergence::everywhere(function, false)
        };
        function
            .block_ids()
            .for_each(|block| function[block].may_diverge = !convergence.is_convergent(block));
        if self.passes.has(Pass::Uniformity) {
            reconverge::drop_needless_syncs(function);
        }
        if has_uniforms {
            uniform::run(function, &cfg, &convergence);
        }
        reconverge::run(function, &cfg, &joins, &convergence);
        if self.passes.has(Pass::Reconverge) {
            reconverge::wrap_calls(function);
        }
        if self.passes.has(Pass::Rematerialise) {
            rematerialise::run(function, &cfg, &mut self.budget, self.target);
        }
        operands::run(function, &cfg, &self.budget, has_uniforms && self.target.compute_capability >= 90);
        if self.debug {
            debugging::spell_out(function);
        }
    }

    fn schedule_and_allocate(&self, mut function: Function, slot_bytes: u32) -> Result<Allocated, Error> {
        let mut best: Option<(Function, Allocation)> = None;
        let cost = |allocation: &Allocation| {
            (allocation.frame_bytes, self.budget.affordable(allocation.footprint.of(RegisterFile::General)))
        };
        let may_retry = self.passes.has(Pass::Schedule) && function.size() <= RESCHEDULED_SIZE;
        for &spare in &SPARE_REGISTERS[..if may_retry { SPARE_REGISTERS.len() } else { 1 }] {
            let mut attempt = if may_retry { function.clone() } else { std::mem::take(&mut function) };
            let mut target = self.budget.limit;
            self.pass(Pass::Schedule, &mut attempt, |attempt| {
                target = schedule::run(attempt, &self.budget, self.target, spare)
            })?;
            let allocation = match allocate::run(&mut attempt, &self.request(slot_bytes)) {
                Ok(allocation) => allocation,
                Err(exhausted) => return Ok(best.ok_or(exhausted)),
            };
            let is_on_target = cost(&allocation) <= (slot_bytes, self.budget.affordable(target));
            if best.as_ref().is_none_or(|(_, best)| cost(&allocation) < cost(best)) {
                best = Some((attempt, allocation));
            }
            if is_on_target {
                break;
            }
        }
        Ok(best.ok_or(Exhausted(RegisterFile::General)))
    }

    fn request(&self, frame_bytes: u32) -> Request<'_> {
        Request {
            is_kernel: self.is_kernel,
            debug: self.debug,
            budget: self.budget,
            clobbers: self.clobbers,
            frame_bytes,
            coalesce: self.passes.has(Pass::Coalesce),
            choose_banks: self.passes.has(Pass::Banks),
        }
    }

    fn pass(
        &self,
        pass: Pass,
        function: &mut Function,
        run: impl FnOnce(&mut Function),
    ) -> Result<(), Error> {
        if self.passes.has(pass) { self.step(pass, function, run) } else { Ok(()) }
    }

    fn step(
        &self,
        name: impl std::fmt::Display,
        function: &mut Function,
        run: impl FnOnce(&mut Function),
    ) -> Result<(), Error> {
        run(function);
        if !self.passes.verifies() {
            return Ok(());
        }
        verify::check(function)
            .map_err(|why| Error::new(format!("the compiler's `{name}` pass is at fault: {why}\n{function}")))
    }
}
