//! Frames as AArch64 has them: a function saves x30 where it likes, and a leaf not at all.
//!
//! GCC saves it near the bottom of the frame and Clang near the top, so a step's `saved` counts from either. Its bits are
//! the words from there, whether that is the step's base, and how many words lower the frame pointer is saved, if it is.
//! Zero means that x30 still holds the return address.

use gimli::{AArch64, CfaRule, EhFrame, RegisterRule};
use seamsan_platform::arch::Cursor;
use seamsan_platform::memory::Memory;

use crate::Step;
use crate::table::{Bytes, Entry, Row};

/// Its tables say where a return address is signed.
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// x19 to x30, d8 to d15 and the state of the signature, and some to spare.
pub const MAX_RULES: usize = 24;
pub const SAVED_BITS: u32 = 8;

const WORDS: u8 = 0x1F;
const FROM_BASE: u8 = 0x20;
const FP_SHIFT: u32 = 6;

#[inline(always)]
pub fn return_place(top: usize, distance: usize, saved: u8) -> usize {
    let bytes = usize::from(saved & WORDS) * 8;
    top.wrapping_sub(if saved & FROM_BASE != 0 { distance.wrapping_sub(bytes) } else { bytes })
}

/// The return address and the caller's frame pointer. `top` is its stack pointer, which lies `distance` above the base.
#[inline(always)]
pub fn restored(frame: Cursor, top: usize, distance: usize, saved: u8, memory: impl Memory) -> (usize, usize) {
    let place = return_place(top, distance, saved);
    match usize::from(saved >> FP_SHIFT) {
        _ if saved == 0 => (frame.link, frame.fp),
        0 => (memory.word(place), frame.fp),
        lower => (memory.word(place), memory.word(place.wrapping_sub(lower * 8))),
    }
}

/// The places count from the caller's stack pointer.
fn saved(distance: i64, link: i64, fp: Option<i64>) -> Option<u8> {
    let words = |bytes: i64| u8::try_from(bytes / 8).ok().filter(|&words| words <= WORDS);
    let place = words(-link).or_else(|| Some(words(distance + link)? | FROM_BASE))?;
    let lower = fp.and_then(|fp| words(link - fp)).filter(|&lower| lower <= u8::MAX >> FP_SHIFT);
    Some(place | lower.unwrap_or(0) << FP_SHIFT)
}

pub fn step_of<'a>(_: &EhFrame<Bytes<'a>>, entry: &Entry<'a>, row: &Row) -> Option<Step> {
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return Some(Step::Guess) };
    let fp = if let Some(RegisterRule::Offset(place)) = row.register(AArch64::X29) { Some(place) } else { None };
    let saved = match row.register(entry.cie().return_address_register()) {
        None | Some(RegisterRule::SameValue) => Some(0),
        Some(RegisterRule::Offset(link)) => saved(offset, link, fp),
        Some(_) => return Some(Step::End),
    };
    let words = u32::try_from(offset / 8).ok()?;
    Some(match (register, saved) {
        (AArch64::SP, Some(saved)) => Step::FromSp { words, saved },
        (AArch64::X29, Some(saved)) => Step::FromFp { words, saved },
        _ => Step::Guess,
    })
}

#[cfg(test)]
mod tests {
    use seamsan_platform::memory::Snapshot;

    use super::*;

    #[test]
    fn the_saved_pair_is_found_at_either_end_of_a_large_frame() {
        let words: Vec<_> = (0..100).collect();
        let (memory, frame) = (Snapshot { start: 0, words: &words }, Cursor { link: 777, ..Cursor::new(1, 0, 555) });
        let restored = |saved| restored(frame, 800, 800, saved, memory);
        assert_eq!(saved(800, -8, Some(-16)).map(restored), Some((99, 98)));
        assert_eq!(saved(800, -776, Some(-784)).map(restored), Some((3, 2)));
        assert_eq!(saved(800, -16, None).map(restored), Some((98, 555)));
        assert_eq!(saved(800, -400, None), None);
        assert_eq!(restored(0), (777, 555));
    }
}
