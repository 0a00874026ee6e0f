//! Lane loops that move data between a warp's rows and bytes in memory.

use isa::{Atomic, AtomicOp, LaneMask, Row, WARP_SIZE, Width};

use crate::host::vectorised;

/// All ones in the lanes of the mask.
#[inline(always)]
pub(crate) fn lane_bits(lanes: LaneMask, lane: usize) -> u32 {
    if lanes.0 & 1 << lane != 0 { u32::MAX } else { 0 }
}

/// The bits that are set in any lane's `value`.
#[inline(always)]
pub(crate) fn union(value: impl Fn(usize) -> u32) -> u32 {
    let mut bits = 0;
    for lane in 0..WARP_SIZE {
        bits |= value(lane);
    }
    bits
}

#[inline(always)]
pub(crate) fn blend(row: &mut Row, value: &Row, lanes: LaneMask) {
    if lanes == LaneMask::ALL {
        *row = *value;
    } else {
        *row = Row::from_fn(|lane| row.0[lane] ^ (row.0[lane] ^ value.0[lane]) & lane_bits(lanes, lane));
    }
}

/// Whether the whole warp accesses one word after another.
#[inline(always)]
fn is_consecutive(offsets: &Row, lanes: LaneMask) -> bool {
    let first = offsets.0[0];
    lanes == LaneMask::ALL && union(|lane| offsets.0[lane] ^ first.wrapping_add(4 * lane as u32)) == 0
}

/// Runs `each` in the lanes, as a loop of known length when that is all of them.
#[inline(always)]
fn for_lanes(lanes: LaneMask, mut each: impl FnMut(usize)) {
    if lanes == LaneMask::ALL {
        for lane in 0..WARP_SIZE {
            each(lane);
        }
    } else {
        for lane in lanes.lanes() {
            each(lane);
        }
    }
}

#[inline(always)]
fn bytes_at<const N: usize>(memory: &[u8], offset: u32) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(&memory[offset as usize..offset as usize + N]);
    bytes
}

#[inline(always)]
fn gather_words<const WORDS: usize>(rows: &mut [Row], memory: &[u8], offsets: &Row, lanes: LaneMask) {
    let (rows, elements) = (&mut rows[..WORDS], memory.as_chunks::<4>().0.as_chunks::<WORDS>().0);
    let element = |lane: usize| &elements[offsets.0[lane] as usize / (4 * WORDS)];
    let first = offsets.0[lanes.first()];
    if union(|lane| (offsets.0[lane] ^ first) & lane_bits(lanes, lane)) == 0 {
        for (row, word) in rows.iter_mut().zip(element(lanes.first())) {
            blend(row, &Row::splat(u32::from_le_bytes(*word)), lanes);
        }
        return;
    }
    for_lanes(lanes, |lane| {
        for (row, word) in rows.iter_mut().zip(element(lane)) {
            row.0[lane] = u32::from_le_bytes(*word);
        }
    });
}

#[inline(always)]
fn scatter_words<const WORDS: usize>(memory: &mut [u8], rows: &[Row], offsets: &Row, lanes: LaneMask) {
    let rows = &rows[..WORDS];
    for_lanes(lanes, |lane| {
        let bytes = &mut memory[offsets.0[lane] as usize..][..4 * WORDS];
        for (k, row) in rows.iter().enumerate() {
            bytes[4 * k..][..4].copy_from_slice(&row.0[lane].to_le_bytes());
        }
    });
}

