//! A NumPy array that an own extension returns over one of its locals. It gets a closed block in that one's place, so that
//! its first use is reported, and nothing if it is never used.

use alloc::vec;

use seamsan_host::calls::HeldCall;
use seamsan_host::heap::{self, BlockKind, Call, Family, Role};
use seamsan_host::memory::{self, peek, read_array};
use seamsan_host::os;

use super::interpreter::Interpreter;
use super::layout::{OBJECT_TYPE, TYPE_NAME};

/// Offsets in an array, which NumPy's ABI fixes.
const DATA: usize = 16;
const DIMENSIONS: usize = 24;
const SHAPE: usize = 32;
const STRIDES: usize = 40;
/// The usual size of a whole stack.
const MAX_FRAMES: usize = 8 << 20;
/// No number takes more.
const MAX_ITEM: usize = 32;

static FRAME: Family = Family::new("a call", "its return", "a local array", Role::Buffer).of_kind(BlockKind::Frame);

pub fn start() {
    FRAME.register();
}

/// For an object that the call is returning.
#[inline]
pub fn check(interpreter: &Interpreter, held: &HeldCall, object: usize) {
    let is_long_enough = heap::is_range_fine(object, STRIDES + size_of::<usize>());
    if is_long_enough && held.caller().sp.wrapping_sub(peek(object + DATA)) < MAX_FRAMES {
        replace_data(interpreter, held, object);
    }
}

#[cold]
fn replace_data(interpreter: &Interpreter, held: &HeldCall, array: usize) -> Option<()> {
    let (data, name) =
        (peek(array + DATA), peek(peek(array + OBJECT_TYPE) + interpreter.layout.longer_head + TYPE_NAME));
    let is_same_stack = |it: &os::Mapping| it.range.contains(&data) && it.range.contains(&held.caller().sp);
    let is_on_stack = || !heap::is_ours(data) && os::mappings().is_ok_and(|all| all.iter().any(is_same_stack));
    if memory::string_at(name) != b"numpy.ndarray" || !is_on_stack() {
        return None;
    }
    let mut length = MAX_ITEM;
    for axis in 0..u32::from_ne_bytes(read_array(array + DIMENSIONS)) as usize {
        let [count, stride] = [SHAPE, STRIDES].map(|list| peek(peek(array + list) + axis * size_of::<usize>()));
        length = length.checked_add(count.checked_sub(1)?.checked_mul(stride)?).filter(|&it| it < MAX_FRAMES)?;
    }
    let mut contents = vec![0; length];
    memory::read_some(data, &mut contents);
    let stand_in = Call::new(&FRAME, held.caller()).stand_in_for_dead(&contents, &heap::live_block_at(array)?)?;
    // SAFETY: the word is the array's, which does not own what it points to, and the thread holds the GIL.
    unsafe { *((array + DATA) as *mut usize) = stand_in };
    Some(())
}
