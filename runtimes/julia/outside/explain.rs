//! Says who freed a block in Julia's terms, and what a Julia programmer can do about it.

use seamsan_report::{Frame, Kind};

use super::{is_in_base, is_in_runtime, is_julia, is_named};
use crate::cli::Checks;
use crate::findings::{Actor, Draft, Freer};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Releaser {
    Collector,
    Finalizer,
    Resize,
    Other,
}

fn releaser(stack: &[Frame]) -> Releaser {
    let is_any = |frames: &[Frame], names| frames.iter().any(|frame| is_in_runtime(frame) && is_named(frame, names));
    let in_runtime = &stack[..stack.iter().take_while(|frame| is_in_runtime(frame)).count()];
    let sweeps = |frame: &Frame| frame.function.as_deref().is_some_and(|name| name.contains("sweep"));
    if is_any(in_runtime, &["_jl_gc_collect"]) || in_runtime.iter().any(sweeps) {
        Releaser::Collector
    } else if is_any(in_runtime, &["ijl_gc_managed_realloc", "gc_managed_realloc_", "jl_gc_realloc_string"]) {
        Releaser::Resize
    } else if is_any(stack, &["run_finalizer", "jl_gc_run_finalizers_in_list", "run_finalizers"]) {
        Releaser::Finalizer
    } else {
        Releaser::Other
    }
}

pub fn explain(draft: &mut Draft, checks: &Checks) {
    let finding = &draft.finding;
    let stacks = &finding.stacks;
    let is_julias = finding.block.as_ref().is_some_and(|block| block.allocator == "Julia");
    let (first, second) = (releaser(&stacks.free), releaser(&stacks.access));
    let is_by_julia_code = stacks.access.first().is_some_and(is_julia);
    if is_by_julia_code && draft.actor == Actor::Generated {
        draft.actor = Actor::Named("Julia code");
    }
    let help: &[&str] = match finding.kind {
        Kind::UseAfterFree if first == Releaser::Collector => {
            draft.freer = Freer::Collector;
            &[
                "nothing rooted the object: a Ptr, or an address in memory that Julia can't see, does not keep it alive.",
                "wrap every use of the pointer in GC.@preserve, or pass the object itself to ccall. If resize! or push! moved the data, take the pointer again.",
            ]
        }
        Kind::UseAfterFree if first == Releaser::Finalizer => &[
            "a finalizer freed the block because nothing rooted its owner. Keep the owner alive with GC.@preserve, or pass it to ccall through Base.unsafe_convert.",
        ],
        Kind::UseAfterFree if first == Releaser::Resize => {
            &["the array was resized, which moved its data. Take the pointer again after push!, resize! or sizehint!."]
        }
        Kind::DoubleFree if first == Releaser::Collector || second == Releaser::Collector => {
            if second == Releaser::Collector {
                draft.actor = Actor::Collector("Julia's collector");
            }
            match is_julias {
                true => &["the collector frees an array's data, so nothing else may free it or wrap it with own=true."],
                false => &[
                    "unsafe_wrap with own=true hands a buffer to the collector. If its library frees it, use own=false.",
                ],
            }
        }
        Kind::InvalidFree if is_julias => &["this memory belongs to Julia's collector, and only that may free it."],
        Kind::InvalidFree if second == Releaser::Collector => {
            &["unsafe_wrap with own=true needs the very address that malloc returned. For any other, use own=false."]
        }
        Kind::Leak if stacks.alloc.first().is_some_and(|frame| is_in_base(frame, &["libc.jl"])) => {
            &["the collector does not see this memory. Give it to Libc.free, directly or in a finalizer."]
        }
        _ => &[],
    };
    if let [cause, hints @ ..] = help {
        draft.advise_only(*cause);
        draft.hints.extend(hints.iter().map(|&hint| hint.into()));
    }
    if is_julias {
        if matches!(draft.finding.kind, Kind::BufferOverflow | Kind::BufferUnderflow) {
            explain_bounds(draft, checks);
        }
        skip_constructor(&mut draft.finding.stacks.alloc);
        skip_constructor(&mut draft.finding.stacks.free);
    }
    if draft.is_wild_access && draft.finding.stacks.access.iter().any(is_julia) && !checks.gc_stress {
        draft.hints.push("if the crash comes and goes, an object may lack a root. --gc-stress looks for that.".into());
    }
}

/// A default constructor has the line of its type's first field. The line that called it says more.
fn skip_constructor(stack: &mut [Frame]) {
    let first = stack.iter().take_while(|frame| frame.internal).count();
    if let [constructor, caller, ..] = &mut stack[first..]
        && constructor.inlined
        && caller.own
        && constructor.function.as_deref().is_some_and(|name| name.starts_with(char::is_uppercase))
    {
        constructor.own = false;
    }
}

fn explain_bounds(draft: &mut Draft, checks: &Checks) {
    let finding = &draft.finding;
    let was_seen_late = !finding.stacks.detected.is_empty();
    if was_seen_late && finding.kind == Kind::BufferOverflow && checks.align >= 16 {
        draft.hints.push("Julia pads large arrays to 64 bytes. Run again with --align 8 to stop at the write.".into());
    }
    if was_seen_late || finding.stacks.access.first().is_some_and(is_julia) {
        draft.hints.push("if @inbounds hides the index, julia --check-bounds=yes checks it again.".into());
    }
}
