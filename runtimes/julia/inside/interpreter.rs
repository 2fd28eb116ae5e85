//! Top-level statements, which Julia interprets. Each running block of them has a marked frame on the GC stack, with
//! the interpreter's state just below it.

use core::sync::atomic::{
    AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

use seamsan_heap::memory::{self, peek, read_array};
use seamsan_wire::ManagedFrame;

use super::versions::{Layout, Lines, SYMBOL_NAME};
use super::{CORE, field, frames, patching, per_thread};
use crate::hooks::shims::holding;
use crate::modules::Module;
use crate::os;
use crate::runtime::{Anchor, ManagedStack};
use crate::stacks::{Text, depot};

const MAX_GC_FRAMES: usize = 1024;
const MAX_EXPANSIONS: usize = 32;
const INTERPRETER_MARK: usize = 2;
/// A frame's number is its text's above a flag for inlined frames and the line.
const LINE_BITS: u32 = 23;

static UNCOMPRESS: AtomicUsize = AtomicUsize::new(0);
static REPORT_CRASH: AtomicUsize = AtomicUsize::new(0);

pub fn start(module: &Module, layout: &Layout) {
    if matches!(layout.lines, Lines::Compressed) {
        UNCOMPRESS.store(module.export("jl_uncompress1_codeloc").unwrap_or(0), Relaxed);
    }
    if let Ok(patch) = patching::prepare(module, "jl_critical_error") {
        REPORT_CRASH.store(patch.original, Relaxed);
        // SAFETY: Julia has not started, and the hook goes on to the function.
        unsafe { module.divert(patch.function.start, before_crash_report as *const () as usize) };
    }
}

// Julia's handler empties the GC stack, and only then lets the signal take its course.
holding!(fn before_crash_report => |_| {
    per_thread::current().crashed_at.set(innermost_gc_frame());
    REPORT_CRASH.load(Relaxed)
});

fn innermost_gc_frame() -> usize {
    CORE.get().map(|core| core.gc_stack()).filter(|&stack| stack != 0).map_or(0, peek)
}

pub fn walk(stack: &mut ManagedStack) {
    let Some(layout) = CORE.get().and_then(|core| core.layout) else { return };
    let first = match innermost_gc_frame() {
        0 => per_thread::existing().map_or(0, |thread| thread.crashed_at.get()),
        frame => frame,
    };
    for gc_frame in memory::list(first, 8).take(MAX_GC_FRAMES) {
        // The word below stays zero until the state is filled in.
        if field(gc_frame, 0) & 3 != INTERPRETER_MARK || peek(gc_frame - 8) == 0 {
            continue;
        }
        let state = gc_frame - 8 - layout.interpreter_words * 8;
        let (source, instance) = (field(state, 0), field(state, 1));
        let statement = field(state, layout.interpreter_statement);
        let function = if instance == 0 { 0 } else { field(field(instance, 0), 0) };
        let mut has_room = true;
        let mut add = |file, line, is_expansion| {
            has_room &= number(function, file, line, is_expansion).is_none_or(|frame| stack.push(frame));
        };
        match layout.lines {
            _ if source == 0 => {}
            Lines::Table => lines_in_table(source, statement, &mut add),
            Lines::Compressed => compressed_lines(field(source, 1), statement + 1, 0, &mut add),
        }
        stack.end_group(Anchor::StackAddress(gc_frame));
        if !has_room {
            break;
        }
    }
}

/// Takes a file's symbol, a line, and whether a macro's expansion led there.
type AddLine<'a> = dyn FnMut(usize, i32, bool) + 'a;

fn lines_in_table(source: usize, statement: usize, add: &mut AddLine) {
    let (indexes, table) = (field(source, 1), field(source, 5));
    let (data, length) = (|array| field(array, 0), |array| field(array, 1));
    if statement >= length(indexes) {
        return;
    }
    let mut index = u32::from_ne_bytes(read_array(data(indexes) + statement * 4)) as usize;
    for _ in 0..MAX_EXPANSIONS {
        if !(1..=length(table)).contains(&index) {
            return;
        }
        let node = field(data(table), index - 1);
        let line_and_parent = field(node, 3);
        index = line_and_parent >> 32;
        add(field(node, 2), line_and_parent as i32, index != 0);
    }
}

fn compressed_lines(info: usize, statement: usize, depth: usize, add: &mut AddLine) {
    #[repr(C)]
    struct Place {
        line: i32,
        edge: i32,
        statement: i32,
    }
    let uncompress = UNCOMPRESS.load(Relaxed);
    if uncompress == 0 || info == 0 || depth == MAX_EXPANSIONS {
        return;
    }
    let [definition, _, edges, places] = [0, 1, 2, 3].map(|index| field(info, index));
    // SAFETY: this is its signature. It checks the index, and the running code keeps the string alive.
    let place = unsafe { core::mem::transmute::<usize, extern "C" fn(usize, usize) -> Place>(uncompress) };
    let place = place(places, statement);
    if (1..=field(edges, 0)).contains(&(place.edge as usize)) {
        compressed_lines(field(edges, place.edge as usize), place.statement as usize, depth + 1, add);
    }
    // Lowered code names its file here. Optimised code names a method, and is seldom interpreted.
    if super::blocks::type_name(definition).is_some_and(|name| name == b"Symbol") {
        add(definition, place.line, depth > 0);
    }
}

/// `function` is a symbol, or zero at top level. Symbols are never freed.
fn number(function: usize, file: usize, line: i32, is_expansion: bool) -> Option<u64> {
    let known = depot::value(depot::Table::RuntimeObjects, depot::hash((function, file, is_expansion)))?;
    if known.load(Acquire) == 0 {
        let name = match function {
            _ if is_expansion => b"macro expansion".to_vec(),
            0 => b"top-level scope".to_vec(),
            symbol => os::string_at(symbol + SYMBOL_NAME),
        };
        known.store(Text::new(&[name, os::string_at(file + SYMBOL_NAME)].join(&0))?.id(), Release);
    }
    let line = u64::try_from(line).ok().filter(|line| line >> LINE_BITS == 0).unwrap_or(0);
    Some((u64::from(known.load(Acquire)) << 1 | u64::from(is_expansion)) << LINE_BITS | line)
}

pub fn describe(frame: u64) -> ManagedFrame {
    // SAFETY: `number` put a text's id there.
    let text = unsafe { Text::from_id((frame >> (LINE_BITS + 1)) as u32) }.bytes();
    let (function, file) = text.split_at(text.iter().position(|&byte| byte == 0).unwrap_or(0));
    let line = (frame % (1 << LINE_BITS)) as i32;
    ManagedFrame { inlined: frame >> LINE_BITS & 1 == 1, ..frames::frame(function, &file[1..], line) }
}
