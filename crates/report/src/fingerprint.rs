//! What makes two findings the same bug.
//!
//! A fingerprint hashes the kind and a few frames of each stack. An own line counts by its text and not by its number,
//! which tells the lines of one function apart and still survives edits above them.

use sha2::{Digest, Sha256};

use crate::source::Sources;
use crate::stack::{file_name, innermost_own};
use crate::{Finding, Frame, Kind};

/// Equal lines are told apart by counting their copies this far above. Further would let distant edits interfere.
const COPY_SEARCH_LINES: usize = 100;

impl Finding {
    /// Call this once the kind and the stacks are final. It reads the source files of own frames.
    pub fn set_fingerprint(&mut self) {
        let mut sources = Sources::new("");
        self.fingerprint = self.digest(|frame| position(frame, &mut sources));
    }

    fn digest(&self, mut position: impl FnMut(&Frame) -> String) -> String {
        let mut hash = Sha256::new_with_prefix(self.kind.name());
        for frames in self.telling_frames() {
            hash.update([1]);
            for frame in frames {
                hash.update(format!("{}\0{}\0", identity(frame), position(frame)));
            }
        }
        hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn telling_frames(&self) -> Vec<Vec<&Frame>> {
        let stacks = &self.stacks;
        if stacks.access.is_empty() {
            // Where damage comes to light is chance, so `detected` counts only when nothing else is known.
            return match (self.kind, stacks.alloc.is_empty() && stacks.free.is_empty()) {
                (_, true) => vec![whole_site(&stacks.detected)],
                (Kind::UseAfterFree, _) => vec![allocation_site(&stacks.alloc), short_site(&stacks.free)],
                _ => vec![allocation_site(&stacks.alloc)],
            };
        }
        let cause = match self.kind {
            Kind::UseAfterFree | Kind::DoubleFree => short_site(&stacks.free),
            Kind::Crash => Vec::new(),
            _ => short_site(&stacks.alloc),
        };
        vec![whole_site(&stacks.access), cause]
    }
}

/// The first frame that is not machinery. Inlined library frames are passed over: only debug information shows them.
fn culprit(frames: &[Frame]) -> Option<&Frame> {
    frames.iter().find(|frame| frame.own || !(frame.internal || frame.inlined)).or(frames.first())
}

fn whole_site(frames: &[Frame]) -> Vec<&Frame> {
    culprit(frames).into_iter().chain(innermost_own(frames)).collect()
}

/// Only what a short stack has too: the innermost native frames and the managed ones.
fn short_site(frames: &[Frame]) -> Vec<&Frame> {
    culprit(frames).into_iter().chain(innermost_own(frames).into_iter().filter(|frame| frame.is_managed())).collect()
}

/// With no access to go by, the callers of a native wrapper such as `xmalloc` must be told apart.
fn allocation_site(frames: &[Frame]) -> Vec<&Frame> {
    let mut site = whole_site(frames);
    if let Some(wrapper) = culprit(frames).filter(|frame| !frame.is_managed()) {
        let caller = frames.iter().skip_while(|frame| !std::ptr::eq(*frame, wrapper)).nth(1);
        site.extend(caller.filter(|frame| frame.own && !frame.is_managed()));
    }
    site
}

fn identity(frame: &Frame) -> String {
    // Whether a library's source file is known depends on the debug information installed.
    let file = frame.file.as_deref().filter(|_| frame.own || frame.is_managed()).map_or("", file_name);
    let module = || frame.module.as_deref().map_or("", file_name).split('.').next().unwrap_or_default();
    format!("{file}\0{}", frame.name().map_or_else(|| module().to_owned(), without_serial_numbers))
}

fn position(frame: &Frame, sources: &mut Sources) -> String {
    if frame.own
        && let Some((lines, index)) = sources.locate(frame)
    {
        let squeezed = |line: &String| line.split_whitespace().collect::<String>();
        let text = squeezed(&lines[index]);
        let above = &lines[index.saturating_sub(COPY_SEARCH_LINES)..index];
        return format!("{text}\0{}", above.iter().filter(|line| squeezed(line) == text).count());
    }
    match (frame.line, frame.offset) {
        _ if frame.is_skippable() => String::new(),
        (Some(line), _) if frame.own || frame.is_managed() => format!("line {line}"),
        (_, Some(offset)) if frame.module.is_some() => format!("offset {offset}"),
        (Some(line), _) => format!("line {line}"),
        _ => String::new(),
    }
}

/// Drops what compilers number afresh, as in `Main$$Lambda/0x00007f12.run`, `lambda$main$0` and Julia's `#12`.
fn without_serial_numbers(name: &str) -> String {
    let mut stable = String::new();
    for character in name.chars() {
        let in_address = stable.ends_with("0x") && character.is_ascii_hexdigit();
        let in_counter = stable.ends_with(['$', '#']) && character.is_ascii_digit();
        if !in_address && !in_counter {
            stable.push(character);
        }
    }
    stable
}
