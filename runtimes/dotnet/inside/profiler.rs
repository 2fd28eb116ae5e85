//! `ICorProfilerCallback`, through which the runtime tells its profiler what it loads and compiles.

use seamsan_host::thread;

use super::info::{self, guid};
use super::{assemblies, leaks, methods};

const OK: i32 = 0;
const NO_INTERFACE: i32 = 0x8000_4002u32 as i32;

/// `COR_PRF_MONITOR_MODULE_LOADS`, `JIT_COMPILATION` and `CACHE_SEARCHES`.
const EVENTS: usize = 0x4 | 0x20 | 0x2_0000;
/// `COR_PRF_HIGH_BASIC_GC`, without which the heap's bounds are not kept. It leaves the concurrent collector on.
const FURTHER_EVENTS: usize = 0x10;

/// `ICorProfilerCallback2` to `8`, each of which extends the one before.
const VERSIONS: [[u8; 16]; 7] = [
    guid(0x8A8CC829_CCF2_49FE_BBAE_0F022228071A),
    guid(0x4FD2ED52_7731_4B8D_9469_03D2CC3086C5),
    guid(0x7B63B2E3_107D_4D48_B2F6_F61E229470D2),
    guid(0x8DFBA405_8C9F_45F8_BFFA_83B14CEF78B5),
    guid(0xFC13DF4B_4448_4F4F_950C_BA8D19D00C36),
    guid(0xF76A2DBA_1D52_4539_866C_2AA518F9EFC3),
    guid(0x5BED9B15_C079_4D47_BFE2_215A140C07E0),
];

/// A COM object that has no state and is never freed.
#[repr(C)]
struct Object(&'static [*const (); 94]);

// SAFETY: the pointers are to functions.
unsafe impl Sync for Object {}

/// A table with these methods at these places.
const fn table<const N: usize>(methods: [(usize, *const ()); N]) -> [*const (); 94] {
    extern "C" fn ignore() -> i32 {
        OK
    }
    let (mut table, mut index) = ([ignore as *const (); _], 0);
    while index < N {
        table[methods[index].0] = methods[index].1;
        index += 1;
    }
    table
}

static FACTORY: Object = Object(&table([(0, query_interface as *const ()), (3, create_instance as *const ())]));

static PROFILER: Object = Object(&table([
    (0, query_interface as *const ()),
    (3, initialize as *const ()),
    (4, shutdown as *const ()),
    (14, module_load_finished as *const ()),
    (24, jit_compilation_finished as *const ()),
    (25, jit_cached_function_search_started as *const ()),
    (26, jit_cached_function_search_finished as *const ()),
    (28, jit_inlining as *const ()),
    (93, dynamic_method_jit_compilation_finished as *const ()),
]));

pub extern "C" fn get_class_object(_class: usize, _interface: usize, result: &mut usize) -> i32 {
    *result = &raw const FACTORY as usize;
    OK
}

extern "C" fn create_instance(_: usize, _outer: usize, interface: &[u8; 16], result: &mut usize) -> i32 {
    query_interface(&raw const PROFILER as usize, interface, result)
}

extern "C" fn query_interface(this: usize, interface: &[u8; 16], result: &mut usize) -> i32 {
    *result = if this == &raw const FACTORY as usize || VERSIONS.contains(interface) { this } else { 0 };
    if *result == 0 { NO_INTERFACE } else { OK }
}

extern "C" fn initialize(_: usize, object: usize) -> i32 {
    // SAFETY: the runtime has given it.
    unsafe { info::start(object, EVENTS, FURTHER_EVENTS) }.map_or(NO_INTERFACE, |()| OK)
}

extern "C" fn shutdown(_: usize) -> i32 {
    leaks::before_shutdown();
    OK
}

fn answer(work: impl FnOnce(info::Info)) -> i32 {
    thread::in_checker(|| info::get().map(work));
    OK
}

extern "C" fn module_load_finished(_: usize, module: usize, status: i32) -> i32 {
    answer(|info| _ = (status >= 0).then(|| assemblies::add(info, module)))
}

extern "C" fn jit_compilation_finished(_: usize, function: usize, status: i32) -> i32 {
    answer(|info| _ = (status >= 0).then(|| methods::add(info, function)))
}

extern "C" fn dynamic_method_jit_compilation_finished(_: usize, function: usize, status: i32) -> i32 {
    answer(|info| _ = (status >= 0).then(|| methods::add_stub(info, function)))
}

/// Own code that was compiled ahead of time is compiled again, so that the rule for inlining holds in it.
extern "C" fn jit_cached_function_search_started(_: usize, function: usize, may_use: &mut i32) -> i32 {
    answer(|info| *may_use = assemblies::of(info, function).is_none_or(|(assembly, _)| !assembly.is_own).into())
}

extern "C" fn jit_cached_function_search_finished(_: usize, function: usize, result: i32) -> i32 {
    const FOUND: i32 = 0;
    answer(|info| _ = (result == FOUND).then(|| methods::add_soon(info, function)))
}

/// The runtime does not tell a profiler where it has inlined a method, so the line of a native call would be lost.
extern "C" fn jit_inlining(_: usize, _caller: usize, callee: usize, may_inline: &mut i32) -> i32 {
    answer(|info| *may_inline = assemblies::of(info, callee).is_none_or(|(it, token)| !it.needs_frame(token)).into())
}
