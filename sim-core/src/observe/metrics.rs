//! A profile's counters under Nsight Compute's names and definitions.

use std::collections::BTreeMap;

use crate::AccessKind::{Atomic, Load, Store};
use crate::MemorySpace::{Global, Local, Shared};
use crate::observe::counters::CopyCounters;
use crate::{Profile, Timing};

#[derive(Default)]
struct Metrics(BTreeMap<String, f64>);

impl Metrics {
    fn count(&mut self, name: impl Into<String>, count: u64) {
        self.0.insert(name.into(), count as f64);
    }

    /// A ratio of nothing is zero, as in Nsight Compute.
    fn ratio(&mut self, name: impl Into<String>, part: u64, whole: u64) {
        self.0.insert(name.into(), if whole == 0 { 0.0 } else { part as f64 / whole as f64 });
    }

    fn percent(&mut self, name: &str, part: u64, whole: u64) {
        self.ratio(name, 100 * part, whole);
    }
}

impl Profile {
    /// Every counter that the engine models, under Nsight Compute's name. The others are absent, not zero.
    pub fn metrics(&self) -> BTreeMap<String, f64> {
        let (mut metrics, total, branches) = (Metrics::default(), self.total(), self.branches());
        metrics.count("smsp__inst_executed.sum", total.executed);
        metrics.count("smsp__thread_inst_executed.sum", total.active_lanes);
        metrics.ratio(
            "smsp__thread_inst_executed_per_inst_executed.ratio",
            total.active_lanes,
            total.executed,
        );
        metrics.ratio(
            "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio",
            total.enabled_lanes,
            total.executed,
        );
        metrics.count("smsp__inst_executed_op_branch.sum", branches.executed);
        metrics.count("smsp__branch_targets_threads_divergent.sum", branches.divergent);
        metrics.count("launch__registers_per_thread", self.demand.registers_per_thread.into());
        metrics.count("launch__shared_mem_config_size", self.occupancy.carveout_bytes.into());
        let warps = self.occupancy.warps_per_sm().into();
        metrics.percent("sm__maximum_warps_per_active_cycle_pct", warps, self.config.sm.max_warps.into());
        metrics.ratio("launch__waves_per_multiprocessor", self.grid.count(), self.wave());
        self.cluster_metrics(&mut metrics);
        if let Some(timing) = &self.timing {
            self.issue_metrics(&mut metrics, timing);
            l1_metrics(&mut metrics, timing);
            copy_metrics(&mut metrics, &timing.sm.copies);
            self.memory_metrics(&mut metrics, timing);
            timing.policy.iter().for_each(|(name, count)| metrics.count(format!("policy.{name}.sum"), count));
        }
        metrics.0
    }

    fn cluster_metrics(&self, metrics: &mut Metrics) {
        let Some(size) = self.cluster else { return };
        metrics.count("launch__cluster_size", size.count());
        metrics.count("launch__cluster_max_active", self.wave() / size.count());
        let Some(Timing { sm, .. }) = &self.timing else { return };
        for (requests, op) in sm.remote_requests.into_iter().zip(["ld", "st", "atom"]) {
            metrics.count(format!("l1tex__t_requests_pipe_lsu_mem_dshared_op_{op}.sum"), requests);
        }
        metrics.count("l1tex__m_l1tex2xbar_write_bytes_mem_dshared.sum", sm.remote_bytes_written);
        metrics.count("l1tex__m_xbar2l1tex_read_bytes_mem_dshared.sum", sm.remote_bytes_read);
    }

