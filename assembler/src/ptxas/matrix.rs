//! Rules for the SASS instructions of the tensor cores.

use isa::compute::Rounding;
use isa::matrix::Element::{self, *};
use isa::matrix::{Options, Product, Tiles};
use isa::{Instruction, MatrixOp, Modifier, Op, Operand, Register, RegisterFile, Space};

use super::argument::{Argument, Form};
use super::machine::with_address;
use super::propagate;
use super::translate::{Statement, Translation};

/// The shapes that are written without separators.
const SHAPES: [(&str, [u16; 3]); 8] = [
    ("1684", [16, 8, 4]),
    ("1688", [16, 8, 8]),
    ("16816", [16, 8, 16]),
    ("16832", [16, 8, 32]),
    ("168128", [16, 8, 128]),
    ("168256", [16, 8, 256]),
    ("8816", [8, 8, 16]),
    ("88128", [8, 8, 128]),
];

/// Whether an operand is one that only these instructions have: their descriptors, or the counter of their batches.
pub(super) fn is_name(operand: &str) -> bool {
    operand.starts_with("gdesc[") || operand == "gsb0"
}

pub(super) fn rule<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let opcode = s.opcode;
    let (op, results) = match opcode {
        "HMMA" | "IMMA" | "BMMA" | "DMMA" => (MatrixOp::Multiply(product(s)?), 1),
        "HGMMA" | "QGMMA" | "IGMMA" | "BGMMA" => return in_group(s),
        "MOVM" => (tiles(s).filter(|tiles| tiles.is_transposed).map(|_| MatrixOp::Transpose)?, 1),
        "LDSM" => (MatrixOp::Load(tiles(with_address(s, 1, Space::Shared)?)?), 1),
        "STSM" => (MatrixOp::Store(tiles(with_address(s, 0, Space::Shared)?)?), 0),
        "WARPGROUP" if s.take("ARRIVE") => (MatrixOp::Fence, 0),
        "WARPGROUP" if s.take("DEPBAR") && s.take("LE") => (s.reorder(&[1]).map(|_| MatrixOp::Wait)?, 0),
        _ => return None,
    };
    op.is_valid().then(|| s.op(op.into(), results))?
}

fn tiles(s: &mut Statement<'_>) -> Option<Tiles> {
    let is_transposed = s.choose(&[("M88", false), ("MT88", true)]).filter(|_| s.take("16"))?;
    Some(Tiles { count: s.choose(&[("2", 2), ("4", 4)]).unwrap_or(1), is_transposed })
}

fn product(s: &mut Statement<'_>) -> Option<Product> {
    let separated = |word: &str| {
        word.split('x').map(|size| size.parse().ok()).collect::<Option<Vec<u16>>>()?.try_into().ok()
    };
    let shape = s.choose(&SHAPES).or_else(|| s.take_parsed(separated))?;
    let family = s.opcode.chars().next()?;
    let mut element = || s.take_parsed(|word| word.to_lowercase().parse::<Element>().ok());
    let types = match family {
        'H' => {
            let (sum, factors) = (element()?, element().unwrap_or(F16));
            [sum, factors, factors]
        }
        'Q' => [element()?, element()?, element()?],
        'I' => [S32, element()?, element()?],
        'B' => (s.take("AND") && s.take("POPC")).then_some([S32, B1, B1])?,
        _ => [F64; 3],
    };
    let rounding =
        s.choose(&[("RZ", Rounding::Zero), ("RM", Rounding::Down), ("RP", Rounding::Up)]).unwrap_or_default();
    Some(Product { saturates: s.take("SAT"), rounding, ..Product::new(shape, types) })
}

/// `HGMMA d, {a,} gdesc[UR].options, c {, accumulate} {, gsb0}`. The descriptors are in four uniform registers.
fn in_group<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let (product, mut options) = (product(s)?, Options::empty());
    options.set(Options::COMMIT, s.arguments.pop_if(|last| last.form == Form::Name("gsb0")).is_some());
    // A commit that follows no product is one of nothing.
    if s.arguments.first()?.is_constant_register() {
        return s.reorder(&[]).filter(|_| options == Options::COMMIT)?.op(MatrixOp::Commit.into(), 0);
    }
    let position = s.arguments.iter().position(|argument| matches!(argument.form, Form::Name(_)))?;
    let Form::Name(descriptors) = s.arguments[position].form else { return None };
    let (first, suffixes) = descriptors.strip_prefix("gdesc[UR")?.split_once(']')?;
    for suffix in suffixes.split('.').skip(1) {
        let known = [
            ("negA", Options::NEG_A),
            ("negB", Options::NEG_B),
            ("tnspA", Options::TRANS_A),
            ("tnspB", Options::TRANS_B),
        ];
        options |= known.into_iter().find(|&(name, _)| name == suffix)?.1;
    }
    let first = u16::from(first.parse::<u8>().ok()?);
    let [a, b] =
        [first, first + 2].map(|index| Argument::from(Form::Register(RegisterFile::Uniform, Some(index))));
    s.arguments[position] = b;
    if position == 1 {
        s.insert(1, a)?;
    } else {
        options |= Options::REG;
        options.set(Options::NEG_A, std::mem::take(&mut s.arguments[1].modifier) == Modifier::NEGATE);
    }
    let op = MatrixOp::MultiplyInGroup(product, options);
    op.is_valid().then(|| s.pad(5, Argument::TRUE).op(op.into(), 1))?
}

/// Where ptxas has serialised the products, it commits with one more of the smallest shape, whose descriptors are zero
/// and whose sums nothing reads. `before` is the code that leads up to it.
pub(super) fn only_commits(instruction: &Instruction, before: &[Instruction]) -> bool {
    let smallest = MatrixOp::MultiplyInGroup(Product::new([64, 8, 16], [F16; 3]), Options::COMMIT);
    let is_zero = |descriptor: &Operand| {
        descriptor.register().is_some_and(|Register { file, index, .. }| {
            let word = |index| propagate::backwards(before, &[], Register::single(file, index).into());
            [index, index + 1].map(word) == [Some(0); 2]
        })
    };
    instruction.op == Op::Matrix(smallest) && instruction.sources[..2].iter().all(is_zero)
}
