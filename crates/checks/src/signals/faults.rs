//! The handler: tells faults in the heap from the program's own, and both from crashes.

use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_platform::arch::{CONTEXT_OFFSET, Cursor, SignalFrame};
use seamsan_platform::signals::Action;
use seamsan_platform::{loader, os, signal_handler};
use seamsan_process::modules::Whose;
use seamsan_process::stacks::{self, Step};

use super::delivery::Delivery;
use super::{copied_code, handled, heap_faults, mask, program_action, requests, set_program_action, with_room};
use crate::runtimes::RUNTIMES;
use crate::{incidents, test_runs, thread};

/// The last fault that was passed on by any thread which has no record yet, as one from `thrd_create`.
static FORWARDED_WITHOUT_RECORD: AtomicUsize = AtomicUsize::new(0);

signal_handler!(pub fn on_signal => handle);

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: usize) {
    // A handler that found this one by a raw system call may pass a signal on with made-up arguments.
    if !SignalFrame::is_genuine(info as usize, context) {
        return pass_on(signal, info, context);
    }
    // SAFETY: it is this handler's own.
    let delivery = Delivery(unsafe { SignalFrame::new(context) });
    let is_memory_fault = delivery.is_fault() && matches!(signal, libc::SIGSEGV | libc::SIGBUS);
    // SAFETY: the fault is in this library.
    if is_memory_fault && loader::is_own(delivery.pc()) && unsafe { delivery.fail_probe() }
        || is_memory_fault && copied_code::handle_probe(delivery)
        || requests::answer(delivery.0)
        || mask::put_off(delivery.0)
    {
        return;
    }
    copied_code::as_in_module(delivery.0, || {
        if is_for_program(delivery, is_memory_fault) {
            pass_on(signal, info, context);
            incidents::withdraw_fault();
        }
    });
}

/// Reports what is to be reported, and says whether the signal is to take its course.
fn is_for_program(delivery: Delivery, is_memory_fault: bool) -> bool {
    let is_probe = is_memory_fault && RUNTIMES.all().any(|runtime| runtime.is_probe(delivery.pc()));
    let mut is_survived = false;
    if is_memory_fault && !is_probe {
        with_room(&mut || is_survived = heap_faults::survive(delivery));
    }
    match program_action(delivery.info().si_signo).handler {
        _ if is_survived => return false,
        libc::SIG_IGN if !delivery.is_fault() => return false,
        libc::SIG_DFL | libc::SIG_IGN => with_room(&mut || crash(delivery)),
        _ if is_probe || !delivery.is_fault() => {}
        handler => {
            match thread::existing() {
                Some(own) => own.signals.forwarded.set(delivery.context()),
                None => FORWARDED_WITHOUT_RECORD.store(delivery.context(), Relaxed),
            }
            handled::announce(delivery, handler);
        }
    }
    true
}

fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: usize) {
    let action = program_action(signal);
    if matches!(action.handler, libc::SIG_DFL | libc::SIG_IGN) {
        return os::raise_with_default_action(signal);
    }
    if action.flags & libc::SA_RESETHAND != 0 {
        // SAFETY: the program has asked for this by the flag.
        unsafe { set_program_action(signal, Action::default()) };
    }
    type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, usize);
    // SAFETY: the program installed this function as a handler; one that takes a single argument ignores the others.
    // Nothing here needs dropping, in case it never returns.
    unsafe { core::mem::transmute::<usize, Handler>(action.handler)(signal, info, context) }
}

fn crash(delivery: Delivery) {
    let delivery = original_fault(delivery).unwrap_or(delivery);
    let block = seamsan_heap::find(delivery.address()).or_else(|| super::cut_pointers::block_of(delivery));
    delivery.report(block, || delivery.place());
    test_runs::restart_tests(|| alloc::format!("died of signal {}", delivery.info().si_signo));
    test_runs::programs::show_errors(false);
}

/// Crash reporters such as Python's faulthandler raise a signal again from their handler, without its address.
fn original_fault(delivery: Delivery) -> Option<Delivery> {
    (!delivery.is_fault()).then(|| fault_being_handled(delivery.cursor()))?
}

fn fault_being_handled(cursor: Cursor) -> Option<Delivery> {
    let own = thread::existing().map(|own| own.signals.forwarded.get());
    let context = own.into_iter().chain([FORWARDED_WITHOUT_RECORD.load(Relaxed)]).find(|&context| context != 0)?;
    let is_its_frame =
        |frame: Cursor| frame.sp + CONTEXT_OFFSET == context && stacks::step_at(frame.pc) == Step::Signal;
    // SAFETY: the kernel's frame is further up this stack, so its handler has not returned.
    stacks::frames(cursor).take(64).any(is_its_frame).then(|| Delivery(unsafe { SignalFrame::new(context) }))
}

/// A crash reporter may exit in place of raising a signal, which is no less a crash. A program that expects the fault
/// leaves its handler with a status of zero.
pub fn report_exit_from_fault(exit: Cursor, status: c_int) {
    with_room(&mut || {
        let is_crash = |_: &Delivery| status != 0 || stacks::whose_code_at(exit.pc) == Whose::Internal;
        if let Some(fault) = fault_being_handled(exit).filter(is_crash) {
            crash(fault);
        }
    });
}
