//! The functions that this library exports in place of the C and C++ libraries' own.

mod cxx;
pub mod environment;
mod exec;
pub mod exit;
mod listings;
mod loader;
mod malloc;
pub mod mappings;
pub mod next;
pub mod once;
mod ranges;
pub mod shims;
pub mod signals;
pub mod test_runner;

pub fn start() {
    cxx::start();
    next::redirect_libc();
}
