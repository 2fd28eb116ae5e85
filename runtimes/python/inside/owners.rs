//! Finds the own lines above the running one. Every allocation asks, so each frame costs only a look into one table.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::memory::peek;

use super::code::{self, Author};
use super::interpreter;
use super::layout::Layout;
use crate::stacks::mix;

/// Stops a walk through memory that is no longer frames.
const MAX_STEPS: usize = 1024;
/// The low bits of a code object's address, which hold a tag in a frame from 3.14 on, and the author in the table.
const LOW_BITS: usize = 3;
/// The site cache tells by these low bits of a token which code it belongs to, so the owners stay out of them.
const POSITION_BITS: u32 = crate::stacks::TOKEN_CODE_BITS;

/// The code objects that were met lately, each with its author.
static AUTHORS: [AtomicUsize; 8192] = [const { AtomicUsize::new(0) }; _];
/// Other code may come to lie where own code lay, and its lines must not pass for the old ones.
#[unsafe(link_section = ".data.hot")]
static OWN_DEATHS: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
fn entry(code: usize) -> &'static AtomicUsize {
    &AUTHORS[(code >> 4 ^ code >> 36) % AUTHORS.len()]
}

pub fn forget(code: usize, author: Author) {
    entry(code).store(0, Relaxed);
    OWN_DEATHS.fetch_add((author == Author::User).into(), Relaxed);
}

#[cold]
fn learn(frame: usize, code: usize) -> Author {
    let Some(interpreter) = interpreter::get() else { return Author::Runner };
    if interpreter.layout.is_shim(frame) {
        // Its code is static, or lives as long as the interpreter.
        entry(code).store(code | Author::Library as usize, Relaxed);
        return Author::Library;
    }
    let Some(author) = interpreter.number(frame).map(code::author) else { return Author::Runner };
    entry(code).store(code | author as usize, Relaxed);
    author
}

impl Layout {
    #[inline(always)]
    fn author(&self, frame: usize) -> Author {
        const LIBRARY: usize = Author::Library as usize;
        const USER: usize = Author::User as usize;
        const SET_UP: usize = Author::SetUp as usize;
        const RUNNER: usize = Author::Runner as usize;
        let code = peek(frame.wrapping_add(self.code)) & !LOW_BITS;
        match entry(code).load(Relaxed) ^ code {
            LIBRARY => Author::Library,
            USER => Author::User,
            SET_UP => Author::SetUp,
            RUNNER => Author::Runner,
            _ => learn(frame, code),
        }
    }

    /// Visits the own frames above the running one until `limit` are found, that one included. If there is none and
    /// the thread is setting something up, it visits None.
    #[inline(always)]
    pub fn for_owners(&self, running: usize, limit: usize, mut visit: impl FnMut(Option<usize>)) {
        let mut found = match self.author(running) {
            Author::Library => 0,
            Author::User => 1,
            Author::SetUp => return visit(None),
            Author::Runner => return,
        };
        let mut frame = running;
        for _ in 0..MAX_STEPS {
            if found == limit {
                return;
            }
            frame = peek(frame.wrapping_add(self.previous));
            match if frame == 0 { Author::Runner } else { self.author(frame) } {
                Author::Library => {}
                Author::User => {
                    visit(Some(frame));
                    found += 1;
                }
                Author::SetUp if found == 0 => return visit(None),
                Author::SetUp | Author::Runner => return,
            }
        }
    }

    /// Stands for the position and its owners, for as long as the running code object lives.
    #[inline(always)]
    pub fn token(&self, state: usize, own_lines: usize) -> u64 {
        let running = self.running(state);
        if running == 0 {
            return 0;
        }
        let mut owners = 0;
        self.for_owners(running, own_lines, |frame| {
            owners =
                mix(owners ^ OWN_DEATHS.load(Relaxed).rotate_right(16), frame.map_or(1, |frame| self.token_of(frame)));
        });
        self.token_of(running) ^ owners >> (POSITION_BITS + 1) << POSITION_BITS
    }
}
