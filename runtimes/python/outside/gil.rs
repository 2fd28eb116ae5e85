//! A call of the C API without the GIL. The interpreter then follows the thread's state, which is null.

use seamsan_report::{Finding, Kind};

use super::{is_foreign_call, is_python};
use crate::explainers::facts::{Facts, is_runtime};
use crate::findings::NULL_PAGES;

/// The starts of the names of the functions that need no GIL. If one crashes, the cause is another.
const NEEDING_NONE: [&str; 14] = [
    "PyConfig_",
    "PyEval_Acquire",
    "PyEval_RestoreThread",
    "PyGILState_",
    "PyInterpreterState_",
    "PyMem_Raw",
    "PyMutex_",
    "PyOS_",
    "PyThread",
    "PyTime_",
    "PyTraceMalloc_",
    "Py_AddPendingCall",
    "Py_DecodeLocale",
    "Py_EncodeLocale",
];

pub fn explain(facts: &Facts) -> Option<Finding> {
    let is_null = facts.is_crash() && facts.failure.access.as_ref()?.address < NULL_PAGES;
    if !is_null || facts.unlocked_runtime.as_deref() != Some("Python") {
        return None;
    }
    // The interpreter releases the GIL itself around other code, so the fault must be in its own.
    let (inner, outer) = facts.stack().split_at(facts.stack().iter().position(|frame| !is_runtime(frame))?);
    let names = [facts.called.as_deref(), inner.last()?.name()];
    let function = names.into_iter().flatten().find(|name| name.starts_with("Py") || name.starts_with("_Py"))?;
    let needs_none = NEEDING_NONE.iter().any(|start| function.trim_start_matches('_').starts_with(start));
    if needs_none || outer[0].internal || outer[0].is_managed() {
        return None;
    }
    let mut finding = facts.explained_as(Kind::InvalidCall, format!("{function}() was called without the GIL"));
    let mut callers = outer.iter().take_while(|frame| !frame.waiting);
    let cure = match callers.find(|frame| is_python(frame) || is_foreign_call(frame)) {
        Some(frame) if is_foreign_call(frame) => {
            "ctypes.CDLL and cffi release the GIL for each call. Load the library with ctypes.PyDLL, or take the GIL \
             with PyGILState_Ensure."
        }
        Some(_) => "move the call behind Py_END_ALLOW_THREADS, or take the GIL again with PyGILState_Ensure.",
        None => "this thread must take the GIL first. Put the call between PyGILState_Ensure and PyGILState_Release.",
    };
    finding.help.push(cure.into());
    Some(finding)
}
