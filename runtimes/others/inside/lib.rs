//! Runtimes that are recognised and not supported. The summary says so.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod unported;

use seamsan_host::modules::Module;
use seamsan_host::{Plugin, run};

/// Each with a symbol that it exports.
const RUNTIMES: [(&str, &str); 4] = [
    ("PyPy", "pypy_setup_home"),
    ("Mono", "mono_jit_init"),
    ("GraalVM's native image", "graal_create_isolate"),
    ("LuaJIT", "luaJIT_setmode"),
];

pub struct Others;

impl Plugin for Others {
    fn works_in_production(&self) -> bool {
        true
    }

    fn module_ready(&self, module: &'static Module) {
        unported::recognise(module);
        for (name, _) in RUNTIMES.into_iter().filter(|(_, symbol)| module.export(symbol).is_some()) {
            run::unwatched(&alloc::format!(
                "{name} has native stacks only, and the heap of its collector went unwatched"
            ));
        }
    }
}
