//! CPython, with NumPy and Numba.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod code;
mod dead_frames;
mod declarations;
mod frames;
mod free_lists;
mod free_threaded;
mod holding;
mod interpreter;
mod layout;
mod lines;
mod numba;
mod numpy;
mod objects;
mod owners;
mod pymalloc;
mod raising;
mod references;
mod samples;
mod shutdown;
mod snippets;
mod unittest;
mod walker;

use alloc::{string::String, vec::Vec};
use core::ops::Range;

use seamsan_host::heap::{Block, Family, Role, for_each_block};
use seamsan_host::modules::Module;
use seamsan_host::stacks::{Code, Cursor, ManagedStack, Step};
use seamsan_host::{
    Activation, Culprit, Frames, Limit, ManagedFrame, Owner, Plugin, PointerCounts, Runtime, Surplus, Variable, memory,
    os, production, run,
};

use layout::{LAYOUTS, for_version};

static ACTIVATION: Activation = Activation::new();

pub struct Python;

/// Whether `multiprocessing` has started this program where it could have forked.
fn is_spawned_worker() -> bool {
    let command = os::read_file(b"/proc/self/cmdline").unwrap_or_default();
    command.split(|&byte| byte == 0).any(|word| word == b"--multiprocessing-fork")
}

impl Plugin for Python {
    fn works_in_production(&self) -> bool {
        true
    }

    fn is_internal(&self, module: &Module) -> bool {
        interpreter::is_in(module) || numba::is_compiler(module)
    }

    fn can_instrument(&self, module: &Module) -> Option<bool> {
        // Before 3.10, which brought this function, pymalloc reads the start of any block's page to see whose it is.
        interpreter::is_in(module).then(|| module.link_map().symbol(b"PyAIter_Check").is_some())
    }

    fn module_ready(&self, module: &'static Module) {
        if let Some(interpreter) = interpreter::get().filter(|_| !production::is_on()) {
            references::watch(interpreter, module);
            declarations::module_ready(module);
            if numpy::is_in(module) {
                numpy::open(module);
            }
        }
        let Some(interpreter) = interpreter::is_in(module).then(|| interpreter::recognise(module)).flatten() else {
            return;
        };
        code::watch_deaths(interpreter);
        if production::is_on() {
            samples::start(interpreter);
            return ACTIVATION.activate(&Python);
        }
        declarations::follow_built_in_ctypes(interpreter);
        references::watch_static_objects(interpreter);
        if is_spawned_worker() {
            run::become_worker();
        }
        if interpreter.is_initialised() {
            run::unwatched("Python's small objects went unwatched, because a library started Python as it was loaded");
        } else if interpreter.layout.is_free_threaded() {
            free_threaded::open(interpreter);
        } else {
            pymalloc::open(interpreter);
            free_lists::open(interpreter);
        }
        ACTIVATION.activate(&Python);
    }

    fn replace_lookup(&self, name: usize) -> Option<usize> {
        let (interpreter, name) = (interpreter::get().filter(|_| !production::is_on())?, memory::string_at(name));
        snippets::before_lookup(interpreter, &name);
        None
    }
}

impl Frames for Python {
    fn position(&self) -> Option<u64> {
        interpreter::get().and_then(|interpreter| interpreter.position(interpreter.own_state()))
    }

    fn runs_frames_at(&self, address: usize) -> bool {
        interpreter::get().is_some_and(|interpreter| interpreter.eval_loop.contains(&address))
    }

    fn position_token(&self) -> u64 {
        let Some(interpreter) = interpreter::get() else { return 0 };
        let (layout, state) = (interpreter.layout, interpreter.own_state());
        if layout.is_free_threaded() {
            return free_threaded::token(layout, state);
        }
        for_version!(layout.minor, |VERSION| const { &LAYOUTS[VERSION] }
            .walker()
            .token(state, seamsan_host::thread::last_token()))
    }

    fn is_own_frame(&self, frame: u64) -> bool {
        code::author(frame) == walker::Author::User
    }

    fn owners(&self, limit: usize, add: &mut dyn FnMut(Owner)) {
        let Some(interpreter) = interpreter::get() else { return };
        let running @ 1.. = interpreter.layout.walker().running(interpreter.own_state()) else { return };
        interpreter.layout.walker().visit_owners(running, limit, |frame| {
            let line = |frame| code::frame_number(interpreter, frame).map(Owner::Line);
            if let Some(owner) = frame.map_or(Some(Owner::SetUp), line) {
                add(owner);
            }
        });
    }

