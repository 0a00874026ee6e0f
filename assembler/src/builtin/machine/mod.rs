//! The passes that fit optimised code to the hardware: its datapaths, operand slots, latencies and pipes.

pub(super) mod balance;
pub(super) mod operands;
pub(super) mod schedule;
mod slots;
pub(super) mod uniform;
