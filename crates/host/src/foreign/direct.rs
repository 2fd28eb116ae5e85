//! For an interface that generates its calls. It is given a stub's address in place of the function's.

use alloc::boxed::Box;
use core::sync::atomic::AtomicU32;

use seamsan_platform::arch::HeldCall;
use seamsan_platform::hooks::Hook;
use seamsan_wire::foreign::{Interface, Slot, Test, View};

use super::Call;
use super::plan::Memo;

/// It only passes calls on until it is told their declaration.
pub struct Stub {
    pub address: usize,
    plan: &'static AtomicU32,
}

static BEFORE: Hook = Hook { enter: before, leave: None };

fn before(call: &mut HeldCall, function: usize) -> usize {
    // SAFETY: only `Stub::with_plan` uses this hook.
    let Some(plan) = Memo(unsafe { super::data_of(call) }).get() else { return function };
    plan.look(call.caller(), |slot| match slot {
        Slot::Call => Some(0),
        Slot::Argument { register, .. } => call.register(register?).map(|value| value as u64),
        Slot::Result | Slot::CallbackArgument(_) => None,
    });
    plan.target(function)
}

impl Stub {
    pub fn new(function: usize) -> Option<Self> {
        Self::with_plan(function, AtomicU32::new(0))
    }

    fn with_plan(function: usize, plan: AtomicU32) -> Option<Self> {
        let plan = Box::leak(Box::new(plan));
        Some(Self { address: super::stub_with(&*plan, function, &BEFORE)?, plan })
    }

    pub fn declare(&self, call: Call) {
        Memo(self.plan).get_or_ask(|| call.declaration(View::Direct));
    }

    /// None if the calls can go straight to the function. They are so fast that a stub would slow them several times,
    /// which a mere lead is not worth.
    pub fn if_needed(call: Call) -> Option<Self> {
        let (function, plan) = (call.function, AtomicU32::new(0));
        let knows_callbacks = !matches!(call.interface, Interface::Ccall | Interface::PInvoke);
        let watches = &Memo(&plan).get_or_ask(|| call.declaration(View::Direct))?.watches;
        let is_needed = |test| test != Test::Address && (test != Test::Callback || knows_callbacks);
        watches.iter().any(|watch| is_needed(watch.test)).then(|| Self::with_plan(function, plan))?
    }
}
