//! Node's half in the supervisor: words findings in JavaScript's terms.

use seamsan_report::{Frame, Kind};

use crate::cli::Checks;
use crate::findings::{Actor, Draft, Freer};
use crate::runtime::Runtime;

pub struct Node;

fn is_javascript(frame: &Frame) -> bool {
    frame.language == "javascript"
}

fn is_in(stack: &[Frame], name: &str) -> bool {
    stack.iter().take_while(|it| it.internal).any(|it| it.function.as_deref().is_some_and(|it| it.contains(name)))
}

impl Runtime for Node {
    fn name(&self) -> &'static str {
        "node"
    }

    fn is_internal(&self, frame: &Frame) -> bool {
        is_javascript(frame) && frame.file.as_deref().is_some_and(|file| file.contains("node:"))
    }

    fn is_setup(&self, frame: &Frame) -> bool {
        let is_entry =
            |name: &str| ["napi_register_module_v", "node_register_module_v"].iter().any(|it| name.starts_with(it));
        frame.function.as_deref().is_some_and(is_entry)
    }

    fn explain(&self, draft: &mut Draft, checks: &Checks) {
        let (block, stacks) = (&mut draft.finding.block, &draft.finding.stacks);
        if !stacks.access.iter().chain(&stacks.alloc).any(is_javascript) {
            return;
        }
        let is_buffer = is_in(&stacks.alloc, "AllocateExternalBackingStore");
        if let Some(block) = block.as_mut().filter(|_| is_buffer) {
            block.description = "an ArrayBuffer".into();
        }
        let is_by_script = matches!(draft.actor, Actor::Runtime | Actor::Generated);
        if is_by_script {
            draft.actor = Actor::Named("JavaScript code");
        }
        let cause = match draft.finding.kind {
            Kind::UseAfterFree if is_buffer => {
                draft.freer = if is_in(&stacks.free, "Sweep") { Freer::Collector } else { draft.freer };
                "a pointer does not keep its ArrayBuffer alive. Hold it with napi_create_reference for as long as it is used."
            }
            Kind::UseAfterFree if is_by_script => {
                "an external buffer's memory must live as long as the buffer. Free it in the finalizer that \
                 napi_create_external_buffer takes, or use napi_create_buffer_copy."
            }
            Kind::BufferOverflow if is_buffer => {
                "check the length that napi_get_buffer_info gives, and whether a terminator fits."
            }
            _ => {
                if draft.is_wild_access && !checks.gc_stress {
                    draft.hints.push(
                        "if the crash comes and goes, a reference may be missing. --gc-stress looks for that.".into(),
                    );
                }
                return;
            }
        };
        draft.cause = Some(cause.into());
    }
}
