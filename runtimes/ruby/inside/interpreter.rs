//! Recognises CRuby, and calls the few of its functions that allocate nothing.

use alloc::{boxed::Box, format, vec, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::{OnceBox, OnceRef};
use seamsan_host::calls::call_address;
use seamsan_host::memory::{self, peek, read_array};
use seamsan_host::modules::Module;
use seamsan_host::{patch, run};

const VERSIONS: Range<[u32; 2]> = [3, 0]..[4, 1];

pub struct Interpreter {
    pub module: &'static Module,
    /// Empty if the build is stripped.
    pub main_loop: Range<usize>,
    pub version: [u32; 2],
    has_lock: usize,
    is_collecting: usize,
    list_frames: usize,
    /// The functions that give a frame's absolute path, its path and its label.
    names: [usize; 3],
    has_extension: AtomicBool,
}

static MODULE: OnceRef<Module> = OnceRef::new();
static INTERPRETER: OnceBox<Interpreter> = OnceBox::new();

/// It is known for any version.
pub fn module() -> Option<&'static Module> {
    MODULE.get()
}

pub fn get() -> Option<&'static Interpreter> {
    INTERPRETER.get()
}

pub fn is_in(module: &Module) -> bool {
    ["ruby_api_version", "ruby_run_node"].iter().all(|name| module.link_map().symbol(name.as_bytes()).is_some())
}

pub fn recognise(module: &'static Module) {
    let _ = MODULE.set(module);
    patch::pin(module);
    let number = |offset| module.export("ruby_api_version").map_or(0, |at| u32::from_ne_bytes(read_array(at + offset)));
    let version = [number(0), number(4)];
    let names = ["absolute_path", "path", "label"].map(|name| module.export(&format!("rb_profile_frame_{name}")));
    let read = || {
        Some(Interpreter {
            module,
            main_loop: ["rb_vm_exec", "vm_exec"].iter().find_map(|name| patch::function(module, name)).unwrap_or(0..0),
            version,
            has_lock: module.export("ruby_thread_has_gvl_p")?,
            is_collecting: module.export("rb_during_gc")?,
            list_frames: module.export("rb_profile_frames")?,
            names: [names[0]?, names[1]?, names[2]?],
            has_extension: AtomicBool::new(false),
        })
    };
    if VERSIONS.contains(&version).then(read).flatten().is_none_or(|it| INTERPRETER.set(Box::new(it)).is_err()) {
        run::unwatched(&format!("Ruby {}.{} has native stacks only, and no --gc-stress", version[0], version[1]));
    }
}

/// # Safety
/// The function must take nothing, and be safe to call now.
unsafe fn ask(function: usize) -> bool {
    // SAFETY: as the caller promised.
    unsafe { call_address(function, []) as i32 != 0 }
}

impl Interpreter {
    pub fn is_first_extension(&self) -> bool {
        !self.has_extension.swap(true, Relaxed)
    }

    /// Only for a thread that runs Ruby or an extension. One that has ended may still point to its freed record.
    pub fn has_lock(&self) -> bool {
        // SAFETY: the function reads the thread's record, if it has one.
        unsafe { ask(self.has_lock) }
    }

    /// Only for one of Ruby's threads.
    pub fn is_collecting(&self) -> bool {
        // SAFETY: the function reads a flag of the thread's VM.
        unsafe { ask(self.is_collecting) }
    }

    /// # Safety
    /// The thread must hold the lock, and the hook must suit the event.
    pub unsafe fn add_hook(&self, hook: extern "C" fn(), event: usize) {
        // SAFETY: as the caller promised.
        self.module.export("rb_add_event_hook").map(|add| unsafe { call_address(add, [hook as usize, event, 0]) });
    }

    /// Fills in the innermost frames and their lines, and returns how many.
    ///
    /// # Safety
    /// The thread must be Ruby's, and no collection may be moving objects.
    pub unsafe fn list_frames(&self, frames: &mut [usize], lines: &mut [u32]) -> usize {
        let limit = frames.len().min(lines.len());
        // SAFETY: both arrays have room. The function is made to be called from a signal handler.
        unsafe {
            call_address(self.list_frames, [0, limit, frames.as_mut_ptr() as usize, lines.as_mut_ptr() as usize]) as u32
                as usize
        }
    }

    /// The label and the file of a frame that runs Ruby code.
    ///
    /// # Safety
    /// The frame must be one that was just listed, with a line.
    pub unsafe fn names_of(&self, frame: usize) -> Option<(Vec<u8>, Vec<u8>)> {
        // SAFETY: for such a frame each function returns a string that exists already, or nil.
        let [absolute, path, label] = self.names.map(|function| self.text(unsafe { call_address(function, [frame]) }));
        Some((label?, absolute.or(path)?))
    }

    fn text(&self, string: usize) -> Option<Vec<u8>> {
        const STRING: usize = 5;
        const LIES_APART: usize = 1 << 13;
        const MAX_LENGTH: usize = 4096;
        // nil is 4 or 8.
        let flags =
            (string > 8 && string.is_multiple_of(8)).then(|| peek(string)).filter(|flags| flags & 31 == STRING)?;
        let (start, length) = match flags & LIES_APART {
            0 if self.version < [3, 2] => (string + 16, flags >> 14 & 31),
            0 => (string + 24, peek(string + 16)),
            _ => (peek(string + 24), peek(string + 16)),
        };
        let mut text = vec![0; length.min(MAX_LENGTH)];
        memory::read(start, &mut text).then_some(text)
    }
}
