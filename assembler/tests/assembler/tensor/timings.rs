//! Microbenchmarks of the matrix instructions. Each warp writes the cycles that [`ROUNDS`] rounds took it.

use super::forms::{Case, Fragment, bits, case, descriptor, mma, stage, stage_operands, wgmma};

pub(crate) const ROUNDS: usize = 32;

/// Runs `round` in a loop, twice, so that the second time finds its code in the caches. `kept` is stored last.
fn timed(
    name: &str,
    ty: &'static str,
    warps: &[usize],
    setup: &str,
    round: &str,
    kept: &[Fragment],
) -> Vec<Case> {
    let stores: String = kept.iter().map(|fragment| fragment.store()).collect();
    let body = format!(
        "{setup}.reg .b32 pass, round, start, end; mov.u32 pass, 0;
        passes: .pragma \"nounroll\"; bar.sync 0; mov.u32 round, 0; mov.u32 start, %clock;
        rounds: .pragma \"nounroll\";\n{round}
        add.u32 round, round, 1; setp.lt.u32 p, round, {ROUNDS}; @p bra rounds;
        mov.u32 end, %clock; add.u32 pass, pass, 1; setp.lt.u32 p, pass, 2; @p bra passes;
        wgmma.wait_group.sync.aligned 0;
        sub.u32 end, end, start; mad.wide.u32 at, warp, 4, out; st.global.u32 [at], end;
        setp.ne.u64 p, pc, 0; @p ret;\n{stores}"
    );
    let body =
        if round.contains("wgmma") { body } else { body.replace("wgmma.wait_group.sync.aligned 0;", "") };
    let one = |&warps: &usize| Case {
        name: format!("{name}/{warps}"),
        threads: 32 * warps,
        descriptors: [descriptor(0, 16, 1024, 128); 2],
        ..case(&format!("time.{name}"), [ty, ty, "f32"], 4 * warps, &body)
    };
    warps.iter().map(one).collect()
}

const SUMS: [&str; 4] = ["d", "e", "f", "g"];

/// `count` independent instructions of one kind, on the registers `x`. `#` is a register's number, and `@` an offset.
fn others(instruction: &str, count: usize) -> String {
    let one = |index: usize| {
        instruction.replace('#', &(index % 8).to_string()).replace('@', &(16 * index).to_string())
    };
    (0..count).map(|index| one(index) + "\n").collect()
}

const BESIDE: [(&str, &str); 4] = [
    ("fma", "fma.rn.f32 x#, x#, 0f3f800001, 0f3f800000;"),
    ("fma3", "fma.rn.f32 x#, x#, u0, u1;"),
    ("ex2", "ex2.approx.ftz.f32 x#, x#;"),
    ("sts", "st.volatile.shared.v4.b32 [s+@], {x4,x5,x6,x7};"),
];
const OWN_ROW: &str = "mov.u32 s, tile; mad.lo.u32 s, tid, 16, s;\n";

