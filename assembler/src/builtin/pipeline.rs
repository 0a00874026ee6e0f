//! The order of the passes for one function.

use isa::Target;

use super::allocate::{self, Exhausted, Footprint, Request};
use super::analysis::{Convergence, find_joins};
use super::budget::Budget;
use super::emit::Compiled;
use super::ir::{Function, Opcode};
use super::optimise::{control_flow, dead_code, simplify};
use super::{Error, Pass, Passes, calls, reconverge, ssa, verify};

/// The hardware's limit on a thread's local memory.
pub(super) const STACK_LIMIT: u64 = 512 << 10;

pub(super) fn stack_too_large(name: &str, bytes: u64) -> Error {
    Error::new(format!("`{name}` needs {bytes} bytes of local memory a thread; the limit is {STACK_LIMIT}"))
}

pub(super) struct Pipeline<'a> {
    pub target: &'a Target,
    pub passes: Passes,
    pub budget: Budget,
    /// Every frame is a multiple of this, which keeps the stack pointer aligned for every slot.
    pub frame_alignment: u32,
}

impl Pipeline<'_> {
    pub(super) fn run(
        &self,
        mut function: Function,
        is_kernel: bool,
        clobbers: &dyn Fn(Opcode) -> Footprint,
    ) -> Result<Compiled, Error> {
        calls::pass_excess_in_memory(&mut function);
        let slot_bytes = calls::lay_out_frame(&mut function);
        if slot_bytes > STACK_LIMIT {
            return Err(stack_too_large(&function.name, slot_bytes));
        }
        self.step("ssa", &mut function, ssa::construct)?;
        self.optimise(&mut function)?;
        self.step("reconverge", &mut function, |function| self.reconverge(function, is_kernel))?;
        let request = Request {
            is_kernel,
            limit: self.budget.limit,
            affordable: &|needed| self.budget.affordable(needed),
            clobbers,
            frame_bytes: slot_bytes as u32,
            coalesce: self.passes.has(Pass::Coalesce),
            choose_banks: self.passes.has(Pass::Banks),
        };
        let allocation = allocate::run(&mut function, &request).map_err(|Exhausted(_)| {
            let limit = super::budget::reported(self.budget.limit);
            Error::new(format!(
                "`{}` has an instruction that needs more than the {limit} registers allowed",
                function.name
            ))
        })?;
        let frame_bytes = allocation.frame_bytes.next_multiple_of(self.frame_alignment);
        let spill_bytes = allocation.frame_bytes - request.frame_bytes;
        Ok(Compiled { function, allocation, frame_bytes, spill_bytes })
    }

    fn optimise(&self, function: &mut Function) -> Result<(), Error> {
        self.pass(Pass::DeadCode, function, dead_code::run)?;
        for _ in 0..2 {
            self.pass(Pass::Simplify, function, |function| simplify::run(function, &[]))?;
            self.pass(Pass::DeadCode, function, dead_code::run)?;
            self.pass(Pass::ControlFlow, function, control_flow::tidy)?;
        }
        Ok(())
    }

    fn reconverge(&self, function: &mut Function, is_kernel: bool) {
        let cfg = control_flow::shape_loops(function);
        let joins = if self.passes.has(Pass::Reconverge) { find_joins(function, &cfg) } else { Vec::new() };
        let convergence = if self.passes.has(Pass::Uniformity) {
            Convergence::analyse(function, &joins, is_kernel)
        } else {
            Convergence::everywhere(function, false)
        };
        reconverge::drop_needless_syncs(function, &convergence);
        reconverge::run(function, &cfg, &joins, &convergence);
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
