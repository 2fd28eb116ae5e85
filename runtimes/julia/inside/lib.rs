//! Julia: its frames, the collector's buffers and objects, and forced collections.
#![cfg(target_arch = "x86_64")]
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod arrays;
mod blocks;
mod ccalls;
mod code;
mod declarations;
mod entries;
mod frames;
mod instrumenting;
mod interpreter;
mod page_map;
mod per_thread;
mod query;
mod sites;
mod statements;
mod stress;
mod test_sets;
mod types;
mod versions;
mod x86_64;

use alloc::{boxed::Box, format, string::String, vec::Vec};

use once_cell::race::OnceBox;
use seamsan_host::calls::call_address;
use seamsan_host::heap::Block;
use seamsan_host::memory::peek;
use seamsan_host::modules::{self, Module, is_system_library};
use seamsan_host::stacks::{self, Code, Cursor, ManagedStack};
use seamsan_host::{Activation, Frames, ManagedFrame, Plugin, Runtime, production, run};

use query::Query;
use versions::Layout;
use x86_64 as arch;

pub struct Julia;

/// The library that holds Julia's runtime.
struct Core {
    module: &'static Module,
    /// None for a version that is not known.
    layout: Option<&'static Layout>,
    get_gc_stack: usize,
    is_initialized: Query,
}

static ACTIVATION: Activation = Activation::new();
static CORE: OnceBox<Core> = OnceBox::new();

impl Core {
    /// Where the running task keeps its innermost GC frame. Zero on a thread that is not Julia's.
    fn gc_stack(&self) -> usize {
        // SAFETY: the function takes no arguments, and only reads a thread-local word.
        if self.has_started() { unsafe { call_address(self.get_gc_stack, []) } } else { 0 }
    }

    /// The same, but none while a new thread makes its first task. A dummy on the machine stack stands in for that.
    fn gc_stack_of_task(&self) -> Option<usize> {
        Some(self.gc_stack()).filter(|&stack| stack != 0 && (peek(stack) != 0 || page_map::lists(stack)))
    }

    fn has_started(&self) -> bool {
        self.is_initialized.ask() != 0
    }
}

fn recognise(module: &'static Module) -> Option<()> {
    // SAFETY: these three take nothing, return an `int`, and work before Julia has started.
    let [major, minor, is_initialized] =
        ["ijl_ver_major", "ijl_ver_minor", "ijl_is_initialized"].map(|name| unsafe { Query::find(module, name) });
    let (major, minor) = (major?.ask(), minor?.ask());
    let core = Core {
        module,
        layout: versions::find(major, minor),
        get_gc_stack: module.export("ijl_get_pgcstack")?,
        is_initialized: is_initialized?,
    };
    CORE.set(Box::new(core)).ok()?;
    let core = CORE.get()?;
    ACTIVATION.activate(&Julia);
    run::note_collector();
    stacks::seek_own_native_frames();
    let opened = match core.layout {
        None => {
            run::unwatched(&format!(
                "Julia {major}.{minor} is not a known version, so its stacks lack top-level statements"
            ));
            Err("the version is not known")
        }
        // Other threads may be running the code that would be patched.
        Some(_) if core.has_started() => Err("it was already running"),
        Some(layout) => {
            interpreter::start(module, layout);
            test_sets::start(module);
            if production::is_on() { Ok(()) } else { entries::open(module, layout) }
        }
    };
    if let Err(reason) = opened {
        let stress = if run::settings().gc_stress { ", and --gc-stress forced no collections" } else { "" };
        run::unwatched(&format!(
            "Julia {major}.{minor}'s small objects and the exact sizes of its arrays went unwatched{stress}: {reason}"
        ));
    }
    Some(())
}

impl Plugin for Julia {
    fn works_in_production(&self) -> bool {
        true
    }

    fn is_internal(&self, module: &Module) -> bool {
        const HELPERS: [&[u8]; 3] = [b"libLLVM", b"libuv.", b"libunwind."];
        let name = module.file_name();
        let is_in_julia_folder = module.path[..module.path.len() - name.len()].ends_with(b"/julia/");
        name == b"julia"
            || name.starts_with(b"libjulia.")
            || name.starts_with(b"libjulia-")
            || is_in_julia_folder && HELPERS.iter().any(|helper| name.starts_with(helper))
    }

    fn can_instrument(&self, module: &Module) -> Option<bool> {
        module.link_map().symbol(b"jl_system_image_data").map(|_| false)
    }

    fn module_ready(&self, module: &'static Module) {
        if module.file_name().starts_with(b"libjulia-internal") && recognise(module).is_none() {
            run::unwatched("Julia's frames and objects went unwatched: its runtime was not recognised");
        }
        code::module_ready(module);
    }

    fn code_registered(&self, functions: &[core::ops::Range<usize>]) {
        instrumenting::add(functions);
    }

    fn replace_lookup(&self, _name: usize) -> Option<usize> {
        ccalls::replacement_for_dlsym()
    }
}

impl Frames for Julia {
    fn code_at(&self, module: &Module, address: usize) -> Option<Code> {
        let compiles = module.file_name().starts_with(b"libLLVM") || code::CODE_GENERATOR.contains(address);
        (compiles || code::INTERPRETER_CALL.contains(address)).then_some(Code::Engine)
    }

    fn walk(&self, _from: Cursor, stack: &mut ManagedStack) {
        interpreter::walk(stack);
    }

    fn describe_frame(&self, frame: u64) -> Vec<ManagedFrame> {
        alloc::vec![interpreter::describe(frame)]
    }

    fn describe_code(&self, address: usize) -> Option<Vec<ManagedFrame>> {
        frames::at(address)
    }
}

impl Runtime for Julia {
    fn describe_block(&self, block: &Block) -> Option<String> {
        blocks::describe(block)
    }

    /// Julia frees little at exit, and keeps pointers in forms that a scan does not know, such as LLVM's tagged ones.
    fn keeps_alive(&self, block: &Block) -> bool {
        let allocator = || {
            // JIT code has no module.
            let callers = stacks::callers_of(block).map(modules::known_at);
            callers.filter(|module| module.is_none_or(|module| !is_system_library(module.file_name()))).last()?
        };
        blocks::is_collected(block) || allocator().is_some_and(|module| self.is_internal(module))
    }
}

/// The word at a place in an object, counted in words.
fn field(object: usize, index: usize) -> usize {
    peek(object.wrapping_add(index * 8))
}