    fn code_at(&self, module: &Module, address: usize) -> Option<Code> {
        let interpreter = interpreter::get()?;
        if numba::is_compiler(module) || interpreter.eval_loop.contains(&address) {
            return Some(Code::Engine);
        }
        let mut makers = interpreter.buffer_makers.iter().chain(numpy::buffer_makers());
        makers.any(|function| function.contains(&address)).then_some(Code::BufferMaker)
    }

    fn walk(&self, _: Cursor, stack: &mut ManagedStack) {
        if let Some(interpreter) = interpreter::get() {
            interpreter.walk(interpreter.own_state(), stack);
        }
    }

    fn waiting_frames(&self) -> Vec<ManagedFrame> {
        interpreter::get().map(|interpreter| interpreter.waiting_frames()).unwrap_or_default()
    }

    fn describe_frame(&self, frame: u64) -> Vec<ManagedFrame> {
        interpreter::get().and_then(|interpreter| code::describe(interpreter.layout, frame)).into_iter().collect()
    }

    fn describe_code(&self, address: usize) -> Option<Vec<ManagedFrame>> {
        numba::describe(address)
    }

    fn step_in_generated_code(&self, address: usize) -> Option<Step> {
        numba::step(address)
    }
}

impl Runtime for Python {
    fn describe_block(&self, block: &Block) -> Option<String> {
        let is_object = block.family == pymalloc::OBJECT.number();
        let interpreter = interpreter::get().filter(|_| is_object)?;
        interpreter.object_in(block).map(|object| interpreter.description_of(object))
    }

    fn name_if_shut_down(&self) -> Option<&'static str> {
        interpreter::get().is_some_and(shutdown::has_ended).then_some("Python")
    }

    fn name_if_unlocked(&self) -> Option<&'static str> {
        interpreter::get().is_some_and(interpreter::Interpreter::lacks_gil).then_some("Python")
    }

    fn raise(&self, message: &'static [u8]) {
        raising::raise(message);
    }

    /// An `int` has digits of 30 bits.
    fn number_reader(&self) -> Option<fn(usize) -> usize> {
        production::is_on().then_some(|digits| digits & 0x3FFF_FFFF | digits >> 32 << 30)
    }

    fn prepare_leak_scan(&self) {
        if let Some(interpreter) = interpreter::get() {
            pymalloc::note_if_replaced(interpreter);
        }
    }

    fn leak_roots(&self, keep: &mut dyn FnMut(usize)) {
        let Some(interpreter) = interpreter::get().filter(|_| shutdown::is_running()) else { return };
        for_each_block(|block| {
            if block.is_live()
                && let Some(address) = interpreter.address_held_by(&block)
            {
                keep(address);
            }
        });
    }

    fn keeps_alive(&self, block: &Block) -> bool {
        interpreter::get().is_some_and(|interpreter| match interpreter.object_in(block) {
            _ if free_threaded::is_never_lost(interpreter, block) || references::stands_for_small_integers(block) => {
                true
            }
            Some(object) => interpreter.abandons(object),
            None => interpreter.is_own_record(block),
        })
    }

    fn weak_part(&self, block: &Block) -> Option<Range<usize>> {
        // Where it is not certain that a block holds an object, all of it counts.
        let is_object = block.family == pymalloc::OBJECT.number();
        interpreter::get()
            .filter(|it| is_object && !it.layout.is_free_threaded())?
            .object_in(block)?
            .collector_links(block)
    }

    fn name_of_pointer(&self, block: &Block, address: usize) -> Option<String> {
        interpreter::get()?.key_before(block, address)
    }

    fn variables(&self) -> Vec<Range<usize>> {
        interpreter::get().map(|interpreter| interpreter.variables()).unwrap_or_default()
    }

    fn variable_holding(&self, block: &Block) -> Option<Variable> {
        interpreter::get()?.variable_holding(block)
    }

    fn limits(&self) -> Vec<(Limit, Vec<usize>)> {
        interpreter::get().map(|interpreter| interpreter.limits()).unwrap_or_default()
    }

    fn culprit(&self, block: Option<&Block>) -> Option<Culprit> {
        references::culprit(block)
    }

    fn surplus(&self, is_last_scan: bool, count: &mut dyn FnMut(&mut PointerCounts)) -> Vec<Surplus> {
        references::surplus(is_last_scan, count)
    }

    fn collects_cycle(&self, block: &Block) -> bool {
        let is_pythons = Family::by_number(block.family).role == Role::Object;
        is_pythons || interpreter::get().is_some_and(|interpreter| interpreter.object_in(block).is_some())
    }
}
