//! The callbacks that the program has made. One is compared when it is passed to a function that says how it calls it.

use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use seamsan_process::tables::{self, Kept, Table};
use seamsan_wire::foreign::Signature;

/// There is one for each address, which a later callback may have again.
#[derive(Default)]
pub struct Callback {
    /// The number of its encoded text.
    signature: AtomicU32,
    /// That of the call to which it was last passed.
    pub(super) plan: AtomicU32,
    /// For libffi: the function that runs the program's code, and the stub that stands before it.
    pub(super) handler: AtomicUsize,
    pub(super) stub: AtomicUsize,
}

static CALLBACKS: Kept<Callback> = Kept::new();
static NUMBERS: Table<256> = Table::new();

pub fn add(address: usize, signature: &Signature) -> Option<&'static Callback> {
    let known = NUMBERS.value(address as u64)?;
    if known.load(Acquire) == 0 {
        known.store(CALLBACKS.add(Callback::default())?, Release);
    }
    let callback = CALLBACKS.get(known.load(Acquire))?;
    callback.plan.store(0, Release);
    callback.signature.store(tables::keep_text(&seamsan_wire::encode(signature)).unwrap_or(0), Release);
    Some(callback)
}

pub(super) fn at(address: usize) -> Option<&'static Callback> {
    CALLBACKS.get(NUMBERS.value(address as u64)?.load(Acquire))
}

impl Callback {
    pub(super) fn signature_number(&self) -> u32 {
        self.signature.load(Acquire)
    }

    pub(super) fn signature(&self) -> Option<Signature> {
        seamsan_wire::decode_slice(tables::text(self.signature_number()))
    }
}
