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
    /// What a library's native code allocates under an own line.
    Requested,
    /// What an interpreter allocates for the own line that it is running.
    OwnObject,
    Library,
    /// What an interpreter allocates for a library's line, under an own one.
    Incidental,
    /// The rest of an interpreter's or compiler's work, and set-up such as imports.
    Churn,
}

pub(super) struct Terms {
    /// How many of a site's blocks come before the first. Most sites of an interpreter are passed once or twice.
    pub ignored: u32,
    /// So many of its first blocks are guarded out of `new_sites`, and later ones out of `known_sites`. So a flood of
    /// new code, as in a test suite, leaves the savings for the lines that keep coming back.
    pub first: u32,
    pub new_sites: Purse,
    pub known_sites: Purse,
    /// The very first block takes nothing from the purse: there are only as many as the program has lines.
    pub starts_free: bool,
    /// So many of its first blocks get a whole stack.
    pub whole: u32,
    /// A live guarded block holds a page, so the lower tiers stop once this many are live.
    pub max_live: usize,
}

// A guard costs about as much as 64 allocations in an interpreter. So a purse that gains one in 16,384 ticks costs 0.4%
// of the time, and savings of 4,096 cost 30 ms once.
const fn terms(first: u32, new_sites: Purse, known_sites: Purse) -> Terms {
    Terms { ignored: 0, first, new_sites, known_sites, starts_free: false, whole: first, max_live: usize::MAX }
}

static BUFFER: Terms = Terms { starts_free: true, ..terms(32, Purse::new(4096, 1 << 14), Purse::new(12288, 1 << 14)) };
static OWN: Terms = terms(32, Purse::new(8192, 1 << 14), Purse::new(4096, 1 << 14));
static REQUESTED: Terms = Terms { whole: 4, ..terms(16, Purse::new(2048, 1 << 15), Purse::new(2048, 1 << 15)) };
static OWN_OBJECT: Terms =
    Terms { starts_free: true, whole: 4, ..terms(16, Purse::new(2048, 1 << 15), Purse::new(4096, 1 << 15)) };
static LIBRARY: Terms =
    Terms { whole: 4, max_live: 8192, ..terms(16, Purse::new(2048, 1 << 16), Purse::new(256, 1 << 16)) };
static CHURN: Terms =
    Terms { ignored: 3, max_live: 4096, ..terms(1, Purse::new(256, 1 << 17), Purse::new(1, 1 << 17)) };

impl Tier {
    const ALL: [Self; 7] =
        [Self::Buffer, Self::Own, Self::Requested, Self::OwnObject, Self::Library, Self::Incidental, Self::Churn];

    pub(super) fn from_number(number: u32) -> Option<Self> {
        Self::ALL.get((number as usize).checked_sub(1)?).copied()
    }

    pub(super) fn of(site: Path, role: Role) -> Self {
        let Authors { own_native, library, own_position, own_line, sets_up } = Authors::of(site);
        match () {
            _ if role == Role::Buffer && (own_native || !sets_up) => Self::Buffer,
            _ if own_native && !library => Self::Own,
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
            Self::Own | Self::OwnObject => Class::Own,
            Self::Requested | Self::Library | Self::Incidental => Class::Other,
            Self::Churn => Class::Routine,
        }
    }
}