fn mma_timings(cases: &mut Vec<Case>) {
    let mut forms = vec![([8, 8, 16], "s8", "s32"), ([8, 8, 128], "b1", "s32"), ([8, 8, 4], "f64", "f64")];
    forms.extend([4, 8, 16].map(|k| ([16, 8, k], "f64", "f64")));
    for (ty, sum) in
        [("f16", "f32"), ("f16", "f16"), ("bf16", "f32"), ("tf32", "f32"), ("s8", "s32"), ("b1", "s32")]
    {
        forms.extend([128, 256].map(|k| ([16, 8, k / bits(ty)], ty, sum)));
    }
    for (shape @ [m, n, k], ty, sum) in forms {
        let (mnemonic, [d, a, b, _]) =
            mma(shape, if ty == "b1" { ".row.col|.and.popc" } else { ".row.col" }, [sum, ty, ty, sum]);
        let (sums, x) = (SUMS.map(|name| Fragment { name, ..d }), Fragment::words("x", 8));
        // Each chain starts from other words, so that none can be merged with another.
        let start = |sum: Fragment| sum.load("pc") + "add.u64 pc, pc, 4096;\n";
        let setup =
            stage() + OWN_ROW + &a.load("pa") + &b.load("pb") + &x.load("pa") + &sums.map(start).concat();
        let step =
            |sum: Fragment| format!("{mnemonic} {0}, {1}, {2}, {0};\n", sum.list(), a.list(), b.list());
        let (name, kept) = (format!("mma.m{m}n{n}k{k}.{sum}.{ty}"), [&sums[..], &[x]].concat());
        let mut add = |kind: &str, warps: &[usize], round: String| {
            cases.extend(timed(&format!("{name}.{kind}"), ty, warps, &setup, &round, &kept))
        };
        add("chain", &[1], step(sums[0]).repeat(16));
        // The largest fragments leave no room for more warps.
        add(
            "rate",
            &[1, 4, 8, 16][..if a.count * a.bytes > 32 { 3 } else { 4 }],
            sums.map(step).concat().repeat(4),
        );
        if [m, k, bits(ty), bits(sum)] == [16, 16, 16, 32] && ty == "f16" {
            add("then_add", &[1], (step(sums[0]) + "add.f32 d3, d3, 0f3f800000;\n").repeat(16));
            for ((kind, other), count) in
                BESIDE.into_iter().flat_map(|other| [2, 4, 8].map(|count| (other, count)))
            {
                add(
                    &format!("beside_{count}_{kind}"),
                    &[4, 8],
                    sums.map(step).concat().repeat(2) + &others(other, 8 * count),
                );
            }
        }
    }
}

fn movement_timings(cases: &mut Vec<Case>) {
    for (count, transposed) in [(1, ""), (2, ""), (4, ""), (4, ".trans")] {
        let (form, sums) =
            (format!("m8n8.x{count}{transposed}.shared.b16"), SUMS.map(|name| Fragment::words(name, count)));
        for pitch in [16, 32, 128] {
            let address = format!(
                "mov.u32 s, tile; and.b32 t, tid, 31; mad.lo.u32 s, t, {pitch}, s; cvt.u32.u64 t, pc; and.b32 t, t, 15;\n"
            );
            let setup = stage() + &address + &sums.map(|sum| sum.load("pc")).concat();
            let load = |sum: Fragment, at: usize| {
                format!("ldmatrix.sync.aligned.{form} {}, [s+{at}];\n", sum.list())
            };
            let store = |sum: Fragment, at: usize| {
                format!("stmatrix.sync.aligned.{form} [s+{at}], {};\n", sum.list())
            };
            // `t` is zero, which the compiler cannot know.
            let depend = |sum: Fragment| format!("lop3.b32 s, s, {}{}, t, 0x78;\n", sum.name, count - 1);
            let mut add = |kind: &str, warps: &[usize], round: String| {
                cases.extend(timed(
                    &format!("{kind}.x{count}{transposed}.pitch{pitch}"),
                    "f16",
                    warps,
                    &setup,
                    &round,
                    &sums,
                ));
            };
            add("ldmatrix.chain", &[1], (load(sums[0], 0) + &depend(sums[0])).repeat(16));
            let loads: String = (0..4).map(|index| load(sums[index], 512 * index)).collect();
            add("ldmatrix.rate", &[1, 4, 16], (loads + &sums.map(depend).concat()).repeat(4));
            add(
                "stmatrix.rate",
                &[1, 16],
                (0..16).map(|index| store(sums[index % 4], 128 * index)).collect(),
            );
        }
    }
    let x = Fragment::words("x", 8);
    let transpose = "movmatrix.sync.aligned.m8n8.trans.b16 x#, x#;";
    cases.extend(timed(
        "movmatrix.chain",
        "f16",
        &[1],
        &x.load("pa"),
        &others(transpose, 1).repeat(16),
        &[x],
    ));
    cases.extend(timed("movmatrix.rate", "f16", &[1, 4, 16], &x.load("pa"), &others(transpose, 16), &[x]));
}

