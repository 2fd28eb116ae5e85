//! Says what a finding means to someone who writes Java.

use seamsan_report::{Finding, Frame, Kind};

use super::{is_native_method, java_method};
use crate::findings::advice::has_own_native_code;
use crate::findings::{Actor, Draft, Freer, library};

const FENCE: &str = "an object can be collected after its last use, even while one of its methods runs, and a native \
    address does not keep it alive. Put the call in try { ... } finally { Reference.reachabilityFence(owner); }.";
const REPEAT: &str = "this depends on when the collector runs. --gc-stress makes it happen on the first call.";
const MAY_BE_RACE: &str =
    "if this crash comes and goes, the collector may be freeing memory that the call uses. --gc-stress finds that.";
const AFTER_CLOSE: &str =
    "close() freed this memory. Use the object, and any view or address taken from it, only before that.";
const CLOSE: &str = "call close() on the Java object that holds this memory, best with try-with-resources.";

pub fn in_java_terms(draft: &mut Draft, gc_stress: bool) {
    let finding = &draft.finding;
    let access = &finding.stacks.access;
    let is_by_java = access.iter().find(|frame| !frame.internal).is_some_and(|frame| java_method(frame).is_some());
    let is_in_native_call = is_in_native_call(access);
    if is_by_java && matches!(draft.actor, Actor::Runtime | Actor::Generated) {
        let is_tail_call = access.iter().find(|frame| !frame.internal).is_some_and(is_native_method);
        draft.actor = Actor::Named(if is_tail_call { "native code" } else { "Java code" });
    }
    match (finding.kind, finding.stacks.free.iter().find_map(reaper)) {
        (Kind::UseAfterFree, Some(reaper)) => {
            (draft.freer, draft.cause) = (Freer::Cleanup(reaper), Some(FENCE.into()));
            draft.hints.extend((!gc_stress).then(|| REPEAT.into()));
        }
        (Kind::DoubleFree, first) => {
            if let Some(reaper) = first.or_else(|| access.iter().find_map(reaper)) {
                let help =
                    format!("{reaper} made one of the two frees. Let close() run the same action, at most once.");
                draft.hints.splice(..0, draft.cause.replace(help));
            }
        }
        (Kind::UseAfterFree, None) if is_closed(&finding.stacks.free) && finding.access.is_some() => {
            draft.cause = Some(AFTER_CLOSE.into());
        }
        (Kind::Leak, _) if finding.is_error() && is_held_by_object(finding) => draft.cause = Some(leak_help(finding)),
        (Kind::Crash, _) if is_in_native_call && !gc_stress && draft.is_wild_access => {
            draft.hints.push(MAY_BE_RACE.into());
        }
        _ => {}
    }
}

fn is_closed(free: &[Frame]) -> bool {
    free.iter().filter_map(java_method).any(|method| method.ends_with(".close"))
}

/// Not so for what JNI lends to native code, or what the user's own Java has taken from `Unsafe`.
fn is_held_by_object(finding: &Finding) -> bool {
    let alloc = &finding.stacks.alloc;
    let is_lent = finding
        .block
        .as_ref()
        .is_some_and(|block| block.allocator.starts_with("Get") || block.allocator == "NewGlobalRef");
    let is_unsafe = |frame: &Frame| java_method(frame).is_some_and(|method| method.starts_with("sun.misc.Unsafe."));
    let caller = alloc.iter().find(|frame| !frame.internal && !is_unsafe(frame));
    let is_direct = caller.is_some_and(|frame| frame.own && java_method(frame).is_some() && !is_native_method(frame));
    alloc.iter().any(|frame| java_method(frame).is_some()) && !is_lent && !is_direct
}

fn leak_help(finding: &Finding) -> String {
    match library::outermost(&finding.stacks.alloc) {
        _ if has_own_native_code(&finding.stacks) => {
            format!("{CLOSE} If none holds it, your native code must free it.")
        }
        Some(library) => format!("{CLOSE} If you do, the leak is in {library}: report it there."),
        None => CLOSE.into(),
    }
}

/// Native code that is not the JVM's lies above the innermost Java frame.
fn is_in_native_call(stack: &[Frame]) -> bool {
    let java = stack.iter().position(|frame| java_method(frame).is_some());
    java.is_some_and(|java| stack[..java].iter().any(|frame| !frame.internal) || is_native_method(&stack[java]))
}

/// The loop of a thread that frees for the collector. A Cleaner that the program runs itself has none below it.
fn reaper(frame: &Frame) -> Option<&'static str> {
    match java_method(frame)? {
        "java.lang.ref.Finalizer.runFinalizer" => Some("a finalizer"),
        "java.lang.ref.Reference.processPendingReferences" | "jdk.internal.ref.CleanerImpl.run" => Some("a Cleaner"),
        method if method.starts_with("com.sun.jna.internal.Cleaner$") && method.ends_with(".run") => Some("a Cleaner"),
        _ => None,
    }
}
