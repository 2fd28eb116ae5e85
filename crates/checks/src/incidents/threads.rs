//! The threads that had a hand in an incident, and how long ago its block was freed.

use alloc::{format, string::String};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seamsan_heap::Block;
use seamsan_platform::os;
use seamsan_process::stacks::{Path, ThreadId};
use seamsan_process::tables::hash;
use seamsan_wire::Threads;

/// The latest frees with a whole stack, each as the block's start and the time in microseconds. Only a free that came
/// just before the incident matters, so few are enough.
static FREES: [[AtomicU64; 2]; 256] = [const { [const { AtomicU64::new(0) }; _] }; _];

fn entry(block: &Block) -> &'static [AtomicU64; 2] {
    &FREES[hash(block.start) as usize % FREES.len()]
}

pub fn microseconds() -> u64 {
    os::now().as_micros() as u64
}

pub fn note_free(block: &Block) {
    if ThreadId::are_several() {
        let [start, time] = entry(block);
        time.store(microseconds(), Relaxed);
        start.store(block.start as u64, Relaxed);
    }
}

/// None unless two of the stacks are known to be from different threads. `now` is the time of the incident.
pub fn describe(block: &Block, here: Path, now: u64) -> Option<Threads> {
    let of = |stack| ThreadId::of(Path::from_id(stack));
    let ids = [of(block.alloc_stack), block.free_stack.map_or(ThreadId::Unknown, of), ThreadId::of(here)];
    let mut known = ids.into_iter().filter(|&id| id != ThreadId::Unknown);
    known.next().filter(|&first| known.any(|id| id != first))?;
    let ([alloc, free, here], [start, time]) = (ids.map(name), entry(block));
    let is_timed = !block.is_live() && start.load(Relaxed) == block.start as u64;
    Some(Threads {
        alloc,
        free,
        here,
        microseconds_since_free: is_timed.then(|| now.saturating_sub(time.load(Relaxed))),
    })
}

fn name(id: ThreadId) -> Option<String> {
    let ThreadId::Other(tid) = id else { return (id == ThreadId::Main).then(|| "the main thread".into()) };
    Some(name_of_thread(tid))
}

pub fn name_of_thread(tid: u32) -> String {
    if tid == os::pid() {
        return "the main thread".into();
    }
    let read = |path: &str| os::read_file(path.as_bytes()).ok();
    // A thread starts with its process's name.
    let own =
        read(&format!("/proc/self/task/{tid}/comm")).filter(|name| read("/proc/self/comm").as_ref() != Some(name));
    match own {
        Some(name) => format!("thread {tid} ({})", String::from_utf8_lossy(&name).trim_end()),
        None => format!("thread {tid}"),
    }
}
