//! Gathers the facts by which the supervisor explains a failure.

use alloc::vec::Vec;

use seamsan_platform::arch::Cursor;
use seamsan_platform::memory::peek;
use seamsan_process::stacks;
use seamsan_wire::scene::Scene;
use seamsan_wire::{Cause, Place, Stack};

use super::last_words;
use crate::linkage;
use crate::runtimes::RUNTIMES;
use crate::world::{self, Afterwards};

/// Enough to tell which library a thread is in, and from where.
const MAX_FRAMES: usize = 32;

/// For an incident whose thread may yet go on.
pub fn gather(cause: &Cause) -> Scene {
    if matches!(cause, Cause::Damage { .. } | Cause::Call { .. }) {
        return Scene::default();
    }
    Scene {
        linkage: linkage::describe(),
        unloads: linkage::unloads(),
        ended_runtime: RUNTIMES.all().find_map(|runtime| runtime.name_if_shut_down()).map(Into::into),
        ..Scene::default()
    }
}

/// The same with what costs more, if the process is about to die.
pub fn gather_all(cause: &Cause) -> Scene {
    let Cause::Signal(signal) = cause else { return gather(cause) };
    if !matches!(signal.place, Place::Unknown | Place::Mapping { .. }) {
        return gather(cause);
    }
    Scene {
        other_threads: other_threads(),
        last_words: if signal.number == libc::SIGABRT { last_words::gather() } else { Default::default() },
        ..gather(cause)
    }
}

fn other_threads() -> Vec<Stack> {
    let addresses_of = |thread: &world::StoppedThread| {
        let frames = stacks::frames(Cursor::interrupted(thread.context, peek));
        frames.take(MAX_FRAMES).map(|frame| frame.pc).collect::<Vec<_>>()
    };
    let threads = world::stopped(Afterwards::GoOn, |threads| threads.iter().map(addresses_of).collect::<Vec<_>>());
    // A runtime may need a lock to name its code, so the threads run again by now.
    let describe = |addresses: Vec<usize>| Stack {
        frames: addresses.into_iter().flat_map(|pc| stacks::describe_address(pc.wrapping_sub(1))).collect(),
        ..Stack::default()
    };
    threads.unwrap_or_default().into_iter().map(describe).collect()
}
