//! The decisions that an architect is likeliest to change, each behind a small trait and chosen by name in the
//! config.
//!
//! A policy only chooses. Hazards, queues and accounting stay in the units, so a new policy cannot get them wrong.
//! Each unit has its own instance, which must decide from what it is told alone, so that runs repeat.

mod cache;
mod dram;
mod placement;
mod scheduler;
mod setting;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use cache::{CacheAccess, CacheLevel, CachePolicy};
pub use dram::{Bank, DramQueue, DramRequest, DramScheduler};
pub use placement::{BlockPlacement, NextBlock};
pub use scheduler::{Greedy, L1Event, Pick, ReadyWarps, WarpId, WarpScheduler, WarpSet};
pub use setting::Setting;

pub use crate::support::time::{Ticks, Time};
use crate::{Config, ConfigError};

type Maker<P> = Arc<dyn Fn(&Config) -> Box<P> + Send + Sync>;

/// What policies have counted, by name. The report has each as the metric `policy.NAME.sum`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PolicyCounters(BTreeMap<&'static str, u64>);

impl PolicyCounters {
    /// Adds what one unit's policy has counted since it was made. Every call must add the same names, even for zero.
    pub fn add(&mut self, name: &'static str, count: u64) {
        *self.0.entry(name).or_default() += count;
    }

    /// Each name with its count.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map(|(&name, &count)| (name, count))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn since(mut self, earlier: &Self) -> Self {
        earlier.iter().for_each(|(name, then)| {
            self.0.entry(name).and_modify(|count| *count = count.saturating_sub(then));
        });
        self
    }
}

/// The policies of one kind, by name.
pub struct Registry<P: ?Sized>(Vec<(String, Maker<P>)>);

impl<P: ?Sized> Registry<P> {
    /// Adds a policy, which replaces any of that name. `make` is called once for each unit.
    pub fn register(&mut self, name: &str, make: impl Fn(&Config) -> Box<P> + Send + Sync + 'static) {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.to_owned(), Arc::new(make)));
    }

    /// The name of each.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// Makes the policy that the setting at `path` names.
    fn make(&self, path: &str, name: &str, config: &Config) -> Result<Box<P>, ConfigError> {
        let maker = self.0.iter().find(|(known, _)| known == name);
        maker.map(|(_, make)| make(config)).ok_or_else(|| {
            let names: Vec<_> = self.names().collect();
            ConfigError::new(format!("`{path}` must be one of {}, not `{name}`", names.join(", ")))
        })
    }
}

impl<P: ?Sized> Clone for Registry<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: ?Sized> fmt::Debug for Registry<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

/// Every policy that a config can name. The default has the built-in ones.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policies {
    /// For `sm.scheduler`.
    pub warp_schedulers: Registry<dyn WarpScheduler>,
    /// For `launch.placement`.
    pub placements: Registry<dyn BlockPlacement>,
    /// For `sm.l1.policy` and `l2.policy`.
    pub caches: Registry<dyn CachePolicy>,
    /// For `dram.scheduler`.
    pub dram_schedulers: Registry<dyn DramScheduler>,
    settings: Vec<Setting>,
}

impl Policies {
    /// Lets configs, `--set` and `--vary` give these settings.
    pub fn declare(&mut self, settings: impl IntoIterator<Item = Setting>) {
        self.settings.extend(settings);
    }

    /// Gives a config the default of each declared setting that it lacks, so that reports record them.
    #[doc(hidden)]
    pub fn fill_defaults(&self, config: &mut Config) {
        for setting in &self.settings {
            config.policy.entry(setting.name.to_owned()).or_insert(setting.default);
        }
    }

    /// Refuses a config that names a policy or a policy's setting which is not here.
    pub fn check(&self, config: &Config) -> Result<(), ConfigError> {
        setting::check(&self.settings, config)?;
        self.warp_scheduler(config)?;
        self.placement(config)?;
        self.l1(config)?;
        self.l2(config)?;
        self.dram_scheduler(config).map(drop)
    }

    pub(crate) fn warp_scheduler(&self, config: &Config) -> Result<Box<dyn WarpScheduler>, ConfigError> {
        self.warp_schedulers.make("sm.scheduler", &config.sm.scheduler, config)
    }

    pub(crate) fn placement(&self, config: &Config) -> Result<Box<dyn BlockPlacement>, ConfigError> {
        self.placements.make("launch.placement", &config.launch.placement, config)
    }

    pub(crate) fn l1(&self, config: &Config) -> Result<Box<dyn CachePolicy>, ConfigError> {
        self.caches.make("sm.l1.policy", &config.sm.l1.policy, config)
    }

    pub(crate) fn l2(&self, config: &Config) -> Result<Box<dyn CachePolicy>, ConfigError> {
        self.caches.make("l2.policy", &config.l2.policy, config)
    }

    pub(crate) fn dram_scheduler(&self, config: &Config) -> Result<Box<dyn DramScheduler>, ConfigError> {
        self.dram_schedulers.make("dram.scheduler", &config.dram.scheduler, config)
    }
}

impl Default for Policies {
    fn default() -> Self {
        let mut policies = Self {
            warp_schedulers: Registry(Vec::new()),
            placements: Registry(Vec::new()),
            caches: Registry(Vec::new()),
            dram_schedulers: Registry(Vec::new()),
            settings: Vec::new(),
        };
        scheduler::register(&mut policies.warp_schedulers);
        placement::register(&mut policies.placements);
        cache::register(&mut policies.caches);
        dram::register(&mut policies.dram_schedulers);
        policies
    }
}
