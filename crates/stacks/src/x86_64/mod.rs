//! Frames as x86-64 has them: a call pushes its return address, and rbp may point to the caller's.

mod rows;
mod rule;

pub use rows::step_of;
pub use rule::{Code, Rule, Step, frames, return_addresses};
