//! The ways in which a program tells whichever leak checker is loaded that a block is no leak.

use alloc::string::String;

use seamsan_checks::declared;
use seamsan_platform::arch::call_address;
use seamsan_platform::memory;
use seamsan_process::modules::{self, Whose};
use seamsan_process::run;
use seamsan_wire::Message;

use super::start;

/// The result of a function that the program defines for the checker to call. An executable seldom exports it.
fn ask_program(name: &str) -> Option<usize> {
    let executable = modules::loaded().next().filter(|module| module.whose == Whose::Own);
    let exported = modules::loaded().find_map(|module| module.export(name));
    let function = exported.or_else(|| Some(executable?.private_symbol(name)?.start))?;
    // SAFETY: the functions of these names take no arguments.
    Some(unsafe { call_address(function, []) })
}

/// To be called before the leak scan at exit.
pub fn take_declarations() {
    if let Some(rules) = ask_program("__lsan_default_suppressions").filter(|&rules| rules != 0) {
        run::ask(&Message::LeakRules(String::from_utf8_lossy(&memory::string_at(rules)).into_owned()));
    }
    if ask_program("__lsan_is_turned_off").is_some_and(|is_off| is_off as i32 != 0) {
        run::unwatched("leaks went unchecked in a process: its __lsan_is_turned_off said so");
        seamsan_heap::for_each_block(|block| declared::ignore_block(block.start));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_ignore_object(address: usize) {
    declared::ignore_block(address);
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_disable() {
    start::thread();
    declared::disable();
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_enable() {
    declared::enable();
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_register_root_region(start: usize, length: usize) {
    start::thread();
    declared::add_root(start..start.saturating_add(length));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_unregister_root_region(start: usize, length: usize) {
    declared::remove_root(start..start.saturating_add(length));
}
