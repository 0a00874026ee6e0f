//! CUDA arrays of one and two dimensions, which are pitched buffers here, and texture objects.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use sim_core::{Address, AddressMode, Channel, Filter, Texture, TextureError, TextureMemory};

use super::copies::{Mode, Side};
use super::properties::{TEXTURE_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT};
use super::{Answer, Code, Runtime, Table, Words, lacking, require};
use crate::machine::{Extent, Memory};

/// The flags of arrays that are layered or cube maps.
const LAYERED_OR_CUBE: u32 = 1 | 4;

pub(super) const CALLS: Table = &[
    ("cudaMallocArray", |r, [out, format, width, height, flags, ..]| {
        r.create_array(out, format, [width, height, 0], flags as u32)
    }),
    ("cudaMalloc3DArray", |r, [out, format, width, height, depth, flags, ..]| {
        r.create_array(out, format, [width, height, depth], flags as u32)
    }),
    ("cudaFreeArray", |r, [array, ..]| {
        r.free(array, Memory::is_on_card)?;
        r.arrays.arrays.remove(&array);
        Ok(())
    }),
    ("cudaGetChannelDesc", |r, [out, array, ..]| r.put(out, r.array(array)?.format)),
    ("cudaArrayGetInfo", |r, [format_out, extent_out, flags_out, array, ..]| {
        let Array { format, width, height, flags, .. } = r.array(array)?;
        r.offer(format_out, format)?;
        r.offer(extent_out, [width, height, 0])?;
        r.offer(flags_out, flags)
    }),
    ("cudaMemcpy2DToArray", |r, words| r.copy_to_array(words, None)),
    ("cudaMemcpy2DToArrayAsync", |r, words| r.copy_to_array(words, Some(words[8]))),
    ("cudaMemcpy2DFromArray", |r, words| r.copy_from_array(words, None)),
    ("cudaMemcpy2DFromArrayAsync", |r, words| r.copy_from_array(words, Some(words[8]))),
    ("cudaMemcpy2DArrayToArray", |r, [to, to_x, to_y, from, from_x, from_y, width, height, kind, ..]| {
        let extent = Extent::rows(width, height);
        r.copy(r.window(to, to_x, to_y, extent)?, r.window(from, from_x, from_y, extent)?, extent, kind, None)
    }),
    ("cudaMemcpyToArray", |r, words| r.copy_run_to_array(words, None)),
    ("cudaMemcpyToArrayAsync", |r, words| r.copy_run_to_array(words, Some(words[6]))),
    ("cudaMemcpyFromArray", |r, words| r.copy_run_from_array(words, None)),
    ("cudaMemcpyFromArrayAsync", |r, words| r.copy_run_from_array(words, Some(words[6]))),
    ("cudaMemcpyArrayToArray", |r, [to, to_x, to_y, from, from_x, from_y, bytes, kind, ..]| {
        r.copy_row(r.address_in(to, to_x, to_y)?, r.address_in(from, from_x, from_y)?, bytes, kind, None)
    }),
    ("cudaCreateTextureObject", |r, [out, resource, sampling, view, ..]| {
        r.create_texture(out, resource, sampling, view)
    }),
    ("cudaDestroyTextureObject", |r, [texture, ..]| {
        r.machine.wait_for_all()?;
        r.arrays.textures.remove(&texture);
        let was_there = texture == 0 || r.machine.gpu.memory_mut().destroy_texture(texture);
        require(was_there, Code::InvalidValue, "the texture object was never created, or has been destroyed")
    }),
    ("cudaGetTextureObjectResourceDesc", |r, [out, texture, ..]| r.put(out, r.texture(texture)?.0)),
    ("cudaGetTextureObjectTextureDesc", |r, [out, texture, ..]| r.put(out, r.texture(texture)?.1)),
];

/// A `cudaChannelFormatDesc`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Format {
    bits: [u32; 4],
    kind: u32,
}

