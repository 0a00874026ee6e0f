//! Lane loops that move data between a warp's rows and bytes in memory.

use isa::{Atomic, AtomicOp, LaneMask, Row, WARP_SIZE, Width};

use crate::host::vectorised;

/// All ones in the lanes of the mask.
#[inline(always)]
pub(crate) fn lane_bits(lanes: LaneMask, lane: usize) -> u32 {
    if lanes.0 & 1 << lane != 0 { u32::MAX } else { 0 }
}

#[inline(always)]
pub(crate) fn blend(row: &mut Row, value: &Row, lanes: LaneMask) {
    if lanes == LaneMask::ALL {
        *row = *value;
    } else {
        for (lane, (old, new)) in row.0.iter_mut().zip(value.0).enumerate() {
            *old ^= (*old ^ new) & lane_bits(lanes, lane);
        }
    }
}

/// Whether the whole warp accesses one word after another.
#[inline(always)]
fn is_consecutive(offsets: &Row, lanes: LaneMask) -> bool {
    let first = offsets.0[0];
    let strays =
        (0..WARP_SIZE).fold(0, |strays, lane| strays | offsets.0[lane] ^ first.wrapping_add(4 * lane as u32));
    lanes == LaneMask::ALL && strays == 0
}

/// Runs `each` in the lanes, as a loop of known length when that is all of them.
#[inline(always)]
fn for_lanes(lanes: LaneMask, each: impl FnMut(usize)) {
    if lanes == LaneMask::ALL { (0..WARP_SIZE).for_each(each) } else { lanes.lanes().for_each(each) }
}

#[inline(always)]
fn bytes_at<const N: usize>(memory: &[u8], offset: u32) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(&memory[offset as usize..offset as usize + N]);
    bytes
}

#[inline(always)]
fn gather_words<const WORDS: usize>(rows: &mut [Row], memory: &[u8], offsets: &Row, lanes: LaneMask) {
    let rows = &mut rows[..WORDS];
    for_lanes(lanes, |lane| {
        let bytes = &memory[offsets.0[lane] as usize..][..4 * WORDS];
        for (k, row) in rows.iter_mut().enumerate() {
            row.0[lane] = u32::from_le_bytes(bytes_at(bytes, 4 * k as u32));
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
        let mut narrow = |load: fn(&[u8], u32) -> u32| {
            let row = &mut rows[0];
            for_lanes(lanes, |lane| row.0[lane] = load(memory, offsets.0[lane]));
        };
        match width {
            Width::U8 => narrow(|memory, at| memory[at as usize].into()),
            Width::S8 => narrow(|memory, at| memory[at as usize] as i8 as u32),
            Width::U16 => narrow(|memory, at| u16::from_le_bytes(bytes_at(memory, at)).into()),
            Width::S16 => narrow(|memory, at| i16::from_le_bytes(bytes_at(memory, at)) as u32),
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
        let within: [u32; WARP_SIZE] = std::array::from_fn(|lane| one << (offsets.0[lane] % 32) & lane_bits(lanes, lane));
        (0..4).fold(0, |mask, sector| {
            let of_lane = |lane: usize| if offsets.0[lane] / 32 == sector { within[lane] } else { 0 };
            mask | u128::from((0..WARP_SIZE).fold(0, |bytes, lane| bytes | of_lane(lane))) << (32 * sector)
        })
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
    value: u128,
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
