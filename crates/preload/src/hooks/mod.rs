//! The functions that this library exports in place of the C and C++ libraries' own.

mod cancellation;
mod children;
mod cxx;
mod exec;
pub mod exit;
mod exporting;
mod formatting;
mod launch;
mod leak_sanitizer;
mod loader;
mod locking;
mod malloc;
mod mappings;
mod old_signals;
mod once;
mod ranges;
mod redirect;
mod searches;
mod signals;
pub mod start;
mod stepping_aside;
mod system_calls;
mod test_runner;
mod threads;
mod unwinders;
mod variables;

/// The fork handlers are registered first, and so run before the program's. The exit handlers run after all of its own.
fn start() {
    cxx::rivals::start();
    if seamsan_checks::production::is_on() {
        stepping_aside::start();
    }
    redirect::libc_to_hooks();
    children::watch_forks();
    exit::watch_exits();
}
