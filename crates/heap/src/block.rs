//! What the heap knows of a block, whichever tier holds it.

/// The caller's number for a stack. Never zero, and below [`MAX_STACK`].
pub type StackId = u32;
pub const MAX_STACK: StackId = 1 << STACK_BITS;
pub(crate) const STACK_BITS: u32 = 24;
pub const EPOCH_BITS: u32 = 24;

/// The caller's number for a pair of allocating and freeing functions. Below [`FAMILIES`].
pub type Family = u8;
pub const FAMILIES: usize = 1 << FAMILY_BITS;
pub(crate) const FAMILY_BITS: u32 = 5;

/// What the caller wants remembered about a new block.
#[derive(Clone, Copy, Debug)]
pub struct Birth {
    pub family: Family,
    pub stack: StackId,
    /// Tells blocks that a process made from those that it inherited. It has [`EPOCH_BITS`] bits.
    pub epoch: u32,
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
    /// Meaningful while the block is live.
    pub epoch: u32,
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
pub(crate) const CANARY: u8 = 0xFB;
pub(crate) const CANARY_WORD: u64 = u64::from_ne_bytes([CANARY; 8]);
