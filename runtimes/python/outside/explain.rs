//! Names a finding's block and actor in Python's terms, and gives the advice that fits them.

use seamsan_report::{Block, BlockKind, Frame, Kind, Severity};

use super::{is_foreign_call, is_python, module_is, numpy_table};
use crate::findings::advice::{has_own_native_code, implicit_free, libraries_involved};
use crate::findings::{Actor, Draft, library};

/// What a block holds, by the function or module that asked for it. Old versions of NumPy use plain malloc.
const CONTENTS: [(&str, &str, BlockKind); 8] = [
    ("npy_alloc_cache_dim", "a NumPy array's shape", BlockKind::Plain),
    ("npy_alloc_cache", "a NumPy buffer", BlockKind::NumpyBuffer),
    ("PyDataMem_", "a NumPy buffer", BlockKind::NumpyBuffer),
    ("_ctypes.", "a ctypes buffer", BlockKind::Plain),
    ("PyCData_", "a ctypes buffer", BlockKind::Plain),
    ("PyByteArray_", "a bytearray's buffer", BlockKind::Plain),
    ("array.cpython", "an array's buffer", BlockKind::Plain),
    ("list_resize", "a list's items", BlockKind::Plain),
];

/// Unlike `bytes` or a tuple, their objects end in nothing that native code would index.
const TYPES_WITHOUT_ARRAY: [&str; 5] = ["`dict`", "`float`", "`int`", "`list`", "`set`"];

fn contents(block: &Block, alloc: &[Frame]) -> Option<(&'static str, BlockKind)> {
    let caller = alloc.iter().find(|frame| !frame.inlined).filter(|_| block.kind != BlockKind::Object)?;
    let is_caller = |name: &str| {
        module_is(caller, &[name]) || caller.function.as_deref().is_some_and(|function| function.starts_with(name))
    };
    CONTENTS.into_iter().find(|(name, ..)| is_caller(name)).map(|(_, description, kind)| (description, kind))
}

