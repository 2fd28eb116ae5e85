//! Code objects die, and their addresses are used again. So what a report needs of one is copied at first sight, and
//! the address is forgotten when the object is freed.

use alloc::{string::String, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::memory::{self, peek, read_array};
use seamsan_host::run::{self, Origin};
use seamsan_host::tables::{self, Table};
use seamsan_host::{ManagedFrame, holding_one, os, stacks};

use super::interpreter::{self, Interpreter};
use super::layout::{BYTES_DATA, Layout, OBJECT_SIZE, OBJECT_TYPE, TYPE_DEALLOC};
use super::lines;
use super::walker::Author;

/// A frame's number is its code's text above its instruction, counted from one.
const UNIT_BITS: u32 = 24;

const IPYTHON_CELL: &[u8] = b"<ipython-input-";
const SET_UP_FILES: [&[u8]; 2] = [b"/importlib/_bootstrap.py", b"/numba/core/compiler_lock.py"];

/// The file, the name, the first line and the line table. A code object's text is its [`Author`], and then this.
type Source = (Vec<u8>, Vec<u8>, i32, Vec<u8>);

static DEALLOC: AtomicUsize = AtomicUsize::new(0);
/// For each live code object, the number of its text. A large program has run about this many.
static TEXTS: Table<{ 1 << 15 }> = Table::new();

holding_one!(fn on_dealloc => |code| {
    if let Some(text @ 1..) = TEXTS.value(code as u64).map(|text| text.swap(0, Relaxed)) {
        super::owners::forget(code, author(u64::from(text) << UNIT_BITS));
        if let Some(interpreter) = interpreter::get() { stacks::code_has_changed(interpreter.layout.walker().tokens_of(code)); }
    }
    DEALLOC.load(Relaxed)
});

pub fn watch_deaths(interpreter: &Interpreter) {
    // SAFETY: the slot is a word of a static type, which is writable.
    let slot = unsafe {
        AtomicUsize::from_ptr((interpreter.code_type + interpreter.layout.longer_head + TYPE_DEALLOC) as *mut usize)
    };
    DEALLOC.store(slot.load(Relaxed), Relaxed);
    slot.store(on_dealloc as *const () as usize, Relaxed);
}

/// The number for a frame's instruction. None if it has no code object.
#[inline(always)]
pub fn frame_number(interpreter: &Interpreter, frame: usize) -> Option<u64> {
    let (code, unit) = (interpreter.layout.walker().code(frame), interpreter.layout.walker().unit(frame));
    if peek(code.wrapping_add(interpreter.layout.longer_head + OBJECT_TYPE)) != interpreter.code_type {
        return None;
    }
    let known = TEXTS.value(code as u64)?;
    if known.load(Relaxed) == 0 {
        known.store(copy(interpreter.layout, frame)?, Relaxed);
    }
    Some(u64::from(known.load(Relaxed)) << UNIT_BITS | (unit.wrapping_add(1) as u64 % (1 << UNIT_BITS)))
}

#[cold]
fn copy(layout: &Layout, frame: usize) -> Option<u32> {
    let code = layout.walker().code(frame);
    let (file, name) = (string(layout, peek(code + layout.filename)), string(layout, peek(code + layout.name)));
    super::raising::prepare();
    super::unittest::notice(&file, &name);
    // Libraries run strings too, as for each `namedtuple` and `.pth` file.
    let is_command = file == b"<string>" && layout.walker().is_outermost(frame);
    let is_typed_in = name == b"<module>" && (is_command || file == b"<stdin>")
        || file.starts_with(b"<python-input")
        || file.starts_with(b"<doctest ")
        || file.starts_with(IPYTHON_CELL);
    let author = match file.as_slice() {
        _ if file.starts_with(b"<frozen importlib") || SET_UP_FILES.iter().any(|end| file.ends_with(end)) => {
            Author::SetUp
        }
        _ if file.ends_with(b"/pluggy/_callers.py") || file.ends_with(b"/pluggy/_execution.py") => Author::Runner,
        _ if is_typed_in => Author::User,
        [b'<', ..] => Author::Library,
        _ if run::origin_of_source(&file) != Origin::Installed => Author::User,
        _ => Author::Library,
    };
    let table = peek(code + layout.line_table.0) + layout.longer_head;
    let table = contents(table + BYTES_DATA, peek(table + OBJECT_SIZE));
    let source: Source = (file, name, i32::from_ne_bytes(read_array(code + layout.first_line)), table);
    tables::keep_text(&[&[author as u8], &seamsan_host::encode(&source)[..]].concat())
}

fn contents(address: usize, length: usize) -> Vec<u8> {
    let mut bytes = alloc::vec![0; length.min(16 << 20)];
    let length = memory::read_some(address, &mut bytes);
    bytes.truncate(length);
    bytes
}

/// A `str` in UTF-8, with the bytes that a file name could not decode put back.
pub fn string(layout: &Layout, object: usize) -> Vec<u8> {
    const COMPACT: u8 = 1 << 5;
    const ASCII: u8 = 1 << 6;
    let state = read_array::<1>(object + layout.string_state.0)[0] << layout.string_state.1;
    let length = peek(object + layout.longer_head + OBJECT_SIZE).min(4096);
    let width = usize::from(state >> 2 & 7);
    if state & COMPACT == 0 || !matches!(width, 1 | 2 | 4) {
        return b"?".to_vec();
    } else if state & ASCII != 0 {
        return contents(object + layout.characters[0], length);
    }
    let mut text = Vec::new();
    for unit in contents(object + layout.characters[1], length * width).chunks(width) {
        let point = unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
        match char::from_u32(point) {
            Some(character) => text.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            None => text.push(point as u8),
        }
    }
    text
}

fn text_of(frame: u64) -> &'static [u8] {
    tables::text((frame >> UNIT_BITS) as u32)
}

pub fn author(frame: u64) -> Author {
    text_of(frame).first().map_or(Author::Library, |&author| Author::ALL[usize::from(author)])
}

pub fn describe(layout: &Layout, frame: u64) -> Option<ManagedFrame> {
    let (file, name, first_line, table): Source = seamsan_host::decode_slice(text_of(frame).get(1..)?)?;
    // From 3.13 on, a frame of this made-up code stands under each `__init__`.
    if file == b"__init__" {
        return None;
    }
    let unit = (frame % (1 << UNIT_BITS)).checked_sub(1);
    let line =
        unit.map_or(Some(first_line), |unit| lines::line_at(layout.line_table.1, &table, first_line, unit as usize));
    Some(ManagedFrame {
        own: file.starts_with(IPYTHON_CELL),
        language: "python".into(),
        function: String::from_utf8_lossy(&name).into_owned(),
        file: Some(if file.starts_with(b"<") { file } else { os::absolute(&file) }),
        line: line.and_then(|line| u32::try_from(line).ok()).filter(|&line| line > 0),
        ..ManagedFrame::default()
    })
}
