//! Keeps dead floats, tuples, lists, dicts and ints off the lists from which CPython would hand them out again.
//!
//! Only an object of exactly such a type goes on its list. So a dying one is given a private copy of its type, and the
//! type's own function takes it for an instance of a subclass and frees it. That needs no offset of any version.

use alloc::boxed::Box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::memory::{peek, read_array};
use seamsan_host::{heap, holding_one, modules};

use super::interpreter::Interpreter;
use super::layout::{FLAG_READY, OBJECT_TYPE, TYPE_BYTES, TYPE_DEALLOC, TYPE_FLAGS};

struct Listed {
    exact: AtomicUsize,
    hook: AtomicUsize,
    dealloc: AtomicUsize,
    copy: AtomicUsize,
}

static LISTED: [Listed; 5] = [const {
    let [exact, hook, dealloc, copy] = [const { AtomicUsize::new(0) }; _];
    Listed { exact, hook, dealloc, copy }
}; _];

// A destructor may end its thread, which unwinds; hence the shims.
holding_one!(fn on_float => |object| LISTED[0].disguise(object));
holding_one!(fn on_tuple => |object| LISTED[1].disguise(object));
holding_one!(fn on_list => |object| LISTED[2].disguise(object));
holding_one!(fn on_dict => |object| LISTED[3].disguise(object));
holding_one!(fn on_int => |object| LISTED[4].disguise(object));

impl Listed {
    /// Returns the type's own function.
    #[inline(always)]
    fn disguise(&self, object: usize) -> usize {
        let kind = peek(object + OBJECT_TYPE);
        if kind != self.exact.load(Relaxed) {
            self.leave_subclass(kind);
        } else if heap::is_ours(object) || modules::known_at(object).is_none() {
            // Without the copy, nothing would limit the depth of nested releases, whichever allocator made the object.
            let copy = Some(self.copy.load(Relaxed)).filter(|&copy| copy != 0).unwrap_or_else(|| self.make_copy());
            // SAFETY: the object is dying, so its type is this thread's to change.
            unsafe { *((object + OBJECT_TYPE) as *mut usize) = copy };
        }
        self.dealloc.load(Relaxed)
    }

    /// The type's own function limits the depth of nested releases only for a type that has that very function.
    fn leave_subclass(&self, kind: usize) {
        if peek(kind + TYPE_DEALLOC) == self.hook.load(Relaxed) {
            // SAFETY: the interpreter wrote the hook into this slot when the type inherited it.
            unsafe { AtomicUsize::from_ptr((kind + TYPE_DEALLOC) as *mut usize) }
                .store(self.dealloc.load(Relaxed), Relaxed);
        }
    }

    /// Until a type is ready it lacks the slots that it inherits, and is its own copy.
    #[cold]
    fn make_copy(&self) -> usize {
        let exact = self.exact.load(Relaxed);
        if peek(exact + TYPE_FLAGS) & FLAG_READY == 0 {
            return exact;
        }
        let mut words: [usize; TYPE_BYTES / 8] =
            core::array::from_fn(|word| usize::from_ne_bytes(read_array(exact + word * 8)));
        words[TYPE_DEALLOC / 8] = self.dealloc.load(Relaxed);
        self.copy.store(Box::leak(Box::new(words)).as_ptr() as usize, Relaxed);
        self.copy.load(Relaxed)
    }
}

/// The interpreter must not have started.
pub fn open(interpreter: &Interpreter) {
    let hooks: [(&str, unsafe extern "C" fn()); 5] = [
        ("PyFloat_Type", on_float),
        ("PyTuple_Type", on_tuple),
        ("PyList_Type", on_list),
        ("PyDict_Type", on_dict),
        ("PyLong_Type", on_int),
    ];
    let count = if interpreter.layout.minor >= 14 { 5 } else { 4 };
    for (listed, (name, hook)) in LISTED.iter().zip(hooks).take(count) {
        let Some(exact) = interpreter.module.export(name) else { continue };
        listed.exact.store(exact, Relaxed);
        listed.hook.store(hook as usize, Relaxed);
        // SAFETY: the slot is a word of a static type, which is writable.
        let slot = unsafe { AtomicUsize::from_ptr((exact + TYPE_DEALLOC) as *mut usize) };
        listed.dealloc.store(slot.swap(hook as usize, Relaxed), Relaxed);
    }
}
