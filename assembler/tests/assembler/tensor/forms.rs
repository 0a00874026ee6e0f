//! A PTX kernel for each form of each matrix instruction, and the inputs that they are tried on.
//!
//! Every kernel takes `(a, b, c, out, a_descriptor, b_descriptor)`. Its threads read their fragments from the
//! first three buffers, word by word, and write their results likewise, so a result shows the layout too.

/// The bytes of each input buffer.
const INPUT_BYTES: usize = 65_536;
/// The kinds of number that every case is run on.
pub(crate) const PATTERNS: [&str; 5] = ["ordinary", "wide", "tiny", "huge", "special"];
pub(crate) const HEADER: &str = ".version 8.7\n.target sm_90a\n.address_size 64\n";

/// A launch of one block.
pub(crate) struct Case {
    pub name: String,
    pub kernel: String,
    pub text: String,
    pub threads: usize,
    /// What `a`, `b` and `c` hold.
    pub types: [&'static str; 3],
    pub descriptors: [u64; 2],
    pub output_bytes: usize,
}

impl Case {
    /// Whether it is about where elements lie, so that one pattern of inputs is enough.
    pub(crate) fn is_movement(&self) -> bool {
        self.types[0] == "s32" || self.name.contains("swizzle")
    }
}

pub(crate) fn bits(ty: &str) -> usize {
    match ty {
        "f64" => 64,
        "f32" | "tf32" | "s32" => 32,
        "f16" | "bf16" => 16,
        "s4" | "u4" => 4,
        "b1" => 1,
        _ => 8,
    }
}

/// An input buffer: the same on every host.
pub(crate) fn input(ty: &str, pattern: &str) -> Vec<u8> {
    let (exponent_bits, width) = match ty {
        "f64" => (11, 64),
        "f32" | "tf32" => (8, 32),
        "bf16" => (8, 16),
        "f16" => (5, 16),
        "e5m2" => (5, 8),
        "e4m3" => (4, 8),
        _ => (0, 32),
    };
    let mut state = ty
        .bytes()
        .chain(pattern.bytes())
        .fold(0_u64, |seed, byte| (seed.wrapping_mul(131) + u64::from(byte)) & 0xffff_ffff);
    let mut random = || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    };
    let mut element = || {
        let (noise, choice) = (random(), random() >> 8);
        if exponent_bits == 0 {
            // Sums that start near either end of the range overflow.
            return if pattern == "huge" {
                noise & 0x8000_ffff ^ ((noise >> 31 & 1 ^ 1) * 0x7fff_0000)
            } else {
                noise
            };
        }
        let (fraction_bits, top) = (width - 1 - exponent_bits, (1_u64 << exponent_bits) - 1);
        let (bias, fraction, is_sum) = (top / 2, noise & ((1 << fraction_bits) - 1), ty == "f32");
        let (exponent, fraction) = match (pattern, choice >> 32 & 63) {
            ("ordinary", _) => (bias - choice % 4, fraction),
            ("wide", 0..8) | ("tiny", 0..16) | ("special", 0..40) => (0, 0),
            ("wide", _) => (bias + 4 - choice % (bias + 5).min(24), fraction),
            ("tiny", _) if is_sum || exponent_bits < 8 => {
                (choice % 3, fraction >> ((choice >> 16) % fraction_bits))
            }
            ("tiny", _) => (bias / 2 - choice % 12, fraction),
            ("huge", _) if is_sum => (top - 1 - choice % 4, fraction),
            ("huge", _) => (bias + bias / 2 - choice % 4, fraction),
            (_, 40) => (top, [0, 0, 0, fraction | 1][choice as usize % 4]),
            (_, 41..48) => (0, fraction),
            _ => (choice % top, fraction),
        };
        noise >> 63 << (width - 1) | exponent << fraction_bits | fraction
    };
    let bytes = width as usize / 8;
    (0..INPUT_BYTES / bytes).flat_map(|_| element().to_le_bytes().into_iter().take(bytes)).collect()
}

