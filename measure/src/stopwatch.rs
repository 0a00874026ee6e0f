//! Times one launch, by CUPTI where there is one and otherwise by events.

use std::cell::Cell;
use std::rc::Rc;

use job::Timer;

use crate::cupti::Cupti;
use crate::driver::{Context, Event};
use crate::{Error, Result};

pub(crate) enum Stopwatch {
    Cupti {
        cupti: Cupti,
        context: Rc<Context>,
        /// The context's launches at the last reading.
        read: Cell<u64>,
    },
    Events {
        start: Event,
        end: Event,
    },
}

impl Stopwatch {
    pub(crate) fn cupti(cupti: Cupti, context: &Rc<Context>) -> Self {
        cupti.durations();
        Self::Cupti { cupti, context: Rc::clone(context), read: context.launches().into() }
    }

    pub(crate) fn events(context: &Rc<Context>) -> Result<Self> {
        Ok(Self::Events { start: Event::new(context)?, end: Event::new(context)? })
    }

    pub(crate) fn timer(&self) -> Timer {
        match self {
            Self::Cupti { .. } => Timer::Cupti,
            Self::Events { .. } => Timer::Events,
        }
    }

    /// Queues a launch whose time is wanted.
    pub(crate) fn around(&self, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        let Self::Events { start, end } = self else { return launch() };
        start.record()?;
        launch()?;
        // A fault may surface here already. The wait that follows reports it, with the kernel's name.
        let _ = end.record();
        Ok(())
    }

    /// The time in nanoseconds of the last launch, once it has ended.
    pub(crate) fn read(&self) -> Result<u64> {
        match self {
            Self::Events { start, end } => Ok(end.nanoseconds_since(start)?),
            Self::Cupti { cupti, context, read } => {
                let (durations, launches) =
                    (cupti.durations(), context.launches() - read.replace(context.launches()));
                let last = durations.last().filter(|_| durations.len() as u64 == launches);
                last.copied().ok_or_else(|| {
                    let timed = durations.len();
                    Error::refused(format_args!(
                        "CUPTI timed {timed} of {launches} kernels; try --timer events"
                    ))
                })
            }
        }
    }
}
