//! Changes to loaded code and constants, by which runtimes open their pools.

use super::Module;
use crate::os;

/// `jmp [rip]`, which the target's address follows.
const JUMP: [u8; 6] = [0xFF, 0x25, 0, 0, 0, 0];
pub const JUMP_LENGTH: usize = JUMP.len() + 8;

impl Module {
    /// Keeps the module loaded for good, so that its functions can be called from any hook.
    pub fn pin(&self) {
        // Before the C library has started, every module is one that is never unloaded.
        if crate::hooks::environment::current() != 0 {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            // SAFETY: the name is the loader's own string, and nothing is loaded.
            unsafe { crate::hooks::next::next!(dlopen).call([self.link_map().name(), flags as usize]) };
        }
    }

    /// Overwrites bytes of the module, whatever their protection. Relocated constants stay writable afterwards.
    ///
    /// # Safety
    /// No thread may be using the bytes, and the module must work with the new ones.
    pub unsafe fn overwrite(&self, address: usize, bytes: &[u8]) -> bool {
        let range = address..address + bytes.len();
        self.segment_at(address).filter(|(segment, _)| range.end <= segment.end).is_some_and(|&(_, protection)| {
            // SAFETY: the range lies in a segment with this protection, and the caller answers for the contents.
            unsafe {
                os::unprotected(range, protection, || core::ptr::copy(bytes.as_ptr(), address as *mut u8, bytes.len()))
            }
        })
    }

    /// Makes every call of one of the module's functions go to `target`.
    ///
    /// # Safety
    /// The function must be at least [`JUMP_LENGTH`] bytes long and not running, and `target` must stand in for it.
    pub unsafe fn divert(&self, function: usize, target: usize) -> bool {
        // SAFETY: as the caller promised.
        unsafe { self.overwrite(function, &[&JUMP[..], &target.to_ne_bytes()].concat()) }
    }
}
