//! Ctrl-C. The first asks the simulation to stop and say where it is, and a second ends the process at once.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};

use signal_hook::consts::SIGINT;
use signal_hook::flag;
use sim_core::{Probe, Progress};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Where the handler cannot be installed, Ctrl-C ends the process as it did before.
pub(crate) fn catch_interrupt() {
    static CAUGHT: Once = Once::new();
    CAUGHT.call_once(|| {
        let _ = flag::register_conditional_default(SIGINT, Arc::clone(&INTERRUPTED))
            .and_then(|_| flag::register(SIGINT, Arc::clone(&INTERRUPTED)));
    });
}

/// Whether the user has pressed Ctrl-C. Only the command line listens for it.
pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Whether the user has pressed Ctrl-C, which then counts as answered.
pub(crate) fn take_interrupt() -> bool {
    INTERRUPTED.swap(false, Ordering::Relaxed)
}

/// Pauses the GPU at Ctrl-C.
pub(crate) struct Interruptible;

impl Probe for Interruptible {
    fn progress(&mut self, _: &Progress) -> ControlFlow<()> {
        if is_interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
