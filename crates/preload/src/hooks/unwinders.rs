//! The tables that JIT compilers register with an unwinder, of which a process may hold several.

use alloc::collections::BTreeMap;
use core::ffi::CStr;

use seamsan_platform::arch::HeldCall;
use seamsan_platform::loader::{self, LinkMap};
use seamsan_platform::lock::Lock;
use seamsan_platform::{holding, next, os};
use seamsan_process::modules;
use seamsan_process::stacks::jit;

use super::start;
use crate::plugins;

const REGISTER: &CStr = c"__register_frame";

/// The index of the module with which each table is registered.
static UNWINDERS: Lock<BTreeMap<usize, usize>> = Lock::new(BTreeMap::new());

extern "C" fn nothing() {}

fn definitions(name: &[u8]) -> impl Iterator<Item = usize> {
    LinkMap::own().onwards().skip(1).filter_map(|map| Some(map.symbol(name)?.address()))
}

/// The definition that the loader would have bound the caller to: one that all modules see, or else one in a library
/// that the caller needs.
fn in_scope_of(caller: usize) -> Option<usize> {
    let found = |address: usize| (address != 0).then_some(address);
    let name = REGISTER.as_ptr() as usize;
    // SAFETY: the names are terminated, nothing is loaded, and the handle is closed once.
    unsafe {
        found(next!(dlsym).call([libc::RTLD_NEXT as usize, name])).or_else(|| {
            let path = modules::at(caller)?.link_map().name();
            let handle = found(next!(dlopen).call([path, (libc::RTLD_LAZY | libc::RTLD_NOLOAD) as usize]))?;
            let address = next!(dlsym).call([handle, name]);
            next!(dlclose).call([handle]);
            found(address).filter(|&address| !loader::is_own(address))
        })
    }
}

fn register(call: &mut HeldCall) -> Option<usize> {
    // SAFETY: the unwinder asks the same of its caller.
    let functions = unsafe { jit::register(call.arguments[0]) };
    plugins::at_work().for_each(|plugin| plugin.code_registered(&functions));
    let mut all = definitions(REGISTER.to_bytes());
    let first = all.next()?;
    let function = all.next().and_then(|_| in_scope_of(call.caller().cursor().pc)).unwrap_or(first);
    let unwinder = modules::at(function)?.index;
    UNWINDERS.lock().map(|mut unwinders| unwinders.insert(call.arguments[0], unwinder));
    Some(function)
}

fn deregister(table: usize) -> Option<usize> {
    const NAME: &str = "__deregister_frame";
    // SAFETY: as in `register`.
    unsafe { jit::deregister(table) };
    let unwinder = UNWINDERS.lock().and_then(|mut unwinders| modules::by_index(unwinders.remove(&table)?));
    let same = unwinder.filter(|module| module.is_loaded()).and_then(|module| module.export(NAME));
    same.or_else(|| definitions(NAME.as_bytes()).next())
}

holding!(#[unsafe(no_mangle)] pub fn __register_frame => |call| {
    start::thread().in_checker(|| register(call)).unwrap_or(nothing as *const () as usize)
});

holding!(#[unsafe(no_mangle)] pub fn __deregister_frame => |call| {
    os::keeping_errno(|| deregister(call.arguments[0])).unwrap_or(nothing as *const () as usize)
});
