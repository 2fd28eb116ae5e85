//! Adds the agent to the options of `JNI_CreateJavaVM`, which every launcher and every embedding program calls.
//! An environment variable would do too, but makes the JVM print a banner.

use alloc::{boxed::Box, format, vec::Vec};
use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_host::calls::call_address;
use seamsan_host::memory::{self, read_array};
use seamsan_host::modules::Module;
use seamsan_host::patch::{self, JUMP_LENGTH};
use seamsan_host::run;

use super::jni::{Env, Object};
use super::{ACTIVATION, Jvm, gradle, hotspot, jdk, options};

/// The JVM looks for `Agent_OnLoad_seamsan` in the process before it looks for a file.
const AGENT_OPTION: &CStr = c"-agentlib:seamsan";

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
static ADDED_OPTIONS: OnceBox<Vec<&CStr>> = OnceBox::new();

pub fn without_java_frames(reason: &str) {
    run::unwatched(&format!("a JVM got native stacks only, and no --gc-stress: {reason}"));
}

/// The function is patched, not exported from here: a program that looks for it must not find it without a JVM.
pub fn intercept(module: &'static Module) {
    let Some(function) = module.export("JNI_CreateJavaVM") else { return };
    ACTIVATION.activate(&Jvm);
    run::note_collector();
    jdk::notice_jvm(module);
    if !hotspot::recognises(module) {
        return without_java_frames("it is not HotSpot");
    }
    if is_running(module) {
        return without_java_frames("it was started before seamsan saw its library");
    }
    let is_first = DIVERTED.set(Box::new(Diverted { module, function, first_bytes: read_array(function) })).is_ok();
    // SAFETY: no JVM runs, so the function does not. It is far longer than the jump, and `create` stands in for it.
    if !is_first || !unsafe { patch::divert(module, function, create as *const () as usize) } {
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
    let restored = unsafe { patch::overwrite(module, *function, first_bytes) };
    assert!(restored, "the same pages were changed before");
    // SAFETY: JNI requires this many options at the pointer.
    let mut options: Vec<_> = (0..given.count as isize).map(|index| unsafe { *given.options.offset(index) }).collect();
    let texts: Vec<_> = options.iter().map(|option| memory::string_at(option[0])).collect();
    gradle::notice_options(&texts);
    match options::needed_for_agent(texts, hotspot::version(module).unwrap_or(0)) {
        Err(reason) => without_java_frames(reason),
        Ok(_) if hotspot::find_code_cache(module).is_none() => without_java_frames("its code cache was not found"),
        Ok(needed) => {
            let added = ADDED_OPTIONS.get_or_init(|| Box::new(needed.into_iter().chain([AGENT_OPTION]).collect()));
            options.extend(added.iter().map(|option| [option.as_ptr() as usize, 0]));
        }
    }
    let arguments = Arguments { count: options.len() as i32, options: options.as_ptr(), ..*given };
    // SAFETY: the program's own call is passed on, with more options.
    unsafe { call_address(*function, [vm, env, &raw const arguments as usize]) as i32 }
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
    env.strings_without(all, ADDED_OPTIONS.get().map_or(&[], Vec::as_slice))
}
