//! When `--gc-stress` collects. A missing root shows at once or within a few calls, and a collection is dear.

use core::hash::Hash;
use core::sync::atomic::Ordering::Relaxed;

use seamsan_process::tables::{Table, hash};

/// For each call site, how often it was passed.
static CALLS: Table<256> = Table::new();

/// Counts a site's call, and is true at those with the numbers 1, 2, 4, 16, 64 and so on.
pub fn is_due(site: impl Hash) -> bool {
    let call = CALLS.value(hash(site)).map_or(0, |calls| calls.fetch_add(1, Relaxed).wrapping_add(1));
    call == 2 || call.is_power_of_two() && call.trailing_zeros().is_multiple_of(2)
}
