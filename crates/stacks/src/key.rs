//! What a node of the depot stands for: a tag in the top byte, and 56 bits of payload.
//!
//! A short stack, which is also a site, is `[once] [managed frame] native... [outer native... owner...]`, from the
//! innermost frame outwards. Only own frames follow the `outer` mark, or a mark for set-up.
//! A whole stack is `managed-chain... native-chain [thread] [once] site [label]`. A chain runs from the outermost frame inwards,
//! so that stacks share their callers. The first is spelled out; each of the others is one key that names its path.
//! The native chain has a splice before each frame that runs managed ones.

use crate::path::Path;

const PAYLOAD_BITS: u32 = 56;
const PAYLOAD: u64 = (1 << PAYLOAD_BITS) - 1;

const UNLOADED: u64 = 1;
const ONCE: u64 = 2;
const SPLICE: u64 = 3;
const CHAIN: u64 = 4;
const SITE: u64 = 5;
const LABEL: u64 = 6;
const THREAD: u64 = 7;
const NATIVE_CHAIN: u64 = 8;
const MARK: u64 = 9;
/// With the runtime's number in the low bits.
const MANAGED: u64 = 0x80;
/// The frame is the outermost of those that one native frame runs.
const ENDS_GROUP: u64 = 0x40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(u64);

pub enum Meaning {
    /// A return address. For an interrupted frame, one more than the instruction's address.
    Native(usize),
    Unloaded {
        module: usize,
        offset: usize,
    },
    /// One-time initialisation, with its control word in this module.
    Once {
        module: usize,
    },
    /// This runtime's next group of frames belongs here.
    Splice {
        runtime: usize,
    },
    Chain {
        runtime: usize,
        path: Path,
    },
    NativeChain(Path),
    Site(Path),
    /// What the block held when it was freed, as the number of a text.
    Label(u32),
    /// The id of a thread other than the main one, or zero if it goes unnamed.
    Thread(u32),
    Managed {
        runtime: usize,
        frame: u64,
        ends_group: bool,
    },
    Other,
}

impl Key {
    pub const OUTER: Self = Self(MARK << PAYLOAD_BITS);
    pub const SET_UP: Self = Self(MARK << PAYLOAD_BITS | 1);

    #[inline(always)]
    fn new(tag: u64, payload: u64) -> Self {
        Self(tag << PAYLOAD_BITS | payload & PAYLOAD)
    }

    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0
    }

    /// Places in the same managed code tend to come one after another. If they share a search tree, its nodes are still
    /// in the processor's cache.
    #[inline(always)]
    pub(crate) fn neighbourhood(self) -> u64 {
        if self.0 >> PAYLOAD_BITS >= MANAGED { self.0 >> 10 } else { self.0 }
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline(always)]
    pub fn native(return_address: usize) -> Self {
        Self::new(0, return_address as u64)
    }

    pub fn unloaded(module: usize, offset: usize) -> Self {
        Self::new(UNLOADED, (module as u64) << 40 | offset as u64)
    }

    pub fn once(module: usize) -> Self {
        Self::new(ONCE, module as u64)
    }

    pub fn splice(runtime: usize) -> Self {
        Self::new(SPLICE, runtime as u64)
    }

    pub fn chain(runtime: usize, path: Path) -> Self {
        Self::new(CHAIN, (runtime as u64) << 32 | u64::from(path.id()))
    }

    pub fn native_chain(path: Path) -> Self {
        Self::new(NATIVE_CHAIN, path.id().into())
    }

    pub fn site(path: Path) -> Self {
        Self::new(SITE, path.id().into())
    }

    pub fn thread(id: u32) -> Self {
        Self::new(THREAD, id.into())
    }

    pub fn label(text: u32) -> Self {
        Self::new(LABEL, text.into())
    }

    #[inline(always)]
    pub fn managed(runtime: usize, frame: u64) -> Self {
        Self::in_group(runtime, frame, false)
    }

    #[inline(always)]
    pub fn in_group(runtime: usize, frame: u64, ends_group: bool) -> Self {
        Self::new(MANAGED | if ends_group { ENDS_GROUP } else { 0 } | runtime as u64, frame)
    }

    pub fn return_address(self) -> Option<usize> {
        (1..=PAYLOAD).contains(&self.0).then_some(self.0 as usize)
    }

    pub fn as_unloaded(self) -> Option<(usize, usize)> {
        match self.meaning() {
            Meaning::Unloaded { module, offset } => Some((module, offset)),
            _ => None,
        }
    }

    pub fn meaning(self) -> Meaning {
        let (tag, payload) = (self.0 >> PAYLOAD_BITS, self.0 & PAYLOAD);
        let number = payload as usize;
        match tag {
            0 => Meaning::Native(number),
            UNLOADED => Meaning::Unloaded { module: number >> 40, offset: number % (1 << 40) },
            ONCE => Meaning::Once { module: number },
            SPLICE => Meaning::Splice { runtime: number },
            CHAIN => Meaning::Chain { runtime: number >> 32, path: Path::from_id(payload as u32) },
            NATIVE_CHAIN => Meaning::NativeChain(Path::from_id(payload as u32)),
            SITE => Meaning::Site(Path::from_id(payload as u32)),
            LABEL => Meaning::Label(payload as u32),
            THREAD => Meaning::Thread(payload as u32),
            MANAGED.. => Meaning::Managed {
                runtime: (tag % ENDS_GROUP) as usize,
                frame: payload,
                ends_group: tag & ENDS_GROUP != 0,
            },
            _ => Meaning::Other,
        }
    }
}
