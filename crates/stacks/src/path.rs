//! The name of a recorded stack.

/// A path from the root of the depot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub(crate) u32);

impl Path {
    pub const ROOT: Self = Self(0);
    /// As many as a block's record has for a stack.
    pub const BITS: u32 = 24;

    pub fn bits(self) -> u64 {
        self.0.into()
    }

    /// Undoes [`Path::bits`]. None if a higher bit is set.
    #[inline(always)]
    pub fn from_bits(bits: u64) -> Option<Self> {
        (bits >> Self::BITS == 0).then_some(Self(bits as u32))
    }

    /// Never zero, which the heap keeps for itself.
    #[inline(always)]
    pub fn id(self) -> u32 {
        self.0 + 1
    }

    /// For an id that [`Path::id`] gave.
    pub fn from_id(id: u32) -> Self {
        Self(id.saturating_sub(1))
    }
}
