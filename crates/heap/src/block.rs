//! What the heap knows of a block, whichever tier holds it.

/// The caller's number for a stack. Never zero, and below [`MAX_STACK`].
pub type StackId = u32;
pub const MAX_STACK: StackId = 1 << STACK_BITS;
pub(crate) const STACK_BITS: u32 = 24;

/// The caller's number for the time at which a block was allocated. Below [`MAX_EPOCH`].
pub type Epoch = u32;
pub const MAX_EPOCH: Epoch = 1 << EPOCH_BITS;
const EPOCH_BITS: u32 = STACK_BITS - 2;

/// What a leak scan notes on a live block. A new block has neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// Something points to the block: a root, or once those are done, another lost block.
    pub reached: bool,
    /// The block is lost, and its contents have been followed.
    pub followed: bool,
}

impl Marks {
    /// A record keeps both in the place that the stack of the free takes later.
    #[inline(always)]
    pub(crate) fn above(self, epoch: Epoch) -> u32 {
        (u32::from(self.reached) << 1 | u32::from(self.followed)) << EPOCH_BITS | epoch
    }

    #[inline(always)]
    pub(crate) fn of(packed: u32) -> Self {
        Self { reached: packed >> EPOCH_BITS & 2 != 0, followed: packed >> EPOCH_BITS & 1 != 0 }
    }
}

/// The caller's number for a pair of allocating and freeing functions. Below [`FAMILIES`] less one.
pub type Family = u8;
pub const FAMILIES: usize = 1 << FAMILY_BITS;
pub(crate) const FAMILY_BITS: u32 = 5;

/// What the caller wants remembered about a new block.
#[derive(Clone, Copy, Debug)]
pub struct Birth {
    pub family: Family,
    pub stack: StackId,
    pub epoch: Epoch,
}

impl Birth {
    pub(crate) fn packed(self) -> u32 {
        u32::from(self.family) << STACK_BITS | self.stack
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: usize,
    pub size: usize,
    pub family: Family,
    pub alloc_stack: StackId,
    pub free_stack: Option<StackId>,
    /// These two are meaningful while the block is live.
    pub epoch: Epoch,
    pub marks: Marks,
    pub guarded: bool,
}

impl Block {
    pub fn is_live(&self) -> bool {
        self.free_stack.is_none()
    }

    pub fn end(&self) -> usize {
        self.start + self.size
    }

    pub fn holds(&self, address: usize, length: usize) -> bool {
        self.is_live() && (self.start..=self.end()).contains(&address) && length <= self.end() - address
    }

    pub(crate) fn distance(&self, address: usize) -> usize {
        self.start.saturating_sub(address).max((address + 1).saturating_sub(self.end()))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub start: usize,
    /// The memory has never been used, so it reads as zeros.
    pub zeroed: bool,
}

/// A byte next to a live block, or in a freed one, that somebody overwrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    pub block: Block,
    pub address: usize,
}

/// Fills redzones. It is not valid in UTF-8, and eight of them are no usable pointer.
pub const CANARY: u8 = 0xFB;
pub(crate) const CANARY_WORD: u64 = u64::from_ne_bytes([CANARY; 8]);
