//! `--gc-stress`: collects garbage as a native call starts, which is when a missing fence does its harm.

use alloc::{collections::BTreeMap, vec::Vec};

use seamsan_host::os::Lock;
use seamsan_host::{patch, run, stress, thread};

use super::hotspot::JavaThread;
use super::jni::Env;
use super::{arch, collector, trace};

/// A call site is this many frames outside the JDK. JNA alone puts four above its caller.
const SITE_FRAMES: usize = 10;
const SITE_DEPTH: usize = 32;

/// For each native method, its stub.
static STUBS: Lock<BTreeMap<usize, usize>> = Lock::new(BTreeMap::new());

/// A function to be bound in place of one of the program's native methods.
pub fn wrap(target: usize) -> Option<usize> {
    let mut stubs = run::settings().gc_stress.then(|| STUBS.lock())??;
    let Some(stub) = stubs.get(&target).copied().or_else(|| patch::add_code(&arch::stub_for(target))) else {
        run::unwatched("--gc-stress did not collect at some native methods, for want of executable memory");
        return None;
    };
    stubs.insert(target, stub);
    Some(stub)
}

/// The native method that `Edit::AnnounceDowncalls` adds. The JVM looks for natives in its agents too.
#[unsafe(no_mangle)]
extern "C" fn Java_jdk_internal_foreign_abi_SharedUtils_seamsanBeforeDowncall(env: Env) {
    before_native_call(env);
}

pub extern "C" fn before_native_call(env: Env) {
    let Some(java_thread) = JavaThread::current().filter(|thread| thread.is_in_native()) else { return };
    thread::in_checker(|| {
        let frames = trace::whole(java_thread, SITE_DEPTH);
        let site: Vec<_> = frames.iter().filter(|frame| !frame.class().is_jdk).take(SITE_FRAMES).collect();
        if stress::is_due(site) {
            collector::collect(env, java_thread);
        }
    });
}
