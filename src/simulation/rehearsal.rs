//! The part of `--check uninit` that machine code cannot show.
//!
//! Both compilers give a register that was never set any value that suits them, and drop a `sync` mask that the whole
//! warp reaches together. To keep these would change the cycles. So the job is run once more, without timing, on code
//! that keeps them.

use assembler::{Pass, Passes};
use isa::{Op, SpecialRegister};
use report::Report;
use sim_core::check::{Checks, DefectKind};

use super::{Options, Simulation};
use crate::{Result, is_interrupted};

pub(super) const PASSES: Passes = Passes::NONE.with(Pass::Reconverge).with(Pass::DeadCode).marking_unset();

impl Simulation {
    pub(super) fn rehearse(&self, report: &mut Report) -> Result<()> {
        let Some(kernels) = self.literal.clone() else { return Ok(()) };
        let mut code = kernels.program.kernels.iter().flat_map(|kernel| &kernel.code);
        let has_more =
            code.any(|one| matches!(one.op, Op::WarpSync | Op::ReadSpecial(SpecialRegister::Unset)));
        if !has_more || is_interrupted() {
            return Ok(());
        }
        let options = Options {
            functional: true,
            checks: Checks::UNINIT,
            save: None,
            keep_launches: false,
            ..self.options.clone()
        };
        // Unoptimised code may need more registers than a large block leaves it. What the first run found stands.
        let Ok(rehearsed) = Self { kernels, literal: None, options, ..self.clone() }.run(&mut ()) else {
            return Ok(());
        };
        for found in
            rehearsed.defects.into_iter().filter(|found| found.defect.kind != DefectKind::UnwrittenMemory)
        {
            match report.defects.iter_mut().find(|known| known.defect.repeats(&found.defect)) {
                Some(known) if found.is_error() && !known.is_error() => *known = found,
                Some(_) => {}
                None => report.defects.push(found),
            }
        }
        if is_interrupted() {
            report.fault = report.fault.take().or(rehearsed.fault);
        }
        Ok(())
    }
}
