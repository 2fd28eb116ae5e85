//! Recognises R, and holds what the other parts need of it.

use alloc::boxed::Box;
use core::ops::Range;

use once_cell::race::OnceBox;
use seamsan_host::modules::Module;
use seamsan_host::{patch, run, thread};

pub struct Interpreter {
    pub module: &'static Module,
    pub eval: Range<usize>,
    pub allocate_vector: Range<usize>,
    pub run_with_cleanup: usize,
    /// The addresses of R's variables.
    pub innermost_context: usize,
    pub is_main_program: usize,
    /// Those of the stack of protected objects and of its height, where this build exports them.
    pub protected: Option<(usize, usize)>,
    /// The thread that loaded it.
    pub thread: usize,
}

static INTERPRETER: OnceBox<Interpreter> = OnceBox::new();

pub fn get() -> Option<&'static Interpreter> {
    INTERPRETER.get()
}

pub fn is_in(module: &Module) -> bool {
    module.link_map().symbol(b"Rf_initialize_R").is_some()
}

pub fn recognise(module: &'static Module) -> Option<&'static Interpreter> {
    let range = |name: &str| module.link_map().symbol(name.as_bytes()).map(|symbol| symbol.range());
    // A program that uses a variable has a copy of it, which R then uses too.
    let variable = |name| seamsan_host::modules::loaded().find_map(|module| module.export(name));
    let read = || {
        Some(Interpreter {
            module,
            eval: range("Rf_eval")?,
            allocate_vector: range("Rf_allocVector3")?,
            run_with_cleanup: module.export("R_ExecWithCleanup")?,
            innermost_context: variable("R_GlobalContext")?,
            is_main_program: variable("R_running_as_main_program")?,
            protected: variable("R_PPStack").zip(variable("R_PPStackTop")),
            thread: thread::identity(),
        })
    };
    // Vectors got today's header with ALTREP, and R 4 brought the second function.
    let is_known = ["R_make_altreal_class", "R_withCallingErrorHandler"].iter().all(|name| range(name).is_some());
    if read().filter(|_| is_known).is_none_or(|interpreter| INTERPRETER.set(Box::new(interpreter)).is_err()) {
        run::unwatched("this version of R has native stacks only, and its small vectors went unwatched");
        return None;
    }
    patch::pin(module);
    get()
}
