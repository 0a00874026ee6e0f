//! Texture objects: what the host says of one, and the table that a kernel's handle indexes.
//!
//! `coordinate` turns a place into texels and weights, and `texel` turns their bytes into a result. Both follow
//! results recorded on a real card.

mod coordinate;
mod texel;

use smallvec::SmallVec;

use self::coordinate::Tap;
use crate::{Address, GlobalMemory};

/// The most texture objects at once, as on the card.
const MAX_TEXTURES: usize = 1 << 20;

/// A way to read a region of global memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Texture {
    /// The first texel.
    pub address: Address,
    /// Texels in a row.
    pub width: u32,
    /// The rows of a 2D texture.
    pub height: Option<u32>,
    /// Bytes from one row to the next.
    pub pitch: u64,
    /// What it was made from.
    pub memory: TextureMemory,
    /// The type of each channel.
    pub channel: Channel,
    /// The channels of a texel: 1, 2 or 4.
    pub channels: u8,
    /// What lies beyond the edges, in x and in y.
    pub address_modes: [AddressMode; 2],
    /// What lies between texels.
    pub filter: Filter,
    /// Whether coordinates run from 0 to 1, rather than to the size.
    pub normalised_coordinates: bool,
    /// Whether an integer is read as a fraction of its largest value.
    pub normalised_read: bool,
    /// The colour of [`AddressMode::Border`].
    pub border: [f32; 4],
}

/// The memory behind a texture. All three hold their texels row by row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum TextureMemory {
    /// A plain buffer, which is read by index with no filter or address mode.
    #[default]
    Linear,
    /// Rows of a plain buffer.
    Pitched,
    /// A `cudaArray`.
    Array,
}

/// The type of a texel's channels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "these are PTX's type names")]
pub enum Channel {
    U8,
    S8,
    U16,
    S16,
    U32,
    S32,
    F16,
    #[default]
    F32,
}

/// What a texture has beyond its edge. Wrapping and mirroring need normalised coordinates, and otherwise clamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum AddressMode {
    /// Copies of itself.
    #[default]
    Wrap,
    /// The texel at the edge.
    Clamp,
    /// Copies of itself, every other one reflected.
    Mirror,
    /// The border's colour.
    Border,
}

/// What a texture has between the centres of its texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Filter {
    /// The nearest.
    #[default]
    Point,
    /// A blend of the nearest two or four, with weights in 256ths.
    Linear,
}

/// Why a texture cannot be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TextureError {
    /// CUDA's `cudaErrorInvalidFilterSetting`.
    #[error("linear filtering needs floating-point results")]
    Filter,
    /// CUDA's `cudaErrorInvalidNormSetting`.
    #[error("only integers of 8 and 16 bits can be read as normalised")]
    NormalisedRead,
    /// Anything else.
    #[error("{0}")]
    Invalid(&'static str),
}

/// The texture objects that exist. A handle is one more than an index, so that zero is none.
#[derive(Default)]
pub(crate) struct Textures {
    table: Vec<Option<Texture>>,
    free: Vec<usize>,
}

/// One lane's result, and the texels that it came from.
pub(crate) struct Reading {
    pub channels: [u32; 4],
    pub texels: SmallVec<[Address; 4]>,
}

impl Texture {
    /// The size of a texel.
    pub fn texel_bytes(&self) -> u32 {
        self.channel.bytes() * u32::from(self.channels)
    }

    fn check(&self) -> Result<(), TextureError> {
        let is_aligned = |bytes: u64| bytes.is_multiple_of(self.texel_bytes().into());
        let row_bytes = u64::from(self.width) * u64::from(self.texel_bytes());
        let is_float = self.channel.is_float();
        let can_normalise = !is_float && self.channel.bytes() < 4;
        Err(if ![1, 2, 4].contains(&self.channels) {
            TextureError::Invalid("a texel has 1, 2 or 4 channels")
        } else if self.filter == Filter::Linear && !is_float && !(self.normalised_read && can_normalise) {
            TextureError::Filter
        } else if self.normalised_read && !can_normalise {
            TextureError::NormalisedRead
        } else if self.memory != TextureMemory::Linear && (self.width == 0 || self.height == Some(0)) {
            TextureError::Invalid("a texture needs at least one texel")
        } else if !is_aligned(self.address.0) || self.height.is_some() && !is_aligned(self.pitch) {
            TextureError::Invalid("a texture's address and pitch must be multiples of its texel's size")
        } else if self.height.is_some() && self.pitch < row_bytes {
            TextureError::Invalid("a texture's pitch must hold a row")
        } else {
            return Ok(());
        })
    }

    /// Whether a read blends texels.
    pub(crate) fn filters(&self, is_sampled: bool) -> bool {
        is_sampled && self.filter == Filter::Linear && self.memory != TextureMemory::Linear
    }

    /// Reads at coordinates that are `f32` if sampled, and otherwise `i32`. Fails with an unmapped texel's address.
    pub(crate) fn read(
        &self,
        memory: &GlobalMemory,
        at: [u32; 2],
        is_sampled: bool,
    ) -> Result<Reading, Address> {
        let (mut texels, mut weighted) = (SmallVec::new(), SmallVec::<[_; 4]>::new());
        for Tap { texel, weight } in
            coordinate::taps(self, at, is_sampled).into_iter().filter(|tap| tap.weight > 0)
        {
            let Some([x, y]) = texel.map(|place| place.map(u64::from)) else {
                weighted.push((texel::border(self), weight));
                continue;
            };
            let address =
                self.address.offset(y.wrapping_mul(self.pitch)).offset(x * u64::from(self.texel_bytes()));
            let bytes = memory.aligned_bytes(address, self.texel_bytes() as usize).ok_or(address)?;
            weighted.push((texel::unpack(self, bytes), weight));
            texels.push(address);
        }
        Ok(Reading { channels: texel::result(self, &weighted, self.filters(is_sampled)), texels })
    }
}

impl GlobalMemory {
    /// Makes a texture object, and gives the handle by which kernels read it.
    pub fn create_texture(&mut self, texture: Texture) -> Result<u64, TextureError> {
        texture.check()?;
        let Textures { table, free } = &mut self.textures;
        let index = free.pop().unwrap_or(table.len());
        if index == MAX_TEXTURES {
            return Err(TextureError::Invalid("there are too many texture objects"));
        }
        table.resize(table.len().max(index + 1), None);
        table[index] = Some(texture);
        Ok(index as u64 + 1)
    }

    /// Ends a texture object, and says whether there was one.
    pub fn destroy_texture(&mut self, handle: u64) -> bool {
        let exists = self.texture(handle).is_some();
        if exists {
            self.textures.table[handle as usize - 1] = None;
            self.textures.free.push(handle as usize - 1);
        }
        exists
    }

    /// The texture object that a handle names.
    pub fn texture(&self, handle: u64) -> Option<&Texture> {
        self.textures.table.get(usize::try_from(handle.checked_sub(1)?).ok()?)?.as_ref()
    }
}
