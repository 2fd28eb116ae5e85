//! Applies the rule for own code, which is [`ownership::origin`].

use alloc::{boxed::Box, vec::Vec};

use once_cell::race::OnceBox;
use seamsan_wire::{Bytes, Message, Reply, ownership};

use seamsan_platform::os;
use seamsan_wire::counter;
use seamsan_wire::ownership::Origin;

struct Folder {
    path: Bytes,
    /// Sorted.
    own_files: Vec<Bytes>,
}

/// An interpreter has a few. Past these, a file only misses the extra guards that own code gets.
static FOLDERS: [OnceBox<Folder>; 16] = [const { OnceBox::new() }; _];

/// Whose code a source file holds. Also notes that the `--own` names which cover it were seen.
pub fn origin_of_source(path: &[u8]) -> Origin {
    let path = os::absolute(path);
    ownership::matching_names(&path, super::settings()).for_each(note_named);
    ownership::origin(&path, super::settings(), is_in_project)
}

/// Notes that the `--own` name at an index covers something.
pub fn note_named(index: usize) {
    super::count(counter::OWN_SEEN + index, 1);
}

/// The supervisor is asked once for each `site-packages`.
fn is_in_project(path: &[u8]) -> bool {
    let Some((folder, file)) = ownership::split_at_site_packages(path) else { return false };
    let ask = || match super::ask(&Message::OwnFiles(folder.into())) {
        Some(Reply::Files(files)) => files,
        _ => Vec::new(),
    };
    let mut known =
        FOLDERS.iter().map(|slot| slot.get_or_init(|| Box::new(Folder { path: folder.into(), own_files: ask() })));
    known
        .find(|known| known.path == folder)
        .is_some_and(|known| known.own_files.binary_search_by(|own| own[..].cmp(file)).is_ok())
}
