//! Puts findings in Python's terms.

mod compiled;
mod cython;
mod explain;
mod gil;
mod numpy_abi;
mod numpy_table;

use std::path::Path;

use seamsan_report::{Finding, Frame, Kind, Operation, Stacks, file_name};

use crate::cli::Checks;
use crate::explainers::facts::{AbiMismatch, Facts};
use crate::findings::Draft;
use crate::modules::Modules;
use crate::runtime::{Excuse, Runtime};

pub struct Python;

fn is_python(frame: &Frame) -> bool {
    frame.language == "python"
}

fn file_has(frame: &Frame, parts: &[&str]) -> bool {
    is_python(frame) && frame.file.as_deref().is_some_and(|file| parts.iter().any(|part| file.contains(part)))
}

fn module_is(frame: &Frame, prefixes: &[&str]) -> bool {
    let name = frame.module.as_deref().and_then(|module| Path::new(module).file_name()?.to_str());
    name.is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
}

fn is_foreign_call(frame: &Frame) -> bool {
    module_is(frame, &["libffi", "_ctypes.", "_cffi_backend."])
}

impl Runtime for Python {
    fn name(&self) -> &'static str {
        "python"
    }

    fn answer(&self, request: &[u8]) -> Option<Vec<u8>> {
        let (address, image): (Option<u64>, Vec<u8>) = seamsan_wire::decode_slice(request)?;
        match address {
            Some(address) => compiled::locate(&image, address).map(|answer| seamsan_wire::encode(&answer)),
            None => compiled::contents(&image).map(|answer| seamsan_wire::encode(&answer)),
        }
    }

    fn source_of(&self, frame: &Frame, directory: &Path) -> Option<Frame> {
        cython::source_of(frame, directory)
    }

    fn is_internal(&self, frame: &Frame) -> bool {
        let is_numba_glue = frame.language == "numba"
            && frame.line.is_none()
            && frame.function.as_deref().is_some_and(compiled::is_glue);
        is_foreign_call(frame)
            || is_numba_glue
            || module_is(frame, &["_dispatcher.", "_nrt_python."])
            || file_has(frame, &["<frozen ", "<seamsan>"])
    }

    fn is_setup(&self, frame: &Frame) -> bool {
        // What starts a daemon thread is abandoned with that thread.
        let starts_thread = file_has(frame, &["/threading.py"])
            && frame.function.as_deref().is_some_and(|name| name.ends_with("start"));
        starts_thread
            || file_has(frame, &["<frozen importlib", "/importlib/", "/numba/core/", "/llvmlite/", "<seamsan>"])
    }

    /// Numba's functions are mostly given their arrays, so no stack need show them.
    fn generates_code(&self, stacks: &Stacks, modules: &Modules) -> bool {
        let has_numba =
            || modules.all().iter().any(|it| file_name(&it.path.to_string_lossy()).starts_with("libllvmlite"));
        stacks.alloc.iter().any(is_python) && has_numba()
    }

    fn abi_mismatch(&self, stack: &[Frame], modules: &Modules) -> Option<AbiMismatch> {
        numpy_abi::mismatch(stack, modules)
    }

    /// Any program with a daemon thread can meet this race. The thread only tests a flag, and never runs Python again.
    fn excuse(&self, finding: &Finding) -> Option<Excuse> {
        let reader = finding.stacks.access.iter().find(|frame| !frame.inlined)?.function.as_deref()?;
        let mut freers = finding.stacks.free.iter().filter_map(|frame| frame.function.as_deref());
        let is_read = finding.kind == Kind::UseAfterFree && finding.access.as_ref()?.operation == Operation::Read;
        (is_read && reader == "drop_gil" && freers.any(|name| name == "_PyThreadState_DeleteList")).then_some(Excuse {
            reason: "CPython 3.13 frees a daemon thread's state at exit while that thread is still releasing the GIL",
            source: "https://github.com/python/cpython/issues/124878",
        })
    }

    fn diagnose(&self, facts: &Facts) -> Option<Finding> {
        gil::explain(facts)
    }

    fn explain(&self, draft: &mut Draft, _: &Checks) {
        explain::explain(draft);
    }
}
