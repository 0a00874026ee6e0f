//! Dependence counters: how a warp knows that a result of variable latency has come.

/// The counters that one instruction raises and waits for, as the card's compiler assigned them.
///
/// They only add waits. An instruction waits for its operands whatever its counters say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CounterUse {
    /// Raised until its results are written.
    pub write: Option<u8>,
    /// Raised until its operands have been read.
    pub read: Option<u8>,
    /// It issues only once every counter whose bit is set here is back at zero.
    pub waits: u8,
}

impl CounterUse {
    /// The counters that a warp has on the card.
    pub const COUNTERS: u8 = 6;

    /// Whether it names only counters that exist.
    pub(crate) fn is_valid(&self) -> bool {
        self.waits >> Self::COUNTERS == 0 && self.write.max(self.read) < Some(Self::COUNTERS)
    }
}
