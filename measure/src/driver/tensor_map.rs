//! Has the driver encode a tensor map, which may hold more than warpsim knows of.

use std::ffi::c_void;

use cudarc::driver::sys::{self, CUresult};
use isa::{TensorElement, TensorMap};

use super::{Context, checked};
use crate::{Error, Result};

#[repr(C, align(128))]
struct Encoded([u8; TensorMap::BYTES]);

/// `cuTensorMapEncodeTiled`, which drivers have only from CUDA 12.0 on.
type Encode = unsafe extern "C" fn(
    *mut Encoded,
    u32,
    u32,
    *mut c_void,
    *const u64,
    *const u64,
    *const u32,
    *const u32,
    u32,
    u32,
    u32,
    u32,
) -> CUresult;

/// The driver numbers each choice by its place in a list.
fn number<T: PartialEq>(choices: &[T], chosen: T) -> u32 {
    choices.iter().position(|choice| *choice == chosen).unwrap_or(0) as u32
}

impl Context {
    pub(crate) fn encode_map(&self, map: &TensorMap) -> Result<[u8; TensorMap::BYTES]> {
        // SAFETY: an open context has the library, and that is the function's type.
        let encode = unsafe { sys::culib().get::<Encode>(b"cuTensorMapEncodeTiled") }.map_err(|_| {
            Error::refused(
                "the NVIDIA driver is too old for tensor maps: update it to one for CUDA 12.0 or later",
            )
        })?;
        let dimensions = || map.dimensions.iter();
        let (sizes, strides): (Vec<_>, Vec<_>) = dimensions().map(|one| (one.size, one.stride)).unzip();
        let (boxes, steps): (Vec<_>, Vec<_>) =
            dimensions().map(|one| (one.box_size, one.element_stride)).unzip();
        let mut encoded = Encoded([0; _]);
        // SAFETY: each list has as many items as the rank says, the strides one fewer, and the tensor is not read.
        let outcome = unsafe {
            encode(
                &raw mut encoded,
                number(&TensorElement::OF_DRIVER, map.element),
                sizes.len() as u32,
                std::ptr::without_provenance_mut(map.address as usize),
                sizes.as_ptr(),
                strides.as_ptr().wrapping_add(1),
                boxes.as_ptr(),
                steps.as_ptr(),
                number(&TensorMap::INTERLEAVES, map.interleave),
                number(&TensorMap::SWIZZLES, map.swizzle),
                number(&TensorMap::L2_PROMOTIONS, map.l2_promotion),
                map.fills_nan.into(),
            )
        };
        checked(outcome).map(|()| encoded.0).map_err(|failure| {
            Error::refused(format_args!(
                "the driver would not encode a tensor map, which takes compute capability 9.0: {failure}"
            ))
        })
    }
}
