//! From coordinates to texels and their weights. The hardware works in fixed point, with eight bits of fraction.

use smallvec::{SmallVec, smallvec};

use super::{AddressMode, Texture, TextureMemory};

/// The weight of a whole texel, and the steps from one texel to the next.
pub(super) const ONE: u32 = 256;
/// Beyond any texture. Every `f32` from here on is even, so they all wrap and mirror alike.
const FAR: f64 = (1 << 25) as f64;

/// A texel's column and row, unless it is the border, and its share of the result.
pub(super) struct Tap {
    pub texel: Option<[u32; 2]>,
    pub weight: u32,
}

#[derive(Clone, Copy)]
struct Axis {
    size: u32,
    mode: AddressMode,
    /// For normalised coordinates, the binary places that are kept.
    places: Option<u32>,
}

impl Axis {
    fn of(texture: &Texture, size: u32, mode: AddressMode) -> Self {
        let is_normalised = texture.normalised_coordinates && texture.memory != TextureMemory::Linear;
        let mode = match mode {
            _ if texture.memory == TextureMemory::Linear => AddressMode::Border,
            AddressMode::Wrap | AddressMode::Mirror if !is_normalised => AddressMode::Clamp,
            mode => mode,
        };
        let longest = texture.width.max(texture.height.unwrap_or(1));
        let places = 21 + u32::from(longest > 1 << 13) + u32::from(longest > 1 << 16);
        Self { size, mode, places: is_normalised.then_some(places) }
    }

    /// A coordinate in texels.
    fn scaled(self, bits: u32) -> f64 {
        let x = f64::from(f32::from_bits(bits));
        // Subnormal numbers and NaN count as zero.
        let x = if x.abs() >= f32::MIN_POSITIVE.into() { x.clamp(-FAR, FAR) } else { 0.0 };
        let Some(steps) = self.places.map(|places| f64::from(1 << places)) else { return x };
        (x * steps).floor() / steps * f64::from(self.size)
    }

    fn texel(self, index: i64) -> Option<u32> {
        let size = i64::from(self.size);
        let inside = match self.mode {
            _ if (0..size).contains(&index) => index,
            AddressMode::Wrap => index.rem_euclid(size),
            AddressMode::Clamp => index.clamp(0, size - 1),
            AddressMode::Mirror => index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)),
            AddressMode::Border => index,
        };
        (0..size).contains(&inside).then_some(inside as u32)
    }

    fn nearest(self, bits: u32, is_sampled: bool) -> Option<u32> {
        match is_sampled {
            true => self.texel(self.scaled(bits).floor() as i64),
            false => (bits < self.size).then_some(bits),
        }
    }

    /// The texels whose centres lie on either side, and the second's weight.
    fn neighbours(self, bits: u32) -> ([Option<u32>; 2], u32) {
        let steps = ((self.scaled(bits) - 0.5) * f64::from(ONE) + 0.5).floor() as i64;
        let first = steps.div_euclid(ONE.into());
        ([self.texel(first), self.texel(first + 1)], steps.rem_euclid(ONE.into()) as u32)
    }
}

pub(super) fn taps(texture: &Texture, [x, y]: [u32; 2], is_sampled: bool) -> SmallVec<[Tap; 4]> {
    let across = Axis::of(texture, texture.width, texture.address_modes[0]);
    // A 1D array is one row, read at y = 0. With a border, half of what a filter gives is so the border's colour.
    let down = Axis::of(texture, texture.height.unwrap_or(1), texture.address_modes[1]);
    let tap = |column: Option<u32>, row, weight| Tap { texel: column.zip(row).map(Into::into), weight };
    if !texture.filters(is_sampled) {
        return smallvec![tap(across.nearest(x, is_sampled), down.nearest(y, is_sampled), ONE)];
    }
    let (([left, right], a), ([top, bottom], b)) = (across.neighbours(x), down.neighbours(y));
    // Only one product is rounded, so that the weights still add up to one.
    let both = (a * b + ONE / 2) / ONE;
    smallvec![
        tap(left, top, ONE + both - a - b),
        tap(right, top, a - both),
        tap(left, bottom, b - both),
        tap(right, bottom, both),
    ]
}
