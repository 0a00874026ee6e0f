//! Tests of the assembler through its public interface. Many run the result and compare it with a real GPU's.

mod cuda;
mod forms;
mod harness;
mod language;
mod suite;
