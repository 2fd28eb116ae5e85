//! A finding without routes may have stacks that ended before the own frames which the same finding has today.

use crate::{Finding, Frame};

/// The most native frames that a short stack has in such a finding.
const SHORT_NATIVE_FRAMES: usize = 4;

/// The lengths of the `alloc` and the `free` stack, where those are short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cut([Option<Length>; 2]);

impl Cut {
    pub const NONE: Self = Self([None; 2]);

    pub fn of(finding: &Finding) -> Option<Self> {
        let cut = Self([&finding.stacks.alloc, &finding.stacks.free].map(|stack| Length::if_short(stack)));
        (finding.block.as_ref().is_some_and(|block| !block.guarded) && cut != Self::NONE).then_some(cut)
    }

    pub fn applied_to(self, finding: &Finding) -> Finding {
        let mut short = finding.clone();
        for (length, stack) in self.0.into_iter().zip([&mut short.stacks.alloc, &mut short.stacks.free]) {
            if let Some(length) = length {
                length.cut(stack);
            }
        }
        short
    }
}

/// How many frames a short stack has. Inlined native ones do not count, since only debug information shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Length {
    native: usize,
    managed: usize,
}

impl Length {
    /// A short stack is its innermost native frames, then its innermost managed one.
    fn if_short(stack: &[Frame]) -> Option<Self> {
        let (native, managed) = stack.split_at(stack.iter().take_while(|frame| !frame.is_managed()).count());
        let calls = |frames: &[Frame]| frames.iter().filter(|frame| !frame.inlined).count();
        let is_short = calls(native) <= SHORT_NATIVE_FRAMES
            && calls(managed) <= 1
            && managed.iter().all(Frame::is_managed)
            && !starts_thread(stack.last()?);
        is_short.then(|| Self { native: calls(native), managed: managed.len() })
    }

    fn cut(self, stack: &mut Vec<Frame>) {
        let (managed, native): (Vec<_>, Vec<_>) = stack.drain(..).partition(Frame::is_managed);
        stack.extend(native.split_inclusive(|frame| !frame.inlined).take(self.native).flatten().cloned());
        stack.extend(managed.into_iter().take(self.managed));
    }
}

fn starts_thread(frame: &Frame) -> bool {
    frame.name() == Some("_start") || frame.is_c_library() && frame.name().is_none_or(|name| name.contains("clone"))
}
