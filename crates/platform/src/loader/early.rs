//! The loader relocates this library after those that the program is linked to, and runs their IFUNC resolvers as it
//! goes. A hook that such a resolver calls finds the library's pointers still unset, and sets them itself.
//!
//! Until that is done, code here may use nothing that is reached through a pointer in the library's data.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::LinkMap;
use crate::arch::{RELATIVE_RELOCATION, SYMBOL_RELOCATIONS, barrier, has_thread_word, own_header_and_dynamic};
use crate::memory::{peek, read_array};
use crate::sys::{self, page_floor};

/// Whether the loader has yet to come to this library. The process has one thread then.
#[inline(always)]
pub fn is_early() -> bool {
    !has_thread_word()
}

#[inline(always)]
pub fn relocate_if_early() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if is_early() && !IS_DONE.swap(true, Relaxed) {
        relocate();
    }
}

/// The loader writes the same values again later.
#[cold]
#[inline(never)]
fn relocate() {
    let (bias, dynamic) = own_header_and_dynamic();
    let own = core::hint::black_box([bias, 0, dynamic]);
    let own = LinkMap(own.as_ptr() as usize);
    // SAFETY: the place is one that the loader is to fill, and it has not protected any yet.
    let fill = |place: usize, value: usize| unsafe { (place as *mut usize).write_volatile(value) };
    own.for_each_relocation(|relocation| {
        if relocation.kind == RELATIVE_RELOCATION {
            fill(relocation.place, bias + relocation.addend);
        }
    });
    // No pointer may be read before this point.
    barrier();
    let Some(loader) = loader() else { return };
    let loader = LinkMap(loader.as_ptr() as usize);
    let Some(debug) = loader.symbol(b"_r_debug") else { return };
    own.for_each_relocation(|relocation| {
        if SYMBOL_RELOCATIONS.contains(&relocation.kind) {
            // SAFETY: this library is never unloaded.
            let name = unsafe { own.exports().name(relocation.symbol) };
            // The executable may have a copy of the loader's variables, which is not filled in yet.
            let mut maps = core::iter::once(loader).chain(LinkMap(peek(debug.address() + 8)).onwards());
            if let Some(symbol) = maps.find_map(|map| map.symbol(name)) {
                fill(relocation.place, symbol.address());
            }
        }
    });
}

/// The first words of a link map for the loader, whose place the kernel gave in the auxiliary vector.
#[inline(never)]
fn loader() -> Option<[usize; 3]> {
    // Filling it with zeros would call `memset`, which can't be found yet.
    let mut vector = core::mem::MaybeUninit::<[[usize; 2]; 64]>::uninit();
    let start = vector.as_mut_ptr() as usize;
    // SAFETY: the path is terminated, the kernel writes at most the array's size, and the descriptor is ours.
    let length = unsafe {
        let file =
            sys::call(libc::SYS_openat, [libc::AT_FDCWD as usize, c"/proc/self/auxv".as_ptr() as usize, 0]).ok()?;
        let length = sys::call(libc::SYS_read, [file, start, size_of_val(&vector)]);
        let _ = sys::call(libc::SYS_close, [file]);
        length.ok()?
    };
    let entry = |key: u64| (start..start + length).step_by(16).find(|&entry| peek(entry) == key as usize);
    let value = |key| entry(key).map(|entry| peek(entry + 8)).filter(|&value| value != 0);
    // A loader that was run by name is the program itself.
    let base = value(libc::AT_BASE).or_else(|| value(libc::AT_PHDR).map(page_floor))?;
    let first = base + peek(base + core::mem::offset_of!(libc::Elf64_Ehdr, e_phoff));
    let count = u16::from_ne_bytes(read_array(base + core::mem::offset_of!(libc::Elf64_Ehdr, e_phnum)));
    let mut headers = (first..).step_by(size_of::<libc::Elf64_Phdr>()).take(count.into());
    let dynamic = headers.find(|&header| peek(header) as u32 == libc::PT_DYNAMIC)?;
    Some([base, 0, base + peek(dynamic + core::mem::offset_of!(libc::Elf64_Phdr, p_vaddr))])
}
