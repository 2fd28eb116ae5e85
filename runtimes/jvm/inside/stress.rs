//! `--gc-stress`: collects garbage as a native call starts, which is when a missing fence does its harm.

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use seamsan_heap::{layout::PAGE, sys};

use super::hotspot::JavaThread;
use super::jni::Env;
use super::{collector, trace};
use crate::lock::Lock;
use crate::stacks::depot::{self, Table};
use crate::{supervisor, thread};

/// A call site is this many frames outside the JDK. JNA alone puts four above its caller.
const SITE_FRAMES: usize = 10;
const SITE_DEPTH: usize = 32;
/// Keeps the sites' keys apart from addresses, which share their table.
const SITE_KEY: u64 = 1 << 52;

#[derive(Default)]
struct Stubs {
    by_target: BTreeMap<usize, usize>,
    unused: Range<usize>,
}

static STUBS: Lock<Stubs> = Lock::new(Stubs { by_target: BTreeMap::new(), unused: 0..0 });

/// A function to be bound in place of one of the program's native methods.
pub fn wrap(target: usize) -> Option<usize> {
    let mut stubs = supervisor::settings().gc_stress.then(|| STUBS.lock())??;
    if let Some(&stub) = stubs.by_target.get(&target) {
        return Some(stub);
    }
    let (load_r11, jump) = ([0x49, 0xBB], [0xFF, 0x25, 0, 0, 0, 0]);
    let entry = enter_native as *const () as usize;
    let code = [&load_r11[..], &target.to_ne_bytes(), &jump, &entry.to_ne_bytes()].concat();
    if stubs.unused.len() < code.len() {
        let protection = (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) as usize;
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
        // SAFETY: the kernel chooses the address.
        let Ok(page) = (unsafe { sys::call(libc::SYS_mmap, [0, PAGE, protection, flags, usize::MAX, 0]) }) else {
            supervisor::unwatched("--gc-stress did not collect at some native methods, for want of executable memory");
            return None;
        };
        stubs.unused = page..page + PAGE;
    }
    let stub = stubs.unused.start;
    // SAFETY: these bytes of the page are writable and not yet in use.
    unsafe { core::ptr::copy_nonoverlapping(code.as_ptr(), stub as *mut u8, code.len()) };
    stubs.unused.start += code.len();
    stubs.by_target.insert(target, stub);
    Some(stub)
}

/// Calls [`before_native_call`], then jumps to r11 with the arguments and the stack as they were.
#[unsafe(naked)]
unsafe extern "C" fn enter_native() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 120",
        ".cfi_adjust_cfa_offset 120",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx",
        "mov [rsp + 32], r8; mov [rsp + 40], r9; mov [rsp + 48], r11",
        "movq [rsp + 56], xmm0; movq [rsp + 64], xmm1; movq [rsp + 72], xmm2; movq [rsp + 80], xmm3",
        "movq [rsp + 88], xmm4; movq [rsp + 96], xmm5; movq [rsp + 104], xmm6; movq [rsp + 112], xmm7",
        "call {}",
        "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]",
        "mov r8, [rsp + 32]; mov r9, [rsp + 40]; mov r11, [rsp + 48]",
        "movq xmm0, [rsp + 56]; movq xmm1, [rsp + 64]; movq xmm2, [rsp + 72]; movq xmm3, [rsp + 80]",
        "movq xmm4, [rsp + 88]; movq xmm5, [rsp + 96]; movq xmm6, [rsp + 104]; movq xmm7, [rsp + 112]",
        "add rsp, 120",
        ".cfi_adjust_cfa_offset -120",
        "jmp r11",
        ".cfi_endproc",
        sym before_native_call,
    )
}

/// The native method that `Edit::AnnounceDowncalls` adds. The JVM looks for natives in its agents too.
#[unsafe(no_mangle)]
extern "C" fn Java_jdk_internal_foreign_abi_SharedUtils_seamsanBeforeDowncall(env: Env) {
    before_native_call(env);
}

extern "C" fn before_native_call(env: Env) {
    let Some(java_thread) = JavaThread::current().filter(|thread| thread.is_in_native()) else { return };
    thread::current().in_checker(|| {
        let frames = trace::whole(java_thread, SITE_DEPTH);
        let site: Vec<_> = frames.iter().filter(|frame| !frame.class().is_jdk).take(SITE_FRAMES).collect();
        let calls = depot::value(Table::RuntimeObjects, SITE_KEY | (depot::hash(site) % SITE_KEY));
        if calls.is_some_and(|calls| is_due(calls.fetch_add(1, Relaxed).wrapping_add(1))) {
            collector::collect(env, java_thread);
        }
    });
}

/// At a site's calls number 1, 2, 4, 16, 64 and so on.
fn is_due(call: u32) -> bool {
    call == 2 || call.is_power_of_two() && call.trailing_zeros().is_multiple_of(2)
}
