//! Adds the agent to the options of `JNI_CreateJavaVM`, which every launcher and every embedding program calls.
//! An environment variable would do too, but makes the JVM print a banner.

use alloc::{boxed::Box, format, vec::Vec};
use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_heap::memory::read_array;

use super::jni::{Env, Object};
use super::{super::JVM, hotspot};
use crate::hooks::next::call_address;
use crate::modules::{Module, patch::JUMP_LENGTH};
use crate::{os, runtime, supervisor};

/// The JVM looks for `Agent_OnLoad_seamsan` in the process before it looks for a file.
const AGENT_OPTION: &CStr = c"-agentlib:seamsan";

/// With one of these the JVM writes an archive of classes, and then refuses to start with an agent.
const ARCHIVING_OPTIONS: [&str; 8] = [
    "-Xshare:dump",
    "-XX:ArchiveClassesAtExit",
    "-XX:+AutoCreateSharedArchive",
    "-XX:+RecordDynamicDumpInfo",
    "-XX:+DumpSharedSpaces",
    "-XX:AOTMode=",
    "-XX:AOTCacheOutput",
    "-XX:AOTConfiguration",
];

/// `JavaVMInitArgs`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Arguments {
    version: i32,
    count: i32,
    /// Each is a string and a word of extra information.
    options: *const [usize; 2],
    ignore_unrecognized: u8,
}

struct Diverted {
    module: &'static Module,
    function: usize,
    first_bytes: [u8; JUMP_LENGTH],
}

static DIVERTED: OnceBox<Diverted> = OnceBox::new();

pub fn without_java_frames(reason: &str) {
    supervisor::unwatched(&format!("a JVM got native stacks only, and no --gc-stress: {reason}"));
}

/// The function is patched, not exported from here: a program that looks for it must not find it without a JVM.
pub fn intercept(module: &'static Module) {
    let Some(function) = module.export("JNI_CreateJavaVM") else { return };
    runtime::activate(JVM);
    if !hotspot::recognises(module) {
        return without_java_frames("it is not HotSpot");
    }
    if is_running(module) {
        return without_java_frames("it was started before seamsan saw its library");
    }
    let is_first = DIVERTED.set(Box::new(Diverted { module, function, first_bytes: read_array(function) })).is_ok();
    // SAFETY: no JVM runs, so the function does not. It is far longer than the jump, and `create` stands in for it.
    if !is_first || !unsafe { module.divert(function, create as *const () as usize) } {
        without_java_frames("its start could not be intercepted");
    }
}

fn is_running(module: &Module) -> bool {
    let mut count = 0i32;
    if let Some(list) = module.export("JNI_GetCreatedJavaVMs") {
        // SAFETY: with no room for the list, the function only stores the count.
        unsafe { call_address(list, [0, 0, &raw mut count as usize]) };
    }
    count > 0
}

extern "C" fn create(vm: usize, env: usize, given: &Arguments) -> i32 {
    let Diverted { module, function, first_bytes } = DIVERTED.get().expect("it is set before the jump is written");
    // SAFETY: the only caller has left these bytes, since a process creates one JVM.
    let restored = unsafe { module.overwrite(*function, first_bytes) };
    assert!(restored, "the same pages were changed before");
    // SAFETY: JNI requires this many options at the pointer.
    let mut options: Vec<_> = (0..given.count as isize).map(|index| unsafe { *given.options.offset(index) }).collect();
    if is_archiving(&options) {
        without_java_frames("it writes a class archive, which rules out an agent");
    } else if hotspot::find_code_cache(module).is_none() {
        without_java_frames("its code cache was not found");
    } else {
        options.push([AGENT_OPTION.as_ptr() as usize, 0]);
    }
    let arguments = Arguments { count: options.len() as i32, options: options.as_ptr(), ..*given };
    // SAFETY: the program's own call is passed on, with one more option.
    unsafe { call_address(*function, [vm, env, &raw const arguments as usize]) as i32 }
}

fn is_archiving(options: &[[usize; 2]]) -> bool {
    // SAFETY: the names are terminated, and the JVM is about to read the same variables.
    let variables =
        [c"JAVA_TOOL_OPTIONS", c"_JAVA_OPTIONS"].map(|name| unsafe { libc::getenv(name.as_ptr()) } as usize);
    let texts = options.iter().map(|option| option[0]).chain(variables).filter(|&text| text != 0).map(os::string_at);
    let archives = |word: &[u8]| ARCHIVING_OPTIONS.iter().any(|option| word.starts_with(option.as_bytes()));
    texts.into_iter().any(|text| text.split(u8::is_ascii_whitespace).any(archives))
}

pub fn jvm_module() -> Option<&'static Module> {
    DIVERTED.get().map(|diverted| diverted.module)
}

static LIST_ARGUMENTS: AtomicUsize = AtomicUsize::new(0);

/// Stands in for the natives that list the JVM's options. Programs print those, and pass them on to other JVMs.
pub fn hide_agent_from(list_arguments: usize) -> usize {
    LIST_ARGUMENTS.store(list_arguments, Relaxed);
    arguments_without_agent as *const () as usize
}

extern "C" fn arguments_without_agent(env: Env, receiver: usize) -> Object {
    // SAFETY: both natives ignore their receiver and return the same array of strings.
    let all = unsafe { env.call_native(LIST_ARGUMENTS.load(Relaxed), receiver) };
    if all.is_null() {
        return all;
    }
    env.strings_without(all, AGENT_OPTION.to_bytes())
}
