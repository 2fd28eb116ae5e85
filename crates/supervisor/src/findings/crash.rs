//! Faults and aborts that are not the heap's doing.

use nix::libc;
use seamsan_report::{Frame, Kind, Operation, Severity, grouped, outline_name, public_name};
use seamsan_wire::{Place, Signal};

use super::access::phrase;
use super::draft::{Actor, Draft, Event};
use super::{actor_of, bytes, library_routine};
use crate::arch::{fault, is_canonical, page_size};
use crate::cli::Checks;

/// The kernel maps nothing below this, so an address there is a null pointer plus an offset.
pub const NULL_PAGES: u64 = 64 << 10;
/// A frame may reach this far past the end of its stack before it touches anything.
const STACK_REACH: u64 = 256 << 10;
const FPE_INTDIV: i32 = 1;
const STACK_OVERRUN: &str = "look for a write past the end of an array on the stack, in this function or in one that it gave \
    the array to. --thorough checks each write of your own code through a pointer into the stack.";

pub fn crash_signal_name(signal: i32) -> Option<&'static str> {
    let is_crash = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT].contains(&signal);
    signal_hook::low_level::signal_name(signal).filter(|_| is_crash)
}

pub fn from_signal(signal: &Signal, stack: &[Frame], must_live: bool, checks: &Checks) -> Draft {
    let name = crash_signal_name(signal.number).unwrap_or("a signal");
    let mut draft = Draft::new(Kind::Crash, Event::Senseless);
    draft.is_wild_access = [libc::SIGSEGV, libc::SIGBUS].contains(&signal.number);
    if signal.code <= 0 {
        if !must_live {
            draft.finding.severity = Severity::Note;
        }
        let how = match (signal.sent_by_self, signal.number) {
            (true, libc::SIGABRT) => abort(stack, &mut draft),
            (true, _) => "the program raised a signal".into(),
            (false, _) => "another process sent the program a signal".into(),
        };
        return Draft { event: Event::Death { how, signal: name }, ..draft };
    }
    let deed = match signal.number {
        libc::SIGFPE if signal.code == FPE_INTDIV => "divided an integer by zero, or overflowed a division".into(),
        libc::SIGFPE => "had an arithmetic exception".into(),
        libc::SIGILL => "ran a trap, or an instruction that this processor does not have".into(),
        _ if fault::has_no_address(signal) => protection_fault(signal, stack, checks, &mut draft),
        libc::SIGBUS if signal.code == libc::BUS_ADRALN => {
            format!("used an instruction that needs an aligned address on {:#x}, which is not", signal.address)
        }
        _ => page_fault(signal, stack, &mut draft),
    };
    Draft { event: Event::Fault { deed, signal: name }, ..draft }
}

/// The string function that has faulted, if the program called it. One that `printf` calls would only puzzle.
pub fn called_routine(stack: &[Frame]) -> Option<Actor> {
    let caller = stack.iter().filter(|frame| !frame.inlined).nth(1)?;
    library_routine(stack).filter(|routine| matches!(routine, Actor::Function(_)) && !caller.is_c_library())
}

/// Compilers add checks that end in `abort`.
fn abort(stack: &[Frame], draft: &mut Draft) -> String {
    let in_library = stack.iter().take_while(|frame| frame.is_c_library());
    let names: Vec<_> = in_library.filter_map(|frame| frame.function.as_deref()).map(public_name).collect();
    if names.contains(&"stack_chk_fail") {
        draft.hints.push(STACK_OVERRUN.into());
        format!("the program aborted, since its stack had been overwritten{}", in_frame(stack))
    } else if names.contains(&"chk_fail") {
        draft.hints.push("check the length against the buffer, which may be an array on the stack.".into());
        "the program aborted, since the C library was given a buffer that is too short".into()
    } else {
        if is_unjoined_thread(stack) {
            draft.cause =
                Some("a std::thread was destroyed before it was joined. Call join() or detach() first.".into());
        }
        "the program aborted".into()
    }
}

fn is_unjoined_thread(stack: &[Frame]) -> bool {
    let mut outwards = stack.iter().filter_map(|frame| frame.function.as_deref()).map(outline_name);
    outwards.any(|name| name == "std::terminate")
        && outwards.find(|name| !name.ends_with("terminate")).is_some_and(|name| name.ends_with("thread::~thread"))
}

/// The function whose frame it was, if that is known.
fn in_frame(stack: &[Frame]) -> String {
    let owner = stack.iter().find(|frame| !frame.is_c_library() && !frame.inlined);
    owner.and_then(|frame| frame.function.as_ref()).map_or(String::new(), |name| format!(" in the frame of {name}"))
}

