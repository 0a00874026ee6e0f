//! The `warpsim` command.

fn main() -> std::process::ExitCode {
    warpsim::cli::main()
}
