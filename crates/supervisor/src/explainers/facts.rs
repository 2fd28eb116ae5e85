//! What is known of a failure, as plain data.

use std::fmt;
use std::ops::Range;

use seamsan_report::{Finding, Frame, Kind, file_name};
use seamsan_wire::ownership::is_system_library;
use seamsan_wire::scene::SymbolKind;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Facts {
    /// The crash or the heap error as it would be reported.
    pub failure: Finding,
    pub is_abort: bool,
    #[serde(default)]
    pub is_stack_overflow: bool,
    /// Those that the failing stack has to do with.
    pub bindings: Vec<Binding>,
    pub shadows: Vec<Shadow>,
    /// The unloaded module in which the faulting address lay.
    pub unload: Option<Unload>,
    pub ended_runtime: Option<String>,
    pub unlocked_runtime: Option<String>,
    /// What the innermost code outside the runtime calls through its imports. That may have jumped on to another function.
    pub called: Option<String>,
    /// All that are loaded, if the stack runs through one.
    pub openmp_runtimes: Vec<OpenMpRuntime>,
    pub abi_mismatch: Option<AbiMismatch>,
    pub last_words: LastWords,
    pub other_threads: Vec<Vec<Frame>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Library {
    pub path: String,
    pub package: Option<String>,
    pub is_installed: bool,
    pub is_executable: bool,
    /// Empty if the program started with it.
    pub loaded: Vec<Frame>,
}

/// A reference of `user` that leads to another copy of a symbol than the one that it was built for.
#[derive(Serialize, Deserialize)]
pub struct Binding {
    /// Demangled.
    pub name: String,
    pub kind: SymbolKind,
    pub is_weak: bool,
    pub user: Library,
    pub expected: Definition,
    pub bound: Definition,
    pub difference: Difference,
    pub contact: Contact,
}

#[derive(Serialize, Deserialize)]
pub struct Definition {
    pub library: Library,
    pub place: Frame,
}

/// How two copies of a symbol differ, from the least to the most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Difference {
    None,
    /// One source, as far as can be told, was compiled in two ways.
    Build,
    Code,
    Size {
        expected: u64,
        bound: u64,
    },
    /// What each copy takes or is, as in "`date *` (16 bytes)".
    Types {
        expected: String,
        bound: String,
    },
}

/// What a binding has to do with the failing stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contact {
    None,
    /// It is a variable, and a module that shares it is the one that failed.
    Shared,
    /// It is another member of the class whose method failed.
    SameClass,
    /// The stack passes through it.
    Through,
}

/// `user` got `taken` for a name under which its own search path has another library.
#[derive(Serialize, Deserialize)]
pub struct Shadow {
    pub user: Library,
    pub taken: Library,
    pub passed_over: Library,
    /// The function of `taken` that `user` calls in the failing stack, and how it differs from the other library's.
    pub call: Option<(String, Difference)>,
}

#[derive(Serialize, Deserialize)]
pub struct Unload {
    pub library: Library,
    pub addresses: Range<u64>,
    pub unloaded: Vec<Frame>,
    /// What lay at the faulting address.
    pub target: Frame,
}

#[derive(Serialize, Deserialize)]
pub struct OpenMpRuntime {
    pub library: Library,
    /// LLVM's and Intel's refuse to start beside each other. GCC's does not look.
    pub refuses_company: bool,
}

/// A module on the failing stack that was built for another version of its host. A runtime finds these.
#[derive(Serialize, Deserialize)]
pub struct AbiMismatch {
    pub module: String,
    pub host: String,
    /// Such as "a newer NumPy".
    pub built_for: String,
    /// How the failure came of it, if that is certain.
    pub deed: Option<String>,
    pub cure: String,
    /// The packages of `module` and `host`.
    pub packages: [Option<String>; 2],
}

#[derive(Default, Serialize, Deserialize)]
pub struct LastWords {
    pub abort_message: String,
    /// The type of the C++ exception that was being handled, and its `what()`.
    pub exception: Option<(String, String)>,
    pub error_output: String,
}

impl fmt::Display for Library {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&with_package(&self.path, &self.package))
    }
}

impl Library {
    pub fn name(&self) -> &str {
        file_name(&self.path)
    }

    pub fn holds(&self, frame: &Frame) -> bool {
        frame.module.as_ref() == Some(&self.path)
    }
}

pub fn with_package(path: &str, package: &Option<String>) -> String {
    match package {
        Some(package) => format!("{} ({package})", file_name(path)),
        None => file_name(path).into(),
    }
}

/// The loader, or the C or C++ library.
pub fn is_system(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(|module| is_system_library(file_name(module).as_bytes()))
}

/// The code of an interpreter or a virtual machine.
pub fn is_runtime(frame: &Frame) -> bool {
    frame.internal && frame.module.is_some() && !is_system(frame)
}

impl Facts {
    pub fn stack(&self) -> &[Frame] {
        &self.failure.stacks.access
    }

    pub fn is_crash(&self) -> bool {
        self.failure.kind == Kind::Crash
    }

    /// The innermost frame of a module that is no part of the system.
    pub fn failing_frame(&self) -> Option<&Frame> {
        self.stack().iter().find(|frame| frame.module.is_some() && !is_system(frame))
    }

    /// The failure under another kind. Its own sentence becomes help.
    pub fn explained_as(&self, kind: Kind, message: String) -> Finding {
        let help = vec![format!("the result: {}.", self.failure.message)];
        Finding { kind, message, help, ..self.failure.clone() }
    }

    /// For the explainers' tests.
    pub(super) fn record_if_asked(&self) {
        if let Some((path, json)) = std::env::var_os("SEAMSAN_FACTS").zip(serde_json::to_vec(self).ok()) {
            let _ = std::fs::write(path, json);
        }
    }
}
