//! The calling thread's Ruby frames. A collection may move what they are made of, so they are read as it begins.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::memory::peek;
use seamsan_host::modules::Whose;
use seamsan_host::os::Lock;
use seamsan_host::stacks::{self, Anchor, Cursor, ManagedStack};
use seamsan_host::{lines, thread};

use super::interpreter::{self, Interpreter};
use super::threads;

/// A site's lines are among so many frames. Each costs every allocation 20 ns.
const SITE_FRAMES: usize = 4;
const MAX_FRAMES: usize = 128;
/// A collection has many steps, each of which pays for these.
const COLLECTION_FRAMES: usize = 16;

#[derive(Clone, Copy)]
enum Frame {
    Line(u64),
    /// A method that an extension has written in C.
    Extension,
}

/// Those of the thread that last began to collect.
static COLLECTING: Lock<(usize, Vec<Frame>)> = Lock::new((0, Vec::new()));
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// From now on the VM is taken apart.
pub fn end() {
    HAS_ENDED.store(true, Relaxed);
}

pub fn has_ended() -> bool {
    HAS_ENDED.load(Relaxed)
}

/// Without the lock, another thread may start to move objects. Only a report takes that risk.
fn readable(needs_lock: bool) -> Option<&'static Interpreter> {
    let is_readable = |it: &&Interpreter| threads::runs_ruby(it) && (!needs_lock || it.has_lock());
    interpreter::get().filter(|_| !HAS_ENDED.load(Relaxed)).filter(is_readable)
}

/// # Safety
/// As for [`Interpreter::list_frames`].
unsafe fn read<const N: usize>(interpreter: &Interpreter) -> Vec<Frame> {
    let (mut frames, mut lines) = ([0; N], [0; N]);
    // SAFETY: as the caller promised.
    let count = unsafe { interpreter.list_frames(&mut frames, &mut lines) };
    let convert = |(frame, line): (usize, u32)| {
        if line == 0 {
            return is_extensions(interpreter, frame).then_some(Frame::Extension);
        }
        // SAFETY: it has a line.
        let (label, file) = unsafe { interpreter.names_of(frame) }?;
        super::minitest::notice(&file);
        lines::number("ruby", &label, Some(&file), Some(line)).map(Frame::Line)
    };
    frames.into_iter().zip(lines).take(count).filter_map(convert).collect()
}

/// A method's entry points to its definition, which has its type and then its function.
fn is_extensions(interpreter: &Interpreter, frame: usize) -> bool {
    const METHOD_ENTRY: usize = 6;
    const C_FUNCTION: usize = 1;
    let definition = (peek(frame) >> 12 & 15 == METHOD_ENTRY).then(|| peek(frame + 16));
    definition.is_some_and(|it| peek(it) & 15 == C_FUNCTION && !interpreter.module.range.contains(&peek(it + 8)))
}

fn current<const N: usize>(needs_lock: bool) -> Vec<Frame> {
    match readable(needs_lock) {
        Some(interpreter) if interpreter.is_collecting() => {
            let collecting = COLLECTING.try_lock().filter(|it| it.0 == thread::identity());
            collecting.map_or_else(Vec::new, |it| it.1.clone())
        }
        // SAFETY: the thread is Ruby's, and none collects.
        Some(interpreter) => unsafe { read::<N>(interpreter) },
        None => Vec::new(),
    }
}

pub fn of_site() -> Vec<u64> {
    let line = |frame| if let Frame::Line(line) = frame { Some(line) } else { None };
    current::<SITE_FRAMES>(true).into_iter().filter_map(line).collect()
}

/// What the collector frees has no line in its site.
pub fn token() -> u64 {
    let Some(interpreter) = readable(true).filter(|it| !it.is_collecting()) else { return 0 };
    let (mut frames, mut lines) = ([0; SITE_FRAMES], [0; SITE_FRAMES]);
    // SAFETY: the thread holds the lock, and does not collect.
    let count = unsafe { interpreter.list_frames(&mut frames, &mut lines) };
    // Other code may come to lie at a frame's address, but hardly with the same body.
    let stand_in =
        |(frame, line): (usize, u32)| frame as u64 ^ (peek(frame + 16) as u64).rotate_left(20) ^ u64::from(line) << 44;
    lines::token(frames.into_iter().zip(lines).take(count).map(stand_in))
}

/// The frames up to an extension's method run in the stretch of Ruby's native frames that the extension has called.
pub fn walk(from: Cursor, stack: &mut ManagedStack) {
    const MAX_NATIVE_FRAMES: usize = 256;
    let frames = current::<MAX_FRAMES>(!stack.is_for_incident);
    let native = stacks::frames(from).take(MAX_NATIVE_FRAMES);
    let mut native = native.map(|frame| (frame, stacks::whose_code_at(frame.pc) == Whose::Internal)).peekable();
    for frame in frames {
        match frame {
            Frame::Line(line) => _ = stack.push(line),
            Frame::Extension => {
                let stretch = core::iter::from_fn(|| native.next_if(|&(_, is_internal)| is_internal)).last();
                stretch
                    .filter(|_| native.peek().is_some())
                    .inspect(|(last, _)| stack.end_group(Anchor::StackAddress(last.sp)));
                while native.next_if(|&(_, is_internal)| !is_internal).is_some() {}
            }
        }
    }
}

pub fn follow_collections(interpreter: &Interpreter) {
    const COLLECTOR_ENTERED: usize = 0x200_0000;
    extern "C" fn on_collection() {
        if let Some((interpreter, mut collecting)) = readable(true).zip(COLLECTING.try_lock()) {
            // SAFETY: the thread holds the lock, and nothing has been moved yet.
            *collecting =
                (thread::identity(), thread::in_checker(|| unsafe { read::<COLLECTION_FRAMES>(interpreter) }));
        }
    }
    // SAFETY: the thread holds the lock, and the hook calls nothing that allocates an object.
    unsafe { interpreter.add_hook(on_collection, COLLECTOR_ENTERED) };
}
