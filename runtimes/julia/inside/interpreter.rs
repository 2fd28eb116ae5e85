//! Top-level statements, which Julia interprets.

use core::sync::atomic::{
    AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

use seamsan_host::memory::{self, Live, peek};
use seamsan_host::modules::Module;
use seamsan_host::patch::{self, Detour};
use seamsan_host::stacks::{Anchor, ManagedStack};
use seamsan_host::tables::{self, Table};
use seamsan_host::{ManagedFrame, holding};

use super::statements::{self, AddLine, MAX_EXPANSIONS, Statement};
use super::versions::{Layout, Lines, SYMBOL_NAME};
use super::{CORE, field, frames, per_thread};

/// A frame's number is its text's above a flag for inlined frames and the line.
const LINE_BITS: u32 = 23;

static UNCOMPRESS: AtomicUsize = AtomicUsize::new(0);
static REPORT_CRASH: AtomicUsize = AtomicUsize::new(0);

pub fn start(module: &Module, layout: &Layout) {
    if matches!(layout.lines, Lines::Compressed) {
        UNCOMPRESS.store(module.export("jl_uncompress1_codeloc").unwrap_or(0), Relaxed);
    }
    if let Ok(detour) = Detour::prepare(module, "jl_critical_error", true) {
        REPORT_CRASH.store(detour.original, Relaxed);
        // SAFETY: Julia has not started, and the hook goes on to the function.
        unsafe { patch::divert(module, detour.function.start, before_crash_report as *const () as usize) };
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
    for Statement { gc_frame, source, index, function } in statements::running(Live, layout, first) {
        let mut has_room = true;
        let mut add = |file, line, is_expansion| {
            has_room &= number(function, file, line, is_expansion).is_none_or(|frame| stack.push(frame));
        };
        match layout.lines {
            _ if source == 0 => {}
            Lines::Table => statements::lines_in_table(Live, source, index, &mut add),
            Lines::Compressed => compressed_lines(field(source, 1), index + 1, 0, &mut add),
        }
        stack.end_group(Anchor::StackAddress(gc_frame));
        if !has_room {
            break;
        }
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
    static TEXTS: Table<64> = Table::new();
    let known = TEXTS.value(tables::hash((function, file, is_expansion)))?;
    if known.load(Acquire) == 0 {
        let name = match function {
            _ if is_expansion => b"macro expansion".to_vec(),
            0 => b"top-level scope".to_vec(),
            symbol => memory::string_at(symbol + SYMBOL_NAME),
        };
        known.store(tables::keep_text(&[name, memory::string_at(file + SYMBOL_NAME)].join(&0))?, Release);
    }
    let line = u64::try_from(line).ok().filter(|line| line >> LINE_BITS == 0).unwrap_or(0);
    Some((u64::from(known.load(Acquire)) << 1 | u64::from(is_expansion)) << LINE_BITS | line)
}

pub fn describe(frame: u64) -> ManagedFrame {
    let mut parts = tables::text((frame >> (LINE_BITS + 1)) as u32).splitn(2, |&byte| byte == 0);
    let [function, file] = [(); 2].map(|()| parts.next().unwrap_or_default());
    let line = (frame % (1 << LINE_BITS)) as i32;
    ManagedFrame { inlined: frame >> LINE_BITS & 1 == 1, ..frames::frame(function, file, line) }
}
