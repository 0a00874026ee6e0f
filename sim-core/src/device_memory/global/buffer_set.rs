//! Sets of buffers, in one word.

/// Some buffers, and perhaps others that hash alike.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct BufferSet(pub(super) u64);

impl BufferSet {
    pub(crate) const NONE: Self = Self(0);

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub(crate) fn is_one(self) -> bool {
        self.0.is_power_of_two()
    }

    #[inline(always)]
    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline(always)]
    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline(always)]
    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
