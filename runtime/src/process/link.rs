//! Our end of the link to the program. `shim.c` is the other.
#![expect(unsafe_code, reason = "shared memory and signals are only to be had from the system")]

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use report::Ending;
use sim_core::Backing;

use crate::api::{Call, Words};
use crate::host::{Halt, Host, Order, Served, Share};

/// How soon the program's end or a signal is noticed.
const PATIENCE: Duration = Duration::from_millis(50);
/// How long a program has to act on a signal before it is killed.
const GRACE: Duration = Duration::from_secs(1);
/// Reads that are sent before their replies are taken. They must fit the socket, or both ends would wait.
const READS_IN_FLIGHT: usize = 64;
/// A multiple of any page size.
const SHARE_ALIGNMENT: u64 = 64 << 10;
const MOST_TEXT_BYTES: u64 = 1 << 24;

/// As in `shim.c`.
#[derive(Clone, Copy)]
enum Verb {
    Return,
    Read,
    ReadText,
    Write,
    Print,
    Call,
    Map,
    Unmap,
    Poll,
    Exit,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    name: [u8; 88],
    thread: u64,
    words: Words,
}

/// The program's process, which does not outlive this.
pub(super) struct Link<'a> {
    child: Child,
    input: BufReader<UnixStream>,
    output: BufWriter<UnixStream>,
    shared: File,
    shared_bytes: u64,
    interrupt: &'a AtomicI32,
    last_look: Instant,
    /// Whether the program has ended between calls, so that what it asked for can still be simulated.
    has_left: bool,
}

impl<'a> Link<'a> {
    pub(super) fn new(child: Child, socket: [UnixStream; 2], shared: File, interrupt: &'a AtomicI32) -> Self {
        let [input, output] = socket;
        // Without these, only the program's end would end a wait.
        let _ = (input.set_read_timeout(Some(PATIENCE)), output.set_write_timeout(Some(PATIENCE)));
        let (input, output, last_look) = (BufReader::new(input), BufWriter::new(output), Instant::now());
        Self { child, input, output, shared, shared_bytes: 0, interrupt, last_look, has_left: false }
    }

    /// Has a program that is in a call write out what it has printed, and end.
    pub(super) fn dismiss(&mut self) {
        let _ = self.send(Verb::Exit, [2, 0, 0, 0], &[]).and_then(|()| self.flush());
    }

