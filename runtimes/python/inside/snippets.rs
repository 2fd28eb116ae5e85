//! Pools that only Python code can open. The code is run when its package's extension module is about to start.

use alloc::{format, string::String};
use core::ffi::CStr;

use seamsan_host::{memory, os, run};

use super::interpreter::Interpreter;
use super::numba;

const AFTER_IMPORT: &str = include_str!("snippets/after_import.py");
const NUMBA: &str = include_str!("snippets/open_numba.py");
const ONNXRUNTIME: &str = include_str!("snippets/open_onnxruntime.py");

/// A `PyMethodDef`.
#[repr(C)]
pub struct Method {
    name: &'static core::ffi::c_char,
    function: extern "C" fn(usize, usize) -> usize,
    flags: usize,
    documentation: usize,
}

impl Method {
    pub const fn taking_one_object(name: &'static CStr, function: extern "C" fn(usize, usize) -> usize) -> Self {
        const METH_O: usize = 8;
        // SAFETY: a string has at least its terminator.
        Self { name: unsafe { &*name.as_ptr() }, function, flags: METH_O, documentation: 0 }
    }
}

/// `symbol` is what the program is looking up.
pub fn before_lookup(interpreter: &Interpreter, symbol: &[u8]) {
    let (package, source, arguments) = match symbol {
        b"PyInit__nrt_python" => {
            numba::register();
            let functions =
                [numba::allocate_array as *const (), numba::instrument_new_code as *const ()].map(|it| it as usize);
            ("Numba", NUMBA, format!(", {}, {}, {}", functions[0], functions[1], numba::GET_API.as_ptr() as usize))
        }
        b"PyInit_onnxruntime_pybind11_state" => ("ONNX Runtime", ONNXRUNTIME, String::new()),
        _ => return,
    };
    let notice = note_failure as *const () as usize;
    if !execute(
        interpreter,
        [AFTER_IMPORT, source, &format!("after_import({package:?}, {notice}, open_pools{arguments})")],
    ) {
        note_failure(os::terminated(package.as_bytes()).as_ptr() as usize);
    }
}

extern "C" fn note_failure(package: usize) {
    let package = memory::string_at(package);
    run::unwatched(&format!("the pools of this version of {} went unwatched", String::from_utf8_lossy(&package)));
}

/// Runs the sources in a namespace of their own.
fn execute(interpreter: &Interpreter, sources: [&str; 3]) -> bool {
    execute_as(interpreter, c"<seamsan>", &sources, None)
}

/// The same under any file name, and with an object in that namespace.
pub fn execute_as(interpreter: &Interpreter, file: &CStr, sources: &[&str], given: Option<(&CStr, usize)>) -> bool {
    const FILE_INPUT: usize = 257;
    // SAFETY: the first call confirms that the thread holds the GIL.
    // Each function gets what the C API asks for, and every new reference is dropped.
    unsafe {
        if interpreter.call("PyGILState_Check", []).is_none_or(|held| held as i32 == 0) {
            return false;
        }
        let object = |result: Option<usize>| result.filter(|&object| object != 0);
        let Some(names) = object(interpreter.call("PyDict_New", [])) else { return false };
        let builtins = interpreter.call("PyEval_GetBuiltins", []).unwrap_or(0);
        interpreter.call("PyDict_SetItemString", [names, c"__builtins__".as_ptr() as usize, builtins]);
        given.map(|(name, object)| interpreter.call("PyDict_SetItemString", [names, name.as_ptr() as usize, object]));
        let succeeded = sources.iter().all(|source| {
            let source = os::terminated(source.as_bytes());
            let code = object(
                interpreter.call("Py_CompileString", [source.as_ptr() as usize, file.as_ptr() as usize, FILE_INPUT]),
            );
            let result = code.and_then(|code| object(interpreter.call("PyEval_EvalCode", [code, names, names])));
            code.into_iter().chain(result).for_each(|object| _ = interpreter.call("Py_DecRef", [object]));
            result.is_some()
        });
        interpreter.call("PyErr_Clear", []);
        interpreter.call("Py_DecRef", [names]);
        succeeded
    }
}
