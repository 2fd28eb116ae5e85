//! What a run found, and every form in which it is written.
#![forbid(unsafe_code)]

mod model;

pub use model::*;
