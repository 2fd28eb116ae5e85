//! How slots are marked in this process. It only ever changes towards more.

use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

const KEEPS: u8 = 1;
const HAS_SHADOW: u8 = 2;

static BITS: AtomicU8 = AtomicU8::new(0);

#[derive(Clone, Copy)]
pub(super) struct Marking {
    /// Freed blocks are tagged, and not poisoned.
    pub keeps: bool,
    pub has_shadow: bool,
}

impl Marking {
    #[inline(always)]
    pub fn current() -> Self {
        let bits = BITS.load(Relaxed);
        Self { keeps: bits & KEEPS != 0, has_shadow: bits & HAS_SHADOW != 0 }
    }
}

#[inline(always)]
pub(super) fn is_usual() -> bool {
    BITS.load(Relaxed) == 0
}

pub(super) fn start_keeping() {
    BITS.fetch_or(KEEPS, Relaxed);
}

/// False if it had started.
pub(super) fn start_shadow() -> bool {
    BITS.fetch_or(HAS_SHADOW, Relaxed) & HAS_SHADOW == 0
}

/// Calls a function with the [`Marking`] as a constant. Each but the usual one is apart, so that it takes no registers.
macro_rules! with_marking {
    ($function:ident($($argument:ident: $type:ty),*) -> $result:ty) => {{
        #[inline(never)]
        fn apart<const KEEPS: bool, const HAS_SHADOW: bool>($($argument: $type),*) -> $result {
            $function($($argument,)* Marking { keeps: KEEPS, has_shadow: HAS_SHADOW })
        }
        if marking::is_usual() {
            $function($($argument,)* Marking { keeps: false, has_shadow: false })
        } else {
            core::hint::cold_path();
            match Marking::current() {
                Marking { keeps: false, .. } => apart::<false, true>($($argument),*),
                Marking { has_shadow: false, .. } => apart::<true, false>($($argument),*),
                _ => apart::<true, true>($($argument),*),
            }
        }
    }};
}
pub(super) use with_marking;
