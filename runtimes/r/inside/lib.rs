//! R: its lines, the vectors that native code asks for, and its collector under stress.

#![no_std]

extern crate alloc;

mod contexts;
mod interpreter;
mod nodes;
mod places;
mod stress;
mod testthat;
mod vectors;
#[path = "../words.rs"]
mod words;

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seamsan_host::heap::Block;
use seamsan_host::modules::{Module, Whose};
use seamsan_host::stacks::{self, Anchor, Code, Cursor, ManagedStack};
use seamsan_host::{Activation, Frames, ManagedFrame, Owner, Plugin, Runtime, lines, production, run};

static ACTIVATION: Activation = Activation::new();

/// A site's own lines are looked for among so many frames. `tryCatch` alone takes four.
const SITE_FRAMES: usize = 12;

pub struct R;

impl Plugin for R {
    fn works_in_production(&self) -> bool {
        true
    }

    fn is_internal(&self, module: &Module) -> bool {
        interpreter::is_in(module) || module.path.ends_with(b"/exec/R")
    }

    fn module_ready(&self, module: &'static Module) {
        if let Some(interpreter) = interpreter::is_in(module).then(|| interpreter::recognise(module)).flatten() {
            if !production::is_on() {
                vectors::start(interpreter);
            }
            run::note_collector();
            ACTIVATION.activate(&R);
        } else if let Some(interpreter) =
            interpreter::get().filter(|_| module.whose != Whose::Internal && !production::is_on())
        {
            vectors::open_for(interpreter, module);
            stress::watch(interpreter, module);
        }
    }

    fn replace_lookup(&self, name: usize) -> Option<usize> {
        testthat::before_lookup(name);
        None
    }
}

fn site_frames() -> impl Iterator<Item = u64> {
    contexts::frames().take(SITE_FRAMES).map(|(frame, _)| frame)
}

impl Frames for R {
    fn walk(&self, _: Cursor, stack: &mut ManagedStack) {
        let eval = || Anchor::Function(interpreter::get().map_or(0..0, |interpreter| interpreter.eval.clone()));
        for (place, (frame, stack_address)) in contexts::frames().enumerate() {
            if !stack.push(frame) {
                break;
            }
            stack_address
                .map(Anchor::StackAddress)
                .or_else(|| (place == 0).then(eval))
                .into_iter()
                .for_each(|it| stack.end_group(it));
        }
    }

    fn describe_frame(&self, frame: u64) -> Vec<ManagedFrame> {
        lines::describe(frame)
    }

    fn describe_code(&self, _: usize) -> Option<Vec<ManagedFrame>> {
        None
    }

    fn position(&self) -> Option<u64> {
        site_frames().next()
    }

    fn runs_frames_at(&self, address: usize) -> bool {
        interpreter::get().is_some_and(|interpreter| interpreter.eval.contains(&address))
    }

    fn position_token(&self) -> u64 {
        // One instruction often allocates many times, as for each string that it matches. Only R's thread has a moment.
        static LAST: (AtomicU64, AtomicU64) = (AtomicU64::new(0), AtomicU64::new(0));
        let Some(moment) = contexts::moment() else { return lines::token(site_frames()) };
        if LAST.0.load(Relaxed) != moment {
            LAST.1.store(lines::token(site_frames()), Relaxed);
            LAST.0.store(moment, Relaxed);
        }
        LAST.1.load(Relaxed)
    }

    fn is_own_frame(&self, frame: u64) -> bool {
        lines::is_own(frame)
    }

    fn owners(&self, limit: usize, add: &mut dyn FnMut(Owner)) {
        lines::owners(site_frames(), limit, add);
    }

    fn code_at(&self, _: &Module, address: usize) -> Option<Code> {
        self.runs_frames_at(address).then_some(Code::Engine)
    }
}

impl Runtime for R {
    fn number_reader(&self) -> Option<fn(usize) -> usize> {
        Some(|word| f64::from_bits(word as u64) as usize)
    }

    /// No program can help what R loses of its own.
    fn keeps_alive(&self, block: &Block) -> bool {
        let is_in_r = |pc: usize| interpreter::get().is_some_and(|interpreter| interpreter.module.range.contains(&pc));
        let authors = stacks::authors_of(block);
        stacks::callers_of(block).any(is_in_r) && !authors.own_native && !authors.library
    }
}
