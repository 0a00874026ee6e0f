//! Volta's `mma.m8n8k4` of halves, which later GPUs do with shuffles and FP32 arithmetic.
//!
//! Each *quad pair* of lanes, such as 0 to 3 with 16 to 19, makes a product of its own. Its lanes stand for the eight
//! rows of A and columns of B. The order of the additions is ptxas's.

use isa::compute::{Opcode, Type as Machine};
use isa::matrix::Element;
use isa::{Compute, Op, SpecialRegister};

use super::{Words, no_such_form, read, write};
use crate::builtin::ir::Word;
use crate::diagnostic::Result;
use crate::lower::function::Lowering;
use crate::lower::value::{ONES, Value, ZERO, immediate};
use crate::ptx::Type::B32;

/// A row of A or a column of B, in FP32.
type Line = [Value; 4];

pub(super) fn lane(l: &mut Lowering) -> Value {
    l.emit::<1>(Op::ReadSpecial(SpecialRegister::Laneid), &[]).0[0]
}

/// The lane with these bits of this lane's number, and those set.
fn lane_with(l: &mut Lowering, kept: u32, set: u32) -> Value {
    let lane = lane(l);
    let kept = l.mask(lane, kept);
    l.add(kept, immediate(set))
}

fn fetch(l: &mut Lowering, word: Value, from: Value) -> Value {
    l.emit::<0>(Op::WarpSync, &[ONES]);
    l.op(Opcode::ShuffleIndex, &[word, from, immediate(31)])
}

pub(super) fn widened(l: &mut Lowering, word: Value) -> [Value; 2] {
    [word, word.high_half()].map(|half| l.op(Opcode::WidenHalf, &[half]))
}

pub(super) fn narrowed(l: &mut Lowering, [low, high]: [Value; 2]) -> Value {
    l.op(Compute::new(Opcode::Pack).ty(Machine::F16x2), &[high, low])
}

/// Gives each lane the four elements of its own line, if a quad's lanes hold one k each instead.
fn by_line(l: &mut Lowering, words: &[Word], is_by_line: bool) -> [Value; 2] {
    let words = [words[0], words[1]].map(Value::from);
    if is_by_line {
        return words;
    }
    let place = lane_with(l, 3, 0);
    let selector = l.multiply_add(place, immediate(0x22), immediate(0x10));
    let halves = [0, 1, 2, 3].map(|k| {
        let from = lane_with(l, !3, k);
        let [low, high] = words.map(|word| fetch(l, word, from));
        l.op(Opcode::Permute, &[low, high, selector])
    });
    [0, 2].map(|k| l.permute(halves[k], halves[k + 1], 0x5410))
}

fn line(l: &mut Lowering, words: [Value; 2], from: Option<Value>) -> Line {
    let [[a, b], [c, d]] = words.map(|word| {
        let word = from.map_or(word, |from| fetch(l, word, from));
        widened(l, word)
    });
    [a, b, c, d]
}

/// Each lane has one whole row of the sums.
fn half_sums(l: &mut Lowering, [a, b]: [[Value; 2]; 2], c: &[Word]) -> Words {
    let row = line(l, a, None);
    let pair = |(&old, first): (&Word, u32)| {
        let old = widened(l, old.into());
        let sums = [0, 1].map(|side| {
            let from = lane_with(l, 0xc, (first + side) % 4 + first / 4 * 16);
            let column = line(l, b, Some(from));
            [0, 2].into_iter().fold(old[side as usize], |sum, k| {
                let product = l.op(Opcode::MulF32, &[row[k], column[k]]);
                let products = l.op(Opcode::FmaF32, &[row[k + 1], column[k + 1], product]);
                l.op(Opcode::AddF32, &[sum, products])
            })
        });
        narrowed(l, sums).words()[0]
    };
    c.iter().zip((0..).step_by(2)).map(pair).collect()
}

/// Sum `i` is in the row with bit 1 of `i` and bit 0 of the lane, and in the column with the other bits of both.
fn single_sums(l: &mut Lowering, [a, b]: [[Value; 2]; 2], c: &[Word], old: Element) -> Words {
    let row_lanes = [0, 2].map(|row| lane_with(l, !2, row));
    let rows = row_lanes.map(|from| line(l, a, Some(from)));
    let columns = [0, 1, 16, 17].map(|column| {
        let from = lane_with(l, 0xe, column);
        line(l, b, Some(from))
    });
    let place = lane_with(l, 2, 0);
    let selector = l.multiply_add(place, immediate(0x2222), immediate(0x3210));
    let pair = |pair: usize| {
        let old = if old == Element::F32 {
            [c[2 * pair], c[2 * pair + 1]].map(Value::from)
        } else {
            let [low, high] = [0, 1].map(|word| fetch(l, c[pair / 2 * 2 + word].into(), row_lanes[pair % 2]));
            let own = l.op(Opcode::Permute, &[low, high, selector]);
            widened(l, own)
        };
        [0, 1].map(|side| {
            let products = rows[pair % 2].into_iter().zip(columns[pair / 2 * 2 + side]);
            let sum = products.fold(ZERO, |sum, (x, y)| l.op(Opcode::FmaF32, &[x, y, sum]));
            l.op(Opcode::AddF32, &[old[side], sum]).words()[0]
        })
    };
    (0..4).flat_map(pair).collect()
}

/// `layouts` says whether A and B are by rows.
pub(super) fn quad_pairs(l: &mut Lowering, layouts: [bool; 2], [sum, old]: [Element; 2]) -> Result<()> {
    if !matches!((sum, old), (Element::F16 | Element::F32, Element::F16) | (Element::F32, Element::F32)) {
        return Err(no_such_form(l));
    }
    let [d, a, b, c] = l.operands()?;
    let (a, b, c) = (read(l, a, 2, B32)?, read(l, b, 2, B32)?, read(l, c, usize::from(old.bits()) / 4, B32)?);
    let factors = [by_line(l, &a, layouts[0]), by_line(l, &b, !layouts[1])];
    let sums = if sum == Element::F16 { half_sums(l, factors, &c) } else { single_sums(l, factors, &c, old) };
    write(l, d, &sums, B32)
}
