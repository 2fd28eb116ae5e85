//! What makes two findings the same bug.
//!
//! A fingerprint hashes the kind and a few frames of each stack. An own line counts by its text and not by its number,
//! which tells the lines of one function apart and still survives edits above them.

use std::borrow::Cow;
use std::ptr;

use sha2::{Digest, Sha256};

use crate::source::Sources;
use crate::stack::{Role, file_name, innermost_own};
use crate::{Finding, Frame, Kind, Stacks};

/// Equal lines are told apart by counting their copies this far above. Further would let distant edits interfere.
const COPY_SEARCH_LINES: usize = 100;

/// Which findings get one fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Grouping {
    /// Those of one faulty line, whichever managed lines lead to it.
    Line,
    /// Those that also have the same managed lines.
    Route,
}

impl Finding {
    /// Call this once the kind and the stacks are final. It reads the source files of own frames.
    pub fn set_fingerprint(&mut self) {
        let compiled = self.as_compiled();
        let [line, route] = [Grouping::Line, Grouping::Route].map(|grouping| compiled.fingerprint_by(grouping));
        self.fingerprint = line;
        // A finding that was merged from several routes has the stacks of only one.
        if self.routes.len() <= 1 {
            let caller = self.stack(self.faulty_role()).iter().find(|frame| frame.is_managed() && frame.is_users());
            self.routes = [(route, caller.cloned())].into();
        }
    }

    /// Without Cython's frames, which need the generated C at hand. Fingerprints and rules must not depend on that.
    pub fn as_compiled(&self) -> Cow<'_, Self> {
        let mut finding = Cow::Borrowed(self);
        if self.recorded_stacks().into_iter().flat_map(|stack| stack.frames).any(|it| it.language == Frame::CYTHON) {
            let Stacks { access, detected, free, alloc, blame, other } = &mut finding.to_mut().stacks;
            for stack in [access, detected, free, alloc, blame, other] {
                stack.retain(|frame| frame.language != Frame::CYTHON);
            }
        }
        finding
    }

    pub(crate) fn fingerprint_by(&self, grouping: Grouping) -> String {
        let mut sources = Sources::new("");
        self.digest(grouping, |frame| position(frame, self.kind, &mut sources))
    }

    /// The fingerprint without positions within functions.
    pub(crate) fn outline(&self, grouping: Grouping) -> String {
        self.digest(grouping, |_| String::new())
    }

    /// An own frame has no source to quote, so an edit above it changes the fingerprint.
    pub(crate) fn has_fragile_fingerprint(&self, grouping: Grouping) -> bool {
        let mut sources = Sources::new("");
        let mut frames = self.telling_frames(grouping).into_iter().flat_map(|(_, frames)| frames);
        frames.any(|frame| frame.own && sources.locate(frame).is_none())
    }

    fn digest(&self, grouping: Grouping, mut position: impl FnMut(&Frame) -> String) -> String {
        let mut hash = Sha256::new_with_prefix(self.kind.name());
        self.libraries.iter().for_each(|library| hash.update(library_name(library)));
        for (role, frames) in self.telling_frames(grouping) {
            hash.update(role.name());
            for frame in frames {
                hash.update(format!("\0{}\0{}\0", identity(frame), position(frame)));
            }
        }
        hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The frames that identify the bug: for each stack that counts, innermost first.
    pub(crate) fn telling_frames(&self, grouping: Grouping) -> Vec<(Role, Vec<&Frame>)> {
        let has = |role| !self.stack(role).is_empty();
        let sites: &[(Role, PickFrames)] = match (has(Role::Access), self.kind) {
            (true, Kind::Crash) => &[(Role::Access, whole_site)],
            (true, Kind::UseAfterFree | Kind::DoubleFree) => &[(Role::Access, whole_site), (Role::Free, short_site)],
            (true, _) => &[(Role::Access, whole_site), (Role::Alloc, short_site)],
            // Where damage comes to light is chance, so `detected` counts only when nothing else is known.
            (false, _) if !has(Role::Alloc) && !has(Role::Free) => &[(Role::Detected, whole_site)],
            (false, Kind::UseAfterFree) => &[(Role::Free, short_site), (Role::Alloc, allocation_site)],
            (false, _) => &[(Role::Alloc, allocation_site)],
        };
        let in_order = |&(role, site): &(Role, PickFrames)| {
            let stack = self.stack(role);
            let mut chosen = site(stack);
            if grouping == Grouping::Line && stack.iter().any(Frame::is_managed) {
                self.drop_route(role, &mut chosen);
            }
            (role, stack.iter().filter(|frame| chosen.iter().any(|it| ptr::eq(*it, *frame))).collect())
        };
        sites.iter().map(in_order).collect()
    }

    /// The stack that holds the faulty line, or the best clue to it.
    fn faulty_role(&self) -> Role {
        [Role::Access, Role::Alloc, Role::Free]
            .into_iter()
            .find(|&role| !self.stack(role).is_empty())
            .unwrap_or(Role::Detected)
    }

    /// Removes from the frames chosen for a stack those that only tell how the faulty line was reached.
    fn drop_route<'a>(&'a self, role: Role, chosen: &mut Vec<&'a Frame>) {
        let is_faulty_stack = role == self.faulty_role();
        let is_overrun = matches!(self.kind, Kind::BufferOverflow | Kind::BufferUnderflow);
        let (accessor, allocator) = (culprit(&self.stacks.access), culprit(&self.stacks.alloc));
        let mut native = self.stack(self.faulty_role()).iter().take_while(|frame| !frame.is_managed());
        if let Some(line) = native.find(|frame| frame.is_users()) {
            // Which library function made or freed the block differs from caller to caller, as their lines do.
            chosen.retain(|frame| !frame.is_managed() && (is_faulty_stack || frame.own));
            chosen.extend(is_faulty_stack.then_some(line));
        } else if is_overrun && accessor.zip(allocator).is_some_and(|(a, b)| a.module.is_some() && a.module == b.module)
        {
            // A library that overruns its own block.
            chosen.retain(|frame| !frame.is_managed());
        } else if is_overrun && !is_faulty_stack && accessor.is_some_and(Frame::is_users) {
            // A managed line that overruns whichever block it is given.
            chosen.clear();
        }
    }
}

