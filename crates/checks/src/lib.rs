//! The checks: on each allocation and free, on ranges, on faults, and on the whole heap after a test and at exit.
//!
//! | Module | Where it may run |
//! |---|---|
//! | `allocator`, `ranges`, `incidents`, `signals`, `thread` and what they use | anywhere, as the layers below |
//! | `memory` | inside `malloc`, but not the checker |
//! | `leaks`, `endings` | not while the pool is changed or in the checker, since they stop the other threads |
//! | `test_runs` | in the program's own calls; `hint`, `restart_tests` and `show_errors` anywhere |
#![no_std]

extern crate alloc;

pub mod allocator;
pub mod declared;
pub mod endings;
mod epoch;
pub mod families;
mod filling;
pub mod forks;
pub mod incidents;
pub mod instrumenting;
pub mod leaks;
pub mod life;
pub mod linkage;
pub mod mappings;
pub mod memory;
pub mod mode;
mod probes;
pub mod production;
pub mod ranges;
pub mod runtimes;
pub mod sampling;
pub mod signals;
pub mod test_runs;
pub mod thread;
pub mod variables;
pub mod workers;
mod world;
