//! Tensor maps in workload files.

use isa::{TensorDimension, TensorElement, TensorMap};
use warpsim_job::{Argument, Session};

use crate::{Memory, assert_refused, workload};

pub(crate) const SAMPLE: &str = r#"(
    source: "k.ptx",
    parameters: {"n": 64},
    buffers: {"spare": "u8[1]", "a": "f16[3, 10, n]"},
    tensor_maps: {
        "whole": (buffer: "a", box: (64, 8, 1), swizzle: 128),
        "part": (buffer: "a", element: "bf16", offset: 32, size: "n / 2, 3", strides: [1280], box: (8, 2), fill: Nan),
    },
    launches: [(grid: 1, block: 1, args: ["whole", "&part"])],
)"#;

fn dimension(size: u64, stride: u64, box_size: u32) -> TensorDimension {
    TensorDimension { size, stride, box_size, element_stride: 1 }
}

#[test]
fn a_map_follows_its_buffer_unless_told_otherwise() {
    let (job, mut memory) = (workload(SAMPLE).unwrap(), Memory::default());
    let addresses = Session::upload(&job, &mut memory).unwrap().addresses().to_vec();
    let [Argument::TensorMap(whole), Argument::Buffer(part)] = &job.launches[0].arguments[..] else {
        panic!()
    };
    let (whole, part) =
        (whole.at(&addresses), TensorMap::decode(memory.buffers[part.0].as_array().unwrap()).unwrap());
    assert_eq!((whole.address, whole.element, whole.swizzle), (1 << 32, TensorElement::F16, 128));
    assert_eq!(whole.dimensions, [dimension(64, 2, 64), dimension(10, 128, 8), dimension(3, 1280, 1)]);
    assert_eq!((part.address, part.element, part.fills_nan), ((1 << 32) + 32, TensorElement::Bf16, true));
    assert_eq!(part.dimensions, [dimension(32, 2, 8), dimension(3, 1280, 2)]);
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (right, wrong, message) in [
        (
            "swizzle: 128",
            "swizzle: 64",
            "w.ron:6: `whole`: malformed tensor map: the box's innermost dimension has 128 bytes",
        ),
        ("swizzle: 128", "swizzle: 100", "must be 0, 32, 64 or 128"),
        ("(64, 8, 1)", "(64, 8)", "`box` must list 3, and it lists 2"),
        ("(64, 8, 1)", "(64, 300, 1)", "a size of 300 in dimension 1"),
        ("swizzle: 128", r#"element: "f32""#, "needs a `size`"),
        ("bf16", "bf17", "w.ron:7: `bf17` is not a type of a tensor map"),
        ("bf16", "u16", "fills with NaN, which u16 does not have"),
        ("offset: 32", "offset: 8", "not a multiple of 16 bytes"),
        ("[1280]", "[1288]", "a stride of 1288 bytes"),
        ("n / 2, 3", "n / 2, 4", "ends 3936 bytes into `a`, which has only 3840"),
        ("n / 2, 3", "n / 2, 0", "a size of 0"),
        (r#""part":"#, r#""a":"#, "`a` is declared twice"),
        ("&part", "&parts", "w.ron:9: `parts` is not a tensor map"),
    ] {
        assert_refused(workload(&SAMPLE.replace(right, wrong)), message);
    }
}
