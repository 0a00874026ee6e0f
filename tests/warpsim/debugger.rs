//! `warpsim debug`.

use std::fs::File;

use crate::{ENGINES, Folder, Outcome, kernel};

/// Odd and even lanes part, meet at a barrier, and swap their values through shared memory.
const BODY: &str = "\
.reg .b32 %odd, %at, %y; .reg .f32 %f;
and.b32 %odd, %t, 1;
setp.eq.u32 %p, %odd, 1;
@%p bra odd;
mul.lo.u32 %x, %t, 10;
bra done;
odd: neg.s32 %x, %t;
done: mov.u32 %at, tile;
mad.lo.u32 %at, %t, 4, %at;
st.shared.u32 [%at], %x;
bar.sync 0;
xor.b32 %at, %at, 128;
ld.shared.u32 %y, [%at];
mov.u32 %x, %ctaid.x; mad.lo.u32 %x, %x, 64, %t; mad.wide.u32 %a, %x, 4, %out;
ld.global.f32 %f, [%a];
st.global.u32 [%a], %y;
add.f32 %f, %f, 0f3f000000;
st.global.f32 [%a+512], %f;";
const DEBUG: &str = "debug k.ptx --config classroom --grid 2 --block 64 --arg f32[256]:range";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("k.ptx", kernel(".shared .align 256 .u32 tile[64];", BODY));
    folder
}

fn piped(folder: &Folder, line: &str, commands: &str) -> Outcome {
    folder.write("commands", commands.replace("; ", "\n"));
    Outcome::of(folder.command(line.split_whitespace()).stdin(File::open(folder.path("commands")).unwrap()))
}

/// What each command printed.
fn answers(flags: &str, commands: &str) -> Vec<String> {
    let outcome = piped(&folder(), &format!("{DEBUG} {flags}"), commands).succeeds();
    assert_eq!(outcome.stderr, "", "{}", outcome.stdout);
    outcome
        .stdout
        .split("(warpsim) ")
        .skip(1)
        .map(|part| part.split_once('\n').unwrap().1.to_owned())
        .collect()
}

#[test]
fn a_session() {
    let commands = "break 12 if block == 1 && thread == 34; run; info paths; step; print %x; watch tile[3] block 1; \
                    reverse-continue 2; step; x/4d tile";
    insta::assert_snapshot!(piped(&folder(), &format!("{DEBUG} --functional"), commands).succeeds().stdout);
}

#[test]
fn stepping_back_and_then_forward_gives_the_same_state() {
    const LOOK: &str = "where; info registers; info paths; info warps; x/64d tile; x/256x arg0";
    let moves = [
        ("stepi", "reverse-stepi"),
        ("step", "step back"),
        ("next", "reverse-next"),
        ("continue", "reverse-continue"),
    ];
    for (engine, (forwards, backwards)) in
        ENGINES.into_iter().flat_map(|engine| moves.map(|pair| (engine, pair)))
    {
        let start = "break 24 thread 33; break 17; run; continue 4";
        let said = answers(
            engine,
            &format!("{start}; {LOOK}; {backwards} 3; {LOOK}; {forwards} 3; {LOOK}; cycle 9; back; {LOOK}"),
        );
        let [before, earlier, again, undone] = [4, 11, 18, 26].map(|first| &said[first..first + 6]);
        assert_ne!(before, earlier);
        assert_eq!((before, before), (again, undone), "{engine} {backwards}");
    }
}

#[test]
fn cycles_pass_both_ways_and_every_warp_has_a_reason() {
    let said = answers(
        "",
        "break 24; run; reverse-cycle 5; info warps; cycle 3; reverse-cycle 3; info warps; cycle 5; info warps",
    );
    assert_eq!(said[3], said[6]);
    assert!(
        said[3].contains("* block (0, 0, 0), warp ")
            && said[3].contains("long_scoreboard, waiting for global or local memory, for 5 cycles"),
        "{}",
        said[3]
    );
    assert!(said[8].lines().any(|line| line.starts_with('*') && line.ends_with(": issues")), "{}", said[8]);
}

#[test]
fn a_register_shows_while_it_is_being_loaded_and_after_its_last_use() {
    for engine in ENGINES {
        let said = answers(
            engine,
            "break 23 if block == 1 && warp == 1; run; print %f; print %odd; print/x %y; print %tid.x; step; print/d arg0[97]; print %p; print/u %a",
        );
        assert!(
            said[2].contains("lanes   0-7:  96.0  97.0") && said[3].contains("lanes 24-31: 0 1 0 1"),
            "{said:?}"
        );
        assert!(
            said[4].contains("0x00000000 0xffffffff 0x00000014") && said[5].contains(" 32 33"),
            "{said:?}"
        );
        assert!(said[7].starts_with("arg0[97] = -1") && said[8].contains(" 0 1 0 1"), "{said:?}");
        let addresses: Vec<u64> = said[9].split_whitespace().filter_map(|word| word.parse().ok()).collect();
        assert!(
            addresses.len() == 32 && addresses[0] > 1 << 40 && addresses[31] == addresses[0] + 124,
            "{}",
            said[9]
        );
    }
}

