//! CRuby: its lines, what its objects hold at exit, and its collector under stress.

#![no_std]

extern crate alloc;

mod fiddle;
mod frames;
mod interpreter;
mod leaks;
mod minitest;
mod receivers;
mod stress;
mod threads;

use alloc::vec::Vec;

use seamsan_host::heap::Block;
use seamsan_host::hooks::{self, Hook};
use seamsan_host::modules::{Module, Whose};
use seamsan_host::stacks::{Code, Cursor, ManagedStack};
use seamsan_host::{Activation, Frames, ManagedFrame, Owner, Plugin, Runtime, lines, memory, production, run};

static ACTIVATION: Activation = Activation::new();

pub struct Ruby;

/// For `ruby_xmalloc` and its relatives.
static ALLOCATING: Hook = Hook {
    enter: |call, function| {
        leaks::note_allocating_call(call);
        stress::before_allocating(call);
        function
    },
    leave: None,
};

impl Plugin for Ruby {
    fn works_in_production(&self) -> bool {
        true
    }

    fn is_internal(&self, module: &Module) -> bool {
        let is_launcher = |version: &[u8]| version.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
        interpreter::is_in(module) || module.file_name().strip_prefix(b"ruby").is_some_and(is_launcher)
    }

    fn module_ready(&self, module: &'static Module) {
        if interpreter::is_in(module) {
            interpreter::recognise(module);
            run::note_collector();
            ACTIVATION.activate(&Ruby);
        } else if let Some(ruby) =
            interpreter::module().filter(|_| module.whose != Whose::Internal && !production::is_on())
        {
            fiddle::module_ready(module);
            let is_allocator = |name: &[u8]| name.starts_with(b"ruby_x") && name != b"ruby_xfree";
            let choose = |name: &[u8]| {
                is_allocator(name)
                    .then_some(&ALLOCATING)
                    .or_else(|| stress::hook_for(module, name))
                    .or_else(|| receivers::hook_for(name))
            };
            // SAFETY: each hook is made for the functions with these names.
            unsafe { hooks::hook_imports(module, ruby, choose) };
        }
    }

    /// Ruby looks up an extension's `Init_` function when it has started, and holds its lock.
    fn replace_lookup(&self, name: usize) -> Option<usize> {
        let interpreter = interpreter::get().filter(|_| memory::string_at(name).starts_with(b"Init_"))?;
        if interpreter.has_lock() && interpreter.is_first_extension() {
            threads::follow(interpreter);
            frames::follow_collections(interpreter);
            leaks::follow_exit(interpreter);
        }
        None
    }
}

impl Frames for Ruby {
    fn walk(&self, from: Cursor, stack: &mut ManagedStack) {
        frames::walk(from, stack);
    }

    fn describe_frame(&self, frame: u64) -> Vec<ManagedFrame> {
        lines::describe(frame)
    }

    fn describe_code(&self, _: usize) -> Option<Vec<ManagedFrame>> {
        None
    }

    fn position(&self) -> Option<u64> {
        frames::of_site().into_iter().next()
    }

    fn runs_frames_at(&self, address: usize) -> bool {
        interpreter::module().is_some_and(|module| module.range.contains(&address))
    }

    fn position_token(&self) -> u64 {
        frames::token()
    }

    fn is_own_frame(&self, frame: u64) -> bool {
        lines::is_own(frame)
    }

    fn owners(&self, limit: usize, add: &mut dyn FnMut(Owner)) {
        lines::owners(frames::of_site().into_iter(), limit, add);
    }

    fn code_at(&self, _: &Module, address: usize) -> Option<Code> {
        interpreter::get()?.main_loop.contains(&address).then_some(Code::Engine)
    }
}

impl Runtime for Ruby {
    fn name_if_shut_down(&self) -> Option<&'static str> {
        frames::has_ended().then_some("Ruby")
    }

    fn number_reader(&self) -> Option<fn(usize) -> usize> {
        Some(|word| word >> 1)
    }

    fn keeps_alive(&self, block: &Block) -> bool {
        leaks::is_rubys_own(block)
    }

    fn leak_roots(&self, keep: &mut dyn FnMut(usize)) {
        leaks::for_each_root(keep);
    }
}