/// A `cudaResourceDesc`, as far as CUDA 12 has it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Resource {
    kind: [u32; 2],
    /// An array, or else an address.
    data: u64,
    format: Format,
    _padding: u32,
    /// For linear memory, its bytes.
    width: u64,
    height: u64,
    pitch: u64,
}

/// A `cudaTextureDesc`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sampling {
    address_modes: [u32; 3],
    filter: u32,
    read_mode: u32,
    is_srgb: u32,
    border: [f32; 4],
    has_normalised_coordinates: u32,
    _mipmaps: [u32; 7],
}

/// Its handle is its address, and its rows lie end to end.
#[derive(Clone, Copy)]
pub(super) struct Array {
    address: u64,
    format: Format,
    width: u64,
    /// 0 for one dimension.
    height: u64,
    flags: u32,
}

#[derive(Default)]
pub(super) struct Arrays {
    arrays: BTreeMap<u64, Array>,
    textures: BTreeMap<u64, (Resource, Sampling)>,
}

impl Format {
    fn bytes(self) -> u64 {
        self.bits.into_iter().map(u64::from).sum::<u64>() / 8
    }

    /// The type of a channel, and how many a texel has.
    fn channels(self) -> Answer<(Channel, u8)> {
        let invalid =
            || Code::InvalidChannelDescriptor.because("a texel has 1, 2 or 4 channels of one size and type");
        let count = match self.bits {
            [_, 0, 0, 0] => 1,
            [x, y, 0, 0] if x == y => 2,
            [x, y, z, w] if [y, z, w] == [x; 3] => 4,
            _ => return Err(invalid()),
        };
        let channel = match (self.kind, self.bits[0]) {
            (0, 8) => Channel::S8,
            (0, 16) => Channel::S16,
            (0, 32) => Channel::S32,
            (1, 8) => Channel::U8,
            (1, 16) => Channel::U16,
            (1, 32) => Channel::U32,
            (2, 16) => Channel::F16,
            (2, 32) => Channel::F32,
            (4.., _) => return Err(lacking("a packed or compressed texture format")),
            _ => return Err(invalid()),
        };
        Ok((channel, count))
    }
}

impl Array {
    pub(super) fn element_bytes(&self) -> u64 {
        self.format.bytes()
    }

    pub(super) fn side(&self) -> Side {
        Side {
            address: self.address,
            pitch: self.width.saturating_mul(self.element_bytes()),
            rows: self.height.max(1),
        }
    }
}

