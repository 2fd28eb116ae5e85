//! Finds the line of a call, in the source file that has the words of the code around it.

#![forbid(unsafe_code)]

use alloc::{boxed::Box, vec, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_host::tables::hash;
use seamsan_host::{lines, os, run, thread};

use super::nodes::{CALL, Node, PAIRS, SYMBOL};
use super::words::{RUNTIME_NAME, Sources};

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

/// Each is a hash of a question, above the answer. A script that uses a few of R's own functions asks thousands.
static RECENT: [AtomicU64; 1 << 16] = [const { AtomicU64::new(0) }; _];
const ANSWER_BITS: u32 = 26;

fn remembered(key: u64, find: impl FnOnce() -> u64) -> u64 {
    let entry = &RECENT[key as usize % RECENT.len()];
    if entry.load(Relaxed) >> ANSWER_BITS != key >> ANSWER_BITS {
        entry.store(key >> ANSWER_BITS << ANSWER_BITS | thread::in_checker(find), Relaxed);
    }
    entry.load(Relaxed) % (1 << ANSWER_BITS)
}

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
        Some(remembered(key, || self.search(call).unwrap_or(0))).filter(|&frame| frame != 0)
    }

    #[inline(never)]
    fn search(self, call: Node) -> Option<u64> {
        let place = self.nodes().position(|node| node == call)?;
        let Sources { paths, words: all, pieces } = sources();
        let piece = self.piece().and_then(|index| pieces.get(index));
        let line = || {
            let written = all.iter().skip(piece?.first_word as usize).take(piece?.length? as usize);
            // Which statement of a block is running is not known.
            let first = self.nodes().skip(place).find_map(Node::as_word).filter(|_| !call.first().is_text("{"))?;
            let earlier = self.nodes().take(place).filter(|node| node.as_word() == Some(first)).count();
            written.filter(|&&(word, _)| word == first).nth(earlier).map(|&(_, line)| line)
        };
        let path = piece.and_then(|piece| paths.get(piece.path as usize));
        lines::number("r", &self.function(), path.map(Vec::as_slice), line())
    }

    /// The index of the piece of source that has the same words.
    fn piece(self) -> Option<usize> {
        let find = || {
            let mut words = self.nodes().filter_map(Node::as_word).peekable();
            words.peek()?;
            let sum = words.fold(0, |sum, word| word.add_to(sum));
            sources().pieces.binary_search_by_key(&sum, |piece| piece.sum).ok()
        };
        let key = hash([self.body, self.body.first(), self.body.rest(), self.body.rest().first(), self.parameters]);
        (remembered(key, || find().map_or(0, |index| index as u64 + 1)) as usize).checked_sub(1)
    }

    /// In the order in which they are written.
    fn nodes(self) -> impl Iterator<Item = Node> {
        let mut pending = vec![self.body, self.parameters];
        let next = move || {
            let node = pending.pop()?;
            match node.kind() {
                // Its third part is a reference to the source, if any.
                CALL if node.first().is_text("function") => {
                    pending.extend([node.rest().rest().first(), node.rest().first()])
                }
                CALL | PAIRS => pending.extend([node.rest(), node.first(), node.tag()]),
                _ => {}
            }
            Some(node)
        };
        core::iter::from_fn(next).take(MAX_NODES)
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
