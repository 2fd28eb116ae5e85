//! GLib's slices, which up to version 2.74 come from a pool unless a variable asks for `malloc`.

#![no_std]
#![forbid(unsafe_code)]

use core::ffi::CStr;

use seamsan_host::Plugin;

pub struct GLib;

impl Plugin for GLib {
    fn default_variable(&self) -> Option<(&'static CStr, &'static CStr)> {
        Some((c"G_SLICE", c"always-malloc"))
    }
}
