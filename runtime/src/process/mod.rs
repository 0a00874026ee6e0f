//! The program's process: started with the shim in place of `libcudart`, served, and seen to its end.
#![expect(unsafe_code, reason = "a child inherits files, and dies with its parent, only by system calls")]

mod link;
mod shim;

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};
use std::{env, io};

use assembler::Diagnostic;
use sim_core::{Gpu, Probe};

use crate::{Binary, Options, Outcome, api};
use link::Link;

pub(crate) fn run(
    binary: &Binary,
    arguments: &[OsString],
    gpu: Gpu,
    options: &Options,
    probe: &mut dyn Probe,
    interrupt: &AtomicI32,
) -> Result<Outcome, Diagnostic> {
    let (shim, mut command) = (shim::open(binary)?, Command::new(&binary.path));
    command.arg0(&binary.name).args(arguments);
    if options.silent {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    }
    let started = spawn(command, &shim, interrupt);
    let mut link =
        started.map_err(|error| Diagnostic::new(format!("cannot run {}: {error}", binary.name)))?;
    let mut outcome = api::serve(binary, gpu, options, &mut link, probe);
    if outcome.refusal.is_some() {
        link.dismiss();
    }
    outcome.ending = link.end(outcome.refusal.is_some());
    Ok(outcome)
}

fn spawn<'a>(mut command: Command, shim: &File, interrupt: &'a AtomicI32) -> io::Result<Link<'a>> {
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: the name is a C string.
    let shared = checked(unsafe { libc::memfd_create(c"warpsim".as_ptr(), libc::MFD_CLOEXEC) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    let shared = unsafe { File::from_raw_fd(shared) };
    let inherited @ [link, memory, library] = [theirs.as_raw_fd(), shared.as_raw_fd(), shim.as_raw_fd()];

    // A preloaded library wins over any that the program's own search path has. By its descriptor, its path can hold
    // nothing that the loader would take for a separator.
    let mut preload = OsString::from(format!("/proc/self/fd/{library}"));
    if let Some(others) = env::var_os("LD_PRELOAD") {
        preload.extend([":".into(), others]);
    }
    command.env("LD_PRELOAD", preload).env("WARPSIM_LINK", format!("{link} {memory} {library} 0"));
    let prepare = move || {
        for file in inherited {
            // SAFETY: this only changes a flag of an open descriptor.
            checked(unsafe { libc::fcntl(file, libc::F_SETFD, 0) })?;
        }
        // SAFETY: this only sets which signal the child gets should warpsim be killed.
        checked(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) }).map(drop)
    };
    let socket = [ours.try_clone()?, ours];
    // SAFETY: `prepare` neither allocates nor locks, so it may run between `fork` and `exec`.
    Ok(Link::new(unsafe { command.pre_exec(prepare) }.spawn()?, socket, shared, interrupt))
}

pub(crate) fn catch_signals() {
    extern "C" fn note(signal: libc::c_int) {
        crate::SIGNAL.store(signal, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic. A signal that was ignored, as under nohup, stays so.
        unsafe {
            if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
