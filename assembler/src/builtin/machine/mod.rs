//! The passes that fit optimised code to the hardware: its datapaths, operand slots, latencies and pipes.

pub(super) mod balance;
pub(super) mod debugging;
pub(super) mod operands;
pub(super) mod rematerialise;
pub(super) mod schedule;
mod slots;
pub(super) mod uniform;
