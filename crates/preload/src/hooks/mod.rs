//! The functions that this library exports in place of the C and C++ libraries' own.

mod checker;
mod children;
pub mod cxx;
pub mod environment;
mod exec;
pub mod exit;
mod launch;
mod leak_sanitizer;
mod listings;
mod loader;
mod locking;
mod malloc;
pub mod mappings;
pub mod next;
pub mod once;
mod ranges;
mod redirect;
pub mod shims;
pub mod signals;
mod system_calls;
pub mod test_runner;
mod unwinders;

pub fn start() {
    cxx::rivals::start();
    redirect::libc_to_hooks();
}
