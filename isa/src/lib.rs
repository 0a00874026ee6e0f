//! The machine instructions that warpsim runs.
