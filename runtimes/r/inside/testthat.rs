//! Starts the adapter for testthat as that package's library is loaded.

use seamsan_host::calls::call_address;
use seamsan_host::memory::{self, peek};
use seamsan_host::test_runs::{Concurrency, Script};
use seamsan_host::{modules, os};

use super::interpreter;

const SOURCE: &str = include_str!("follow_testthat.R");
static SCRIPT: Script = Script::new("testthat", Concurrency::Threads);

/// `symbol` is the address of the name that R is looking up.
pub fn before_lookup(symbol: usize) {
    // SAFETY: R is about to call this function of a package's, which may use all of its interface.
    if interpreter::get().is_some() && memory::string_at(symbol) == b"R_init_testthat" && unsafe { start() }.is_none() {
        SCRIPT.note_not_followed();
    }
}

/// # Safety
/// R must be free to run code.
unsafe fn start() -> Option<()> {
    // A program that uses a variable has a copy of it, which R then uses too.
    let base = peek(modules::loaded().find_map(|module| module.export("R_BaseEnv"))?);
    // SAFETY: each function gets what R's interface asks for. Errors are caught, and what is protected is released.
    unsafe {
        let kind = call("Rf_install", [c"native symbol".as_ptr() as usize])?;
        let function = call("Rf_protect", [call("R_MakeExternalPtr", [ask as *const () as usize, kind, kind])?])?;
        let parse = call("Rf_install", [c"str2lang".as_ptr() as usize])?;
        let evaluate = |head, argument| {
            let (expression, mut has_failed) = (call("Rf_protect", [call("Rf_lang2", [head, argument])?])?, 0i32);
            let value = call("R_tryEvalSilent", [expression, base, &raw mut has_failed as usize]);
            call("Rf_unprotect", [1]);
            value.filter(|_| has_failed == 0)
        };
        // `Rf_lang2` protects its arguments while it allocates.
        let outcome = text(SOURCE).and_then(|source| evaluate(parse, source)).and_then(|code| evaluate(code, function));
        call("Rf_unprotect", [1]);
        outcome.map(drop)
    }
}

/// From a string to a string, for `.Call`.
extern "C" fn ask(request: usize) -> usize {
    // SAFETY: the script passes one string.
    let answer = || unsafe {
        let request = memory::string_at(call("R_CHAR", [call("STRING_ELT", [request, 0])?])?);
        text(&SCRIPT.answer(&request))
    };
    answer().unwrap_or(request)
}

/// # Safety
/// R must be free to allocate.
unsafe fn text(text: &str) -> Option<usize> {
    const UTF_8: usize = 1;
    let text = os::terminated(text.as_bytes());
    // SAFETY: the text is terminated, and the outer function protects its argument.
    unsafe { call("Rf_ScalarString", [call("Rf_mkCharCE", [text.as_ptr() as usize, UTF_8])?]) }
}

/// # Safety
/// The arguments must be what the function takes.
unsafe fn call<const N: usize>(function: &str, arguments: [usize; N]) -> Option<usize> {
    // SAFETY: as the caller promised.
    Some(unsafe { call_address(interpreter::get()?.module.export(function)?, arguments) })
}
