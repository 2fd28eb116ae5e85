//! Julia: its frames, the collector's buffers and objects, and forced collections.

mod blocks;
mod ccalls;
mod code;
mod entries;
mod frames;
mod interpreter;
mod page_map;
mod patching;
mod per_thread;
mod sites;
mod stress;
mod versions;

use alloc::{boxed::Box, format, string::String, vec::Vec};

use once_cell::race::OnceBox;
use seamsan_heap::Block;
use seamsan_heap::memory::peek;
use seamsan_wire::ManagedFrame;
use seamsan_wire::ownership::is_system_library;

use crate::hooks::next::call_address;
use crate::modules::{self, Module};
use crate::runtime::{self, ManagedStack, Runtime};
use crate::stacks::{self, Code, Cursor, Path};
use crate::supervisor;
use versions::Layout;

pub struct Julia;

/// The library that holds Julia's runtime.
struct Core {
    module: &'static Module,
    /// None for a version that is not known.
    layout: Option<&'static Layout>,
    get_gc_stack: usize,
    is_initialized: usize,
}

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
        query(self.is_initialized) != 0
    }
}

/// Calls one of Julia's functions that take nothing and return a C `int`.
fn query(function: usize) -> u32 {
    // SAFETY: callers name only such functions, none of which can throw.
    unsafe { call_address(function, []) as u32 }
}

fn recognise(module: &'static Module) -> Option<()> {
    let [major, minor] = [module.export("ijl_ver_major")?, module.export("ijl_ver_minor")?].map(query);
    let core = Core {
        module,
        layout: versions::find(major, minor),
        get_gc_stack: module.export("ijl_get_pgcstack")?,
        is_initialized: module.export("ijl_is_initialized")?,
    };
    CORE.set(Box::new(core)).ok()?;
    let core = CORE.get()?;
    runtime::activate(super::JULIA);
    stacks::seek_own_native_frames();
    let opened = match core.layout {
        None => {
            supervisor::unwatched(&format!(
                "Julia {major}.{minor} is not a known version, so its stacks lack top-level statements"
            ));
            Err("the version is not known")
        }
        // Other threads may be running the code that would be patched.
        Some(_) if core.has_started() => Err("it was already running"),
        Some(layout) => {
            interpreter::start(module, layout);
            entries::open(module, layout)
        }
    };
    if let Err(reason) = opened {
        let stress = if supervisor::settings().gc_stress { ", and --gc-stress forced no collections" } else { "" };
        supervisor::unwatched(&format!(
            "Julia {major}.{minor}'s small objects and the exact sizes of its arrays went unwatched{stress}: {reason}"
        ));
    }
    Some(())
}

impl Runtime for Julia {
    fn is_machinery(&self, module: &Module) -> bool {
        const HELPERS: [&[u8]; 3] = [b"libLLVM", b"libuv.", b"libunwind."];
        let name = module.file_name();
        let is_in_julia_folder = module.path[..module.path.len() - name.len()].ends_with(b"/julia/");
        name == b"julia"
            || name.starts_with(b"libjulia.")
            || name.starts_with(b"libjulia-")
            || is_in_julia_folder && HELPERS.iter().any(|helper| name.starts_with(helper))
    }

    fn module_ready(&self, module: &'static Module) {
        if module.file_name().starts_with(b"libjulia-internal") && recognise(module).is_none() {
            supervisor::unwatched("Julia's frames and objects went unwatched: its runtime was not recognised");
        }
        code::module_ready(module);
    }

    fn replace_lookup(&self, _handle: usize, _name: usize) -> Option<usize> {
        ccalls::replacement_for_dlsym()
    }

    fn code_at(&self, module: &Module, address: usize) -> Option<Code> {
        let compiles = module.file_name().starts_with(b"libLLVM") || code::CODE_GENERATOR.contains(address);
        (compiles || code::INTERPRETER_CALL.contains(address)).then_some(Code::Engine)
    }

    fn walk(&self, _from: Cursor, _context: usize, stack: &mut ManagedStack) {
        interpreter::walk(stack);
    }

    fn describe_frame(&self, frame: u64) -> Vec<ManagedFrame> {
        alloc::vec![interpreter::describe(frame)]
    }

    fn describe_code(&self, address: usize) -> Option<Vec<ManagedFrame>> {
        frames::at(address)
    }

    fn describe_block(&self, block: &Block) -> Option<String> {
        blocks::describe(block)
    }

    /// Julia frees little at exit, and keeps pointers in forms that a scan does not know, such as LLVM's tagged ones.
    fn keeps_alive(&self, block: &Block) -> bool {
        let allocator = || {
            let site = stacks::site_of(Path::from_id(block.alloc_stack));
            // From the outermost frame inwards. JIT code has no module.
            let callers = site.nodes().filter_map(|node| node.key().return_address()).map(modules::known_at);
            callers.filter(|module| module.is_none_or(|module| !is_system_library(module.file_name()))).last()?
        };
        blocks::is_collected(block) || allocator().is_some_and(|module| self.is_machinery(module))
    }
}

/// The word at a place in an object, counted in words.
fn field(object: usize, index: usize) -> usize {
    peek(object.wrapping_add(index * 8))
}
