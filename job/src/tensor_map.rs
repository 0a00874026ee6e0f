//! Tensor maps that a workload declares on its buffers.

use isa::{TensorDimension, TensorElement, TensorMap};
use strum::VariantNames;

use crate::error::refuse;
use crate::{Buffer, BufferId, Element, Error, Result, suggestion};

/// A tensor map on one of a job's buffers, whose address is not known yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BufferMap {
    /// The buffer that holds the tensor.
    pub buffer: BufferId,
    /// Its address counts from the buffer's start.
    map: TensorMap,
}

/// What a workload says of a map. Lists have the innermost dimension first.
pub(crate) struct Declaration {
    pub element: Option<TensorElement>,
    pub offset: u64,
    pub sizes: Option<Vec<u64>>,
    /// In bytes, from the second dimension on.
    pub strides: Option<Vec<u64>>,
    pub box_sizes: Vec<u32>,
    pub element_strides: Option<Vec<u32>>,
    pub swizzle: u32,
    pub l2_promotion: u32,
    pub fills_nan: bool,
}

pub(crate) fn element_named(name: &str) -> Result<TensorElement> {
    let hint = || suggestion(name, TensorElement::VARIANTS.iter().copied());
    name.parse().map_err(|_| Error::new(format!("`{name}` is not a type of a tensor map; {}", hint())))
}

/// A map has no signed types below 32 bits, which are only ever copied.
fn element_of(element: Element) -> TensorElement {
    match element {
        Element::Bool | Element::I8 | Element::U8 => TensorElement::U8,
        Element::I16 | Element::U16 => TensorElement::U16,
        Element::I32 => TensorElement::I32,
        Element::U32 => TensorElement::U32,
        Element::I64 => TensorElement::I64,
        Element::U64 => TensorElement::U64,
        Element::F16 => TensorElement::F16,
        Element::Bf16 => TensorElement::Bf16,
        Element::F32 => TensorElement::F32,
        Element::F64 => TensorElement::F64,
    }
}

impl BufferMap {
    pub(crate) fn new(id: BufferId, buffer: &Buffer, declared: Declaration) -> Result<Self> {
        let Declaration { offset, box_sizes, swizzle, l2_promotion, fills_nan, .. } = declared;
        let (layout, name) = (&buffer.layout, &buffer.name);
        let element = declared.element.unwrap_or(element_of(layout.element));
        let element_bytes = u64::from(element.bytes());
        if declared.sizes.is_none() && element_bytes != layout.item_bytes() as u64 {
            refuse!("`{name}` is {layout}, so a map of {element} on it needs a `size`");
        }
        let sizes = declared.sizes.unwrap_or_else(|| layout.shape.iter().rev().copied().collect());
        let (rank, mut packed) = (sizes.len(), element_bytes);
        let strides = declared.strides.unwrap_or_else(|| {
            let stride = |&size: &u64| {
                packed = packed.saturating_mul(size);
                packed
            };
            sizes[..rank.saturating_sub(1)].iter().map(stride).collect()
        });
        let element_strides = declared.element_strides.unwrap_or_else(|| vec![1; rank]);
        let lists = [
            ("box", box_sizes.len(), 0),
            ("element_strides", element_strides.len(), 0),
            ("strides", strides.len(), 1),
        ];
        if let Some((list, length, spared)) =
            lists.into_iter().find(|(_, length, spared)| length + spared != rank)
        {
            let wanted = rank.saturating_sub(spared);
            refuse!(
                "the tensor has {rank} dimensions, so `{list}` must list {wanted}, and it lists {length}"
            );
        }
        let dimension = |k: usize| TensorDimension {
            size: sizes[k],
            stride: k.checked_sub(1).map_or(element_bytes, |k| strides[k]),
            box_size: box_sizes[k],
            element_stride: element_strides[k],
        };
        let dimensions = (0..rank).map(dimension).collect();
        let map = TensorMap {
            address: offset,
            element,
            dimensions,
            interleave: 0,
            swizzle,
            l2_promotion,
            fills_nan,
        };
        map.check().map_err(|problem| Error::new(format!("malformed tensor map: {problem}")))?;
        let last: u128 =
            map.dimensions.iter().map(|one| u128::from(one.size - 1) * u128::from(one.stride)).sum();
        let (end, room) = (u128::from(offset) + last + u128::from(element_bytes), layout.bytes());
        if end > room.into() {
            refuse!("the tensor ends {end} bytes into `{name}`, which has only {room}");
        }
        Ok(Self { buffer: id, map })
    }

    /// The map, given the address of each of the job's buffers.
    pub fn at(&self, addresses: &[u64]) -> TensorMap {
        TensorMap { address: addresses[self.buffer.0] + self.map.address, ..self.map.clone() }
    }

    /// Bytes that differ between any two maps. Stored records hold their checksum.
    pub(crate) fn fingerprint(&self) -> Vec<u8> {
        [&self.map.encode_declared()[..], &(self.buffer.0 as u64).to_le_bytes()].concat()
    }
}
