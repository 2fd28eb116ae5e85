//! What the allocators' functions do, in terms of the heap. Each is given the original function, and returns the
//! function to go on with.

use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::heap::{self, Call, MALLOC};
use seamsan_host::hooks::answer;
use seamsan_host::tables::Table;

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

    fn allocate(self, call: &HeldCall) -> usize {
        let (call, align) = (Call::new(&MALLOC, call.caller()), self.align.max(LEAST_ALIGN));
        // They give an empty block a few bytes.
        let size = self.size.max(1);
        if self.is_zeroed { call.allocate_zeroed(size, align) } else { call.allocate(size, align) }
    }
}

pub fn allocate(call: &mut HeldCall, original: usize, request: Request) -> usize {
    if request.align.is_power_of_two() { answer(call, request.allocate(call)) } else { original }
}

/// As `posix_memalign`.
pub fn allocate_into(call: &mut HeldCall, original: usize) -> usize {
    let [place, align, size, ..] = call.arguments;
    let is_valid = align.is_power_of_two() && align >= size_of::<usize>();
    match if is_valid { Request::of(size).aligned(align).allocate(call) } else { 0 } {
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

/// Also for a call that would resize a block in place, which then says that it could not.
pub fn measure(call: &mut HeldCall, original: usize) -> usize {
    if heap::is_ours(call.arguments[0]) { answer(call, size_of_block(call.arguments[0])) } else { original }
}

pub fn refuse_to_expand(call: &mut HeldCall, original: usize) -> usize {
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
