//! Collections on the way into a `ccall`, which expose `ccall(f, pointer(g()))` though nothing allocates in between.
//! When Julia looks up the function that a `ccall` names, it gets a stub that may collect and then jumps on.

use core::arch::x86_64::__cpuid;
use core::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Acquire},
};

use seamsan_heap::memory::read_array;

use super::code::{CODE_GENERATOR, RUNTIME, Span};
use super::sites::{self, Site};
use super::stress::{self, Author};
use super::{Julia, patching};
use crate::hooks::next::next;
use crate::hooks::shims::holding;
use crate::modules::{self, Module};
use crate::runtime::Runtime;
use crate::stacks::Caller;
use crate::{os, supervisor, thread};

const STUBS: usize = 4096;
const STUB_SIZE: usize = 16;

static TARGETS: [AtomicUsize; STUBS] = [const { AtomicUsize::new(0) }; _];
/// Julia's wrapper of `dlsym`.
static LOOK_UP: Span = Span::empty();
/// Its callers that bind a `ccall` when it first runs. The code generator binds the others.
static BINDERS: [Span; 2] = [const { Span::empty() }; _];

pub fn start(module: &Module) {
    const HAS_XSAVE: u32 = 1 << 27;
    #[allow(unused_unsafe)]
    // SAFETY: every x86-64 processor has this leaf.
    let can_save_vectors = unsafe { __cpuid(1) }.ecx & HAS_XSAVE != 0;
    match patching::function(module, "ijl_dlsym").filter(|_| can_save_vectors) {
        Some(function) => LOOK_UP.set(function),
        None => supervisor::unwatched("--gc-stress forced no collections at Julia's ccalls"),
    }
    for (binder, name) in BINDERS.iter().zip(["ijl_load_and_lookup", "ijl_lazy_load_and_lookup"]) {
        binder.set(patching::function(module, name).unwrap_or_default());
    }
}

pub fn replacement_for_dlsym() -> Option<usize> {
    (!LOOK_UP.is_empty()).then_some(route_lookup as *const () as usize)
}

// `Libdl.dlsym` keeps its true result, which a program may compare or give to `dladdr`.
holding!(fn route_lookup => |call| {
    let mut callers = sites::return_addresses(call.caller());
    let binds = |address| CODE_GENERATOR.contains(address) || BINDERS.iter().any(|binder| binder.contains(address));
    let is_for_ccall = callers.next().is_some_and(|address| LOOK_UP.contains(address)) && callers.next().is_some_and(binds);
    if is_for_ccall { look_up_stub as *const () as usize } else { next!(dlsym).address() }
});

extern "C" fn look_up_stub(handle: usize, name: usize) -> usize {
    // SAFETY: Julia's own call is passed on. It names a library, so the result does not depend on the caller.
    let address = unsafe { next!(dlsym).call([handle, name]) };
    let is_wanted = || address != 0 && is_foreign_function(address, &os::string_at(name));
    thread::current().in_checker(|| is_wanted().then(|| stub_for(address)).flatten()).unwrap_or(address)
}

/// Some of the runtime's functions must not be preceded by a collection, and `cglobal` looks up data as well.
fn is_foreign_function(address: usize, name: &[u8]) -> bool {
    const FUNCTION: u8 = 2;
    const INDIRECT_FUNCTION: u8 = 10;
    let module = modules::at(address).filter(|module| !Julia.is_machinery(module) && !RUNTIME.contains(address));
    let symbol = module.and_then(|module| module.link_map().symbol(name));
    symbol.is_some_and(|symbol| matches!(read_array::<1>(symbol.entry + 4)[0] & 15, FUNCTION | INDIRECT_FUNCTION))
}

fn stub_for(function: usize) -> Option<usize> {
    let claim = |target: &AtomicUsize| target.compare_exchange(0, function, AcqRel, Acquire).err();
    let index = TARGETS.iter().position(|target| claim(target).is_none_or(|taken| taken == function));
    if index.is_none() {
        supervisor::unwatched("--gc-stress forced collections at only the first few thousand of Julia's C functions");
    }
    Some(stubs as *const () as usize + index? * STUB_SIZE)
}

#[repr(C)]
struct Decision {
    function: usize,
    /// Zero for none.
    collection: usize,
}

extern "C" fn decide(stub: usize, caller: Caller) -> Decision {
    // Base and the standard library rely here and there on a short call not collecting. And C code may be the caller,
    // if it was handed the stub.
    let site = Author::at(caller.cursor().pc).is_program().then(|| Site::of(caller)).flatten();
    let collection = site.and_then(|site| stress::collection_due(site.visit(), caller));
    Decision {
        function: TARGETS[(stub - stubs as *const () as usize) / STUB_SIZE].load(Acquire),
        collection: collection.map_or(0, |collection| collection as usize),
    }
}

/// Each stub passes an address within itself in r11.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        ".rept {count}",
        "2: lea r11, [rip]",
        ".byte 0xE9",
        ".long {through} - . - 4",
        ".skip {size} - (. - 2b), 0xCC",
        ".endr",
        ".cfi_endproc",
        count = const STUBS,
        size = const STUB_SIZE,
        through = sym collect_then_call,
    )
}

/// Keeps every register that may hold an argument, and leaves the stack as the caller made it.
#[unsafe(naked)]
unsafe extern "C" fn collect_then_call() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax; push r11",
        "sub rsp, {area}",
        "and rsp, -64",
        // The area's header must start as zeros.
        "lea rdi, [rsp + 512]; mov ecx, 8; xor eax, eax; rep stosq",
        "mov eax, {vectors}; xor edx, edx; xsave [rsp]",
        "mov rdi, r11; lea rsi, [rbp + 8]; mov rdx, [rbp]",
        "call {decide}",
        "mov [rbp - 64], rax",
        "mov edi, edx",
        "test edi, edi",
        "jz 2f",
        "call [rip + {collect}]",
        "2: mov eax, {vectors}; xor edx, edx; xrstor [rsp]",
        "lea rsp, [rbp - 64]",
        "pop r11; pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi; pop rbp",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "jmp r11",
        ".cfi_endproc",
        // The XMM registers, and the upper parts of YMM and ZMM.
        vectors = const 0b100_0110,
        area = const 2688,
        decide = sym decide,
        collect = sym stress::COLLECT,
    )
}
