//! What warpsim runs: workloads, arguments, buffers and checks.
