//! Which installed files are the project's own. The supervisor is asked once for each `site-packages`.

use alloc::{boxed::Box, vec::Vec};

use once_cell::race::OnceBox;
use seamsan_wire::{Bytes, Message, Reply, ownership};

use crate::supervisor;

struct Folder {
    path: Bytes,
    /// Sorted.
    own_files: Vec<Bytes>,
}

/// An interpreter has a few. Past these, a file only misses the extra guards that own code gets.
static FOLDERS: [OnceBox<Folder>; 16] = [const { OnceBox::new() }; _];

pub fn owns(path: &[u8]) -> bool {
    let Some((folder, file)) = ownership::split_at_site_packages(path) else { return false };
    let ask = || match supervisor::ask(&Message::OwnFiles(folder.into())) {
        Some(Reply::Files(files)) => files,
        _ => Vec::new(),
    };
    let mut known =
        FOLDERS.iter().map(|slot| slot.get_or_init(|| Box::new(Folder { path: folder.into(), own_files: ask() })));
    known
        .find(|known| known.path == folder)
        .is_some_and(|known| known.own_files.binary_search_by(|own| own[..].cmp(file)).is_ok())
}
