//! A pointer that leads into the stack: to a frame that has returned, or to what a live one needs in order to return.

use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_platform::arch::{Cursor, IS_RETURN_ADDRESS_ON_TOP, RED_ZONE};
use seamsan_platform::os;
use seamsan_process::copies;
use seamsan_process::stacks::{self, Step};
use seamsan_process::tables::Table;
use seamsan_wire::Overrun;

use super::Access;
use crate::{incidents, variables};

/// Not zero for an instruction that was found to work on another stack than its own.
fn excuse(access: &Access) -> Option<&'static AtomicU32> {
    static EXCUSED: Table<64> = Table::new();
    EXCUSED.value(access.instruction() as u64)
}

fn is_below_stack(access: &Access) -> bool {
    access.address < access.cursor.sp - RED_ZONE
}

/// `caller_of` gives none if it can't tell, and then so does this.
#[inline(always)]
fn hits_link(access: &Access, caller_of: impl Fn(Cursor) -> Option<Option<Cursor>>) -> Option<bool> {
    const RETURN_ADDRESS: Range<i64> = -(size_of::<usize>() as i64)..0;
    let mut frame = access.cursor;
    while let Some(caller) = caller_of(frame)?.filter(|caller| caller.sp > frame.sp) {
        if access.address < caller.sp {
            let place = access.address as i64 - caller.sp as i64;
            let places = place..place.saturating_add_unsigned(access.length as u64);
            let layout = copies::of_code_at(frame.pc - 1).and_then(|copy| copy.frame_at(frame.pc - 1));
            return Some(layout.map_or(IS_RETURN_ADDRESS_ON_TOP && places.end > RETURN_ADDRESS.start, |layout| {
                variables::hits_link(&layout, &places)
            }));
        }
        frame = caller;
    }
    Some(false)
}

pub fn is_fine(access: &Access) -> bool {
    let is_harmless = || !access.question.is_write || hits_link(access, stacks::known_caller_of) == Some(false);
    access.length == 0
        || !is_below_stack(access) && is_harmless()
        || excuse(access).is_some_and(|it| it.load(Relaxed) != 0)
}

pub fn report(access: &Access) {
    let overrun = if is_below_stack(access) {
        Overrun::DeadFrame
    } else if hits_link(access, |frame| Some(stacks::caller_of(frame))) == Some(true) {
        Overrun::FrameLink
    } else {
        return;
    };
    // A handler changes its context, which lies in a frame. And a stack may be a block, with others beside it.
    let is_in_handler = stacks::frames(access.cursor).any(|frame| stacks::step_at(frame.pc) == Step::Signal);
    let holds_both =
        |mapping: &os::Mapping| mapping.range.contains(&access.cursor.sp) && mapping.range.contains(&access.address);
    if !is_in_handler
        && seamsan_heap::find(access.address).is_none()
        && os::mappings().is_ok_and(|all| all.iter().any(holds_both))
    {
        variables::report(None, access.address, access.length, access.question.is_write, access.cursor, || overrun);
    }
    if let Some(excuse) = excuse(access).filter(|_| !incidents::has_gone_on_after_error()) {
        excuse.store(1, Relaxed);
    }
}