#[test]
fn a_mistake_gets_a_hint_and_loses_nothing() {
    let mistakes = [
        ("contineu", "did you mean `continue`"),
        ("re", "it could be reverse-continue"),
        ("brek 12", "did you mean `break`"),
        ("break 999", "the last is k.ptx:26"),
        ("break j.ptx:12", "k.ptx"),
        ("break 12 if thraed == 1", "did you mean `thread`"),
        ("break 12 if thread == x", "expected a whole number"),
        ("print %odds", "did you mean `%odd`"),
        ("print %y", "has set %y yet"),
        ("x/4q tile", "not a format"),
        ("x tile[64]", "past the end"),
        ("x tlie", "did you mean `tile`"),
        ("x 0xffffffffffffffff", "outside"),
        ("info wraps", "did you mean `warps`"),
        ("step many", "expected a whole number"),
        ("thread 64", "no such thread"),
        ("delete 7", "no breakpoint 7"),
        ("watch", "usage: watch PLACE"),
        ("é\u{1b}[2J", "not a command"),
    ];
    let (wrong, hints): (Vec<_>, Vec<_>) = mistakes.into_iter().unzip();
    let run = |middle: &str| {
        piped(&folder(), DEBUG, &format!("break 17; run; {middle}; where; info breakpoints; continue; back"))
    };
    let ending = |outcome: Outcome| outcome.stdout.split_once("(warpsim) where").unwrap().1.to_owned();
    assert_eq!(ending(run(&wrong.join("; ")).exits(0, &hints).exits(0, &["stdin:3: "])), ending(run("")));
}

#[test]
fn commands_come_from_a_file_as_people_save_it() {
    let folder = folder();
    folder.write("plain.gdb", "break 17\nrun\nprint %x\n");
    folder.write("windows.gdb", "\u{feff}# Where is it?\r\n\r\n  break\t17  # the store\r\nrun\r\nprint %x");
    let last = |file| {
        folder
            .run(&format!("{DEBUG} --batch -x {file}"))
            .succeeds()
            .stdout
            .split_once("run\n")
            .unwrap()
            .1
            .to_owned()
    };
    assert_eq!(last("plain.gdb"), last("windows.gdb"));
    folder.run(&format!("{DEBUG} -x missing.gdb")).exits(2, &["missing.gdb"]);
}

#[test]
fn a_fault_or_a_race_stops_at_its_instruction() {
    let folder = folder();
    for engine in ENGINES {
        let small = DEBUG.replace("f32[256]", "f32[250]");
        let said = piped(&folder, &format!("{small} {engine}"), "run; print %t").exits(1, &[]).stdout;
        assert!(
            said.contains("block (1, 0, 0), thread (58, 0, 0), warp 1") && said.contains(" 58 59"),
            "{said}"
        );
    }
    folder.write("k.ptx", kernel(".shared .align 256 .u32 tile[64];", &BODY.replace("bar.sync 0;", "")));
    let said = piped(&folder, &format!("{DEBUG} --functional --check races"), "run").exits(1, &[]).stdout;
    assert!(
        said.contains("race on byte 128 of `tile`")
            && said.contains("thread (32, 0, 0), warp 1, lanes 0-31\n  k.ptx:17"),
        "{said}"
    );
}

#[test]
fn lines_of_the_source_through_several_launches() {
    let said = piped(
        &Folder::new(),
        "debug scan --param n=5000",
        "start; list; continue; reverse-stepi; back; back",
    )
    .succeeds();
    assert!(
        said.stdout.contains("scan.cu:")
            && said.stdout.contains("=>")
            && said.stdout.contains("The run has finished"),
        "{said:?}"
    );
    assert_eq!(said.stderr, "");
}

#[test]
fn a_stop_changes_nothing_that_follows() {
    let run = |engine, stops| {
        let commands = format!("break 25 thread 63 block 1; start; {stops}; continue; x/256x arg0");
        answers(engine, &commands).into_iter().rev().take(2).collect::<Vec<_>>()
    };
    for engine in ENGINES {
        assert_eq!(run(engine, ""), run(engine, "stepi 3; x arg0; cycle 7; x tile; cycle; x tile"));
    }
}

#[test]
fn a_line_after_a_join_is_not_reached_before_the_lines_above_it() {
    let stops = answers("", "break 15; run; step; step; step; step; step; step; step; step");
    let line =
        |stop: &String| stop.split_once("k.ptx:").unwrap().1.split(':').next().unwrap().parse().unwrap();
    let lines: Vec<u32> = stops[1..].iter().map(line).collect();
    // The even lanes come first, and wait for the odd ones on line 14.
    assert_eq!(lines, [15, 14, 15, 16, 17, 18, 19, 20, 21]);
}

#[test]
fn a_batch_with_a_refused_command_goes_on_and_fails() {
    let outcome =
        folder().run(&format!("{DEBUG} --batch -e bogus -e start")).exits(2, &["1 of the commands"]);
    assert!(outcome.stdout.contains("thread (0, 0, 0)"));
}

#[test]
fn untyped_memory_that_looks_like_floats_says_how_to_show_them() {
    let folder = Folder::new();
    folder.write(
        "k.ptx",
        kernel(
            ".shared .f32 tile[2];",
            "st.shared.f32 [tile], 16.0;\nst.shared.u32 [tile+4], 16;\nbar.sync 0;",
        ),
    );
    let shown = |command| piped(&folder, DEBUG, &format!("break 10; run; {command}")).succeeds().stdout;
    assert!(shown("print tile[0]").contains("/f after the command"));
    assert!(shown("print/f tile[0]").ends_with("= 16.0\n") && shown("print tile[1]").ends_with("= 16\n"));
}
