//! Checks foreign calls against the functions that they call. A runtime's adapter describes a call, and the supervisor
//! compares. Nothing here may be called inside `malloc` or in a signal handler.
//!
//! | The interface | Its adapter uses |
//! |---|---|
//! | calls through libffi | [`libffi::follow`], and [`objects::expect`] if it can tell what its pointers point to |
//! | generates its calls | [`direct::Stub`] |

pub mod callbacks;
pub mod direct;
pub mod libffi;
pub mod objects;
mod plan;

use alloc::{boxed::Box, vec::Vec};

use seamsan_platform::hooks::{Hook, Hooked};

use seamsan_process::modules;
pub use seamsan_wire::foreign::*;

/// A call, as an adapter describes it.
pub struct Call {
    pub interface: Interface,
    pub function: usize,
    pub signature: Signature,
    pub arguments: Vec<Argument>,
}

impl Call {
    /// None for generated code, which has no definition.
    fn declaration(self, view: View) -> Option<Declaration> {
        let Self { interface, function, signature, arguments } = self;
        let module = modules::at(function)?;
        seamsan_checks::signals::cut_pointers::note_foreign_calls_into(module);
        Some(Declaration {
            interface,
            module: module.id,
            offset: (function - module.bias) as u64,
            view,
            signature,
            arguments,
        })
    }
}

/// Code that runs a function under a hook, which finds `data` with [`data_of`].
fn stub_with<T>(data: &'static T, function: usize, hook: &'static Hook) -> Option<usize> {
    let address = core::ptr::from_ref(data) as usize;
    crate::patch::add_code(&Box::leak(Box::new(Hooked { hook, function, address })).stub())
}

/// # Safety
/// The call must have come through a stub that [`stub_with`] made for a `T`.
unsafe fn data_of<T>(call: &crate::calls::HeldCall) -> &'static T {
    // SAFETY: as the caller promised.
    unsafe { &*(call.spare as *const T) }
}
