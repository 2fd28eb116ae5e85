//! The definitions that this library's hooks stand in front of.

use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::{LinkMap, Symbol, early};
use crate::arch::call_address;
use crate::os;

/// The next definition of a function, looked up at its first use.
pub struct Next {
    name: &'static str,
    skips_wrappers: bool,
    address: AtomicUsize,
}

/// A [`Next`] for the function of this name.
#[macro_export]
macro_rules! next {
    ($name:ident) => {{
        static NEXT: $crate::loader::next::Next = $crate::loader::next::Next::new(stringify!($name));
        &NEXT
    }};
}

/// The same for the C library's own definition, past any other library that wraps it.
#[macro_export]
macro_rules! original {
    ($name:ident) => {{
        static ORIGINAL: $crate::loader::next::Next = $crate::loader::next::Next::original(stringify!($name));
        &ORIGINAL
    }};
}

impl Next {
    pub const fn new(name: &'static str) -> Self {
        Self { name, skips_wrappers: false, address: AtomicUsize::new(0) }
    }

    pub const fn original(name: &'static str) -> Self {
        Self { name, skips_wrappers: true, address: AtomicUsize::new(0) }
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
        early::relocate_if_early();
        // The name is a pointer, which must not be read sooner.
        let Self { name, skips_wrappers, .. } = core::hint::black_box(self);
        let address =
            find_in(name, |map| !skips_wrappers || is_c_library(map)).unwrap_or(missing as *const () as usize);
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

/// Stands for a function that this C library is too old to have.
extern "C" fn missing() -> isize {
    os::set_errno(libc::ENOSYS);
    -1
}

/// Where libc's redirected symbols pointed, by their entry in its table.
static ORIGINALS: OnceBox<Vec<(usize, usize)>> = OnceBox::new();

/// To be called once, before the symbols are changed.
pub fn remember_originals(symbols: Vec<Symbol>) {
    let _ = ORIGINALS.set(Box::new(symbols.iter().map(|symbol| (symbol.entry(), symbol.address())).collect()));
}

/// Before glibc 2.34 the C library came in two parts.
pub fn is_c_library(map: LinkMap) -> bool {
    let exports = map.exports();
    exports.symbol(b"gnu_get_libc_version").is_some() || exports.symbol(b"__pthread_initialize_minimal").is_some()
}

/// The first definition in a module that was loaded after this one.
pub fn find(name: &str) -> Option<usize> {
    find_in(name, |_| true)
}

fn find_in(name: &str, is_wanted: impl Fn(LinkMap) -> bool) -> Option<usize> {
    let definition = |map: LinkMap| map.exports().symbol_of_any_version(name.as_bytes()).filter(|_| is_wanted(map));
    let symbol = LinkMap::own().onwards().skip(1).find_map(definition)?;
    let original = ORIGINALS.get().and_then(|originals| originals.iter().find(|(entry, _)| *entry == symbol.entry()));
    Some(original.map_or_else(|| symbol.address(), |&(_, address)| address))
}
