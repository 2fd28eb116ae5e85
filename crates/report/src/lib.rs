//! What a run found, and every form in which it is written.
#![forbid(unsafe_code)]

mod fingerprint;
mod merge;
mod model;
mod source;
mod stack;
pub mod text;
mod wording;

pub use model::*;
