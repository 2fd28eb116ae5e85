//! The process's environment, read without the C library's functions.

use alloc::vec::Vec;

use crate::memory::{peek, pointers_at, read_array, string_at};

unsafe extern "C" {
    /// Points to the argument count, which the arguments and the environment follow.
    static __libc_stack_end: usize;
    pub static mut environ: usize;
}

/// The address of the array. It is zero until the C library has started.
pub fn current() -> usize {
    peek(&raw const environ as usize)
}

/// The address of a variable's value, if the entry is for that variable.
pub fn value_in(entry: usize, name: &str) -> Option<usize> {
    name.bytes().chain(*b"=").zip(entry..).all(|(byte, at)| read_array(at) == [byte]).then(|| entry + name.len() + 1)
}

pub fn value(environment: usize, name: &str) -> Option<Vec<u8>> {
    pointers_at(environment).find_map(|entry| value_in(entry, name)).map(string_at)
}

pub fn variable(name: &str) -> Option<Vec<u8>> {
    value(current(), name)
}

/// The array that the kernel put on the stack.
pub fn initial() -> usize {
    let arguments = peek(&raw const __libc_stack_end as usize) + 8;
    arguments + (peek(arguments - 8) + 1) * 8
}
