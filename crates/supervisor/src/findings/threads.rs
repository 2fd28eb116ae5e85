//! Says which threads had a hand in a finding.

use seamsan_report::grouped;
use seamsan_wire::{Cause, Threads};

/// A free this shortly before the use counts as at the same time. It is a few of the scheduler's slices.
const RACE_MICROSECONDS: u64 = 10_000;

pub fn sentence(threads: &Threads, cause: &Cause) -> String {
    // Damage is only noticed by the thread that reports it.
    let here = threads.here.as_ref().filter(|_| !matches!(cause, Cause::Damage { .. }));
    let deeds = [("allocated", threads.alloc.as_ref()), ("freed", threads.free.as_ref()), ("used", here)];
    let parts: Vec<_> = deeds.into_iter().filter_map(|(deed, thread)| Some(format!("{deed} on {}", thread?))).collect();
    let is_across = threads.free.as_ref().zip(here).is_some_and(|(free, here)| free != here);
    let race = threads.microseconds_since_free.filter(|&gap| is_across && gap <= RACE_MICROSECONDS).map(|gap| {
        format!(
            " The free came only {} µs before the use, which points to a race between them: look for a missing lock or reference.",
            grouped(gap)
        )
    });
    format!("the block was {}.{}", parts.join(", "), race.unwrap_or_default())
}
