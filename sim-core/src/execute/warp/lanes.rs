//! Lane loops that move data between a warp's rows and bytes in memory.

use isa::{Atomic, AtomicOp, LaneMask, Row, WARP_SIZE, Width};

use crate::support::host::vectorised;

/// Up to so many lanes are quicker one by one than as vectors.
const FEW_LANES: u32 = 4;

/// All ones in the lanes of the mask.
#[inline(always)]
pub(crate) fn lane_bits(lanes: LaneMask, lane: usize) -> u32 {
    if lanes.0 & 1 << lane != 0 { u32::MAX } else { 0 }
}

/// The same for all lanes at once.
#[inline(always)]
fn spread(lanes: LaneMask) -> Row {
    // If the compiler sees the table, it treats the first and last lanes apart and the vectors fall to pieces.
    let bits = std::hint::black_box(&isa::LANE_BITS);
    Row::from_fn(|lane| u32::from(lanes.0 & bits.0[lane] != 0).wrapping_neg())
}

/// Whether `value` is zero in all of the lanes. It is quickest when that holds in the other lanes too.
#[inline(always)]
pub(crate) fn is_zero_in(lanes: LaneMask, value: impl Fn(usize) -> u32) -> bool {
    let values = Row::from_fn(value);
    union(|lane| values.0[lane]) == 0 || (lanes & !LaneMask::from_fn(|lane| values.0[lane] == 0)).is_empty()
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
        let kept = spread(lanes);
        *row = Row::from_fn(|lane| row.0[lane] ^ (row.0[lane] ^ value.0[lane]) & kept.0[lane]);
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

/// Loads whole words with the host's vectors, or else does nothing and gives false. It checks the offsets itself.
#[inline(always)]
pub(crate) fn try_load(
    rows: &mut [Row],
    memory: &[u8],
    offsets: &Row,
    lanes: LaneMask,
    width: Width,
) -> bool {
    match width {
        #[cfg(target_arch = "x86_64")]
        Width::B32 => super::avx2::try_gather::<1>(rows, memory, offsets, lanes),
        #[cfg(target_arch = "x86_64")]
        Width::B64 => super::avx2::try_gather::<2>(rows, memory, offsets, lanes),
        #[cfg(target_arch = "x86_64")]
        Width::B128 => super::avx2::try_gather::<4>(rows, memory, offsets, lanes),
        _ => {
            let _ = (rows, memory, offsets, lanes);
            false
        }
    }
}

#[inline(always)]
fn gather_words<const WORDS: usize>(rows: &mut [Row], memory: &[u8], offsets: &Row, lanes: LaneMask) {
    let rows = &mut rows[..WORDS];
    if WORDS == 1 && is_consecutive(offsets, lanes) {
        rows[0] = bytemuck::cast(bytes_at::<128>(memory, offsets.0[0]));
        return;
    }
    for lane in lanes.lanes() {
        let words = memory[offsets.0[lane] as usize..][..4 * WORDS].as_chunks().0;
        rows.iter_mut().zip(words).for_each(|(row, word)| row.0[lane] = u32::from_le_bytes(*word));
    }
}

#[inline(always)]
fn scatter_words<const WORDS: usize>(memory: &mut [u8], rows: &[Row], offsets: &Row, lanes: LaneMask) {
    let (rows, mut elements) = (&rows[..WORDS], [[[0; 4]; WORDS]; WARP_SIZE]);
    for (lane, element) in elements.iter_mut().enumerate() {
        for (word, row) in element.iter_mut().zip(rows) {
            *word = row.0[lane].to_le_bytes();
        }
    }
    for_lanes(lanes, |lane| {
        memory[offsets.0[lane] as usize..][..4 * WORDS].copy_from_slice(elements[lane].as_flattened());
    });
}

/// Loads each lane from its offset in `memory`.
#[inline(always)]
pub(super) fn load(rows: &mut [Row], memory: &[u8], offsets: &Row, lanes: LaneMask, width: Width) {
    match width {
        _ if lanes.count() > FEW_LANES && try_load(rows, memory, offsets, lanes, width) => {}
        Width::B32 => gather_words::<1>(rows, memory, offsets, lanes),
        Width::B64 => gather_words::<2>(rows, memory, offsets, lanes),
        Width::B128 => gather_words::<4>(rows, memory, offsets, lanes),
        _ => load_narrow(&mut rows[0], memory, offsets, lanes, width),
    }
}

fn load_narrow(Row(row): &mut Row, memory: &[u8], offsets: &Row, lanes: LaneMask, width: Width) {
    let at = |lane: usize| offsets.0[lane];
    match width {
        Width::U8 => for_lanes(lanes, |lane| row[lane] = memory[at(lane) as usize].into()),
        Width::S8 => for_lanes(lanes, |lane| row[lane] = memory[at(lane) as usize] as i8 as u32),
        Width::U16 => {
            for_lanes(lanes, |lane| row[lane] = u16::from_le_bytes(bytes_at(memory, at(lane))).into())
        }
        _ => for_lanes(lanes, |lane| row[lane] = i16::from_le_bytes(bytes_at(memory, at(lane))) as u32),
    }
}

vectorised! {
    /// As [`load`], compiled once for all its callers.
    pub(crate) fn gather(rows: &mut [Row], memory: &[u8], offsets: &Row, lanes: LaneMask, width: Width) {
        load(rows, memory, offsets, lanes, width);
    }

    /// The bytes of a line that lanes at these offsets cover.
    pub(crate) fn byte_mask(offsets: &Row, lanes: LaneMask, width: Width) -> u128 {
        let one = (1u32 << width.bytes()) - 1;
        if lanes.count() == 1 {
            return u128::from(one) << offsets.0[lanes.first()];
        }
        if width == Width::B32 && is_consecutive(offsets, lanes) {
            return u128::MAX;
        }
        let kept = spread(lanes);
        let within = Row::from_fn(|lane| one << (offsets.0[lane] % 32) & kept.0[lane]);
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

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    /// Elements by lane: one for all, consecutive, the same in octets, strided, and in no order.
    const PATTERNS: [fn(u32) -> u32; 7] =
        [|_| 5, |l| l + 3, |l| l / 8 * 9, |l| l % 16, |l| l % 8 + l / 8 * 11, |l| 3 * l, |l| l * l * 7 % 97];
    const MASKS: [u32; 5] = [u32::MAX, 0x7fff_fffe, 0x0000_ffff, 0x9249_2492, 0x0001_0100];

    /// Lanes that take no part have offsets far outside the memory.
    fn cases() -> impl Iterator<Item = (Width, Row, LaneMask)> {
        let shapes = PATTERNS.into_iter().flat_map(|pattern| MASKS.map(|mask| (pattern, LaneMask(mask))));
        shapes.flat_map(|(pattern, lanes)| {
            Width::VARIANTS.iter().map(move |&width| {
                let offset = |lane: usize| (pattern(lane as u32) * width.bytes()) | !lane_bits(lanes, lane);
                (width, Row::from_fn(offset), lanes)
            })
        })
    }

    fn memory() -> Vec<u8> {
        (0..97 * 16_u32).map(|k| (k.wrapping_mul(0x9e37_79b9) >> 24) as u8).collect()
    }

    #[test]
    fn a_whole_warps_load_is_its_lanes_one_by_one() {
        for (width, offsets, lanes) in cases() {
            let (mut together, mut alone) = ([Row::splat(7); 4], [Row::splat(7); 4]);
            gather(&mut together, &memory(), &offsets, lanes, width);
            lanes.lanes().for_each(|lane| load(&mut alone, &memory(), &offsets, LaneMask::lane(lane), width));
            assert_eq!(together, alone, "{width} at {offsets:?}");
        }
    }

    #[test]
    fn a_whole_warps_store_is_its_lanes_in_order() {
        let rows = [1, 2, 3, 4].map(|k| Row::from_fn(|lane| (k + 4 * lane as u32) * 0x0101_0103));
        for (width, offsets, lanes) in cases() {
            let (mut together, mut alone) = (memory(), memory());
            scatter(&mut together, &rows, &offsets, lanes, width);
            for lane in lanes.lanes() {
                let bytes = rows.map(|row| row.0[lane].to_le_bytes());
                let size = width.bytes() as usize;
                alone[offsets.0[lane] as usize..][..size].copy_from_slice(&bytes.as_flattened()[..size]);
            }
            assert_eq!(together, alone, "{width} at {offsets:?}");
        }
    }
}
