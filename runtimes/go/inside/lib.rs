//! Go with cgo: its lines, a leak check at its exit, and its collector under stress.

#![cfg(target_arch = "x86_64")]
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod build_info;
mod exit;
mod frames;
#[path = "../names.rs"]
mod names;
mod program;
mod stress;
mod table;
mod test_runner;
mod x86_64;

use alloc::vec::Vec;

use seamsan_host::heap::Block;
use seamsan_host::modules::Module;
use seamsan_host::stacks::{Cursor, ManagedStack, Step};
use seamsan_host::{Activation, Frames, ManagedFrame, Owner, Plugin, Runtime, lines, run};
use x86_64 as arch;

static ACTIVATION: Activation = Activation::new();

pub struct Go;

impl Plugin for Go {
    fn works_in_production(&self) -> bool {
        true
    }

    fn module_ready(&self, module: &'static Module) {
        let Some(program) = program::recognise(module) else { return };
        run::note_collector();
        ACTIVATION.activate(&Go);
        exit::follow(program);
        test_runner::follow(program);
        if run::settings().gc_stress {
            stress::start(program);
        }
    }
}

impl Frames for Go {
    fn walk(&self, from: Cursor, stack: &mut ManagedStack) {
        frames::walk(from, stack);
    }

    fn describe_frame(&self, frame: u64) -> Vec<ManagedFrame> {
        frames::describe(frame as usize)
    }

    /// The native stack ends in one frame of Go's, which the walk gives too.
    fn describe_code(&self, address: usize) -> Option<Vec<ManagedFrame>> {
        program::at(address).map(|_| Vec::new())
    }

    fn position(&self) -> Option<u64> {
        frames::of_site().next()
    }

    fn runs_frames_at(&self, address: usize) -> bool {
        program::at(address).is_some()
    }

    fn position_token(&self) -> u64 {
        lines::token(frames::of_call().map(|frame| frame as u64))
    }

    fn is_own_frame(&self, frame: u64) -> bool {
        frames::is_own(frame as usize)
    }

    fn owners(&self, limit: usize, add: &mut dyn FnMut(Owner)) {
        let own = frames::of_site().enumerate().filter(|&(_, frame)| self.is_own_frame(frame)).take(limit);
        own.filter(|&(place, _)| place > 0).for_each(|(_, frame)| add(Owner::Line(frame)));
    }

    fn step_without_table(&self, address: usize) -> Option<Step> {
        program::at(address).map(|_| Step::End)
    }
}

impl Runtime for Go {
    /// Go interrupts its own threads all the time, to preempt them. Its timers go by the clock.
    fn tolerates_stops(&self, address: usize) -> bool {
        program::at(address).is_some()
    }

    /// The scan reads Go's heap and the goroutines' stacks like any other memory.
    fn keeps_alive(&self, _: &Block) -> bool {
        false
    }
}
