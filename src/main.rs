//! The `warpsim` command.

/// A simulated GPU is tens of megabytes that the host goes through again and again. This allocator asks Linux for huge
/// pages, which spares most of the misses in address translation.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    warpsim::cli::main()
}
