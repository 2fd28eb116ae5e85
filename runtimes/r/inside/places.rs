//! Finds the line of a call, in the source file that has the words of the code around it.

#![forbid(unsafe_code)]

use alloc::{boxed::Box, vec, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_host::tables::hash;
use seamsan_host::{lines, os, run, thread};

use super::nodes::{CALL, Node, PAIRS, SYMBOL};
use super::words::{RUNTIME_NAME, Sources, Word};

/// Code that is larger was made by a program.
const MAX_NODES: usize = 50_000;

/// A function, or an expression that is evaluated by itself.
#[derive(Clone, Copy)]
pub struct Code {
    pub parameters: Node,
    pub body: Node,
    /// What stood for the function in its call.
    pub name: Node,
}

/// Each is a hash of a call and its code, above the number of its frame or zero.
static RECENT: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];
const FRAME_BITS: u32 = 26;

fn sources() -> &'static Sources {
    static SOURCES: OnceBox<Sources> = OnceBox::new();
    SOURCES.get_or_init(|| {
        let arguments = os::read_file(b"/proc/self/cmdline").unwrap_or_default();
        let arguments: Vec<_> = arguments.split(|&byte| byte == 0).collect();
        let after_option = arguments.array_windows().find(|[option, _]| *option == b"-f").map(|[_, path]| *path);
        let script = arguments.iter().find_map(|word| word.strip_prefix(b"--file=")).or(after_option);
        let request = seamsan_host::encode(&(&run::settings().directory, script.map(os::absolute)));
        let answer = run::ask(RUNTIME_NAME, request);
        Box::new(answer.and_then(|answer| seamsan_host::decode_slice(&answer)).unwrap_or_default())
    })
}

impl Code {
    /// None if the call is no part of this code.
    pub fn frame_of(self, call: Node) -> Option<u64> {
        // The collector reuses addresses, but hardly all of these together.
        let key = hash([call, call.first(), call.rest(), self.body, self.body.rest(), self.name]);
        let entry = &RECENT[key as usize % RECENT.len()];
        if entry.load(Relaxed) >> FRAME_BITS != key >> FRAME_BITS {
            let frame = thread::in_checker(|| self.search(call)).unwrap_or(0);
            entry.store(key >> FRAME_BITS << FRAME_BITS | frame, Relaxed);
        }
        Some(entry.load(Relaxed) % (1 << FRAME_BITS)).filter(|&frame| frame != 0)
    }

    fn search(self, call: Node) -> Option<u64> {
        let (words, before) = self.words(call)?;
        let sum = words.iter().fold(0, |sum, word| word.add_to(sum));
        let Sources { paths, words: all, pieces } = sources();
        let piece = pieces.binary_search_by_key(&sum, |piece| piece.sum).ok().map(|index| pieces[index]);
        let piece = piece.filter(|_| !words.is_empty());
        let line = || {
            // Which statement of a block is running is not known.
            let first = words.get(before).filter(|_| !call.first().is_text("{"))?;
            let earlier = words[..before].iter().filter(|&word| word == first).count();
            let written = all.iter().skip(piece?.first_word as usize).take(piece?.length? as usize);
            written.filter(|(word, _)| word == first).nth(earlier).map(|&(_, line)| line)
        };
        let path = piece.and_then(|piece| paths.get(piece.path as usize));
        lines::number("r", &self.function(), path.map(Vec::as_slice), line())
    }

    /// Its words, and how many come before the call.
    fn words(self, call: Node) -> Option<(Vec<Word>, usize)> {
        let (mut words, mut before, mut pending) = (Vec::new(), None, vec![self.body, self.parameters]);
        for _ in 0..MAX_NODES {
            let Some(node) = pending.pop() else { return Some((words, before?)) };
            before = before.or((node == call).then_some(words.len()));
            match node.kind() {
                // Its third part is a reference to the source, if any.
                CALL if node.first().is_text("function") => {
                    pending.extend([node.rest().rest().first(), node.rest().first()])
                }
                CALL | PAIRS => pending.extend([node.rest(), node.first(), node.tag()]),
                _ => words.extend(node.as_word()),
            }
        }
        None
    }

    fn function(self) -> Vec<u8> {
        let is_member = self.name.kind() == CALL && ["::", ":::", "$"].iter().any(|it| self.name.first().is_text(it));
        match self.name {
            Node(0) => b"<top level>".into(),
            name if name.kind() == SYMBOL => name.text().collect(),
            name if is_member => name.rest().rest().first().text().collect(),
            _ => b"<anonymous>".into(),
        }
    }
}
