//! The front of the load-store unit: where a warp's access takes its passes of the data banks and, if it is global
//! or local, joins the queue for L1.
//!
//! `bank_conflicts` counts those passes, and `data_banks` finds their time. `ordering` wakes whoever waits for an
//! access to end.

pub(super) mod bank_conflicts;
pub(super) mod data_banks;
pub(super) mod ordering;

use isa::{AtomicOp, LaneMask, Pc, Space, WARP_SIZE, Width};

use self::bank_conflicts::{Passes, Sharing, passes};
use super::plan::{Plan, Unit};
use super::sub_core::scoreboard::Readiness;
use super::{Context, Kernel, SlotId, Sm};
use crate::device_memory::address::{LINE_BYTES, SECTOR_BYTES};
use crate::execute::decode::MemoryOp;
use crate::execute::warp::access::{Charge, Footprint, LineAccess};
use crate::execute::warp::private::stack_row;
use crate::execute::warp::texture::QUADS;
use crate::fault::LaneFault;
use crate::observe::counters::{Tally, Traffic};
use crate::{AccessKind, Interests, Line, MemorySpace, Sectors};

/// The lines set aside for the local memory of all warps. A stack too large for its share overlaps the next.
const LOCAL_LINES: u64 = (u32::MAX - Line::FIRST_LOCAL.0) as u64;

impl Sm {
    /// Issues a load, a store or an atomic in `lanes`, which are not empty.
    #[inline(always)]
    pub(super) fn issue_access<const WATCHED: bool>(
        &mut self,
        id: SlotId,
        (kernel, pc, plan): (&Kernel, Pc, &Plan),
        op: &MemoryOp,
        lanes: LaneMask,
        context: &mut Context<'_>,
    ) -> Result<(), LaneFault> {
        let (slot, now) = (&mut self.slots[id.index()], context.now);
        let block = &mut self.blocks[slot.block].block;
        slot.warp.access(
            op,
            lanes,
            (&kernel.grid, block, context.world.memory),
            &mut context.outbox.footprint,
        )?;
        if WATCHED && context.world.interests.contains(Interests::ACCESSES) {
            let tell = &mut |kind| slot.tell(&mut context.outbox.events, now, kind);
            slot.warp.announce_access((&kernel.grid, block, pc), op, &context.outbox.footprint, tell);
        }
        let mut wavefronts = self.count_traffic(id, (kernel, pc), op, context);
        if !context.outbox.footprint.remote.is_empty() {
            wavefronts += self.send_remote(id, (kernel, pc, plan), context);
        }
        let start = self.data_banks.book(wavefronts, now);
        let goes_to_l1 = !context.outbox.footprint.lines.is_empty();
        if goes_to_l1 {
            self.enqueue_for_l1(id, (kernel, pc), Some(op), (start, wavefronts), context);
        }

        let mut pipeline = self.pipeline_if::<WATCHED>(id, context);
        match plan.unit {
            _ if goes_to_l1 => pipeline.core.enqueue_global(plan, now),
            Unit::Shared => pipeline.core.enqueue_shared(plan, start, now),
            _ => pipeline.core.occupy(plan, now),
        }
        pipeline.hold_operands(plan, start);
        let end = start + ((wavefronts - 1) * kernel.grid.config.sm.load_store.pass_latency_cycles).into();
        if !goes_to_l1 && op.destination.is_some() {
            let words = op.tiles.map_or(op.width.words(), |tiles| tiles.count);
            let writing =
                u32::from(words).max(wavefronts) * kernel.grid.config.sm.load_store.write_back_cycles;
            let ready = pipeline.core.write_back(end + plan.latency(), writing.into());
            pipeline.slot.scoreboard.hold(plan.dependences.write, Readiness::short(ready));
        }
        pipeline.slot.warp.paths.advance();
        pipeline.go_on(plan);
        Ok(())
    }

