//! The instructions that make, change and test mbarriers.

use isa::{AsyncOp, Change, LaneMask, Location, Mbarrier, Row};

use super::delivery::SharedPlace;
use super::{AsyncEvent, Effect, Execution, Signal};
use crate::execute::block::Block;
use crate::execute::warp::Warp;
use crate::execute::warp::paths::groups;
use crate::fault::LaneFault;
use crate::{AccessKind, Wait};

/// What the lanes of a warp ask of their block's mbarriers.
pub(crate) struct PhaseTest {
    /// Lanes that ask the same: of which mbarrier, and whether about a phase of odd parity.
    questions: Vec<(LaneMask, SharedPlace, bool)>,
    destination: Location,
}

impl PhaseTest {
    fn open<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = &'a (LaneMask, SharedPlace, bool)> {
        self.questions.iter().filter(|&&(_, place, is_odd)| block.mbarrier(place.offset).is_odd == is_odd)
    }

    pub(crate) fn passes(&self, block: &Block) -> bool {
        self.open(block).next().is_none()
    }

    /// Writes each lane's outcome, and tells of the lanes that pass.
    pub(crate) fn answer(&self, warp: &mut Warp, block: &Block, mut tell: impl FnMut(LaneMask, AsyncEvent)) {
        for &(lanes, place, is_odd) in &self.questions {
            let is_over = block.mbarrier(place.offset).is_odd != is_odd;
            if let Location::Predicate(slot) = self.destination {
                let predicate = &mut warp.predicates[usize::from(slot)];
                *predicate = if is_over { *predicate | lanes } else { *predicate & !lanes };
            }
            if is_over {
                tell(lanes, AsyncEvent::Passed(place.address()));
            }
        }
    }

    /// What the first lane that fails waits for.
    pub(crate) fn wait(&self, block: &Block) -> Option<Wait> {
        let &(_, place, _) = self.open(block).next()?;
        let address = SharedPlace { rank: 0, ..place }.address();
        Some(Wait::Mbarrier { address, state: block.mbarrier(place.offset) })
    }

    /// The shared address of each mbarrier that it reads.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = u32> {
        self.questions.iter().map(|&(_, place, _)| SharedPlace { rank: 0, ..place }.address())
    }
}

impl Execution<'_> {
    fn own_mbarrier(
        &self,
        lanes: LaneMask,
        kind: AccessKind,
        address: u32,
    ) -> Result<SharedPlace, LaneFault> {
        self.own_place(lanes.first(), ("the mbarrier", kind), address, [8; 2])
    }

    pub(super) fn initialise(&mut self) -> Result<Effect, LaneFault> {
        let (addresses, makes) = (self.shared_addresses(), self.instruction.op == AsyncOp::Init);
        for (address, lanes) in groups(self.lanes, |lane| addresses.0[lane]) {
            let place = self.own_mbarrier(lanes, AccessKind::Store, address)?;
            let bits = if makes { self.pair(3, lanes.first()) } else { 0 };
            if makes {
                // A count out of range spills into the other fields.
                let state @ Mbarrier { expected, .. } = Mbarrier::from_bits(bits);
                if expected == 0 || state != (Mbarrier { expected, pending: expected, ..Mbarrier::default() })
                {
                    return Err(
                        self.fault(lanes.first(), format!("the count must be from 1 to {}", Mbarrier::MOST))
                    );
                }
                self.tell(lanes, || AsyncEvent::Init(place.address()));
            }
            self.block.set_mbarrier(place.offset, bits);
        }
        Ok(Effect::Done)
    }

    pub(super) fn update(&mut self, change: Change, drops: bool) -> Result<Effect, LaneFault> {
        let (addresses, counts) = (self.shared_addresses(), self.rows(3)[0]);
        let (mut states, mut ended, mut remote) = ([Row::default(); 2], Vec::new(), Vec::new());
        for (address, lanes) in groups(self.lanes, |lane| addresses.0[lane]) {
            let place = self.cluster_place(lanes.first(), "the mbarrier", address, [8; 2])?;
            if !matches!(change, Change::Expect | Change::Complete) {
                self.tell(lanes, || AsyncEvent::Arrive(place.address()));
            }
            let at_first = self.block.mbarrier(place.offset).to_bits();
            for lane in lanes.lanes() {
                let signal = signal(change, drops, counts.0[lane]);
                if place.rank != self.block.rank {
                    remote.push(self.delivery(lane, place, signal));
                    continue;
                }
                let state = match change {
                    Change::ArriveTogether => at_first >> 32 << 32 | u64::from(lanes.0),
                    _ => self.block.mbarrier(place.offset).to_bits(),
                };
                (states[0].0[lane], states[1].0[lane]) = (state as u32, (state >> 32) as u32);
                if self.block.signal(place.offset, signal).map_err(|problem| self.fault(lane, problem))? {
                    ended.push(place.address());
                }
            }
        }
        for (k, row) in states.iter().enumerate() {
            self.warp.write(self.instruction.operands.destinations[0], k, row, self.lanes);
        }
        Ok(Effect::Signalled { ended, remote })
    }

    pub(super) fn after_copies(&mut self, arrives: bool) -> Result<Effect, LaneFault> {
        let (addresses, mut deliveries) = (self.shared_addresses(), Vec::new());
        for (address, lanes) in groups(self.lanes, |lane| addresses.0[lane]) {
            let place = self.own_mbarrier(lanes, AccessKind::Atomic, address)?;
            let signal = signal(if arrives { Change::Arrive } else { Change::Complete }, false, 1);
            deliveries.extend(lanes.lanes().map(|lane| self.delivery(lane, place, signal)));
            self.tell(lanes, || AsyncEvent::ArriveAfterCopies(place.address()));
        }
        Ok(Effect::DeliverAfterCopies(deliveries))
    }

    pub(super) fn test(&mut self) -> Result<Effect, LaneFault> {
        let (addresses, tokens) = (self.shared_addresses(), self.rows(3)[0]);
        let question = |((address, is_odd), lanes)| {
            Ok((lanes, self.own_mbarrier(lanes, AccessKind::Load, address)?, is_odd))
        };
        let questions =
            groups(self.lanes, |lane| (addresses.0[lane], tokens.0[lane] >> 31 != 0)).map(question);
        let test = PhaseTest {
            questions: questions.collect::<Result<_, LaneFault>>()?,
            destination: self.instruction.operands.destinations[0],
        };
        let listener = &mut self.listener;
        test.answer(self.warp, self.block, |lanes, event| {
            if let Some(listener) = listener {
                listener(lanes, event);
            }
        });
        Ok(if test.passes(self.block) { Effect::Done } else { Effect::Unfinished(Box::new(test)) })
    }
}

fn signal(change: Change, drops: bool, count: u32) -> Signal {
    match change {
        Change::Arrive | Change::ArriveTogether => Signal { arrivals: count, drops, transactions: 0 },
        Change::ArriveExpecting => Signal { arrivals: 1, drops, transactions: count.into() },
        Change::Expect => Signal { transactions: count.into(), ..Signal::default() },
        Change::Complete => Signal::completing(count),
    }
}