    fn issue_metrics(&self, metrics: &mut Metrics, timing: &Timing) {
        let (config, total) = (&self.config, self.total());
        let active_cycles = timing.active_cycles.iter().map(|cycles| cycles.0);
        let active: u64 = active_cycles.clone().sum();
        metrics.count("gpc__cycles_elapsed.max", timing.cycles.0);
        metrics.0.insert(
            "gpu__time_duration.sum".to_owned(),
            1000.0 * config.microseconds(timing.cycles.0 as f64),
        );
        metrics.ratio("sm__cycles_active.avg", active, config.sm_count.into());
        metrics.count("sm__cycles_active.max", active_cycles.max().unwrap_or(0));
        metrics.ratio("sm__inst_executed.avg.per_cycle_active", total.executed, active);
        metrics.ratio(
            "sm__inst_executed.avg.per_cycle_elapsed",
            total.executed,
            timing.cycles.0 * u64::from(config.sm_count),
        );
        let (issue_slots, warp_slots) =
            (active * u64::from(config.sm.sub_cores), active * u64::from(config.sm.max_warps));
        metrics.percent("smsp__issue_active.avg.pct_of_peak_sustained_active", total.executed, issue_slots);
        let tensor = self.tensor_work();
        metrics.count("sm__inst_executed_pipe_tensor.sum", tensor.clone().map(|(_, count)| count).sum());
        let busy = tensor.map(|(product, count)| count * u64::from(config.sm.tensor.busy_cycles(product)));
        metrics.percent(
            "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active",
            busy.sum(),
            issue_slots,
        );
        // In each cycle a resident warp either issues or stalls.
        let warp_cycles = total.executed + total.stalls.total();
        metrics.percent("sm__warps_active.avg.pct_of_peak_sustained_active", warp_cycles, warp_slots);
        let stalls = total.stalls.iter().map(|(reason, cycles)| (reason.name(), cycles));
        for (reason, cycles) in stalls.chain([("selected", total.executed)]) {
            metrics.ratio(
                format!("smsp__average_warps_issue_stalled_{reason}_per_issue_active.ratio"),
                cycles,
                total.executed,
            );
        }
    }

    fn memory_metrics(&self, metrics: &mut Metrics, timing: &Timing) {
        let (l2, dram) = (&timing.l2, &timing.dram);
        metrics.count("lts__t_sectors.sum", l2.sectors());
        metrics.count("lts__t_sectors_srcunit_tex_op_read.sum", l2.read_sectors);
        metrics.count("lts__t_sectors_srcunit_tex_op_write.sum", l2.write_sectors);
        metrics.count("lts__t_sectors_srcunit_ltcfabric.sum", l2.link_sectors);
        metrics.percent("lts__t_sector_hit_rate.pct", l2.hit_sectors, l2.sectors());
        metrics.count("dram__bytes_read.sum", dram.read_bytes);
        metrics.count("dram__bytes_write.sum", dram.write_bytes);
        let peak =
            self.config.dram.peak_bytes_per_second() * self.config.microseconds(timing.cycles.0 as f64) / 1e6;
        metrics.percent(
            "dram__throughput.avg.pct_of_peak_sustained_elapsed",
            dram.read_bytes + dram.write_bytes,
            peak as u64,
        );
    }
}

fn l1_metrics(metrics: &mut Metrics, timing: &Timing) {
    let sm = &timing.sm;
    for (kind, op) in [(Load, "ld"), (Store, "st"), (Atomic, "atom")] {
        // Nsight Compute splits global atomics from reductions, which are counted together here.
        for space in [Global, Local].into_iter().filter(|_| kind != Atomic) {
            let traffic = sm.traffic(space, kind);
            metrics.count(format!("l1tex__t_requests_pipe_lsu_mem_{space}_op_{op}.sum"), traffic.requests);
            metrics.count(format!("l1tex__t_sectors_pipe_lsu_mem_{space}_op_{op}.sum"), traffic.sectors);
        }
        let shared = sm.traffic(Shared, kind);
        let conflicts = shared.wavefronts - shared.ideal_wavefronts;
        metrics.count(format!("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum"), shared.wavefronts);
        metrics.count(format!("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum"), conflicts);
    }
    let cached = sm.traffic_to(&[Global, Local]);
    metrics.percent("l1tex__t_sector_hit_rate.pct", cached.sector_hits, cached.sectors);
    let wavefronts = cached.wavefronts + sm.traffic_to(&[Shared]).wavefronts + sm.other_wavefronts;
    metrics.count("l1tex__data_pipe_lsu_wavefronts.sum", wavefronts);
}

/// Only a launch that makes asynchronous copies has these.
fn copy_metrics(metrics: &mut Metrics, copies: &CopyCounters) {
    if *copies == CopyCounters::default() {
        return;
    }
    metrics.count("smsp__inst_executed_op_ldgsts.sum", copies.thread_copies);
    metrics.count("smsp__inst_executed_op_tma_ld.sum", copies.bulk_loads);
    metrics.count("smsp__inst_executed_op_tma_st.sum", copies.bulk_stores);
    metrics.count("l1tex__m_xbar2l1tex_read_bytes_mem_global_op_tma_ld.sum", copies.bulk_load_bytes);
    metrics.count("l1tex__m_l1tex2xbar_write_bytes_mem_global_op_tma_st.sum", copies.bulk_store_bytes);
    metrics.count("l1tex__m_l1tex2xbar_write_bytes_mem_global_op_tma_red.sum", copies.bulk_reduction_bytes);
}
