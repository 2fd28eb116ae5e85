//! Finds the statements that Julia's interpreter is running. Each block of them has a marked frame on the GC stack, with
//! the interpreter's state just below it.
#![forbid(unsafe_code)]

use seamsan_host::memory::Memory;

use super::versions::Layout;

/// These two stop a walk through memory that is no longer what it was.
const MAX_GC_FRAMES: usize = 1024;
pub const MAX_EXPANSIONS: usize = 32;
const INTERPRETER_MARK: usize = 2;

#[derive(Debug, PartialEq, Eq)]
pub struct Statement {
    pub gc_frame: usize,
    /// The lowered code, or zero.
    pub source: usize,
    pub index: usize,
    /// The symbol of its function, or zero at top level.
    pub function: usize,
}

/// Takes a file's symbol, a line, and whether a macro's expansion led there.
pub type AddLine<'a> = dyn FnMut(usize, i32, bool) + 'a;

/// Innermost first.
pub fn running(memory: impl Memory, layout: &Layout, first_gc_frame: usize) -> impl Iterator<Item = Statement> {
    let field = move |object: usize, index: usize| memory.word(object.wrapping_add(index * 8));
    // The word below stays zero until the state is filled in.
    let is_interpreters = move |&frame: &usize| field(frame, 0) & 3 == INTERPRETER_MARK && field(frame - 8, 0) != 0;
    memory.list(first_gc_frame, 8).take(MAX_GC_FRAMES).filter(is_interpreters).map(move |gc_frame| {
        let state = gc_frame - 8 - layout.interpreter_words * 8;
        let function = Some(field(state, 1)).filter(|&instance| instance != 0).map_or(0, |it| field(field(it, 0), 0));
        Statement { gc_frame, source: field(state, 0), index: field(state, layout.interpreter_statement), function }
    })
}

pub fn lines_in_table(memory: impl Memory, source: usize, statement: usize, add: &mut AddLine) {
    let field = |object: usize, index: usize| memory.word(object.wrapping_add(index * 8));
    let (indexes, table) = (field(source, 1), field(source, 5));
    let (data, length) = (|array| field(array, 0), |array| field(array, 1));
    if statement >= length(indexes) {
        return;
    }
    let mut index = u32::from_ne_bytes(memory.bytes(data(indexes) + statement * 4)) as usize;
    for _ in 0..MAX_EXPANSIONS {
        if !(1..=length(table)).contains(&index) {
            return;
        }
        let node = field(data(table), index - 1);
        let line_and_parent = field(node, 3);
        index = line_and_parent >> 32;
        add(field(node, 2), line_and_parent as i32, index != 0);
    }
}

#[cfg(test)]
mod tests {
    use seamsan_host::memory::Snapshot;

    use super::*;

    const START: usize = 0x1000;

    fn at(word: usize) -> usize {
        START + word * 8
    }

    #[test]
    fn only_marked_frames_with_a_state_are_statements() {
        let layout = crate::versions::find(1, 10).unwrap();
        let mut words = [0; 32];
        // A compiled function's frame, one whose state is not filled in, and a whole one.
        (words[0], words[1], words[10], words[11], words[30]) = (4, at(10), INTERPRETER_MARK, at(30), INTERPRETER_MARK);
        (words[22], words[27], words[29]) = (0xC0DE0, 7, 1);
        let found: Vec<_> = running(Snapshot { start: START, words: &words }, layout, at(0)).collect();
        assert_eq!(found, [Statement { gc_frame: at(30), source: 0xC0DE0, index: 7, function: 0 }]);
    }

    #[test]
    fn a_macros_line_comes_before_that_of_its_call() {
        let mut words = [0; 24];
        (words[1], words[5], words[6], words[7], words[8], words[9]) = (at(6), at(8), at(10), 2, at(11), 2);
        (words[10], words[11], words[12]) = (2 << 32, at(14), at(18));
        (words[16], words[17], words[20], words[21]) = (0xF11E, 12, 0xAC0, 1 << 32 | 300);
        let lines = |statement| {
            let mut lines = Vec::new();
            lines_in_table(Snapshot { start: START, words: &words }, at(0), statement, &mut |a, b, c| {
                lines.push((a, b, c))
            });
            lines
        };
        assert_eq!([0, 1, 2].map(lines), [vec![], vec![(0xAC0, 300, true), (0xF11E, 12, false)], vec![]]);
    }
}
