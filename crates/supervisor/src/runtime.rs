//! What a language runtime provides in the supervisor. Each one lives in its folder under `runtimes/`.

use std::ffi::OsString;
use std::path::Path;

use seamsan_report::{Finding, Frame, Stacks};

use crate::cli::Checks;
use crate::elf::Elf;
use crate::explainers::facts::{AbiMismatch, Facts};
use crate::findings::Draft;
use crate::modules::Modules;

/// A bad read that does no harm, in code that the user can't change.
pub struct Excuse {
    pub reason: &'static str,
    /// Where its authors discuss it.
    pub source: &'static str,
}

/// A build tool that starts the programs which are to be checked. It need not take the library itself.
pub struct Launcher {
    /// Changes its arguments, if it is the command.
    pub adjust: fn(&mut Vec<OsString>),
    /// What goes unwatched under it.
    pub gap: &'static str,
    /// What does besides, if another program has started it.
    pub gap_as_child: &'static str,
}

pub trait Runtime: Sync {
    /// The name under which its half in the process sends requests.
    fn name(&self) -> &'static str;

    /// Answers such a request.
    fn answer(&self, _request: &[u8]) -> Option<Vec<u8>> {
        None
    }

    fn launcher(&self, _program: &Elf) -> Option<&'static Launcher> {
        None
    }

    /// The line from which a compiler to C has made a frame's. `directory` is the run's.
    fn source_of(&self, _frame: &Frame, _directory: &Path) -> Option<Frame> {
        None
    }

    /// Whether a tool has written the frame to pass a call between languages. It is internal, wherever it lies.
    fn is_glue(&self, _frame: &Frame) -> bool {
        false
    }

    /// Whether the frame's task may go on in another thread, so that two threads are no sign of a race.
    fn moves_between_threads(&self, _frame: &Frame) -> bool {
        false
    }

    /// Whether a reader can skip the frame. Those in the runtime's own modules are known to be so already.
    fn is_internal(&self, _frame: &Frame) -> bool {
        false
    }

    /// Whether the frame only passes a call on, so that a block allocated through it is its caller's.
    fn is_wrapper(&self, _frame: &Frame) -> bool {
        false
    }

    /// Whether what is allocated under the frame is made once, as in an import or a compilation.
    fn is_setup(&self, _frame: &Frame) -> bool {
        false
    }

    /// Whether machine code that the runtime has made may have touched a block with these stacks.
    fn generates_code(&self, _stacks: &Stacks, _modules: &Modules) -> bool {
        false
    }

    /// A module on a failing stack that was built for another version of one of the runtime's libraries.
    fn abi_mismatch(&self, _stack: &[Frame], _modules: &Modules) -> Option<AbiMismatch> {
        None
    }

    /// The finding that replaces a crash whose cause the runtime has stated.
    fn diagnose(&self, _facts: &Facts) -> Option<Finding> {
        None
    }

    /// Names the parties to a finding and gives advice, if it concerns the runtime.
    fn explain(&self, _draft: &mut Draft, _checks: &Checks) {}

    /// The built-in suppression that covers a finding, if there is one.
    fn excuse(&self, _finding: &Finding) -> Option<Excuse> {
        None
    }
}

/// Whether a frame lies in a module whose file's name starts so.
pub fn is_in_module(frame: &Frame, prefix: &str) -> bool {
    frame.module.as_deref().is_some_and(|module| seamsan_report::file_name(module).starts_with(prefix))
}
