//! Finds the own lines above the running one. Every allocation asks, so a frame costs only a look into one table.

use core::hint::cold_path;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use seamsan_host::memory::Live;
use seamsan_host::stacks::{LastToken, ManagedPosition, TOKEN_CODE_BITS, mix, table_index};
use seamsan_host::{heap, run, sampling};

use super::layout::Instruction;
use super::walker::{Author, Walker};
use super::{code, interpreter};

/// The site cache tells by these low bits of a token which code it belongs to, so the owners stay out of them.
const POSITION_BITS: u32 = TOKEN_CODE_BITS;

/// The code objects that were met lately, each with its author in the low bits.
static AUTHORS: [AtomicUsize; 8192] = [const { AtomicUsize::new(0) }; _];
/// Other code may come to lie where own code lay, and its lines must not pass for the old ones.
static OWN_DEATHS: AtomicU64 = AtomicU64::new(0);

/// Each is a hash of a running frame, above where its owner is.
static DISTANCES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];
const DISTANCE_BITS: u32 = 16;
/// A distance is forgotten within 8,192 allocations, since another stack may come to end in the same two frames.
const DISTANCE_LIFE_BITS: u32 = 13;
/// The least size of a chunk of the frame stack.
const CHUNK: usize = 16 << 10;

#[inline(always)]
fn entry(code: usize) -> &'static AtomicUsize {
    &AUTHORS[table_index(mix(0, code as u64), AUTHORS.len())]
}

pub fn forget(code: usize, author: Author) {
    entry(code).store(0, Relaxed);
    OWN_DEATHS.fetch_add((author == Author::User).into(), Relaxed);
}

#[cold]
fn learn(frame: usize, code: usize) -> Author {
    let Some(interpreter) = interpreter::get() else { return Author::Runner };
    if interpreter.layout.walker().is_shim(frame) {
        // Its code is static, or lives as long as the interpreter.
        entry(code).store(code | Author::Library as usize, Relaxed);
        return Author::Library;
    }
    let Some(author) = code::frame_number(interpreter, frame).map(code::author) else { return Author::Runner };
    entry(code).store(code | author as usize, Relaxed);
    author
}

/// Apart, so that a walk through a library's frames has one branch a frame.
#[inline(never)]
fn other_author(known: usize, frame: usize, code: usize) -> Author {
    Author::ALL.get(known).copied().unwrap_or_else(|| learn(frame, code))
}

/// The nearest own frame at or above a running one.
#[derive(Clone, Copy)]
enum Owner {
    /// So many bytes lower in memory, which wraps around. Zero is the running frame itself.
    At(usize),
    None,
    /// An import or a compiler comes first.
    SetUp,
}

impl Owner {
    /// Frames are aligned, so no distance is one of the small odd numbers.
    #[inline(always)]
    fn bits(self) -> usize {
        match self {
            Self::At(distance) => distance,
            Self::None => 1,
            Self::SetUp => 3,
        }
    }

    #[inline(always)]
    fn from_bits(bits: usize) -> Self {
        match bits {
            1 => Self::None,
            3 => Self::SetUp,
            distance => Self::At(distance),
        }
    }

    #[inline(always)]
    fn is_lasting(self, running: usize) -> bool {
        match self {
            Self::At(distance @ 1..) => is_on_stack_below(running, distance),
            _ => true,
        }
    }
}

/// An owner above a generator's frame, or in another chunk of the stack, may be gone by the next time.
#[inline(always)]
fn is_on_stack_below(running: usize, distance: usize) -> bool {
    distance < CHUNK && !heap::is_ours(running)
}

