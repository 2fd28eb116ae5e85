//! What a run found, and every form in which it is written.
#![forbid(unsafe_code)]

mod baseline;
mod fingerprint;
mod html;
mod issue;
mod json;
mod memory;
mod merge;
mod model;
mod pointers;
mod pprof;
mod sarif;
mod source;
mod stack;
mod suppress;
pub mod text;
mod valgrind_log;
mod valgrind_xml;
mod wording;

pub use baseline::Baseline;
pub use html::html;
pub use issue::issue;
pub use json::{JsonError, LoadError, json_schema};
pub use memory::{Growth, HeldSite, Occasion, Profile};
pub use merge::Index;
pub use model::*;
pub use pprof::pprof;
pub use sarif::sarif;
pub use source::Sources;
pub use stack::{file_name, is_string_routine, own_line, public_name};
pub use suppress::{Rule, SuppressionError, Suppressions, rule_for};
pub use valgrind_log::valgrind_log;
pub use valgrind_xml::valgrind_xml;
pub use wording::{counted, grouped, outline_name, shorten, size};
