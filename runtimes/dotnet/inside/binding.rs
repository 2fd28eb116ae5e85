//! The runtime looks up a P/Invoke's function in its first call, so the caller is on the stack and tells which
//! declaration is meant. The runtime is given a stub in the function's place only if the calls need watching.

use alloc::string::String;

use seamsan_host::calls::HeldCall;
use seamsan_host::foreign::direct::Stub;
use seamsan_host::foreign::{Call, Interface};
use seamsan_host::{memory, modules, run, stacks, thread};

use super::methods::{self, Place};
use super::request::Question;
use super::{assemblies, info, is_framework, stress};

/// The runtime's own frames between a managed caller and `dlsym` are fewer.
const MAX_FRAMES: usize = 32;

pub fn after_lookup(call: &mut HeldCall) {
    const EXECUTABLE: i32 = 4;
    let (Some(_), function @ 1..) = (info::get(), call.result) else { return };
    thread::in_checker(|| {
        let module = modules::at(function).filter(|module| !is_framework(module))?;
        module.segment_at(function).filter(|(_, protection)| protection & EXECUTABLE != 0)?;
        let frames = stacks::frames(call.caller().cursor()).take(MAX_FRAMES);
        let caller = frames.filter_map(|frame| methods::at(frame.pc - 1)).find(|place| place.method.is_some())?;
        let name = String::from_utf8(memory::string_at(call.arguments[1])).ok()?;
        match declared(&caller, name, function) {
            Some(declared) => call.result = Stub::if_needed(declared).map_or(function, |stub| stub.address),
            None if caller.is_own() => run::unwatched("a P/Invoke was not compared: its declaration could not be told"),
            None => {}
        }
        // What `NativeLibrary.GetExport` gives the program must be the function itself.
        if run::settings().gc_stress && !caller.method?.0.path.ends_with("/System.Private.CoreLib.dll") {
            call.result = stress::before(call.result)?;
        }
        Some(())
    });
}

fn declared(caller: &Place, name: String, function: usize) -> Option<Call> {
    let (assembly, method) = caller.method?;
    let question =
        Question::Declaration { method, offset: caller.offset, mapped: caller.mapped.clone(), function: name };
    let (signature, arguments) = assemblies::ask(&assembly.path, question)?;
    Some(Call { interface: Interface::PInvoke, function, signature, arguments })
}
