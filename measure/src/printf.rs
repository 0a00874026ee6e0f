//! The driver writes what kernels print straight to the process's stdout, where it would spoil a record, and would
//! come again with every repeat.
#![allow(unsafe_code)]

use std::ffi::c_int;

const STDOUT: c_int = 1;
const STDERR: c_int = 2;

/// Sends stdout elsewhere for as long as it lives.
pub(crate) struct Diversion {
    original: c_int,
}

impl Diversion {
    pub(crate) fn to_stderr() -> Self {
        Self::to(STDERR)
    }

    pub(crate) fn to_nowhere() -> Self {
        let path = if cfg!(windows) { c"NUL" } else { c"/dev/null" };
        // SAFETY: the path ends in NUL, and the descriptor is ours to close.
        unsafe {
            let nowhere = libc::open(path.as_ptr(), libc::O_WRONLY);
            let diversion = Self::to(nowhere);
            libc::close(nowhere);
            diversion
        }
    }

    fn to(destination: c_int) -> Self {
        // SAFETY: stdout stays open throughout. If a call fails, it stays where it was.
        let original = unsafe { libc::dup(STDOUT) };
        point_stdout_at(destination);
        Self { original }
    }
}

impl Drop for Diversion {
    fn drop(&mut self) {
        point_stdout_at(self.original);
        // SAFETY: the copy is ours.
        unsafe { libc::close(self.original) };
    }
}

fn point_stdout_at(descriptor: c_int) {
    // SAFETY: a null stream means all of C's streams, and a bad descriptor only fails the call.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::dup2(descriptor, STDOUT);
    }
}
