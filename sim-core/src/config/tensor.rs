//! What a matrix instruction costs on a config's tensor cores.

use isa::matrix::{Element, MatrixOp, Product};
use isa::{Instruction, Kernel, Op};

use super::{Config, SmConfig, TensorConfig};

/// The bits of k that a product's latency counts as one step.
const STEP_BITS: u32 = 128;

#[doc(hidden)]
impl TensorConfig {
    /// The setting that gives the rate of a product's types, and its value.
    fn setting(&self, product: Product) -> (&'static str, u32) {
        match (product.a, product.sum) {
            (Element::F16, Element::F16) => ("f16_sums", self.f16_sums),
            (Element::F16, _) => ("f16", self.f16),
            (Element::Bf16, _) => ("bf16", self.bf16),
            (Element::Tf32, _) => ("tf32", self.tf32),
            (Element::E4m3 | Element::E5m2, _) => ("fp8", self.fp8),
            (Element::B1, _) => ("b1", self.b1),
            (Element::F64, _) => ("f64", self.f64),
            _ => ("int8", self.int8),
        }
    }

    /// The multiply-adds of a product's types that a sub-core does in a cycle.
    pub fn rate(&self, product: Product) -> u32 {
        self.setting(product).1
    }

    /// The cycles for which one warp's product keeps the multipliers busy.
    pub fn busy_cycles(&self, product: Product) -> u32 {
        let m = product.m.max(self.least_rows as u16);
        Product { m, ..product }.multiply_adds().div_ceil(self.rate(product).max(1))
    }

    /// Why it cannot run an instruction.
    fn lack(&self, op: MatrixOp) -> Option<String> {
        let rates = [self.f16, self.f16_sums, self.bf16, self.tf32, self.fp8, self.int8, self.b1, self.f64];
        match op.product().map(|product| (product.a, self.setting(product))) {
            _ if rates == [0; 8] => Some("has no tensor cores (every rate in `sm.tensor` is 0)".into()),
            _ if op.is_for_group() && !self.warp_groups => Some(
                "has no products of warp groups, which only Hopper has (`sm.tensor.warp_groups` is false)"
                    .into(),
            ),
            Some((ty, (setting, 0))) => {
                Some(format!("has no tensor cores for `.{ty}` (`sm.tensor.{setting}` is 0)"))
            }
            _ => None,
        }
    }
}

impl SmConfig {
    /// Cycles from one warp's product until its sub-core can issue another.
    pub(crate) fn product_interval(&self, product: Product) -> u32 {
        let gap = if product.a == Element::F64 { 0 } else { self.tensor.gap_cycles };
        self.pipes.tensor.interval.max(self.tensor.busy_cycles(product) + gap)
    }

    /// Cycles from a warp group's product until the warp can issue another. ptxas spaces them by a share of their time.
    pub(crate) fn group_product_interval(&self, product: Product) -> u32 {
        let (share, least) = (
            self.tensor.busy_cycles(product) / self.tensor.group_dispatch_cycles,
            self.pipes.tensor.interval,
        );
        share.saturating_sub(least).max(least)
    }

    /// Cycles from one warp's product until its result can be read.
    pub(crate) fn product_latency(&self, product: Product) -> u32 {
        if product.a == Element::F64 {
            return product.multiply_adds().div_ceil(self.tensor.f64.max(1)) + self.tensor.f64_drain_cycles;
        }
        let steps = product.depth_bits() / STEP_BITS;
        (self.pipes.tensor.latency + steps * self.tensor.step_cycles).max(self.product_interval(product))
    }
}

impl Config {
    /// Refuses a kernel that has a matrix instruction which this GPU lacks. A product is named before any other.
    pub(crate) fn check_tensor_cores(&self, kernel: &Kernel) -> Result<(), String> {
        let lacking = |(pc, instruction): (usize, &Instruction)| match instruction.op {
            Op::Matrix(op) => Some((op, pc, self.sm.tensor.lack(op)?)),
            _ => None,
        };
        let first =
            kernel.code.iter().enumerate().filter_map(lacking).min_by_key(|(op, ..)| op.product().is_none());
        let Some((op, pc, lack)) = first else { return Ok(()) };
        let line = kernel.origins.get(pc).map_or(0, |origin| origin.line);
        Err(format!("`{}` uses `{op}` at line {line}, but {} {lack}", kernel.signature.name, self.name))
    }
}
