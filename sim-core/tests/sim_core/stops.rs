//! Stopping a GPU at a chosen moment, as a debugger does.

use warpsim_sim_core::{Cycle, Engine};

use crate::rig::{Recorder, Rig};

/// Loops for more than a quantum of the functional engine, with a barrier and an atomic in each lap.
const LOOP: &str = "mov.b64 r2:3, out; mov.u32 r0, 0;
    outer: mov.u32 r1, 0;
    inner: add.s32 r1, r1, 1; setp.lt.s32 p0, r1, 1500; @p0 bra inner;
    atom.global.gpu.add.u32 r4, [r2:3], 1; bar.sync 0;
    add.s32 r0, r0, 1; setp.lt.s32 p0, r0, 9; @p0 bra outer;";

#[test]
fn a_stop_is_exact_and_changes_nothing_that_follows() {
    for engine in [Engine::Timed, Engine::Functional] {
        let rig = Rig { engine, ..Rig::new(LOOP).shape(2, 64) };
        let (whole, (mut gpu, launch, _), mut recorder) = (rig.run(), rig.load(), Recorder(Vec::new()));
        gpu.submit(launch).unwrap();
        let mut stops = (1..).map(|count| Cycle(count * count * 37));
        let profile = stops.find_map(|stop| {
            let profile = gpu.advance_to(stop, &mut recorder).unwrap();
            let issued: u64 =
                gpu.profiles().iter().chain(&profile).map(|profile| profile.total().executed).sum();
            assert_eq!(issued, whole.issues().iter().filter(|issue| issue.0 < stop.0).count() as u64);
            profile
        });
        assert!(profile == Some(whole.profile) && recorder.0 == whole.events, "{engine:?}");
    }
}