fn wgmma_timings(cases: &mut Vec<Case>) {
    let mut forms: Vec<_> = [8, 16, 32, 64, 128, 256].map(|n| (n, "f32", "f16", "")).into();
    for n in [32, 128] {
        forms.extend(
            [("f16", "f16"), ("f32", "tf32"), ("f32", "e4m3"), ("s32", "s8")]
                .map(|(sum, ty)| (n, sum, ty, "")),
        );
        forms.push((n, "f32", "f16", ".transposed"));
    }
    for ((n, sum, ty, variant), source) in
        forms.into_iter().flat_map(|form| [(form, "shared"), (form, "registers")])
    {
        let (d, a, x) = (Fragment::of("d", 16 * n, sum), Fragment::words("a", 4), Fragment::words("x", 8));
        let flip = if variant.is_empty() { ", 0" } else { ", 1" };
        let flips = flip.repeat(if bits(ty) == 16 { 1 + usize::from(source == "shared") } else { 0 });
        let rest = format!("1{}{flips}", if ty == "s8" { "" } else { ", 1, 1" });
        let step =
            wgmma(n, [sum, ty, ty], "", d, &if source == "shared" { "da".into() } else { a.list() }, &rest);
        let setup = stage_operands() + OWN_ROW + &a.load("pa") + &x.load("pa") + &d.declare();
        let setup = setup + &(0..d.count).map(|index| format!("mov.b32 d{index}, 0;\n")).collect::<String>();
        let group = |count: usize, beside: &str, pending: usize| {
            let steps = step.repeat(count);
            format!(
                "wgmma.fence.sync.aligned;\n{steps}wgmma.commit_group.sync.aligned;\n{beside}wgmma.wait_group.sync.aligned {pending};\n"
            )
        };
        let name = format!("wgmma.n{n}.{sum}.{ty}{variant}.{source}");
        let mut add = |kind: &str, warps: &[usize], round: String| {
            cases.extend(timed(&format!("{name}.{kind}"), ty, warps, &setup, &round, &[d, x]))
        };
        add("wait_1", &[4], group(1, "", 0));
        add("wait_4", &[4, 8], group(4, "", 0));
        add("rate", &[4, 8], group(8, "", 1));
        if [sum, ty, variant] == ["f32", "f16", ""] && n >= 64 {
            for (kind, other) in BESIDE {
                for count in [16, 64, 256].into_iter().filter(|&count| count < 256 || kind.starts_with("fma"))
                {
                    add(&format!("beside_{count}_{kind}"), &[4, 8], group(4, &others(other, count), 0));
                }
            }
            for count in [2, 4, 8] {
                let copy =
                    |index| format!("cp.async.cg.shared.global [s+{0}], [at+{0}], 16;\n", 4096 * index);
                let copies: String = (0..count).map(copy).collect();
                let beside = format!(
                    "mad.wide.u32 at, tid, 16, pb;\n{copies}cp.async.commit_group; cp.async.wait_group 3;\n"
                );
                add(&format!("beside_{count}_copies"), &[8], group(4, &beside, 1));
            }
            // Leaving out the time of the wait shows for how long a warp is held at the group's issue.
            for count in [1, 2, 3, 4, 8] {
                let unwaited = "mov.u32 u3, %clock; sub.u32 u3, u3, u2; add.u32 start, start, u3;\n";
                add(&format!("issue_{count}"), &[4], group(count, "mov.u32 u2, %clock;\n", 0) + unwaited);
            }
        }
        if [sum, ty, variant] == ["f32", "f16", ""] && (n == 32 || n == 128) {
            for swizzle in [16, 32, 64] {
                let descriptors = [descriptor(0, 128, (8 * swizzle).max(256), swizzle); 2];
                let same = timed(&format!("{name}.rate"), ty, &[4], &setup, &group(8, "", 1), &[d, x]);
                cases.extend(same.into_iter().map(|case| Case {
                    name: format!("{name}.swizzle{swizzle}/4"),
                    descriptors,
                    ..case
                }));
            }
        }
    }
}

pub(crate) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for family in [mma_timings, movement_timings, wgmma_timings] {
        family(&mut cases);
    }
    cases
}