/// The processor names no address for these, so it comes from the instruction.
fn protection_fault(signal: &Signal, stack: &[Frame], checks: &Checks, draft: &mut Draft) -> String {
    if fault::is_return(signal) {
        draft.hints.push(STACK_OVERRUN.into());
        return format!("returned to an address that had been overwritten{}", in_frame(stack));
    }
    let operands = fault::operands(signal);
    let misaligned = operands.iter().find(|&&(address, size)| size >= 16 && address % size != 0);
    match (operands.iter().find(|&&(address, _)| !is_canonical(address)), misaligned) {
        (Some((address, _)), _) => {
            let causes = "the value may never have been set, be of another type, or have been overwritten.";
            draft.hints.push(format!("{causes} `seamsan hunt` looks for a heap bug behind it."));
            format!("followed {address:#x}, which is no address")
        }
        (None, Some(&(address, size))) => {
            if checks.align < 16 && address % 16 != 0 && seamsan_heap::layout::GUARDED.contains(&(address as usize)) {
                draft.finding.severity = Severity::Note;
                draft.hints.push(format!(
                    "--align {} caused this. The program relies on malloc's alignment of 16.",
                    checks.align
                ));
            } else {
                draft.cause = Some(format!(
                    "the address is {address:#x}. If your data lies there, align it to {size} bytes, or use the \
                     unaligned form of the load or store."
                ));
            }
            format!("used an instruction that needs an address aligned to {size} on one that is not")
        }
        (None, None) => "jumped to what is no address, or ran a privileged instruction".into(),
    }
}

/// Whether a signal is a fault just beyond the thread's stack.
pub fn is_stack_end(signal: &Signal) -> bool {
    let is_closed = match &signal.place {
        Place::Mapping { permissions, .. } => permissions == "---",
        place => !matches!(place, Place::Unmapped { .. }),
    };
    let sp = fault::stack_pointer(signal);
    let is_near = (sp.saturating_sub(page_size() as u64)..sp.saturating_add(STACK_REACH)).contains(&signal.address);
    is_closed && is_near && fault::access(signal).operation != Operation::Execute
}

fn page_fault(signal: &Signal, stack: &[Frame], draft: &mut Draft) -> String {
    let mut access = fault::access(signal);
    if called_routine(stack).is_some() {
        // The width of its vector instructions says nothing of what the program asked for.
        access.size = None;
    }
    let did = if access.operation == Operation::Execute { "jumped".into() } else { phrase(&access) };
    let preposition = if access.operation == Operation::Execute { "to" } else { "at" };
    let address = signal.address;
    let (is_write, is_jump) = (access.operation == Operation::Write, access.operation == Operation::Execute);
    draft.finding.access = Some(access);
    if is_stack_end(signal) {
        draft.hints.push(match is_write && address > fault::stack_pointer(signal).saturating_add(page_size() as u64) {
            true => {
                "look for a write that runs far past an array on the stack, or for an array too large for it.".into()
            }
            false => "look for endless recursion, or a large array on the stack.".into(),
        });
        if stack.iter().filter_map(Frame::name).any(|name| name.contains("_omp_fn") || name.contains(".omp_outlined")) {
            draft.hints.push(
                "OMP_STACKSIZE enlarges the stacks of OpenMP's threads, and `ulimit -s` the main thread's.".into(),
            );
        }
        draft.is_wild_access = false;
        return "ran past the end of its stack".into();
    }
    if is_jump && address >= NULL_PAGES && !matches!(signal.place, Place::Unmapped { .. }) {
        draft.hints.push(match fault::has_returned(signal, stack) {
            true => {
                format!("a function returned there, so its return address may have been overwritten: {STACK_OVERRUN}")
            }
            false => "the pointer that was called leads to no code. Check where it was set.".into(),
        });
    }
    // A runtime's null pointer mostly comes from earlier native code, which this stack does not show.
    if !matches!(actor_of(stack), Actor::Runtime | Actor::Generated) {
        draft.cause = near_null(address).map(String::from);
    }
    match &signal.place {
        _ if address == 0 => format!("{did} through a null pointer"),
        _ if address < NULL_PAGES => format!("{did} through a null pointer, at offset {}", grouped(address)),
        Place::Unmapped { length, .. } => {
            draft.hints.push("keep the mapping for as long as pointers into it are used.".into());
            format!("{did} {preposition} an address in a range of {} that was since unmapped", bytes(*length))
        }
        Place::Mapping { name, .. } if signal.number == libc::SIGBUS => {
            draft.hints.push("the file may have been truncated while it was mapped.".into());
            format!("{did} past the end of the mapped file {name}")
        }
        Place::Mapping { permissions, name } => {
            let is_read_only = is_write && permissions.starts_with('r');
            if is_read_only && name.starts_with('/') {
                let hint =
                    "a string literal, a constant and a file that is mapped for reading can't be changed. Use a copy.";
                draft.hints.push(hint.into());
            }
            let kind = if is_read_only { "read-only" } else { "protected" };
            let of = if name.is_empty() { String::new() } else { format!(" of {name}") };
            format!("{did} {preposition} {address:#x}, in {kind} memory{of}")
        }
        _ => format!("{did} {preposition} {address:#x}, where nothing is mapped"),
    }
}

/// Where such an address may have come from.
fn near_null(address: u64) -> Option<&'static str> {
    match address {
        0 => Some("look for a call that returns null when it fails, or a pointer that is unset or cleared."),
        1..NULL_PAGES => Some("a field or an element of a null pointer was used, or a small number as a pointer."),
        u64::MAX => Some("the address is -1, which mmap and shmat return when they fail."),
        _ if address.wrapping_neg() < NULL_PAGES => Some(
            "the address lies just below null. Look for the last element of an empty container, or for an error code \
             that was used as a pointer.",
        ),
        _ => None,
    }
}
