//! Walks a thread's Python frames with plain loads. It takes no GIL, and survives frames that are being changed.
#![forbid(unsafe_code)]

use core::ops::Range;

use seamsan_host::memory::{Live, Memory};
use seamsan_host::stacks::{Anchor, ManagedStack};

use super::layout::{Entry, Instruction, Layout, OBJECT_SIZE};

/// Stops a walk through memory that is no longer frames. Python's own limit on recursion is 1,000.
pub const MAX_STEPS: usize = 2048;
/// From 3.14 on, these bits of a frame's pointer to its code are a tag.
pub const CODE_TAG: usize = 3;

/// Whose code it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Library,
    User,
    /// An importer or a compiler, which works for no line above it.
    SetUp,
    /// What calls a test runner's hooks. No line above it matters, and there are many.
    Runner,
}

impl Author {
    pub const ALL: [Self; 4] = [Self::Library, Self::User, Self::SetUp, Self::Runner];
}

#[derive(Clone, Copy)]
pub struct Walker<'a, M> {
    pub layout: &'a Layout,
    pub memory: M,
}

impl Layout {
    #[inline(always)]
    pub fn walker(&self) -> Walker<'_, Live> {
        Walker { layout: self, memory: Live }
    }
}

impl<M: Memory> Walker<'_, M> {
    #[inline(always)]
    fn field(self, object: usize, offset: usize) -> usize {
        self.memory.word(object.wrapping_add(offset))
    }

    #[inline(always)]
    fn byte(self, object: usize, offset: usize) -> u8 {
        self.memory.bytes::<1>(object.wrapping_add(offset))[0]
    }

    #[inline(always)]
    fn innermost(self, state: usize) -> usize {
        match self.layout.innermost {
            _ if state == 0 => 0,
            (first, None) => self.field(state, first),
            (first, Some(second)) => self.field(self.field(state, first), second),
        }
    }

    #[inline(always)]
    pub fn caller(self, frame: usize) -> usize {
        self.field(frame, self.layout.previous)
    }

    #[inline(always)]
    pub fn code(self, frame: usize) -> usize {
        self.field(frame, self.layout.code) & !CODE_TAG
    }

    #[inline(always)]
    pub fn is_shim(self, frame: usize) -> bool {
        matches!(self.layout.entry, Entry::Shim { at } if self.byte(frame, at) >= 3)
    }

    fn with_shims(self, state: usize) -> impl Iterator<Item = usize> {
        self.memory.list(self.innermost(state), self.layout.previous).take(MAX_STEPS)
    }

    /// Those that run Python code, innermost first.
    pub fn frames(self, state: usize) -> impl Iterator<Item = usize> {
        self.with_shims(state).filter(move |&frame| !self.is_shim(frame))
    }

    pub fn is_outermost(self, frame: usize) -> bool {
        self.memory.list(self.caller(frame), self.layout.previous).take(MAX_STEPS).all(|frame| self.is_shim(frame))
    }

    /// The first of those, or zero.
    #[inline(always)]
    pub fn running(self, state: usize) -> usize {
        match self.innermost(state) {
            frame if frame != 0 && self.is_shim(frame) => self.under_shim(state),
            frame => frame,
        }
    }

    /// A function that is returning has left its frame, and frees its locals.
    #[inline(never)]
    fn under_shim(self, state: usize) -> usize {
        self.frames(state).next().unwrap_or(0)
    }

    /// The frame's instruction, counted in two bytes. It is -1 before the first.
    #[inline(always)]
    pub fn unit(self, frame: usize) -> isize {
        let count_at = |at| i32::from_ne_bytes(self.memory.bytes(frame.wrapping_add(at))) as isize;
        match self.layout.instruction {
            Instruction::Pointer { at, first } => {
                let copy = |(index, list)| {
                    let index =
                        Some(u32::from_ne_bytes(self.memory.bytes(frame.wrapping_add(index)))).filter(|&it| it != 0)?;
                    Some(self.field(self.field(self.code(frame), list), 8 + 8 * index as usize))
                };
                let first = self.layout.copies.and_then(copy).unwrap_or_else(|| self.code(frame).wrapping_add(first));
                self.field(frame, at).wrapping_sub(first) as isize >> 1
            }
            Instruction::Bytes { at } => count_at(at) >> 1,
            Instruction::Units { at } => count_at(at),
        }
    }

    /// Stands for a frame's place for as long as its code object lives.
    #[inline(always)]
    pub fn token_of(self, frame: usize) -> u64 {
        match self.layout.instruction {
            Instruction::Pointer { at, .. } => self.field(frame, at) as u64,
            Instruction::Bytes { at } | Instruction::Units { at } => {
                self.code(frame) as u64 ^ (self.field(frame, at) as u32 as u64).rotate_right(19) >> 1
            }
        }
    }

    /// The tokens that a code object's frames can have, but for their high bits.
    pub fn tokens_of(self, code: usize) -> Range<u64> {
        let length = match self.layout.instruction {
            _ if self.layout.copies.is_some() => return 0..u64::MAX,
            Instruction::Pointer { first, .. } => first + 2 * self.field(code, self.layout.longer_head + OBJECT_SIZE),
            _ => 1,
        };
        code as u64..(code + length) as u64
    }

    /// Adds a thread's frames, up to one for which `number` has none.
    pub fn walk(
        self,
        state: usize,
        eval_loop: &Range<usize>,
        number: impl Fn(usize) -> Option<u64>,
        stack: &mut ManagedStack,
    ) {
        let mut c_frame = if state == 0 { 0 } else { self.field(state, self.layout.innermost.0) };
        for frame in self.with_shims(state) {
            if self.is_shim(frame) {
                stack.end_group(Anchor::StackAddress(frame));
                continue;
            }
            if !number(frame).is_some_and(|number| stack.push(number)) {
                return;
            }
            match self.layout.entry {
                Entry::EachFrame => stack.end_group(Anchor::Function(eval_loop.clone())),
                Entry::Flag { at, previous_c_frame } if self.byte(frame, at) != 0 => {
                    stack.end_group(Anchor::StackAddress(c_frame));
                    c_frame = self.field(c_frame, previous_c_frame);
                }
                _ => {}
            }
        }
    }

    /// Visits the own frames above the running one until `limit` are found, that one included. If there is none and
    /// the thread is setting something up, it visits None.
    #[inline(always)]
    pub fn for_owners(
        self,
        running: usize,
        limit: usize,
        author: impl Fn(usize) -> Author,
        mut visit: impl FnMut(Option<usize>),
    ) {
        let mut found = match author(running) {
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
            frame = self.caller(frame);
            match if frame == 0 { Author::Runner } else { author(frame) } {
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
}

#[cfg(test)]
mod tests {
    use seamsan_host::memory::Snapshot;

    use super::*;
    use crate::layout::LAYOUTS;

    const STATE: usize = 0x1000;
    const C_FRAME: usize = 0x1100;
    const EVAL_LOOP: Range<usize> = 1..2;

    fn frame(index: usize) -> usize {
        0x1200 + index * 0x100
    }

    /// A thread whose frame `n` is at instruction `n + 5`. Those in `entries` were called from C.
    fn thread(layout: &Layout, depth: usize, entries: &[usize]) -> Vec<usize> {
        let mut words = vec![0; 0x200];
        let mut put = |address: usize, value: usize| words[(address - STATE) / 8] |= value << (address % 8 * 8);
        put(STATE + layout.innermost.0, layout.innermost.1.map_or(frame(0), |_| C_FRAME));
        if let Some(offset) = layout.innermost.1 {
            put(C_FRAME + offset, frame(0));
        }
        for index in 0..depth {
            let (code, unit, is_entry) = (0x9000 * (index + 1), index + 5, entries.contains(&index));
            let mut caller = if index + 1 == depth { 0 } else { frame(index + 1) };
            match layout.entry {
                Entry::Flag { at, .. } if is_entry => put(frame(index) + at, 1),
                Entry::Shim { at } if is_entry => {
                    put(frame(index) + 0x80 + at, 3);
                    put(frame(index) + 0x80 + layout.previous, caller);
                    caller = frame(index) + 0x80;
                }
                _ => {}
            }
            put(frame(index) + layout.previous, caller);
            put(frame(index) + layout.code, code | usize::from(layout.minor >= 14));
            match layout.instruction {
                Instruction::Bytes { at } => put(frame(index) + at, 2 * unit),
                Instruction::Units { at } => put(frame(index) + at, unit),
                Instruction::Pointer { at, first } => put(frame(index) + at, code + first + 2 * unit),
            }
        }
        words
    }

    fn walker<'a>(layout: &'a Layout, words: &'a [usize]) -> Walker<'a, Snapshot<'a>> {
        Walker { layout, memory: Snapshot { start: STATE, words } }
    }

    #[test]
    fn every_version_gives_its_frames_in_groups() {
        for layout in &LAYOUTS {
            let (words, mut stack) = (thread(layout, 3, &[1, 2]), ManagedStack::default());
            let walker = walker(layout, &words);
            walker.walk(
                STATE,
                &EVAL_LOOP,
                |frame| Some((walker.code(frame) + walker.unit(frame) as usize) as u64),
                &mut stack,
            );
            let each_is_a_call = layout.minor < 11;
            assert_eq!(
                stack.frames,
                [(0x9005, each_is_a_call), (0x12006, true), (0x1B007, true)],
                "3.{}",
                layout.minor
            );
            let first_anchor = match layout.minor {
                ..11 => Anchor::Function(EVAL_LOOP),
                11 => Anchor::StackAddress(C_FRAME),
                _ => Anchor::StackAddress(frame(1) + 0x80),
            };
            assert_eq!(stack.anchors[0], first_anchor);
        }
    }

    #[test]
    fn a_function_that_is_returning_leaves_its_caller_running() {
        let layout = &LAYOUTS[5];
        let mut words = thread(layout, 2, &[0]);
        words[layout.innermost.0 / 8] = frame(0) + 0x80;
        assert_eq!([STATE, 0].map(|state| walker(layout, &words).running(state)), [frame(1), 0]);
    }

    #[test]
    fn frames_that_lead_in_a_circle_end_the_walk() {
        let layout = &LAYOUTS[0];
        let mut words = thread(layout, 2, &[]);
        words[(frame(1) + layout.previous - STATE) / 8] = frame(0);
        assert_eq!(walker(layout, &words).frames(STATE).count(), MAX_STEPS);
        walker(layout, &words).for_owners(frame(0), 1, |_| Author::Library, |_| panic!("there is no owner"));
    }

    #[test]
    fn own_lines_are_found_through_libraries_but_not_through_an_import_or_a_runner() {
        use Author::*;
        let owners = |authors: &[Author], limit| {
            let (words, mut found) = (thread(&LAYOUTS[3], authors.len(), &[]), Vec::new());
            let index = |address: usize| (address - frame(0)) / 0x100;
            walker(&LAYOUTS[3], &words).for_owners(
                frame(0),
                limit,
                |it| authors[index(it)],
                |it| found.push(it.map(index)),
            );
            found
        };
        assert_eq!(owners(&[Library, Library, User, Library, User, User], 2), [Some(2), Some(4)]);
        assert_eq!(owners(&[User, User, User], 2), [Some(1)]);
        assert_eq!(owners(&[Library, SetUp, User], 4), [None]);
        assert_eq!(owners(&[Library, User, SetUp, User], 4), [Some(1)]);
        assert_eq!(owners(&[Library, Runner, User], 4), []);
    }
}
