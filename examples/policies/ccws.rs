//! Cache-conscious wavefront scheduling (Rogers, O'Connor and Aamodt, MICRO 2012).
//!
//! A warp that misses on a line which it had brought in itself has lost locality to other warps, and its score rises.
//! Scores are stacked, the highest first, and the warps that are pushed past a cutoff may not access L1 for a while.
//! Otherwise it is greedy-then-oldest. Here each sub-core scores its own warps, and stores are held back like loads.

use std::cmp::Reverse;
use std::collections::VecDeque;

use warpsim::policy::{
    L1Event, Line, Pick, Policies, PolicyCounters, ReadyWarps, Setting, WarpId, WarpScheduler,
};
use warpsim::{Config, Cycle, Cycles};

/// How hard lost locality throttles the other warps. With 0 it does not.
const THROTTLE: Setting = Setting::new("ccws.throttle", 8.0, 0.0..=1000.0);
/// The evicted lines that are remembered for each warp.
const VICTIM_TAGS: Setting = Setting::new("ccws.victim_tags", 16.0, 1.0..=1024.0);
/// The score of a warp that has lost nothing.
const BASE_SCORE: u64 = 100;

pub(crate) fn register(policies: &mut Policies) {
    policies.declare([THROTTLE, VICTIM_TAGS]);
    policies.warp_schedulers.register("ccws", |config| Box::new(Ccws::new(config)));
}

#[derive(Clone, Default)]
struct Locality {
    victims: VecDeque<Line>,
    /// A score falls by one in each cycle, so it is kept as the time at which it is back at the base.
    recovers_at: Cycle,
}

#[derive(Default)]
struct Ccws {
    throttle: f64,
    victim_tags: usize,
    /// By slot.
    warps: Vec<Locality>,
    resident: u64,
    current: Option<WarpId>,
    issued: u64,
    victim_hits: u64,
    idle_picks: u64,
}

impl Ccws {
    fn new(config: &Config) -> Self {
        let (throttle, victim_tags) = (THROTTLE.value(config), VICTIM_TAGS.value(config) as usize);
        Self { throttle, victim_tags, warps: vec![Locality::default(); 64], ..Self::default() }
    }

    /// The warps whose scores start below the cutoff.
    fn may_access(&self, by_age: &[WarpId], now: Cycle) -> Vec<WarpId> {
        let score =
            |warp: &WarpId| BASE_SCORE + self.warps[usize::from(warp.0)].recovers_at.0.saturating_sub(now.0);
        let (mut ranked, mut stacked) = (by_age.to_vec(), 0);
        ranked.sort_by_key(|warp| Reverse(score(warp)));
        ranked.retain(|warp| {
            stacked += score(warp);
            stacked - score(warp) < self.resident * BASE_SCORE
        });
        ranked
    }
}

impl WarpScheduler for Ccws {
    fn pick(&mut self, warps: &ReadyWarps<'_>) -> Pick {
        self.resident = warps.by_age.len() as u64;
        let allowed = self.may_access(warps.by_age, warps.now);
        let can_issue = |warp: &WarpId| {
            warps.ready.contains(*warp) && (!warps.accessing.contains(*warp) || allowed.contains(warp))
        };
        let Some(warp) = self.current.into_iter().chain(warps.by_age.iter().copied()).find(can_issue) else {
            self.idle_picks += 1;
            return Pick::WaitUntil(warps.now + Cycles(1));
        };
        (self.current, self.issued) = (Some(warp), self.issued + 1);
        Pick::Issue(warp)
    }

    fn warp_started(&mut self, warp: WarpId) {
        self.warps[usize::from(warp.0)] = Locality::default();
    }

    fn l1_event(&mut self, warp: WarpId, event: L1Event, now: Cycle) {
        let Locality { victims, recovers_at } = &mut self.warps[usize::from(warp.0)];
        match event {
            L1Event::Eviction(line) => {
                victims.push_front(line);
                victims.truncate(self.victim_tags);
            }
            L1Event::Miss(line) if victims.contains(&line) => {
                victims.retain(|&victim| victim != line);
                self.victim_hits += 1;
                let loss = self.victim_hits as f64 / self.issued.max(1) as f64;
                *recovers_at =
                    now + Cycles((loss * self.throttle * (self.resident * BASE_SCORE) as f64) as u64);
            }
            _ => {}
        }
    }

    fn count(&self, counters: &mut PolicyCounters) {
        counters.add("ccws.victim_hits", self.victim_hits);
        counters.add("ccws.throttled_cycles", self.idle_picks);
    }
}
