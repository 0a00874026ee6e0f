//! Small types and structures that several units use.

pub(crate) mod host;
pub(crate) mod pool;
pub(crate) mod tags;
pub(crate) mod time;

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(crate) fn bits(mut mask: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(position)
    })
}
