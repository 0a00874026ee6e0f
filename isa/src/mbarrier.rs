//! The 64 bits of an mbarrier.
//!
//! PTX calls them opaque, but ptxas builds them and takes them apart with plain arithmetic, so they are laid out as on
//! the card. All three counts are kept negated, and count up to zero. Of the state that an arrival returns, the card
//! defines only the upper word.

/// An mbarrier's state. A phase ends when no arrival is pending and no transaction is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mbarrier {
    /// The parity of the phase that is under way.
    pub is_odd: bool,
    /// The arrivals that each phase needs.
    pub expected: u32,
    /// Those that this phase still does.
    pub pending: u32,
    /// The transactions, which for copies are bytes, that have been expected and not completed. They may complete first.
    pub transactions: i32,
}

impl Mbarrier {
    /// The greatest of any count.
    pub const MOST: u32 = (1 << 20) - 1;
    /// The first bit of the expected arrivals.
    pub const EXPECTED_AT: u32 = 1;
    /// The first bit of the pending arrivals.
    pub const PENDING_AT: u32 = 43;
    const TRANSACTIONS_AT: u32 = 21;
    const TRANSACTION_BITS: u32 = 21;

    /// The state that these bits hold.
    pub fn from_bits(bits: u64) -> Self {
        let count = |at: u32| ((bits >> at) as u32).wrapping_neg() & Self::MOST;
        let spare = 32 - Self::TRANSACTION_BITS;
        Self {
            is_odd: bits >> 63 != 0,
            expected: count(Self::EXPECTED_AT),
            pending: count(Self::PENDING_AT),
            transactions: -(((bits >> Self::TRANSACTIONS_AT) as i32) << spare >> spare),
        }
    }

    /// The bits that hold it.
    pub fn to_bits(self) -> u64 {
        let count = |count: u32, at: u32| u64::from(count.wrapping_neg() & Self::MOST) << at;
        let transactions = self.transactions.wrapping_neg() as u64 & ((1 << Self::TRANSACTION_BITS) - 1);
        u64::from(self.is_odd) << 63
            | count(self.pending, Self::PENDING_AT)
            | transactions << Self::TRANSACTIONS_AT
            | count(self.expected, Self::EXPECTED_AT)
    }

    /// The state after so many arrivals and more transactions, or why there is none.
    pub fn after(self, arrivals: u32, drops: bool, transactions: i64) -> Result<Self, String> {
        let Self { is_odd, expected, pending, .. } = self;
        let transactions = i64::from(self.transactions) + transactions;
        if expected == 0 && pending == 0 && self.transactions == 0 {
            return Err(
                "expects no arrivals: it was never initialised, or is invalid, or all have dropped out"
                    .into(),
            );
        } else if arrivals > pending {
            return Err(format!(
                "gets too many arrivals: {arrivals} more, with {pending} of {expected} pending"
            ));
        } else if transactions.unsigned_abs() > Self::MOST.into() {
            return Err(format!("would count {transactions} transactions, and the limit is {}", Self::MOST));
        }
        let expected = expected.saturating_sub(if drops { arrivals } else { 0 });
        Ok(match (pending - arrivals, transactions as i32) {
            (0, 0) => Self { is_odd: !is_odd, expected, pending: expected, transactions: 0 },
            (pending, transactions) => Self { is_odd, expected, pending, transactions },
        })
    }
}