    /// Waits for the program, and sees to its end if the user has asked for it.
    pub(super) fn end(&mut self, is_dismissed: bool) -> Ending {
        let mut deadline = is_dismissed.then(|| Instant::now() + GRACE);
        loop {
            let signal = self.interrupt.load(Ordering::Relaxed);
            match self.child.try_wait() {
                Ok(None) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {}
                _ if signal != 0 => return Ending::Interrupted(signal),
                Ok(Some(status)) if !is_dismissed => {
                    return status
                        .code()
                        .map_or(Ending::Killed(status.signal().unwrap_or(0)), Ending::Exited);
                }
                _ => return Ending::Stopped,
            }
            if signal != 0 && deadline.is_none() {
                // SAFETY: the call touches no memory, and the child is not yet reaped, so the number is still its own.
                unsafe { libc::kill(self.child.id() as libc::pid_t, signal) };
                deadline = Some(Instant::now() + GRACE);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn send(&mut self, verb: Verb, [a, b, c, d]: [u64; 4], payload: &[u8]) -> Served {
        for mut rest in [bytemuck::bytes_of(&[verb as u64, a, b, c, d]), payload] {
            while !rest.is_empty() {
                rest = &rest[self.patiently(|link| link.output.write(rest))?..];
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Served {
        self.patiently(|link| link.output.flush())
    }

    fn receive(&mut self, mut rest: &mut [u8]) -> Served {
        self.flush()?;
        while !rest.is_empty() {
            match self.patiently(|link| link.input.read(rest))? {
                0 => return Err(Halt::Gone),
                count => rest = &mut rest[count..],
            }
        }
        Ok(())
    }

    fn receive_value<T: Pod>(&mut self) -> Served<T> {
        let mut value = T::zeroed();
        self.receive(bytemuck::bytes_of_mut(&mut value)).map(|()| value)
    }

    /// Tries again after each timeout, for as long as the program is there.
    fn patiently<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> io::Result<T>) -> Served<T> {
        loop {
            match attempt(self).map_err(|error| error.kind()) {
                Ok(value) => return Ok(value),
                Err(io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
                    if !self.has_left && !self.is_gone() => {}
                Err(_) => return Err(Halt::Gone),
            }
        }
    }
}

impl Host for Link<'_> {
    fn next_call(&mut self) -> Served<Call> {
        if self.interrupt.load(Ordering::Relaxed) != 0 {
            return Err(Halt::Gone);
        }
        let request = self.receive_value::<Request>().inspect_err(|_| self.has_left = true)?;
        let name = request.name.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(Call {
            name: String::from_utf8_lossy(name).into_owned(),
            thread: request.thread,
            words: request.words,
        })
    }

    fn gather(&mut self, parts: &[(u64, u64)]) -> Served<Vec<u8>> {
        let mut bytes = Vec::new();
        for batch in parts.chunks(READS_IN_FLIGHT) {
            batch
                .iter()
                .try_for_each(|&(address, length)| self.send(Verb::Read, [address, length, 0, 0], &[]))?;
            // The buffer grows as bytes come, since a wrong length crashes the program long before it is reached.
            let end = batch.iter().fold(bytes.len(), |end, &(_, length)| end.saturating_add(length as usize));
            while bytes.len() < end {
                let start = bytes.len();
                bytes.resize(end.min(start + (16 << 20)), 0);
                self.receive(&mut bytes[start..])?;
            }
        }
        Ok(bytes)
    }

    fn text(&mut self, address: u64) -> Served<String> {
        self.send(Verb::ReadText, [address, 0, 0, 0], &[])?;
        let length = Some(self.receive_value::<u64>()?).filter(|&length| length <= MOST_TEXT_BYTES);
        let mut bytes =
            vec![0; length.ok_or_else(|| Halt::refused("a name is past the limit of 16 MiB"))? as usize];
        self.receive(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn order(&mut self, order: Order<'_>) -> Served {
        match order {
            Order::Return(value) => self.send(Verb::Return, [value, 0, 0, 0], &[]),
            Order::Write(address, bytes) => {
                self.send(Verb::Write, [address, bytes.len() as u64, 0, 0], bytes)
            }
            Order::Print(text) => self.send(Verb::Print, [0, text.len() as u64, 0, 0], text.as_bytes()),
            Order::Complain(text) => self.send(Verb::Print, [1, text.len() as u64, 0, 0], text.as_bytes()),
            Order::Call(function, [a, b, c]) => {
                self.send(Verb::Call, [function, a, b, c], &[])?;
                self.receive_value::<u64>().map(drop)
            }
            Order::Map { address, share } => {
                self.send(Verb::Map, [address, share.bytes, share.offset, 0], &[])
            }
            Order::Unmap { address, share } => {
                let (mode, file) =
                    (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE, self.shared.as_raw_fd());
                // SAFETY: this gives back pages of our own file, which nothing of ours maps any more.
                unsafe {
                    libc::fallocate(file, mode, share.offset as libc::off_t, share.bytes as libc::off_t)
                };
                self.send(Verb::Unmap, [address, share.bytes, 0, 0], &[])
            }
            Order::Poll => self.send(Verb::Poll, [0; 4], &[]),
        }
    }

    fn share(&mut self, bytes: u64) -> Option<(Backing, Share)> {
        let share =
            Share { offset: self.shared_bytes, bytes: bytes.checked_next_multiple_of(SHARE_ALIGNMENT)? };
        self.shared.set_len(share.offset.checked_add(share.bytes)?).ok()?;
        let mut options = memmap2::MmapOptions::new();
        // SAFETY: the file never shrinks. The program may write the bytes at any time, as it may beside a real card,
        // but they are only ever data to a simulated kernel.
        let mapped =
            unsafe { options.offset(share.offset).len(share.bytes as usize).map_mut(&self.shared) }.ok()?;
        self.shared_bytes += share.bytes;
        Some((Box::new(mapped), share))
    }

    fn is_gone(&mut self) -> bool {
        let is_time_to_look = !self.has_left && self.last_look.elapsed() >= PATIENCE / 2;
        if is_time_to_look {
            self.last_look = Instant::now();
        }
        self.interrupt.load(Ordering::Relaxed) != 0
            || is_time_to_look && !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = (self.child.kill(), self.child.wait());
    }
}
