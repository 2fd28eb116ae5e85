//! What the search for a block's holder asks about Python's objects.
//!
//! Other threads go on meanwhile, so every read is one that may fail, and every length is capped.

mod attributes;
mod limits;
mod variables;

use alloc::string::String;

use super::code;
use super::interpreter::Interpreter;

impl Interpreter {
    fn text(&self, string: usize) -> String {
        String::from_utf8_lossy(&code::string(self.layout, string)).into_owned()
    }
}
