//! What must hold of whole runs: the same results everywhere, and the same cycles however the host works.

use std::ops::ControlFlow;

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngAlgorithm, TestRng, TestRunner};
use warpsim_sim_core::{Engine, FaultKind, Gpu, LaunchError, Probe, Progress};

use crate::rig::{Rig, preset, words};

const BLOCKS: u32 = 12;
const THREADS: u32 = 96;

/// Uses every unit: it scatters through global memory, reverses through shared, counts with atomics, diverges in a
/// loop, and keeps a value on its stack.
fn mixed() -> Rig {
    let body = "
        .stack_bytes 8
        mov.b32 r10, c[0][0x28]; mov.u32 r0, %tid.x; mov.u32 r1, %ctaid.x; mad.lo.u32 r1, r1, 96, r0;
        st.local.u32 [r10 - 4], r1;
        mad.wide.u32 r2:3, r1, 132, out; st.global.u32 [r2:3 + 8192], r1; ld.global.u32 r4, [r2:3 + 8192];
        ld.global.u32 r5, [r2:3 + 8196]; add.s32 r4, r4, r5;
        mul.lo.u32 r5, r0, 4; st.shared.u32 [r5 + tile], r4; bar.sync 0;
        mad.lo.u32 r5, r0, -4, 380; ld.shared.u32 r4, [r5 + tile];
        and.b32 r6, r0, 3; converge.setup b0;
        again: add.s32 r4, r4, 1000; add.s32 r6, r6, -1; setp.ge.s32 p0, r6, 0; @p0 bra again;
        converge b0;
        mov.b64 r8:9, out; atom.global.add.u32 _, [r8:9 + 8000], 1; fence.gpu;
        ld.local.u32 r7, [r10 - 4]; mad.wide.u32 r2:3, r7, 4, out; st.global.u32 [r2:3], r4;";
    Rig::new(body).shape(BLOCKS, THREADS)
}

fn is_right(out: &[u32]) -> bool {
    let expected =
        |thread: u32| thread / THREADS * THREADS + THREADS - 1 - thread % THREADS + 1000 * (thread % 4 + 1);
    (0..BLOCKS * THREADS).all(|thread| out[thread as usize] == expected(thread))
        && out[2000] == BLOCKS * THREADS
}

#[test]
fn both_engines_compute_the_same() {
    let (timed, functional) = (mixed().run(), Rig { engine: Engine::Functional, ..mixed() }.run());
    assert!(is_right(&timed.out));
    assert_eq!(timed.out, functional.out);
    assert_eq!(timed.profile.total().executed, functional.profile.total().executed);
}

#[test]
fn no_window_or_thread_count_changes_a_cycle_a_counter_or_an_event() {
    for name in ["classroom", "h100"] {
        let rig = Rig { config: preset(name).config, ..mixed() }
            .set("launch.block_interval_cycles", 0.1)
            .set("l2.size_kib", 160);
        let expected = rig.run();
        for (window, host_threads) in [(1, 1), (7, 1), (39, 2), (u64::MAX, 2), (u64::MAX, 5)] {
            assert!(
                Rig { window, host_threads, ..rig.clone() }.run() == expected,
                "{name}, {window}, {host_threads}"
            );
        }
    }
}

/// Pauses whenever it is asked.
struct Impatient;

impl Probe for Impatient {
    fn progress(&mut self, _: &Progress) -> ControlFlow<()> {
        ControlFlow::Break(())
    }
}

#[test]
fn neither_a_probe_nor_a_pause_changes_the_profile() {
    let (mut gpu, launch, _) = mixed().load();
    gpu.submit(launch).unwrap();
    let outcomes = std::iter::repeat_with(|| gpu.advance(&mut Impatient));
    let (pauses, outcome) =
        outcomes.enumerate().find(|(_, outcome)| *outcome != Err(LaunchError::Paused)).unwrap();
    assert!(pauses > 10);
    assert_eq!(outcome.unwrap(), Some(mixed().run().profile));
}

#[test]
fn l2_stays_warm_between_launches_unless_it_is_flushed() {
    let (mut gpu, mut launch, _) =
        Rig::new("mov.b64 r2:3, out; ld.global.u32 r0, [r2:3]; add.f32 r0, r0, 1.0;").load();
    let bytes = [true, false, true].map(|cold| {
        launch.cold = cold;
        gpu.run(launch.clone(), &mut ()).unwrap().timing.unwrap().dram.read_bytes
    });
    assert_eq!(bytes, [32, 0, 32]);
}

