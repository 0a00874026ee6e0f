//! Random PTX programs that are well formed and free of races, and that end.
//!
//! Every register is set before use, every rounding is explicit, and each thread has memory of its own. The first
//! registers of each kind stay the same in all lanes where they can, so that uniform branches and the uniform
//! datapath are exercised as much as divergence.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

pub(super) const BLOCKS: u32 = 2;
pub(super) const THREADS: u32 = 48;
/// Each thread's share of the buffer. The share after the last thread's is for atomics.
pub(super) const THREAD_BYTES: u32 = 256;

const WORDS: u64 = 20;
const UNIFORM_WORDS: u64 = 5;
const PAIRS: u64 = 4;
const FLOATS: u64 = 5;
const PREDICATES: u64 = 9;
/// How many arguments and results each device function has. The last needs memory for them.
const SIGNATURES: [(u64, u64); 4] = [(2, 1), (2, 1), (3, 2), (11, 10)];

pub(super) fn program(seed: u64) -> String {
    let mut this = Generator {
        random: Xoshiro256PlusPlus::seed_from_u64(seed),
        text: String::from(
            ".version 8.0\n.target sm_90\n.address_size 64\n.shared .align 16 .b8 tile[3072];
            .const .align 8 .b32 table[10] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 35};\n",
        ),
        names: 0,
        callable: 0,
        escapes: Vec::new(),
        may_exit: false,
    };
    (0..SIGNATURES.len()).for_each(|index| this.function(index));
    this.kernel();
    this.text
}

struct Generator {
    random: Xoshiro256PlusPlus,
    text: String,
    names: u32,
    /// How many functions have been written.
    callable: usize,
    /// The labels ahead that the present statement may jump to.
    escapes: Vec<String>,
    may_exit: bool,
}

macro_rules! emit {
    ($this:ident, $($format:tt)*) => {{
        let line = format!($($format)*);
        $this.text += &line;
        $this.text.push('\n');
    }};
}

impl Generator {
    fn below(&mut self, bound: u64) -> u64 {
        self.random.next_u64() % bound
    }

