//! Collections on the way into a `ccall`, which expose `ccall(f, pointer(g()))` though nothing allocates in between.
//! When Julia looks up the function that a `ccall` names, it gets a stub that may collect and then jumps on.

use core::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Acquire},
};

use seamsan_host::calls::Caller;
use seamsan_host::modules::{self, Module};
use seamsan_host::{Plugin, holding, memory, next, patch, run, thread};

use super::code::{CODE_GENERATOR, RUNTIME, Span};
use super::sites::{self, CallSite};
use super::stress::{self, Author};
use super::{Julia, arch};

/// Few programs call more C functions.
pub const STUBS: usize = 4 << 10;

static TARGETS: [AtomicUsize; STUBS] = [const { AtomicUsize::new(0) }; _];
/// Julia's wrapper of `dlsym`.
static LOOK_UP: Span = Span::empty();
/// Its callers that bind a `ccall` when it first runs. The code generator binds the others.
static BINDERS: [Span; 2] = [const { Span::empty() }; _];

pub fn start(module: &Module) {
    match patch::function(module, "ijl_dlsym").filter(|_| arch::has_stubs()) {
        Some(function) => LOOK_UP.set(function),
        None => run::unwatched("--gc-stress forced no collections at Julia's ccalls"),
    }
    for (binder, name) in BINDERS.iter().zip(["ijl_load_and_lookup", "ijl_lazy_load_and_lookup"]) {
        binder.set(patch::function(module, name).unwrap_or_default());
    }
}

pub fn replacement_for_dlsym() -> Option<usize> {
    (!LOOK_UP.is_empty()).then_some(route_lookup as *const () as usize)
}

// `Libdl.dlsym` keeps its true result, which a program may compare or give to `dladdr`.
holding!(fn route_lookup => |call| {
    let mut callers = sites::return_addresses(call.caller());
    let binds = |address| CODE_GENERATOR.contains(address) || BINDERS.iter().any(|binder| binder.contains(address));
    let is_for_ccall = callers.next().is_some_and(|address| LOOK_UP.contains(address)) && callers.next().is_some_and(binds);
    if is_for_ccall { look_up_stub as *const () as usize } else { next!(dlsym).address() }
});

extern "C" fn look_up_stub(handle: usize, name: usize) -> usize {
    // SAFETY: Julia's own call is passed on. It names a library, so the result does not depend on the caller.
    let address = unsafe { next!(dlsym).call([handle, name]) };
    let is_wanted = || address != 0 && is_foreign_function(address, &memory::string_at(name));
    thread::in_checker(|| is_wanted().then(|| stub_for(address)).flatten()).unwrap_or(address)
}

/// Some of the runtime's functions must not be preceded by a collection, and `cglobal` looks up data as well.
fn is_foreign_function(address: usize, name: &[u8]) -> bool {
    let module = modules::at(address).filter(|module| !Julia.is_internal(module) && !RUNTIME.contains(address));
    let symbol = module.and_then(|module| module.link_map().symbol(name));
    symbol.is_some_and(|symbol| symbol.is_function())
}

fn stub_for(function: usize) -> Option<usize> {
    let claim = |target: &AtomicUsize| target.compare_exchange(0, function, AcqRel, Acquire).err();
    let index = TARGETS.iter().position(|target| claim(target).is_none_or(|taken| taken == function));
    if index.is_none() {
        run::unwatched("--gc-stress forced collections at only the first few thousand of Julia's C functions");
    }
    index.map(arch::stub)
}

#[repr(C)]
pub struct Decision {
    function: usize,
    /// Zero for none.
    collection: usize,
}

pub fn decide(index: usize, caller: Caller) -> Decision {
    // Base and the standard library rely here and there on a short call not collecting. And C code may be the caller,
    // if it was handed the stub.
    let site = Author::at(caller.cursor().pc).is_program().then(|| CallSite::of(caller)).flatten();
    let collection = site.and_then(|site| stress::collection_due(site.visit(), caller));
    Decision {
        function: TARGETS[index].load(Acquire),
        collection: collection.map_or(0, |collection| collection as usize),
    }
}
