//! The probe behind the page.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use sim_core::{Event, EventKind, Interests, LaunchId, Probe, Profile, Progress};

use super::MOST_KERNELS;
use super::accesses::AccessSamples;
use super::splits::Splits;
use super::traffic::DramHistory;
use super::warps::WarpHistory;
use crate::View;
use crate::run::length;

/// Keeps what [`html`](crate::html) draws of each kernel's longest launch. Its size does not grow with the run's.
#[derive(Default)]
pub struct Recorder {
    view: View,
    launches: u64,
    running: BTreeMap<LaunchId, Recording>,
    /// In the order of their launches.
    kept: Vec<Recording>,
}

pub(super) struct Recording {
    /// The launch's number in the run.
    pub number: u64,
    pub profile: Profile,
    pub accesses: AccessSamples,
    pub splits: Splits,
    pub warps: WarpHistory,
    pub dram: DramHistory,
}

impl Recorder {
    /// A recorder for the first of the view's SMs, or else SM 0.
    pub fn new(view: View) -> Self {
        Self { view, ..Self::default() }
    }

    pub(super) fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.kept.iter()
    }
}

impl Probe for Recorder {
    fn interests(&self) -> Interests {
        let wanted = Interests::ISSUE | Interests::STALLS | Interests::ACCESSES | Interests::MEMORY;
        if self.running.is_empty() { Interests::empty() } else { wanted }
    }

    fn launch_started(&mut self, profile: &Profile) {
        let recording = self.view.has_launch(self.launches).then(|| Recording {
            number: self.launches,
            profile: profile.clone(),
            accesses: AccessSamples::new(profile),
            splits: Splits::new(profile),
            warps: WarpHistory::new(profile, &self.view),
            dram: DramHistory::default(),
        });
        self.running.extend(recording.map(|recording| (profile.launch, recording)));
        self.launches += 1;
    }

    fn launch_ended(&mut self, profile: &Profile) {
        let Some(mut recording) = self.running.remove(&profile.launch) else { return };
        let same_kernel = |kept: &Recording| kept.profile.kernel_index == profile.kernel_index;
        if self.kept.iter().any(|kept| same_kernel(kept) && length(&kept.profile) >= length(profile)) {
            return;
        }
        recording.profile = profile.clone();
        self.kept.retain(|kept| !same_kernel(kept));
        self.kept.push(recording);
        let shortest = (0..self.kept.len()).min_by_key(|&index| length(&self.kept[index].profile));
        if let Some(shortest) = shortest.filter(|_| self.kept.len() > MOST_KERNELS) {
            self.kept.remove(shortest);
        }
    }

    fn event(&mut self, event: &Event) {
        let Some(recording) = self.running.get_mut(&event.actor.launch) else { return };
        match &event.kind {
            EventKind::Access(access) => recording.accesses.offer(event.actor, access),
            &EventKind::Issue { pc, active, .. } => recording.splits.issue(event.actor, pc, active),
            _ => {}
        }
        recording.warps.offer(event);
    }

    fn progress(&mut self, progress: &Progress) -> ControlFlow<()> {
        // With several launches in flight, the counters may be any one's.
        let is_alone = self.running.len() == 1;
        if let (Some(recording), Some((_, dram))) =
            (self.running.values_mut().find(|_| is_alone), &progress.memory)
        {
            recording.dram.offer(progress.cycle, dram);
        }
        ControlFlow::Continue(())
    }
}