/// A thread's registers of one matrix.
#[derive(Clone, Copy)]
pub(crate) struct Fragment {
    pub name: &'static str,
    pub count: usize,
    pub bytes: usize,
}

impl Fragment {
    /// The share of each of 32 threads.
    pub(crate) fn of(name: &'static str, elements: usize, ty: &str) -> Self {
        let bytes = if ty == "f64" { 8 } else { 4 };
        Self { name, count: elements * bits(ty) / 8 / 32 / bytes, bytes }
    }

    pub(crate) fn words(name: &'static str, count: usize) -> Self {
        Self { name, count, bytes: 4 }
    }

    pub(crate) fn list(self) -> String {
        let names: Vec<_> = (0..self.count).map(|index| format!("{}{index}", self.name)).collect();
        format!("{{{}}}", names.join(","))
    }

    pub(crate) fn declare(self) -> String {
        format!(".reg .b{} {}<{}>;\n", 8 * self.bytes, self.name, self.count)
    }

    fn each(self, buffer: &str, access: impl Fn(usize, String, usize) -> String) -> String {
        let one = |index| access(8 * self.bytes, format!("{}{index}", self.name), 128 * self.bytes * index);
        format!("mad.wide.u32 at, tid, {}, {buffer};\n", self.bytes)
            + &(0..self.count).map(one).collect::<String>()
    }

    pub(crate) fn load(self, buffer: &str) -> String {
        self.declare()
            + &self.each(buffer, |bits, name, at| format!("ld.global.b{bits} {name}, [at+{at}];\n"))
    }

    pub(crate) fn store(self) -> String {
        self.each("out", |bits, name, at| format!("st.global.b{bits} [at+{at}], {name};\n"))
    }

    pub(crate) fn output_bytes(self) -> usize {
        128 * self.bytes * self.count
    }
}

pub(crate) fn case(name: &str, types: [&'static str; 3], output_bytes: usize, body: &str) -> Case {
    let kernel = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let parameters = ["pa", "pb", "pc", "out", "da", "db"];
    let declared = parameters.map(|name| format!(".param .u64 {name}_")).join(", ");
    let loads =
        parameters.map(|name| format!(".reg .b64 {name}; ld.param.u64 {name}, [{name}_];\n")).concat();
    let text = format!(
        ".visible .entry {kernel}({declared}) {{\n{loads}.reg .b32 tid, warp, s, t, u<4>; .reg .b64 at; .reg .pred p;
        mov.u32 tid, %tid.x; shr.u32 warp, tid, 5;\n{body}ret;\n}}\n"
    );
    Case { name: name.into(), kernel, text, threads: 128, types, descriptors: [0; 2], output_bytes }
}

/// Copies a buffer's first bytes to these of the shared array `tile`. Their address is then in `s`.
fn copy(buffer: &str, start: usize, bytes: usize) -> String {
    format!(
        "shl.b32 t, tid, 4;
        copy_{buffer}: cvt.u64.u32 at, t; add.u64 at, at, {buffer}; ld.global.v4.b32 {{u0,u1,u2,u3}}, [at];
        mov.u32 s, tile; add.u32 s, s, t; st.shared.v4.b32 [s+{start}], {{u0,u1,u2,u3}};
        add.u32 t, t, 2048; setp.lt.u32 p, t, {bytes}; @p bra copy_{buffer};
        mov.u32 s, tile; add.u32 s, s, {start}; bar.sync 0;\n"
    )
}

/// Declares `tile` and fills it from `a`.
pub(crate) fn stage() -> String {
    ".shared .align 1024 .b8 tile[8192];\n".to_owned() + &copy("pa", 0, 8192)
}

