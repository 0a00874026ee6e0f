//! Policies from outside the crate.

use warpsim_sim_core::policy::{CacheAccess, CachePolicy, Pick, Policies, ReadyWarps, WarpScheduler};

use crate::rig::Rig;

/// Always issues the oldest ready warp.
struct OldestFirst;

impl WarpScheduler for OldestFirst {
    fn pick(&mut self, warps: &ReadyWarps<'_>) -> Pick {
        Pick::Issue(warps.oldest())
    }
}

/// Keeps nothing.
struct Bypass;

impl CachePolicy for Bypass {
    fn insert(&mut self, _: &CacheAccess, _: usize) -> Option<usize> {
        None
    }
}

/// For `Gpu::with_policies`.
fn policies() -> Policies {
    let mut policies = Policies::default();
    policies.warp_schedulers.register("oldest_first", |_config| Box::new(OldestFirst));
    policies.caches.register("bypass", |_config| Box::new(Bypass));
    policies
}

#[test]
fn a_registered_scheduler_decides_the_order() {
    let rig = Rig {
        policies: policies(),
        ..Rig::new(&format!("add.f32 r0, r0, 1.0; add.f32 r0, r0, 1.0; {}", "nop;".repeat(3)))
    };
    let run = rig.shape(1, 64).set("sm.scheduler", "oldest_first").run();
    assert_eq!(run.issues().iter().map(|issue| issue.1.to_string()).collect::<String>(), "010000011111");
}

#[test]
fn caches_that_keep_nothing_still_give_the_right_data() {
    let body = "mov.b64 r2:3, out; st.global.u32 [r2:3], 4; ld.global.u32 r0, [r2:3]; atom.global.add.u32 r0, [r2:3], r0;
                add.s32 r0, r0, 1; ld.global.u32 r1, [r2:3]; add.s32 r0, r0, r1; st.global.u32 [r2:3 + 4], r0;";
    let rig = Rig { policies: policies(), ..Rig::new(body) }.shape(1, 1);
    let run = rig.set("sm.l1.policy", "bypass").set("l2.policy", "bypass").run();
    assert_eq!(run.out[..2], [8, 13]);
    // Two loads, an atomic, and two partly written sectors.
    assert_eq!(run.timing().dram.read_bytes, 5 * 32);
}