impl Runtime<'_> {
    fn create_array(
        &mut self,
        out: u64,
        format: u64,
        [width, height, depth]: [u64; 3],
        flags: u32,
    ) -> Answer {
        if depth > 0 || flags & LAYERED_OR_CUBE != 0 {
            return Err(lacking("an array that is three-dimensional, layered or a cube map"));
        }
        let mut array = Array { address: 0, format: self.get(format)?, width, height, flags };
        array.format.channels()?;
        require(width > 0, Code::InvalidValue, "the array has no width")?;
        array.address = self.allocate(array.side().pitch.saturating_mul(array.side().rows))?;
        self.arrays.arrays.insert(array.address, array);
        self.put(out, array.address)
    }

    pub(super) fn array(&self, handle: u64) -> Answer<Array> {
        let unknown =
            || Code::InvalidResourceHandle.because("the array was never allocated, or has been freed");
        self.arrays.arrays.get(&handle).copied().ok_or_else(unknown)
    }

    /// The rows from byte `x` of row `y` on.
    fn window(&self, array: u64, x: u64, y: u64, extent: Extent) -> Answer<Side> {
        let side = self.array(array)?.side();
        require(
            x.saturating_add(extent.width) <= side.pitch,
            Code::InvalidValue,
            "the copy is wider than the array",
        )?;
        Ok(side.at([x, y, 0]))
    }

    fn address_in(&self, array: u64, x: u64, y: u64) -> Answer<u64> {
        Ok(self.array(array)?.side().at([x, y, 0]).address)
    }

    fn copy_to_array(
        &mut self,
        [array, x, y, from, pitch, width, height, kind, ..]: Words,
        mode: Mode,
    ) -> Answer {
        let extent = Extent::rows(width, height);
        self.copy(self.window(array, x, y, extent)?, Side::rows(from, pitch), extent, kind, mode)
    }

    fn copy_from_array(
        &mut self,
        [to, pitch, array, x, y, width, height, kind, ..]: Words,
        mode: Mode,
    ) -> Answer {
        let extent = Extent::rows(width, height);
        self.copy(Side::rows(to, pitch), self.window(array, x, y, extent)?, extent, kind, mode)
    }

    fn copy_run_to_array(&mut self, [array, x, y, from, bytes, kind, ..]: Words, mode: Mode) -> Answer {
        self.copy_row(self.address_in(array, x, y)?, from, bytes, kind, mode)
    }

    fn copy_run_from_array(&mut self, [to, array, x, y, bytes, kind, ..]: Words, mode: Mode) -> Answer {
        self.copy_row(to, self.address_in(array, x, y)?, bytes, kind, mode)
    }

    fn texture(&self, handle: u64) -> Answer<(Resource, Sampling)> {
        self.arrays
            .textures
            .get(&handle)
            .copied()
            .ok_or_else(|| Code::InvalidValue.because("there is no such texture object"))
    }

    /// Says of any kind of resource what a pitched one says of itself.
    fn texels(&self, resource: Resource) -> Answer<(TextureMemory, Resource)> {
        let is_aligned = resource.data.is_multiple_of(TEXTURE_ALIGNMENT);
        require(is_aligned, Code::InvalidValue, "the texels do not start on a multiple of 512 bytes")?;
        match resource.kind[0] {
            0 => {
                let array @ Array { format, width, height, .. } = self.array(resource.data)?;
                Ok((
                    TextureMemory::Array,
                    Resource { format, width, height, pitch: array.side().pitch, ..resource },
                ))
            }
            1 => Err(lacking("a mipmapped array")),
            2 => {
                let width = resource.width / resource.format.bytes().max(1);
                Ok((TextureMemory::Linear, Resource { width, height: 0, pitch: resource.width, ..resource }))
            }
            3 if resource.pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT) => {
                Ok((TextureMemory::Pitched, resource))
            }
            _ => Err(Code::InvalidValue
                .because("the resource is of no known type, or its pitch is no multiple of 32")),
        }
    }

    fn create_texture(&mut self, out: u64, resource: u64, sampling: u64, view: u64) -> Answer {
        let (resource, sampling): (Resource, Sampling) = (self.get(resource)?, self.get(sampling)?);
        if view != 0 || sampling.is_srgb != 0 {
            return Err(lacking("a texture with a resource view or sRGB"));
        }
        let (memory, texels) = self.texels(resource)?;
        let (channel, channels) = texels.format.channels()?;
        let narrow = |size: u64| {
            u32::try_from(size).map_err(|_| Code::InvalidValue.because("the texture is too large"))
        };
        let modes = [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];
        let texture = Texture {
            address: Address(texels.data),
            width: narrow(texels.width)?,
            height: Some(narrow(texels.height)?).filter(|&height| height > 0),
            pitch: texels.pitch,
            memory,
            channel,
            channels,
            address_modes: [0, 1].map(|axis| modes[sampling.address_modes[axis] as usize % modes.len()]),
            filter: if sampling.filter == 0 { Filter::Point } else { Filter::Linear },
            normalised_coordinates: sampling.has_normalised_coordinates != 0,
            normalised_read: sampling.read_mode != 0,
            border: sampling.border,
        };
        let handle = self.machine.gpu.memory_mut().create_texture(texture).map_err(|error| match error {
            TextureError::Filter => Code::InvalidFilterSetting.because(error),
            TextureError::NormalisedRead => Code::InvalidNormSetting.because(error),
            _ => Code::InvalidValue.because(error),
        })?;
        self.arrays.textures.insert(handle, (resource, sampling));
        self.put(out, handle)
    }
}
