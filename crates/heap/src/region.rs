//! A range of addresses that is mapped from its start as it is needed.

use core::sync::atomic::{AtomicUsize, Ordering};

use seamsan_platform::arch::HUGE_PAGE;
use seamsan_platform::sys;

/// Most regions of a short process stay this small, and steps grow to the next so that system calls are few.
const FIRST_STEP: usize = 32 << 10;
const SMALL_STEP: usize = 256 << 10;
/// Below this, the unused part of a huge page would cost more than it saves.
const LARGE: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Density {
    /// All of it will be used. So its pages are filled ahead, which costs less than their faults, and are huge ones once it is large.
    Dense,
    Sparse,
}

#[derive(Default)]
pub struct Region {
    mapped: AtomicUsize,
}

impl Region {
    pub const fn new() -> Self {
        Self { mapped: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn mapped(&self) -> usize {
        self.mapped.load(Ordering::Acquire)
    }

    /// Makes sure that `length` bytes from `start` are mapped.
    #[inline]
    pub fn ensure(&self, start: usize, length: usize, density: Density) -> bool {
        self.mapped() >= length || self.grow(start, length, density)
    }

    #[cold]
    fn grow(&self, start: usize, length: usize, density: Density) -> bool {
        let dense = density == Density::Dense;
        loop {
            let mapped = self.mapped();
            if mapped >= length {
                return true;
            }
            // The step depends only on the size so far. So threads that race ask for the same range, and the one
            // that finds it taken knows that it is mapped.
            let huge_step = (start + mapped + mapped / 16).next_multiple_of(HUGE_PAGE) - (start + mapped);
            let (step, filling) = match mapped {
                LARGE.. => (huge_step, 0),
                _ if !dense => (SMALL_STEP, 0),
                0 => (FIRST_STEP, 0),
                _ => ((mapped / 4).next_power_of_two().clamp(FIRST_STEP, SMALL_STEP), libc::MAP_POPULATE),
            };
            let step = sys::page_ceil(step);
            let range = start + mapped..start + mapped + step;
            match sys::map_at(range.clone(), sys::READ_WRITE, libc::MAP_NORESERVE | filling) {
                Ok(()) if dense && mapped >= LARGE => {
                    // SAFETY: this advice drops nothing.
                    let _ = unsafe { sys::advise(range, libc::MADV_HUGEPAGE) };
                }
                Ok(()) | Err(libc::EEXIST) => {}
                Err(_) => return false,
            }
            let _ = self.mapped.compare_exchange(mapped, mapped + step, Ordering::AcqRel, Ordering::Acquire);
        }
    }
}
