//! What the name of a Go function says. Both halves include this file.

/// Whether cgo has written the function, to call one of C's.
pub fn calls_c(function: &str) -> bool {
    function.contains("._Cfunc_") || function.contains("._C2func_")
}

/// Whether the function only passes a call on between Go and C.
pub fn is_glue(function: &str) -> bool {
    calls_c(function)
        || function.contains("._cgo_cmalloc")
        || function.starts_with("_cgoexp_")
        || function.starts_with("runtime.cgocall")
}

/// Whether a goroutine with this function runs what the collector has queued.
pub fn runs_finalizers(function: &str) -> bool {
    matches!(function, "runtime.runfinq" | "runtime.runFinalizers" | "runtime.runCleanups")
}
