//! Stands in for the three natives of `Unsafe` from which direct buffers and arenas also get their memory.

use seamsan_host::calls::Caller;
use seamsan_host::heap::{Call, DEFAULT_ALIGN, Family, Role, is_ours};
use seamsan_host::stacks::OWN_LINES;
use seamsan_host::{production, with_caller};

use super::classes::Frame;
use super::hotspot::JavaThread;
use super::{ACTIVATION, leaks, trace};

const RELEASER: &str = "Unsafe.freeMemory";
/// The Foreign Function API counts on this without asking for it.
const ARENA_ALIGN: usize = 16;

/// They all mix with `malloc`, on which the JVM builds them: libraries do free in C what Java allocated.
const fn family(allocator: &'static str, description: &'static str, role: Role) -> Family {
    Family::new(allocator, RELEASER, description, role).mixing_with_malloc()
}

static UNSAFE: Family = family("Unsafe.allocateMemory", "a block from Unsafe.allocateMemory", Role::Buffer);
static DIRECT_BUFFER: Family = family("ByteBuffer.allocateDirect", "a direct ByteBuffer", Role::Buffer);
static ARENA: Family = family("Arena.allocate", "a MemorySegment", Role::Buffer);
static JDK_BUFFER: Family = family("Unsafe.allocateMemory", "a buffer of the JDK's", Role::General);

/// The JDK decides when these are freed, and some it keeps for good, as in the global arena.
pub fn is_managed_by_jdk(family: u8) -> bool {
    family != 0 && [&DIRECT_BUFFER, &ARENA, &JDK_BUFFER].iter().any(|managed| managed.number() == family)
}

pub fn replacement(native: &[u8]) -> Option<usize> {
    with_caller!(fn allocate(3) => on_allocate);
    with_caller!(fn reallocate(4) => on_reallocate);
    with_caller!(fn free(3) => on_free);
    let function = match native {
        b"allocateMemory0" => allocate,
        b"reallocateMemory0" => reallocate,
        b"freeMemory0" => free,
        _ => return None,
    };
    [&UNSAFE, &DIRECT_BUFFER, &ARENA, &JDK_BUFFER].into_iter().for_each(Family::register);
    Some(function as *const () as usize)
}

/// By who called `Unsafe`.
fn family_for(frames: &[Frame]) -> &'static Family {
    let is_unsafe = |name: &[u8]| matches!(name, b"jdk/internal/misc/Unsafe");
    match frames.iter().map(|frame| frame.class()).find(|class| !is_unsafe(&class.name)) {
        Some(class) if !class.is_jdk || *class.name == *b"sun/misc/Unsafe" => {
            leaks::expect_handles();
            &UNSAFE
        }
        Some(class) if class.name.starts_with(b"java/nio/DirectByteBuffer") => &DIRECT_BUFFER,
        Some(class) if class.name.starts_with(b"jdk/internal/foreign/") => &ARENA,
        _ => &JDK_BUFFER,
    }
}

fn call_from_java(caller: Caller) -> (Call, usize) {
    leaks::notice_activity();
    let trace = |thread| trace::up_to_own_code(|depth| Some(trace::whole(thread, depth)));
    let frames = JavaThread::current().and_then(trace).unwrap_or_default();
    let family = family_for(&frames);
    let is_programs = !core::ptr::eq(family, &JDK_BUFFER);
    let lines = trace::responsible_lines(&frames).take(if is_programs { OWN_LINES } else { 0 });
    let align = if core::ptr::eq(family, &ARENA) { ARENA_ALIGN } else { DEFAULT_ALIGN };
    (Call::at(family, caller, ACTIVATION.token_of_lines(lines.map(Frame::bits))), align)
}

extern "C" fn on_allocate(_env: usize, _unsafe: usize, size: usize, caller: Caller) -> usize {
    if production::is_on() && production::skips(size) {
        return production::unsampled::allocate(size, ARENA_ALIGN);
    }
    let (call, align) = call_from_java(caller);
    call.allocate(size, align)
}

/// Java deals with a null address and a size of zero itself, here and below.
extern "C" fn on_reallocate(_env: usize, _unsafe: usize, address: usize, size: usize, caller: Caller) -> usize {
    call_from_java(caller).0.reallocate(address, size, "Unsafe.reallocateMemory")
}

extern "C" fn on_free(_env: usize, _unsafe: usize, address: usize, caller: Caller) {
    if production::is_on() && !is_ours(address) {
        return production::unsampled::free(address);
    }
    call_from_java(caller).0.free(address);
}
