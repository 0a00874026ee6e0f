//! From the bytes of texels to a thread's result: formats, normalisation and the filter's arithmetic.

use half::f16;

use super::coordinate::ONE;
use super::{Channel, Texture, TextureMemory};

/// The channels as they are stored. An integer is extended to a word.
pub(super) type Texel = [u32; 4];

impl Channel {
    pub(super) fn bytes(self) -> u32 {
        match self {
            Self::U8 | Self::S8 => 1,
            Self::U16 | Self::S16 | Self::F16 => 2,
            Self::U32 | Self::S32 | Self::F32 => 4,
        }
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }

    fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32)
    }

    /// The low bits of `word`, extended.
    fn extend(self, word: u32) -> u32 {
        let spare = 32 - 8 * self.bytes();
        if self.is_signed() { ((word << spare) as i32 >> spare) as u32 } else { word << spare >> spare }
    }

    fn float(self, word: u32) -> f32 {
        if self == Self::F16 { f16::from_bits(word as u16).to_f32() } else { f32::from_bits(word) }
    }

    /// The integer that a normalised read makes 1.
    fn largest(self) -> u32 {
        u32::MAX >> (32 - 8 * self.bytes() + u32::from(self.is_signed()))
    }
}

pub(super) fn unpack(texture: &Texture, bytes: &[u8]) -> Texel {
    let (mut texel, size) = ([0; 4], texture.channel.bytes());
    for (word, bytes) in texel.iter_mut().zip(bytes.chunks(size as usize)) {
        *word = texture.channel.extend(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)));
    }
    texel
}

/// The border's colour, as a texel would store it.
pub(super) fn border(texture: &Texture) -> Texel {
    let (channel, mut texel) = (texture.channel, [0; 4]);
    if texture.memory == TextureMemory::Linear {
        return texel;
    }
    for (word, colour) in texel.iter_mut().zip(texture.border).take(texture.channels.into()) {
        *word = match channel {
            // Both of these round towards zero: the first always, and the second from a tie.
            Channel::F16 => f16::from_f32(f32::from_bits(colour.to_bits() & !0x1fff)).to_bits().into(),
            _ if texture.normalised_read => {
                let colour = colour.clamp(if channel.is_signed() { -1.0 } else { 0.0 }, 1.0);
                (colour.abs() * channel.largest() as f32 - 0.5).ceil().copysign(colour) as i32 as u32
            }
            _ => channel.extend(colour.to_bits()),
        };
    }
    texel
}

/// What a thread gets from texels with these weights. A channel that the texture lacks is zero.
pub(super) fn result(texture: &Texture, taps: &[(Texel, u32)], is_filtered: bool) -> [u32; 4] {
    let (channel, mut result) = (texture.channel, [0; 4]);
    for (k, word) in result.iter_mut().enumerate().take(texture.channels.into()) {
        let (nearest, taps) = (taps[0].0[k], taps.iter().map(|(texel, weight)| (texel[k], *weight)));
        *word = match channel {
            Channel::F16 | Channel::F32 if is_filtered => blend_floats(channel, taps),
            Channel::F16 => channel.float(nearest).to_bits(),
            _ if is_filtered => blend_integers(channel, taps),
            _ if texture.normalised_read => fraction(nearest as i32, channel),
            _ => nearest,
        };
    }
    result
}

fn fraction(integer: i32, of: Channel) -> u32 {
    (integer as f32 / of.largest() as f32).max(-1.0).to_bits()
}

/// Integers are blended to 16 bits, whatever their own size.
fn blend_integers(channel: Channel, taps: impl Iterator<Item = (u32, u32)>) -> u32 {
    let sum: i32 = taps.map(|(word, weight)| word as i32 * weight as i32).sum();
    match channel {
        Channel::U8 => fraction((sum * 257 + 128) >> 8, Channel::U16),
        // About 128 / 127 of it.
        Channel::S8 => fraction(sum + (((sum >> 4) * 257 + 1024) >> 11), Channel::S16),
        _ => fraction((sum + 128) >> 8, channel),
    }
}

/// The filter aligns the numbers to the largest, drops what falls below its guard bits, and adds exactly. It rounds
/// the sum to the channel's own precision, with ties away from zero.
fn blend_floats(channel: Channel, taps: impl Iterator<Item = (u32, u32)> + Clone) -> u32 {
    const GUARD_BITS: i32 = 4;
    let (digits, least_exponent) = if channel == Channel::F16 { (11, -14) } else { (24, -126) };
    let last_place = |x: f64, guard: i32| {
        let exponent = ((x.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(least_exponent);
        f64::from_bits(((exponent + 1 - digits - guard + 1023) as u64) << 52)
    };
    let flush = |x: f32| if x.is_subnormal() { 0_f32.copysign(x) } else { x };
    let numbers = taps.map(|(word, weight)| (f64::from(flush(channel.float(word))), f64::from(weight)));
    let largest = numbers.clone().map(|(x, _)| x.abs()).filter(|x| x.is_finite()).fold(0.0, f64::max);
    let unit = last_place(largest, GUARD_BITS);
    let sum = numbers.map(|(x, weight)| (x / unit).trunc() * unit * weight).sum::<f64>() / f64::from(ONE);
    let rounded = if sum.is_finite() { (sum / last_place(sum, 0)).round() * last_place(sum, 0) } else { sum };
    if sum.is_nan() { 0x7fff_ffff } else { flush(rounded as f32).to_bits() }
}
