//! A handler may end the process by a system call of its own, as Go's does, and no hook sees that. So the supervisor is
//! told of a fault before the handler runs, and again when the program has got over it.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_process::modules::{self, Whose};
use seamsan_process::tables::Table;

use super::delivery::Delivery;
use crate::{incidents, thread};

/// A program that faults at more instructions does so on purpose, as for a collector's write barrier.
const MAX_INSTRUCTIONS: u32 = 256;

pub fn announce(delivery: Delivery, handler: usize) {
    static SEEN: Table<16> = Table::new();
    static COUNT: AtomicU32 = AtomicU32::new(0);
    // The runtimes that seamsan knows fault all the time, and end through the C library.
    let is_unknown_handler = modules::known_at(handler).is_some_and(|module| module.whose != Whose::Internal);
    let is_first_time = || SEEN.value(delivery.pc() as u64).is_some_and(|seen| seen.swap(1, Relaxed) == 0);
    if is_unknown_handler && COUNT.load(Relaxed) < MAX_INSTRUCTIONS && is_first_time() {
        COUNT.fetch_add(1, Relaxed);
        // The size of a signal stack that was installed by a raw system call is not known.
        let mut announce = || incidents::announce_fault(delivery.cursor(), || delivery.describe(delivery.place()));
        thread::current().signals.stack.on_own(&mut announce);
    }
}
