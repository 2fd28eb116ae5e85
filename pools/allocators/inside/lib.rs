//! jemalloc, mimalloc and tcmalloc, as libraries of their own or linked into another, under any prefix. Their entry
//! points are diverted to the heap. A block that they have made all the same goes back to them.

#![no_std]

extern crate alloc;

mod calls;
mod names;

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::hooks::{self, Entry};
use seamsan_host::modules::{Module, Whose};
use seamsan_host::tables::Table;
use seamsan_host::{Plugin, run};

use names::{ALLOCATORS, Allocator};

/// It has a one for each module, by its index, whose allocator is diverted or named.
static DEALT_WITH: Table<16> = Table::new();

pub struct Allocators;

impl Plugin for Allocators {
    fn module_mapped(&self, module: &'static Module) {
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
            DEALT_WITH.value(module.index as u64).inspect(|is_dealt_with| is_dealt_with.store(1, Relaxed));
        }
    }

    fn bypasses_allocator_in(&self, module: &Module) -> bool {
        DEALT_WITH.value(module.index as u64).is_some_and(|is_dealt_with| is_dealt_with.load(Relaxed) != 0)
    }
}

/// All of its functions or none, since one that is left would be given blocks that it does not know.
fn divert(module: &Module, allocator: &Allocator, prefix: &str) -> Option<()> {
    let names: Vec<_> = allocator.functions.iter().flat_map(|(names, _)| names.split(' ')).collect();
    let hook_for = |name: &str| {
        let name = name.strip_prefix(prefix)?;
        allocator.functions.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|&(_, hook)| hook)
    };
    // Several names may stand for one function.
    let found = module.functions_ending_in(&names);
    let functions: BTreeMap<_, _> =
        found.iter().filter_map(|(name, range)| Some((range.start, hook_for(name)?))).collect();
    let entries = functions.into_iter().map(|(function, hook)| Entry::prepare(module, function, hook));
    // SAFETY: none of the module's code has run, and each hook is made for the functions with its names.
    entries.collect::<Option<Vec<_>>>()?.iter().all(|entry| unsafe { entry.install(module) }).then_some(())
}
