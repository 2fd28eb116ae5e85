//! Every form of C++ `new` and `delete`.
//!
//! When memory runs out, the call goes on to the C++ library's own operator, which runs the new-handler and throws.
//! It does so with no Rust frame on the stack.

pub mod rivals;

use core::sync::atomic::Ordering::Relaxed;

use seamsan_checks::allocator::Call;
use seamsan_checks::families::{ALIGNED_NEW, ALIGNED_NEW_ARRAY, Family, NEW, NEW_ARRAY};
use seamsan_checks::mode::DEFAULT_ALIGN;
use seamsan_platform::arch::{Caller, Outcome};
use seamsan_platform::loader::next;
use seamsan_platform::{os, returning_or_jumping};

use super::start;
use rivals::REPLACED;

/// Not cached, since the C++ library may be loaded and unloaded with a plug-in.
#[cold]
fn pass_on(name: &str, is_nothrow: bool) -> Outcome {
    match next::find(name) {
        Some(jump) => Outcome { result: 0, jump },
        None if is_nothrow => Outcome { result: 0, jump: 0 },
        None => {
            os::write_error(b"seamsan: operator new failed, and no C++ library is loaded to throw bad_alloc\n");
            // SAFETY: `abort` is always safe to call.
            unsafe { libc::abort() }
        }
    }
}

#[inline(always)]
fn allocate(family: &'static Family, size: usize, align: usize, caller: Caller) -> Done {
    Done::Allocated(Call::on(start::thread(), family, caller).allocate(size, align))
}

#[inline(always)]
fn free(family: &'static Family, address: usize, caller: Caller) -> Done {
    if address != 0 {
        Call::on(start::thread(), family, caller).free(address);
    }
    Done::Freed
}

#[inline(always)]
fn free_sized(family: &'static Family, address: usize, size: usize, caller: Caller) -> Done {
    if address != 0 {
        Call::on(start::thread(), family, caller).free_sized(address, size);
    }
    Done::Freed
}

/// The next definition while the operators are replaced. A program that holds the whole C++ library has none.
macro_rules! replacement {
    ($name:ident) => {{
        static NEXT: once_cell::race::OnceNonZeroUsize = once_cell::race::OnceNonZeroUsize::new();
        let find = || next::find(stringify!($name)).and_then(core::num::NonZeroUsize::new).ok_or(());
        REPLACED.load(Relaxed).then(|| NEXT.get_or_try_init(find).ok()).flatten()
    }};
}

macro_rules! operators {
    ($($name:ident: |$first:ident, $second:pat_param, $caller:ident| $body:expr;)*) => {
        pub const OPERATORS: &[&str] = &[$(stringify!($name)),*];
        $(returning_or_jumping!(#[unsafe(no_mangle)] fn $name => |$first, $second, $caller| match replacement!($name) {
            Some(next) => Outcome { result: 0, jump: next.get() },
            None => $body.outcome(stringify!($name)),
        });)*
    };
}

enum Done {
    Allocated(usize),
    Freed,
}

impl Done {
    #[inline(always)]
    fn outcome(self, name: &str) -> Outcome {
        match self {
            Done::Allocated(0) => pass_on(name, name.ends_with("nothrow_t")),
            Done::Allocated(result) => Outcome { result, jump: 0 },
            Done::Freed => Outcome { result: 0, jump: 0 },
        }
    }
}

operators! {
    _Znwm: |size, _, caller| allocate(&NEW, size, DEFAULT_ALIGN, caller);
    _Znam: |size, _, caller| allocate(&NEW_ARRAY, size, DEFAULT_ALIGN, caller);
    _ZnwmRKSt9nothrow_t: |size, _, caller| allocate(&NEW, size, DEFAULT_ALIGN, caller);
    _ZnamRKSt9nothrow_t: |size, _, caller| allocate(&NEW_ARRAY, size, DEFAULT_ALIGN, caller);
    _ZnwmSt11align_val_t: |size, align, caller| allocate(&ALIGNED_NEW, size, align, caller);
    _ZnamSt11align_val_t: |size, align, caller| allocate(&ALIGNED_NEW_ARRAY, size, align, caller);
    _ZnwmSt11align_val_tRKSt9nothrow_t: |size, align, caller| allocate(&ALIGNED_NEW, size, align, caller);
    _ZnamSt11align_val_tRKSt9nothrow_t: |size, align, caller| allocate(&ALIGNED_NEW_ARRAY, size, align, caller);
    _ZdlPv: |address, _, caller| free(&NEW, address, caller);
    _ZdaPv: |address, _, caller| free(&NEW_ARRAY, address, caller);
    _ZdlPvm: |address, size, caller| free_sized(&NEW, address, size, caller);
    _ZdaPvm: |address, size, caller| free_sized(&NEW_ARRAY, address, size, caller);
    _ZdlPvRKSt9nothrow_t: |address, _, caller| free(&NEW, address, caller);
    _ZdaPvRKSt9nothrow_t: |address, _, caller| free(&NEW_ARRAY, address, caller);
    _ZdlPvSt11align_val_t: |address, _, caller| free(&ALIGNED_NEW, address, caller);
    _ZdaPvSt11align_val_t: |address, _, caller| free(&ALIGNED_NEW_ARRAY, address, caller);
    _ZdlPvmSt11align_val_t: |address, size, caller| free_sized(&ALIGNED_NEW, address, size, caller);
    _ZdaPvmSt11align_val_t: |address, size, caller| free_sized(&ALIGNED_NEW_ARRAY, address, size, caller);
    _ZdlPvSt11align_val_tRKSt9nothrow_t: |address, _, caller| free(&ALIGNED_NEW, address, caller);
    _ZdaPvSt11align_val_tRKSt9nothrow_t: |address, _, caller| free(&ALIGNED_NEW_ARRAY, address, caller);
}
