//! R's half in the supervisor: reads the sources, and words findings in R's terms.

mod sources;
#[path = "../words.rs"]
mod words;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use seamsan_report::{Frame, Kind};

use crate::cli::Checks;
use crate::findings::{Actor, Draft, Freer};
use crate::runtime::{Runtime, is_in_module};

pub struct R;

fn is_r(frame: &Frame) -> bool {
    frame.language == "r"
}

impl Runtime for R {
    fn name(&self) -> &'static str {
        words::RUNTIME_NAME
    }

    fn answer(&self, request: &[u8]) -> Option<Vec<u8>> {
        let (folder, script): (Vec<u8>, Option<Vec<u8>>) = seamsan_wire::decode_slice(request)?;
        let path = |bytes| PathBuf::from(OsString::from_vec(bytes));
        Some(seamsan_wire::encode(&sources::read(&path(folder), script.map(path))))
    }

    /// R keeps track of its own blocks, so one that is lost under it came from `R_Calloc` or `R_Realloc`.
    fn is_wrapper(&self, frame: &Frame) -> bool {
        is_in_module(frame, "libR.so")
    }

    fn is_setup(&self, frame: &Frame) -> bool {
        is_r(frame) && matches!(frame.function.as_deref(), Some("loadNamespace" | "library.dynam" | "dyn.load"))
    }

    fn explain(&self, draft: &mut Draft, checks: &Checks) {
        let (finding, stacks) = (&draft.finding, &draft.finding.stacks);
        if !stacks.access.iter().chain(&stacks.alloc).any(|frame| is_r(frame) || is_in_module(frame, "libR.so")) {
            return;
        }
        if draft.actor == Actor::Runtime {
            draft.actor = Actor::Named("R");
        }
        let is_vector = finding.block.as_ref().is_some_and(|block| block.allocator == "allocVector");
        let is_made_by_c = stacks.alloc.iter().find(|frame| !frame.internal).is_some_and(|frame| !frame.is_managed());
        let cause = match finding.kind {
            Kind::UseAfterFree if is_vector => {
                draft.freer = Freer::Collector;
                match is_made_by_c {
                    true => {
                        "PROTECT the vector before the next call that can allocate. To keep it beyond the .Call, use R_PreserveObject."
                    }
                    false => {
                        "a pointer does not keep a vector alive. Use R_PreserveObject, or store it in an external pointer's `prot`."
                    }
                }
            }
            Kind::BufferOverflow if is_vector => {
                "check the index against XLENGTH, and that REAL or INTEGER fits the vector's type."
            }
            Kind::Leak if stacks.alloc.iter().find(|frame| !frame.internal).is_some_and(Frame::is_users) => {
                "free it on every path. Rf_error, a warning and an interrupt jump past the free; R_alloc is released then too."
            }
            _ => {
                if draft.is_wild_access && !checks.gc_stress {
                    draft.hints.push(
                        "if the crash comes and goes, a PROTECT may be missing. --gc-stress looks for that.".into(),
                    );
                }
                return;
            }
        };
        draft.cause = Some(cause.into());
    }
}
