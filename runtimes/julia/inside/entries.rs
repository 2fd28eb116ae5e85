//! Stands at the entries of the collector's allocating functions. These may throw and run finalizers, so a hook only
//! decides, and then jumps on.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::HeldCall;
use seamsan_host::memory::read_array;
use seamsan_host::modules::Module;
use seamsan_host::patch::{self, Detour};
use seamsan_host::{holding, run};

use super::blocks::{self, Kind, Request};
use super::sites::{self, CallSite};
use super::versions::{BIG_HEADER, CACHE_LINE, Entry, Layout, MAX_POOLED, TAG};
use super::{arch, arrays, ccalls, page_map, stress};

const MAX_ENTRIES: usize = 6;
/// Each version's first entry is its function for big objects.
pub const BIG: usize = 0;

/// The ways into the unpatched functions, in the order of the version's entries.
pub static ORIGINALS: [AtomicUsize; MAX_ENTRIES] = [const { AtomicUsize::new(0) }; _];
static SIZE_CLASSES: AtomicUsize = AtomicUsize::new(0);

holding!(fn hook_0 => |call| enter(0, call));
holding!(fn hook_1 => |call| enter(1, call));
holding!(fn hook_2 => |call| enter(2, call));
holding!(fn hook_3 => |call| enter(3, call));
holding!(fn hook_4 => |call| enter(4, call));
holding!(fn hook_5 => |call| enter(5, call));

pub fn open(module: &Module, layout: &Layout) -> Result<(), &'static str> {
    let prepare = |(name, _): &(&str, Entry)| Detour::prepare(module, name, true);
    let detours = layout.entries.iter().map(prepare).collect::<Result<Vec<_>, _>>()?;
    SIZE_CLASSES.store(module.private_symbol("jl_gc_sizeclasses").ok_or("its symbols were stripped")?.start, Relaxed);
    blocks::start(module)?;
    blocks::BIG_ALLOCATOR.set(detours[BIG].function.clone());
    page_map::start(module);
    sites::start(module);
    if layout.has_plain_arrays && arrays::start(module).is_none() {
        run::unwatched("the bounds of Julia's small arrays went unwatched: its code is not as expected");
    }
    if run::settings().gc_stress {
        stress::start(module)?;
        ccalls::start(module);
    }
    let hooks: [unsafe extern "C" fn(); MAX_ENTRIES] = [hook_0, hook_1, hook_2, hook_3, hook_4, hook_5];
    for ((detour, hook), original) in detours.iter().zip(hooks).zip(&ORIGINALS) {
        original.store(detour.original, Relaxed);
        // SAFETY: Julia has not started, the supervisor has checked the function, and the hook does its work.
        if !unsafe { patch::divert(module, detour.function.start, hook as usize) } {
            return Err("its code could not be changed");
        }
    }
    Ok(())
}

/// Returns where the call goes on.
#[inline(always)]
fn enter(index: usize, call: &mut HeldCall) -> usize {
    let mut next = ORIGINALS[index].load(Relaxed);
    let Some(&(_, entry)) = super::CORE.get().and_then(|core| core.layout?.entries.get(index)) else { return next };
    let caller = call.caller();
    let site = CallSite::of(caller);
    let announce = |kind, size| Request { kind, size, caller, is_for_program: site.is_some() }.announce();
    let is_sampled = || site.is_some_and(CallSite::guards);
    let [first, second, third, fourth, ..] = call.arguments;
    match entry {
        Entry::Pooled if is_sampled() => {
            let size = third as u32 as usize;
            announce(Kind::SmallObject(size), size + BIG_HEADER - TAG);
            (call.arguments[1], call.arguments[2], next) = (size, fourth, ORIGINALS[BIG].load(Relaxed));
        }
        Entry::Typed if second > MAX_POOLED - TAG => announce(Kind::BigObject, second.saturating_add(BIG_HEADER)),
        Entry::Typed if is_sampled() => {
            // The runtime fills the smallest boxes by whole atomic stores.
            let size = if second < 16 { second.next_multiple_of(8) } else { second };
            announce(Kind::SmallObject(size_class(size + TAG)), size + BIG_HEADER);
            (call.arguments[1], next) = (size + TAG, arch::allocate_big_with_tag as *const () as usize);
        }
        Entry::Pooled | Entry::Typed => {}
        Entry::Big => announce(Kind::BigObject, second.saturating_add(BIG_HEADER - TAG)),
        Entry::Buffer => announce(Kind::Buffer, first),
        // When a buffer shrinks, Julia copies as much as fits the rounded size.
        Entry::ResizedBuffer => {
            let rounded = second.checked_next_multiple_of(CACHE_LINE).unwrap_or(second);
            announce(Kind::Buffer, third.clamp(second, rounded));
        }
    }
    match site.filter(|_| stress::is_on()).and_then(|site| stress::collection_due(site.visit(), caller)) {
        Some(collection) => collection.before(call, next),
        None => next,
    }
}

fn size_class(size: usize) -> usize {
    let classes = (SIZE_CLASSES.load(Relaxed)..).step_by(4).map(|at| u32::from_ne_bytes(read_array(at)) as usize);
    classes.take_while(|class| (1..=MAX_POOLED).contains(class)).find(|&class| class >= size).unwrap_or(size)
}
