//! Ranks sites by how likely their blocks are to be misused. Each tier has its own budgets, so none starves another.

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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

/// A site goes through three stages, each with its own budget. So a flood of new code, as in a test suite, takes nothing
/// from the lines that keep coming back, and lines that never rest take nothing from either.
pub(crate) struct Terms {
    /// How many of a site's blocks come before the first. Most sites of an interpreter are passed once or twice.
    pub ignored: u32,
    /// So many of its first blocks are guarded out of `new_sites`.
    pub first: u32,
    pub new_sites: Allowance,
    /// Up to this many are guarded out of `returning_sites`, unless they come in a tight loop.
    pub returning: u32,
    pub returning_sites: Allowance,
    /// For the rest, by its rate.
    pub old_sites: Allowance,
    /// The very first block takes nothing from the budget: there are only as many as the program has lines.
    pub starts_free: bool,
    /// So many of its first blocks get a whole stack.
    pub whole: u32,
    /// A live guarded block holds a page, so the lower tiers stop once this many are live.
    pub max_live: usize,
}

/// A guard costs about as much as 64 allocations in an interpreter. So a budget with an interval of 8,192 ticks costs
/// 0.8% of the time, and savings of 4,096 cost 30 ms once.
const fn terms(first: u32, [new, returning, old]: [u64; 3], interval: u64) -> Terms {
    Terms {
        ignored: 0,
        first,
        returning: 256,
        new_sites: Allowance { savings: new, interval },
        returning_sites: Allowance { savings: returning, interval: 4 * interval },
        old_sites: Allowance { savings: old, interval: interval / 2 },
        starts_free: false,
        whole: 4,
        max_live: usize::MAX,
    }
}

const BUFFER: Terms =
    Terms { starts_free: true, whole: 32, returning: 2048, ..terms(16, [4096, 12288, 1024], 1 << 13) };
const OWN: Terms = Terms { starts_free: true, whole: 32, returning: 1024, ..terms(16, [4096, 4096, 1024], 1 << 13) };
const CALLED: Terms = Terms { returning: 1024, ..terms(16, [2048, 8192, 1024], 1 << 14) };
const BYTES: Terms = Terms { starts_free: true, returning: 512, ..terms(16, [1024, 8192, 512], 1 << 14) };
const REQUESTED: Terms = Terms { max_live: 8192, ..terms(16, [2048, 2048, 512], 1 << 14) };
const OWN_OBJECT: Terms = Terms { starts_free: true, ..terms(16, [4096, 4096, 512], 1 << 14) };
const LIBRARY: Terms = Terms { max_live: 4096, ..terms(16, [2048, 256, 256], 1 << 15) };
const INCIDENTAL: Terms = Terms { ignored: 3, whole: 1, max_live: 2048, ..terms(1, [256, 1, 1], 1 << 16) };
/// A test runner's own objects are of this tier, so a test earns it less than one guard.
const CHURN: Terms = Terms { ignored: 3, whole: 1, max_live: 2048, ..terms(1, [256, 1, 1], 1 << 19) };

impl Tier {
    pub(crate) const ALL: [Self; 9] = [
        Self::Buffer,
        Self::Own,
        Self::Called,
        Self::Bytes,
        Self::Requested,
        Self::OwnObject,
        Self::Library,
        Self::Incidental,
        Self::Churn,
    ];

    pub(crate) fn from_number(number: u32) -> Option<Self> {
        Self::ALL.get((number as usize).checked_sub(1)?).copied()
    }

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

    pub(crate) fn terms(self) -> &'static Terms {
        match self {
            Self::Buffer => &BUFFER,
            Self::Own => &OWN,
            Self::Called => &CALLED,
            Self::Bytes => &BYTES,
            Self::Requested => &REQUESTED,
            Self::OwnObject => &OWN_OBJECT,
            Self::Library => &LIBRARY,
            Self::Incidental => &INCIDENTAL,
            Self::Churn => &CHURN,
        }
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
