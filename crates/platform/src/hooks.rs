//! What a stub runs before a function, or around it.

use crate::arch::HeldCall;

pub struct Hook {
    /// It is given the function that was called, and returns the one to go on with.
    pub enter: fn(&mut HeldCall, usize) -> usize,
    /// With this, the function must take at most [`Hook::STACK_ARGUMENTS`] words on the stack. It is skipped if `enter` has set the call's spare
    /// word to zero, and by an exception or a `longjmp`.
    pub leave: Option<fn(&mut HeldCall)>,
}

impl Hook {
    pub const STACK_ARGUMENTS: usize = 8;
}

pub struct Hooked {
    pub hook: &'static Hook,
    pub function: usize,
    /// What the call's spare word starts as.
    pub address: usize,
}

#[repr(C)]
pub(crate) struct Next {
    function: usize,
    has_leave: usize,
}

pub(crate) extern "C" fn enter(call: &mut HeldCall, hooked: &Hooked) -> Next {
    call.spare = hooked.address;
    let function = (hooked.hook.enter)(call, hooked.function);
    Next { function, has_leave: (hooked.hook.leave.is_some() && call.spare != 0).into() }
}

pub(crate) extern "C" fn leave(call: &mut HeldCall, hooked: &Hooked) {
    if let Some(leave) = hooked.hook.leave {
        leave(call);
    }
}
