//! C, C++ and Rust, which need nothing but adapters for their test frameworks.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod googletest;
mod libtest;
mod turns;

use seamsan_host::Plugin;
use seamsan_host::modules::{Module, Whose};

pub struct Native;

impl Plugin for Native {
    fn module_ready(&self, module: &'static Module) {
        if module.whose != Whose::Internal {
            googletest::follow(module);
            libtest::follow(module);
            turns::follow(module);
        }
    }
}
