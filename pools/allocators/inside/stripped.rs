//! Finds the jemalloc of a Rust library that has no symbols, as polars' older wheels.
//!
//! Rust calls it through the module's table of addresses, and its public functions lie just behind the one that reads its
//! settings. Each of those in the table is tried in a copy of the process, and known by what it does. If one is not,
//! nothing is diverted.

use alloc::{collections::BTreeSet, vec::Vec};

use seamsan_host::calls::call_address;
use seamsan_host::memory::peek;
use seamsan_host::modules::Module;
use seamsan_host::{os, patch, stacks};

const SETTINGS: &[u8] = b"_RJEM_MALLOC_CONF\0";
/// The public functions end within this many bytes, and jemalloc's inner ones go on far beyond.
const PUBLIC_CODE: usize = 64 << 10;
/// Rust's allocator calls at most these.
const NAMES: [&str; 6] = ["malloc", "calloc", "mallocx", "realloc", "rallocx", "sdallocx"];

const SIZE: usize = 24;
/// As flags it asks for the alignment of a page, and as a count for so many elements.
const PAGE_FLAG: usize = 12;
const PAGE: usize = 1 << PAGE_FLAG;

/// Each function with its name.
pub fn functions(module: &Module) -> Option<Vec<(usize, &'static str)>> {
    let reader = reader_of_settings(module)?;
    let is_function = |&address: &usize| stacks::function_at(module, address).is_some_and(|it| it.start == address);
    let pointers = patch::own_pointers(module).into_iter().filter(|it| (reader..reader + PUBLIC_CODE).contains(it));
    let candidates: BTreeSet<_> = pointers.filter(is_function).collect();
    if candidates.len() > NAMES.len() {
        return None;
    }
    // SAFETY: whatever happens stays in the copy, here and below.
    let makers: Vec<_> = candidates.iter().map(|&it| (it, in_copy(|| unsafe { as_maker(it) }))).collect();
    let &(malloc, _) = makers.iter().find(|(_, name)| *name == Some("malloc"))?;
    let name_of = |(function, name): (_, Option<_>)| {
        // SAFETY: as above.
        Some((function, name.or_else(|| in_copy(|| unsafe { as_taker(function, malloc) }))?))
    };
    let functions: Vec<_> = makers.into_iter().map(name_of).collect::<Option<_>>()?;
    let names: BTreeSet<_> = functions.iter().map(|&(_, name)| name).collect();
    (names.len() == functions.len() && names.contains("sdallocx")).then_some(functions)
}

fn reader_of_settings(module: &Module) -> Option<usize> {
    let segments = |protection: i32| {
        let ranges = module
            .segments
            .iter()
            .filter(move |(_, it)| it & !libc::PROT_EXEC == libc::PROT_READ && it & protection != 0);
        ranges.map(|(range, _)| {
            // SAFETY: the segment is readable, and its module stays loaded while it is announced.
            (range.start, unsafe { core::slice::from_raw_parts(range.start as *const u8, range.len()) })
        })
    };
    let text = segments(libc::PROT_READ)
        .rev()
        .find_map(|(start, bytes)| Some(start + memchr::memmem::find(bytes, SETTINGS)?))?;
    segments(libc::PROT_EXEC).find_map(|(start, code)| patch::reference_to(text, code, start))
}

fn in_copy(test: impl Fn() -> Option<&'static str>) -> Option<&'static str> {
    let answer = os::ask_copy(None, || test().unwrap_or_default().into())?;
    NAMES.into_iter().find(|name| name.as_bytes() == answer)
}

/// # Safety
/// The process may crash.
unsafe fn as_maker(function: usize) -> Option<&'static str> {
    // SAFETY: as the caller promised.
    let mut blocks = [0; 32].map(|_| unsafe { call_address(function, [SIZE, PAGE_FLAG, 0]) });
    blocks.sort_unstable();
    match blocks.array_windows().map(|[lower, higher]| higher - lower).min()? {
        32 => Some("malloc"),
        320 => Some("calloc"),
        PAGE.. if blocks.iter().all(|block| block.is_multiple_of(PAGE)) => Some("mallocx"),
        _ => None,
    }
}

/// # Safety
/// The process may crash.
unsafe fn as_taker(function: usize, malloc: usize) -> Option<&'static str> {
    const MARK: usize = 0x5EA5_5A4D;
    const LARGER: usize = 200;
    // SAFETY: as the caller promised.
    unsafe {
        let marked = || {
            let block = call_address(malloc, [SIZE]);
            *((block + 16) as *mut usize) = MARK;
            block
        };
        // A free gives the block to the next `malloc`. A resize within its class keeps it.
        let block = marked();
        call_address(function, [block, SIZE, 0]);
        if call_address(malloc, [SIZE]) == block {
            return Some("sdallocx");
        }
        let moved = [0; 4].map(|_| call_address(function, [marked(), LARGER, PAGE_FLAG]));
        let is_aligned = moved.iter().all(|block| block.is_multiple_of(PAGE));
        moved.iter().all(|block| peek(block + 16) == MARK).then_some(if is_aligned { "rallocx" } else { "realloc" })
    }
}
