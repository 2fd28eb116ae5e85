//! The functions through which a test runner's plug-in says which test is running, and learns of its errors.

use alloc::string::String;

use seamsan_wire::{Message, Reply, TEST_VARIABLE, TestEvent, TestHint};

use super::environment;
use crate::stacks::Caller;
use crate::{allocator, epoch, leaks, os, supervisor, thread};

pub fn hint() -> TestHint {
    environment::value(environment::current(), TEST_VARIABLE)
}

fn text_at(address: usize) -> String {
    String::from_utf8_lossy(&os::string_at(address)).into_owned()
}

fn tell(event: TestEvent) -> Option<Reply> {
    thread::current().in_checker(|| supervisor::ask(&Message::Test(event)))
}

/// Returns whether the supervisor could be reached.
#[unsafe(no_mangle)]
extern "C" fn seamsan_begin_test(name: usize) -> bool {
    if !epoch::has_more() {
        supervisor::unwatched("errors were not told apart by test after a process's first two million");
        return true;
    }
    // An error fails its test, and the process goes on to the next.
    allocator::expect_to_go_on();
    tell(TestEvent::Began { name: text_at(name), epoch: epoch::next() }).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn seamsan_waive(kind: usize, reason: usize) {
    tell(TestEvent::Waives { kind: text_at(kind), reason: text_at(reason) });
}

/// Looks for the test's leaks and for damage. The registers are pushed since they may hold the program's pointers.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn seamsan_scan_heap() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push 0",
        ".cfi_adjust_cfa_offset 56",
        "mov rdi, rsp; lea rsi, [rsp + 56]; mov rdx, rbp",
        "call {}",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        sym scan_heap,
    )
}

extern "C" fn scan_heap(live_stack: usize, sp: usize, bp: usize) {
    if epoch::has_more() {
        leaks::check_after_test(live_stack, Caller { sp, bp }.cursor(), false);
    }
}

/// Copies as much of the test's new errors as fits, in UTF-8, and returns that length.
#[unsafe(no_mangle)]
unsafe extern "C" fn seamsan_take_errors(buffer: *mut u8, capacity: usize) -> usize {
    let Some(Reply::Text(text)) = tell(TestEvent::Errors) else { return 0 };
    let length = text.len().min(capacity);
    // SAFETY: the caller's buffer has this capacity.
    unsafe { core::ptr::copy_nonoverlapping(text.as_ptr(), buffer, length) };
    length
}

#[unsafe(no_mangle)]
extern "C" fn seamsan_end_test() {
    if epoch::has_more() {
        epoch::next();
    }
    tell(TestEvent::Ended);
}
