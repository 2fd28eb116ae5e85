//! Ranks sites by how likely their blocks are to be misused. Each tier has its own purses, so none starves another.

use super::super::families::Role;
use super::purse::Purse;
use crate::stacks::{Authors, Class, Path};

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

/// A site goes through three stages, each with its own purse. So a flood of new code, as in a test suite, takes nothing
/// from the lines that keep coming back, and lines that never rest take nothing from either.
pub(super) struct Terms {
    /// How many of a site's blocks come before the first. Most sites of an interpreter are passed once or twice.
    pub ignored: u32,
    /// So many of its first blocks are guarded out of `new_sites`.
    pub first: u32,
    pub new_sites: Purse,
    /// Up to this many are guarded out of `returning_sites`, unless they come in a tight loop.
    pub returning: u32,
    pub returning_sites: Purse,
    /// For the rest, by its rate.
    pub old_sites: Purse,
    /// The very first block takes nothing from the purse: there are only as many as the program has lines.
    pub starts_free: bool,
    /// So many of its first blocks get a whole stack.
    pub whole: u32,
    /// A live guarded block holds a page, so the lower tiers stop once this many are live.
    pub max_live: usize,
}

/// A guard costs about as much as 64 allocations in an interpreter. So a purse with an interval of 8,192 ticks costs
/// 0.8% of the time, and savings of 4,096 cost 30 ms once.
const fn terms(first: u32, [new, returning, old]: [u64; 3], interval: u64) -> Terms {
    Terms {
        ignored: 0,
        first,
        returning: 256,
        new_sites: Purse::new(new, interval),
        returning_sites: Purse::new(returning, 4 * interval),
        old_sites: Purse::new(old, interval / 2),
        starts_free: false,
        whole: 4,
        max_live: usize::MAX,
    }
}

static BUFFER: Terms =
    Terms { starts_free: true, whole: 32, returning: 2048, ..terms(16, [4096, 12288, 1024], 1 << 13) };
static OWN: Terms = Terms { starts_free: true, whole: 32, returning: 1024, ..terms(16, [4096, 4096, 1024], 1 << 13) };
static CALLED: Terms = Terms { returning: 1024, ..terms(16, [2048, 8192, 1024], 1 << 14) };
static BYTES: Terms = Terms { starts_free: true, returning: 512, ..terms(16, [1024, 8192, 512], 1 << 14) };
static REQUESTED: Terms = Terms { max_live: 8192, ..terms(16, [2048, 2048, 512], 1 << 14) };
static OWN_OBJECT: Terms = Terms { starts_free: true, ..terms(16, [4096, 4096, 512], 1 << 14) };
static LIBRARY: Terms = Terms { max_live: 4096, ..terms(16, [2048, 256, 256], 1 << 15) };
static CHURN: Terms = Terms { ignored: 3, whole: 1, max_live: 2048, ..terms(1, [256, 1, 1], 1 << 16) };

impl Tier {
    const ALL: [Self; 9] = [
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

    pub(super) fn from_number(number: u32) -> Option<Self> {
        Self::ALL.get((number as usize).checked_sub(1)?).copied()
    }

    /// `size` is that of the site's first block.
    pub(super) fn of(site: Path, role: Role, size: usize) -> Self {
        // An interpreter's own structures are whole words. This tells where inlining has hidden a buffer's maker.
        let is_long_string = size >= 128 && !size.is_multiple_of(8);
        let Authors { makes_buffer, own_native, library, own_position, own_line, sets_up } = Authors::of(site);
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

    pub(super) fn terms(self) -> &'static Terms {
        match self {
            Self::Buffer => &BUFFER,
            Self::Own => &OWN,
            Self::Called => &CALLED,
            Self::Bytes => &BYTES,
            Self::Requested => &REQUESTED,
            Self::OwnObject => &OWN_OBJECT,
            Self::Library => &LIBRARY,
            Self::Incidental | Self::Churn => &CHURN,
        }
    }

    /// Whether its sites are guarded again and again. The others are too many to keep track of, and only sampled.
    pub(super) fn recurs(self) -> bool {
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
