//! The kernel against the hardware's limits: the roofline, and occupancy.

use isa::compute::Opcode;
use isa::{Op, Pipe, WARP_SIZE};
use maud::{Markup, PreEscaped, html};
use sim_core::{BlockDemand, Occupancy, Profile};

use super::Subject;
use super::glossary::prose;
use crate::bound::running_cycles;
use crate::chart::{Axis, BarChart, Chart, short};
use crate::words::{counted, percent};
use crate::{SECTOR_BYTES, ratio};

/// The arithmetic that a roofline counts.
struct Work {
    /// What one operation is called.
    unit: &'static str,
    operations: u64,
    /// The most that a sub-core does in a cycle.
    peak: f64,
}

impl Work {
    /// The floating-point work of the precision that has most. Without any, every lane's instruction counts.
    fn of(profile: &Profile) -> Self {
        let precisions = [
            ("FP32 operation", Pipe::Fp32, 1, [Opcode::AddF32, Opcode::MulF32, Opcode::FmaF32]),
            ("FP64 operation", Pipe::Fp64, 1, [Opcode::AddF64, Opcode::MulF64, Opcode::FmaF64]),
            ("FP16 operation", Pipe::Fp16, 2, [Opcode::AddHalf, Opcode::MulHalf, Opcode::FmaHalf]),
        ];
        let lanes = |opcode: Opcode| -> u64 {
            let code = profile.kernel().code.iter().zip(&profile.instructions);
            code.filter(
                |(instruction, _)| matches!(instruction.op, Op::Compute(compute) if compute.opcode == opcode),
            )
            .map(|(_, counters)| counters.enabled_lanes)
            .sum()
        };
        let floating = precisions.map(|(unit, pipe, packed, [add, multiply, fused])| Self {
            unit,
            operations: packed * (lanes(add) + lanes(multiply) + 2 * lanes(fused)),
            peak: ratio(packed * 2 * WARP_SIZE as u64, profile.config.sm.pipes.of(pipe).interval.into()),
        });
        let any = Self {
            unit: "thread instruction",
            operations: profile.total().active_lanes,
            peak: WARP_SIZE as f64,
        };
        floating
            .into_iter()
            .chain([Self::of_tensor_cores(profile)])
            .filter(|work| work.operations > 0)
            .max_by_key(|work| work.operations)
            .unwrap_or(any)
    }

    /// With products of several types, the peak is that of their mix.
    fn of_tensor_cores(profile: &Profile) -> Self {
        let (mut operations, mut cycles) = (0, 0.0);
        for (product, count) in profile.tensor_work() {
            let multiply_adds = count * u64::from(product.multiply_adds());
            operations += 2 * multiply_adds;
            cycles += ratio(multiply_adds, profile.config.sm.tensor.rate(product).into());
        }
        Self { unit: "tensor operation", operations, peak: operations as f64 / cycles }
    }
}

