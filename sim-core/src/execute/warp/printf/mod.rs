//! The device's `printf` and `assert`.

mod format;

use isa::{LaneMask, Row, WARP_SIZE, Width};

use self::format::{Arguments, format};
use super::Warp;
use super::access::bad_address;
use super::control::Surroundings;
use crate::execute::decode::OtherOp;
use crate::fault::LaneFault;
use crate::{AccessKind, Address, FaultKind, MemorySpace};

/// A longer string is cut here, so that one without its terminator cannot fill the host's memory.
const MAX_STRING_BYTES: u64 = 1 << 16;

/// What one lane can read.
struct Reader<'a> {
    warp: &'a Warp,
    lane: usize,
    around: &'a Surroundings<'a>,
    /// The address of the next argument.
    next: u64,
    used: u32,
}

impl Reader<'_> {
    fn byte(&self, address: u64) -> Result<u8, LaneFault> {
        self.warp.peek(self.lane, address, self.around).ok_or_else(|| {
            let nearest = self.around.memory.nearest(Address(address)).cloned();
            bad_address(self.lane, MemorySpace::Global, (AccessKind::Load, Width::U8), address, nearest)
        })
    }

    fn text(&self, address: u64) -> Result<Vec<u8>, LaneFault> {
        let bytes = (0..MAX_STRING_BYTES).map(|k| self.byte(address.wrapping_add(k)));
        bytes.take_while(|byte| !matches!(byte, Ok(0))).collect()
    }

    fn pointer(&self, instruction: &OtherOp, position: usize) -> u64 {
        let rows = self.warp.operand(self.around.grid, instruction.sources[position].0);
        u64::from(rows[1].0[self.lane]) << 32 | u64::from(rows[0].0[self.lane])
    }
}

impl Arguments for Reader<'_> {
    type Error = LaneFault;

    fn next(&mut self, bytes: u64) -> Result<u64, LaneFault> {
        let start = self.next.wrapping_add(self.next.wrapping_neg() % bytes);
        (self.next, self.used) = (start.wrapping_add(bytes), self.used + 1);
        (0..bytes).rev().try_fold(0, |value, k| Ok(value << 8 | u64::from(self.byte(start.wrapping_add(k))?)))
    }

    fn string(&mut self, address: u64) -> Result<Vec<u8>, LaneFault> {
        self.text(address)
    }
}

impl Warp {
    #[cold]
    pub(super) fn printf(
        &mut self,
        instruction: &OtherOp,
        lanes: LaneMask,
        around: &mut Surroundings<'_>,
    ) -> Result<(), LaneFault> {
        let mut results = Row::default();
        for lane in lanes.lanes() {
            let mut reader = Reader { warp: self, lane, around, next: 0, used: 0 };
            reader.next = reader.pointer(instruction, 1);
            let text = match reader.pointer(instruction, 0) {
                0 => None,
                template => Some(format(&reader.text(template)?, &mut reader)?),
            };
            results.0[lane] = if text.is_some() { reader.used } else { u32::MAX };
            around.output.extend(text);
        }
        self.write(instruction.destinations[0], 0, &results, lanes);
        Ok(())
    }

    #[cold]
    pub(super) fn failed_assertion(
        &self,
        instruction: &OtherOp,
        lanes: LaneMask,
        around: &Surroundings<'_>,
    ) -> LaneFault {
        let (lane, first_thread) = (lanes.first(), usize::from(self.number) * WARP_SIZE);
        let threads =
            lanes.lanes().map(|lane| around.grid.launch.block.place((first_thread + lane) as u64)).collect();
        let reader = Reader { warp: self, lane, around, next: 0, used: 0 };
        let [condition, file, function] = [0, 1, 3].map(|position| {
            let text = reader.text(reader.pointer(instruction, position)).unwrap_or_default();
            String::from_utf8_lossy(&text).into_owned()
        });
        let line = self.word(instruction, 2, lane, around.grid);
        Box::new((lane, FaultKind::Assertion { condition, file, line, function, threads }))
    }
}
