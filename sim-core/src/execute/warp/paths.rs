//! Independent thread scheduling: a warp as a set of paths.
//!
//! One path runs, and the others are parked. A path that must wait parks and lets a sibling run, so lanes make
//! progress whatever their siblings wait for. Convergence barriers only bring lanes together again for speed:
//! when nothing else can run, one opens early.

use isa::{BarrierMode, LaneMask, Pc, Row};

use super::lanes::{blend, is_zero_in};
use crate::execute::block::Arrival;

/// Why a parked path is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parked {
    Ready,
    /// Ready, but last in line, and no convergence barrier waits for it.
    Yielded,
    /// At a convergence barrier, with its members as these lanes know them.
    Converge(u8, LaneMask),
    WarpSync(LaneMask),
    Barrier(Arrival),
}

/// A parked path's `pc` is the instruction that it waits at or, when it is ready, the next to execute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Path {
    pub pc: Pc,
    pub lanes: LaneMask,
    pub state: Parked,
}

/// Where a warp goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    /// To the next instruction.
    Next,
    /// The same lanes, elsewhere.
    Jumped,
    /// Its lanes disagreed at a branch, and some of them go on.
    Diverged,
    /// To another path.
    Switched,
    /// All its live lanes are at a block barrier. It goes on with [`Paths::leave_barrier`].
    Barrier(Arrival),
    /// Its lanes wait for each other for ever.
    Stuck,
    Exited,
}

#[derive(Clone, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Paths {
    pub pc: Pc,
    /// The lanes of the running path; none while every path is parked.
    pub active: LaneMask,
    /// The lanes that have not exited.
    pub live: LaneMask,
    /// The last that is ready runs next.
    pub parked: Vec<Path>,
    /// The members of each convergence barrier. Each lane has its own copy, since sibling paths and recursive
    /// calls use the same barrier for different sets.
    barriers: Vec<Row>,
}

impl Paths {
    pub(crate) fn start(&mut self, lanes: LaneMask) {
        (self.pc, self.active, self.live) = (Pc(0), lanes, lanes);
        self.parked.clear();
        self.barriers.clear();
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self) -> Flow {
        self.pc = self.pc.next();
        Flow::Next
    }

    #[inline(always)]
    pub(crate) fn branch(&mut self, taken: LaneMask, target: Pc) -> Flow {
        if taken == self.active {
            self.pc = target;
            Flow::Jumped
        } else if taken.is_empty() {
            self.advance()
        } else {
            self.park(taken, target, Parked::Ready);
            self.advance();
            Flow::Diverged
        }
    }

    /// Sends each of the `taken` lanes to its own target.
    pub(crate) fn branch_each(&mut self, taken: LaneMask, target: impl Fn(usize) -> Pc) -> Flow {
        let waiting = self.parked.len();
        for (pc, lanes) in groups(taken, target) {
            if lanes == self.active && self.parked.len() == waiting {
                return self.branch(lanes, pc);
            }
            self.park(lanes, pc, Parked::Ready);
        }
        self.resume();
        Flow::Diverged
    }

    #[inline(always)]
    pub(crate) fn exit(&mut self, lanes: LaneMask) -> Flow {
        self.live &= !lanes;
        self.active &= !lanes;
        if self.live.is_empty() { Flow::Exited } else { self.resume() }
    }

    #[inline(always)]
    pub(crate) fn converge(&mut self, lanes: LaneMask, barrier: u8) -> Flow {
        // Lanes at different depths of a recursion can share a path, and wait for different members.
        let copies = *self.members(barrier);
        if self.parked.is_empty() && is_zero_in(lanes, |lane| copies.0[lane] ^ copies.0[lanes.first()]) {
            return self.advance();
        }
        self.wait_at(lanes, barrier, &copies)
    }

    fn wait_at(&mut self, lanes: LaneMask, barrier: u8, copies: &Row) -> Flow {
        for (members, lanes) in groups(lanes, |lane| LaneMask(copies.0[lane])) {
            self.park(lanes, self.pc, Parked::Converge(barrier, members));
        }
        self.resume()
    }

    /// Each lane's copy of a convergence barrier.
    #[inline(always)]
    pub(crate) fn members(&mut self, barrier: u8) -> &mut Row {
        if self.barriers.len() <= barrier.into() {
            self.barriers.resize(usize::from(barrier) + 1, Row::default());
        }
        &mut self.barriers[usize::from(barrier)]
    }

    /// Takes `lanes` out of the convergence barrier that they belong to.
    pub(crate) fn withdraw(&mut self, lanes: LaneMask, barrier: u8) {
        let copies = *self.members(barrier);
        for (before, lanes) in groups(lanes, |lane| LaneMask(copies.0[lane])) {
            let (after, holders) = (before & !lanes, LaneMask::from_fn(|lane| copies.0[lane] == before.0));
            blend(self.members(barrier), &Row::splat(after.0), holders);
            for path in self.parked.iter_mut().filter(|path| path.state == Parked::Converge(barrier, before))
            {
                path.state = Parked::Converge(barrier, after);
            }
        }
    }

    pub(crate) fn give_way(&mut self) -> Flow {
        if self.parked.is_empty() {
            return self.advance();
        }
        let lanes = std::mem::take(&mut self.active);
        self.parked.insert(0, Path { pc: self.pc.next(), lanes, state: Parked::Yielded });
        self.resume()
    }

    pub(crate) fn warp_sync(&mut self, lanes: LaneMask, mask: impl Fn(usize) -> LaneMask) -> Flow {
        let absent = self.live & !self.active;
        if absent.is_empty() || lanes.lanes().all(|lane| (mask(lane) & absent).is_empty()) {
            return self.advance();
        }
        self.sync_apart(lanes, mask)
    }

