//! The part of V8's C++ interface that is used. A `Local` is one word, and the `this` of its object's methods.

mod callbacks;

use alloc::{boxed::Box, format, string::String, vec::Vec};
use core::ops::Range;

use once_cell::race::OnceBox;
use seamsan_host::calls::call_address;
use seamsan_host::memory::{self, peek};
use seamsan_host::modules::Module;
use seamsan_host::stacks::Cursor;
use seamsan_host::{heap, lines, os, patch, run};

use super::arch;

/// Those of Node 20 to 24.
const VERSIONS: [&str; 3] = ["11.", "12.", "13."];
const MAX_FRAMES_AT_INCIDENT: usize = 128;

#[derive(Clone, Copy)]
enum Function {
    CurrentIsolate,
    AddressById,
    OpenScope,
    CloseScope,
    StackTrace,
    FrameCount,
    Frame,
    Location,
    ScriptName,
    Name,
    WriteText,
    Collect,
    Context,
    NewText,
    Compile,
    Run,
}

const SYMBOLS: [&str; 16] = [
    "_ZN2v87Isolate13TryGetCurrentEv",
    "_ZN2v88internal7Isolate19get_address_from_idENS0_16IsolateAddressIdE",
    "_ZN2v811HandleScopeC1EPNS_7IsolateE",
    "_ZN2v811HandleScopeD1Ev",
    "_ZN2v810StackTrace17CurrentStackTraceEPNS_7IsolateEiNS0_17StackTraceOptionsE",
    "_ZNK2v810StackTrace13GetFrameCountEv",
    "_ZNK2v810StackTrace8GetFrameEPNS_7IsolateEj",
    "_ZNK2v810StackFrame11GetLocationEv",
    "_ZNK2v810StackFrame13GetScriptNameEv",
    "_ZNK2v810StackFrame15GetFunctionNameEv",
    "_ZNK2v86String9WriteUtf8EPNS_7IsolateEPciPii",
    "_ZN2v87Isolate21LowMemoryNotificationEv",
    "_ZN2v87Isolate17GetCurrentContextEv",
    "_ZN2v86String11NewFromUtf8EPNS_7IsolateEPKcNS_13NewStringTypeEi",
    "_ZN2v86Script7CompileENS_5LocalINS_7ContextEEENS1_INS_6StringEEEPNS_12ScriptOriginE",
    "_ZN2v86Script3RunENS_5LocalINS_7ContextEEE",
];

pub struct Engine {
    pub module: &'static Module,
    /// The function through which V8 asks for an ArrayBuffer's memory. It may collect there.
    pub allocates_buffer: Range<usize>,
    functions: Vec<usize>,
}

static ENGINE: OnceBox<Engine> = OnceBox::new();

pub fn get() -> Option<&'static Engine> {
    ENGINE.get()
}

pub fn is_in(module: &Module) -> bool {
    module.link_map().symbol(b"napi_module_register").is_some()
}

