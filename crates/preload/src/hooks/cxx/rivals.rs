//! Other definitions of `new` and `delete`: those that a program or library brings, which must stay in force, and those
//! of the C++ library, which `RTLD_DEEPBIND` reaches.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_heap::Block;
use seamsan_heap::memory::{peek, read_array};
use seamsan_wire::Frame;
use seamsan_wire::ownership::is_system_library;

use super::OPERATORS;
use crate::allocator::families::NEW_ARRAY;
use crate::hooks::redirect;
use crate::modules::{self, LinkMap};
use crate::os;
use crate::stacks::{self, Cursor, Path, depot};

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
    map.symbol(b"_ZSt15get_new_handlerv").is_some() || is_system_library(modules::file_name(&os::string_at(map.name())))
}

pub fn start() {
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
pub fn explains_mismatch(block: &Block, function: &str, release: Cursor) -> bool {
    let is_ours = block.family <= NEW_ARRAY.number() && matches!(function, "free" | "delete" | "delete[]");
    let known = depot::value(depot::Table::Incidents, depot::hash((block.alloc_stack, release.pc)));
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
    known.inspect(|known| known.store(is_explained.into(), Relaxed));
    is_explained
}

/// Whether any module calls another's operators, and not ours.
fn has_foreign_bindings() -> bool {
    static WAS_FOUND: AtomicBool = AtomicBool::new(false);
    modules::refresh();
    for module in modules::loaded().take_while(|_| !WAS_FOUND.load(Relaxed)) {
        let (map, exports) = (module.link_map(), module.link_map().exports());
        map.for_each_relocation(|relocation| {
            let name = if relocation.symbol == 0 { &[] } else { exports.name(relocation.symbol) };
            if OPERATORS.iter().any(|operator| operator.as_bytes() == name) {
                let target = peek(relocation.place);
                // A call that is not bound yet points into its own module.
                let is_bound = !module.range.contains(&target) || is_in_operator(target);
                WAS_FOUND.fetch_or(target != 0 && is_bound && !stacks::is_ours(target), Relaxed);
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
    let is_mapped = |address: &usize| module.segment_at(*address).is_some();
    let relative_to =
        |end: usize| Some(end.wrapping_add_signed(i32::from_ne_bytes(read_array(end - 4)) as isize)).filter(is_mapped);
    let slot_of_stub = |stub: usize| match read_array::<7>(stub) {
        // `jmp [rip + slot]`, after `endbr64` and `bnd` or without them.
        [0xFF, 0x25, ..] => relative_to(stub + 6),
        [0xF3, 0x0F, 0x1E, 0xFA, 0xFF, 0x25, _] => relative_to(stub + 10),
        [0xF3, 0x0F, 0x1E, 0xFA, 0xF2, 0xFF, 0x25] => relative_to(stub + 11),
        _ => None,
    };
    let slot = match read_array(return_address - 6) {
        // `call stub` and `call [rip + slot]`.
        [_, 0xE8] => relative_to(return_address).and_then(slot_of_stub),
        [0xFF, 0x15] => relative_to(return_address),
        _ => None,
    };
    slot.is_some_and(|slot| stacks::is_ours(peek(slot))) && !is_in_operator(return_address - 1)
}
