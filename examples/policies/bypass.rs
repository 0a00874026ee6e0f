//! An L1 bypass that learns, for each load instruction, whether its lines are used again (after Tian et al.,
//! GPGPU 2015). The lines of a streaming load then leave the others alone.

use std::collections::BTreeMap;

use warpsim::Pc;
use warpsim::policy::{CacheAccess, CachePolicy, Policies, PolicyCounters, Setting};

/// An instruction bypasses once so many of its accesses in a row have missed.
const PATIENCE: Setting = Setting::new("bypass.patience", 256.0, 0.0..=1e9);
/// Even then one in so many of its lines is kept, so that it can hit again.
const SAMPLING: Setting = Setting::new("bypass.sampling", 32.0, 1.0..=1e9);

pub(crate) fn register(policies: &mut Policies) {
    policies.declare([PATIENCE, SAMPLING]);
    policies.caches.register("bypass", |config| {
        let (patience, sampling) = (PATIENCE.value(config) as u64, SAMPLING.value(config) as u64);
        Box::new(Bypass { patience, sampling, misses: BTreeMap::new(), bypassed: 0 })
    });
}

struct Bypass {
    patience: u64,
    sampling: u64,
    /// For each instruction, its misses since it last hit.
    misses: BTreeMap<Pc, u64>,
    bypassed: u64,
}

impl CachePolicy for Bypass {
    fn insert(&mut self, access: &CacheAccess, _ways: usize) -> Option<usize> {
        let misses = self.misses.entry(access.pc).or_default();
        *misses += 1;
        let is_kept = *misses <= self.patience || misses.is_multiple_of(self.sampling);
        self.bypassed += u64::from(!is_kept);
        is_kept.then_some(0)
    }

    fn promote(&mut self, access: &CacheAccess, _position: usize) -> usize {
        self.misses.remove(&access.pc);
        0
    }

    fn count(&self, counters: &mut PolicyCounters) {
        counters.add("bypass.lines", self.bypassed);
    }
}
