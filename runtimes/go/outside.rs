//! Go's half in the supervisor: knows cgo's glue and the `go` command, and words findings in Go's terms.

#[path = "names.rs"]
mod names;

use std::ffi::OsString;

use seamsan_report::{Frame, Kind, file_name};

use crate::cli::Checks;
use crate::elf::Elf;
use crate::findings::{Actor, Draft, Freer};
use crate::runtime::{Launcher, Runtime};

pub struct Go;

const KEEP_LINES: &str = "-ldflags=-s=false -w=false";

const GO_COMMAND: Launcher = Launcher {
    adjust: add_flags,
    gap: "programs that `go` has built without cgo are static, and were not checked",
    gap_as_child: "tests that `go test` has found in its cache were not checked: pass it -count=1",
};

/// `go test` would take results from its cache, and both it and `go run` would strip the C code's lines. A later flag
/// of the user's wins.
fn add_flags(command: &mut Vec<OsString>) {
    // `-C FOLDER` must be the first flag, before or after the verb.
    let after_folder = |place: usize| match command.get(place).and_then(|word| word.to_str()) {
        Some("-C" | "--C") => place + 2,
        Some(word) if word.starts_with("-C=") || word.starts_with("--C=") => place + 1,
        _ => place,
    };
    let (verb, flags) = (after_folder(1), after_folder(after_folder(1) + 1));
    let wanted: &[&str] = match command.get(verb).filter(|_| flags <= command.len()).and_then(|verb| verb.to_str()) {
        Some("test") => &[KEEP_LINES, "-count=1"],
        Some("run") => &[KEEP_LINES],
        _ => &[],
    };
    let defaults = std::env::var("GOFLAGS").unwrap_or_default();
    for flag in wanted.iter().filter(|flag| flag.split_once('=').is_some_and(|(name, _)| !defaults.contains(name))) {
        command.insert(flags, flag.into());
    }
}

fn is_go(frame: &Frame) -> bool {
    frame.language == "go"
}

fn has_go_function(stack: &[Frame], test: impl Fn(&str) -> bool) -> bool {
    stack.iter().any(|frame| is_go(frame) && frame.name().is_some_and(&test))
}

/// The function that Go code has called, if that was the allocator itself: `CString` for `C.CString`.
fn allocator(alloc: &[Frame]) -> Option<&str> {
    let called = alloc.iter().take_while(|frame| frame.internal).filter(|frame| is_go(frame));
    called.filter_map(|frame| Some(frame.name()?.split_once("._Cfunc_")?.1)).last()
}

impl Runtime for Go {
    fn name(&self) -> &'static str {
        "go"
    }

    fn launcher(&self, program: &Elf) -> Option<&'static Launcher> {
        program.section_contains(".go.buildinfo", b"path\tcmd/go\n").then_some(&GO_COMMAND)
    }

    fn is_glue(&self, frame: &Frame) -> bool {
        let name = frame.name().unwrap_or_default();
        let is_in_generated_file =
            || frame.file.as_deref().map(file_name).is_some_and(|it| matches!(it, "cgo-gcc-prolog" | "_cgo_export.c"));
        match is_go(frame) {
            true => names::is_glue(name),
            false => name.starts_with("_cgo_") || name.starts_with("x_cgo_") || is_in_generated_file(),
        }
    }

    fn moves_between_threads(&self, frame: &Frame) -> bool {
        is_go(frame)
    }

    fn is_internal(&self, frame: &Frame) -> bool {
        let is_machinery = |name: &str| ["runtime.", "testing.", "internal/"].iter().any(|it| name.starts_with(it));
        is_go(frame) && frame.name().is_some_and(is_machinery)
    }

    fn explain(&self, draft: &mut Draft, checks: &Checks) {
        let stacks = &draft.finding.stacks;
        if !stacks.access.iter().chain(&stacks.alloc).any(is_go) {
            return;
        }
        if stacks.access.first().is_some_and(is_go) {
            draft.actor = Actor::Named("Go code");
        }
        let is_finalized = has_go_function(&stacks.free, names::runs_finalizers);
        let cause = match draft.finding.kind {
            Kind::UseAfterFree if is_finalized => {
                draft.freer = Freer::Cleanup("a finalizer");
                "a C pointer does not keep its Go object alive. Put runtime.KeepAlive(object) after the pointer's last \
                 use, and let whatever stores the pointer hold the object too."
            }
            Kind::DoubleFree if is_finalized || has_go_function(&stacks.access, names::runs_finalizers) => {
                "a finalizer made one of the two calls. Where you free the block yourself, set its pointer to nil or \
                 remove the finalizer."
            }
            Kind::Leak
                if allocator(&stacks.alloc).is_some_and(|it| matches!(it, "CString" | "CBytes" | "_CMalloc")) =>
            {
                "Go's collector does not free C's memory. Give each to C.free, as in `defer C.free(unsafe.Pointer(p))`."
            }
            _ => {
                if draft.is_wild_access && !checks.gc_stress {
                    let hint = "if the crash comes and goes, a finalizer may run early. --gc-stress looks for that.";
                    draft.hints.push(hint.into());
                }
                return;
            }
        };
        draft.cause = Some(cause.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_follow_the_verb_and_the_folder() {
        for (given, expected) in [
            ("go test ./... -count=3", "go test -count=1 LINES ./... -count=3"),
            ("go -C lib test", "go -C lib test -count=1 LINES"),
            ("go test -C=lib .", "go test -C=lib -count=1 LINES ."),
            ("go test -C", "go test -C"),
            ("go run test", "go run LINES test"),
            ("go", "go"),
        ] {
            let mut command = given.split(' ').map(OsString::from).collect();
            add_flags(&mut command);
            assert_eq!(
                command,
                expected
                    .split(' ')
                    .map(|word| word.replace("LINES", KEEP_LINES))
                    .map(OsString::from)
                    .collect::<Vec<_>>()
            );
        }
    }
}
