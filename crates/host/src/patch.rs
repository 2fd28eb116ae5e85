//! Changes to loaded code and constants. A preloaded symbol would miss calls from within a module, and from JIT code.

use alloc::vec::Vec;
use core::ops::Range;

pub use seamsan_platform::arch::{JUMP_LENGTH, jump_to, reference_to};
use seamsan_platform::arch::{RELATIVE_RELOCATION, SYMBOL_RELOCATIONS, page_size};
use seamsan_platform::lock::Lock;
use seamsan_platform::{environment, memory, next, os, sys};
use seamsan_process::modules::Module;
use seamsan_process::{moved, run};
use seamsan_wire::{Message, Prologue, Reply};

/// Keeps a module loaded for good, so that its functions can be called from any hook.
pub fn pin(module: &Module) {
    // Before the C library has started, every module is one that is never unloaded.
    if environment::current() != 0 {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the name is the loader's own string, and nothing is loaded.
        unsafe { next!(dlopen).call([module.link_map().name(), flags as usize]) };
    }
}

/// Overwrites bytes of a module, whatever their protection. Relocated constants stay writable afterwards.
///
/// # Safety
/// No thread may be using the bytes, and the module must work with the new ones.
pub unsafe fn overwrite(module: &Module, address: usize, bytes: &[u8]) -> bool {
    let range = address..address + bytes.len();
    module.segment_at(address).filter(|(segment, _)| range.end <= segment.end).is_some_and(|&(_, protection)| {
        // SAFETY: the range lies in a segment with this protection, and the caller answers for the contents.
        unsafe { os::unprotected(range, protection, || memory::write_code(address, bytes)) }
    })
}

/// Makes every call of one of a module's functions go to `target`.
///
/// # Safety
/// The function must be at least [`JUMP_LENGTH`] bytes long and not running, and `target` must stand in for it.
pub unsafe fn divert(module: &Module, function: usize, target: usize) -> bool {
    // SAFETY: as the caller promised.
    unsafe { overwrite(module, function, &jump_to(target)) }
}

/// The code of a function, whether the module exports it or not.
pub fn function(module: &Module, name: &str) -> Option<Range<usize>> {
    module.link_map().symbol(name.as_bytes()).map(|symbol| symbol.range()).or_else(|| module.private_symbol(name))
}

/// A function that can be diverted, and still be called.
pub struct Detour {
    pub function: Range<usize>,
    /// Does what the function did, also after that.
    pub original: usize,
}

impl Detour {
    /// Has the supervisor check the function's code, and move its first instructions to a page of their own.
    pub fn prepare(module: &Module, name: &str, needs_frame_pointer: bool) -> Result<Self, &'static str> {
        const NO_MEMORY: &str = "executable memory was refused";
        let function = function(module, name).ok_or("its symbols were stripped")?;
        let code = memory::bytes_of(function.clone());
        // The kernel puts it near the libraries, as relative operands need.
        let page = sys::map(page_size(), sys::READ_WRITE).map_err(|_| NO_MEMORY)?;
        let (address, destination) = (function.start as u64, page as u64);
        let prologue = Prologue { code, address, length: JUMP_LENGTH, destination, needs_frame_pointer };
        let moved = relocate(prologue, page_size()).ok_or("its code is not as expected")?;
        // SAFETY: the page was just mapped, and the code fits.
        unsafe {
            memory::write_code(page, &moved);
            sys::protect(page..page + page_size(), libc::PROT_READ | libc::PROT_EXEC).map_err(|_| NO_MEMORY)?;
        }
        Ok(Self { function, original: page })
    }
}

/// The code that is to run a function's first instructions at their destination, if `room` bytes hold it.
pub(crate) fn relocate(prologue: Prologue, room: usize) -> Option<Vec<u8>> {
    let (function, destination) = (prologue.address as usize, prologue.destination as usize);
    let start: Vec<u8> = prologue.code.iter().copied().take(prologue.length).collect();
    let Reply::Bytes(code) = run::ask(&Message::Move(prologue))? else { return None };
    code.filter(|code| code.len() <= room).inspect(|code| moved::remember(function, &start, destination, code))
}

/// The words through which a module calls a function of another.
pub fn import_slots(module: &Module, name: &str) -> Vec<usize> {
    let (mut slots, exports) = (Vec::new(), module.link_map().exports());
    module.link_map().for_each_relocation(|relocation| {
        if SYMBOL_RELOCATIONS.contains(&relocation.kind) && exports.is_named(relocation.symbol, name.as_bytes()) {
            slots.push(relocation.place);
        }
    });
    slots
}

/// The addresses within a module that its own tables hold.
pub fn own_pointers(module: &Module) -> Vec<usize> {
    let mut pointers = Vec::new();
    module.link_map().for_each_relocation(|relocation| {
        pointers.extend((relocation.kind == RELATIVE_RELOCATION).then(|| module.bias.wrapping_add(relocation.addend)));
    });
    pointers
}

/// Keeps a few instructions in executable memory for good, and returns their address. They must run anywhere.
pub fn add_code(code: &[u8]) -> Option<usize> {
    static UNUSED: Lock<Range<usize>> = Lock::new(0..0);
    let mut unused = UNUSED.lock()?;
    if unused.len() < code.len() {
        let length = sys::page_ceil(code.len());
        *unused = sys::map(length, sys::READ_WRITE | libc::PROT_EXEC).map(|start| start..start + length).ok()?;
    }
    let start = unused.start;
    unused.start += code.len();
    // SAFETY: these bytes are writable and not yet in use.
    unsafe { memory::write_code(start, code) };
    Some(start)
}