    fn one_of<'a>(&mut self, choices: &'a str) -> &'a str {
        let choices: Vec<_> = choices.split(' ').collect();
        choices[self.below(choices.len() as u64) as usize]
    }

    fn label(&mut self) -> String {
        self.names += 1;
        format!("L{}", self.names)
    }

    fn immediate(&mut self) -> String {
        self.one_of("0 0 1 1 2 3 4 7 8 31 32 255 65535 -1 -4 1000 0x7fffffff 0x80000000").to_owned()
    }

    /// Fills in a template. `$R`, `$D`, `$F` and `$P` are registers and `$U` is a uniform one; `$r`, `$d` and `$u`
    /// may also be immediates, and `$k` is a small count. `<a b>` is one of its words.
    fn fill(&mut self, template: &str) -> String {
        let (mut text, mut letters) = (String::new(), template.chars());
        while let Some(letter) = letters.next() {
            text += &match (letter, if letter == '$' { letters.next() } else { None }) {
                ('<', _) => {
                    let choices: String = letters.by_ref().take_while(|&letter| letter != '>').collect();
                    self.one_of(&choices).to_owned()
                }
                (_, Some('r' | 'd' | 'u')) if self.below(4) == 0 => self.immediate(),
                (_, Some('R')) => format!("%r{}", UNIFORM_WORDS + self.below(WORDS - UNIFORM_WORDS)),
                (_, Some('r')) => format!("%r{}", self.below(WORDS)),
                (_, Some('U' | 'u')) => format!("%r{}", self.below(UNIFORM_WORDS)),
                (_, Some('D' | 'd')) => format!("%d{}", self.below(PAIRS)),
                (_, Some('F')) => format!("%f{}", self.below(FLOATS)),
                (_, Some('P')) => format!("%p{}", self.below(PREDICATES)),
                (_, Some('k')) => self.below(40).to_string(),
                _ => letter.to_string(),
            };
        }
        text
    }

    fn write(&mut self, template: &str) {
        let line = self.fill(template);
        emit!(self, "{line}");
    }

    fn prologue(&mut self, seeds: &[String]) {
        emit!(self, ".reg .b32 %r<{WORDS}>, %t, %u; .reg .b64 %d<{PAIRS}>, %a, %b; .reg .b16 %h;");
        emit!(self, ".reg .f32 %f<{FLOATS}>, %g; .reg .pred %p<{PREDICATES}>, %q;");
        for word in 0..WORDS {
            let seed = &seeds[if word < UNIFORM_WORDS { 0 } else { word as usize % seeds.len() }];
            let [factor, term] = [1000, 50].map(|bound| self.below(bound));
            emit!(self, "mov.b32 %t, {seed}; mad.lo.s32 %r{word}, %t, {factor}, {term};");
        }
        (0..PAIRS).for_each(|pair| self.write(&format!("mul.wide.s32 %d{pair}, $R, $r;")));
        (0..FLOATS).for_each(|float| self.write(&format!("cvt.rn.f32.s32 %f{float}, $R;")));
        (0..PREDICATES).for_each(|predicate| self.write(&format!("setp.lt.u32 %p{predicate}, $R, $R;")));
    }

    /// Folds most registers into `%u`. The others are left dead.
    fn digest(&mut self) {
        emit!(self, "mov.b32 %u, 0;");
        let words = (0..WORDS).map(|word| format!("mov.b32 %t, %r{word};"));
        let pairs = (0..PAIRS)
            .map(|pair| format!("shr.u64 %a, %d{pair}, 17; xor.b64 %a, %a, %d{pair}; cvt.u32.u64 %t, %a;"));
        let floats = (0..FLOATS).map(|float| format!("mov.b32 %t, %f{float};"));
        let predicates = (0..PREDICATES).map(|predicate| format!("selp.b32 %t, 5, 9, %p{predicate};"));
        for read in words.chain(pairs).chain(floats).chain(predicates) {
            if self.below(5) > 0 {
                emit!(self, "{read} mad.lo.s32 %u, %u, 33, %t;");
            }
        }
    }

    fn function(&mut self, index: usize) {
        let (arguments, results) = SIGNATURES[index];
        let list = |name: &str, count| {
            (0..count).map(|at| format!(".reg .b32 {name}{at}")).collect::<Vec<_>>().join(", ")
        };
        emit!(self, ".func ({}) f{index}({}) {{", list("%y", results), list("%x", arguments));
        self.prologue(&(0..arguments).map(|at| format!("%x{at}")).collect::<Vec<_>>());
        self.escapes = vec![String::from("DONE")];
        self.statements(1, false);
        if index == 1 {
            emit!(self, "and.b32 %t, %x0, 3; setp.ne.u32 %q, %t, 0; sub.s32 %t, %t, 1;");
            self.write("@%q call ($R), f1, (%t, $R);");
        }
        emit!(self, "DONE:");
        self.digest();
        (0..results).for_each(|at| self.write(&format!("add.s32 %y{at}, %u, $r;")));
        emit!(self, "ret;\n}}");
        self.callable += 1;
    }

    fn kernel(&mut self) {
        emit!(self, ".entry random(.param .u64 buffer) {{\n.reg .b64 %own, %all, %stack; .reg .b32 %tile;");
        emit!(self, ".local .align 16 .b8 frame[64];");
        self.prologue(&["%ctaid.x", "%tid.x", "%laneid"].map(String::from));
        emit!(
            self,
            "ld.param.u64 %all, [buffer]; mov.b32 %t, %ctaid.x; mov.b32 %u, %tid.x; mov.u64 %stack, frame;"
        );
        emit!(
            self,
            "mov.b32 %tile, tile; mad.lo.s32 %tile, %u, 64, %tile; mad.lo.s32 %t, %t, {THREADS}, %u;"
        );
        emit!(self, "mad.wide.u32 %own, %t, {THREAD_BYTES}, %all;");
        for offset in (0..64).step_by(4) {
            self.write(&format!("st.shared.b32 [%tile+{offset}], $R; st.local.b32 [%stack+{offset}], $R;"));
        }
        self.may_exit = self.below(2) == 0;
        self.escapes.clear();
        for _ in 0..4 {
            self.statements(3, true);
            if !self.may_exit {
                self.write("and.b32 %t, $r, 15; shfl.sync.bfly.b32 $R, $R, %t, 31, -1; vote.sync.any.pred $P, $P, -1;");
                self.write("bar.sync 0;");
            }
        }
        self.digest();
        emit!(self, "st.global.b32 [%own+252], %u;\nret;\n}}");
    }

    fn statements(&mut self, depth: u32, in_kernel: bool) {
        for _ in 0..=self.below(7) {
            match self.below(20) {
                0..5 if depth > 0 => self.structure(depth - 1, in_kernel),
                5..9 if in_kernel => self.choose(MEMORY),
                9 => self.escape(),
                10 if self.below(3) == 0 => self.call(),
                _ => self.choose(ARITHMETIC),
            }
        }
    }

    /// Writes one of the templates. Its last instruction may be guarded.
    fn choose(&mut self, templates: &[&str]) {
        let template = templates[self.below(templates.len() as u64) as usize];
        let (first, last) = template.split_at(template.rfind("; ").map_or(0, |at| at + 2));
        let guard = if self.below(6) == 0 { "<@ @!>$P " } else { "" };
        self.write(&format!("{first}{guard}{last}"));
    }

    fn branch(&mut self, target: &str) {
        let test = match self.below(4) {
            0 => "mov.pred %q, $P;",
            1 => "and.b32 %t, $U, <1 2 6>; setp.<eq ne>.u32 %q, %t, 0;",
            _ => "and.b32 %t, $R, <1 2 6>; setp.<eq ne>.u32 %q, %t, 0;",
        };
        self.write(&format!("{test} <@ @!>%q bra {target};"));
    }

    fn escape(&mut self) {
        if self.may_exit && self.below(4) == 0 {
            self.write(
                "and.b32 %t, $R, 15; setp.eq.u32 %q, %t, 3; @%q st.global.b32 [%own+248], $R; @%q exit;",
            );
        } else if !self.escapes.is_empty() {
            let choice = self.below(self.escapes.len() as u64) as usize;
            self.branch(&self.escapes[choice].clone());
        }
    }

    fn call(&mut self) {
        let Some(index) = (self.callable > 0).then(|| self.below(self.callable as u64) as usize) else {
            return;
        };
        if self.callable > 1 && self.below(3) == 0 {
            let prototype = self.label();
            emit!(self, "{prototype}: .callprototype (.reg .b32 _) _ (.reg .b32 _, .reg .b32 _);");
            return self.write(&format!(
                "mov.u64 %a, f0; @$P mov.u64 %a, f1; call ($R), %a, ($R, $R), {prototype};"
            ));
        }
        let (arguments, results) = SIGNATURES[index];
        let results: Vec<_> = (0..results).map(|at| format!("%r{}", WORDS - 1 - at)).collect();
        self.choose(&[&format!(
            "call ({}), f{index}, ({});",
            results.join(", "),
            vec!["$R"; arguments as usize].join(", ")
        )]);
    }

    fn structure(&mut self, depth: u32, in_kernel: bool) {
        let [first, second, end] = [(); 3].map(|()| self.label());
        let outer = self.escapes.len();
        self.escapes.push(end.clone());
        let kind = self.below(8);
        match kind {
            0..4 => {
                self.branch(&first);
                self.statements(depth, in_kernel);
                emit!(self, "bra {end};\n{first}:");
                if kind > 1 {
                    self.statements(depth, in_kernel);
                }
            }
            4 => {
                let table = self.label();
                emit!(self, "{table}: .branchtargets {first}, {second}, {end}, {first};");
                self.write(&format!("and.b32 %t, $r, 3; brx.idx %t, {table};\n{first}:"));
                self.statements(depth, in_kernel);
                emit!(self, "{second}:");
                self.statements(depth, in_kernel);
            }
            _ => self.counted_loop([&first, &second], depth, in_kernel, kind == 7),
        }
        self.escapes.truncate(outer);
        emit!(self, "{end}:");
    }

    /// The counter may start next to where a number wraps.
    fn counted_loop(&mut self, [top, middle]: [&str; 2], depth: u32, in_kernel: bool, is_irreducible: bool) {
        let (counter, bound) = (format!("%i{top}"), format!("%n{top}"));
        let step: i64 = self.one_of("1 1 3 -1 -4").parse().unwrap();
        let start = self.one_of("0 0 100 -60 edge");
        let (ty, start) = match start {
            "edge" => ("s32", format!("{}", if step > 0 { i64::from(i32::MIN) } else { i32::MAX.into() })),
            "100" => ("u32", start.to_owned()),
            _ => ("s32", start.to_owned()),
        };
        emit!(self, ".reg .b32 {counter}, {bound}; mov.b32 {counter}, {start};");
        let most = if depth == 0 { 15 } else { 3 };
        let trips = if depth == 0 && self.below(4) == 0 {
            "mov.b32 %t, <5 47 119>".into()
        } else {
            format!("and.b32 %t, $r, {most}")
        };
        self.write(&format!("{trips}; add.s32 %t, %t, 1; mad.lo.s32 {bound}, %t, {step}, {counter};"));
        if is_irreducible {
            self.branch(middle);
        }
        emit!(self, "{top}:");
        self.escapes.push(middle.to_owned());
        self.statements(depth, in_kernel);
        self.escapes.pop();
        let comparison = self.one_of(if step > 0 { "lt le ne" } else { "gt ge ne" });
        self.write(&format!("{middle}: xor.b32 $R, $R, {counter}; add.s32 {counter}, {counter}, {step};"));
        emit!(self, "setp.{comparison}.{ty} %q, {counter}, {bound}; @%q bra {top};");
    }
}

