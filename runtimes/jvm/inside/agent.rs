//! The agent's start, and the events by which it follows the JVM.

use seamsan_host::{modules, os, production, run, thread};

use super::jni::{Env, Object, Vm};
use super::jvmti::{Capability, Event, Jvmti, MethodId};
use super::launch::{self, without_java_frames};
use super::{
    borrowed, classes, gradle, hotspot, jdk, leaks, netty, off_heap, raising, rewriting, stress, trace, waiting,
};

const OLDEST_VERSION: u32 = 17;
const NEWEST_VERSION: u32 = 25;

/// Never fails, since that would stop the JVM.
#[unsafe(no_mangle)]
extern "C" fn Agent_OnLoad_seamsan(vm: Vm) -> i32 {
    match Jvmti::connect(vm).filter(|jvmti| (OLDEST_VERSION..=NEWEST_VERSION).contains(&jvmti.java_version())) {
        Some(jvmti) => subscribe(jvmti).unwrap_or_else(|| without_java_frames("it refused what the agent needs")),
        None => without_java_frames(&alloc::format!("it is not Java {OLDEST_VERSION} to {NEWEST_VERSION}")),
    }
    0
}

fn subscribe(jvmti: Jvmti) -> Option<()> {
    jvmti.add_capabilities(&[
        Capability::TagObjects,
        Capability::SourceFileName,
        Capability::LineNumbers,
        Capability::SourceDebugExtension,
        Capability::CompiledMethodLoadEvents,
        Capability::NativeMethodBindEvents,
        Capability::RetransformClasses,
        // Or `Unsafe`'s natives are bound before they can be named.
        Capability::EarlyVmStart,
    ])?;
    // SAFETY: each function takes the first arguments of its event.
    unsafe {
        jvmti.set_callbacks(&[
            (Event::VmInit, on_init as _),
            (Event::VmDeath, on_death as _),
            (Event::ThreadStart, on_thread_start as _),
            (Event::ThreadEnd, on_thread_end as _),
            (Event::ClassFileLoad, rewriting::on_class_file as _),
            (Event::ClassLoad, on_class_loaded as _),
            (Event::ClassPrepare, on_class_prepared as _),
            (Event::NativeMethodBind, on_bind as _),
            (Event::CompiledMethodLoad, ignore as _),
        ])?;
    }
    for event in [Event::VmInit, Event::VmDeath, Event::ThreadStart, Event::ThreadEnd, Event::NativeMethodBind] {
        jvmti.set_enabled(event, true);
    }
    Some(())
}

extern "C" fn ignore() {}

extern "C" fn on_init(_: usize, env: Env, thread: Object) {
    let jvmti = Jvmti::get();
    on_thread_start(0, env);
    let java_thread = env.field(c"java/lang/Thread", c"eetop", c"J").map(|field| env.long_field(thread, field));
    let learn = |(module, java_thread)| hotspot::learn_layout(module, env, java_thread);
    if launch::jvm_module().zip(java_thread).and_then(learn).is_none() {
        return without_java_frames("its threads are not laid out as expected");
    }
    classes::learn_locations(env);
    // Stacks can be walked only while class loads are reported. While compilations are, the compilers keep the line
    // of every instruction, and not only of safepoints.
    for event in [Event::ClassLoad, Event::ClassPrepare, Event::CompiledMethodLoad] {
        jvmti.set_enabled(event, true);
    }
    env.with_locals(16, || {
        let loaded = jvmti.loaded_classes();
        env.expect_locals(loaded.len() + 16);
        for class in loaded {
            on_class_prepared(0, env, thread, class);
        }
    });
    if production::is_on() {
        return;
    }
    rewriting::start(env);
    if borrowed::replace_jni_functions(env).is_none() {
        run::unwatched("JNI's rules, and the strings and arrays that it lends, went unchecked");
    }
}

extern "C" fn on_death(_: usize, env: Env) {
    gradle::on_end();
    if production::is_worth_a_leak_scan() {
        leaks::walk_at_end(env);
    }
    hotspot::end();
    waiting::end_helper();
    trace::wait_for_calls_into_jvm();
}

extern "C" fn on_thread_start(_: usize, env: Env) {
    hotspot::remember_env(Some(env));
    Jvmti::get().set_tid(os::tid());
}

extern "C" fn on_thread_end() {
    hotspot::remember_env(None);
}

extern "C" fn on_class_loaded(_: usize, _: Env, _: Object, class: Object) {
    rewriting::notice_loading(class);
}

extern "C" fn on_class_prepared(_: usize, env: Env, _: Object, object: Object) {
    let class = thread::in_checker(|| env.with_locals(8, || classes::record(env, object)));
    if let Some(class) = class.filter(|_| !production::is_on()) {
        netty::notice_class(env, object, class);
        rewriting::notice_class(class);
        gradle::notice_class(class);
    }
}

extern "C" fn on_bind(_: usize, _: usize, _: Object, method: MethodId, function: usize, bound: &mut usize) {
    let replacement = match modules::at(function).is_some_and(jdk::owns) {
        true => replace_jdk_native(method, function),
        false if modules::is_seamsan(function) => None,
        false => {
            expect_native_code();
            let function = raising::wrap(method, *bound).unwrap_or(*bound);
            stress::wrap(function).or(Some(function))
        }
    };
    *bound = replacement.unwrap_or(*bound);
}

fn expect_native_code() {
    leaks::expect_handles();
    waiting::start_helper();
}

fn replace_jdk_native(method: MethodId, function: usize) -> Option<usize> {
    let jvmti = Jvmti::get();
    match (&*jvmti.class_signature(jvmti.declaring_class(method)?)?, &*jvmti.method_name(method)?) {
        (b"Ljdk/internal/misc/Unsafe;", name) => off_heap::replacement(name),
        (b"Ljdk/internal/misc/VM;", b"getRuntimeArguments")
        | (b"Lsun/management/VMManagementImpl;", b"getVmArguments0") => Some(launch::hide_agent_from(function)),
        (b"Ljava/lang/VirtualThread;", _) => {
            leaks::expect_virtual_threads();
            None
        }
        (b"Ljdk/internal/foreign/abi/NativeEntryPoint;", _) => {
            expect_native_code();
            None
        }
        _ => None,
    }
}
