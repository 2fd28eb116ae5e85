//! Ruby's half in the supervisor: words findings in Ruby's terms.

use seamsan_report::{Frame, Kind};

use crate::cli::Checks;
use crate::findings::{Actor, Draft, Freer};
use crate::runtime::{Runtime, is_in_module};

pub struct Ruby;

fn is_ruby(frame: &Frame) -> bool {
    frame.language == "ruby"
}

fn is_interpreter(frame: &Frame) -> bool {
    frame.internal && (is_in_module(frame, "libruby") || is_in_module(frame, "ruby"))
}

impl Runtime for Ruby {
    fn name(&self) -> &'static str {
        "ruby"
    }

    fn is_internal(&self, frame: &Frame) -> bool {
        is_ruby(frame) && frame.file.as_deref().is_some_and(|file| file.contains("<internal:"))
    }

    fn is_setup(&self, frame: &Frame) -> bool {
        !frame.is_managed() && frame.function.as_deref().is_some_and(|name| name.starts_with("Init_"))
    }

    /// The only blocks of Ruby's that count as lost are those that it has allocated for an extension.
    fn is_wrapper(&self, frame: &Frame) -> bool {
        is_interpreter(frame)
    }

    fn explain(&self, draft: &mut Draft, checks: &Checks) {
        let (block, stacks) = (&mut draft.finding.block, &draft.finding.stacks);
        if !stacks.access.iter().chain(&stacks.alloc).any(is_ruby) {
            return;
        }
        if draft.actor == Actor::Runtime {
            draft.actor = Actor::Named("Ruby");
        }
        let is_rubys = stacks.alloc.first().is_some_and(is_interpreter);
        let caller = |stack: &'_ [Frame]| stack.iter().find(|frame| !frame.internal).cloned();
        let is_freed_by_call = caller(&stacks.free)
            .is_some_and(|it| !it.is_managed() && it.callee.as_deref().is_none_or(|it| it.ends_with("free")));
        let sweeps = stacks
            .free
            .iter()
            .any(|frame| frame.function.as_deref().is_some_and(|it| it.contains("sweep") || it == "rb_gc"));
        let makes_string = |frame: &Frame| {
            frame.function.as_deref().is_some_and(|name| name.starts_with("rb_str_") || name.starts_with("str_"))
        };
        if let Some(block) =
            block.as_mut().filter(|_| stacks.alloc.iter().take_while(|it| it.internal).any(makes_string))
        {
            block.description = "a String's buffer".into();
        }
        let cause = match draft.finding.kind {
            Kind::UseAfterFree if is_rubys && (sweeps || !is_freed_by_call) => {
                draft.freer = if sweeps { Freer::Collector } else { draft.freer };
                "a pointer does not keep its object alive, nor in place when it grows. Put RB_GC_GUARD after the pointer's \
                 last use, and mark each VALUE that a struct holds in its dmark function."
            }
            Kind::Leak if is_rubys => {
                "give each to xfree. rb_raise jumps past that; ALLOCV_N and rb_ensure release it then too."
            }
            _ => {
                if draft.is_wild_access && !checks.gc_stress {
                    draft.hints.push(
                        "if the crash comes and goes, a VALUE may be unmarked. --gc-stress looks for that.".into(),
                    );
                }
                return;
            }
        };
        draft.cause = Some(cause.into());
    }
}
