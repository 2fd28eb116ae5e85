//! Finds the native pointers that live Java objects hold, and keeps the JVM's own blocks out of the report.
//!
//! Scanning the Java heap as plain memory never misses a pointer, but finds those in garbage too, and so hides leaks.
//! It is what happens unless a walk of the live objects can be trusted in its place.

use alloc::{format, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::heap::{self, Block};
use seamsan_host::memory::ADDRESS_MASK;
use seamsan_host::os::Lock;
use seamsan_host::{run, stacks, thread};

use super::hotspot::{self, JavaHeap};
use super::jdk::{self, Code};
use super::jni::Env;
use super::jvmti::Jvmti;
use super::off_heap;
use super::suspension::Suspension;

const VISIT_OBJECTS: i32 = 0x100;

static MAY_HOLD_HANDLES: AtomicBool = AtomicBool::new(false);
static HAS_VIRTUAL_THREADS: AtomicBool = AtomicBool::new(false);
static WALK_HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static ARE_OTHERS_STOPPED: AtomicBool = AtomicBool::new(false);
static WALK_IS_STALE: AtomicBool = AtomicBool::new(false);
static ROOTS: Lock<Option<Vec<usize>>> = Lock::new(None);

/// The program has native memory of its own, without which the walk is not worth its time.
pub fn expect_handles() {
    if !MAY_HOLD_HANDLES.load(Relaxed) {
        MAY_HOLD_HANDLES.store(true, Relaxed);
    }
}

pub fn may_hold_handles() -> bool {
    MAY_HOLD_HANDLES.load(Relaxed)
}

/// Whether a walk would count for anything.
pub fn is_worth_walking() -> bool {
    run::settings().check_leaks && may_hold_handles() && !HAS_VIRTUAL_THREADS.load(Relaxed) && hotspot::is_running()
}

/// Their stacks lie in the Java heap, and the walk does not see a `long` in those.
pub fn expect_virtual_threads() {
    HAS_VIRTUAL_THREADS.store(true, Relaxed);
}

/// Java code has asked for native memory. Daemon threads go on after the walk, and may store new handles.
pub fn notice_activity() {
    if WALK_HAS_BEGUN.load(Relaxed) && !ARE_OTHERS_STOPPED.load(Relaxed) {
        WALK_IS_STALE.store(true, Relaxed);
    }
}

/// No collection comes first: a Cleaner that has yet to run holds its handle, and would run only because of it.
pub fn walk_java_heap() {
    if !is_worth_walking() {
        return;
    }
    WALK_HAS_BEGUN.store(true, Relaxed);
    let mut roots = Vec::new();
    // SAFETY: the callbacks have those signatures, and take the vector.
    let walk = || unsafe { Jvmti::get().follow_references(on_field as _, on_array as _, &mut roots) };
    if let Some(((), mut kept)) = thread::in_checker(walk).zip(ROOTS.lock()) {
        *kept = Some(roots);
    }
}

/// The JVM is about to stop its other threads for good. Stopping them a moment sooner keeps the walk true.
pub fn walk_at_end(env: Env) {
    let suspension = is_worth_walking().then(|| Suspension::begin(env)).flatten();
    ARE_OTHERS_STOPPED.store(suspension.is_some(), Relaxed);
    core::mem::forget(suspension);
    walk_java_heap();
}

/// The program goes on, so the walk says nothing of a later scan.
pub fn forget_walk() {
    if let Some(mut roots) = ROOTS.lock().filter(|_| hotspot::is_running()) {
        *roots = None;
        WALK_HAS_BEGUN.store(false, Relaxed);
        WALK_IS_STALE.store(false, Relaxed);
    }
}

fn consider(word: usize, roots: &mut Vec<usize>) {
    if heap::is_ours(word & ADDRESS_MASK) {
        roots.push(word);
    }
}

extern "C" fn on_field(_: i32, _: usize, _: i64, _: usize, value: usize, kind: i32, roots: &mut Vec<usize>) -> i32 {
    if matches!(kind as u8, b'J' | b'D') {
        consider(value, roots);
    }
    VISIT_OBJECTS
}

extern "C" fn on_array(
    _: i64,
    _: i64,
    _: usize,
    count: i32,
    kind: i32,
    start: *const u8,
    roots: &mut Vec<usize>,
) -> i32 {
    let width = match kind as u8 {
        b'J' | b'D' => 8,
        b'I' => 4,
        b'B' => 1,
        _ => return VISIT_OBJECTS,
    };
    if count > 0 {
        // SAFETY: the JVM passes this many elements of this type.
        let bytes = unsafe { core::slice::from_raw_parts(start, count as usize * width) };
        for word in bytes.windows(8).step_by(width).filter_map(|word| word.try_into().ok()) {
            consider(usize::from_le_bytes(word), roots);
            // The order that a `ByteBuffer` starts with.
            consider(usize::from_be_bytes(word), roots);
        }
    }
    VISIT_OBJECTS
}

pub fn for_each_root(keep: &mut dyn FnMut(usize)) {
    if let Some(roots) = ROOTS.try_lock() {
        roots.iter().flatten().copied().for_each(keep);
    }
}

/// The Java heap, if the walk can stand in for it.
pub fn trusted_heap() -> Result<&'static JavaHeap, &'static str> {
    if HAS_VIRTUAL_THREADS.load(Relaxed) {
        Err("it had virtual threads")
    } else if WALK_IS_STALE.load(Relaxed) {
        Err("its threads were still busy as it ended")
    } else if ROOTS.try_lock().is_none_or(|roots| roots.is_none()) {
        Err(if hotspot::is_running() { "it was not shut down" } else { "its live objects could not be listed" })
    } else {
        hotspot::java_heap().ok_or("its heap was not found")
    }
}

pub fn walked_heap() -> Option<Range<usize>> {
    let admit = |reason: &&str| {
        // What a scan between tests misses, the last one finds.
        if may_hold_handles() && (!hotspot::is_running() || thread::has_called_exit()) {
            let loss = "a JVM's leak check was weakened, so a handle that only garbage held could be missed";
            run::unwatched(&format!("{loss}: {reason}"));
        }
    };
    trusted_heap().inspect_err(admit).ok().map(|heap| heap.range.clone())
}

/// The JVM hides pointers to its blocks in ways that no scan follows, and does not free them at its end.
pub fn is_kept_by_jvm(block: &Block) -> bool {
    let callers = stacks::callers_of(block).map(|pc| jdk::code_at(pc - 1));
    off_heap::is_managed_by_jdk(block.family) || callers.filter(|&code| code != Code::System).last() == Some(Code::Jdk)
}
