//! Checks the ranges that are given to memory, string and I/O functions. For a pooled block nothing else would see
//! the access, and a system call on a guard page fails without a signal.

use seamsan_heap::layout::{GUARDED, PAGE, page_floor};
use seamsan_heap::memory::peek;
use seamsan_heap::{Block, guarded, is_range_fine};
use seamsan_wire::Cause;

use super::next::{Next, call_address, next};
use super::shims::{HeldCall, export_before, export_with_caller};
use crate::allocator::is_ours;
use crate::incidents;
use crate::stacks::{self, Caller};

#[derive(Clone, Copy)]
struct Checker {
    function: &'static str,
    caller: Caller,
}

impl Checker {
    #[inline(always)]
    fn check(self, address: usize, length: usize, write: bool) {
        if let Err(block) = seamsan_heap::check_range(address, length) {
            self.report(block, address, length, write);
        }
    }

    #[cold]
    fn report(self, block: Block, address: usize, length: usize, write: bool) {
        // The heap's own copies and fills come through these hooks too.
        if stacks::is_ours(self.caller.cursor().pc) {
            return;
        }
        let function = self.function.trim_start_matches('_').trim_end_matches("_chk");
        incidents::report(Some(block), self.caller.cursor(), 0, || Cause::Range {
            function: function.into(),
            address: address as u64,
            length: length as u64,
            write,
        });
        // The process goes on, and the call must not fault or fail over what has been reported.
        if GUARDED.contains(&address) {
            let end = address.saturating_add(length).min(block.end() + PAGE);
            let is_closed = |page: &usize| !block.is_live() || !guarded::pages_of(&block).contains(page);
            (page_floor(address)..end)
                .step_by(PAGE)
                .filter(is_closed)
                .for_each(|page| _ = guarded::open(page.max(address)));
        }
    }

    /// Checks a string up to its terminator or `limit` bytes, and returns its length.
    fn string(self, address: usize, limit: usize) -> usize {
        self.check(address, limit.min(1), false);
        // SAFETY: the function that was called is about to read the same bytes.
        let length = unsafe { libc::strnlen(address as *const _, limit) };
        self.check(address, limit.min(length + 1), false);
        length
    }

    fn vectors(self, array: usize, count: usize, write: bool) {
        if count <= libc::UIO_MAXIOV as usize {
            self.check(array, count * 16, false);
            (0..count).map(|index| array + index * 16).for_each(|at| self.check(peek(at), peek(at + 8), write));
        }
    }
}

macro_rules! copies {
    ($($name:ident, $hook:ident, reads: $reads:literal;)*) => {
        export_with_caller! { $($name(3) => $hook;)* }
        $(extern "C" fn $hook(to: usize, from: usize, length: usize, caller: Caller) -> usize {
            #[inline(never)]
            extern "C" fn closely(to: usize, from: usize, length: usize, caller: Caller) -> usize {
                let checker = Checker { function: stringify!($name), caller };
                if $reads {
                    checker.check(from, length, false);
                }
                checker.check(to, length, true);
                // SAFETY: the program's own call is passed on.
                unsafe { NEXT.call([to, from, length]) }
            }
            #[unsafe(link_section = ".data.hot")]
            static NEXT: Next = Next::new(stringify!($name));
            match NEXT.known() {
                // SAFETY: as above.
                Some(next) if (!$reads || is_range_fine(from, length)) && is_range_fine(to, length) => unsafe {
                    call_address(next, [to, from, length])
                },
                _ => closely(to, from, length, caller),
            }
        })*
    };
}

// These are called too often to go through `HeldCall`.
copies! {
    memcpy, on_memcpy, reads: true;
    memmove, on_memmove, reads: true;
    memset, on_memset, reads: false;
}

fn checker(call: &HeldCall, function: &'static str) -> Checker {
    Checker { function, caller: call.caller() }
}

/// The argument at `BUFFER` points to as many bytes as the one at `LENGTH` says.
fn buffer<const BUFFER: usize, const LENGTH: usize, const WRITE: bool>(call: &mut HeldCall, function: &'static str) {
    checker(call, function).check(call.arguments[BUFFER], call.arguments[LENGTH], WRITE);
}

fn copy(call: &mut HeldCall, function: &'static str) {
    buffer::<1, 2, false>(call, function);
    buffer::<0, 2, true>(call, function);
}

fn string<const ARGUMENT: usize>(call: &mut HeldCall, function: &'static str) {
    if is_ours(call.arguments[ARGUMENT]) {
        checker(call, function).string(call.arguments[ARGUMENT], usize::MAX);
    }
}

/// Copies the string of the second argument to the first, or to the end of its string.
fn string_copy<const APPEND: bool, const LIMITED: bool>(call: &mut HeldCall, function: &'static str) {
    let (checker, [to, from, limit, ..]) = (checker(call, function), call.arguments);
    if is_ours(to) || is_ours(from) {
        let length = checker.string(from, if LIMITED { limit } else { usize::MAX });
        let start = if APPEND { to + checker.string(to, usize::MAX) } else { to };
        checker.check(start, if LIMITED && !APPEND { limit } else { length + 1 }, true);
    }
}

fn items<const WRITE: bool>(call: &mut HeldCall, function: &'static str) {
    checker(call, function).check(call.arguments[0], call.arguments[1].saturating_mul(call.arguments[2]), WRITE);
}

fn vectors<const WRITE: bool>(call: &mut HeldCall, function: &'static str) {
    checker(call, function).vectors(call.arguments[1], call.arguments[2] as u32 as usize, WRITE);
}

fn message<const WRITE: bool>(call: &mut HeldCall, function: &'static str) {
    let header = call.arguments[1];
    checker(call, function).vectors(peek(header + 16), peek(header + 24), WRITE);
}

fn line(call: &mut HeldCall, function: &'static str) {
    checker(call, function).check(call.arguments[0], (call.arguments[1] as i32).max(0) as usize, true);
}

export_before! {
    mempcpy | __memcpy_chk | __memmove_chk | __mempcpy_chk => copy;
    __memset_chk => buffer::<0, 2, true>;
    bzero | explicit_bzero => buffer::<0, 1, true>;
    strcpy | stpcpy | __strcpy_chk | __stpcpy_chk => string_copy::<false, false>;
    strncpy | stpncpy | __strncpy_chk => string_copy::<false, true>;
    strcat | __strcat_chk => string_copy::<true, false>;
    strncat | __strncat_chk => string_copy::<true, true>;
    strdup | puts | fputs => string::<0>;
    open | open64 | fopen | fopen64 | access | unlink | mkdir | chdir | opendir => string::<0>;
    openat | openat64 => string::<1>;
    read | pread | pread64 | recv | recvfrom | __read_chk | __pread_chk | __pread64_chk | __recv_chk => buffer::<1, 2, true>;
    write | pwrite | pwrite64 | send | sendto => buffer::<1, 2, false>;
    getrandom => buffer::<0, 1, true>;
    readv | preadv | preadv64 => vectors::<true>;
    writev | pwritev | pwritev64 => vectors::<false>;
    recvmsg => message::<true>;
    sendmsg => message::<false>;
    fread | fread_unlocked => items::<true>;
    fwrite | fwrite_unlocked => items::<false>;
    fgets => line;
}

export_with_caller! { strlen(1) => on_strlen; }

extern "C" fn on_strlen(address: usize, caller: Caller) -> usize {
    // SAFETY: the program's own call is passed on.
    let length = unsafe { next!(strlen).call([address]) };
    Checker { function: "strlen", caller }.check(address, length + 1, false);
    length
}
