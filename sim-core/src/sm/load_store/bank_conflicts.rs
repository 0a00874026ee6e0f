//! The data banks of shared memory and L1: how many passes, or wavefronts, an access takes.
//!
//! A pass reads one word from each bank. Lanes at the same word share it, and different words in one bank take a
//! pass each. An access wider than a word is served in groups of lanes that fill the banks once, and conflicts
//! count only within a group.

use isa::{LaneMask, Row, WARP_SIZE, Width};

use crate::execute::warp::lanes::{lane_bits, union};
use crate::support::host::vectorised;

/// How lanes at one address are served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::sm) enum Sharing {
    /// Together, and neighbouring groups merge when lanes read in pairs.
    #[default]
    Broadcast,
    /// Together.
    Merged,
    /// One after another.
    Serial,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::sm) struct Passes {
    pub taken: u32,
    /// What the access would take without conflicts.
    pub ideal: u32,
}

#[derive(Clone, Copy, Default)]
struct Pattern {
    /// Each lane's element, counted from the first lane's.
    elements: Row,
    key: (LaneMask, u8, Sharing),
    passes: Passes,
}

/// Remembers recent patterns. Moving a whole pattern only rotates the banks, so it keeps its passes.
#[derive(Default)]
pub(in crate::sm) struct BankModel {
    recent: [Pattern; 16],
}

vectorised! {
    pub(in crate::sm) fn passes(model: &mut BankModel, banks: u32, addresses: &Row, lanes: LaneMask, width: Width, sharing: Sharing) -> Passes {
        let shift = width.bytes().max(4).trailing_zeros();
        let first = addresses.0[lanes.first()] >> shift;
        let elements = Row::from_fn(|lane| (addresses.0[lane] >> shift).wrapping_sub(first) & lane_bits(lanes, lane));
        let key = (lanes, width.words(), sharing);
        let hash = (elements.0[1] ^ elements.0[16].rotate_left(8) ^ elements.0[31].rotate_left(16) ^ lanes.0).wrapping_mul(0x9e37_79b9);
        let pattern = &mut model.recent[(hash >> 28) as usize];
        let differences = union(|lane| pattern.elements.0[lane] ^ elements.0[lane]);
        if pattern.key != key || differences != 0 {
            *pattern = Pattern { elements, key, passes: count(banks, &elements, lanes, width.words().into(), sharing) };
        }
        pattern.passes
    }
}

#[inline(always)]
fn count(banks: u32, elements: &Row, lanes: LaneMask, words: u32, sharing: Sharing) -> Passes {
    let columns = (banks / words).max(1);
    let in_pairs = |distance: usize| {
        lanes
            .lanes()
            .all(|lane| !lanes.contains(lane ^ distance) || elements.0[lane] == elements.0[lane ^ distance])
    };
    let merges = words > 1 && sharing == Sharing::Broadcast && (in_pairs(1) || in_pairs(2));
    let size = (columns << u32::from(merges)).min(WARP_SIZE as u32);
    let mut passes = Passes::default();
    for first in (0..WARP_SIZE).step_by(size as usize) {
        let (mut left, mut depths) = (lanes & LaneMask(u32::MAX >> (32 - size) << first), [0u8; 32]);
        passes.ideal += u32::from(!left.is_empty());
        while !left.is_empty() {
            let element = elements.0[left.first()];
            depths[(element & (columns - 1)) as usize % 32] += 1;
            left &= match sharing {
                Sharing::Serial => LaneMask(left.0 - 1),
                _ => LaneMask::from_fn(|lane| elements.0[lane] != element),
            };
        }
        passes.taken += u32::from(depths.into_iter().fold(0, u8::max));
    }
    passes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(width: Width, sharing: Sharing, address: impl Fn(u32) -> u32) -> u32 {
        let addresses = Row(std::array::from_fn(|lane| 0x400 + address(lane as u32)));
        passes(&mut BankModel::default(), 32, &addresses, LaneMask::ALL, width, sharing).taken
    }

    #[test]
    fn a_stride_takes_its_common_factor_with_the_banks() {
        let strided = |stride| taken(Width::B32, Sharing::Broadcast, |lane| 4 * lane * stride);
        assert_eq!([0, 1, 2, 3, 4, 32, 33].map(strided), [1, 1, 2, 1, 4, 32, 1]);
        assert_eq!(taken(Width::U8, Sharing::Broadcast, |lane| lane), 1);
    }

    #[test]
    fn wide_loads_go_by_groups_which_merge_when_lanes_pair_up() {
        assert_eq!(taken(Width::B64, Sharing::Broadcast, |lane| 8 * lane), 2);
        assert_eq!(taken(Width::B128, Sharing::Broadcast, |lane| 16 * lane), 4);
        assert_eq!(taken(Width::B128, Sharing::Broadcast, |lane| 16 * (lane / 2)), 2);
        assert_eq!(taken(Width::B128, Sharing::Merged, |lane| 16 * (lane / 2)), 4);
    }

    #[test]
    fn atomics_at_one_address_take_turns() {
        assert_eq!(taken(Width::B32, Sharing::Serial, |_| 0), 32);
    }
}
