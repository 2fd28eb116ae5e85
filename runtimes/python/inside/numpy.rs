//! Opens NumPy's two caches of small freed blocks: one for arrays' data, one for their shapes.

use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_host::calls::Caller;
use seamsan_host::heap::{self, Call, DEFAULT_ALIGN, Family, Role};
use seamsan_host::modules::{self, Module};
use seamsan_host::patch::{self, JUMP_LENGTH};
use seamsan_host::{os, run, with_caller};

use super::pymalloc::{Allocator, allocator};

/// Extensions give NumPy blocks from `malloc` to own, and take its blocks over.
static DATA: Family = Family::new("NumPy", "NumPy's free", "a NumPy buffer", Role::Buffer)
    .of_kind(heap::BlockKind::NumpyBuffer)
    .mixing_with_malloc();

/// A `PyDataMem_Handler` starts with its name in 127 bytes and its version in one.
const HANDLER_NAME: &[u8] = b"default_allocator\0";
const HANDLER_HEAD: usize = 128;

static BUFFER_MAKERS: OnceBox<Vec<Range<usize>>> = OnceBox::new();

pub fn is_in(module: &Module) -> bool {
    module.file_name().starts_with(b"_multiarray_umath.")
}

/// The module must not have been initialised.
pub fn open(module: &Module) {
    if !replace_handler(module) && !open_without_handler(module) {
        run::unwatched("NumPy's cache of buffers under 1 KiB went unwatched, because this build has no symbols");
    }
    if !divert(module, "npy_free_cache_dim", modules::loaded().find_map(|module| module.export("PyMem_RawFree"))) {
        run::unwatched("NumPy's cache of shapes and strides went unwatched, because this build has no symbols");
    }
}

/// Before 1.22 the data comes from `malloc`, and its cache is closed like the other.
fn open_without_handler(module: &Module) -> bool {
    let makers =
        ["PyDataMem_NEW", "PyDataMem_NEW_ZEROED", "PyDataMem_RENEW", "npy_alloc_cache", "npy_alloc_cache_zero"];
    let _ = BUFFER_MAKERS.set(Box::new(makers.into_iter().filter_map(|name| module.private_symbol(name)).collect()));
    divert(module, "npy_free_cache", module.private_symbol("PyDataMem_FREE").map(|free| free.start))
}

pub fn buffer_makers() -> &'static [Range<usize>] {
    BUFFER_MAKERS.get().map_or(&[], Vec::as_slice)
}

fn divert(module: &Module, function: &str, target: Option<usize>) -> bool {
    let function = module.private_symbol(function).filter(|function| function.len() >= JUMP_LENGTH);
    // SAFETY: the function has not run yet. Its first argument is the block, which is all that the target takes.
    function.zip(target).is_some_and(|(function, target)| unsafe { patch::divert(module, function.start, target) })
}

#[inline(always)]
fn call(_context: usize, caller: Caller) -> Call {
    Call::new(&DATA, caller)
}

/// NumPy's own allocator asks for them too, and large arrays are much slower without.
#[inline(always)]
fn with_huge_pages(address: usize, size: usize) -> usize {
    #[cold]
    fn ask(address: usize, size: usize) {
        if os::variable("NUMPY_MADVISE_HUGEPAGE").is_none_or(|choice| choice != b"0") {
            heap::ask_for_huge_pages(address, size);
        }
    }
    if size >= 4 << 20 {
        ask(address, size);
    }
    address
}

fn replace_handler(module: &Module) -> bool {
    let is_handler = |&address: &usize| {
        // SAFETY: the address is at least a handler's length before the end of a readable segment.
        let head = unsafe { core::slice::from_raw_parts(address as *const u8, HANDLER_HEAD) };
        head.starts_with(HANDLER_NAME) && head[HANDLER_HEAD - 1] == 1
    };
    let writable = module.segments.iter().filter(|(_, protection)| protection & libc::PROT_WRITE != 0);
    let places = |range: &Range<usize>| {
        (range.start.next_multiple_of(8)..range.end.saturating_sub(HANDLER_HEAD + size_of::<Allocator>())).step_by(8)
    };
    let Some(handler) = writable.flat_map(|(range, _)| places(range)).find(is_handler) else { return false };
    DATA.register();
    let functions: Allocator = allocator!(call, with_huge_pages);
    for (index, function) in functions.into_iter().enumerate() {
        // SAFETY: the word is one of the handler's, which is writable and not yet in use.
        unsafe { AtomicUsize::from_ptr((handler + HANDLER_HEAD + index * 8) as *mut usize) }.store(function, Relaxed);
    }
    true
}
