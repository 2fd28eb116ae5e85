//! Numbers for the frames of a runtime that has their names at hand, and keeps no table of its own.

use alloc::{string::String, vec, vec::Vec};
use core::sync::atomic::Ordering::{Acquire, Release};

use seamsan_process::run;
use seamsan_process::runtimes::Owner;
use seamsan_process::tables::{Kept, Table, hash};
use seamsan_stacks::mix;
use seamsan_wire::ManagedFrame;
use seamsan_wire::ownership::Origin;

static FRAMES: Kept<ManagedFrame> = Kept::new();
static NUMBERS: Table<1024> = Table::new();
/// The lowest bit of a number.
const OWN: u64 = 1;

/// A file whose name starts with `<` or holds a colon is none, as `node:fs` or `<internal:kernel>`.
pub fn number(language: &str, function: &[u8], file: Option<&[u8]>, line: Option<u32>) -> Option<u64> {
    let known = NUMBERS.value(hash((language, function, file, line)))?;
    if known.load(Acquire) == 0 {
        let is_path = |file: &&[u8]| file.starts_with(b"/") || !file.iter().any(|byte| b"<(:".contains(byte));
        let is_own = file.filter(is_path).is_some_and(|file| run::origin_of_source(file) == Origin::Own);
        let (language, function) = (language.into(), String::from_utf8_lossy(function).into_owned());
        let frame = ManagedFrame { language, function, file: file.map(Into::into), line, ..ManagedFrame::default() };
        known.store(FRAMES.add(frame)? << 1 | u32::from(is_own), Release);
    }
    Some(known.load(Acquire).into())
}

pub fn is_own(frame: u64) -> bool {
    frame & OWN != 0
}

pub fn describe(frame: u64) -> Vec<ManagedFrame> {
    FRAMES.get((frame >> 1) as u32).map_or_else(Vec::new, |frame| vec![frame.clone()])
}

/// For `Frames::position_token`, from whatever stands for the frames that `owners` will be given.
pub fn token(frames: impl Iterator<Item = u64>) -> u64 {
    frames.map(|frame| mix(0, frame)).reduce(mix).map_or(0, |hash| hash >> 1 | 1 << 62)
}

/// For `Frames::owners`. The frames start with the position.
pub fn owners(frames: impl Iterator<Item = u64>, limit: usize, add: &mut dyn FnMut(Owner)) {
    let own = frames.enumerate().filter(|&(_, frame)| is_own(frame)).take(limit);
    own.filter(|&(place, _)| place > 0).for_each(|(_, frame)| add(Owner::Line(frame)));
}