impl Walker<'_, Live> {
    #[inline(always)]
    fn author(self, frame: usize) -> Author {
        let code = self.code(frame);
        match entry(code).load(Relaxed) ^ code {
            known if known == Author::Library as usize => Author::Library,
            known if known == Author::User as usize => Author::User,
            known => other_author(known, frame, code),
        }
    }

    #[inline(always)]
    pub fn visit_owners(self, running: usize, limit: usize, visit: impl FnMut(Option<usize>)) {
        self.for_owners(
            running,
            limit,
            #[inline(always)]
            |frame| self.author(frame),
            visit,
        );
    }

    /// Stands for the position and so many own lines, for as long as the running code object lives.
    #[inline(always)]
    pub fn token<const OWNERS: usize>(self, state: usize, last: &LastToken<OWNERS>) -> u64 {
        let (running, place_of) = (self.running(state), |frame| self.token_of(frame));
        if running == 0 {
            cold_path();
            super::shutdown::notice();
            return 0;
        }
        if self.has_frame_stack()
            && let Some(token) = last.get(running, place_of)
        {
            return token;
        }
        let owner = self.owner_of(running);
        let (token, owners) = self.token_at(running, owner);
        let lasts = match OWNERS {
            1 => owner.is_lasting(running),
            _ => owners.iter().all(|&owner| is_on_stack_below(running, running.wrapping_sub(owner))),
        };
        if self.has_frame_stack() && lasts {
            last.set(running, owners, place_of, token);
        }
        token
    }

    /// From 3.11 on, frames lie on a stack of their own.
    #[inline(always)]
    fn has_frame_stack(self) -> bool {
        matches!(self.layout.instruction, Instruction::Pointer { .. })
    }

    /// Also returns the owners, with the running frame for each that is missing.
    #[inline(always)]
    fn token_at<const OWNERS: usize>(self, running: usize, owner: Owner) -> (u64, [usize; OWNERS]) {
        let (mut frames, mut found, is_for_object) = ([running; OWNERS], 0, OWNERS == 1);
        let mut owners = match owner {
            Owner::At(0) | Owner::None => 0,
            // Imports run a flood of lines once each. An object from one is lost only as a note, and needs no line.
            Owner::SetUp if is_for_object && !run::settings().all_leaks => {
                return (ManagedPosition::SetUp.token(), frames);
            }
            Owner::SetUp => self.with_owner(0, None),
            Owner::At(distance) => {
                frames[0] = running.wrapping_sub(distance);
                self.with_owner(0, Some(frames[0]))
            }
        };
        if !is_for_object && matches!(owner, Owner::At(_)) {
            self.visit_owners(frames[0], OWNERS, |frame| {
                (owners, found) = (self.with_owner(owners, frame), found + 1);
                frames[found % OWNERS] = frame.unwrap_or(running);
            });
        }
        (self.token_of(running) ^ owners >> (POSITION_BITS + 1) << POSITION_BITS, frames)
    }

    /// A walk at each allocation would cost more than the rest of it. So on a stack of frames,
    /// a frame is taken for the same if its address, its code and its caller's place were so lately.
    #[inline(always)]
    fn owner_of(self, running: usize) -> Owner {
        if !self.has_frame_stack() {
            return self.walk_to_owner(running);
        }
        let caller = Some(self.caller(running)).filter(|&caller| caller != 0).unwrap_or(running);
        let identity = self.code(running) as u64 ^ (running as u64).rotate_left(24);
        let hash = mix(self.token_of(caller), identity ^ sampling::now() >> DISTANCE_LIFE_BITS);
        let known = &DISTANCES[table_index(hash, DISTANCES.len())];
        let distance = known.load(Relaxed) ^ hash << DISTANCE_BITS;
        if distance >> DISTANCE_BITS == 0 {
            Owner::from_bits(distance as usize)
        } else {
            self.learn_owner(running, known, hash)
        }
    }

    #[inline(never)]
    fn learn_owner(self, running: usize, known: &AtomicU64, hash: u64) -> Owner {
        let owner = self.walk_to_owner(running);
        if owner.is_lasting(running) {
            known.store(hash << DISTANCE_BITS | owner.bits() as u64, Relaxed);
        }
        owner
    }

    #[inline(always)]
    fn walk_to_owner(self, running: usize) -> Owner {
        let mut owner = if self.author(running) == Author::User { Owner::At(0) } else { Owner::None };
        self.visit_owners(running, 1, |frame| {
            owner = frame.map_or(Owner::SetUp, |frame| Owner::At(running.wrapping_sub(frame)));
        });
        owner
    }

    #[inline(always)]
    fn with_owner(self, owners: u64, frame: Option<usize>) -> u64 {
        mix(owners ^ OWN_DEATHS.load(Relaxed).rotate_right(16), frame.map_or(1, |frame| self.token_of(frame)))
    }
}
