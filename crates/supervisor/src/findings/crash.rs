//! Faults and aborts that are not the heap's doing.

use nix::libc;
use seamsan_report::{Finding, Frame, Kind, Operation, Severity, grouped, public_name};
use seamsan_wire::{Place, Signal};

use super::bytes;
use super::instruction::{self, phrase, register};
use crate::cli::Checks;

const NULL_PAGES: u64 = 64 << 10;
/// A frame may reach this far past the end of its stack before it touches anything.
const STACK_REACH: u64 = 256 << 10;
const FPE_INTDIV: i32 = 1;
pub const OUT_OF_STACK: &str = "ran past the end of its stack";
const STACK_OVERRUN: &str = "look for a write past the end of an array on the stack, in this function or in one that it gave \
    the array to. seamsan watches only the heap, so it did not see that write.";

pub fn crash_signal_name(signal: i32) -> Option<&'static str> {
    let is_crash = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT].contains(&signal);
    signal_hook::low_level::signal_name(signal).filter(|_| is_crash)
}

pub fn from_signal(signal: &Signal, stack: &[Frame], subject: &str, is_root: bool, checks: &Checks) -> Finding {
    let name = crash_signal_name(signal.number).unwrap_or("a signal");
    let mut finding = Finding::new(Kind::Crash, String::new());
    let what = match signal.number {
        _ if signal.code <= 0 => {
            if !is_root {
                finding.severity = Severity::Note;
            }
            match (signal.sent_by_self, signal.number) {
                (true, libc::SIGABRT) => abort(stack, &mut finding).into(),
                (true, _) => "the program raised a signal".into(),
                (false, _) => "another process sent the program a signal".into(),
            }
        }
        libc::SIGFPE if signal.code == FPE_INTDIV => {
            format!("{subject} divided an integer by zero, or overflowed a division")
        }
        libc::SIGFPE => format!("{subject} had an arithmetic exception"),
        libc::SIGILL => format!("{subject} ran a trap, or an instruction that this processor does not have"),
        _ if signal.code == libc::SI_KERNEL => protection_fault(signal, subject, checks, &mut finding),
        _ => page_fault(signal, subject, &mut finding),
    };
    finding.message = format!("{what} ({name})");
    finding
}

/// Compilers add checks that end in `abort`.
fn abort(stack: &[Frame], finding: &mut Finding) -> &'static str {
    let in_library = stack.iter().take_while(|frame| frame.is_c_library());
    let names: Vec<_> = in_library.filter_map(|frame| frame.function.as_deref()).map(public_name).collect();
    if names.contains(&"stack_chk_fail") {
        finding.help.push(STACK_OVERRUN.into());
        "the program aborted, since its stack had been overwritten"
    } else if names.contains(&"chk_fail") {
        finding.help.push("check the length against the buffer, which may be an array on the stack.".into());
        "the program aborted, since the C library was given a buffer that is too short"
    } else {
        "the program aborted"
    }
}

/// The processor names no address for these, so it comes from the instruction.
fn protection_fault(signal: &Signal, subject: &str, checks: &Checks, finding: &mut Finding) -> String {
    if instruction::is_return(signal) {
        finding.help.push(STACK_OVERRUN.into());
        return format!("{subject} returned to an address that had been overwritten");
    }
    let operands = instruction::operands(signal);
    let is_canonical = |address: u64| matches!(address as i64 >> 47, 0 | -1);
    let misaligned = operands.iter().find(|&&(address, size)| size >= 16 && address % size != 0);
    match (operands.iter().find(|&&(address, _)| !is_canonical(address)), misaligned) {
        (Some((address, _)), _) => {
            let cause = "the pointer was never set, or was overwritten, as when an array on the stack is overrun.";
            let flag = if checks.thorough { "" } else { " If the write was to the heap, --thorough may find it." };
            finding.help.push(format!("{cause}{flag}"));
            format!("{subject} followed {address:#x}, which is no address")
        }
        (None, Some(&(address, size))) => {
            if checks.align < 16 && address % 16 != 0 && seamsan_heap::layout::GUARDED.contains(&(address as usize)) {
                finding.severity = Severity::Note;
                finding.help.push(format!(
                    "--align {} caused this. The program relies on malloc's alignment of 16.",
                    checks.align
                ));
            }
            format!("{subject} used an instruction that needs an address aligned to {size} on one that is not")
        }
        (None, None) => format!("{subject} jumped to what is no address, or ran a privileged instruction"),
    }
}

fn page_fault(signal: &Signal, subject: &str, finding: &mut Finding) -> String {
    let access = instruction::access(signal);
    let did = if access.operation == Operation::Execute { "jumped".into() } else { phrase(&access) };
    let preposition = if access.operation == Operation::Execute { "to" } else { "at" };
    let address = signal.address;
    let is_closed = !matches!(&signal.place, Place::Mapping { permissions, .. } if permissions != "---");
    let is_stack_end = is_closed && access.operation != Operation::Execute && {
        let sp = register(signal, libc::REG_RSP);
        (sp.saturating_sub(4096)..sp.saturating_add(STACK_REACH)).contains(&address)
            && !matches!(signal.place, Place::Unmapped { .. })
    };
    let (is_write, is_jump) = (access.operation == Operation::Write, access.operation == Operation::Execute);
    finding.access = Some(access);
    if is_stack_end {
        finding.help.push(match is_write && address > register(signal, libc::REG_RSP).saturating_add(4096) {
            true => {
                "look for a write that runs far past an array on the stack, or for an array too large for it.".into()
            }
            false => "look for endless recursion, or a large array on the stack.".into(),
        });
        return format!("{subject} {OUT_OF_STACK}");
    }
    if is_jump && address >= NULL_PAGES && !matches!(signal.place, Place::Unmapped { .. }) {
        let help = "a function pointer or a return address was overwritten, as when an array on the stack is overrun.";
        finding.help.push(help.into());
    }
    match &signal.place {
        _ if address == 0 => format!("{subject} {did} through a null pointer"),
        _ if address < NULL_PAGES => format!("{subject} {did} through a null pointer, at offset {}", grouped(address)),
        Place::Unmapped { length, .. } => {
            finding.help.push("keep the mapping for as long as pointers into it are used.".into());
            format!("{subject} {did} {preposition} an address in a range of {} that was since unmapped", bytes(*length))
        }
        Place::Mapping { name, .. } if signal.number == libc::SIGBUS => {
            finding.help.push("the file may have been truncated while it was mapped.".into());
            format!("{subject} {did} past the end of the mapped file {name}")
        }
        Place::Mapping { permissions, name } => {
            let kind = if is_write && permissions.starts_with('r') { "read-only" } else { "protected" };
            let of = if name.is_empty() { String::new() } else { format!(" of {name}") };
            format!("{subject} {did} {preposition} {address:#x}, in {kind} memory{of}")
        }
        _ => format!("{subject} {did} {preposition} {address:#x}, where nothing is mapped"),
    }
}
