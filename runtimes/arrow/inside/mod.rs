//! Apache Arrow, in whichever language it is loaded. Its default pool is jemalloc or mimalloc, unless a variable asks
//! for the system's allocator. `getenv` says so for that one variable, and the environment stays as it is.

use seamsan_heap::memory::read_array;

use crate::hooks::next::next;
use crate::modules::Module;
use crate::os;
use crate::runtime::Runtime;

const POOL_VARIABLE: [u8; 26] = *b"ARROW_DEFAULT_MEMORY_POOL\0";

pub struct Arrow;

impl Runtime for Arrow {
    fn bypasses_allocator_in(&self, module: &Module) -> bool {
        module.file_name().starts_with(b"libarrow")
            && os::string_at(getenv(POOL_VARIABLE.as_ptr() as usize)) == b"system"
    }
}

#[unsafe(no_mangle)]
extern "C" fn getenv(name: usize) -> usize {
    // SAFETY: the program's own call is passed on.
    match unsafe { next!(getenv).call([name]) } {
        // A shorter name may end at a guard page.
        0 if POOL_VARIABLE.into_iter().zip(name..).all(|(byte, at)| read_array(at) == [byte]) => {
            c"system".as_ptr() as usize
        }
        value => value,
    }
}
