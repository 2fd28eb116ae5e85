//! Follows code as it comes and goes. `dlopen` is not wrapped, because it searches by its caller's RUNPATH;
//! a program that has opened a library calls `dlsym` before it uses it.

use alloc::{format, string::String};
use core::ffi::c_int;

use seamsan_checks::linkage;
use seamsan_platform::arch::Caller;
use seamsan_platform::loader::{self, early};
use seamsan_platform::{holding, memory, next, os, with_caller};
use seamsan_process::{modules, run};

use super::cxx::rivals;
use super::exporting::export_before;
use super::start;
use crate::plugins;

holding!(#[unsafe(no_mangle)] pub fn dlsym => |call| {
    if early::is_early() || start::thread().is_in_checker() {
        return next!(dlsym).address();
    }
    os::keeping_errno(|| plugins::announce_modules(start::thread()));
    let replacement = plugins::at_work().find_map(|plugin| plugin.replace_lookup(call.arguments[1]));
    replacement.unwrap_or_else(|| next!(dlsym).address())
});

with_caller!(#[unsafe(no_mangle)] pub fn dlclose(1) => on_dlclose);

extern "C" fn on_dlclose(handle: usize, caller: Caller) -> c_int {
    // A finished initialiser's control word is forgotten while it can still be read.
    start::thread().recorder.initialising_module();
    // SAFETY: the program's own call is passed on.
    linkage::around_closing(handle, caller.cursor(), || unsafe { next!(dlclose).call([handle]) }) as c_int
}

export_before! {
    // A new namespace gets a C library of its own, and none that was preloaded.
    dlmopen => |call, _| {
        if call.arguments[0] as libc::Lmid_t != libc::LM_ID_BASE && call.arguments[1] != 0 {
            let name = memory::string_at(call.arguments[1]);
            let name = String::from_utf8_lossy(&name);
            run::unwatched(&format!("{name} was not checked: dlmopen gave it a C library of its own"));
        }
    };
}

fn is_loader(caller: Caller) -> bool {
    modules::known_at(caller.cursor().pc).is_some_and(|module| module.file_name().starts_with(b"ld"))
}

/// The loader allocates each new library's table of versions after it has mapped them all, and before it binds any.
#[inline(always)]
pub fn notice_calloc(item_size: usize, caller: Caller) {
    const VERSION_SIZE: usize = 24;
    #[inline(never)]
    fn look(caller: Caller) {
        if is_loader(caller) {
            rivals::before_binding();
            // So the new ones are instrumented, and their allocators diverted, before their constructors run.
            start::thread().in_checker(|| plugins::before_constructors(modules::refresh));
        }
    }
    if item_size == VERSION_SIZE {
        look(caller);
    }
}

/// It allocates a link map as so many items of one byte, which none of its other blocks has.
#[inline(always)]
pub fn notice_link_map(block: usize, count: usize, item_size: usize, caller: Caller) {
    const MAP_SIZES: core::ops::Range<usize> = 1 << 10..8 << 10;
    if item_size == 1 && MAP_SIZES.contains(&count) && is_loader(caller) {
        linkage::note_loading(loader::LinkMap(block), caller.cursor());
    }
}