vectorised! {
    /// Loads each lane from its offset in `memory`.
    pub(crate) fn gather(rows: &mut [Row], memory: &[u8], offsets: &Row, lanes: LaneMask, width: Width) {
        let (row, at) = (&mut rows[0].0, |lane: usize| offsets.0[lane]);
        match width {
            Width::U8 => for_lanes(lanes, |lane| row[lane] = memory[at(lane) as usize].into()),
            Width::S8 => for_lanes(lanes, |lane| row[lane] = memory[at(lane) as usize] as i8 as u32),
            Width::U16 => for_lanes(lanes, |lane| row[lane] = u16::from_le_bytes(bytes_at(memory, at(lane))).into()),
            Width::S16 => for_lanes(lanes, |lane| row[lane] = i16::from_le_bytes(bytes_at(memory, at(lane))) as u32),
            Width::B32 if is_consecutive(offsets, lanes) => {
                rows[0] = bytemuck::cast(bytes_at::<128>(memory, offsets.0[0]));
            }
            Width::B32 => gather_words::<1>(rows, memory, offsets, lanes),
            Width::B64 => gather_words::<2>(rows, memory, offsets, lanes),
            Width::B128 => gather_words::<4>(rows, memory, offsets, lanes),
        }
    }

    /// The bytes of a line that lanes at these offsets cover.
    pub(crate) fn byte_mask(offsets: &Row, lanes: LaneMask, width: Width) -> u128 {
        let one = (1u32 << width.bytes()) - 1;
        if lanes.count() == 1 {
            return u128::from(one) << offsets.0[lanes.first()];
        }
        let within = Row::from_fn(|lane| one << (offsets.0[lane] % 32) & lane_bits(lanes, lane));
        let mut mask = 0;
        for sector in 0..4 {
            let bytes = union(|lane| if offsets.0[lane] / 32 == sector { within.0[lane] } else { 0 });
            mask |= u128::from(bytes) << (32 * sector);
        }
        mask
    }

    /// Stores each lane at its offset in `memory`. Of lanes at one address, the highest wins.
    pub(crate) fn scatter(memory: &mut [u8], rows: &[Row], offsets: &Row, lanes: LaneMask, width: Width) {
        match width {
            Width::U8 | Width::S8 => for_lanes(lanes, |lane| memory[offsets.0[lane] as usize] = rows[0].0[lane] as u8),
            Width::U16 | Width::S16 => for_lanes(lanes, |lane| {
                memory[offsets.0[lane] as usize..][..2].copy_from_slice(&(rows[0].0[lane] as u16).to_le_bytes());
            }),
            Width::B32 if is_consecutive(offsets, lanes) => {
                memory[offsets.0[0] as usize..][..128].copy_from_slice(bytemuck::bytes_of(&rows[0]));
            }
            Width::B32 => scatter_words::<1>(memory, rows, offsets, lanes),
            Width::B64 => scatter_words::<2>(memory, rows, offsets, lanes),
            Width::B128 => scatter_words::<4>(memory, rows, offsets, lanes),
        }
    }
}

/// One lane's part in an atomic instruction.
#[derive(Clone, Copy)]
pub(crate) struct AtomicLane {
    pub lane: u8,
    pub offset: u32,
    /// The first operand, and afterwards the result.
    pub value: u128,
    second: u128,
}

impl AtomicLane {
    #[inline(always)]
    pub(crate) fn new(operands: [&[Row]; 2], lane: usize, offset: u32, width: Width) -> Self {
        let [value, second] = operands.map(|rows| match width {
            Width::B32 => rows[0].0[lane].into(),
            _ => {
                let words = rows[..width.words().into()].iter().rev();
                words.fold(0, |value, row| value << 32 | u128::from(row.0[lane]))
                    & u128::MAX >> (128 - 8 * width.bytes())
            }
        });
        Self { lane: lane as u8, offset, value, second }
    }

    #[inline(always)]
    pub(crate) fn apply(&mut self, atomic: Atomic, memory: &mut [u8]) {
        match atomic.ty.width() {
            Width::B32 => self.apply_to::<4>(atomic, memory),
            Width::B64 => self.apply_to::<8>(atomic, memory),
            Width::B128 => self.apply_to::<16>(atomic, memory),
            _ => self.apply_to::<2>(atomic, memory),
        }
    }

    #[inline(always)]
    fn apply_to<const BYTES: usize>(&mut self, atomic: Atomic, memory: &mut [u8]) {
        let (place, mut old) = (&mut memory[self.offset as usize..][..BYTES], [0; 16]);
        old[..BYTES].copy_from_slice(place);
        let old = u128::from_le_bytes(old);
        place.copy_from_slice(&atomic.apply(old, self.value, self.second).to_le_bytes()[..BYTES]);
        self.value = if atomic.op == AtomicOp::CasSpin { (old == self.value).into() } else { old };
    }

    /// Writes the result to the destination's rows.
    #[inline(always)]
    pub(crate) fn deliver(&self, atomic: Atomic, rows: &mut [Row]) {
        let words = if atomic.op == AtomicOp::CasSpin { 1 } else { atomic.ty.width().words() };
        for (k, row) in rows[..words.into()].iter_mut().enumerate() {
            row.0[usize::from(self.lane)] = (self.value >> (32 * k)) as u32;
        }
    }
}
