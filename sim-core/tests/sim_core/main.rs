//! The engines and each unit of the timing model, driven by small kernels in the machine ISA.

mod configs;
mod engines;
mod memory;
mod policies;
mod rig;
mod sm;
mod stops;
mod stretches;
