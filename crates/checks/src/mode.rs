//! How the run's settings, and a test runner, change the checks.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::{guarded, pooled};
use seamsan_platform::loader::LinkMap;
use seamsan_policy::Class;
use seamsan_process::run;
use seamsan_wire::{Fill, Settings};

use crate::production;

/// How much of freed guarded blocks is copied, so that a process can go on after a stale access.
const KEPT: usize = 32 << 20;
const KEPT_IN_PRODUCTION: usize = 1 << 20;

/// Asks for what `malloc` promises, which `--align` may lower for guarded blocks.
pub const DEFAULT_ALIGN: usize = 0;

static HAS_TESTS: AtomicBool = AtomicBool::new(false);
static THOROUGH: AtomicBool = AtomicBool::new(false);
static IS_FILLING: AtomicBool = AtomicBool::new(false);
static GUARDED_ALIGN: AtomicUsize = AtomicUsize::new(16);

pub fn configure(settings: &Settings) {
    guarded::configure(guarded::Options {
        guard_before: settings.guard_before,
        use_mprotect: settings.use_mprotect,
        opens_ahead: settings.thorough,
        max_small_blocks: settings.max_guarded,
        max_mappings: settings.max_mappings,
    });
    production::configure(settings.sample_interval.unwrap_or(0));
    if settings.survivable {
        expect_to_go_on();
    }
    THOROUGH.store(settings.thorough, Relaxed);
    IS_FILLING.store(settings.fill.is_some(), Relaxed);
    if settings.align != 0 {
        GUARDED_ALIGN.store(settings.align, Relaxed);
    }
}

/// For a runtime that promises its arrays more alignment than `malloc` does, which only `--align` takes away.
pub fn promised_align(align: usize) -> usize {
    if GUARDED_ALIGN.load(Relaxed) < 16 { DEFAULT_ALIGN } else { align.max(16).next_power_of_two() }
}

/// From now on the process may go on after an error, so what freed blocks held is kept.
pub fn expect_to_go_on() {
    if !pooled::keeps_contents() {
        guarded::keep_freed_contents(if production::is_on() { KEPT_IN_PRODUCTION } else { KEPT });
        pooled::keep_freed_contents(low_program());
    }
}

/// Where the program lies, if it is not position-independent.
fn low_program() -> Range<usize> {
    let program = LinkMap::all().next().filter(|program| program.bias() == 0);
    let segments = program.into_iter().flat_map(LinkMap::segments).filter(|segment| segment.p_type == libc::PT_LOAD);
    let ranges = segments.map(|segment| segment.p_vaddr as usize..(segment.p_vaddr + segment.p_memsz) as usize);
    ranges.reduce(|first, last| first.start..last.end).unwrap_or_default()
}

#[inline(always)]
pub fn is_thorough() -> bool {
    THOROUGH.load(Relaxed)
}

#[inline(always)]
pub(crate) fn is_filling() -> bool {
    IS_FILLING.load(Relaxed)
}

#[inline(always)]
pub fn fill() -> Option<&'static Fill> {
    IS_FILLING.load(Relaxed).then(|| run::settings().fill.as_ref())?
}

/// What `--align` has made of [`DEFAULT_ALIGN`].
pub(crate) fn guarded_align() -> usize {
    GUARDED_ALIGN.load(Relaxed)
}

pub(crate) fn expect_tests() {
    HAS_TESTS.store(true, Relaxed);
}

/// Notes a block that was allocated or freed, for the check at the end of a test.
#[inline(always)]
pub(crate) fn touch(address: usize, class: Class) {
    if HAS_TESTS.load(Relaxed) {
        core::hint::cold_path();
        if class != Class::Routine {
            seamsan_heap::touch(address);
        }
    }
}