pub fn explain(draft: &mut Draft) {
    let finding = &mut draft.finding;
    // The interpreter frees a few blocks on its way to `abort`, with or without the GIL.
    let is_dying = |frame: &Frame| matches!(frame.function.as_deref(), Some("_Py_FatalErrorFunc" | "Py_FatalError"));
    if finding.kind == Kind::InvalidCall && finding.stacks.access.iter().any(is_dying) {
        finding.severity = Severity::Note;
    }
    if finding.kind == Kind::Crash
        && let Some(help) = numpy_table::help_if_unset(finding)
    {
        draft.cause = Some(help.into());
    }
    if finding.kind == Kind::DataRace {
        return draft.hints.extend(why_threads_meet(&finding.stacks.access).map(Into::into));
    }
    let Some(block) = &mut finding.block else { return };
    if let Some((description, kind)) = contents(block, &finding.stacks.alloc) {
        (block.description, block.kind) = (description.into(), kind);
    }
    let (is_object, is_numpy) = (block.kind == BlockKind::Object, block.kind == BlockKind::NumpyBuffer);
    let has_no_array = is_object && TYPES_WITHOUT_ARRAY.iter().any(|name| block.description.contains(name));
    let is_callback = is_object && block.description.contains("CThunkObject");
    let stacks = &finding.stacks;
    if !stacks.alloc.iter().chain(&stacks.free).any(is_python) {
        return;
    }
    // The interpreter's loop stands behind the frames that it runs, so they come first, as compiled ones would.
    let innermost_native = stacks.access.iter().find(|frame| !is_python(frame) && !frame.inlined);
    let is_in_loop = innermost_native.is_some_and(|it| it.function.as_deref() == Some("_PyEval_EvalFrameDefault"));
    if draft.actor == Actor::Runtime || draft.actor == Actor::Generated && is_in_loop {
        draft.actor = Actor::Named("the interpreter");
    }
    let through_ffi = stacks.access.iter().take_while(|frame| !is_python(frame)).any(is_foreign_call);
    // Then Python called `free`, or a function that does, and owned nothing.
    let was_freed_by_call = block.allocator == "malloc"
        && stacks.free.iter().take_while(|frame| !is_python(frame)).any(|frame| module_is(frame, &["libffi"]));
    let in_library = stacks
        .access
        .iter()
        .find(|frame| !frame.internal)
        .is_some_and(|frame| module_is(frame, &["_multiarray_umath."]));
    // Whoever writes only Python can't mend a reference count.
    let is_library_user = finding.severity == Severity::Error && !has_own_native_code(stacks);
    if finding.kind == Kind::Leak
        && is_library_user
        && let Some(help) = library_leak_help(&stacks.alloc, is_object || is_numpy)
    {
        return draft.advise_only(help);
    }
    let library_of = |stack| (is_library_user && is_object).then(|| library::innermost(stack)).flatten();
    let (reader, freer) = (library_of(&stacks.access), library_of(&stacks.free));
    let help = match finding.kind {
        Kind::UseAfterFree if finding.access.is_none() || !stacks.detected.is_empty() || was_freed_by_call => {
            return;
        }
        Kind::UseAfterFree if is_callback => {
            "native code called a callback that Python had freed. Hold the CFUNCTYPE object in a variable for as \
             long as it may be called."
        }
        Kind::UseAfterFree if implicit_free(stacks).is_some() => return,
        Kind::UseAfterFree if through_ffi && stacks.access.iter().any(|it| module_is(it, &["_cffi_backend."])) => {
            "a pointer or a member does not keep its cdata alive. Hold the owner, such as the result of ffi.new(), \
             in a variable while either is used."
        }
        Kind::UseAfterFree if through_ffi => {
            "an address does not keep its object alive. Hold the owner in a variable while the address is used; \
             a temporary's `.ctypes.data` or `addressof` dangles as soon as it is taken."
        }
        Kind::UseAfterFree if reader.is_some() || freer.is_some() => {
            "the object's last reference went while a library still used it. If you gave the object or its memory \
             to the library, hold it in a variable for as long as that uses it."
        }
        Kind::UseAfterFree if is_object => {
            "native code kept a borrowed reference, or dropped one that it did not own. \
             Look for a missing Py_INCREF or a Py_DECREF too many."
        }
        Kind::UseAfterFree if is_numpy && in_library => {
            "this array is a view that outlived its base. Whoever made the view must set its base to the owner; \
             until then, copy it or keep the owner alive."
        }
        Kind::UseAfterFree => {
            "native code borrowed this memory. Keep its Python owner alive for as long as the pointer is used."
        }
        Kind::BufferOverflow if has_no_array && !is_library_user => {
            "the code may take this for an object of another type. Macros such as PyList_GET_ITEM and casts don't \
             check that, so test it first, as with PyList_Check."
        }
        Kind::BufferOverflow | Kind::BufferUnderflow if is_numpy && through_ffi => {
            let hint = "a pointer tells nothing of the array's dtype and strides. If you pass a view such as \
                        a[::-1], give it to np.ascontiguousarray first.";
            return draft.hints.push(hint.into());
        }
        Kind::UninitialisedRead if is_numpy => {
            "np.empty and np.empty_like leave an array unset, and so does a ufunc's `where` without `out`. Fill all of \
             it, or use np.zeros."
        }
        Kind::Leak if is_object => {
            "native code took a reference to each and never dropped it. Look for a missing Py_DECREF."
        }
        _ => return,
    };
    draft.cause = Some(help.into());
    if freer.is_some() && reader.is_none() {
        draft.hints.extend(libraries_involved(stacks));
    }
}

fn why_threads_meet(stack: &[Frame]) -> Option<&'static str> {
    let mut native = stack.iter().take_while(|frame| !is_python(frame));
    if native.clone().any(|frame| frame.language == "numba") {
        Some(
            "the rounds of a prange run at once, and only a plain variable is summed safely, not an element of an array.",
        )
    } else if native.any(is_foreign_call) {
        Some("ctypes and cffi release the GIL for each call, so it does not keep these threads apart.")
    } else {
        stack
            .iter()
            .any(is_python)
            .then_some("no GIL keeps these threads apart: it was released, or Python is free-threaded.")
    }
}

/// `is_counted` if the block lives as long as an object's references, which another library may have kept.
fn library_leak_help(alloc: &[Frame], is_counted: bool) -> Option<String> {
    if alloc.iter().take_while(|frame| !is_python(frame)).any(|frame| frame.language == "numba") {
        let help = "code that Numba compiled never released this. That happens to the arrays that are live when it \
                    raises an exception; otherwise report the leak to Numba.";
        return Some(help.into());
    }
    let is_handed_over =
        alloc.iter().take_while(|frame| !is_python(frame)).any(|it| module_is(it, &["libffi", "_cffi_"]));
    let library = library::outermost(alloc).filter(|_| !is_handed_over)?;
    Some(match is_counted {
        true => format!(
            "native code kept a reference that it never dropped: that of {library}, which made this, or of a library \
             that you passed it to. Python code can't cure that, so report it there."
        ),
        false => format!(
            "{library} allocated this and lost it. Unless it has a close() that you did not call, report the leak there."
        ),
    })
}
