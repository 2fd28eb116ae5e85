//! The library that seamsan preloads into the program under test. It replaces the allocator, records stacks, and
//! sends the facts of each incident to the supervisor, which does all the rest.
//!
//! It never calls the allocator that it replaces, and its state is valid before its constructor has run.
#![no_std]

extern crate alloc;

mod allocator;
mod epoch;
mod hooks;
mod incidents;
mod leaks;
mod lock;
mod mailbox;
mod modules;
mod os;
mod pause;
mod process;
mod project;
mod runtime;
mod seccomp;
mod signals;
mod stacks;
mod supervisor;
mod thread;

#[path = "../../../runtimes/inside.rs"]
mod runtimes;

#[global_allocator]
static SCRATCH: seamsan_heap::Scratch = seamsan_heap::Scratch::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = process::construct;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    hooks::exit::give_up_checks();
    os::write_error(b"seamsan: internal error, or no memory left, in ");
    os::write_error(info.location().map_or("", |location| location.file()).as_bytes());
    os::write_error(b"\n");
    os::exit(125)
}

// The precompiled `core` names these, though nothing here unwinds.
core::arch::global_asm!(
    ".globl rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    "rust_eh_personality:",
    "_Unwind_Resume:",
    "ud2",
);
