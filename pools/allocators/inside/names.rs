//! Each allocator's functions. All that take a block are listed. Those that only make one need not be.

#![forbid(unsafe_code)]

use alloc::{collections::BTreeMap, vec::Vec};

use seamsan_host::calls::HeldCall;
use seamsan_host::hooks::Hook;
use seamsan_host::modules::Module;

use super::calls::{self, Request, allocate, reallocate};
use super::{controls, named_heaps};

pub struct Allocator {
    pub name: &'static str,
    /// The name of a function that only this allocator has. What stands before it is the prefix of all.
    pub mark: &'static str,
    /// Each hook, with the names that it stands in for.
    pub functions: &'static [(&'static str, &'static Hook)],
}

impl Allocator {
    pub fn marked_by(name: &str) -> Option<(&'static Self, &str)> {
        let (allocator, prefix) = ALLOCATORS.iter().find_map(|it| Some((it, name.strip_suffix(it.mark)?)))?;
        (prefix.is_empty() || prefix.ends_with('_')).then_some((allocator, prefix))
    }
}

pub fn hook_for(hooks: &[(&str, &'static Hook)], name: &str) -> Option<&'static Hook> {
    hooks.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|&(_, hook)| hook)
}

/// The module's functions that have these names behind the prefix, by their addresses.
pub fn hooked_functions(
    module: &Module,
    hooks: &[(&str, &'static Hook)],
    prefix: &str,
) -> BTreeMap<usize, &'static Hook> {
    let names: Vec<_> = hooks.iter().flat_map(|(names, _)| names.split(' ')).collect();
    let found = module.functions_ending_in(&names).into_iter();
    found.filter_map(|(name, code)| Some((code.start, hook_for(hooks, name.strip_prefix(prefix)?)?))).collect()
}

pub const fn hook(enter: fn(&mut HeldCall, usize) -> usize) -> Hook {
    Hook { enter, leave: None }
}

pub fn size(call: &HeldCall, place: usize) -> Request {
    Request::of(call.arguments[place])
}

pub fn product(call: &HeldCall, place: usize) -> Request {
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
pub static FREE: Hook = hook(calls::free);
static MEASURE: Hook = hook(calls::measure::<0>);
static FORETELL: Hook = hook(calls::foretell_size);

static NEW_HEAP: Hook = Hook { enter: |_, original| original, leave: Some(|call| named_heaps::note_new(call.result)) };

/// For a resize that takes its block at `BLOCK`, and then a size.
const fn handing_over<const BLOCK: usize>() -> Hook {
    Hook {
        enter: calls::hand_over::<BLOCK>,
        leave: Some(|call| calls::finish_handing_over(call, size(call, BLOCK + 1))),
    }
}

/// The same with a count before the size.
const fn handing_over_array<const BLOCK: usize>() -> Hook {
    Hook {
        enter: calls::hand_over::<BLOCK>,
        leave: Some(|call| calls::finish_handing_over(call, product(call, BLOCK + 1))),
    }
}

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
            ("get_defrag_hint", &hook(calls::decline)),
            ("mallctl", &controls::BY_NAME),
            ("mallctlbymib", &controls::BY_MIB),
            ("mallctlnametomib", &controls::NAME_TO_MIB),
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
            ("mi_expand mi__expand", &hook(calls::decline)),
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
            ("mi_reallocarr", &hook(|call, original| calls::reallocate_in_place_of(call, original, product(call, 1)))),
            ("mi_realloc_aligned_at mi_rezalloc_aligned_at", &handing_over::<0>()),
            (
                "mi_recalloc_aligned mi_recalloc_aligned_at mi_aligned_recalloc mi_aligned_offset_recalloc",
                &handing_over_array::<0>(),
            ),
            (
                "mi_heap_realloc mi_heap_reallocf mi_heap_rezalloc mi_heap_realloc_aligned mi_heap_realloc_aligned_at \
                 mi_heap_rezalloc_aligned mi_heap_rezalloc_aligned_at mi_theap_realloc",
                &handing_over::<1>(),
            ),
            (
                "mi_heap_reallocn mi_heap_recalloc mi_heap_recalloc_aligned mi_heap_recalloc_aligned_at",
                &handing_over_array::<1>(),
            ),
            (
                "mi_urealloc",
                &Hook {
                    enter: calls::hand_over::<0>,
                    leave: Some(|call| {
                        calls::tell_size(call.spare, call.arguments[2]);
                        calls::finish_handing_over(call, size(call, 1));
                    }),
                },
            ),
            (
                "mi_ufree",
                &hook(|call, original| {
                    calls::tell_size(call.arguments[0], call.arguments[1]);
                    calls::free(call, original)
                }),
            ),
            ("mi_check_owned mi_is_in_heap_region", &hook(calls::claim::<0>)),
            ("mi_heap_contains_block mi_heap_check_owned", &hook(calls::claim_for_heap)),
            ("mi_heap_new mi_heap_new_in_arena mi_heap_new_ex", &NEW_HEAP),
            (
                "mi_heap_set_default",
                &hook(|call, original| {
                    named_heaps::note_default(call.arguments[0]);
                    original
                }),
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
            (
                "tc_free tc_cfree tc_free_sized tc_free_aligned_sized tc_delete tc_deletearray tc_delete_sized \
                 tc_deletearray_sized tc_delete_nothrow tc_deletearray_nothrow tc_delete_aligned tc_deletearray_aligned \
                 tc_delete_sized_aligned tc_deletearray_sized_aligned tc_delete_aligned_nothrow \
                 tc_deletearray_aligned_nothrow",
                &FREE,
            ),
            ("tc_malloc_size MallocExtension_GetAllocatedSize", &MEASURE),
            // The methods behind `MallocExtension`, in C++ and in C.
            ("_ZN22TCMallocImplementation16GetAllocatedSizeEPKv", &hook(calls::measure::<1>)),
            ("_ZN22TCMallocImplementation12GetOwnershipEPKv", &hook(calls::claim::<1>)),
            ("tc_nallocx", &FORETELL),
        ],
    },
];
