//! When the functional engine asks whether a block spins, and whether the launch has hung.

use super::{Functional, Resident};
use crate::hang::Standstill;
use crate::{Fault, GlobalMemory};

impl Functional {
    /// Ends the turn of a block that can get nowhere by itself. One that can is asked ever more rarely.
    pub(super) fn spins(&self, resident: &mut Resident, memory: &GlobalMemory) -> bool {
        let executed = resident.executed.iter().sum();
        if resident.runnable == 0 || executed < resident.next_look {
            return false;
        }
        let spins =
            Standstill::prove(&self.warps_of(resident).collect::<Vec<_>>(), memory, executed).is_some();
        match spins {
            true => resident.quanta_left = 0,
            false => resident.next_look = 2 * executed,
        }
        spins
    }

    pub(super) fn look_for_hang(&mut self, spins: bool, memory: &GlobalMemory) -> Result<(), Box<Fault>> {
        let (turns, awaited) = self.spinning_turns;
        self.spinning_turns.0 = if spins { turns + 1 } else { 0 };
        if !spins || turns < awaited.max(self.resident.len()) || self.has_block_to_admit() {
            return Ok(());
        }
        self.spinning_turns.1 = 2 * turns;
        let proof = Standstill::prove(&self.warps().collect::<Vec<_>>(), memory, self.executed);
        proof.map_or(Ok(()), |proof| Err(proof.fault()))
    }
}
