//! Where Julia's own machine code lies. Every pool allocation asks, so these are plain ranges.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::modules::Module;

pub struct Span {
    start: AtomicUsize,
    length: AtomicUsize,
}

impl Span {
    pub const fn empty() -> Self {
        Self { start: AtomicUsize::new(0), length: AtomicUsize::new(0) }
    }

    pub fn set(&self, range: Range<usize>) {
        self.start.store(range.start, Relaxed);
        self.length.store(range.len(), Relaxed);
    }

    pub fn is_empty(&self) -> bool {
        self.length.load(Relaxed) == 0
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start.load(Relaxed)) < self.length.load(Relaxed)
    }
}

pub static RUNTIME: Span = Span::empty();
pub static CODE_GENERATOR: Span = Span::empty();
pub static SYSTEM_IMAGE: Span = Span::empty();
/// The function through which the interpreter makes its calls.
pub static INTERPRETER_CALL: Span = Span::empty();

pub fn module_ready(module: &Module) {
    if module.file_name().starts_with(b"libjulia-internal") {
        RUNTIME.set(module.range.clone());
        INTERPRETER_CALL.set(module.private_symbol("do_call").unwrap_or_default());
    } else if module.file_name().starts_with(b"libjulia-codegen") {
        CODE_GENERATOR.set(module.range.clone());
        super::frames::start(module);
        super::instrumenting::start(module);
        if !seamsan_host::production::is_on()
            && super::CORE.get().is_some_and(|core| core.layout.is_some() && !core.has_started())
        {
            super::declarations::start(module);
        }
    } else if !RUNTIME.is_empty() && SYSTEM_IMAGE.is_empty() && is_image(module) {
        SYSTEM_IMAGE.set(module.range.clone());
    }
}

/// Whether a module is the system image or a package's.
pub fn is_image(module: &Module) -> bool {
    module.export("jl_image_pointers").is_some()
}