const ARITHMETIC: &[&str] = &[
    "<add sub mul.lo mul.hi min max>.<s32 u32> $R, $r, $r;",
    "<add sub mul.lo>.s32 $U, $u, $u;",
    "<and or xor shl>.b32 $U, $u, $u;",
    "mul.wide.<s32 u32> %a, $U, $u; add.s64 %a, %a, <1 -8 0x100000000>; shr.u64 %a, %a, 9; cvt.u32.u64 $U, %a;",
    "<and or xor>.b32 $R, $r, $r;",
    "<and or xor>.b32 %t, $r, $r; not.b32 %t, %t; <and or xor>.b32 $R, %t, $r;",
    "<shl.b32 shr.u32 shr.s32> %t, $R, $k; <add sub>.s32 $R, $r, %t;",
    "<shl.b32 shr.u32 shr.s32> %t, $R, $k; and.b32 $R, %t, $r;",
    "<add sub mul.lo min max>.s32 %t, $r, $r; <add sub min max>.s32 $R, %t, $r;",
    "<neg abs>.s32 %t, $R; <add sub>.s32 $R, $r, %t;",
    "mad.lo.s32 $R, $r, $r, $r;",
    "<div rem>.<s32 u32> $R, $r, $r;",
    "mov.b32 $R, $r;",
    "mov.b32 %t, %r7; mov.b32 %r7, %r8; mov.b32 %r8, %t;",
    "selp.b32 $R, $r, $r, $P;",
    "selp.b32 %t, <0 1 5>, <0 1>, $P; setp.<eq ne lt>.s32 $P, %t, <0 1>;",
    "setp.<eq ne lt le gt ge>.<s32 u32> $P, $r, $r;",
    "setp.<eq ne lt ge>.<s64 u64> %q, $D, $d; <and or xor>.pred $P, %q, $P;",
    "setp.<lt ge>.s32 %q, $r, $r; not.pred %q, %q; <and or xor>.pred $P, $P, %q;",
    "setp.<lt geu eq nan>.f32 %q, $F, $F; not.pred %q, %q; <and or xor>.pred $P, $P, %q;",
    "<and or xor>.pred %q, $P, $P; <and or xor>.pred $P, %q, $P;",
    "and.b32 %t, $R, <1 4 6>; setp.<eq ne>.b32 $P, %t, <0 1 4>;",
    "cvt.u16.u32 %h, $R; cvt.<s32.s16 u32.u16> $R, %h;",
    "<add sub mul.lo>.s64 $D, $d, $d;",
    "<shl.b64 shr.u64 shr.s64> %a, $D, $k; <add sub>.s64 $D, $d, %a;",
    "cvt.<s64.s32 u64.u32> %a, $R; cvt.<s64.s32 u64.u32> %b, $R; mad.lo.s64 $D, %a, <%b 12 -3 4>, $d;",
    "cvt.<s64.s32 u64.u32> %a, $R; shl.b64 %a, %a, <0 2 33>; add.s64 $D, $d, %a;",
    "mul.wide.<s32 u32> %a, $R, $r; add.s64 $D, %a, $d;",
    "mov.b64 %b, $D; shl.b64 %a, %b, 7; shr.<u64 u64 s64> %b, %b, <57 57 56>; add.u64 $D, %a, %b;",
    "mov.b64 %b, $D; shl.b64 %a, %b, 45; shr.<u64 u64 s64> %b, %b, 19; add.u64 $D, %a, %b;",
    "mov.b64 $D, {$R, $R};",
    "mov.b64 {%t, %u}, $D; add.cc.u32 %t, %t, $r; addc.u32 $R, %u, %t;",
    "cvt.u32.u64 $R, $D;",
    "<shl.b32 shr.u32 shr.s32> %t, $R, <8 16 24>; prmt.b32 %u, $r, %t, <0x5410 0x7632 0x0145>; prmt.b32 $R, %u, $r, <0x3210 0x1032 0x5410 0x9910>;",
    "prmt.b32 %t, $R, $R, <0x5410 0x7632>; shr.u32 %t, %t, <0 16>; cvt.u16.u32 %h, %t; cvt.f32.f16 $F, %h;",
    "cvt.rn.f16.f32 %h, $F; cvt.u32.u16 %t, %h; cvt.rn.f16.f32 %h, $F; cvt.u32.u16 %u, %h; prmt.b32 $R, %t, %u, 0x5410;",
    "fma.rn.f32 %g, $F, $F, $F; cvt.sat.f32.f32 $F, %g;",
    "<add sub mul div>.<rn rz>.f32 $F, $F, $F;",
    "mul.rn.f32 %g, $F, <0f00000000 0f80000000 0f7f800000>; div.<rn rm>.f32 $F, %g, $F;",
    "mul.rn.f32 %g, $F, <0f00000000 0f3f800000>; <sqrt rcp>.rn.f32 $F, %g;",
    "and.b32 %t, $R, 3; cvt.rn.f64.s32 %a, %t; cvt.rn.f64.s32 %b, $r; div.rn.f64 %a, %a, %b; sqrt.rn.f64 $D, %a;",
    "and.b32 %t, $u, 24; cvt.u64.u32 %a, %t; mov.u64 %b, table; add.s64 %a, %a, %b; ld.const.b32 %u, [%a+<0 4>]; ld.const.b32 %t, [%a+<4 8>]; add.s32 $U, %t, %u;",
    "<shr.u32 shr.s32> %t, $R, <8 16 24>; and.b32 $R, %t, <255 65535 0xff00>;",
    "mul.lo.s32 %t, $R, <3 -7>; sub.s32 $R, $r, %t;",
    "cvt.u64.u32 %a, $U; mad.wide.u32 %a, $U, $U, %a; shr.u64 %a, %a, 9; cvt.u32.u64 $U, %a;",
    "<neg abs>.f32 %g, $F; fma.rn.f32 $F, %g, $F, 0f3fc00000;",
    "cvt.rn.f32.s32 $F, $R;",
    "cvt.rzi.s32.f32 $R, $F;",
    "cvt.rn.f64.s32 %a, $R; fma.rn.f64 %a, %a, 0d3ff3333333333333, 0d4000000000000000; cvt.rzi.s64.f64 $D, %a;",
];

