//! Tests of the assembler through its public interface. Many run the result and compare it with a real GPU's.

mod compiler;
mod cuda;
mod device;
mod diagnostics;
mod forms;
mod handwritten;
mod harness;
mod language;
mod ptxas;
mod robustness;
mod suite;
mod tensor;
