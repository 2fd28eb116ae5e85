//! Julia's half in the supervisor: words findings in Julia's terms.

mod explain;

use seamsan_report::Frame;

use crate::cli::Checks;
use crate::findings::Draft;
use crate::runtime::Runtime;

pub struct Julia;

/// The name that the process gives to call wrappers and other code without a source.
const UNNAMED: &str = "(generated code)";

fn is_julia(frame: &Frame) -> bool {
    frame.language == "julia"
}

fn is_in_runtime(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(|module| module.contains("/libjulia-internal"))
}

fn is_named(frame: &Frame, names: &[&str]) -> bool {
    frame.function.as_deref().is_some_and(|function| names.contains(&function))
}

fn is_in_base(frame: &Frame, files: &[&str]) -> bool {
    let file = frame.file.as_deref().and_then(|file| file.rsplit_once("/share/julia/base/"));
    is_julia(frame) && file.is_some_and(|(_, file)| files.contains(&file))
}

impl Runtime for Julia {
    fn name(&self) -> &'static str {
        "julia"
    }

    fn is_internal(&self, frame: &Frame) -> bool {
        is_julia(frame) && is_named(frame, &[UNNAMED])
            || is_in_base(frame, &["client.jl", "loading.jl"])
            || is_in_base(frame, &["boot.jl", "Base.jl", "essentials.jl"])
                && is_named(frame, &["eval", "include", "IncludeInto", "invokelatest", "#invokelatest#2"])
    }

    fn is_wrapper(&self, frame: &Frame) -> bool {
        is_in_runtime(frame) || is_julia(frame) && is_named(frame, &[UNNAMED]) || is_in_base(frame, &["libc.jl"])
    }

    fn is_setup(&self, frame: &Frame) -> bool {
        is_julia(frame) && is_named(frame, &["__init__"]) || is_in_base(frame, &["loading.jl"])
    }

    fn explain(&self, draft: &mut Draft, checks: &Checks) {
        explain::explain(draft, checks);
    }
}
