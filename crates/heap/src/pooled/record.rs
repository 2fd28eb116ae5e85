//! What the pool knows of a slot's block, in one word. From the top: the marks and epoch of a live block or the stack of its
//! free, the stack of its allocation, whether it is live, its family, and its size if that is small.

use crate::block::{FAMILY_BITS, STACK_BITS};
use crate::classes::MAX_SMALL_SLOT;
use crate::{Birth, FAMILIES, Family, MAX_STACK, StackId};

const FAMILY_SHIFT: u32 = MAX_SMALL_SLOT.ilog2();
const LIVE: u64 = 1 << (FAMILY_SHIFT + FAMILY_BITS);
/// The last number, which is no family's.
const TRIMMED: u64 = (FAMILIES as u64 - 1) << FAMILY_SHIFT;
const BIRTH_SHIFT: u32 = FAMILY_SHIFT + FAMILY_BITS + 1;
const TOP_SHIFT: u32 = BIRTH_SHIFT + STACK_BITS;
const _: () = assert!(TOP_SHIFT + STACK_BITS == u64::BITS);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Record(pub u64);

impl Record {
    pub const UNUSED: Self = Self(0);

    #[inline(always)]
    pub fn live(birth: Birth) -> Self {
        let stacks = u64::from(birth.epoch) << TOP_SHIFT | u64::from(birth.stack) << BIRTH_SHIFT;
        Self(stacks | LIVE | u64::from(birth.family) << FAMILY_SHIFT)
    }

    /// For a record that has none yet. It is below [`MAX_SMALL_SLOT`].
    #[inline(always)]
    pub fn with_small_size(self, size: usize) -> Self {
        Self(self.0 | size as u64)
    }

    #[inline(always)]
    pub fn freed(self, stack: StackId) -> Self {
        Self(self.with_epoch(stack).0 & !LIVE)
    }

    /// For a freed block whose slot is zeros again. It loses only its family.
    pub fn trimmed(self) -> Self {
        Self(self.0 | TRIMMED)
    }

    /// Whether the slot holds nothing but zeros.
    #[inline(always)]
    pub fn is_blank(self) -> bool {
        self == Self::UNUSED || self.0 & TRIMMED == TRIMMED
    }

    #[inline(always)]
    pub fn with_epoch(self, epoch: u32) -> Self {
        Self((self.0 % (1 << TOP_SHIFT)) | (u64::from(epoch) << TOP_SHIFT))
    }

    #[inline(always)]
    pub fn is_live(self) -> bool {
        self.0 & LIVE != 0
    }

    #[inline(always)]
    pub fn is_live_in(self, family: Family) -> bool {
        (self.0 % (2 * LIVE)) >> FAMILY_SHIFT == LIVE >> FAMILY_SHIFT | u64::from(family)
    }

    #[inline(always)]
    pub fn small_size(self) -> usize {
        self.0 as usize % MAX_SMALL_SLOT
    }

    pub fn family(self) -> Family {
        ((self.0 % LIVE) >> FAMILY_SHIFT) as Family
    }

    pub fn alloc_stack(self) -> StackId {
        (self.0 >> BIRTH_SHIFT) as u32 % MAX_STACK
    }

    pub fn free_stack(self) -> Option<StackId> {
        (!self.is_live()).then_some((self.0 >> TOP_SHIFT) as u32)
    }

    /// With the marks.
    pub fn epoch(self) -> u32 {
        if self.is_live() { (self.0 >> TOP_SHIFT) as u32 } else { 0 }
    }
}
