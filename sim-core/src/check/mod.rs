//! Finding the bugs that a run can hide: races, and uses of what nothing has set.
//!
//! A [`Checker`] is a probe, so it works in both engines and changes neither a result nor a cycle. It can stay with
//! a GPU through any number of launches, also at once. Each launch is checked by itself.

mod barriers;
mod defect;
mod races;
mod uninit;

use std::sync::Arc;

use isa::{Dim3, Instruction, Intent, Kernel, LaneMask, Pc, Program, WARP_SIZE};

use self::barriers::Barriers;
use self::defect::Log;
pub use self::defect::{Conflict, Deed, Defect, DefectKind, Remedy, Severity, Site, Use, Variable};
use self::races::Races;
use self::uninit::{Uninit, Unwritten};
use crate::execute::cluster::Clusters;
use crate::{Actor, Address, Event, GlobalMemory, Interests, LaunchId, Place, Probe, Profile};

bitflags::bitflags! {
    /// What to check.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Checks: u32 {
        /// Accesses to shared and global memory that nothing orders.
        const RACES = 1;
        /// Uses of memory and registers that nothing set, and barriers and masks that the threads do not match.
        const UNINIT = 1 << 1;
    }
}

/// The probe that checks. It must hear of each launch's start and end.
pub struct Checker {
    checks: Checks,
    is_handwritten: bool,
    launches: Vec<Checked>,
    unwritten: Unwritten,
    log: Log,
}

struct Checked {
    subject: Subject,
    races: Option<Races>,
    uninit: Option<(Uninit, Barriers)>,
}

impl Checker {
    /// A checker to which all of global memory counts as written.
    pub fn new(checks: Checks) -> Self {
        let (launches, unwritten, log) = Default::default();
        Self { checks, is_handwritten: false, launches, unwritten, log }
    }

    /// For machine code that a person wrote. Its registers start unset, where a compiler's are its own business.
    pub fn for_handwritten_code(self) -> Self {
        Self { is_handwritten: true, ..self }
    }

    /// There is a new buffer, which holds nothing yet.
    pub fn allocated(&mut self, address: Address, bytes: u64) {
        if self.checks.contains(Checks::UNINIT) {
            self.unwritten.add_buffer(address.0, bytes);
        }
    }

    /// The buffer that starts here is gone.
    pub fn freed(&mut self, address: Address) {
        self.unwritten.remove_buffer(address.0);
    }

    /// The host has written these bytes, which are in one buffer.
    pub fn written(&mut self, address: Address, bytes: u64) {
        self.unwritten.write(address.0, bytes);
    }

    /// The host has copied these bytes from one buffer to another.
    pub fn copied(&mut self, to: Address, from: Address, bytes: u64) {
        self.unwritten.copy(to.0, from.0, bytes);
    }

    /// How many errors it has found in all.
    pub fn errors(&self) -> usize {
        self.log.counts[Severity::Error as usize]
    }

    /// What has been found since the last call. A pair of lines comes once, or twice if a warning turns out worse.
    /// The buffers are named from `memory`.
    pub fn take_defects(&mut self, memory: &GlobalMemory) -> Vec<Defect> {
        self.log.take(memory)
    }
}

impl Probe for Checker {
    fn interests(&self) -> Interests {
        let common = Interests::ACCESSES | Interests::SYNC | Interests::BARRIERS | Interests::BLOCKS;
        match self.checks {
            checks if checks.contains(Checks::UNINIT) => common | Interests::ISSUE | Interests::OPERANDS,
            checks if checks.is_empty() => Interests::empty(),
            _ => common,
        }
    }

    fn launch_started(&mut self, profile: &Profile) {
        if self.checks.is_empty() {
            return;
        }
        let subject = Subject::of(profile, self.is_handwritten);
        let races = self.checks.contains(Checks::RACES).then(|| Races::new(&subject));
        let uninit =
            self.checks.contains(Checks::UNINIT).then(|| (Uninit::new(&subject), Barriers::default()));
        self.launches.push(Checked { subject, races, uninit });
    }

    fn launch_ended(&mut self, profile: &Profile) {
        self.launches.retain(|launch| launch.subject.launch != profile.launch);
    }

    fn event(&mut self, event: &Event) {
        let Some(launch) =
            self.launches.iter_mut().find(|launch| launch.subject.launch == event.actor.launch)
        else {
            return;
        };
        if let Some(races) = &mut launch.races {
            races.event(event, &launch.subject, &mut self.log);
        }
        if let Some((uninit, barriers)) = &mut launch.uninit {
            uninit.event(event, &launch.subject, &mut self.unwritten, &mut self.log);
            barriers.event(event, &launch.subject, &mut self.log);
        }
    }
}

/// The launch that is being checked.
struct Subject {
    launch: LaunchId,
    program: Arc<Program>,
    kernel_index: usize,
    grid: Dim3,
    block: Dim3,
    clusters: Clusters,
    /// Whether a shared address can name another block.
    has_peers: bool,
    is_timed: bool,
    is_handwritten: bool,
}

impl Subject {
    fn of(profile: &Profile, is_handwritten: bool) -> Self {
        let clusters = Clusters::new(profile.grid, profile.cluster);
        Self {
            clusters,
            has_peers: clusters.give_peers(profile.kernel()),
            launch: profile.launch,
            program: Arc::clone(&profile.program),
            kernel_index: profile.kernel_index,
            grid: profile.grid,
            block: profile.block,
            is_handwritten,
            is_timed: profile.timing.is_some(),
        }
    }

    fn kernel(&self) -> &Kernel {
        &self.program.kernels[self.kernel_index]
    }

    fn instruction(&self, pc: Pc) -> &Instruction {
        &self.kernel().code[pc.index()]
    }

    fn intent(&self, pc: Pc) -> Option<Intent> {
        self.kernel().intents.get(&pc).copied()
    }

    /// The lanes that each warp of a block starts with.
    fn warps(&self) -> impl Iterator<Item = LaneMask> + use<> {
        let threads = self.block.count() as usize;
        (0..threads).step_by(WARP_SIZE).map(move |first| LaneMask::from_fn(|lane| first + lane < threads))
    }

    fn site(&self, thread: Thread, pc: Pc, deed: Deed) -> Site {
        let origin = self.kernel().origins.get(pc.index()).copied().unwrap_or_default();
        let (block, thread) = (self.grid.place(thread.block), self.block.place(thread.number.into()));
        Site { place: Place { block, thread, pc, origin }, deed }
    }
}

/// A thread of the launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Thread {
    block: u64,
    /// Its number in the block.
    number: u32,
}

impl Thread {
    fn of(actor: &Actor, lane: usize) -> Self {
        Self { block: actor.block, number: actor.warp * WARP_SIZE as u32 + lane as u32 }
    }

    fn warp(self) -> usize {
        self.number as usize / WARP_SIZE
    }

    fn lane(self) -> usize {
        self.number as usize % WARP_SIZE
    }
}
