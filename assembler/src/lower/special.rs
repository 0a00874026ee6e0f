//! PTX's special registers: some are the hardware's, and the sizes are in the launch's constant bank.

use isa::compute::Comparison;
use isa::{Op, SpecialRegister as Special, abi};

use super::function::Lowering;
use super::value::{Value, immediate};
use crate::diagnostic::{Error, Result};
use crate::ptx::Type;
use crate::ptx::ast::{Operand, OperandKind};

#[derive(Clone, Copy)]
enum Home {
    Hardware(Special),
    /// One word of a hardware register.
    HardwareWord(Special, usize),
    /// So many words at this offset of the launch bank.
    Launch(u32, usize),
    /// A predicate, as a word of the launch bank.
    LaunchFlag(u32),
    Fixed(u32),
    /// With `.x`, `.y` and `.z`.
    Axes(&'static [Home; 3]),
}

use Home::{Axes, Fixed, Hardware, HardwareWord, Launch, LaunchFlag};

const THREAD: Home =
    Axes(&[Hardware(Special::ThreadX), Hardware(Special::ThreadY), Hardware(Special::ThreadZ)]);
const BLOCK: Home = Axes(&[Hardware(Special::BlockX), Hardware(Special::BlockY), Hardware(Special::BlockZ)]);
const CLUSTER: Home =
    Axes(&[Hardware(Special::ClusterX), Hardware(Special::ClusterY), Hardware(Special::ClusterZ)]);
const CLUSTER_BLOCK: Home = Axes(&[
    Hardware(Special::ClusterBlockX),
    Hardware(Special::ClusterBlockY),
    Hardware(Special::ClusterBlockZ),
]);
const BLOCK_SIZE: Home = Axes(&sizes(abi::BLOCK_SIZE));
const GRID_SIZE: Home = Axes(&sizes(abi::GRID_SIZE));

const fn sizes(offset: u32) -> [Home; 3] {
    [Launch(offset, 1), Launch(offset + 4, 1), Launch(offset + 8, 1)]
}

const REGISTERS: &[(&str, Home)] = &[
    ("%tid", THREAD),
    ("%ntid", BLOCK_SIZE),
    ("%ctaid", BLOCK),
    ("%nctaid", GRID_SIZE),
    ("%laneid", Hardware(Special::Laneid)),
    ("%warpid", Hardware(Special::Warpid)),
    ("%nwarpid", Hardware(Special::Nwarpid)),
    ("%smid", Hardware(Special::Smid)),
    ("%nsmid", Launch(abi::SM_COUNT, 1)),
    ("%gridid", Launch(abi::GRID_ID, 2)),
    ("%lanemask_eq", Hardware(Special::LanemaskEq)),
    ("%lanemask_lt", Hardware(Special::LanemaskLt)),
    ("%lanemask_le", Hardware(Special::LanemaskLe)),
    ("%lanemask_gt", Hardware(Special::LanemaskGt)),
    ("%lanemask_ge", Hardware(Special::LanemaskGe)),
    ("%clock", Hardware(Special::Clock)),
    ("%clock_hi", HardwareWord(Special::Clock64, 1)),
    ("%clock64", Hardware(Special::Clock64)),
    ("%globaltimer", Hardware(Special::Globaltimer)),
    ("%globaltimer_lo", HardwareWord(Special::Globaltimer, 0)),
    ("%globaltimer_hi", HardwareWord(Special::Globaltimer, 1)),
    ("%total_smem_size", Hardware(Special::TotalSmemSize)),
    ("%dynamic_smem_size", Launch(abi::DYNAMIC_SHARED_BYTES, 1)),
    ("%clusterid", CLUSTER),
    ("%nclusterid", Axes(&sizes(abi::GRID_CLUSTERS))),
    ("%cluster_ctaid", CLUSTER_BLOCK),
    ("%cluster_nctaid", Axes(&sizes(abi::CLUSTER_SIZE))),
    ("%cluster_ctarank", Hardware(Special::ClusterCtarank)),
    ("%cluster_nctarank", Launch(abi::CLUSTER_BLOCKS, 1)),
    ("%is_explicit_cluster", LaunchFlag(abi::IS_EXPLICIT_CLUSTER)),
];

/// How the names of the manual's other special registers start.
const NOT_IMPLEMENTED: [&str; 4] = ["%pm", "%reserved_smem_offset", "%aggr_smem_size", "%current_graph_exec"];

fn home(name: &str) -> Option<Home> {
    match name.strip_prefix("%envreg").and_then(|number| number.parse::<u32>().ok()) {
        Some(number @ 0..32) => Some(Launch(abi::ENVIRONMENT + 4 * number, 1)),
        _ => REGISTERS.iter().find(|(known, _)| *known == name).map(|&(_, home)| home),
    }
}

pub(super) fn names<'s>() -> impl Iterator<Item = &'s str> {
    REGISTERS.iter().map(|&(name, _)| name)
}

impl<'s> Lowering<'_, 's> {
    /// Reads `operand` if it is a special register.
    pub(super) fn special_register(&mut self, operand: &Operand<'s>) -> Result<Option<Value>> {
        let (name, axis) = match operand.kind {
            OperandKind::Name(name) => (name, None),
            OperandKind::Component(name, axis) => (name, Some(axis)),
            _ => return Ok(None),
        };
        if self.find(name).is_some() {
            return Ok(None);
        }
        if NOT_IMPLEMENTED.iter().any(|start| name.starts_with(start)) {
            return Err(Error::new(
                operand.span,
                format!("the special register `{name}` is not implemented"),
            ));
        }
        let Some(home) = home(name) else { return Ok(None) };
        let home = match (home, axis) {
            (Axes(axes), Some("x")) => axes[0],
            (Axes(axes), Some("y")) => axes[1],
            (Axes(axes), Some("z")) => axes[2],
            (Axes(_), Some("w")) => Fixed(0),
            (Axes(_), _) | (_, None) => home,
            (_, Some(_)) => return Err(self.expected(operand, &format!("`{name}` alone"))),
        };
        let mut read = |register| self.emit::<1>(Op::ReadSpecial(register), &[]).0[0];
        Ok(Some(match home {
            Hardware(register) => read(register),
            HardwareWord(register, index) => read(register).word(index),
            Launch(offset, words) => Value::constant(abi::LAUNCH_BANK, offset, words),
            LaunchFlag(offset) => self.compare(
                Value::constant(abi::LAUNCH_BANK, offset, 1),
                Comparison::Ne,
                immediate(0),
                Type::U32,
            ),
            Fixed(number) => immediate(number),
            Axes(_) => return Err(self.expected(operand, &format!("`{name}.x`, `{name}.y` or `{name}.z`"))),
        }))
    }
}
