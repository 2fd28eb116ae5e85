//! Puts a [`Hook`] on a function: for those who get its address from here, for one module's calls, or for all.

use alloc::{boxed::Box, collections::BTreeMap, vec::Vec};
use core::ops::Range;

pub use seamsan_platform::hooks::Hook;

use seamsan_platform::arch::{self, HeldCall, NEAR_JUMP_LENGTH, SYMBOL_RELOCATIONS};
use seamsan_platform::hooks::Hooked;
use seamsan_platform::lock::Lock;
use seamsan_platform::{memory, sys};
use seamsan_process::modules::Module;
use seamsan_process::{copies, stacks};
use seamsan_wire::Prologue;

use crate::patch::{add_code, overwrite, relocate};

fn stub(function: usize, address: usize, hook: &'static Hook) -> Vec<u8> {
    Box::leak(Box::new(Hooked { hook, function, address })).stub()
}

/// For [`Hook::enter`] to return, if the function is not to run.
pub fn answer(call: &mut HeldCall, result: usize) -> usize {
    extern "C" fn identity(result: usize) -> usize {
        result
    }
    call.arguments[0] = result;
    identity as *const () as usize
}

/// A function that does what this one does, under a hook. It is the same each time, since programs compare them.
pub fn hooked(function: usize, hook: &'static Hook) -> Option<usize> {
    static STUBS: Lock<BTreeMap<(usize, usize), usize>> = Lock::new(BTreeMap::new());
    let (mut stubs, key) = (STUBS.lock()?, (function, core::ptr::from_ref(hook) as usize));
    let stub = stubs.get(&key).copied().or_else(|| add_code(&stub(function, function, hook)))?;
    stubs.insert(key, stub);
    Some(stub)
}

/// Whether a module uses a function or a variable of another.
pub fn imports(module: &Module, name: &str) -> bool {
    !crate::patch::import_slots(module, name).is_empty()
}

/// Whether a module uses any function or variable of another.
pub fn imports_from(module: &Module, provider: &Module) -> bool {
    let (exports, mut is_found) = (module.link_map().exports(), false);
    module.link_map().for_each_relocation(|relocation| {
        // SAFETY: the module is loaded.
        let is_providers = || provider.link_map().symbol(unsafe { exports.name(relocation.symbol) }).is_some();
        is_found = is_found || SYMBOL_RELOCATIONS.contains(&relocation.kind) && is_providers();
    });
    is_found
}

/// Puts a module's calls of the provider's functions under the hooks that `choose` gives for their names.
///
/// # Safety
/// Each hook must suit its function.
pub unsafe fn hook_imports(module: &Module, provider: &Module, choose: impl Fn(&[u8]) -> Option<&'static Hook>) {
    let exports = module.link_map().exports();
    module.link_map().for_each_relocation(|relocation| {
        if !SYMBOL_RELOCATIONS.contains(&relocation.kind) {
            return;
        }
        // SAFETY: the module is loaded.
        let name = unsafe { exports.name(relocation.symbol) };
        let Some(hook) = choose(name) else { return };
        let function = provider.link_map().symbol(name).filter(|symbol| symbol.is_function()).map(|it| it.address());
        // The slot may lead to the loader's lazy binding, but not to a third module that stands in for the provider.
        let bound = memory::peek(relocation.place);
        let function = function.filter(|&function| bound == function || module.range.contains(&bound));
        if let Some(stub) = function.and_then(|function| hooked(function, hook)) {
            // SAFETY: the slot is one aligned word, and the caller answers for the stub.
            unsafe { overwrite(module, relocation.place, &stub.to_ne_bytes()) };
        }
    });
}

/// Whose calls meet an [`Entry`].
#[derive(Clone, Copy)]
pub enum Callers {
    /// Only for a function that may call other modules, so that no caller counts on its registers.
    All,
    /// All but the direct calls within its own module.
    AllButDirect,
}

/// A hook at a function's entry, which callers meet while the function keeps its address. The call's spare
/// word starts as that address.
pub struct Entry {
    /// Where the jump goes in, and where it leads.
    place: usize,
    stub: usize,
}

impl Entry {
    /// None if the function's first instructions can't be moved.
    pub fn prepare(module: &Module, function: usize, hook: &'static Hook, callers: Callers) -> Option<Self> {
        /// The moved instructions, each of which may grow, and the jump back.
        const MAX_MOVED: usize = 96;
        let (place, original) = match arch::near_jump_at(function).filter(|&(_, target)| copies::at(target).is_some()) {
            Some(jump) => jump,
            None => {
                let range = stacks::function_at(module, function).filter(|range| range.start == function)?;
                let mut code = alloc::vec![0; range.len()];
                // An instrumented module may have a jump in these bytes.
                let is_intact = |mut first: [u8; NEAR_JUMP_LENGTH]| {
                    copies::undo_patches_in(&mut first, function);
                    first == memory::read_array(function)
                };
                if !memory::read(function, &mut code) || !is_intact(memory::read_array(function)) {
                    return None;
                }
                copies::undo_patches_in(&mut code, function);
                let room = room_near(module, MAX_MOVED)?;
                let (address, destination) = (function as u64, room as u64);
                let prologue =
                    Prologue { code, address, length: NEAR_JUMP_LENGTH, destination, needs_frame_pointer: false };
                let moved = relocate(prologue, MAX_MOVED)?;
                // SAFETY: the room is new, and large enough.
                unsafe { memory::write_code(room, &moved) };
                (function, room)
            }
        };
        let mut code = match callers {
            Callers::All => Vec::new(),
            Callers::AllButDirect => arch::bypass_for_direct_calls_in(&module.range, original),
        };
        code.extend(stub(original, function, hook));
        Some(Self { place, stub: add_code_near(module, &code)? })
    }

    /// # Safety
    /// No thread may be entering the function, and the hook must suit it.
    pub unsafe fn install(&self, module: &Module) -> bool {
        // SAFETY: as the caller promised.
        unsafe { overwrite(module, self.place, &arch::near_jump(self.place, self.stub, false)) }
    }
}

/// Keeps a few instructions where a module's calls reach them, and returns their address. They must run anywhere.
pub fn add_code_near(module: &Module, code: &[u8]) -> Option<usize> {
    let room = room_near(module, code.len())?;
    // SAFETY: the room is new, and large enough.
    unsafe { memory::write_code(room, code) };
    Some(room)
}

/// Writable and executable bytes that a module's jumps reach.
fn room_near(module: &Module, length: usize) -> Option<usize> {
    const CHUNK: usize = 64 << 10;
    static UNUSED: Lock<Vec<Range<usize>>> = Lock::new(Vec::new());
    let mut unused = UNUSED.lock()?;
    let fits = |room: &Range<usize>| {
        room.len() >= length && room.end.max(module.range.end) - room.start.min(module.range.start) < arch::JUMP_REACH
    };
    if !unused.iter().any(fits) {
        let chunk = copies::map_near(&module.range, CHUNK)?;
        // SAFETY: it was mapped just now.
        unsafe { sys::protect(chunk.clone(), sys::READ_WRITE | libc::PROT_EXEC) }.ok()?;
        unused.push(chunk);
    }
    let room = unused.iter_mut().find(|room| fits(room))?;
    room.start += length;
    Some(room.start - length)
}
