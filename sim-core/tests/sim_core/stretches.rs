//! With no probe watching, the functional engine takes short ways. They must change no result, count or fault.

use warpsim_sim_core::Engine;

use crate::rig::{Rig, words};

/// Each lane stores at an offset that `pattern` leaves in `r1`, and loads from there, in global and shared memory.
fn kernel(pattern: &str, width: &str, guard: &str) -> Rig {
    let body = format!(
        "mov.b32 r0, %tid.x; {pattern}
         mad.lo.s32 r4, r0, 3, 1; add.s32 r5, r4, 7; add.s32 r6, r4, 8; add.s32 r7, r4, 9;
         and.b32 r2, r0, 5; setp.ne.u32 p0, r2, 1; mad.wide.s32 r2:3, r1, 1, out;
         {guard} st.global.{width} [r2:3], r4; {guard} ld.global.{width} r8, [r2:3];
         {guard} st.shared.{width} [r1 + tile], r8; {guard} ld.shared.{width} r4, [r1 + tile];
         @p0 bra last; add.s32 r4, r4, 1;
         last: mad.wide.u32 r2:3, r0, 16, out; st.global.b128 [r2:3 + 8192], r4;"
    );
    Rig { engine: Engine::Functional, ..Rig::new(&body).shape(2, 48) }
}

#[test]
fn unwatched_accesses_are_as_watched_ones() {
    let good = ["mov.b32 r1, 32;", "shl.b32 r1, r0, 4;", "and.b32 r1, r0, 16;", "mul.lo.s32 r1, r0, 80;"];
    // Misaligned, past shared memory, before the buffer and 2³¹ away, each in only some lanes.
    let bad = ["shl.b32 r1, r0, 1;", "shl.b32 r1, r0, 8;", "mul.lo.s32 r1, r0, -16;", "shl.b32 r1, r0, 31;"];
    for (pattern, width, guard) in good.iter().chain(&bad).flat_map(|pattern| {
        ["b32", "b64", "b128"]
            .into_iter()
            .flat_map(move |width| ["", "@p0"].map(|guard| (pattern, width, guard)))
    }) {
        let rig = kernel(pattern, width, guard);
        let (mut gpu, launch, out) = rig.load();
        let unwatched = gpu.run(launch, &mut ()).map(|profile| (profile, words(&gpu, out)));
        assert_eq!(unwatched.is_ok(), good.contains(pattern), "{pattern} {width} {guard}");
        assert!(unwatched == rig.try_run().map(|run| (run.profile, run.out)), "{pattern} {width} {guard}");
    }
}

#[test]
fn a_load_that_leaves_its_memory_in_any_pattern_faults() {
    for pattern in ["shl.b32 r1, r0, 2;", "and.b32 r1, r0, 24;", "mul.lo.s32 r1, r0, 12;"] {
        for load in [
            "ld.shared.b32 r4, [r1 + tile + 4072];",
            "ld.global.b32 r4, [r2:3 + 262120];",
            "ld.global.b32 r4, [r2:3 + 2];",
        ] {
            let body = format!("mov.b32 r0, %tid.x; {pattern} mad.wide.s32 r2:3, r1, 1, out; {load}");
            let rig = Rig { engine: Engine::Functional, ..Rig::new(&body) };
            let (mut gpu, launch, _) = rig.load();
            assert_eq!(gpu.run(launch, &mut ()).unwrap_err(), rig.try_run().unwrap_err(), "{pattern} {load}");
        }
    }
}
