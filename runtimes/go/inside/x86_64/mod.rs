//! What Go's runtime and its calling conventions are like on this processor.

mod callers;
mod stubs;
mod threads;

pub use callers::{Callers, Link};
pub use stubs::*;
pub use threads::{Goroutine, Threads};
