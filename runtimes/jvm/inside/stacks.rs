//! Puts Java frames in their places among the native ones.

use alloc::vec::Vec;

use seamsan_host::heap::is_ours;
use seamsan_host::memory::{ADDRESS_LIMIT, Live, peek};
use seamsan_host::sampling::{self, Allowance, Budget};
use seamsan_host::stacks::{self, Anchor, Cursor, ManagedStack};
use seamsan_host::tables::hash;

use super::classes::Frame;
use super::hotspot::{self, JavaThread};
use super::jdk::{self, Code};
use super::{frames, leaks, trace};

const BLOCK_DEPTH: usize = 96;
const INCIDENT_DEPTH: usize = 512;
const MAX_NATIVE_RUN: usize = 128;

/// A Java line costs microseconds to find. So a native call gets it for a burst of blocks, and after that for as many
/// as the clock pays for.
const LOOKUP: Allowance = Allowance { savings: 4 << 10, interval: 128 };
static LOOKUPS: [Budget; 1 << 12] = [const { Budget::new() }; _];
/// Another caller may leave Java at the same place. It gets a few, out of one budget for all.
const FIRST_LOOKUPS: Allowance = Allowance { savings: 16, interval: 1 << 16 };
static CALLERS: [Budget; 1 << 12] = [const { Budget::new() }; _];
static NEW_CALLERS: Budget = Budget::new();

/// The nearest frames' words that point to code and methods, which lie far above small numbers and most Java heaps.
fn callers_above(sp: usize) -> u64 {
    const WORDS: usize = 96;
    const STACK_SIZE: usize = 1 << 20;
    let may_be_code =
        |&word: &usize| (1 << 40..ADDRESS_LIMIT).contains(&word) && word.abs_diff(sp) > STACK_SIZE && !is_ours(word);
    (sp..)
        .step_by(size_of::<usize>())
        .take(WORDS)
        .map(peek)
        .filter(may_be_code)
        .fold(0, |all, word| stacks::mix(all, word as u64))
}

fn may_look_up(exit: (usize, usize)) -> bool {
    let budget_for = |budgets: &'static [Budget], key: u64| &budgets[hash(key) as usize % budgets.len()];
    let now = sampling::now();
    budget_for(&LOOKUPS, hash(exit)).spend(LOOKUP, now)
        || budget_for(&CALLERS, callers_above(exit.0)).spend(FIRST_LOOKUPS, now) && NEW_CALLERS.spend(LOOKUP, now)
}

#[inline]
pub fn position() -> Option<Frame> {
    let thread = JavaThread::even_after_end().filter(|thread| thread.is_in_native())?;
    let exit = thread.exit_from_java()?;
    leaks::notice_activity();
    if !hotspot::is_running() || !may_look_up(exit) {
        return None;
    }
    let frames = trace::up_to_own_code(|depth| trace::without_waiting(thread, None, depth))?;
    trace::is_in_program_call(&frames).then(|| trace::responsible(&frames))?
}

pub fn walk(from: Cursor, stack: &mut ManagedStack) {
    let Some(thread) = JavaThread::current() else { return };
    // The JVM allocates for itself in every state, and in some its frames are not fit to be walked.
    if !thread.is_in_native() && !stack.is_for_incident {
        return;
    }
    let depth = if stack.is_for_incident { INCIDENT_DEPTH } else { BLOCK_DEPTH };
    let run = NativeRun::starting_at(from);
    let frames = match run.java {
        Some(top) if thread.is_in_java() => in_java_code(thread, top, depth),
        _ if thread.exit_from_java().is_none() => return,
        // The JDK's own code may hold the JVM's locks.
        _ if thread.is_in_native() && run.innermost == Code::Program => trace::whole(thread, depth),
        _ => trace::without_waiting(thread, None, depth).unwrap_or_default(),
    };
    // Each of the program's native methods, but for the innermost, has called back into Java.
    let mut groups = frames.chunk_by(|_, outer| !outer.is_native() || outer.class().is_jdk);
    let mut java_sp = run.java.map(|top| top.sp);
    let push = |group: &[Frame], stack: &mut ManagedStack| group.iter().for_each(|frame| _ = stack.push(frame.bits()));
    while let Some((caller, run)) = java_sp.and_then(|sp| program_caller(thread, sp)) {
        let Some(group) = groups.next() else { break };
        push(group, stack);
        stack.end_group(Anchor::StackAddress(caller.sp - 8));
        stack.resumptions.push(caller);
        java_sp = run.java.map(|top| top.sp);
    }
    groups.for_each(|group| push(group, stack));
}

/// Native frames that follow each other.
struct NativeRun {
    /// Whose the innermost is, the system's libraries aside.
    innermost: Code,
    has_program_code: bool,
    /// The frame of generated code at which they end.
    java: Option<Cursor>,
}

impl NativeRun {
    fn starting_at(start: Cursor) -> Self {
        let mut run = Self { innermost: Code::System, has_program_code: false, java: None };
        for frame in stacks::frames(start).take(MAX_NATIVE_RUN) {
            let code = jdk::code_at(frame.pc - 1);
            if run.innermost == Code::System {
                run.innermost = code;
            }
            if hotspot::is_generated_code(frame.pc - 1) {
                run.java = Some(frame);
                break;
            }
            run.has_program_code |= code == Code::Program;
        }
        run
    }
}

/// The next native frames above a Java frame that are the program's. The JVM calls Java too, as for reflection.
fn program_caller(thread: JavaThread, mut java_sp: usize) -> Option<(Cursor, NativeRun)> {
    loop {
        let caller = thread.native_caller(java_sp)?;
        let run = NativeRun::starting_at(caller);
        if run.has_program_code {
            return Some((caller, run));
        }
        java_sp = run.java.filter(|top| top.sp > java_sp)?.sp;
    }
}

/// A stub that copies or fills can't be walked from, but its caller can.
fn in_java_code(thread: JavaThread, top: Cursor, depth: usize) -> Vec<Frame> {
    let candidates = frames::possible_tops(Live, top);
    let walk = |top| trace::without_waiting(thread, Some(top), depth).filter(|frames| !frames.is_empty());
    candidates.into_iter().filter(|top| hotspot::is_generated_code(top.pc)).find_map(walk).unwrap_or_default()
}
