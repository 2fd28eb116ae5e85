//! Has the runtime load this library as its profiler, which it takes from the environment. The variables are there only
//! while it starts, so neither the program nor its children see them.

use alloc::{boxed::Box, format, string::String, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::hooks::{self, Hook};
use seamsan_host::memory::{self, peek};
use seamsan_host::modules::Module;
use seamsan_host::{os, patch, run};

use super::request::COLLECTED_DELEGATE;
use super::{binding, info, profiler};

const INITIALIZE: &str = "coreclr_initialize";
/// Any will do, since the library answers for all.
const CLASS: &str = "{7f3c1a52-90be-4d67-a1c8-5e2b64d9f013}";

static RUNTIME: OnceBox<&'static Module> = OnceBox::new();
/// What `coreclr_initialize` has given its caller.
static HOST: OnceBox<(usize, u32)> = OnceBox::new();
static AWAITS_PROFILER: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    static mut environ: usize;
    // Both are this library's own.
    fn dlsym(handle: usize, name: usize) -> usize;
    fn write(descriptor: i32, bytes: usize, length: usize) -> isize;
}

/// For the runtime's calls of `dlsym`, by which it finds its profiler and binds each P/Invoke.
static LOOKING_UP: Hook = Hook { enter: before_lookup, leave: Some(binding::after_lookup) };

fn before_lookup(call: &mut HeldCall, function: usize) -> usize {
    let [handle, name, ..] = call.arguments;
    let is_for_profiler = AWAITS_PROFILER.load(Relaxed) && memory::string_at(name) == b"DllGetClassObject";
    // `RTLD_DEFAULT` and `RTLD_NEXT` go by the caller.
    if is_for_profiler || matches!(handle, 0 | usize::MAX) {
        call.spare = 0;
    }
    if is_for_profiler { hooks::answer(call, profiler::get_class_object as *const () as usize) } else { function }
}

/// Before version 10, the runtime writes its last words to a copy of standard error.
static WRITING: Hook = Hook {
    enter: |call, function| {
        let ([_, bytes, length, ..], mut start) = (call.arguments, [0; COLLECTED_DELEGATE.len()]);
        if length > start.len() && memory::read(bytes, &mut start) && start == COLLECTED_DELEGATE.as_bytes() {
            run::note_error_output(bytes, length);
        }
        function
    },
    leave: None,
};

pub fn recognise(module: &'static Module) -> bool {
    if module.export(INITIALIZE).is_some() {
        return RUNTIME.set(Box::new(module)).is_ok();
    }
    // The host of a program that was published as one file has the runtime linked in.
    if module.export("DotNetRuntimeInfo").is_some() || module.export("DotNetRuntimeDebugHeader").is_some() {
        say_unwatched("it was published as a single file or as native code");
    }
    false
}

fn say_unwatched(reason: &str) {
    run::unwatched(&format!(".NET has native stacks only, and its P/Invokes were not compared: {reason}"));
}

pub fn replace_lookup(name: usize) -> Option<usize> {
    extern "C" fn find_initialize() -> usize {
        initialize as *const () as usize
    }
    RUNTIME.get()?;
    (memory::string_at(name) == INITIALIZE.as_bytes()).then_some(find_initialize as *const () as usize)
}

type Initialize = unsafe extern "C" fn(usize, usize, i32, usize, usize, *mut usize, *mut u32) -> i32;

unsafe extern "C" fn initialize(
    program: usize,
    name: usize,
    count: i32,
    keys: usize,
    values: usize,
    host: *mut usize,
    domain: *mut u32,
) -> i32 {
    const FAILURE: i32 = 0x8000_4005u32 as i32;
    let Some((runtime, original)) = RUNTIME.get().and_then(|&it| Some((it, it.export(INITIALIZE)?))) else {
        return FAILURE;
    };
    let has_profiler = os::variable("CORECLR_ENABLE_PROFILING").is_some_and(|value| value == b"1");
    hook_import(runtime, "write", write as *const () as usize, &WRITING);
    let follows_lookups = hook_import(runtime, "dlsym", dlsym as *const () as usize, &LOOKING_UP);
    let variables = if follows_lookups && !has_profiler { variables() } else { Vec::new() };
    AWAITS_PROFILER.store(!variables.is_empty(), Relaxed);
    // SAFETY: the host's own call is passed on, and has filled in both results if it has succeeded.
    let status = with_variables(&variables, || unsafe {
        let status =
            core::mem::transmute::<usize, Initialize>(original)(program, name, count, keys, values, host, domain);
        if status >= 0 {
            let _ = HOST.set(Box::new((*host, *domain)));
        }
        status
    });
    AWAITS_PROFILER.store(false, Relaxed);
    match info::get() {
        Some(info) => {
            run::note_collector();
            for (name, _) in variables.iter().filter_map(|variable| variable.split_once('=')) {
                info.set_variable(name, None);
                info.set_variable(name, os::variable(name).and_then(|it| String::from_utf8(it).ok()).as_deref());
            }
        }
        None if has_profiler => say_unwatched("it has a profiler already"),
        None => say_unwatched("it did not load a profiler, as under DOTNET_EnableDiagnostics=0"),
    }
    status
}

fn hook_import(runtime: &Module, name: &str, function: usize, hook: &'static Hook) -> bool {
    let Some(stub) = hooks::hooked(function, hook) else { return false };
    let slots = patch::import_slots(runtime, name);
    // SAFETY: each slot is one aligned word, and the runtime has not started.
    !slots.is_empty() && slots.into_iter().all(|slot| unsafe { patch::overwrite(runtime, slot, &stub.to_ne_bytes()) })
}

fn variables() -> Vec<String> {
    let library = String::from_utf8_lossy(&run::settings().library);
    let mut variables = alloc::vec![
        "CORECLR_ENABLE_PROFILING=1\0".into(),
        format!("CORECLR_PROFILER={CLASS}\0"),
        format!("CORECLR_PROFILER_PATH_64={library}\0"),
    ];
    // Code that is not yet optimised keeps each object alive to the end of its method.
    variables.extend(run::settings().gc_stress.then(|| "DOTNET_TieredCompilation=0\0".into()));
    variables
}

/// The first entry of a name counts.
fn with_variables<T>(variables: &[String], run: impl FnOnce() -> T) -> T {
    let original = peek(&raw const environ as usize);
    if variables.is_empty() || original == 0 {
        return run();
    }
    let given = (original..).step_by(size_of::<usize>()).map(peek).take_while(|&entry| entry != 0);
    // Another thread may go on reading them.
    let added = variables.iter().map(|variable| variable.clone().leak().as_ptr() as usize);
    let extended = added.chain(given).chain([0]).collect::<Vec<_>>().leak().as_ptr() as usize;
    // SAFETY: both arrays end in a null pointer, and are never freed.
    unsafe { environ = extended };
    let result = run();
    if peek(&raw const environ as usize) == extended {
        // SAFETY: as above.
        unsafe { environ = original };
    }
    result
}

/// A C function that runs a static method of `System.GC`. The method must have no overload.
pub fn collector_method(name: &core::ffi::CStr) -> Option<usize> {
    let (create, &(host, domain)) = (RUNTIME.get()?.export("coreclr_create_delegate")?, HOST.get()?);
    let [assembly, class, name] = [c"System.Private.CoreLib", c"System.GC", name].map(|text| text.as_ptr() as usize);
    let mut function = 0usize;
    // SAFETY: these are the arguments that the hosting interface documents.
    let status =
        unsafe { call_address(create, [host, domain as usize, assembly, class, name, &raw mut function as usize]) };
    (status as i32 >= 0).then_some(function)
}
