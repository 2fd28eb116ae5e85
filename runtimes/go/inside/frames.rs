//! A goroutine's frames. The number of each is its return address.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::memory::Live;
use seamsan_host::run::{self, Origin};
use seamsan_host::stacks::{Anchor, Cursor, ManagedStack};
use seamsan_host::tables::Table;
use seamsan_host::{ManagedFrame, os, thread};

use super::arch::{Callers, Link};
use super::names;
use super::program::{self, Program};
use super::table::Line;

/// How far a site looks for own lines. Each allocation reads so many frames, and `database/sql` alone takes fifteen.
const SITE_FRAMES: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    Cgo = 1,
    Library,
    User,
}

#[inline(always)]
fn callers_in_call() -> Option<(&'static Program, Callers<'static, Live>)> {
    let (program, goroutine) = program::calling()?;
    Some((program, Callers::new(Live, goroutine.frame, goroutine.stack, &program.callback)))
}

pub fn walk(from: Cursor, stack: &mut ManagedStack) {
    let interrupted = || {
        let program = program::at(from.pc - 1)?;
        stack.push(from.pc as u64);
        let has_frame = program.table.frame_size_at(from.pc - 1) != Some(0);
        Some((program, Callers::interrupted(Live, from, has_frame, program.threads.stack(), &program.callback)))
    };
    let Some((program, callers)) = callers_in_call().or_else(interrupted) else { return };
    for link in callers {
        match link {
            Link::Call(frame) if !stack.push(frame as u64) => break,
            Link::Call(_) => {}
            Link::Callback(caller) => {
                stack.end_group(Anchor::Function(program.text.clone()));
                stack.resumptions.push(caller);
            }
        }
    }
    stack.end_group(Anchor::Function(program.text.clone()));
}

/// The innermost frames of the goroutine that has called C.
#[inline(always)]
pub fn of_call() -> impl Iterator<Item = usize> {
    let links = callers_in_call().into_iter().flat_map(|(_, callers)| callers.take(SITE_FRAMES));
    links.filter_map(|link| if let Link::Call(frame) = link { Some(frame) } else { None })
}

/// The same from the first frame that somebody has written.
pub fn of_site() -> impl Iterator<Item = u64> {
    of_call().skip_while(|&frame| author(frame) == Author::Cgo).map(|frame| frame as u64)
}

pub fn is_own(frame: usize) -> bool {
    author(frame) == Author::User
}

fn author(frame: usize) -> Author {
    static AUTHORS: Table<256> = Table::new();
    let Some(known) = AUTHORS.value(frame as u64) else { return Author::Library };
    if known.load(Relaxed) == 0 {
        known.store(thread::in_checker(|| author_of(&describe(frame))) as u32, Relaxed);
    }
    [Author::Cgo, Author::User].into_iter().find(|&it| it as u32 == known.load(Relaxed)).unwrap_or(Author::Library)
}

fn author_of(frames: &[ManagedFrame]) -> Author {
    let is_own = |file: &Vec<u8>| file.starts_with(b"/") && run::origin_of_source(file) == Origin::Own;
    let written = || frames.iter().filter(|frame| !names::is_glue(&frame.function));
    match written().next() {
        None => Author::Cgo,
        Some(_) if written().any(|frame| frame.file.as_ref().is_some_and(is_own)) => Author::User,
        Some(_) => Author::Library,
    }
}

pub fn describe(frame: usize) -> Vec<ManagedFrame> {
    let Some(program) = program::at(frame - 1) else { return Vec::new() };
    let lines = program.table.lines_at(frame - 1);
    let count = lines.len();
    let frame = |(index, Line { function, file, number }): (usize, Line)| ManagedFrame {
        language: "go".into(),
        function,
        file: file.map(|file| untrimmed(program, &file).unwrap_or(file)),
        line: number,
        inlined: index + 1 < count,
        own: false,
    };
    lines.into_iter().enumerate().map(frame).collect()
}

/// `-trimpath` puts the module's name in the place of its folder, which may be the one that the run started in.
fn untrimmed(program: &Program, file: &[u8]) -> Option<Vec<u8>> {
    let rest = file.strip_prefix(program.build.main_module()?.as_bytes()).filter(|rest| rest.starts_with(b"/"))?;
    Some([&run::settings().directory, rest].concat()).filter(|path| os::is_plain_file(path))
}
