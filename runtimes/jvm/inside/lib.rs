//! HotSpot. This library joins each JVM as a JVMTI agent, which names Java frames and watches what Java allocates.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod agent;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
mod borrowed;
mod classes;
mod collector;
mod declarations;
mod frames;
mod global_references;
mod gradle;
mod holders;
mod hotspot;
mod in_flight;
mod jdk;
mod jni;
mod junit;
mod jvmti;
mod launch;
mod leaks;
mod netty;
mod off_heap;
mod options;
mod raising;
#[path = "../request.rs"]
mod request;
mod rewriting;
mod rules;
mod source_map;
mod stacks;
mod stress;
mod suspension;
mod trace;
mod waiting;

use alloc::vec::Vec;
use core::ops::Range;

use seamsan_host::heap::Block;
use seamsan_host::modules::Module;
use seamsan_host::stacks::{Cursor, ManagedStack, Step};
use seamsan_host::{Activation, Frames, ManagedFrame, Plugin, PointerCounts, Runtime, Surplus, production, run};

use classes::Frame;

static ACTIVATION: Activation = Activation::new();

pub struct Jvm;

impl Plugin for Jvm {
    fn works_in_production(&self) -> bool {
        true
    }

    fn is_internal(&self, module: &Module) -> bool {
        jdk::notice_module(module)
    }

    fn module_ready(&self, module: &'static Module) {
        if module.file_name() == jdk::JVM_LIBRARY {
            launch::intercept(module);
        } else if launch::jvm_module().is_some() && !production::is_on() {
            declarations::module_ready(module);
        }
    }
}

impl Frames for Jvm {
    fn runs_frames_at(&self, address: usize) -> bool {
        hotspot::is_generated_code(address)
    }

    fn position(&self) -> Option<u64> {
        stacks::position().map(Frame::bits)
    }

    fn is_own_frame(&self, frame: u64) -> bool {
        Frame::from_bits(frame).is_some_and(|frame| frame.class().is_own())
    }

    fn walk(&self, from: Cursor, stack: &mut ManagedStack) {
        stacks::walk(from, stack);
    }

    fn waiting_frames(&self) -> Vec<ManagedFrame> {
        waiting::frames().into_iter().flat_map(Frame::describe).collect()
    }

    fn describe_frame(&self, frame: u64) -> Vec<ManagedFrame> {
        Frame::from_bits(frame).map(Frame::describe).unwrap_or_default()
    }

    /// The Java frames stand in for the machine code that runs them.
    fn describe_code(&self, address: usize) -> Option<Vec<ManagedFrame>> {
        hotspot::is_generated_code(address).then(Vec::new)
    }

    fn step_in_generated_code(&self, address: usize) -> Option<Step> {
        hotspot::is_generated_code(address).then_some(Step::End)
    }
}

impl Runtime for Jvm {
    fn is_probe(&self, address: usize) -> bool {
        hotspot::is_safe_fetch(address)
    }

    /// HotSpot keeps tags in the low bits of pointers to its blocks.
    fn needs_alignment(&self, address: usize) -> bool {
        jdk::code_at(address) == jdk::Code::Jdk
    }

    fn has_parked_thread(&self) -> bool {
        hotspot::JavaThread::current().is_some_and(hotspot::JavaThread::is_blocked)
    }

    fn name_if_shut_down(&self) -> Option<&'static str> {
        hotspot::has_ended().then_some("the JVM")
    }

    fn raise(&self, message: &'static [u8]) {
        raising::prepare(message);
    }

    fn prepare_leak_scan(&self) {
        junit::scan::prepare();
    }

    fn leak_roots(&self, keep: &mut dyn FnMut(usize)) {
        leaks::for_each_root(keep);
    }

    fn unscanned_range(&self) -> Option<Range<usize>> {
        leaks::walked_heap()
    }

    fn unlisted_objects(&self, stack: Range<usize>, is_readable: &dyn Fn(&Range<usize>) -> bool) -> Vec<Range<usize>> {
        leaks::trusted_heap().map(|heap| in_flight::objects(heap, stack, is_readable)).unwrap_or_default()
    }

    fn holder_of(&self, starts: &[usize]) -> Option<alloc::string::String> {
        holders::field_holding(starts)
    }

    fn keeps_alive(&self, block: &Block) -> bool {
        global_references::stands_for_one(block) || leaks::is_kept_by_jvm(block)
    }

    fn surplus(&self, _: bool, count: &mut dyn FnMut(&mut PointerCounts)) -> Vec<Surplus> {
        global_references::lost(count)
    }
}

fn ask(request: &request::Request<Vec<u8>>) -> Option<Vec<u8>> {
    run::ask(request::RUNTIME_NAME, seamsan_host::encode(request))
}
