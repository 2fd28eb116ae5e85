//! Node.js: JavaScript's lines, the pool of small Buffers, and V8's collector under stress.

#![cfg(target_arch = "x86_64")]
#![no_std]

extern crate alloc;

mod addons;
mod buffers;
mod calls;
mod koffi;
mod napi;
mod shutdown;
mod test_runner;
mod v8;
mod x86_64;

use alloc::vec::Vec;

use seamsan_host::heap::Block;
use seamsan_host::modules::{self, Module, Whose};
use seamsan_host::stacks::{self, Anchor, Code, Cursor, ManagedStack, Step};
use seamsan_host::{Activation, Frames, ManagedFrame, Owner, Plugin, Runtime, lines, production, run};

use x86_64 as arch;

static ACTIVATION: Activation = Activation::new();

pub struct Node;

impl Plugin for Node {
    fn works_in_production(&self) -> bool {
        true
    }

    fn is_internal(&self, module: &Module) -> bool {
        v8::is_in(module) || module.file_name() == b"node"
    }

    fn module_ready(&self, module: &'static Module) {
        if let Some(engine) = v8::is_in(module).then(|| v8::recognise(module)).flatten() {
            ACTIVATION.activate(&Node);
            run::note_collector();
            addons::follow_loading(engine);
            if !production::is_on() {
                buffers::follow_allocator(engine);
            }
            shutdown::follow(engine);
        }
    }
}

fn is_generated(address: usize) -> bool {
    modules::known_at(address).is_none() && !stacks::is_registered_code(address)
}

impl Frames for Node {
    fn walk(&self, from: Cursor, stack: &mut ManagedStack) {
        let Some(isolate) = v8::Isolate::current() else { return };
        let mut frames = calls::with_frames(<[u64]>::to_vec).unwrap_or_default();
        if frames.is_empty() && stack.is_for_incident {
            frames = isolate.frames_at_incident(from);
        }
        for frame in frames {
            _ = stack.push(frame);
        }
        stack.end_group(Anchor::StackAddress(
            Some(isolate.exit_frame()).filter(|&it| it != 0).unwrap_or(from.fp.max(from.sp)),
        ));
    }

    fn describe_frame(&self, frame: u64) -> Vec<ManagedFrame> {
        lines::describe(frame)
    }

    /// JavaScript's frames stand in for the machine code that runs them.
    fn describe_code(&self, address: usize) -> Option<Vec<ManagedFrame>> {
        is_generated(address).then(Vec::new)
    }

    fn position(&self) -> Option<u64> {
        calls::with_frames(|frames| frames.first().copied())?
    }

    fn runs_frames_at(&self, address: usize) -> bool {
        v8::get().is_some_and(|engine| engine.module.range.contains(&address))
    }

    fn position_token(&self) -> u64 {
        calls::with_frames(|frames| lines::token(frames.iter().copied())).unwrap_or(0)
    }

    fn is_own_frame(&self, frame: u64) -> bool {
        lines::is_own(frame)
    }

    fn owners(&self, limit: usize, add: &mut dyn FnMut(Owner)) {
        calls::with_frames(|frames| lines::owners(frames.iter().copied(), limit, add));
    }

    fn code_at(&self, _: &Module, address: usize) -> Option<Code> {
        v8::get()?.allocates_buffer.contains(&address).then_some(Code::BufferMaker)
    }

    fn step_in_generated_code(&self, _: usize) -> Option<Step> {
        Some(Step::End)
    }
}

impl Runtime for Node {
    fn name_if_shut_down(&self) -> Option<&'static str> {
        shutdown::has_ended().then_some("Node")
    }

    fn number_reader(&self) -> Option<fn(usize) -> usize> {
        Some(|word| f64::from_bits(word as u64) as usize)
    }

    /// Node does not free all that it has allocated, and V8's heap is gone by the time of the scan.
    fn keeps_alive(&self, block: &Block) -> bool {
        let is_beyond_libc = |pc: &usize| self.runs_frames_at(*pc) || stacks::whose_code_at(*pc) != Whose::Internal;
        stacks::callers_of(block).filter(is_beyond_libc).last().is_some_and(|pc| self.runs_frames_at(pc))
    }

    /// V8 keeps tags in the low bits of pointers to its blocks.
    fn needs_alignment(&self, address: usize) -> bool {
        self.runs_frames_at(address)
    }
}
