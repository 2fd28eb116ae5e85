//! A lock for rare, slow work. It never deadlocks with a signal handler on its own thread, or across `fork`.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use crate::arch::{ADDRESS_BITS, CONTROL_BLOCK_ALIGN, thread_pointer};
use crate::identity::{Generation, forking_thread};
use crate::os;

pub struct Lock<T> {
    /// The holder's [`own_name`], or zero.
    holder: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through the guard, of which there is one at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T: Default> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicU64::new(0), value: UnsafeCell::new(value) }
    }

    /// None if any thread holds the lock, or held it at a fork.
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.holder.compare_exchange(0, own_name(), Acquire, Relaxed).ok().map(|_| Guard(self))
    }

    /// For a process that is ending, or in a signal handler: the lock's holder may never run again.
    pub fn lock_if_soon_free(&self) -> Option<Guard<'_, T>> {
        /// They take 20 ms, which is longer than a holder is commonly kept off its core.
        const TRIES: usize = 200;
        (0..TRIES).find_map(|_| self.try_lock().or_else(|| (os::sleep(100), None).1))
    }

    /// Waits for the lock. None if this thread holds it already.
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        self.lock_with(|nap| nap())
    }

    /// The same, and `around` runs each of the naps between two tries.
    pub fn lock_with(&self, around: impl Fn(fn())) -> Option<Guard<'_, T>> {
        let me = own_name();
        loop {
            match self.holder.compare_exchange(0, me, Acquire, Relaxed) {
                Ok(_) => return Some(Guard(self)),
                Err(holder) if is_alive(holder) && holder % (1 << THREAD_BITS) == me % (1 << THREAD_BITS) => {
                    return None;
                }
                Err(holder) if is_alive(holder) => around(|| os::sleep(50)),
                Err(holder) => {
                    if self.holder.compare_exchange(holder, me, Acquire, Relaxed).is_ok() {
                        // SAFETY: the holder did not survive a fork. It may have left the value half changed, so
                        // that is abandoned and not dropped.
                        unsafe { self.value.get().write(T::default()) };
                        return Some(Guard(self));
                    }
                }
            }
        }
    }
}

const ALIGNMENT_BITS: u32 = CONTROL_BLOCK_ALIGN.ilog2();
const THREAD_BITS: u32 = ADDRESS_BITS - ALIGNMENT_BITS;

fn name(generation: Generation, thread_pointer: usize) -> u64 {
    u64::from(generation.number()) << THREAD_BITS | thread_pointer as u64 >> ALIGNMENT_BITS
}

/// A child of `vfork` has the name of the thread that waits for it, since the two share all memory.
fn own_name() -> u64 {
    name(Generation::current(), thread_pointer())
}

/// Of an earlier generation's threads, only the one that forked lives on.
fn is_alive(holder: u64) -> bool {
    let survivor = name(Generation::current(), forking_thread());
    holder >> THREAD_BITS == survivor >> THREAD_BITS || holder % (1 << THREAD_BITS) == survivor % (1 << THREAD_BITS)
}

pub struct Guard<'a, T>(&'a Lock<T>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.0.holder.store(0, Release);
    }
}
