//! Gets in front of the runtime's functions and imports. A preloaded symbol would miss calls from within the runtime
//! and from JIT code.

use alloc::{string::String, vec::Vec};
use core::ops::Range;

use seamsan_heap::layout::PAGE;
use seamsan_heap::memory::{self, peek, read_array};
use seamsan_heap::sys;
use seamsan_wire::{Message, Reply};

use crate::modules::Module;
use crate::modules::patch::JUMP_LENGTH;
use crate::{os, supervisor};

/// A function that can be diverted.
pub struct Patch {
    pub function: Range<usize>,
    /// Does what the function did, also after that.
    pub original: usize,
}

pub fn function(module: &Module, name: &str) -> Option<Range<usize>> {
    module.link_map().symbol(name.as_bytes()).map(|symbol| symbol.range()).or_else(|| module.private_symbol(name))
}

/// Has the supervisor check the function's code, and move its first instructions to a page of their own.
pub fn prepare(module: &Module, name: &str) -> Result<Patch, &'static str> {
    const NO_MEMORY: &str = "executable memory was refused";
    let function = function(module, name).ok_or("its symbols were stripped")?;
    let mut code = alloc::vec![0; function.len()];
    memory::read(function.start, &mut code);
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
    // SAFETY: the kernel chooses the address. This early it lies near the libraries, as relative operands need.
    let page = unsafe { sys::call(libc::SYS_mmap, [0, PAGE, sys::READ_WRITE as usize, flags, usize::MAX]) };
    let page = page.map_err(|_| NO_MEMORY)?;
    let request = seamsan_wire::encode(&(code, function.start as u64, JUMP_LENGTH, page as u64));
    let moved = match supervisor::ask(&Message::Runtime { name: String::from("julia"), request }) {
        Some(Reply::Runtime(Some(moved))) if moved.len() <= PAGE => moved,
        _ => return Err("its code is not as expected"),
    };
    // SAFETY: the page was just mapped, and the code fits.
    unsafe {
        core::ptr::copy_nonoverlapping(moved.as_ptr(), page as *mut u8, moved.len());
        sys::protect(page..page + PAGE, libc::PROT_READ | libc::PROT_EXEC).map_err(|_| NO_MEMORY)?;
    }
    Ok(Patch { function, original: page })
}

/// The words through which a module calls a function of another.
pub fn import_slots(module: &Module, name: &[u8]) -> Vec<usize> {
    const STRINGS: usize = 5;
    const SYMBOLS: usize = 6;
    /// The tags of each relocation table's address and size.
    const RELOCATIONS: [(usize, usize); 2] = [(7, 8), (23, 2)];
    const GLOBAL_DATA: u32 = 6;
    const JUMP_SLOT: u32 = 7;
    let value = |tag| {
        let mut entries = (module.link_map().dynamic()..).step_by(16).take_while(|&entry| peek(entry) != 0);
        entries.find(|&entry| peek(entry) == tag).map_or(0, |entry| peek(entry + 8))
    };
    // The loader adjusts these addresses only where the section is writable.
    let address = |tag| if value(tag) < module.bias { value(tag) + module.bias } else { value(tag) };
    let (strings, symbols) = (address(STRINGS), address(SYMBOLS));
    let is_wanted = |relocation: &usize| {
        let info = peek(relocation + 8);
        let symbol = symbols + (info >> 32) * size_of::<libc::Elf64_Sym>();
        matches!(info as u32, GLOBAL_DATA | JUMP_SLOT)
            && os::string_at(strings + u32::from_ne_bytes(read_array(symbol)) as usize) == name
    };
    let tables = RELOCATIONS.map(|(start, size)| address(start)..address(start) + value(size));
    let relocations = tables.into_iter().flat_map(|table| table.step_by(24));
    relocations.filter(is_wanted).map(|relocation| module.bias + peek(relocation)).collect()
}
