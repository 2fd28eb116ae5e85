//! The few lines with which a finding starts, in the text and on the page.

use std::path::Path;

use crate::source::Sources;
use crate::stack::{self, Role, Stack};
use crate::wording::{counted, shorten};
use crate::{BlockKind, Finding, Frame, Kind};

const MAX_SOURCE_CHARACTERS: usize = 100;
pub(crate) const MAX_NAME_CHARACTERS: usize = 120;

#[derive(PartialEq)]
pub(crate) struct Pointer {
    pub location: String,
    /// Empty if the source can't be read.
    pub source: String,
    /// "read here, in parse".
    pub event: String,
}

impl Finding {
    pub(crate) fn pointers(&self, directory: &Path, whole_paths: bool, sources: &mut Sources) -> Vec<Pointer> {
        let mut pointers = Vec::new();
        for stack in self.recorded_stacks() {
            // Which line of an interpreter happened on the damage tells nothing.
            if stack.role == Some(Role::Detected)
                && !pointers.is_empty()
                && stack.frames.iter().all(Frame::is_skippable)
            {
                continue;
            }
            for (index, frame) in stack::headline(stack.frames).into_iter().enumerate() {
                let pointer = Pointer {
                    location: frame.location(directory, whole_paths),
                    source: shorten(sources.line(frame).unwrap_or_default(), MAX_SOURCE_CHARACTERS),
                    event: self.event(stack, frame, index == 0),
                };
                // One call often leads to several of the events.
                if !pointers.contains(&pointer) {
                    pointers.push(pointer);
                }
            }
        }
        // From the effect, through the call, to the function's definition, which is the innermost frame.
        if self.kind == Kind::SignatureMismatch {
            pointers.reverse();
        }
        pointers
    }

    fn event(&self, stack: Stack, frame: &Frame, innermost: bool) -> String {
        let is_call = self.kind == Kind::SignatureMismatch && stack.role == Some(Role::Access);
        let mut event = match (frame.waiting, innermost) {
            _ if is_call && frame.is_managed() => "called here".to_owned(),
            (_, true) if is_call && stack.frames.get(1).is_none_or(Frame::is_managed) => "defined here".to_owned(),
            (true, _) => format!("{} by another thread while this one waited here", stack.verb),
            (false, true) => format!("{} here", stack.verb),
            (false, false) => "called from here".to_owned(),
        };
        let block = self.block.as_ref().filter(|block| block.kind != BlockKind::Library);
        if let (Some(Role::Alloc), true, Some(block)) = (stack.role, innermost, block) {
            event += &format!(": {}", counted(block.size, "byte"));
        }
        if let Some(name) = frame.name() {
            event += &format!(", in {}", shorten(name, MAX_NAME_CHARACTERS));
        }
        event
    }
}
