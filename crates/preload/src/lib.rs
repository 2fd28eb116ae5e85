//! The library that seamsan preloads into the program under test. It replaces the allocator, records stacks, and
//! sends the facts of each incident to the supervisor, which does all the rest.
//!
//! It never calls the allocator that it replaces, and its state is valid before its constructor has run.
//!
//! This crate is its top layer, the exported functions. Each may be called wherever the one that it stands for may.
#![no_std]

extern crate alloc;

mod hooks;
mod plugins;

use seamsan_platform::{hidden_aliases, os};

#[global_allocator]
static SCRATCH: seamsan_heap::Scratch = seamsan_heap::Scratch::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = hooks::start::construct;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    hooks::exit::give_up_checks();
    os::write_error(b"seamsan: internal error, or no memory left, in ");
    os::write_error(info.location().map_or("", |location| location.file()).as_bytes());
    os::write_error(b"\n");
    os::exit(125)
}

// The precompiled `core` names these, though nothing here unwinds.
hidden_aliases!("rust_eh_personality", "_Unwind_Resume" => never_called);

extern "C" fn never_called() {
    unreachable!();
}
