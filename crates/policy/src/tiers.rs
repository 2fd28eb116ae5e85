//! Ranks sites by how likely their blocks are to be misused. Each tier has its own budgets, so none starves another.

use strum::{EnumCount, FromRepr};

use crate::budget::Allowance;

/// What a family's blocks are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    General,
    /// Data that is made to be handed to native code. These blocks are guarded first.
    Buffer,
    /// An interpreter's objects, which are so many that they get shorter stacks.
    Object,
}

/// What the usual case must know of a site's blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Class {
    /// Once such a site is busy, it stays so.
    Routine,
    Other,
    Own,
    Buffer,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Routine, Self::Other, Self::Own, Self::Buffer];
}

/// Whose frames a site has.
#[derive(Default)]
pub struct Authors {
    pub makes_buffer: bool,
    pub own_native: bool,
    /// A library's native frame lies further in than any own one.
    pub library: bool,
    /// The innermost managed frame is own code.
    pub own_position: bool,
    pub own_line: bool,
    pub sets_up: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumCount, FromRepr)]
#[repr(u8)]
pub enum Tier {
    /// Data that is made to be handed to native code.
    Buffer = 1,
    /// What own native code allocates.
    Own,
    /// What a library's native code allocates when an own line calls it.
    Called,
    /// An interpreter's strings of bytes that own code makes, which native code may borrow.
    Bytes,
    /// What a library's native code allocates through its wrappers, or for own native code.
    Requested,
    /// What an interpreter allocates for the own line that it is running.
    OwnObject,
    Library,
    /// What an interpreter allocates for a library's line, under an own one.
    Incidental,
    /// The rest of an interpreter's or compiler's work, and set-up such as imports.
    Churn,
}

/// A site is new for so many blocks.
pub(crate) const NEW_VISITS: u32 = 16;

/// A guard costs about as much as 64 allocations in an interpreter. So a budget that gains one in 8,192 ticks costs 0.8%
/// of the time, and savings of 4,096 cost 30 ms once.
pub(crate) struct Terms {
    allowance: Allowance,
    /// A site is old after so many blocks.
    old: u32,
    /// So many of its first blocks get a whole stack.
    pub whole: u32,
    /// A live guarded block holds a page, so the lower tiers stop once this many are live.
    pub max_live: usize,
}

const fn terms(savings: u64, interval: u64, old: u32, whole: u32, max_live: usize) -> Terms {
    Terms { allowance: Allowance { savings, interval }, old, whole, max_live }
}

impl Tier {
    /// `size` is that of the site's first block.
    pub fn of(authors: Authors, role: Role, size: usize) -> Self {
        // An interpreter's own structures are whole words. This tells where inlining has hidden a buffer's maker.
        let is_long_string = size >= 128 && !size.is_multiple_of(8);
        let Authors { makes_buffer, own_native, library, own_position, own_line, sets_up } = authors;
        match () {
            _ if (role == Role::Buffer || makes_buffer && library) && (own_native || !sets_up) => Self::Buffer,
            _ if own_native && !library => Self::Own,
            _ if own_position && library => Self::Called,
            _ if own_position && (makes_buffer || is_long_string) => Self::Bytes,
            _ if own_native || own_line && library => Self::Requested,
            _ if own_position => Self::OwnObject,
            _ if own_line => Self::Incidental,
            _ if library && !sets_up => Self::Library,
            _ => Self::Churn,
        }
    }

    pub(crate) fn terms(self) -> Terms {
        match self {
            Self::Buffer | Self::Own => terms(4096, 1 << 13, 2048, 32, usize::MAX),
            Self::Called => terms(4096, 1 << 14, 1024, 4, usize::MAX),
            Self::Bytes => terms(4096, 1 << 14, 512, 4, usize::MAX),
            Self::OwnObject => terms(2048, 1 << 14, 256, 4, usize::MAX),
            Self::Requested | Self::Library => terms(1024, 1 << 15, 256, 4, 8192),
            // A test runner's own objects are of these, so a test earns them less than one guard.
            Self::Incidental | Self::Churn => terms(256, 1 << 18, 0, 0, 2048),
        }
    }

    /// New, returning and old sites each have a budget. So a flood of new code, as in a test suite, takes nothing from
    /// the lines that keep coming back, and lines that never rest take nothing from either.
    pub(crate) fn age_at(self, visit: u32) -> (usize, Allowance) {
        let Terms { allowance, old, .. } = self.terms();
        match visit {
            _ if !self.recurs() || visit < NEW_VISITS => (0, allowance),
            _ if visit < old => (1, Allowance { savings: 3 * allowance.savings, interval: allowance.interval / 2 }),
            _ => (2, Allowance { savings: allowance.savings / 8, ..allowance }),
        }
    }

    /// Whether a site's very first block takes nothing from a budget: there are only as many as the program has lines.
    pub(crate) fn starts_free(self) -> bool {
        matches!(self, Self::Buffer | Self::Own | Self::Bytes | Self::OwnObject)
    }

    pub(crate) fn budget_number(self) -> usize {
        self as usize - 1
    }

    /// Whether its sites are guarded again and again. The others are too many to keep track of, and only sampled.
    pub(crate) fn recurs(self) -> bool {
        self < Self::Incidental
    }

    pub fn class(self) -> Class {
        match self {
            Self::Buffer => Class::Buffer,
            Self::Own | Self::Called | Self::Bytes | Self::OwnObject => Class::Own,
            Self::Requested | Self::Library | Self::Incidental => Class::Other,
            Self::Churn => Class::Routine,
        }
    }
}
