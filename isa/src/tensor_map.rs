//! Tensor maps: what the copy unit must know of a tensor to move boxes of it.
//!
//! A map is 128 bytes. ptxas turns `tensormap.replace` into plain stores, so the fields lie where the card has them.

use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::AtomicType;

/// A tensor in global memory, and the box that one copy moves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// Its first byte.
    pub address: u64,
    /// What it is made of.
    pub element: TensorElement,
    /// Its dimensions, the innermost first.
    pub dimensions: Vec<TensorDimension>,
    /// The bytes in which channels are interleaved: 0, 16 or 32.
    pub interleave: u32,
    /// The bytes within which shared memory's 16-byte chunks are permuted: 0, 32, 64 or 128.
    pub swizzle: u32,
    /// The bytes that L2 is asked to fetch at a time: 0, 64, 128 or 256.
    pub l2_promotion: u32,
    /// Whether elements outside the tensor read as NaN, and not as zero.
    pub fills_nan: bool,
}

/// One dimension of a [`TensorMap`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorDimension {
    /// The tensor's elements.
    pub size: u64,
    /// The bytes from one to the next. In the innermost dimension that is always an element's size.
    pub stride: u64,
    /// The elements that a box spans.
    pub box_size: u32,
    /// The distance between those of them that are copied.
    pub element_stride: u32,
}

/// The type of a tensor's elements, in the order of the numbers that `tensormap.replace` has for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "these are the types' names")]
pub enum TensorElement {
    U8,
    U16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F32Ftz,
    F64,
    Bf16,
    Tf32,
    Tf32Ftz,
}

impl TensorElement {
    /// In the order of the driver's `CUtensorMapDataType`.
    pub const OF_DRIVER: [Self; 13] = {
        use TensorElement::*;
        [U8, U16, U32, I32, U64, I64, F16, F32, F64, Bf16, F32Ftz, Tf32, Tf32Ftz]
    };

    /// Its size.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::U64 | Self::I64 | Self::F64 => 8,
            _ => 4,
        }
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        self as u8 >= Self::F16 as u8
    }

    /// Whether a load rounds it to 10 bits of fraction.
    pub const fn is_tf32(self) -> bool {
        matches!(self, Self::Tf32 | Self::Tf32Ftz)
    }

    /// The type in which it is reduced, if it can be.
    pub const fn reduced_as(self) -> Option<AtomicType> {
        Some(match self {
            Self::U8 | Self::U16 => return None,
            Self::U32 => AtomicType::U32,
            Self::I32 => AtomicType::S32,
            Self::U64 => AtomicType::U64,
            Self::I64 => AtomicType::S64,
            Self::F16 => AtomicType::F16,
            Self::Bf16 => AtomicType::Bf16,
            Self::F64 => AtomicType::F64,
            Self::F32 | Self::F32Ftz | Self::Tf32 | Self::Tf32Ftz => AtomicType::F32,
        })
    }

    /// What the map's two fields for it hold: the type in memory, and whether it is rounded.
    pub const fn code(self) -> [u32; 2] {
        [self as u32 - if self.is_tf32() { 4 } else { 0 }, self.is_tf32() as u32]
    }
}

/// Some bits of one word of a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapField {
    /// The word's offset in bytes.
    pub offset: u32,
    /// The first bit.
    pub shift: u32,
    /// How many.
    pub bits: u32,
}

#[expect(missing_docs, reason = "these are the fields of a map; counts and sizes are stored less one")]
impl MapField {
    pub const ADDRESS: [Self; 2] = [Self::at(0, 0, 32), Self::at(4, 0, 32)];
    const IS_IM2COL: Self = Self::at(8, 0, 1);
    pub const RANK: Self = Self::at(8, 4, 3);
    pub const ELEMENT: [Self; 2] = [Self::at(8, 7, 4), Self::at(8, 16, 1)];
    pub const INTERLEAVE: Self = Self::at(8, 11, 2);
    pub const SWIZZLE: Self = Self::at(8, 13, 2);
    pub const FILL: Self = Self::at(8, 15, 1);
    const L2_PROMOTION: Self = Self::at(8, 17, 2);
    /// The driver adds these two, which follow from the others and which `tensormap.replace` leaves as they were.
    const BOX_BYTES: Self = Self::at(64, 0, 32);
    const PATTERN_BYTES: Self = Self::at(72, 0, 32);

