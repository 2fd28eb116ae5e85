//! Each allocator's functions. All that take a block are listed. Those that only make one need not be.

#![forbid(unsafe_code)]

use seamsan_host::calls::HeldCall;
use seamsan_host::hooks::Hook;

use super::calls::{self, Request, allocate, reallocate};

pub struct Allocator {
    pub name: &'static str,
    /// The name of a function that only this allocator has. What stands before it is the prefix of all.
    pub mark: &'static str,
    /// Each hook, with the names that it stands in for.
    pub functions: &'static [(&'static str, &'static Hook)],
}

impl Allocator {
    pub fn hook_for(&self, name: &str) -> Option<&'static Hook> {
        self.functions.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|&(_, hook)| hook)
    }

    pub fn marked_by(name: &str) -> Option<(&'static Self, &str)> {
        let (allocator, prefix) = ALLOCATORS.iter().find_map(|it| Some((it, name.strip_suffix(it.mark)?)))?;
        (prefix.is_empty() || prefix.ends_with('_')).then_some((allocator, prefix))
    }
}

const fn hook(enter: fn(&mut HeldCall, usize) -> usize) -> Hook {
    Hook { enter, leave: None }
}

fn size(call: &HeldCall, place: usize) -> Request {
    Request::of(call.arguments[place])
}

fn product(call: &HeldCall, place: usize) -> Request {
    Request::of(call.arguments[place].saturating_mul(call.arguments[place + 1]))
}

/// With jemalloc's flags behind the size.
fn flagged(call: &HeldCall, place: usize) -> Request {
    const ZERO: usize = 1 << 6;
    let flags = call.arguments[place + 1];
    Request { is_zeroed: flags & ZERO != 0, ..size(call, place).aligned(1 << (flags % ZERO)) }
}

/// An arena of the program's may have memory of a special kind.
fn names_arena(call: &HeldCall) -> bool {
    call.arguments[1] as u32 >> 20 != 0
}

static MALLOC: Hook = hook(|call, original| allocate(call, original, size(call, 0)));
static CALLOC: Hook = hook(|call, original| allocate(call, original, product(call, 0).zeroed()));
static MEMALIGN: Hook = hook(|call, original| allocate(call, original, size(call, 1).aligned(call.arguments[0])));
static POSIX_MEMALIGN: Hook = hook(calls::allocate_into);
static REALLOC: Hook = hook(calls::reallocate_or_free);
static FREE: Hook = hook(calls::free);
static MEASURE: Hook = hook(calls::measure);
static FORETELL: Hook = hook(calls::foretell_size);

pub static JEMALLOC: &Allocator = &ALLOCATORS[0];

pub static ALLOCATORS: [Allocator; 3] = [
    Allocator {
        name: "jemalloc",
        mark: "sdallocx",
        functions: &[
            ("malloc", &MALLOC),
            ("calloc", &CALLOC),
            ("memalign aligned_alloc", &MEMALIGN),
            ("posix_memalign", &POSIX_MEMALIGN),
            ("realloc", &REALLOC),
            ("free dallocx sdallocx sdallocx_noflags je_sdallocx_noflags free_sized free_aligned_sized", &FREE),
            ("malloc_usable_size sallocx xallocx", &MEASURE),
            ("nallocx", &FORETELL),
            (
                "mallocx",
                &hook(
                    |call, original| {
                        if names_arena(call) { original } else { allocate(call, original, flagged(call, 0)) }
                    },
                ),
            ),
            ("rallocx", &hook(|call, original| reallocate(call, original, flagged(call, 1)))),
        ],
    },
    Allocator {
        name: "mimalloc",
        mark: "mi_free",
        functions: &[
            ("mi_malloc mi_malloc_small", &MALLOC),
            ("mi_calloc", &CALLOC),
            ("mi_memalign mi_aligned_alloc", &MEMALIGN),
            ("mi_posix_memalign", &POSIX_MEMALIGN),
            ("mi_free mi_cfree mi_free_size mi_free_aligned mi_free_size_aligned", &FREE),
            ("mi_usable_size mi_malloc_size mi_malloc_usable_size", &MEASURE),
            ("mi_good_size mi_malloc_good_size", &FORETELL),
            ("mi_expand mi__expand", &hook(calls::refuse_to_expand)),
            ("mi_zalloc mi_zalloc_small", &hook(|call, original| allocate(call, original, size(call, 0).zeroed()))),
            (
                "mi_malloc_aligned",
                &hook(|call, original| allocate(call, original, size(call, 0).aligned(call.arguments[1]))),
            ),
            (
                "mi_zalloc_aligned",
                &hook(|call, original| allocate(call, original, size(call, 0).aligned(call.arguments[1]).zeroed())),
            ),
            (
                "mi_realloc mi_reallocf mi_new_realloc",
                &hook(|call, original| reallocate(call, original, size(call, 1))),
            ),
            (
                "mi_reallocn mi_reallocarray mi_new_reallocn",
                &hook(|call, original| reallocate(call, original, product(call, 1))),
            ),
            ("mi_rezalloc", &hook(|call, original| reallocate(call, original, size(call, 1).zeroed()))),
            ("mi_recalloc", &hook(|call, original| reallocate(call, original, product(call, 1).zeroed()))),
            (
                "mi_realloc_aligned",
                &hook(|call, original| reallocate(call, original, size(call, 1).aligned(call.arguments[2]))),
            ),
            (
                "mi_rezalloc_aligned",
                &hook(|call, original| reallocate(call, original, size(call, 1).aligned(call.arguments[2]).zeroed())),
            ),
        ],
    },
    Allocator {
        name: "tcmalloc",
        mark: "tc_free",
        functions: &[
            ("tc_malloc", &hook(|call, original| allocate(call, calls::started(original), size(call, 0)))),
            ("tc_calloc", &CALLOC),
            ("tc_memalign", &MEMALIGN),
            ("tc_posix_memalign", &POSIX_MEMALIGN),
            ("tc_realloc", &REALLOC),
            ("tc_free tc_cfree tc_free_sized tc_delete tc_deletearray tc_delete_sized tc_deletearray_sized", &FREE),
            ("tc_malloc_size MallocExtension_GetAllocatedSize", &MEASURE),
            ("tc_nallocx", &FORETELL),
        ],
    },
];
