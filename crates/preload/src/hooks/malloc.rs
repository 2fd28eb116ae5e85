//! The C allocator, with glibc's behaviour at the edges.

use core::ffi::c_int;

use seamsan_checks::allocator::{Call, is_ours};
use seamsan_checks::families::MALLOC;
use seamsan_checks::mode::DEFAULT_ALIGN;
use seamsan_checks::production::{self, unsampled};
use seamsan_heap::layout::page_size;
use seamsan_platform::arch::Caller;
use seamsan_platform::os;

use super::exporting::export_with_caller;
use super::start;

export_with_caller! {
    malloc(1) => on_malloc;
    calloc(2) => on_calloc;
    realloc(2) => on_realloc;
    reallocarray(3) => on_reallocarray;
    free(1) => on_free;
    free_sized(2) => on_free_sized;
    free_aligned_sized(3) => on_free_aligned_sized;
    memalign(2) => on_memalign;
    aligned_alloc(2) => on_memalign;
    posix_memalign(3) => on_posix_memalign;
    valloc(1) => on_valloc;
    pvalloc(1) => on_pvalloc;
    __libc_malloc(1) => on_malloc;
    __libc_calloc(2) => on_calloc;
    __libc_realloc(2) => on_realloc;
    __libc_free(1) => on_free;
    __libc_memalign(2) => on_memalign;
    __libc_valloc(1) => on_valloc;
    __libc_pvalloc(1) => on_pvalloc;
}

/// The usual case under `--production`.
#[inline(always)]
fn is_unsampled(size: usize) -> bool {
    production::is_on() && start::thread().countdown.skips(size)
}

#[inline(always)]
fn is_foreign(address: usize) -> bool {
    production::is_on() && !is_ours(address)
}

extern "C" fn on_malloc(size: usize, caller: Caller) -> usize {
    #[inline(never)]
    extern "C" fn checked(size: usize, caller: Caller) -> usize {
        Call::on(start::thread(), &MALLOC, caller).allocate(size, DEFAULT_ALIGN)
    }
    if is_unsampled(size) { unsampled::allocate(size, DEFAULT_ALIGN) } else { checked(size, caller) }
}

extern "C" fn on_calloc(count: usize, size: usize, caller: Caller) -> usize {
    super::loader::notice_calloc(size, caller);
    let block = match count.saturating_mul(size) {
        bytes if is_unsampled(bytes) => unsampled::allocate_zeroed(bytes),
        bytes => Call::on(start::thread(), &MALLOC, caller).allocate_zeroed(bytes, DEFAULT_ALIGN),
    };
    super::loader::notice_link_map(block, count, size, caller);
    block
}

extern "C" fn on_realloc(address: usize, size: usize, caller: Caller) -> usize {
    match (address, size) {
        (0, _) => on_malloc(size, caller),
        _ if is_foreign(address) => unsampled::reallocate(address, size),
        (_, 0) => {
            on_free(address, caller);
            0
        }
        _ => Call::on(start::thread(), &MALLOC, caller).reallocate(address, size, "realloc"),
    }
}

extern "C" fn on_reallocarray(address: usize, count: usize, size: usize, caller: Caller) -> usize {
    on_realloc(address, count.saturating_mul(size), caller)
}

extern "C" fn on_free(address: usize, caller: Caller) {
    #[inline(never)]
    extern "C" fn checked(address: usize, caller: Caller) {
        Call::on(start::thread(), &MALLOC, caller).free(address);
    }
    if is_foreign(address) {
        unsampled::free(address);
    } else if address != 0 {
        checked(address, caller);
    }
}

extern "C" fn on_free_sized(address: usize, size: usize, caller: Caller) {
    if address != 0 {
        Call::on(start::thread(), &MALLOC, caller).free_sized(address, size);
    }
}

extern "C" fn on_free_aligned_sized(address: usize, _align: usize, size: usize, caller: Caller) {
    on_free_sized(address, size, caller);
}

extern "C" fn on_memalign(align: usize, size: usize, caller: Caller) -> usize {
    let Some(align) = align.checked_next_power_of_two() else {
        os::set_errno(libc::EINVAL);
        return 0;
    };
    if is_unsampled(size) {
        return unsampled::allocate(size, align);
    }
    // Programs rely on glibc never aligning to less than 16.
    Call::on(start::thread(), &MALLOC, caller).allocate(size, align.max(16))
}

extern "C" fn on_posix_memalign(result: &mut usize, align: usize, size: usize, caller: Caller) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return libc::EINVAL;
    }
    match on_memalign(align, size, caller) {
        0 => libc::ENOMEM,
        address => {
            *result = address;
            0
        }
    }
}

extern "C" fn on_valloc(size: usize, caller: Caller) -> usize {
    on_memalign(page_size(), size, caller)
}

extern "C" fn on_pvalloc(size: usize, caller: Caller) -> usize {
    on_memalign(page_size(), size.max(1).checked_next_multiple_of(page_size()).unwrap_or(usize::MAX), caller)
}

/// A freed block still answers, so that the free which usually follows is what gets reported.
#[unsafe(no_mangle)]
extern "C" fn malloc_usable_size(address: usize) -> usize {
    if is_foreign(address) {
        return unsampled::usable_size(address);
    }
    seamsan_heap::find(address).filter(|block| block.start == address).map_or(0, |block| block.size)
}

/// The live blocks, which glibc counts apart by whether they have a mapping of their own.
#[unsafe(no_mangle)]
extern "C" fn mallinfo2() -> libc::mallinfo2 {
    let (mut uordblks, mut hblks, mut hblkhd) = (0, 0, 0);
    seamsan_heap::for_each_block(|block| match block.size {
        _ if !block.is_live() => {}
        size @ ..=seamsan_heap::guarded::MAX_SMALL => uordblks += size,
        size => (hblks, hblkhd) = (hblks + 1, hblkhd + size),
    });
    let (ordblks, smblks, usmblks, fsmblks, fordblks, keepcost) = Default::default();
    libc::mallinfo2 { arena: uordblks, uordblks, hblks, hblkhd, ordblks, smblks, usmblks, fsmblks, fordblks, keepcost }
}

/// Its numbers wrap around, as glibc's do.
#[unsafe(no_mangle)]
extern "C" fn mallinfo() -> libc::mallinfo {
    let wide = mallinfo2();
    let [arena, uordblks, hblks, hblkhd] = [wide.arena, wide.uordblks, wide.hblks, wide.hblkhd].map(|it| it as c_int);
    let (ordblks, smblks, usmblks, fsmblks, fordblks, keepcost) = Default::default();
    libc::mallinfo { arena, uordblks, hblks, hblkhd, ordblks, smblks, usmblks, fsmblks, fordblks, keepcost }
}
