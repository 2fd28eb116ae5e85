//! Gathers the facts by which the supervisor explains a failure.

use alloc::vec::Vec;

use seamsan_platform::arch::{Cursor, Position};
use seamsan_platform::blocked_call::Harm;
use seamsan_platform::memory::peek;
use seamsan_platform::os;
use seamsan_process::{copies, stacks};
use seamsan_wire::scene::Scene;
use seamsan_wire::{Cause, Place, Stack};

use super::last_words;
use crate::linkage;
use crate::runtimes::RUNTIMES;
use crate::world::{self, Afterwards};

/// Enough to tell which library a thread is in, and from where.
const MAX_FRAMES: usize = 64;

/// For an incident whose thread may yet go on.
pub fn gather(cause: &Cause) -> Scene {
    if matches!(cause, Cause::Damage { .. } | Cause::Call { .. } | Cause::Variable { .. } | Cause::Race(_)) {
        return Scene::default();
    }
    Scene {
        linkage: linkage::describe(),
        unloads: linkage::unloads(),
        ended_runtime: RUNTIMES.all().find_map(|runtime| runtime.name_if_shut_down()).map(Into::into),
        unlocked_runtime: RUNTIMES.all().find_map(|runtime| runtime.name_if_unlocked()).map(Into::into),
        ..Scene::default()
    }
}

/// The same with what costs more. Other threads run on, so this must come first.
pub fn gather_all(cause: &Cause) -> Scene {
    let may_be_race =
        matches!(cause, Cause::Signal(_) | Cause::Free { .. } | Cause::Access { .. } | Cause::Range { .. });
    let is_abort = matches!(cause, Cause::Signal(signal) if signal.number == libc::SIGABRT);
    // A process that goes on must not have another thread's transfer cut short, nor its timeout renewed.
    let is_crash =
        matches!(cause, Cause::Signal(signal) if matches!(signal.place, Place::Unknown | Place::Mapping { .. }));
    let can_stop = || {
        is_crash || !crate::production::is_on() && os::has_other_threads() && world::harm_of_a_stop() < Harm::CutShort
    };
    Scene {
        other_threads: if may_be_race && can_stop() { other_threads() } else { Vec::new() },
        last_words: if is_abort { last_words::gather() } else { Default::default() },
        ..gather(cause)
    }
}

fn other_threads() -> Vec<Stack> {
    let addresses_of = |thread: &world::StoppedThread| {
        let real = Cursor::interrupted(thread.context, peek);
        let shown = copies::at(real.pc - 1).and_then(|copy| copy.original(Position { pc: real.pc - 1, sp: real.sp }));
        let frames = stacks::frames(shown.map_or(real, |Position { pc, sp }| Cursor { pc: pc + 1, sp, ..real }));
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
