//! Compares each `ccall` with its function as it is compiled. One that needs watching is compiled to call a stub, so
//! that only a call which is made is reported, and the others cost nothing.

use alloc::vec::Vec;

use once_cell::race::OnceBox;
use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::foreign::direct::Stub;
use seamsan_host::foreign::{Argument, Call, Interface, Signature};
use seamsan_host::hooks::{Callers, Entry, Hook};
use seamsan_host::modules::{self, Module};
use seamsan_host::{Plugin, memory, next, run, thread};

use super::{CORE, Julia, field, frames, per_thread, types};

/// `emit_ccall(result, context, arguments, count)`, and `interpret_symbol_arg(context, target, expression, is_ccall, is_llvm)`.
const COMPILE: &str = "_ZL10emit_ccallR12jl_codectx_tPP11_jl_value_tm";
const FIND_TARGET: &str = "_ZL20interpret_symbol_argR12jl_codectx_tR16native_sym_arg_tP11_jl_value_tbb";
/// Words among those arguments.
const EXPRESSION: usize = 0;
const RESULT_TYPE: usize = 1;
const PARAMETER_TYPES: usize = 2;
/// Words of a target. An address that is known overrides the names.
const COMPUTED: usize = 0;
const ADDRESS: usize = 1;
const NAME: usize = 2;
const LIBRARY: usize = 3;
const LIBRARY_EXPRESSION: usize = 4;

static BEFORE_COMPILING: Hook = Hook {
    enter: |call, function| {
        per_thread::current().compiled_ccall.set(call.arguments[2]);
        function
    },
    leave: None,
};
static AROUND_FINDING: Hook = Hook { enter: |_, function| function, leave: Some(after_finding) };

/// Julia must not have started.
pub fn start(generator: &Module) {
    let prepare = |name, hook| Entry::prepare(generator, generator.private_symbol(name)?.start, hook, Callers::All);
    let entries = prepare(COMPILE, &BEFORE_COMPILING).zip(prepare(FIND_TARGET, &AROUND_FINDING));
    // SAFETY: nothing is being compiled, and the second function has no argument on the stack.
    if !entries.is_some_and(|(first, second)| unsafe { first.install(generator) && second.install(generator) }) {
        run::unwatched("Julia's ccalls were not compared with their functions: its compiler is not as expected");
    }
}

fn after_finding(call: &mut HeldCall) {
    let [context, target, expression, is_ccall, is_llvm, _] = call.arguments;
    let arguments = per_thread::current().compiled_ccall.replace(0);
    let is_plain =
        is_ccall as u8 != 0 && is_llvm as u8 == 0 && arguments != 0 && field(arguments, EXPRESSION) == expression;
    // An address that is written into an image would mean nothing to the next process.
    if !is_plain || !is_programs(context) || runtime("ijl_generating_output", []) as u32 != 0 {
        return;
    }
    let Some(function) = function_of(target) else { return };
    if !types::is_vector(field(arguments, PARAMETER_TYPES)) {
        return run::unwatched("Julia's ccalls were not compared with their functions: their types could not be read");
    }
    let (parameters, facts): (Vec<_>, Vec<Argument>) =
        types::items(field(arguments, PARAMETER_TYPES)).map(types::parameter).unzip();
    let signature = Signature::new(parameters, types::result(field(arguments, RESULT_TYPE)));
    let call = Call { interface: Interface::Ccall, function, signature, arguments: facts };
    if let Some(stub) = thread::in_checker(|| Stub::if_needed(call)) {
        // SAFETY: the target is a local variable of the compiler's, which it has just filled in.
        unsafe { *(target as *mut usize).add(ADDRESS) = stub.address };
    }
}

/// Calls one of the runtime's functions that neither collects nor throws.
pub fn runtime<const N: usize>(name: &str, arguments: [usize; N]) -> usize {
    // SAFETY: each caller passes what its function takes.
    CORE.get().and_then(|core| core.module.export(name)).map_or(0, |it| unsafe { call_address(it, arguments) })
}

/// None if it is only known when the call is made, or is Julia's own.
fn function_of(target: usize) -> Option<usize> {
    if field(target, COMPUTED) != 0 || field(target, LIBRARY_EXPRESSION) != 0 {
        return None;
    }
    let function = match (field(target, ADDRESS), field(target, NAME)) {
        (0, 0) => return None,
        (0, name) => {
            // The compiler is about to open the library in the same way.
            let library = Some(runtime("jl_get_library_", [field(target, LIBRARY), 0])).filter(|&it| it != 0)?;
            // SAFETY: these are a library's handle and a C string.
            unsafe { next!(dlsym).call([library, name]) }
        }
        (address, _) => address,
    };
    modules::at(function).filter(|module| !Julia.is_internal(module)).map(|_| function)
}

/// Whether the line that is being compiled does not come with Julia, whose own calls are inlined everywhere.
fn is_programs(context: usize) -> bool {
    const STEPS: [&str; 4] =
        ["LLVMGetCurrentDebugLocation2", "LLVMDILocationGetScope", "LLVMDIScopeGetFile", "LLVMDIFileGetFilename"];
    static FUNCTIONS: OnceBox<Option<Vec<usize>>> = OnceBox::new();
    let find = || {
        let llvm = modules::loaded().find(|it| it.file_name().starts_with(b"libLLVM") && Julia.is_internal(it))?;
        STEPS.iter().map(|name| llvm.export(name)).collect::<Option<Vec<_>>>()
    };
    let Some(functions) = FUNCTIONS.get_or_init(|| find().into()) else { return false };
    let mut length = 0u32;
    // SAFETY: a context starts with its builder, and each function takes what the one before gives. The last also
    // stores a length.
    let step =
        |it, &function| Some(unsafe { call_address(function, [it, &raw mut length as usize]) }).filter(|&it| it != 0);
    let Some(text) = functions.iter().try_fold(context, step) else { return false };
    let mut file = alloc::vec![0; length as usize];
    memory::read(text, &mut file) && !frames::is_shipped(&frames::frame(b"ccall", &file, 1))
}
