//! Follows code as it comes and goes. `dlopen` is not wrapped, because it searches by its caller's RUNPATH;
//! a program that has opened a library calls `dlsym` before it uses it.

use core::ffi::c_int;

use super::next::{self, next};
use super::once;
use super::shims::holding;
use crate::stacks::jit;
use crate::{modules, os, runtimes, thread};

holding!(#[unsafe(no_mangle)] pub fn dlsym => |call| {
    if thread::current().is_in_checker() {
        return next!(dlsym).address();
    }
    os::keeping_errno(modules::announce_ready);
    let replacement = runtimes::ALL.iter().find_map(|runtime| runtime.replace_lookup(call.arguments[0], call.arguments[1]));
    replacement.unwrap_or_else(|| next!(dlsym).address())
});

#[unsafe(no_mangle)]
extern "C" fn dlclose(handle: usize) -> c_int {
    // A finished initialiser's control word is forgotten while it can still be read.
    once::module_in_progress(thread::current());
    modules::refresh();
    // SAFETY: the program's own call is passed on.
    let result = unsafe { next!(dlclose).call([handle]) };
    modules::refresh();
    result as c_int
}

extern "C" fn nothing() {}

/// The unwinder may come and go with a plug-in, so it is looked up each time.
fn in_unwinder(name: &str) -> usize {
    next::find(name).unwrap_or(nothing as *const () as usize)
}

holding!(#[unsafe(no_mangle)] pub fn __register_frame => |call| {
    jit::register(call.arguments[0]);
    in_unwinder("__register_frame")
});

holding!(#[unsafe(no_mangle)] pub fn __deregister_frame => |call| {
    jit::deregister(call.arguments[0]);
    in_unwinder("__deregister_frame")
});
