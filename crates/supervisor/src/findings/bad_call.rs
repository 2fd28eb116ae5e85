//! Calls that break their function's contract.

use seamsan_report::{Access, Kind, Operation, Related, Severity};
use seamsan_wire::scene::Awaited;
use seamsan_wire::{CallProblem, Frame, Gravity, Stack};

use super::draft::{Draft, Event};
use super::{bytes, signed};
use crate::modules::Modules;
use crate::symbols::{Detail, Symbolizer};

pub fn draft(function: &str, problem: &CallProblem, stack: &Stack, symbolizer: &mut Symbolizer) -> Draft {
    let said = |sentence, cause: &str| Draft {
        cause: Some(cause.into()),
        ..Draft::new(Kind::InvalidCall, Event::Said(sentence))
    };
    match *problem {
        CallProblem::Overlap { to, from, length } => {
            let shared = bytes(length.saturating_sub(to.abs_diff(from)));
            let sentence = format!("{function}() was given a source and a destination that overlap by {shared}");
            let mut draft = said(sentence, "use memmove, which allows that.");
            draft.finding.access =
                Some(Access { operation: Operation::Write, address: to, offset: None, size: Some(length) });
            if function == "memcpy" && has_old_memcpy(stack, symbolizer.modules) {
                draft.finding.severity = Severity::Note;
                draft.hints.push("the module was built for a glibc before 2.14, whose memcpy does allow it.".into());
            }
            draft
        }
        // The call fails as it would unwatched, and programs do try what they can get.
        CallProblem::Size(size) => {
            let size = if size == u64::MAX { "-1, or one that overflowed".into() } else { signed(size as i64) };
            let mut draft =
                said(format!("{function} was asked for a size of {size}"), "check how the size was computed.");
            draft.finding.severity = Severity::Note;
            draft
        }
        CallProblem::Rule { ref breach, ref cure, gravity, .. } => {
            let mut draft = said(format!("{function} {breach}"), cure);
            match gravity {
                Gravity::Tolerated => draft.finding.severity = Severity::Note,
                Gravity::Invalid => {}
                Gravity::DeadObject => draft.finding.kind = Kind::UseAfterFree,
            }
            draft
        }
        CallProblem::Wait { awaited, ref fork } => {
            let (what, cure) = endless_wait(awaited);
            let mut draft =
                said(format!("a forked child waits for ever for {what}"), "a child has only the thread that forked.");
            draft
                .hints
                .push(format!("{cure} Or start a new program in place of a fork, as multiprocessing's `spawn` does."));
            draft
                .finding
                .related
                .push(Related { event: "forked".into(), frames: symbolizer.stack(&fork.frames, Detail::Full) });
            draft
        }
    }
}

fn endless_wait(awaited: Awaited) -> (&'static str, &'static str) {
    match awaited {
        Awaited::Lock | Awaited::ReadWriteLock => (
            "a lock that was held in its parent",
            "fork before the other threads start, or take the lock around the fork with pthread_atfork.",
        ),
        Awaited::OpenMpTeam => (
            "OpenMP's threads, which stayed in its parent",
            "fork before the first parallel region, or give the child one thread with omp_set_num_threads(1).",
        ),
    }
}

fn has_old_memcpy(stack: &Stack, modules: &Modules) -> bool {
    let Some(&Frame::Native { module, .. }) = stack.frames.first() else { return false };
    let is_old = |elf: &crate::elf::Elf| {
        elf.dynamic_symbols().any(|symbol| symbol.name == b"memcpy")
            && !elf.section_contains(".dynstr", crate::arch::MEMCPY_VERSION)
    };
    modules.get(module).and_then(|module| module.inspect(is_old)) == Some(true)
}
