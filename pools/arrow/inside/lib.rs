//! Apache Arrow, in whichever language it is loaded. Its default pool is jemalloc or mimalloc, unless a variable asks
//! for the system's allocator.
#![no_std]
#![forbid(unsafe_code)]

use core::ffi::CStr;

use seamsan_host::modules::Module;
use seamsan_host::{Plugin, os};

const VARIABLE: &CStr = c"ARROW_DEFAULT_MEMORY_POOL";
const SYSTEM: &CStr = c"system";

pub struct Arrow;

impl Plugin for Arrow {
    fn default_variable(&self) -> Option<(&'static CStr, &'static CStr)> {
        Some((VARIABLE, SYSTEM))
    }

    fn bypasses_allocator_in(&self, module: &Module) -> bool {
        let chosen = || os::variable(VARIABLE.to_str().ok()?);
        module.file_name().starts_with(b"libarrow") && chosen().is_none_or(|pool| pool == SYSTEM.to_bytes())
    }
}