    /// The low and the high part of the stride of dimension `k + 1`, in units of 16 bytes.
    pub const fn stride(k: u32) -> [Self; 2] {
        [Self::at(12 + 4 * k, 0, 32), Self::at(28, 4 * k, 4)]
    }

    pub const fn size(k: u32) -> Self {
        Self::at(32 + 4 * k, 0, 32)
    }

    pub const fn element_stride(k: u32) -> Self {
        Self::at(52, 3 * k, 3)
    }

    pub const fn box_size(k: u32) -> Self {
        Self::at((55 + k) & !3, 8 * ((55 + k) % 4), 8)
    }

    /// Its bits in its word.
    pub const fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }

    const fn at(offset: u32, shift: u32, bits: u32) -> Self {
        Self { offset, shift, bits }
    }
}

impl TensorMap {
    /// Each half-word of an element outside the tensor, where the map asks for NaN. It is one in every type.
    pub const NAN_FILL: u16 = 0x7ff7;
    /// Its size in memory.
    pub const BYTES: usize = 128;
    /// What its address must be a multiple of.
    pub const ALIGNMENT: u64 = 64;
    /// The most dimensions that it can have.
    pub const MOST_DIMENSIONS: usize = 5;
    /// The values of [`Self::interleave`], in the order of the driver's numbers for them.
    pub const INTERLEAVES: [u32; 3] = [0, 16, 32];
    /// Likewise of [`Self::swizzle`].
    pub const SWIZZLES: [u32; 4] = [0, 32, 64, 128];
    /// Likewise of [`Self::l2_promotion`].
    pub const L2_PROMOTIONS: [u32; 4] = [0, 64, 128, 256];

    /// Says which of the rules of `cuTensorMapEncodeTiled` it breaks.
    pub fn check(&self) -> Result<(), String> {
        let Self { address, element, interleave, swizzle, l2_promotion, .. } = *self;
        let (rank, alignment) = (self.dimensions.len(), interleave.max(16).into());
        let row =
            self.dimensions.first().map_or(0, |inner| u64::from(inner.box_size) * u64::from(element.bytes()));
        for (k, dimension) in self.dimensions.iter().enumerate() {
            dimension.check(k, alignment)?;
        }
        Err(if !(1..=Self::MOST_DIMENSIONS).contains(&rank) {
            format!("it has {rank} dimensions, and must have 1 to {}", Self::MOST_DIMENSIONS)
        } else if !Self::SWIZZLES.contains(&swizzle) {
            format!("the swizzle is {swizzle} bytes, and must be 0, 32, 64 or 128")
        } else if !Self::L2_PROMOTIONS.contains(&l2_promotion) {
            format!("the L2 promotion is {l2_promotion} bytes, and must be 0, 64, 128 or 256")
        } else if !Self::INTERLEAVES.contains(&interleave) || interleave > 0 && rank < 3 {
            "channels are interleaved by 16 or 32 bytes, in a tensor of at least 3 dimensions".into()
        } else if !address.is_multiple_of(alignment) {
            format!("the tensor starts at {address:#x}, which is not a multiple of {alignment} bytes")
        } else if interleave == 0 && !row.is_multiple_of(16) {
            format!("the box's innermost dimension has {row} bytes, which is not a multiple of 16")
        } else if interleave == 0 && swizzle > 0 && row > swizzle.into() {
            format!(
                "the box's innermost dimension has {row} bytes, which is more than the swizzle of {swizzle}"
            )
        } else if self.fills_nan && !element.is_float() {
            format!("it fills with NaN, which {element} does not have")
        } else {
            return Ok(());
        })
    }

    /// Its bytes. It must have passed [`Self::check`].
    pub fn encode(&self) -> [u8; Self::BYTES] {
        let spans = self.dimensions.iter().map(|one| u64::from(one.box_size / one.element_stride));
        let box_bytes = spans.product::<u64>() * u64::from(self.element.bytes());
        self.encode_with(&[
            (MapField::BOX_BYTES, box_bytes),
            (MapField::PATTERN_BYTES, (8 * self.swizzle).max(16).into()),
        ])
    }

    /// The same without the fields that follow from the others.
    pub fn encode_declared(&self) -> [u8; Self::BYTES] {
        self.encode_with(&[])
    }