pub(super) fn roofline(subject: &Subject<'_>) -> Option<Markup> {
    let (config, timing) = (&subject.profile.config, subject.profile.timing.as_ref()?);
    let (Work { unit, operations, peak }, l2) = (Work::of(subject.profile), &timing.l2);
    let per_second = |amount: f64, cycles: u64| amount / config.microseconds(cycles as f64) * 1e6;
    let peak = per_second(peak * f64::from(config.sm_count) * f64::from(config.sm.sub_cores), 1);
    let rate = per_second(operations as f64, running_cycles(timing));
    let levels = [
        ("DRAM", timing.dram.read_bytes + timing.dram.write_bytes, config.dram.peak_bytes_per_second()),
        (
            "L2",
            SECTOR_BYTES * (l2.read_sectors + l2.write_sectors + l2.atomic_sectors),
            f64::from(config.l2.slices) * config.l2.read_bytes_per_cycle * config.l2.clock_mhz * 1e6,
        ),
    ];
    let levels = levels.map(|(name, bytes, bandwidth)| (name, operations as f64 / bytes as f64, bandwidth));
    let intensities = levels.iter().flat_map(|&(_, intensity, bandwidth)| [intensity, peak / bandwidth]);
    let intensities = intensities.filter(|intensity| intensity.is_normal());
    let left = 10f64.powf((intensities.clone().reduce(f64::min)? / 2.0).log10().floor());
    let right = 10f64.powf((intensities.reduce(f64::max)? * 2.0).log10().ceil());

    let mut chart =
        Chart::new("Roofline", Axis::log(format!("{unit}s a byte")), Axis::log(format!("{unit}s a second")));
    for (name, intensity, bandwidth) in levels {
        let roof = [(left, left * bandwidth), (peak / bandwidth, peak), (right, peak)];
        chart = chart.guide(format!("{name} roof"), roof);
        if intensity.is_finite() {
            chart = chart.scatter(format!("this kernel, by {name} bytes"), [(intensity, rate)]);
        }
    }
    let (_, intensity, bandwidth) = levels[0];
    let roof = peak.min(intensity * bandwidth);
    Some(html! {
        p { (prose(
            "The [roofline] is the most that this GPU can do at each [arithmetic intensity]. Under its slope, moving \
             fewer bytes raises the limit. Under its flat part, only less arithmetic helps. A kernel far below it \
             is held back by something else, such as [latency]."
        )) }
        p {
            "Without the launch cost, the kernel does " (short(rate)) " " (unit) "s a second: "
            b { (percent(rate / roof)) " of the " @if roof < peak { "DRAM" } @else { "compute" } " roof" }
            @if intensity.is_finite() { " at " (short(intensity)) " for each byte of DRAM traffic" } "."
        }
        div.charts { (PreEscaped(chart.svg())) }
    })
}

pub(super) fn occupancy(subject: &Subject<'_>) -> Markup {
    let Profile { config, demand, occupancy, .. } = subject.profile;
    let resources = occupancy.limits.iter().map(|(limiter, _)| limiter.to_string());
    let limits =
        BarChart::new("The blocks that each resource allows", Axis::linear("blocks an SM"), resources)
            .series("blocks", occupancy.limits.iter().map(|&(_, blocks)| blocks.into()));
    let curve = |title: &str, label: &str, most: u32, step: u32, field: fn(&mut BlockDemand) -> &mut u32| {
        let point = |value: u32| {
            let mut changed = *demand;
            *field(&mut changed) = value;
            (f64::from(value), f64::from(Occupancy::of(config, changed).warps_per_sm()))
        };
        let step = step.max(most / 256);
        Chart::new(
            title,
            Axis::linear(label),
            Axis::linear("warps an SM").including(config.sm.max_warps.into()),
        )
        .guide("all else equal", (step..=most).step_by(step as usize).map(point))
        .scatter("this launch", [point(*field(&mut demand.clone()))])
    };
    let (threads, registers) = (config.launch.max_threads_per_block, config.sm.register_file.max_per_thread);
    let shared_bytes = config.sm.shared_memory.bytes_per_block();
    let curves = [
        curve("With another block size", "threads a block", threads, 32, |demand| &mut demand.threads),
        curve("With other registers", "registers a thread", registers, 1, |demand| {
            &mut demand.registers_per_thread
        }),
        curve("With other shared memory", "bytes a block", shared_bytes, 128, |demand| {
            &mut demand.shared_bytes
        }),
    ];
    html! {
        p {
            (prose("[Occupancy] is set by the resource that runs out first, the [limiter]. "))
            b {
                "An SM holds " (counted(occupancy.blocks_per_sm.into(), "block")) ", or " (occupancy.warps_per_sm())
                " of " (config.sm.max_warps) " warps, limited by " (occupancy.limiter) "."
            }
            (prose(" More [warps] help only while there is [latency] left to hide."))
        }
        div.charts { (PreEscaped(limits.svg())) @for chart in curves { (PreEscaped(chart.svg())) } }
    }
}