const MEMORY: &[&str] = &[
    "ld.<global volatile.global>.<u32 u8 s8 s16> $R, [%own+<0 4 8 12>];",
    "st.global.<u32 u8 u16> [%own+<0 4 8 12>], $R;",
    "ld.global.v4.b32 {%r9, %r6, %r11, %r12}, [%own+<0 16>];",
    "st.global.v4.b32 [%own+<0 16>], {$R, $R, $R, $R};",
    "and.b32 %t, $r, 7; add.s64 %b, %own, 8; mad.wide.u32 %a, %t, 4, %b; ld.global.b32 $R, [%a];",
    "ld.global.u64 $D, [%own+<0 8>];",
    "ld.global.v4.b32 {%t, %u, %r13, %r14}, [%own+<0 16>]; mov.b32 <%r13 %r14>, $r;",
    "st.global.u64 [%own+<0 8>], $D;",
    "and.b32 %t, $r, 15; mul.wide.u32 %a, %t, 4; add.s64 %a, %own, %a; add.s64 %a, %a, 8; ld.u32 $R, [%a+-4];",
    "and.b32 %t, $r, 15; mul.wide.u32 %a, %t, 4; add.s64 %a, %own, %a; st.u32 [%a], $R;",
    "ld.shared.b32 $R, [%tile+<0 8>]; ld.shared.b32 $R, [%tile+<4 12>]; ld.shared.b32 $R, [%tile+8]; ld.shared.b32 $R, [%tile+12];",
    "st.shared.b32 [%tile+<0 8>], $R; st.shared.b32 [%tile+<4 12>], $R; st.shared.b32 [%tile+<8 0>], $R;",
    "and.b32 %t, $r, 28; add.s32 %t, %t, %tile; add.s32 %t, %t, 4; st.shared.b32 [%t], $R;",
    "and.b32 %t, $r, 28; add.s32 %t, %t, %tile; ld.shared.b32 $R, [%t]; ld.shared.b32 $R, [%t+4];",
    "cvt.u64.u32 %a, %tile; cvta.shared.u64 %a, %a; add.s64 %a, %a, 4; ld.b32 $R, [%a];",
    "and.b32 %t, $r, 7; mul.wide.u32 %a, %t, 4; add.s64 %a, %stack, %a; st.local.b32 [%a], $R;",
    "cvta.local.u64 %a, %stack; st.b32 [%a+<0 4>], $R; ld.local.b32 $R, [%stack]; ld.local.b32 $R, [%stack+4];",
    "atom.global.<add.u32 xor.b32> $R, [%own+<0 4>], $r;",
    "red.global.add.u32 [%all+24576], $r;",
    "red.global.max.s32 [%all+24580], $r;",
];