pub fn recognise(module: &'static Module) -> Option<&'static Engine> {
    // SAFETY: the function returns a constant.
    let version = module.export("_ZN2v82V810GetVersionEv").map(|it| memory::string_at(unsafe { call_address(it, []) }));
    let version = String::from_utf8_lossy(version.as_deref().unwrap_or(b"?"));
    let read = || {
        // From Node 24 on, V8's insides are not exported.
        let allocates_buffer =
            patch::function(module, "_ZN2v88internal4Heap28AllocateExternalBackingStoreERKSt8functionIFPvmEEm")?;
        Some(Engine {
            module,
            allocates_buffer,
            functions: SYMBOLS
                .iter()
                .map(|name| patch::function(module, name).map(|it| it.start))
                .collect::<Option<_>>()?,
        })
    };
    let engine = VERSIONS.iter().any(|known| version.starts_with(known)).then(read).flatten();
    if engine.is_none_or(|engine| ENGINE.set(Box::new(engine)).is_err()) {
        run::unwatched(&format!(
            "Node.js with V8 {version} has native stacks only, and its small Buffers went unwatched"
        ));
        return None;
    }
    patch::pin(module);
    get()
}

/// A frame's function, script and line.
type Names = (Vec<u8>, Vec<u8>, u32);

/// The calling thread's.
#[derive(Clone, Copy)]
pub struct Isolate {
    engine: &'static Engine,
    address: usize,
}

impl Isolate {
    pub fn current() -> Option<Self> {
        let engine = get()?;
        // SAFETY: the function reads a variable of the thread's.
        let address = unsafe { call_address(engine.functions[Function::CurrentIsolate as usize], []) };
        // V8 frees an isolate, and then more, before it clears that variable.
        let is_freed = heap::is_ours(address) && heap::live_block_at(address).is_none();
        (address != 0 && !is_freed).then_some(Self { engine, address })
    }

    /// # Safety
    /// The arguments must be what the function takes.
    unsafe fn call<const N: usize>(self, function: Function, arguments: [usize; N]) -> usize {
        // SAFETY: as the caller promised. V8 throws no C++ exception.
        unsafe { call_address(self.engine.functions[function as usize], arguments) }
    }

    fn exit_frame_variable(self) -> usize {
        const EXIT_FRAME: usize = 1;
        // SAFETY: the function only looks into a table.
        unsafe { self.call(Function::AddressById, [self.address, EXIT_FRAME]) }
    }

    /// The frame through which JavaScript has called native code, or zero while it runs itself.
    pub fn exit_frame(self) -> usize {
        peek(self.exit_frame_variable())
    }

    /// # Safety
    /// V8 must be free to allocate and to collect.
    unsafe fn in_scope<T>(self, work: impl FnOnce() -> T) -> T {
        let mut scope = [0usize; 8];
        // SAFETY: the array has room for a `HandleScope`.
        unsafe { self.call(Function::OpenScope, [scope.as_mut_ptr() as usize, self.address]) };
        let result = work();
        // SAFETY: it was opened above.
        unsafe { self.call(Function::CloseScope, [scope.as_mut_ptr() as usize]) };
        result
    }

    /// # Safety
    /// As for [`Self::in_scope`].
    unsafe fn names(self, limit: usize) -> Vec<Names> {
        const DETAILED: usize = 0x7F;
        const WITHOUT_TERMINATOR: usize = 2;
        let mut buffer = alloc::vec![0u8; 1024];
        // SAFETY: each function gets the object that the one before has returned, and a text is cut to the buffer.
        unsafe {
            self.in_scope(|| {
                let trace = self.call(Function::StackTrace, [self.address, limit, DETAILED]);
                let read = |index: u32| {
                    let frame = self.call(Function::Frame, [trace, self.address, index as usize]);
                    let [function, script] = [Function::Name, Function::ScriptName].map(|function| {
                        let (text, start, room) =
                            (self.call(function, [frame]), buffer.as_mut_ptr() as usize, buffer.len());
                        let write =
                            || self.call(Function::WriteText, [text, self.address, start, room, 0, WITHOUT_TERMINATOR]);
                        let length = if text == 0 { 0 } else { write() as u32 as usize };
                        buffer[..length].to_vec()
                    });
                    (function, script, (self.call(Function::Location, [frame]) as u32).wrapping_add(1))
                };
                (0..self.call(Function::FrameCount, [trace]) as u32).map(read).collect()
            })
        }
    }

    /// # Safety
    /// As for [`Self::in_scope`].
    pub unsafe fn frames(self, limit: usize) -> Vec<u64> {
        // SAFETY: as the caller promised.
        unsafe { self.names(limit) }.iter().filter_map(number).collect()
    }

    /// V8 is not ready to be asked at any instruction, and may crash then. So a copy of the process is asked.
    pub fn frames_at_incident(self, from: Cursor) -> Vec<u64> {
        os::show_copies_all_memory();
        let ask = |start: Option<Cursor>| {
            let answer = os::ask_copy(Some(from.sp), || {
                let frame = start.map(arch::ExitFrame::above);
                // SAFETY: whatever happens stays in the copy.
                unsafe {
                    if let Some(frame) = frame.as_ref() {
                        *(self.exit_frame_variable() as *mut usize) = frame.address();
                    }
                    seamsan_host::encode(&self.names(MAX_FRAMES_AT_INCIDENT))
                }
            });
            answer.and_then(|answer| seamsan_host::decode_slice::<Vec<Names>>(&answer)).unwrap_or_default()
        };
        let names = match self.exit_frame() {
            0 => {
                arch::likely_frames(from).into_iter().rev().map(Some).map(ask).max_by_key(Vec::len).unwrap_or_default()
            }
            _ => ask(None),
        };
        names.iter().filter_map(number).collect()
    }

    /// # Safety
    /// As for [`Self::in_scope`].
    pub unsafe fn collect(self) {
        // SAFETY: as the caller promised.
        unsafe { self.call(Function::Collect, [self.address]) };
    }

    /// # Safety
    /// V8 must be free to run JavaScript, and the script must not throw.
    pub unsafe fn run(self, source: &str) {
        let present = |local: usize| (local != 0).then_some(local);
        // SAFETY: each function gets the objects that those before have returned.
        unsafe {
            self.in_scope(|| {
                let context = present(self.call(Function::Context, [self.address]))?;
                let text =
                    present(self.call(Function::NewText, [self.address, source.as_ptr() as usize, 0, source.len()]))?;
                present(self.call(Function::Run, [present(self.call(Function::Compile, [context, text, 0]))?, context]))
            })
        };
    }
}

/// A module of ECMAScript's is named by its URL.
fn number((function, script, line): &Names) -> Option<u64> {
    let path = script.strip_prefix(b"file://").map(|url| percent_encoding::percent_decode(url).collect::<Vec<_>>());
    let file = Some(path.as_ref().unwrap_or(script).as_slice()).filter(|file| !file.is_empty());
    let function = if function.is_empty() { b"<anonymous>" } else { &function[..] };
    lines::number("javascript", function, file, (*line > 0).then_some(*line))
}
