//! jemalloc, mimalloc and tcmalloc, as libraries of their own or linked into another, under any prefix. Their entry
//! points are diverted to the heap. A block that they have made all the same goes back to them.

#![no_std]

extern crate alloc;

mod calls;
mod controls;
mod named_heaps;
mod names;
mod operators;
mod stripped;

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::hooks::{self, Callers, Entry, Hook};
use seamsan_host::modules::{self, Module, Whose, is_system_library};
use seamsan_host::tables::Table;
use seamsan_host::{Plugin, next, production, run};

use names::{ALLOCATORS, Allocator};

/// It has a one for each module, by its index, whose allocator is diverted or named.
static DEALT_WITH: Table<16> = Table::new();

pub struct Allocators;

impl Plugin for Allocators {
    fn works_in_production(&self) -> bool {
        true
    }

    fn module_mapped(&self, module: &'static Module) {
        if production::is_on() {
            return spare_rival_allocator(module);
        }
        // Reading a module's symbols takes time, and every allocator gives pages back.
        if module.whose == Whose::Internal || !hooks::imports(module, "madvise") {
            return;
        }
        let marks = module.functions_ending_in(&ALLOCATORS.each_ref().map(|allocator| allocator.mark));
        let mut found: Vec<_> = marks.iter().filter_map(|(name, _)| Allocator::marked_by(name)).collect();
        found.sort_by_key(|&(_, prefix)| prefix);
        found.dedup_by_key(|&mut (allocator, prefix)| (allocator.mark, prefix));
        for (allocator, prefix) in found {
            if divert(module, allocator, prefix).is_none() {
                let (name, file) = (allocator.name, String::from_utf8_lossy(module.file_name()));
                run::unwatched(&format!("{name} in {file} could not be diverted, so its blocks went unwatched"));
            }
            note_dealt_with(module);
        }
    }

    fn module_ready(&self, module: &'static Module) {
        // Few libraries but jemalloc move the break.
        let may_have_jemalloc = || hooks::imports(module, "sbrk") && hooks::imports(module, "madvise");
        if production::is_on()
            || module.whose == Whose::Internal
            || self.bypasses_allocator_in(module)
            || !may_have_jemalloc()
        {
            return;
        }
        let hooked = |(function, name)| Some((function, names::hook_for(names::JEMALLOC.functions, name)?));
        let functions = stripped::functions(module).and_then(|functions| functions.into_iter().map(hooked).collect());
        // SAFETY: the program has not yet called into the module, whose constructors are done or have not begun.
        if functions.and_then(|functions| unsafe { install(module, functions) }).is_some() {
            note_dealt_with(module);
        }
    }

    fn bypasses_allocator_in(&self, module: &Module) -> bool {
        DEALT_WITH.value(module.index as u64).is_some_and(|is_dealt_with| is_dealt_with.load(Relaxed) != 0)
    }
}

/// Where one of these allocators serves `malloc`, a module may give a block from there straight back to it.
fn spare_rival_allocator(module: &Module) {
    const TAKERS: [&str; 9] =
        ["dallocx", "sdallocx", "rallocx", "xallocx", "sallocx", "tc_free", "tc_realloc", "mi_free", "mi_realloc"];
    let allocator = modules::known_at(next!(malloc).address());
    let Some(allocator) = allocator.filter(|it| it.index != module.index && !is_system_library(it.file_name())) else {
        return;
    };
    if TAKERS.iter().any(|name| allocator.export(name).is_some() && hooks::imports(module, name)) {
        production::stop_sampling();
        let [user, allocator] = [module, allocator].map(|it| String::from_utf8_lossy(it.file_name()));
        run::unwatched(&format!("nothing was sampled once {user} was loaded, since it calls {allocator} directly"));
    }
}

fn note_dealt_with(module: &Module) {
    run::note_allocator_dealt_with(module);
    if let Some(is_dealt_with) = DEALT_WITH.value(module.index as u64) {
        is_dealt_with.store(1, Relaxed);
    }
}

fn divert(module: &Module, allocator: &Allocator, prefix: &str) -> Option<()> {
    let functions = names::hooked_functions(module, allocator.functions, prefix);
    let mut operators = operators::functions(module, allocator);
    operators.retain(|address, _| !functions.contains_key(address));
    // SAFETY: none of the module's code has run.
    unsafe { install(module, functions).and_then(|()| install(module, operators)) }
}

/// All of the functions or none, since one that is left would be given blocks that it does not know. Several names may
/// stand for one, so they come by their addresses.
///
/// # Safety
/// No thread may be entering one, and each hook must suit its function.
unsafe fn install(module: &Module, functions: BTreeMap<usize, &'static Hook>) -> Option<()> {
    let entries = functions.into_iter().map(|(function, hook)| Entry::prepare(module, function, hook, Callers::All));
    // SAFETY: as the caller promised.
    entries.collect::<Option<Vec<_>>>()?.iter().all(|entry| unsafe { entry.install(module) }).then_some(())
}