/// Chooses the frames of a stack that count.
type PickFrames = fn(&[Frame]) -> Vec<&Frame>;

/// The first frame that is not internal. Inlined library frames are passed over: only debug information shows them.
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
        let caller = frames.iter().skip_while(|frame| !ptr::eq(*frame, wrapper)).nth(1);
        site.extend(caller.filter(|frame| frame.own && !frame.is_managed()));
    }
    site
}

/// Without its folder and its version.
fn library_name(path: &str) -> &str {
    file_name(path).split('.').next().unwrap_or_default()
}

fn identity(frame: &Frame) -> String {
    // Whether a library's source file is known depends on the debug information installed.
    let file = frame.file.as_deref().filter(|_| frame.own || frame.is_managed()).map_or("", file_name);
    let module = || frame.module.as_deref().map_or("", library_name);
    format!("{file}\0{}", frame.name().map_or_else(|| module().to_owned(), without_serial_numbers))
}

fn position(frame: &Frame, kind: Kind, sources: &mut Sources) -> String {
    if frame.own
        && let Some((lines, index)) = sources.locate(frame)
    {
        let text: String = squeezed(&lines[index]).collect();
        let above = &lines[index.saturating_sub(COPY_SEARCH_LINES)..index];
        return format!("{text}\0{}", above.iter().filter(|line| squeezed(line).eq(text.chars())).count());
    }
    // A library's loop may fault at any of its instructions, and these move with each build of it.
    let name_is_enough = !frame.own && !frame.is_managed() && frame.name().is_some() && kind != Kind::Leak;
    match (frame.line, frame.offset) {
        _ if frame.is_skippable() || name_is_enough => String::new(),
        (Some(line), _) if frame.own || frame.module.is_none() => format!("line {line}"),
        (_, Some(offset)) if frame.module.is_some() => format!("offset {offset}"),
        (Some(line), _) => format!("line {line}"),
        _ => String::new(),
    }
}

fn squeezed(line: &str) -> impl Iterator<Item = char> {
    line.chars().filter(|character| !character.is_whitespace())
}

/// Puts `*` for what compilers number afresh, as in `Main$$Lambda/0x00007f12.run`, `lambda$main$0` and Julia's `#12`.
pub(crate) fn without_serial_numbers(name: &str) -> String {
    let mut stable = String::new();
    for character in name.chars() {
        let stem = stable.strip_suffix('*').unwrap_or(&stable);
        let in_address = stem.ends_with("0x") && character.is_ascii_hexdigit();
        let in_counter = stem.ends_with(['$', '#']) && character.is_ascii_digit();
        if !in_address && !in_counter {
            stable.push(character);
        } else if !stable.ends_with('*') {
            stable.push('*');
        }
    }
    stable
}
