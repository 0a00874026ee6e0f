//! Refuses configs that describe no possible GPU.

use super::schema::walk;
use super::{Config, ConfigError};

/// Bounds the host memory that a config can ask for in L1 data.
const MAX_TOTAL_L1_KIB: u64 = 4 << 20;

impl Config {
    /// Checks every setting's range, and the settings against each other. Policies' names are checked when a
    /// [`Gpu`](crate::Gpu) is made, since a program may add its own.
    pub fn check(&self) -> Result<(), ConfigError> {
        let mut problem = None;
        walk(&mut self.clone(), "", &mut |path, field| {
            problem = problem.take().or(field.check().err().map(|why| format!("`{path}` {why}")));
        });
        problem.or_else(|| self.conflict()).map_or(Ok(()), |message| Err(ConfigError::new(message)))
    }

    fn conflict(&self) -> Option<String> {
        let (sm, shared) = (&self.sm, &self.sm.shared_memory);
        let powers_of_two = [
            ("sm.shared_memory.banks", shared.banks),
            ("sm.constant_cache.line_bytes", sm.constant_cache.line_bytes),
            ("sm.constant_cache.fetch_bytes", sm.constant_cache.fetch_bytes),
            ("l2.interleave_bytes", self.l2.interleave_bytes),
            ("l2.run_bytes", self.l2.run_bytes),
            ("l2.fetch_bytes", self.l2.fetch_bytes),
            ("dram.row_bytes", self.dram.row_bytes),
        ];
        if let Some((path, value)) = powers_of_two.iter().find(|(_, value)| !value.is_power_of_two()) {
            return Some(format!("`{path}` must be a power of two, not {value}"));
        }
        let rules = [
            (sm.max_warps <= 64 * sm.sub_cores, "`sm.max_warps` must be at most 64 times `sm.sub_cores`"),
            (sm.max_warps >= sm.sub_cores, "`sm.max_warps` must be at least `sm.sub_cores`"),
            (
                !shared.carveouts_kib.is_empty() && shared.carveouts_kib.is_sorted(),
                "`sm.shared_memory.carveouts_kib` must list at least one size, in rising order",
            ),
            (
                u64::from(sm.l1.size_kib) * u64::from(self.sm_count) <= MAX_TOTAL_L1_KIB,
                "`sm.l1.size_kib` times `sm_count` must be at most 4 GiB",
            ),
            (
                sm.constant_cache.line_bytes <= sm.constant_cache.size_bytes,
                "`sm.constant_cache.size_bytes` must hold at least one line of `sm.constant_cache.line_bytes`",
            ),
            (
                self.l2.size_kib * 8 >= self.l2.slices * self.l2.ways,
                "`l2.size_kib` is too small to give each of `l2.slices` one set of `l2.ways` lines",
            ),
            (
                2.0 * self.dram.t_rfc_ns <= self.dram.t_refi_ns,
                "`dram.t_rfc_ns` must be at most half of `dram.t_refi_ns`",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map(|(_, message)| (*message).to_owned())
    }
}
