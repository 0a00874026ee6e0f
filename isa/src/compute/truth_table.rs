//! A function of three bits, as the eight bits of its truth table, which is how `lop3` takes one.
//!
//! The table of a function is that function of the inputs' own tables: that of a selection is `A & B | !A & C`.

/// The table of the first input.
pub const A: u8 = 0xf0;
/// The table of the second.
pub const B: u8 = 0xcc;
/// The table of the third.
pub const C: u8 = 0xaa;

/// Applies a table to each bit of three words. It is evaluated in algebraic normal form, which takes the fewest
/// operations for each lane.
#[inline(always)]
pub fn look_up(a: u32, b: u32, c: u32, table: u32) -> u32 {
    let table = table ^ (table & 0x55) << 1;
    let table = table ^ (table & 0x33) << 2;
    let table = table ^ (table & 0x0f) << 4;
    let term = |number: u32| (table >> number & 1).wrapping_neg();
    let of_c = |first: u32| term(first) ^ term(first + 1) & c;
    (of_c(0) ^ of_c(2) & b) ^ (of_c(4) ^ of_c(6) & b) & a
}
