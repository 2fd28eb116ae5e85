//! The definitions that this library's hooks stand in front of.

use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use crate::modules::{self, LinkMap, Symbol};
use crate::{os, supervisor};

/// The next definition of a function, looked up at its first use.
pub struct Next {
    name: &'static str,
    address: AtomicUsize,
}

/// A [`Next`] for the function of this name.
macro_rules! next {
    ($name:ident) => {{
        static NEXT: $crate::hooks::next::Next = $crate::hooks::next::Next::new(stringify!($name));
        &NEXT
    }};
}
pub(crate) use next;

impl Next {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.known().unwrap_or_else(|| self.resolve())
    }

    /// The address, if it has been looked up.
    #[inline(always)]
    pub fn known(&self) -> Option<usize> {
        Some(self.address.load(Relaxed)).filter(|&address| address != 0)
    }

    #[cold]
    fn resolve(&self) -> usize {
        let address = find(self.name).unwrap_or(missing as *const () as usize);
        self.address.store(address, Relaxed);
        address
    }

    /// Calls the function with integer or pointer arguments.
    ///
    /// # Safety
    /// The arguments must be what it expects, and it must not unwind.
    #[inline(always)]
    pub unsafe fn call<const N: usize>(&self, arguments: [usize; N]) -> usize {
        // SAFETY: as the caller promised.
        unsafe { call_address(self.address(), arguments) }
    }
}

/// Calls a C function with up to six integer or pointer arguments.
///
/// # Safety
/// The address must be that of a function which expects these arguments and does not unwind.
#[inline(always)]
pub unsafe fn call_address<const N: usize>(address: usize, arguments: [usize; N]) -> usize {
    let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: as the caller promised. In this calling convention a function ignores further arguments.
    unsafe {
        if N <= 3 {
            return core::mem::transmute::<usize, extern "C" fn(usize, usize, usize) -> usize>(address)(
                at(0),
                at(1),
                at(2),
            );
        }
        type Function = extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
        core::mem::transmute::<usize, Function>(address)(at(0), at(1), at(2), at(3), at(4), at(5))
    }
}

/// Stands for a function that this C library is too old to have.
extern "C" fn missing() -> isize {
    os::set_errno(libc::ENOSYS);
    -1
}

/// Where libc's redirected symbols pointed, by their entry in its table.
static ORIGINALS: OnceBox<Vec<(usize, usize)>> = OnceBox::new();

fn next_symbol(name: &[u8]) -> Option<Symbol> {
    LinkMap::own().onwards().skip(1).find_map(|map| map.symbol(name))
}

/// The first definition in a module that was loaded after this one.
pub fn find(name: &str) -> Option<usize> {
    let symbol = next_symbol(name.as_bytes())?;
    let original = ORIGINALS.get().and_then(|originals| originals.iter().find(|(entry, _)| *entry == symbol.entry));
    Some(original.map_or_else(|| symbol.address(), |&(_, address)| address))
}

/// Points libc's own symbols at the hooks. Preloading alone misses `dlsym` on libc's handle, and libraries that are
/// opened with `RTLD_DEEPBIND`.
pub fn redirect_libc() {
    const GLOBAL_FUNCTION: u8 = 0x12;
    let own = LinkMap::own();
    let Some(libc) = modules::loaded().find(|module| module.export("gnu_get_libc_version").is_some()) else { return };
    let pair = |name: Vec<u8>| {
        // Another preloaded library that wraps the function finds libc's by this symbol, and must not get ours.
        let theirs = next_symbol(&name).filter(|symbol| libc.range.contains(&symbol.entry))?;
        Some((theirs, own.symbol(&name)?.range().start))
    };
    let pairs: Vec<_> = own.exported_names().map(os::string_at).filter_map(pair).collect();
    let _ = ORIGINALS.set(Box::new(pairs.iter().map(|(theirs, _)| (theirs.entry, theirs.address())).collect()));
    let entries = || pairs.iter().map(|(theirs, _)| theirs.entry);
    let table = entries().min().unwrap_or(0)..entries().max().unwrap_or(0) + size_of::<libc::Elf64_Sym>();
    // SAFETY: the protection is the segment's own, the entries lie in it, and the process has one thread.
    let redirected = libc.segment_at(table.start).is_some_and(|&(_, protection)| unsafe {
        os::unprotected(table, protection, || {
            for &(theirs, ours) in &pairs {
                let entry = &mut *(theirs.entry as *mut libc::Elf64_Sym);
                (entry.st_info, entry.st_value) = (GLOBAL_FUNCTION, ours.wrapping_sub(theirs.bias) as u64);
            }
        })
    });
    if !redirected {
        supervisor::unwatched("calls that reach the C library through dlsym or RTLD_DEEPBIND went unwatched");
    }
}