    /// The lanes of each mask wait for one another, and go on as a path of their own.
    pub(crate) fn sync_apart(&mut self, lanes: LaneMask, mask: impl Fn(usize) -> LaneMask) -> Flow {
        for (mask, lanes) in groups(lanes, mask) {
            self.park(lanes, self.pc, Parked::WarpSync(mask));
        }
        self.resume()
    }

    pub(crate) fn barrier(&mut self, lanes: LaneMask, arrival: Arrival) -> Flow {
        if lanes == self.live {
            return Flow::Barrier(arrival);
        }
        self.park(lanes, self.pc, Parked::Barrier(arrival));
        self.resume()
    }

    pub(crate) fn leave_barrier(&mut self) {
        // A warp that arrived whole was never parked.
        if self.parked.is_empty() {
            self.advance();
            return;
        }
        self.release(|state| matches!(state, Parked::Barrier(_)));
        self.run_next();
    }

    fn park(&mut self, lanes: LaneMask, pc: Pc, state: Parked) {
        self.active &= !lanes;
        self.parked.push(Path { pc, lanes, state });
    }

    /// Goes on with the lanes that are still active, or else with another path.
    fn resume(&mut self) -> Flow {
        if !self.active.is_empty() {
            return self.advance();
        }
        if self.live.is_empty() {
            return Flow::Exited;
        }
        let here = self.pc;
        self.open_barriers();
        if !self.run_next() {
            let mut states = self.parked.iter().map(|path| path.state);
            let Some(innermost) = states.rfind(|state| matches!(state, Parked::Converge(..))) else {
                return self.joint_arrival().map_or(Flow::Stuck, Flow::Barrier);
            };
            self.release(|state| state == innermost);
            self.run_next();
        }
        if self.pc == here.next() { Flow::Next } else { Flow::Switched }
    }

    fn run_next(&mut self) -> bool {
        let next = self.parked.iter().rposition(|path| matches!(path.state, Parked::Ready | Parked::Yielded));
        next.map(|index| Path { pc: self.pc, lanes: self.active, .. } = self.parked.remove(index)).is_some()
    }

    fn lanes_in(&self, state: Parked) -> LaneMask {
        self.parked
            .iter()
            .filter(|path| path.state == state)
            .fold(LaneMask::NONE, |all, path| all | path.lanes)
    }

    /// The lanes that a parked path still waits for.
    pub(crate) fn missing(&self, state: Parked) -> LaneMask {
        let awaited = match state {
            Parked::Ready | Parked::Yielded => LaneMask::NONE,
            Parked::Converge(_, members) => members & !self.lanes_in(Parked::Yielded),
            Parked::WarpSync(mask) => mask,
            Parked::Barrier(_) => LaneMask::ALL,
        };
        awaited & self.live & !self.lanes_in(state)
    }

    /// Readies the paths at each convergence barrier and warp sync that everyone has reached.
    fn open_barriers(&mut self) {
        let mut index = self.parked.len();
        while index > 0 {
            index -= 1;
            let state = self.parked[index].state;
            if matches!(state, Parked::Converge(..) | Parked::WarpSync(_)) && self.missing(state).is_empty() {
                self.release(|other| other == state);
                index = index.min(self.parked.len());
            }
        }
    }

    /// Readies the chosen paths, as the next to run, and merges each with any that is ready at the same place.
    fn release(&mut self, chosen: impl Fn(Parked) -> bool) {
        let mut released = None;
        while let Some(index) = self.parked.iter().position(|path| chosen(path.state)) {
            let Path { pc, mut lanes, state } = self.parked.remove(index);
            released = Some((state, released.map_or(lanes, |(_, others)| lanes | others)));
            let strangers = if let Parked::WarpSync(mask) = state { !mask } else { LaneMask::NONE };
            let twin = self.parked.iter().position(|path| {
                path.state == Parked::Ready && path.pc == pc.next() && (path.lanes & strangers).is_empty()
            });
            if let Some(twin) = twin {
                lanes |= self.parked.remove(twin).lanes;
            }
            self.parked.push(Path { pc: pc.next(), lanes, state: Parked::Ready });
        }
        // Members that yielded come later, and must not wait for these.
        if let Some((Parked::Converge(barrier, members), lanes)) = released
            && !(members & self.live & !lanes).is_empty()
        {
            self.withdraw(lanes, barrier);
        }
    }

    /// The warp's arrival, if all its paths wait at the same block barrier.
    fn joint_arrival(&self) -> Option<Arrival> {
        let mut arrivals = self.parked.iter().map(|path| match path.state {
            Parked::Barrier(arrival) => Some(arrival),
            _ => None,
        });
        let first = arrivals.next()??;
        arrivals.try_fold(first, |joint, arrival| {
            let arrival = arrival.filter(|arrival| arrival.number == joint.number)?;
            let mode = if joint.mode == BarrierMode::Arrive { arrival.mode } else { joint.mode };
            Some(Arrival {
                mode,
                ayes: joint.ayes + arrival.ayes,
                voters: joint.voters + arrival.voters,
                ..joint
            })
        })
    }
}

/// Splits lanes into the sets that agree on `key`.
pub(crate) fn groups<K: Copy + Eq>(
    mut lanes: LaneMask,
    key: impl Fn(usize) -> K,
) -> impl Iterator<Item = (K, LaneMask)> {
    std::iter::from_fn(move || {
        let shared = (!lanes.is_empty()).then(|| key(lanes.first()))?;
        let group = lanes & LaneMask::from_fn(|lane| key(lane) == shared);
        lanes &= !group;
        Some((shared, group))
    })
}
