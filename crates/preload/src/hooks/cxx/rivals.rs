//! Other definitions of `new` and `delete`: those that a program or library brings, which must stay in force, and those
//! of the C++ library, which `RTLD_DEEPBIND` reaches.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_checks::families::Family;
use seamsan_checks::incidents;
use seamsan_heap::Block;
use seamsan_platform::arch::{Cursor, slot_of_call};
use seamsan_platform::loader::{self, LinkMap};
use seamsan_platform::memory::{self, peek, read_array};
use seamsan_process::modules;
use seamsan_process::stacks::{self, Path};
use seamsan_process::tables::{Table, hash};
use seamsan_wire::Frame;
use seamsan_wire::ownership::is_system_library;

use super::OPERATORS;
use crate::hooks::redirect;

/// The program has replaced some operators. The others' defaults must lead to those, so every call is passed on.
pub static REPLACED: AtomicBool = AtomicBool::new(false);
/// No library that is opened from now on can change which operators its code is given.
static IS_SETTLED: AtomicBool = AtomicBool::new(false);

fn defines_operators(map: LinkMap) -> bool {
    let exports = map.exports();
    OPERATORS.iter().any(|name| exports.symbol(name.as_bytes()).is_some())
}

/// A C++ library, also one that is linked into another, has the default operators.
fn is_cxx_library(map: LinkMap) -> bool {
    map.symbol(b"_ZSt15get_new_handlerv").is_some()
        || is_system_library(modules::file_name(&memory::string_at(map.name())))
}

pub fn start() {
    incidents::excuse_mismatches_by(explains_mismatch);
    let own = LinkMap::own();
    let first_later = own.onwards().skip(1).find(|&map| defines_operators(map));
    let is_replaced = LinkMap::all().take_while(|&map| map != own).any(defines_operators)
        || first_later.is_some_and(|map| !is_cxx_library(map));
    REPLACED.store(is_replaced, Relaxed);
    IS_SETTLED.store(is_replaced || first_later.is_some(), Relaxed);
}

/// The loader has mapped libraries, and has not bound them yet. If one brings operators, ours step aside, and the
/// loader chooses as it would without them.
pub fn before_binding() {
    let is_new_rival = |map: LinkMap| !modules::is_known(map) && defines_operators(map) && !is_cxx_library(map);
    if !IS_SETTLED.load(Relaxed) && LinkMap::all().any(is_new_rival) && !IS_SETTLED.swap(true, Relaxed) {
        let own = LinkMap::own();
        redirect::hide(&OPERATORS.iter().filter_map(|name| own.symbol(name.as_bytes())).collect::<Vec<_>>());
    }
}

/// Whether a block only seems to go to the wrong one of `free`, `delete` and `delete[]`, because one of its two calls
/// came here by way of the C++ library's operators.
fn explains_mismatch(block: &Block, function: &str, release: Cursor) -> bool {
    static EXPLAINED: Table<64> = Table::new();
    let is_ours = Family::by_number(block.family).is_builtin() && matches!(function, "free" | "delete" | "delete[]");
    let known = EXPLAINED.value(hash((block.alloc_stack, release.pc)));
    if !is_ours || known.is_some_and(|known| known.load(Relaxed) != 0) {
        return is_ours;
    }
    let allocation = || match stacks::describe(Path::from_id(block.alloc_stack)).frames.first()? {
        &Frame::Native { module: id, offset, .. } => {
            modules::loaded().find(|module| module.id == id).map(|module| module.bias + offset as usize + 1)
        }
        _ => None,
    };
    let is_explained =
        has_foreign_bindings() && !(is_plain_call(release.pc) && allocation().is_some_and(is_plain_call));
    if let Some(known) = known {
        known.store(is_explained.into(), Relaxed);
    }
    is_explained
}

/// Whether any module calls another's operators, and not ours.
fn has_foreign_bindings() -> bool {
    static WAS_FOUND: AtomicBool = AtomicBool::new(false);
    modules::refresh();
    for module in modules::loaded().take_while(|_| !WAS_FOUND.load(Relaxed)) {
        let (map, exports) = (module.link_map(), module.link_map().exports());
        map.for_each_relocation(|relocation| {
            if relocation.symbol != 0
                && OPERATORS.iter().any(|name| exports.is_named(relocation.symbol, name.as_bytes()))
            {
                let target = peek(relocation.place);
                // A call that is not bound yet points into its own module.
                let is_bound = !module.range.contains(&target) || is_in_operator(target);
                WAS_FOUND.fetch_or(target != 0 && is_bound && !loader::is_own(target), Relaxed);
            }
        });
    }
    WAS_FOUND.load(Relaxed)
}

fn is_in_operator(address: usize) -> bool {
    modules::known_at(address).is_some_and(|module| {
        let exports = module.link_map().exports();
        OPERATORS.iter().filter_map(|name| exports.symbol(name.as_bytes())).any(|it| it.range().contains(&address))
    })
}

/// Whether the instruction before a return address calls one of our functions by its name, and not from an operator.
fn is_plain_call(return_address: usize) -> bool {
    let Some(module) = modules::known_at(return_address) else { return false };
    let slot = slot_of_call(return_address, read_array, |address| module.segment_at(address).is_some());
    slot.is_some_and(|slot| loader::is_own(peek(slot))) && !is_in_operator(return_address - 1)
}
