//! Changes class files as the JVM loads them.
//!
//! The crates that write class files decode and encode all of one, and alter some on the way, such as a string with
//! a lone surrogate. Here every byte that is not edited is copied.

mod class_file;
mod code;
mod dead_locals;
mod foreign_edits;
#[cfg(test)]
mod fuzzing;
mod instruction;
mod jdk_edits;
mod junit_edits;
mod stack_map;

use super::request::Edit;
use class_file::ClassFile;

/// The new class file, which is empty if there was nothing to change. None if the class could not be changed.
pub fn rewrite(edit: Edit, original: &[u8]) -> Option<Vec<u8>> {
    let mut class = ClassFile::parse(original)?;
    match edit {
        Edit::ClearDeadLocals => dead_locals::clear_in(&mut class),
        Edit::ExactUnsafeSizes => jdk_edits::exact_unsafe_sizes(&mut class)?,
        Edit::ExactArenaSizes => jdk_edits::exact_arena_sizes(&mut class)?,
        Edit::ExactStringReads => jdk_edits::exact_string_reads(&mut class)?,
        Edit::AnnounceDowncalls => jdk_edits::announce_downcalls(&mut class)?,
        Edit::AnnounceJnaCalls => foreign_edits::announce_jna_calls(&mut class)?,
        Edit::AnnounceLinking => foreign_edits::announce_linking(&mut class)?,
        _ if junit_edits::is_done(&class) => {}
        Edit::FollowJunitNodes => junit_edits::follow_nodes(&mut class)?,
        Edit::FollowJunitNotifier => junit_edits::follow_notifier(&mut class)?,
        Edit::FollowJunitRunner => junit_edits::follow_old_runner(&mut class)?,
    }
    let changed = class.to_bytes();
    Some(if changed == original { Vec::new() } else { changed })
}
