//! The handler: tells faults in the heap from the program's own, and both from crashes.

use alloc::string::String;
use core::ffi::c_int;

use seamsan_heap::memory;
use seamsan_wire::Place;

use super::delivery::{Delivery, INFO_OFFSET};
use super::{Action, heap_faults, mask, program_action, set_program_action, with_room};
use crate::hooks::mappings;
use crate::modules::Whose;
use crate::stacks::{self, Cursor, Rule, Step};
use crate::{os, runtime, thread};

super::aligned_handler!(pub fn on_signal => handle);

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: usize) {
    let action = program_action(signal);
    // A handler that found this one by a raw system call may pass a signal on with made-up arguments.
    if info as usize == context.wrapping_add(INFO_OFFSET) {
        let delivery = Delivery { context };
        let is_memory_fault = delivery.is_fault() && matches!(signal, libc::SIGSEGV | libc::SIGBUS);
        if is_memory_fault && recover_own_read(delivery) || mask::put_off(delivery) {
            return;
        }
        let is_probe = is_memory_fault && runtime::active().any(|(_, runtime)| runtime.is_probe(delivery.pc()));
        let mut is_survived = false;
        if is_memory_fault && !is_probe {
            with_room(&mut || is_survived = heap_faults::survive(delivery));
        }
        if is_survived {
            return;
        }
        match action.handler {
            libc::SIG_IGN if !delivery.is_fault() => return,
            libc::SIG_DFL | libc::SIG_IGN => with_room(&mut || crash(delivery)),
            _ if is_probe => {}
            _ => {
                thread::existing().filter(|_| delivery.is_fault()).map_or((), |own| own.signals.forwarded.set(context))
            }
        }
    }
    if matches!(action.handler, libc::SIG_DFL | libc::SIG_IGN) {
        return os::raise_with_default_action(signal);
    }
    if action.flags & libc::SA_RESETHAND != 0 {
        set_program_action(signal, Action::default());
    }
    type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, usize);
    // SAFETY: the program installed this function as a handler; one that takes a single argument ignores the others.
    // Nothing here needs dropping, in case it never returns.
    unsafe { core::mem::transmute::<usize, Handler>(action.handler)(signal, info, context) }
}

fn recover_own_read(delivery: Delivery) -> bool {
    if !stacks::is_ours(delivery.pc()) {
        return false;
    }
    // SAFETY: this library's code is readable, and does not end with an instruction that can fault.
    let code = unsafe { *(delivery.pc() as *const [u8; 4]) };
    let [pc, rax] = delivery.registers().get_disjoint_mut([libc::REG_RIP as usize, libc::REG_RAX as usize]).unwrap();
    memory::recover(code, pc, rax)
}

fn crash(delivery: Delivery) {
    let delivery = original_fault(delivery).unwrap_or(delivery);
    let block = seamsan_heap::find(delivery.address());
    delivery.report(block, || place_of(delivery.address()));
    crate::hooks::test_runner::restart_tests(|| alloc::format!("died of signal {}", delivery.info().si_signo));
}

/// Crash reporters such as Python's faulthandler raise a signal again from their handler, without its address.
fn original_fault(delivery: Delivery) -> Option<Delivery> {
    (!delivery.is_fault()).then(|| fault_being_handled(delivery.cursor()))?
}

fn fault_being_handled(cursor: Cursor) -> Option<Delivery> {
    let context = Some(thread::existing()?.signals.forwarded.get()).filter(|&context| context != 0)?;
    let is_its_frame = |frame: Cursor| frame.sp == context && Rule::at(frame.pc).step() == Step::Signal;
    cursor.frames().take(64).any(is_its_frame).then_some(Delivery { context })
}

/// A runtime's crash reporter may exit in place of raising a signal, which is no less a crash.
pub fn report_exit_from_fault(exit: Cursor) {
    with_room(&mut || {
        if let Some(fault) = fault_being_handled(exit).filter(|_| Rule::at(exit.pc).whose() == Whose::Machinery) {
            crash(fault);
        }
    });
}

fn place_of(address: usize) -> Place {
    match os::mappings().unwrap_or_default().into_iter().find(|mapping| mapping.range.contains(&address)) {
        Some(mapping) => Place::Mapping {
            permissions: String::from_utf8_lossy(&mapping.permissions[..3]).into_owned(),
            name: String::from_utf8_lossy(&mapping.name).into_owned(),
        },
        None => mappings::unmapped_at(address).map_or(Place::Unknown, |(range, stack)| Place::Unmapped {
            start: range.start as u64,
            length: range.len() as u64,
            by: stacks::describe(stack),
        }),
    }
}
