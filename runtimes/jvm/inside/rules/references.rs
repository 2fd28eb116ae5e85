//! References that are used after their end. A local one is the address of a slot in a block of HotSpot's, whose slots
//! are handed out in order and all taken back when the native method returns. A deleted one's slot holds zero.

#![forbid(unsafe_code)]

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_host::calls::Caller;
use seamsan_host::memory::peek;
use seamsan_host::run::Gravity;
use seamsan_host::tables::Table;
use seamsan_host::{heap, stacks};

use super::super::hotspot::{HandleBlock, JavaThread};
use super::super::jni::{Env, Object};
use super::JniCall;

/// So many of the references from each call in the program's code get their stacks kept, and their slots varied.
const FIRST_CALLS: u32 = 16;
/// The low bits of a reference. From Java 21 on, a global one has the other.
const TAGS: usize = 3;
const WEAK: usize = 1;

/// For each slot, the stack of the call that filled it, or [`SEVERAL`].
static MAKERS: Table<64> = Table::new();
/// And a hash of that call's address.
static MAKING_CALLS: Table<64> = Table::new();
const SEVERAL: u32 = u32::MAX;
/// For each block, how many slots were skipped at its start.
static SKIPPED: Table<64> = Table::new();
/// A global reference, of which local ones are made to skip slots.
static FILLER: OnceBox<Object> = OnceBox::new();

pub fn start(env: Env) {
    if let Some(filler) = env.class(c"java/lang/Object").map(|class| env.new_global(class)) {
        let _ = FILLER.set(filler.into());
    }
}

/// Each native method would start with the same slots, where a kept reference would find another object and pass for
/// valid. So in their first calls they start at different ones.
fn slots_to_skip() -> usize {
    /// Most methods make fewer references than this. A block has 32 slots.
    const STRIDE: usize = 4;
    const STARTS: usize = 7;
    static TURN: AtomicUsize = AtomicUsize::new(0);
    TURN.fetch_add(1, Relaxed) % STARTS * STRIDE
}

fn begin_block(block: HandleBlock, env: Env, skips: usize) {
    if let Some((&filler, skipped)) = FILLER.get().zip(SKIPPED.value(block.address as u64)) {
        skipped.store(skips as u32, Relaxed);
        for _ in 0..skips {
            env.delete_local(env.new_local(filler));
        }
    }
}

pub fn before_new(thread: JavaThread, caller: Caller) {
    static COUNTS: Table<256> = Table::new();
    let place = caller.cursor().pc;
    let Some((block, count)) = thread.handle_block().zip(COUNTS.value(place as u64)) else { return };
    let is_early = count.load(Relaxed) < FIRST_CALLS;
    if is_early {
        count.fetch_add(1, Relaxed);
    }
    if block.used() == 0 {
        begin_block(block, thread.env(), if is_early { slots_to_skip() } else { 0 });
    }
    let Some(slot) = block.next_slot() else { return };
    let Some((maker, call)) = MAKERS.value(slot as u64).zip(MAKING_CALLS.value(slot as u64)) else { return };
    match maker.load(Relaxed) {
        0 if is_early => {
            call.store(place as u32, Relaxed);
            maker.store(stacks::record(caller), Relaxed);
        }
        known if known == 0 || call.load(Relaxed) != place as u32 => maker.store(SEVERAL, Relaxed),
        _ => {}
    }
}

enum Fault {
    Outlived,
    Deleted,
}

/// `active` is the calling thread's block. Every block of the JVM's heap that has its size and holds slots is such a one.
fn fault_of(reference: usize, active: HandleBlock) -> Option<Fault> {
    let slot = reference & !TAGS;
    if reference == 0 || reference & WEAK != 0 {
        return None;
    }
    if reference == slot && heap::is_ours(slot) {
        let (holder, sample) = heap::find(slot).zip(heap::live_block_at(active.address))?;
        let block = active.at(holder.start + (active.address - sample.start));
        let was_skipped =
            || SKIPPED.value(block.address as u64).is_some_and(|it| block.index_of(slot) < it.load(Relaxed) as usize);
        let is_unused = || block.index_of(slot) >= block.used() || peek(slot) == 0 && was_skipped();
        if holder.size == sample.size && (!holder.is_live() || is_unused()) {
            return Some(Fault::Outlived);
        }
    }
    (peek(slot) == 0).then_some(Fault::Deleted)
}

impl JniCall<'_> {
    pub(super) fn check_references(&self, thread: JavaThread) {
        let Some(active) = thread.handle_block() else { return };
        for &place in self.function.references() {
            let reference = self.held.arguments[place];
            let Some(fault) = fault_of(reference, active) else { continue };
            let made =
                MAKERS.value(reference as u64).map(|maker| maker.load(Relaxed)).filter(|it| ![0, SEVERAL].contains(it));
            let is_ignored =
                place == 1 && self.function.is_for_static_member() && self.own_error() == Gravity::Tolerated;
            let (breach, cure, gravity) = match fault {
                Fault::Outlived => (
                    "was given a local reference from a call that had returned",
                    "a local reference ends with its native method, or at PopLocalFrame. To keep the object, take \
                     NewGlobalRef of it.",
                    Gravity::Invalid,
                ),
                Fault::Deleted => (
                    "was given a reference that had been deleted",
                    "don't use a reference, or a copy of it, after DeleteLocalRef or DeleteGlobalRef.",
                    Gravity::DeadObject,
                ),
            };
            return self.report(breach, cure, if is_ignored { Gravity::Tolerated } else { gravity }, made);
        }
    }
}