/// Copies 8 KiB of the shared array `tile` to the output.
const UNSTAGE: &str = "bar.sync 0; mov.u32 s, tile; mad.lo.u32 s, tid, 64, s; mad.wide.u32 at, tid, 64, out;
    ld.shared.v4.b32 {u0,u1,u2,u3}, [s]; st.global.v4.b32 [at], {u0,u1,u2,u3};
    ld.shared.v4.b32 {u0,u1,u2,u3}, [s+16]; st.global.v4.b32 [at+16], {u0,u1,u2,u3};
    ld.shared.v4.b32 {u0,u1,u2,u3}, [s+32]; st.global.v4.b32 [at+32], {u0,u1,u2,u3};
    ld.shared.v4.b32 {u0,u1,u2,u3}, [s+48]; st.global.v4.b32 [at+48], {u0,u1,u2,u3};\n";

fn product(mnemonic: &str, types: [&'static str; 3], [d, a, b, c]: [Fragment; 4]) -> Case {
    let operands = [d, a, b, c].map(Fragment::list).join(", ");
    let loads = a.load("pa") + &b.load("pb") + &c.load("pc") + &d.declare();
    let name = mnemonic.replace(".sync.aligned", "");
    case(&name, types, d.output_bytes(), &format!("{loads}{mnemonic} {operands};\n{}", d.store()))
}

/// The mnemonic and the fragments of an `mma` with these types of D, A, B and C.
pub(crate) fn mma(shape: [usize; 3], modifiers: &str, types: [&'static str; 4]) -> (String, [Fragment; 4]) {
    let ([m, n, k], [d, a, b, c]) = (shape, types);
    // In this shape a warp makes four products.
    let products = if shape == [8, 8, 4] && a == "f16" { 4 } else { 1 };
    let fragments = [("d", m * n, d), ("a", m * k, a), ("b", k * n, b), ("c", m * n, c)]
        .map(|(name, elements, ty)| Fragment::of(name, products * elements, ty));
    let (before, after) = modifiers.split_once('|').unwrap_or((modifiers, ""));
    (format!("mma.sync.aligned.m{m}n{n}k{k}{before}.{d}.{a}.{b}.{c}{after}"), fragments)
}

const LAYOUTS: [&str; 4] = [".row.col", ".row.row", ".col.col", ".col.row"];

fn pairs([x, y]: [&'static str; 2]) -> [[&'static str; 2]; 4] {
    [[x, x], [x, y], [y, x], [y, y]]
}

fn mma_cases(cases: &mut Vec<Case>) {
    let mut add = |shape, modifiers: &str, types: [&'static str; 4]| {
        let (mnemonic, fragments) = mma(shape, modifiers, types);
        cases.push(product(&mnemonic, [types[1], types[2], types[3]], fragments));
    };
    for layouts in LAYOUTS {
        for [d, c] in [["f16", "f16"], ["f32", "f16"], ["f32", "f32"]] {
            add([8, 8, 4], layouts, [d, "f16", "f16", c]);
        }
    }
    for (ty, sum) in [("f16", "f16"), ("f16", "f32"), ("bf16", "f32"), ("tf32", "f32")] {
        for k in [128, 256] {
            add([16, 8, k / bits(ty)], ".row.col", [sum, ty, ty, sum]);
        }
    }
    for [a, b] in pairs(["e4m3", "e5m2"]) {
        for (k, sum) in [(16, "f16"), (16, "f32"), (32, "f16"), (32, "f32")] {
            add([16, 8, k], ".row.col", [sum, a, b, sum]);
        }
    }
    for shape in [[8, 8, 4], [16, 8, 4], [16, 8, 8], [16, 8, 16]] {
        for rounding in ["", ".rz", ".rm", ".rp"] {
            add(shape, &format!(".row.col{rounding}"), ["f64"; 4]);
        }
    }
    for [m, k] in [[8, 128], [16, 128], [16, 256]] {
        for [a, b] in [pairs(["s8", "u8"]), pairs(["s4", "u4"])].concat() {
            for modifiers in [".row.col", ".row.col.satfinite"] {
                add([m, 8, k / bits(a)], modifiers, ["s32", a, b, "s32"]);
            }
        }
        for modifiers in [".row.col|.and.popc", ".row.col|.xor.popc"] {
            add([m, 8, k], modifiers, ["s32", "b1", "b1", "s32"]);
        }
    }
}

fn wmma_fragment(name: &'static str, [m, n, k]: [usize; 3], ty: &str) -> Fragment {
    match (name, ty) {
        ("a" | "b", "f16") => Fragment::words(name, 8),
        ("a", _) => Fragment::of(name, m * k, ty),
        ("b", _) => Fragment::of(name, k * n, ty),
        _ => Fragment::of(name, m * n, ty),
    }
}

fn wmma_movement(cases: &mut Vec<Case>, name: &'static str, shape: [usize; 3], ty: &'static str) {
    let ([m, n, k], fragment) = (shape, wmma_fragment(name, shape, ty));
    for (layout, space) in
        [("row", ".global"), ("col", ".global"), ("row", ".shared"), ("col", ".shared"), ("row", "")]
    {
        // Less than a byte cannot be transposed.
        if bits(ty) < 8 && (layout == "row") != (name == "a") {
            continue;
        }
        let stem = if name == "d" { "store" } else { "load" };
        let mnemonic = format!("wmma.{stem}.{name}.sync.aligned.{layout}.m{m}n{n}k{k}{space}.{ty}");
        // With no space the stride is left out too.
        let stride = if space.is_empty() {
            ""
        } else if bits(ty) < 8 {
            ", 384"
        } else {
            ", 48"
        };
        let (address, list) = (if space == ".shared" { "s" } else { "at" }, fragment.list());
        let buffer = if name == "d" { "out" } else { "pa" };
        let setup = if space == ".shared" { stage() } else { format!("mov.u64 at, {buffer};\n") };
        let (bytes, body) = if name == "d" {
            let after = if space == ".shared" { UNSTAGE } else { "" };
            let store = format!(
                "setp.ne.u32 p, warp, 1; @p bra done;\n{mnemonic} [{address}], {list}{stride};\ndone:\n"
            );
            (8192, fragment.load("pc") + &setup + &store + after)
        } else {
            let load = format!("{mnemonic} {list}, [{address}]{stride};\n");
            (fragment.output_bytes(), fragment.declare() + &setup + &load + &fragment.store())
        };
        cases.push(case(&mnemonic.replace(".sync.aligned", ""), ["s32"; 3], bytes, &body));
    }
}

fn wmma_cases(cases: &mut Vec<Case>) {
    let common = [[16, 16, 16], [32, 8, 16], [8, 32, 16]].into_iter().flat_map(|shape| {
        [("f16", "f16"), ("bf16", "f32"), ("s8", "s32"), ("u8", "s32")].map(|(ty, sum)| (shape, ty, sum))
    });
    let others = [
        ([16, 16, 8], "tf32", "f32"),
        ([8, 8, 4], "f64", "f64"),
        ([8, 8, 32], "s4", "s32"),
        ([8, 8, 128], "b1", "s32"),
    ];
    for (shape @ [m, n, k], ty, sum) in common.chain(others) {
        if ty != "u8" {
            for (name, ty) in [("a", ty), ("b", ty), ("c", sum), ("d", sum)] {
                wmma_movement(cases, name, shape, ty);
            }
        }
        let (layouts, operation) =
            (&LAYOUTS[..if bits(ty) < 8 { 1 } else { 4 }], if ty == "b1" { ".xor.popc" } else { "" });
        let sums = if ty == "f16" { pairs(["f16", "f32"]).to_vec() } else { vec![[sum; 2]] };
        for (layouts, [d, c]) in
            layouts.iter().flat_map(|layouts| sums.iter().map(move |&sums| (layouts, sums)))
        {
            let types = if ty == "f16" { format!("{d}.{c}") } else { format!("{d}.{ty}.{ty}.{c}") };
            let saturates = if sum == "s32" && layouts.ends_with("row") { ".satfinite" } else { "" };
            let fragments =
                [("d", d), ("a", ty), ("b", ty), ("c", c)].map(|(name, ty)| wmma_fragment(name, shape, ty));
            let mnemonic =
                format!("wmma.mma{operation}.sync.aligned{layouts}.m{m}n{n}k{k}.{types}{saturates}");
            cases.push(product(&mnemonic, [ty, ty, c], fragments));
        }
    }
}

fn movement_cases(cases: &mut Vec<Case>) {
    // Each thread names another row of 16 bytes, in no simple order.
    let rows = stage() + "mul.lo.u32 t, tid, 37; and.b32 t, t, 511; mad.lo.u32 s, t, 16, s;\n";
    for count in [1, 2, 4] {
        for (transposed, space) in [("", ".shared"), (".trans", ".shared"), (".trans", "")] {
            let (form, d) = (format!("m8n8.x{count}{transposed}{space}.b16"), Fragment::words("d", count));
            let (generic, address) = if space.is_empty() {
                ("cvt.u64.u32 at, s; cvta.shared.u64 at, at;\n", "at")
            } else {
                ("", "s")
            };
            let load = format!("{rows}{generic}ldmatrix.sync.aligned.{form} {}, [{address}];\n", d.list());
            cases.push(case(
                &format!("ldmatrix.{form}"),
                ["s32"; 3],
                d.output_bytes(),
                &(d.declare() + &load + &d.store()),
            ));
            let store = format!("{rows}{generic}stmatrix.sync.aligned.{form} [{address}], {};\n", d.list());
            cases.push(case(
                &format!("stmatrix.{form}"),
                ["s32"; 3],
                8192,
                &(d.load("pc") + &store + UNSTAGE),
            ));
        }
    }
    let d = Fragment::words("d", 1);
    let body = d.load("pc") + "movmatrix.sync.aligned.m8n8.trans.b16 d0, d0;\n" + &d.store();
    cases.push(case("movmatrix", ["s32"; 3], d.output_bytes(), &body));
}

/// A descriptor of a matrix `start` bytes into its tile. `swizzle` is in bytes, and 16 for none.
pub(crate) fn descriptor(start: u64, leading: u64, stride: u64, swizzle: u64) -> u64 {
    let mode = [16, 128, 64, 32].iter().position(|&bytes| bytes == swizzle).unwrap_or(0) as u64;
    start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | mode << 62
}

/// Stages A and B, and adds their addresses to the descriptors.
pub(crate) fn stage_operands() -> String {
    let place =
        |descriptor| format!("shr.u32 s, s, 4; cvt.u64.u32 at, s; add.u64 {descriptor}, {descriptor}, at;\n");
    let staged = copy("pa", 0, 12_288) + &place("da") + &copy("pb", 12_288, 36_864) + &place("db");
    format!(".shared .align 1024 .b8 tile[49152];\n{staged}fence.proxy.async.shared::cta; bar.sync 0;\n")
}

/// A `wgmma` into the registers `d`. `rest` is its operands after B's descriptor.
pub(crate) fn wgmma(
    n: usize,
    [sum, a, b]: [&str; 3],
    modifiers: &str,
    d: Fragment,
    left: &str,
    rest: &str,
) -> String {
    let k = 256 / bits(a);
    format!(
        "wgmma.mma_async.sync.aligned.m64n{n}k{k}.{sum}.{a}.{b}{modifiers} {}, {left}, db, {rest};\n",
        d.list()
    )
}

fn wgmma_case(n: usize, types: [&'static str; 3], modifiers: &str, in_registers: bool, rest: &str) -> Case {
    let ([sum, a, b], left) = (types, Fragment::words("a", 4));
    let (d, operand) = (Fragment::of("d", 16 * n, sum), if in_registers { left.list() } else { "da".into() });
    let body = format!(
        "{}{}{}setp.eq.u64 p, out, 0; wgmma.fence.sync.aligned;\n{}wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n{}",
        stage_operands(),
        left.load("pa"),
        d.load("pc"),
        wgmma(n, types, modifiers, d, &operand, rest),
        d.store()
    );
    let source = if in_registers { "registers" } else { "shared" };
    let name =
        format!("wgmma.n{n}.{sum}.{a}.{b}{modifiers}.{source}({})", rest.replace(' ', "").replace('-', "m"));
    Case {
        descriptors: [descriptor(0, 16, 1024, 128); 2],
        ..case(&name, [a, b, sum], d.output_bytes(), &body)
    }
}

fn wgmma_cases(cases: &mut Vec<Case>) {
    for in_registers in [false, true] {
        let mut add =
            |n, types, modifiers, rest| cases.push(wgmma_case(n, types, modifiers, in_registers, rest));
        let halves = |rest: [&'static str; 2]| rest[usize::from(in_registers)];
        for types in [["f32", "f16", "f16"], ["f16", "f16", "f16"], ["f32", "bf16", "bf16"]] {
            add(24, types, "", halves(["1, 1, 1, 0, 0", "1, 1, 1, 0"]));
            add(8, types, "", halves(["0, -1, 1, 0, 0", "0, -1, 1, 0"]));
            add(16, types, "", halves(["p, 1, -1, 1, 1", "p, 1, -1, 1"]));
        }
        add(256, ["f32", "f16", "f16"], "", halves(["1, -1, -1, 0, 0", "1, -1, -1, 0"]));
        add(24, ["f32", "tf32", "tf32"], "", "1, 1, 1");
        add(8, ["f32", "tf32", "tf32"], "", "0, -1, 1");
        for [a, b] in pairs(["e4m3", "e5m2"]) {
            add(24, ["f32", a, b], "", "1, 1, 1");
            add(16, ["f16", a, b], "", "1, 1, -1");
        }
        for [a, b] in pairs(["s8", "u8"]) {
            add(24, ["s32", a, b], "", "1");
            add(16, ["s32", a, b], ".satfinite", "1");
        }
        add(16, ["s32", "b1", "b1"], ".and.popc", "1");
    }
    for (rest, ty) in [("1, 1, 1, 0, 0", "f16"), ("1, 1, 1, 1, 1", "f16"), ("1, 1, 1", "tf32"), ("1", "s8")] {
        for swizzle in [16, 32, 64, 128] {
            let (group, sum) = (8 * swizzle, if ty == "s8" { "s32" } else { "f32" });
            let variants = [
                ("packed", descriptor(0, 128, group.max(256), swizzle)),
                ("apart", descriptor(1024, 2048, group, swizzle)),
                ("advanced", descriptor(if swizzle > 32 { 32 } else { 256 }, 2048, group, swizzle)),
                ("shifted", descriptor(384, 2048, group, swizzle)),
                ("based", descriptor(384, 2048, group, swizzle) | 3 << 49),
            ];
            // Only a swizzle has a base offset.
            for (variant, descriptor) in variants.into_iter().take(if swizzle == 16 { 4 } else { 5 }) {
                let case = wgmma_case(80, [sum, ty, ty], "", false, rest);
                cases.push(Case {
                    name: format!("{}.swizzle{swizzle}.{variant}", case.name),
                    descriptors: [descriptor; 2],
                    ..case
                });
            }
        }
    }
}

pub(crate) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for family in [mma_cases, movement_cases, wmma_cases, wgmma_cases] {
        family(&mut cases);
    }
    cases
}

/// One module with the kernels of these cases.
pub(crate) fn module<'a>(cases: impl IntoIterator<Item = &'a Case>) -> String {
    let kernels: std::collections::BTreeMap<_, _> =
        cases.into_iter().map(|case| (&case.kernel, case.text.as_str())).collect();
    kernels.into_values().fold(HEADER.into(), |module: String, kernel| module + kernel)
}
