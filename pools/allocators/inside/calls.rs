//! What the allocators' functions do, in terms of the heap. Each is given the original function, and returns the
//! function to go on with.

use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::heap::{self, Call, MALLOC};
use seamsan_host::hooks::answer;
use seamsan_host::memory::peek;
use seamsan_host::tables::Table;

use super::named_heaps;

/// All three align to this, but for the smallest blocks.
const LEAST_ALIGN: usize = 16;

#[derive(Clone, Copy)]
pub struct Request {
    pub size: usize,
    pub align: usize,
    pub is_zeroed: bool,
}

impl Request {
    pub fn of(size: usize) -> Self {
        Self { size, align: 1, is_zeroed: false }
    }

    pub fn aligned(self, align: usize) -> Self {
        Self { align, ..self }
    }

    pub fn zeroed(self) -> Self {
        Self { is_zeroed: true, ..self }
    }

    /// Otherwise the allocator refuses it, or serves it from a heap of the program's.
    fn is_for_heap(self) -> bool {
        self.align.is_power_of_two() && !named_heaps::is_default()
    }

    fn allocate(self, call: &HeldCall) -> usize {
        let (call, align) = (Call::new(&MALLOC, call.caller()), self.align.max(LEAST_ALIGN));
        // They give an empty block a few bytes.
        let size = self.size.max(1);
        if self.is_zeroed { call.allocate_zeroed(size, align) } else { call.allocate(size, align) }
    }
}

pub fn allocate(call: &mut HeldCall, original: usize, request: Request) -> usize {
    if request.is_for_heap() { answer(call, request.allocate(call)) } else { original }
}

/// As `new`. When memory runs out, the original runs the new-handler and throws.
pub fn allocate_or_pass_on(call: &mut HeldCall, original: usize, request: Request) -> usize {
    match if request.is_for_heap() { request.allocate(call) } else { 0 } {
        0 => original,
        block => answer(call, block),
    }
}

/// As `posix_memalign`.
pub fn allocate_into(call: &mut HeldCall, original: usize) -> usize {
    let [place, align, size, ..] = call.arguments;
    let request = Request::of(size).aligned(align);
    match if request.is_for_heap() && align >= size_of::<usize>() { request.allocate(call) } else { 0 } {
        0 => original,
        block => {
            // SAFETY: the caller has given this place for the result.
            unsafe { *(place as *mut usize) = block };
            answer(call, 0)
        }
    }
}

fn size_of_block(address: usize) -> usize {
    heap::find(address).filter(|block| block.start == address).map_or(0, |block| block.size)
}

/// The block is the first argument, here and below.
pub fn reallocate(call: &mut HeldCall, original: usize, request: Request) -> usize {
    let old = call.arguments[0];
    if !heap::is_ours(old) {
        return if old == 0 { allocate(call, original, request) } else { original };
    }
    let heap_call = Call::new(&MALLOC, call.caller());
    if request.align <= LEAST_ALIGN && !request.is_zeroed && heap::promised_align(LEAST_ALIGN) == LEAST_ALIGN {
        return answer(call, heap_call.reallocate(old, request.size.max(1), "realloc"));
    }
    let new = Request { align: request.align.next_power_of_two(), ..request }.allocate(call);
    if new != 0 {
        let kept = heap::live_block_at(old).map_or(0, |_| size_of_block(old)).min(request.size);
        // SAFETY: both blocks are live and have this size.
        unsafe { core::ptr::copy_nonoverlapping(old as *const u8, new as *mut u8, kept) };
        heap_call.free(old);
    }
    answer(call, new)
}

/// As glibc's `realloc`, for which a size of zero frees.
pub fn reallocate_or_free(call: &mut HeldCall, original: usize) -> usize {
    match call.arguments {
        [block, 0, ..] if block != 0 => free(call, original),
        [_, size, ..] => reallocate(call, original, Request::of(size)),
    }
}

pub fn free(call: &mut HeldCall, original: usize) -> usize {
    if !heap::is_ours(call.arguments[0]) {
        return original;
    }
    Call::new(&MALLOC, call.caller()).free(call.arguments[0]);
    answer(call, 0)
}

/// For a resize whose result must be the allocator's own, as in a named heap. It makes a new block, since it is given
/// none, and [`finish_handing_over`] fills that.
pub fn hand_over<const BLOCK: usize>(call: &mut HeldCall, original: usize) -> usize {
    call.spare = if heap::is_ours(call.arguments[BLOCK]) { core::mem::take(&mut call.arguments[BLOCK]) } else { 0 };
    original
}

pub fn finish_handing_over(call: &mut HeldCall, request: Request) {
    if call.result != 0 {
        let kept = heap::live_block_at(call.spare).map_or(0, |_| size_of_block(call.spare)).min(request.size);
        // SAFETY: both blocks are live and have this size.
        unsafe { core::ptr::copy_nonoverlapping(call.spare as *const u8, call.result as *mut u8, kept) };
        Call::new(&MALLOC, call.caller()).free(call.spare);
    }
}

/// As NetBSD's `reallocarr`, whose first argument is the place of the pointer.
pub fn reallocate_in_place_of(call: &mut HeldCall, original: usize, request: Request) -> usize {
    let place = call.arguments[0];
    if place == 0 || !heap::is_ours(peek(place)) {
        return original;
    }
    match Call::new(&MALLOC, call.caller()).reallocate(peek(place), request.size.max(1), "realloc") {
        0 => answer(call, libc::ENOMEM as usize),
        block => {
            // SAFETY: the caller has given this place for the result.
            unsafe { *(place as *mut usize) = block };
            answer(call, 0)
        }
    }
}

/// Tells a block's size through an argument, unless that is null.
pub fn tell_size(block: usize, place: usize) {
    if heap::is_ours(block) && place != 0 {
        // SAFETY: the caller has given this place for the size.
        unsafe { *(place as *mut usize) = size_of_block(block) };
    }
}

/// Also for a call that would resize a block in place, which then says that it could not.
pub fn measure<const BLOCK: usize>(call: &mut HeldCall, original: usize) -> usize {
    let block = call.arguments[BLOCK];
    if heap::is_ours(block) { answer(call, size_of_block(block)) } else { original }
}

/// Whether the allocator owns an address.
pub fn claim<const BLOCK: usize>(call: &mut HeldCall, original: usize) -> usize {
    if heap::is_ours(call.arguments[BLOCK]) { answer(call, 1) } else { original }
}

/// Whether the heap in the first argument does.
pub fn claim_for_heap(call: &mut HeldCall, original: usize) -> usize {
    let [owner, block, ..] = call.arguments;
    if heap::is_ours(block) { answer(call, (!named_heaps::is_named(owner)).into()) } else { original }
}

/// For a call that would resize a block in place, or asks whether it is worth moving.
pub fn decline(call: &mut HeldCall, original: usize) -> usize {
    if heap::is_ours(call.arguments[0]) { answer(call, 0) } else { original }
}

/// A program may use all of the size that it is told a block would have.
pub fn foretell_size(call: &mut HeldCall, _: usize) -> usize {
    answer(call, call.arguments[0].max(1))
}

/// tcmalloc's constructor starts it by a call of its `malloc`, and relies on that. Returns the function.
pub fn started(malloc: usize) -> usize {
    static STARTED: Table<4> = Table::new();
    if STARTED
        .value(malloc as u64)
        .is_some_and(|is_started| is_started.load(Relaxed) == 0 && is_started.swap(1, Relaxed) == 0)
    {
        // SAFETY: the function takes a size.
        unsafe { call_address(malloc, [1]) };
    }
    malloc
}
