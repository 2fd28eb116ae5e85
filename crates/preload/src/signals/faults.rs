//! The handler: tells faults in the heap from the program's own, and both from crashes.

use alloc::string::String;
use core::ffi::c_int;

use seamsan_heap::{Block, guarded, layout, memory, pooled};
use seamsan_wire::{Cause, Place, Signal};

use super::{Action, program_action, set_program_action, swap_kernel_action};
use crate::hooks::mappings;
use crate::modules::Whose;
use crate::stacks::{self, Cursor, Rule, Step};
use crate::{incidents, os, runtime, thread};

/// The kernel puts a signal's `siginfo_t` this far behind its `ucontext_t`.
const INFO_OFFSET: usize = 304;

/// A signal as it lies in the kernel's frame on this thread's stack.
#[derive(Clone, Copy)]
struct Delivery {
    context: usize,
}

impl Delivery {
    fn registers(self) -> &'static mut [i64; 23] {
        // SAFETY: the frame lives until its handler returns, and callers hold one borrow at a time.
        unsafe { &mut (*(self.context as *mut libc::ucontext_t)).uc_mcontext.gregs }
    }

    fn info(self) -> &'static libc::siginfo_t {
        // SAFETY: as in `registers`.
        unsafe { &*((self.context + INFO_OFFSET) as *const libc::siginfo_t) }
    }

    fn is_fault(self) -> bool {
        self.info().si_code > 0
    }

    fn address(self) -> usize {
        // SAFETY: the field is a plain number, whichever member of the union is in use.
        if self.is_fault() { unsafe { self.info().si_addr() as usize } } else { 0 }
    }

    fn pc(self) -> usize {
        self.registers()[libc::REG_RIP as usize] as usize
    }

    fn cursor(self) -> Cursor {
        let cursor = Cursor::interrupted(self.context);
        if self.info().si_signo == libc::SIGSEGV && self.is_fault() && self.address() == self.pc() {
            // A call through a bad pointer has pushed its return address and done nothing else.
            return Cursor { pc: memory::peek(cursor.sp), sp: cursor.sp + 8, ..cursor };
        }
        cursor
    }

    fn report(self, block: Option<Block>, place: impl FnOnce() -> Place) {
        incidents::report(block, self.cursor(), self.context, || {
            let mut instruction = alloc::vec![0; 15];
            let length = memory::read_some(self.pc(), &mut instruction);
            instruction.truncate(length);
            Cause::Signal(Signal {
                number: self.info().si_signo,
                code: self.info().si_code,
                // SAFETY: as in `address`.
                sent_by_self: !self.is_fault() && unsafe { self.info().si_pid() } as u32 == os::pid(),
                address: self.address() as u64,
                registers: self.registers().map(|register| register as u64),
                instruction,
                place: place(),
            })
        });
    }
}

pub extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: usize) {
    let action = program_action(signal);
    // A handler that found this one by a raw system call may pass a signal on with made-up arguments.
    if info as usize == context.wrapping_add(INFO_OFFSET) {
        let delivery = Delivery { context };
        let is_memory_fault = delivery.is_fault() && matches!(signal, libc::SIGSEGV | libc::SIGBUS);
        if is_memory_fault && recover_own_read(delivery) {
            return;
        }
        let is_probe = is_memory_fault && runtime::active().any(|(_, runtime)| runtime.is_probe(delivery.pc()));
        if is_memory_fault && !is_probe && survive_heap_fault(delivery) {
            return;
        }
        match action.handler {
            libc::SIG_IGN if !delivery.is_fault() => return,
            libc::SIG_DFL | libc::SIG_IGN => crash(delivery),
            _ if is_probe => {}
            _ => {
                thread::existing().filter(|_| delivery.is_fault()).map_or((), |own| own.signals.forwarded.set(context))
            }
        }
    }
    if matches!(action.handler, libc::SIG_DFL | libc::SIG_IGN) {
        swap_kernel_action(signal, Some(Action::default()));
        let _ = os::signal_thread(os::tid(), signal);
        return;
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

/// Reports a fault that is this heap's doing, and returns true if the program is to go on after it.
fn survive_heap_fault(delivery: Delivery) -> bool {
    let address = delivery.address();
    if let Some(block) = poisoned_block(delivery) {
        delivery.report(Some(block), || Place::Poison);
        os::exit(seamsan_wire::ERROR_STATUS);
    }
    if !layout::GUARDED.contains(&address) || address == delivery.pc() {
        return false;
    }
    match seamsan_heap::find(address) {
        // The program has protected the pages of a block of its own.
        Some(block) if block.is_live() && guarded::pages_of(&block).contains(&address) => return false,
        Some(block) => delivery.report(Some(block), || Place::Block),
        None if guarded::was_used(address) => delivery.report(None, || Place::Forgotten),
        None => return false,
    }
    guarded::open(address)
}

/// The freed block from which the faulting address was read. The poison itself is usually still in a register.
fn poisoned_block(delivery: Delivery) -> Option<Block> {
    const MAX_FIELD_OFFSET: usize = 4096;
    let address = delivery.address();
    let nearest = pooled::poisoned_block(address)?;
    let registers = delivery.registers()[..16].iter().map(|&register| register as usize);
    let mut named = registers
        .filter(|value| value.abs_diff(address) < MAX_FIELD_OFFSET)
        .filter_map(|value| pooled::poisoned_block(value).filter(|block| block.start as u32 == value as u32));
    Some(named.next().unwrap_or(nearest))
}

fn crash(delivery: Delivery) {
    let delivery = original_fault(delivery).unwrap_or(delivery);
    let block = seamsan_heap::find(delivery.address());
    delivery.report(block, || place_of(delivery.address()));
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
    if let Some(fault) = fault_being_handled(exit).filter(|_| Rule::at(exit.pc).whose() == Whose::Machinery) {
        crash(fault);
    }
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
