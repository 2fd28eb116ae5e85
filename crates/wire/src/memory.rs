//! What a process tells of the memory that it holds.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{Block, LostBlocks, ModuleId};

/// The supervisor counts [`crate::counter::TICKS`] up this often, so that a process needs no clock.
pub const TICK_MILLISECONDS: u64 = 20;
/// A signal that carries this value asks for a [`Snapshot`].
pub const SNAPSHOT_REQUEST: usize = 0x5EA3_5A4E;

/// The live memory of the sites that have the most.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    pub sites: Vec<Held>,
    pub heap_bytes: u64,
    /// In large anonymous mappings.
    pub mapped_bytes: u64,
    /// What the process has done so far, in allocations. Large ones count for several.
    pub work: u64,
    /// The allocation that has brought the count about works for an import or a compiler.
    pub is_setting_up: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Held {
    pub site: u32,
    pub bytes: u64,
    pub blocks: u64,
    /// The part of its largest block that was never touched, if that was looked at: an arena's or a vector's room to grow.
    pub unused: u64,
    /// It works for an import or a compiler.
    pub sets_up: bool,
    /// Its blocks are mappings, whose pages may never have been used.
    pub maps: bool,
}

/// The answer to a [`Census`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Wishes {
    /// Those of which the supervisor wants a [`SiteFacts`].
    pub sites: Vec<u32>,
    /// So many of them, from the first, are to have their holders.
    pub traced: usize,
    /// After how much more work it wants the next count.
    pub next_count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SiteFacts {
    pub site: u32,
    pub sample: Block,
    pub holder: Option<Holder>,
}

/// What keeps most of a site's blocks alive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    /// From the block that leads to them all, up to the root.
    pub path: Vec<Link>,
    pub root: Root,
    pub limit: Option<Limit>,
}

/// A container that takes only so many entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limit {
    /// Such as "a `collections.deque` object".
    pub container: String,
    pub entries: u64,
    pub max_entries: u64,
}

/// A place that a running managed function can see. The first kind tells a reader the most.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Variable {
    Global {
        name: String,
    },
    Local {
        name: String,
        function: String,
    },
    /// A value that an expression is still working on.
    Unnamed {
        function: String,
    },
}

impl Variable {
    pub fn rank(&self) -> u8 {
        match self {
            Self::Global { .. } => 0,
            Self::Local { .. } => 1,
            Self::Unnamed { .. } => 2,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub block: Block,
    /// The name under which it keeps the next one down, if its runtime knows one.
    pub name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Root {
    /// An address in a module's data, as its symbols count.
    Global {
        module: ModuleId,
        offset: u64,
    },
    /// The data of an interpreter or the C library, whose symbols would tell a user nothing.
    Internal(ModuleId),
    Variable(Variable),
    /// A runtime's words for it.
    Managed(String),
    /// A stack, or other memory outside the heap.
    Other,
    /// The blocks are lost.
    Nothing,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub census: Census,
    pub sites: Vec<SiteFacts>,
    /// Or why they could not be looked for.
    pub lost: Result<Vec<LostBlocks>, String>,
}
