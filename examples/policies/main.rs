//! warpsim with two policies of its own, and otherwise the same command line:
//!
//! ```sh
//! cargo run --release --example policies -- run spmv-scalar --config classroom --set sm.scheduler=ccws
//! ```

mod bypass;
mod ccws;

use warpsim::policy::Policies;

fn main() -> std::process::ExitCode {
    let mut policies = Policies::default();
    ccws::register(&mut policies);
    bypass::register(&mut policies);
    warpsim::cli::main_with(policies)
}
