//! The calls by which a program tells whichever leak checker is loaded that a block is no leak.

use crate::leaks::declared;

#[unsafe(no_mangle)]
extern "C" fn __lsan_ignore_object(address: usize) {
    declared::ignore_block(address);
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_disable() {
    declared::disable();
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_enable() {
    declared::enable();
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_register_root_region(start: usize, length: usize) {
    declared::add_root(start..start.saturating_add(length));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_unregister_root_region(start: usize, length: usize) {
    declared::remove_root(start..start.saturating_add(length));
}
