//! Simulates a kernel on two GPUs. In a checkout: `cargo run --release --example simulate`.

use warpsim::{Dim3, Options, Plan, Simulation, load_config};

fn main() -> warpsim::Result<()> {
    let arguments = ["f32[100000]:random", "f32[100000]:random", "f32[100000]", "i32:100000"];
    let (grid, block) = (Dim3::linear(391), Dim3::linear(256));
    let plan = Plan::kernel("workloads/kernels/vector_add.ptx", "vector_add", grid, block, &arguments)?;
    for sms in [132, 8] {
        let mut config = load_config("h100")?;
        config.sm_count = sms;
        let report = Simulation::new(&plan, config, Options::default())?.run(&mut ())?;
        let launch = &report.kernels[0].longest;
        let dram_bytes = launch.metrics()["dram__bytes_read.sum"];
        println!("{sms} SMs: {} cycles, {dram_bytes} bytes from DRAM", report.cycles().unwrap_or(0));
    }
    Ok(())
}
