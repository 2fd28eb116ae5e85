//! Recognises CPython, and holds what the other parts need of it.

use alloc::{boxed::Box, format, string::String};
use core::ops::Range;

use once_cell::race::OnceBox;
use seamsan_host::calls::call_address;
use seamsan_host::modules::Module;
use seamsan_host::{memory, patch, run};

use super::layout::{FREE_THREADED, LAYOUTS, Layout, TYPE_BYTES};

pub struct Interpreter {
    pub module: &'static Module,
    pub layout: &'static Layout,
    pub eval_loop: Range<usize>,
    /// The functions that make `bytes` and `bytearray` data.
    pub buffer_makers: [Range<usize>; 3],
    /// Where its static types may start.
    pub data: Range<usize>,
    pub code_type: usize,
    pub type_type: usize,
    pub int_type: usize,
    pub frame_type: usize,
    own_state: usize,
    is_initialised: usize,
}

static INTERPRETER: OnceBox<Interpreter> = OnceBox::new();

#[inline(always)]
pub fn get() -> Option<&'static Interpreter> {
    INTERPRETER.get()
}

pub fn is_in(module: &Module) -> bool {
    ["Py_GetVersion", "PyGILState_GetThisThreadState"]
        .iter()
        .all(|name| module.link_map().symbol(name.as_bytes()).is_some())
}

/// None, with a notice, for an interpreter whose insides are not known.
pub fn recognise(module: &'static Module) -> Option<&'static Interpreter> {
    // SAFETY: the function takes nothing, and may be called before the interpreter starts.
    let banner = memory::string_at(unsafe { call_address(module.export("Py_GetVersion")?, []) });
    let banner = String::from_utf8_lossy(&banner);
    let version = banner.split(' ').next().unwrap_or_default();
    let is_free_threaded = banner.contains("free-threading");
    // Layouts change up to the first release candidate. `Py_TRACE_REFS` adds two words to every object.
    let is_odd = version.contains(['a', 'b']) || module.export("PyModule_Create2TraceRefs").is_some();
    let layouts: &[Layout] = if is_free_threaded { &FREE_THREADED } else { &LAYOUTS };
    let layout = layouts.iter().find(|layout| !is_odd && version.starts_with(&format!("3.{}.", layout.minor)));
    let interpreter = layout.and_then(|layout| Interpreter::new(module, layout));
    if interpreter.is_none_or(|interpreter| INTERPRETER.set(Box::new(interpreter)).is_err()) {
        let build = if is_free_threaded { "free-threaded " } else { "" };
        run::unwatched(&format!("{build}Python {version} has native stacks only, and its objects went unwatched"));
        return None;
    }
    patch::pin(module);
    get()
}

impl Interpreter {
    fn new(module: &'static Module, layout: &'static Layout) -> Option<Self> {
        Some(Self {
            module,
            layout,
            eval_loop: module.link_map().symbol(b"_PyEval_EvalFrameDefault")?.range(),
            buffer_makers: ["PyBytes_FromStringAndSize", "PyByteArray_FromStringAndSize", "PyByteArray_Resize"]
                .map(|name| module.link_map().symbol(name.as_bytes()).map_or(0..0, |symbol| symbol.range())),
            data: module
                .segment_at(module.export("PyType_Type")?)
                .map(|(range, _)| range.start..range.end - TYPE_BYTES)?,
            code_type: module.export("PyCode_Type")?,
            type_type: module.export("PyType_Type")?,
            int_type: module.export("PyLong_Type")?,
            frame_type: module.export("PyFrame_Type")?,
            own_state: module.export("PyGILState_GetThisThreadState")?,
            is_initialised: module.export("Py_IsInitialized")?,
        })
    }

    /// The calling thread's state, with or without the GIL; or zero.
    #[inline(always)]
    pub fn own_state(&self) -> usize {
        // SAFETY: the function only reads a thread-specific value, at any time.
        unsafe { call_address(self.own_state, []) }
    }

    /// Calls a function of the C API. None if the interpreter does not have it.
    ///
    /// # Safety
    /// The arguments must be what it expects, and the GIL must be held if it needs that.
    pub unsafe fn call<const N: usize>(&self, name: &str, arguments: [usize; N]) -> Option<usize> {
        // SAFETY: as the caller promised.
        self.module.export(name).map(|function| unsafe { call_address(function, arguments) })
    }

    pub fn is_initialised(&self) -> bool {
        // SAFETY: the function only reads a flag, at any time.
        unsafe { call_address(self.is_initialised, []) as i32 != 0 }
    }

    /// Whether the interpreter runs, and the calling thread must not call it.
    pub fn lacks_gil(&self) -> bool {
        self.is_initialised() && !self.has_gil()
    }

    /// True also where the interpreter can't tell, as with several interpreters.
    pub fn has_gil(&self) -> bool {
        // SAFETY: the function only compares two states, at any time.
        unsafe { self.call("PyGILState_Check", []) }.is_none_or(|has_it| has_it as i32 != 0)
    }
}