    fn encode_with(&self, derived: &[(MapField, u64)]) -> [u8; Self::BYTES] {
        let mut words = [0_u32; Self::BYTES / 4];
        let mut put = |field: MapField, value: u64| {
            words[field.offset as usize / 4] |= (value as u32) << field.shift & field.mask()
        };
        let number = |values: &[u32], value| values.iter().position(|&one| one == value).unwrap_or(0) as u64;
        for part in 0..2 {
            put(MapField::ADDRESS[part], self.address >> (32 * part));
            put(MapField::ELEMENT[part], self.element.code()[part].into());
        }
        put(MapField::RANK, (self.dimensions.len() as u64).wrapping_sub(1));
        put(MapField::INTERLEAVE, number(&Self::INTERLEAVES, self.interleave));
        put(MapField::SWIZZLE, number(&Self::SWIZZLES, self.swizzle));
        put(MapField::L2_PROMOTION, number(&Self::L2_PROMOTIONS, self.l2_promotion));
        put(MapField::FILL, self.fills_nan.into());
        derived.iter().for_each(|&(field, value)| put(field, value));
        for (dimension, k) in self.dimensions.iter().zip(0..Self::MOST_DIMENSIONS as u32) {
            put(MapField::size(k), dimension.size.wrapping_sub(1));
            put(MapField::box_size(k), dimension.box_size.wrapping_sub(1).into());
            put(MapField::element_stride(k), dimension.element_stride.wrapping_sub(1).into());
            if let Some([low, high]) = k.checked_sub(1).map(MapField::stride) {
                put(low, dimension.stride >> 4);
                put(high, dimension.stride >> 36);
            }
        }
        bytemuck::cast(words.map(u32::to_le_bytes))
    }

    /// The map that these bytes hold, or what is wrong with them.
    pub fn decode(bytes: &[u8; Self::BYTES]) -> Result<Self, String> {
        let words = bytes.as_chunks().0;
        let get = |field: MapField| {
            (u32::from_le_bytes(words[field.offset as usize / 4]) & field.mask()) >> field.shift
        };
        let wide = |[low, high]: [MapField; 2]| u64::from(get(high)) << 32 | u64::from(get(low));
        let (code, rank) = (MapField::ELEMENT.map(get), get(MapField::RANK) + 1);
        if bytes.iter().all(|&byte| byte == 0) {
            return Err("it is all zeros".into());
        } else if get(MapField::IS_IM2COL) != 0 {
            return Err("it is not a tiled map; warpsim does not model im2col".into());
        } else if rank as usize > Self::MOST_DIMENSIONS {
            return Err(format!("it has {rank} dimensions, and must have 1 to {}", Self::MOST_DIMENSIONS));
        }
        let element = <TensorElement as VariantArray>::VARIANTS.iter().find(|element| element.code() == code);
        let element =
            *element.ok_or_else(|| format!("its element type has the unknown number {}", code[0]))?;
        let dimension = |k: u32| TensorDimension {
            size: u64::from(get(MapField::size(k))) + 1,
            stride: k.checked_sub(1).map_or(element.bytes().into(), |k| wide(MapField::stride(k)) << 4),
            box_size: get(MapField::box_size(k)) + 1,
            element_stride: get(MapField::element_stride(k)) + 1,
        };
        let map = Self {
            address: wide(MapField::ADDRESS),
            element,
            dimensions: (0..rank).map(dimension).collect(),
            interleave: 16 * get(MapField::INTERLEAVE),
            swizzle: Self::SWIZZLES[get(MapField::SWIZZLE) as usize],
            l2_promotion: Self::L2_PROMOTIONS[get(MapField::L2_PROMOTION) as usize],
            fills_nan: get(MapField::FILL) != 0,
        };
        map.check().map(|()| map)
    }
}

impl TensorDimension {
    /// The elements that one copy moves.
    pub fn copied(&self) -> u32 {
        self.box_size.div_ceil(self.element_stride)
    }

    fn check(&self, k: usize, alignment: u64) -> Result<(), String> {
        let Self { size, stride, box_size, element_stride } = *self;
        Err(if !(1..=1 << 32).contains(&size) {
            format!("dimension {k} has a size of {size}, which must be from 1 to 2^32")
        } else if k > 0 && (!stride.is_multiple_of(alignment) || stride >> 40 != 0) {
            format!(
                "dimension {k} has a stride of {stride} bytes, which must be a multiple of {alignment} below 2^40"
            )
        } else if !(1..=256).contains(&box_size) {
            format!("the box has a size of {box_size} in dimension {k}, which must be from 1 to 256")
        } else if !(1..=8).contains(&element_stride) {
            format!("dimension {k} has an element stride of {element_stride}, which must be from 1 to 8")
        } else {
            return Ok(());
        })
    }
}
