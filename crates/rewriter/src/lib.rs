//! Makes a copy of machine code with probes before its accesses to memory.
//!
//! The module itself keeps its calls, so that return addresses, function pointers and unwind tables stay as they are.
//! Jumps over each function's entry and each return site lead into the copy. Whatever is not understood is left alone.
//!
//! | Step | Gives |
//! |---|---|
//! | [`code`], from a file or a compiler | bytes, and where the functions are |
//! | the processor's decoder | [`instruction`]s with their [`memory`] accesses, which are the same for every processor |
//! | [`program`] and [`patches`] | what is copied, and the jumps that lead there |
//! | [`passes`] | the probes of each function |
//! | the processor's copier, and [`output`] | the copy and its tables |
//!
//! Only an outline of each instruction is kept for the whole module. The rest is done one function at a time.
#![forbid(unsafe_code)]
#![cfg_attr(target_arch = "aarch64", allow(clippy::bad_bit_mask, reason = "its set of flags is empty"))]

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
mod buffer;
mod code;
mod instruction;
mod liveness;
mod memory;
mod output;
mod passes;
mod patches;
mod program;
mod self_reading;
#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod testing;
mod variables;

use seamsan_wire::image::Image;

pub use arch::{ELF_MACHINE, NAME as PROCESSOR};
pub use code::Code;
pub use output::Storage;
use program::Program;
pub use variables::{Anchor, Local, Variables};

/// It differs between any two builds that may make different copies.
pub const VERSION: &str = env!("REWRITER_VERSION");

/// Why a whole module is left alone.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("its file is not an {} program or library", arch::NAME)]
    Unreadable,
    #[error("it has no unwind tables, which tell where its functions are")]
    NoFunctions,
    #[error("the loader changes its code")]
    TextRelocations,
    #[error("its code relies on staying where it is, or as it is")]
    Immovable,
    #[error("it has too much code")]
    TooLarge,
    #[error("its copy can't be written: {0}")]
    Unwritable(#[from] std::io::Error),
}

/// Which probes a copy gets, besides the checks of the heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Accesses near each other share no check, so that each shows whether the bytes that it reads were ever set.
    pub checks_each_access: bool,
    /// Indexes into locals and globals.
    pub bounds: bool,
    /// Every pointer that leads into the stack.
    pub stack: bool,
    pub races: bool,
}

/// The copy goes to the first storage that `open` gives. The others hold its tables for a while.
pub fn rewrite<S: Storage>(
    code: &Code,
    variables: &Variables,
    options: Options,
    open: impl FnMut() -> std::io::Result<S>,
) -> Result<(S, Image), Refusal> {
    let mut program = Program::survey(code, options)?;
    let plan = patches::plan(&mut program);
    let mut output = output::Output::new(open)?;
    let mut layouts = variables::Layouts::new(code, variables, options);
    let mut copier = arch::Copier::new(code, &program, &plan);
    for function in program.functions.iter().filter(|it| it.is_copied || options.bounds && !it.is_gap) {
        let body = arch::decode(code, function.range.clone(), function.has_frame_pointer);
        let frame = layouts.add(&body);
        if function.is_copied {
            let live = liveness::before_each(&body, &program.boundary(code, function));
            let context = passes::Context { code, program: &program, plan: &plan, function, body: &body, live: &live };
            copier.add(function, &body, &live, passes::run(&context, frame.as_ref(), options));
            if copier.is_full() {
                output.add(copier.take_piece())?;
            }
        }
    }
    output.add(copier.take_piece())?;
    output.finish(code, &program, &plan, copier.finish(), layouts)
}