    /// Counts an access in each space that it reaches, and gives its wavefronts.
    #[inline(always)]
    pub(super) fn count_traffic(
        &self,
        id: SlotId,
        (kernel, pc): (&Kernel, Pc),
        op: &MemoryOp,
        context: &mut Context<'_>,
    ) -> u32 {
        let (config, outbox) = (&kernel.grid.config.sm, &mut *context.outbox);
        let (footprint, ledger) =
            (&mut outbox.footprint, &mut outbox.ledgers[self.slots[id.index()].stream.index()]);
        let sharing = match (op.kind, op.atomic) {
            (AccessKind::Load, _) => Sharing::Broadcast,
            (_, Some(atomic)) if atomic.op != AtomicOp::Count => Sharing::Serial,
            _ => Sharing::Merged,
        };
        let mut total = 0;
        for (space, lanes) in footprint.spaces() {
            if lanes.is_empty() {
                continue;
            }
            let mut first_line = 0;
            let Passes { mut taken, mut ideal } = match space {
                // Each lane's stack lies in a bank of its own.
                MemorySpace::Local => {
                    first_line = footprint.lines.len();
                    self.list_local_lines(id, kernel, op, footprint);
                    Passes { taken: op.width.words().into(), ideal: op.width.words().into() }
                }
                _ => passes(
                    &mut outbox.banks,
                    config.shared_memory.banks,
                    &footprint.low,
                    lanes,
                    op.width,
                    // Only a load that names shared memory merges its groups.
                    if op.space != Space::Shared && sharing == Sharing::Broadcast {
                        Sharing::Merged
                    } else {
                        sharing
                    },
                ),
            };
            let mut traffic = Traffic { requests: 1, ..Traffic::default() };
            if space == MemorySpace::Shared {
                let each = if op.kind == AccessKind::Atomic { config.load_store.atomic_passes } else { 1 };
                let is_spared = kernel.grid.config.ideal.conflict_free_banks && sharing != Sharing::Serial;
                (taken, ideal) = (if is_spared { ideal } else { taken } * each, ideal * each);
            } else {
                let lines = &mut footprint.lines[first_line..];
                traffic.sectors = lines.iter().map(|line| u64::from(line.sectors.count())).sum();
                traffic.ideal_sectors =
                    traffic.sectors.min((lanes.count() * op.width.bytes()).div_ceil(SECTOR_BYTES).into());
                if op.texture.is_some() {
                    let tags = (lines.len() as u32).div_ceil(config.l1.tags_per_cycle);
                    taken = tags.max(
                        (footprint.texture_steps * config.pipes.texture.interval).div_ceil(QUADS as u32),
                    );
                    (ideal, traffic.ideal_sectors) = (taken, traffic.sectors);
                } else if kernel.grid.config.ideal.coalesced_accesses
                    && space == MemorySpace::Global
                    && op.atomic.is_none()
                {
                    pack(footprint, op.width, &mut traffic);
                    taken = ideal;
                } else if lines.len() as u32 > taken {
                    taken = taken.max(tag_passes(lines, config.l1.tags_per_cycle));
                }
            }
            (traffic.wavefronts, traffic.ideal_wavefronts) = (taken.into(), ideal.into());
            ledger.instructions[pc.index()].traffic.add(&traffic);
            ledger.sm.traffic_mut(space, op.kind).add(&traffic);
            total += taken;
        }
        total
    }

    /// Local memory is interleaved, so that a line holds the same word of every lane's stack.
    fn list_local_lines(&self, id: SlotId, kernel: &Kernel, op: &MemoryOp, footprint: &mut Footprint) {
        let warp = u64::from(self.id) * u64::from(kernel.grid.config.sm.max_warps) + u64::from(id.number);
        let (base, mut left) = (warp * u64::from(kernel.grid.stack_bytes / 4), footprint.local);
        while !left.is_empty() {
            let word = footprint.low.0[left.first()] / 4;
            let lanes = left & LaneMask::from_fn(|lane| footprint.low.0[lane] / 4 == word);
            let sectors = (0..4).fold(0, |set, sector| {
                set | u8::from(lanes.0 >> (WARP_SIZE / 4 * sector) & 0xff != 0) << sector
            });
            footprint.lines.extend((word..word + u32::from(op.width.words())).map(|word| {
                let line = Line::FIRST_LOCAL.0 + ((base + stack_row(4 * word) as u64) % LOCAL_LINES) as u32;
                LineAccess { line: Line(line), lanes, sectors: Sectors(sectors), charge: Charge::Own }
            }));
            left &= !lanes;
        }
    }
}

/// The most lines in one bank of the tags. The bank is a fold of the line's number, so that regular strides spread evenly.
#[inline(always)]
fn tag_passes(lines: &[LineAccess], banks: u32) -> u32 {
    let (mut counts, mut most) = ([0u8; 128], 0);
    for access in lines {
        let folded = [16, 8, 4, 2].into_iter().fold(access.line.0, |number, shift| number ^ number >> shift);
        let bank = if banks.is_power_of_two() { folded & (banks - 1) } else { access.line.0 % banks };
        counts[bank as usize % 128] += 1;
        most = most.max(counts[bank as usize % 128]);
    }
    most.into()
}

/// Makes an access cost what it would if each field of a structure, or each column of a matrix, were an array of its
/// own. Its data still goes to the real lines, at no cost, and lines of that array are paid for with no lanes.
#[cold]
fn pack(footprint: &mut Footprint, width: Width, traffic: &mut Traffic) {
    /// Far enough for most arrays not to overlap, and odd, so that they start in different sets.
    const ARRAY_LINES: u32 = 100_003;
    let (lines, paid) = (&mut footprint.lines, traffic.ideal_sectors.div_ceil(4) as u32);
    if traffic.sectors == traffic.ideal_sectors && lines.len() as u32 <= paid {
        return;
    }
    traffic.sectors = traffic.ideal_sectors;
    let field = footprint.offsets.0[lines[0].lanes.first()] % LINE_BYTES as u32 / width.bytes();
    let first = lines[0].line.0 / (lines.len() as u32 / paid).max(1) + field * ARRAY_LINES;
    lines.iter_mut().for_each(|line| line.charge = Charge::Free);
    lines.extend((first..first + paid).map(|line| LineAccess {
        line: Line(line % Line::FIRST_LOCAL.0),
        lanes: LaneMask::NONE,
        sectors: Sectors::ALL,
        charge: Charge::WholeLine,
    }));
}