#[test]
fn launches_in_flight_together_overlap() {
    let rig = Rig::new("nanosleep 5000; mov.b64 r2:3, out; atom.global.add.u32 _, [r2:3], 1;");
    let (mut gpu, launch, out) = rig.load();
    let ids = [(); 3].map(|()| gpu.submit(launch.clone()).unwrap());
    let profiles: Vec<_> = std::iter::from_fn(|| gpu.advance(&mut ()).unwrap()).collect();
    assert_eq!(profiles.len(), ids.len());
    assert!(profiles.iter().all(|profile| (5000..6000).contains(&profile.timing.as_ref().unwrap().cycles.0)));
    assert_eq!(words(&gpu, out)[0], 96);
}

#[test]
fn a_launch_starts_at_the_time_that_the_gpu_was_stopped_at() {
    for window in [1, u64::MAX] {
        let (mut gpu, launch, _) = Rig { window, ..Rig::new("nanosleep 5000;") }.load();
        for stop in [1000, 1003, 4000] {
            assert_eq!(gpu.advance_until(Some(warpsim_sim_core::Cycle(stop)), &mut ()), Ok(None));
            gpu.submit(launch.clone()).unwrap();
        }
        let profiles = std::iter::from_fn(|| gpu.advance(&mut ()).unwrap());
        let starts: Vec<_> = profiles.map(|profile| profile.timing.unwrap().start.0).collect();
        assert_eq!(starts, [1000, 1003, 4000]);
    }
}

#[test]
fn a_lock_contended_within_a_warp_needs_independent_threads() {
    let lock = Rig::new(
        "converge.setup b0; spin: yield; atom.shared.cas.u32 r0, [tile], 0, 1; setp.ne.u32 p0, r0, 0; @p0 bra spin;
         converge b0; mov.b64 r2:3, out; atom.global.add.u32 _, [r2:3], 1; st.shared.u32 [tile], 0;",
    );
    for engine in [Engine::Timed, Engine::Functional] {
        assert_eq!(Rig { engine, ..lock.clone() }.run().out[0], 32);
        let (mut gpu, launch, _) =
            Rig { engine, ..lock.clone() }.set("sm.branch.independent_threads", false).load();
        let Err(LaunchError::Fault(fault)) = gpu.run(launch, &mut ()) else {
            panic!("the lock was taken in turn")
        };
        assert!(matches!(fault.kind, FaultKind::Hang { .. }));
    }
}

#[test]
fn a_random_config_gives_the_right_result_or_is_refused() {
    let settings = preset("classroom").config.settings();
    let values = [
        "0", "1", "1", "2", "3", "5", "7", "16", "64", "128", "1000", "0.5", "true", "false", "[]", "[4, 8]",
    ];
    let policies = ["two_level", "greedy_then_oldest", "first_fit", "fifo", "bimodal", "whole_line", "fcfs"];
    let value =
        prop_oneof![4 => prop::sample::select(values.to_vec()), 1 => prop::sample::select(policies.to_vec())];
    let changes = prop::collection::vec((0..settings.len(), value), 60);
    let cases = Cases { cases: 150, failure_persistence: None, ..Cases::default() };
    let ran = std::cell::Cell::new(0);
    let outcome = TestRunner::new_with_rng(cases, TestRng::deterministic_rng(RngAlgorithm::default())).run(
        &changes,
        |changes| {
            let mut rig = mixed();
            for (setting, value) in changes {
                // A change that is refused is left out, so that most configs get as far as the launch.
                let mut changed = rig.config.clone();
                if changed.set(&settings[setting].0, value).is_ok() && Gpu::new(changed.clone()).is_ok() {
                    rig.config = changed;
                }
            }
            let (mut gpu, launch, out) = rig.load();
            match gpu.run(launch, &mut ()) {
                Ok(_) => ran.set(ran.get() + 1),
                Err(LaunchError::Refused(_)) => return Ok(()),
                Err(error) => prop_assert!(false, "{error}"),
            }
            prop_assert!(is_right(&words(&gpu, out)));
            Ok(())
        },
    );
    outcome.unwrap();
    assert!(ran.get() > 40, "only {} configs ran", ran.get());
}
