//! Foreign calls through ctypes, and through cffi in its ABI mode. libffi tells how each value is passed, and a hook on
//! the `tp_call` of their functions tells what each pointer points to.

mod arrays;
mod cffi;
mod ctypes;
mod object;

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceRef;
use seamsan_host::foreign::{Interface, libffi};
use seamsan_host::hooks::{self, Hook};
use seamsan_host::memory::{peek, string_at};
use seamsan_host::modules::Module;
use seamsan_host::{holding, patch, run};

use super::interpreter::{self, Interpreter};
use super::layout::TYPE_NAME;

const TYPE_CALL: usize = 128;
/// Where a `PyType_Spec` has its slots, each of which is a number and a function.
const SPEC_SLOTS: usize = 24;
const CALL_SLOT: u32 = 50;

struct Adapter {
    name: &'static str,
    /// What the type of its functions has been called.
    type_names: [&'static [u8]; 2],
    before_libffi: Hook,
    before_call: unsafe extern "C" fn(),
    call: AtomicUsize,
    module: OnceRef<'static, Module>,
    /// That is said once a call is made. Many programs only import ctypes.
    lacks_libffi: AtomicBool,
}

macro_rules! adapter {
    ($interface:ident, $module:ident, $type_names:expr, $itself:ident) => {{
        holding!(fn before_call => |call| {
            if let Some(interpreter) = interpreter::get().filter(|_| $itself.is_complete()) {
                // SAFETY: these are the arguments of `tp_call`, whose caller is attached to the interpreter.
                unsafe { $module::before_call(interpreter, call.arguments[0], call.arguments[1]) };
            }
            $itself.call.load(Relaxed)
        });
        Adapter {
            name: stringify!($module),
            type_names: $type_names,
            before_libffi: Hook {
                enter: |call, function| {
                    libffi::on_call(Interface::$interface, call);
                    function
                },
                leave: None,
            },
            before_call,
            call: AtomicUsize::new(0),
            module: OnceRef::new(),
            lacks_libffi: AtomicBool::new(false),
        }
    }};
}

static CTYPES: Adapter = adapter!(Ctypes, ctypes, [b"_ctypes.CFuncPtr", b"_ctypes.PyCFuncPtr"], CTYPES);
static CFFI: Adapter = adapter!(Cffi, cffi, [b"_cffi_backend._CDataBase", b"_cffi_backend.CData"], CFFI);

pub fn module_ready(module: &'static Module) {
    if module.file_name().starts_with(b"_ctypes.") {
        CTYPES.follow(module);
    } else if module.file_name().starts_with(b"_cffi_backend.") {
        CFFI.follow(module);
    } else if super::numpy::is_in(module) {
        arrays::expect();
    }
}

/// Some builds have ctypes within the interpreter. It is followed when it is imported.
pub fn follow_built_in_ctypes(interpreter: &Interpreter) {
    static BEFORE_START: Hook = Hook {
        enter: |_, function| {
            if let Some(it) = interpreter::get() {
                seamsan_host::thread::in_checker(|| CTYPES.follow(it.module));
            }
            function
        },
        leave: None,
    };
    let Some(table) = interpreter.module.export("PyImport_Inittab").map(peek) else { return };
    let is_ctypes = |&entry: &usize| seamsan_host::memory::read_array(peek(entry)) == *b"_ctypes\0";
    let mut entries = (table..).step_by(16).take_while(|&entry| peek(entry) != 0);
    if let Some(entry) = entries.find(is_ctypes)
        && let Some(stub) = hooks::hooked(peek(entry + 8), &BEFORE_START)
    {
        // SAFETY: the word is the module's function of initialisation, for which the stub stands.
        unsafe { patch::overwrite(interpreter.module, entry + 8, &stub.to_ne_bytes()) };
    }
}

impl Adapter {
    /// The module must not have been initialised, since subclasses copy the slot.
    fn follow(&'static self, module: &'static Module) {
        if self.module.set(module).is_err() {
            return;
        }
        self.lacks_libffi.store(!libffi::follow(module, &self.before_libffi), Relaxed);
        if let Some(slot) = self.call_slot(module) {
            self.call.store(peek(slot), Relaxed);
            // SAFETY: the type is not in use yet, and the hook goes on to its function.
            unsafe { patch::overwrite(module, slot, &(self.before_call as usize).to_ne_bytes()) };
        } else {
            run::unwatched(&alloc::format!("what {}'s pointers point to was not compared with C's types", self.name));
        }
    }

    #[inline(always)]
    fn is_in_module(&self, address: usize) -> bool {
        self.module.get().is_some_and(|module| module.range.contains(&address))
    }

    #[inline(always)]
    fn is_complete(&self) -> bool {
        if self.lacks_libffi.load(Relaxed) {
            let sentence = alloc::format!("calls through {} were not compared: its libffi was not found", self.name);
            seamsan_host::thread::in_checker(|| run::unwatched(&sentence));
        }
        !self.lacks_libffi.load(Relaxed)
    }

    /// The type is found by its name, in a static type or in the specification of one.
    fn call_slot(&self, module: &Module) -> Option<usize> {
        let has = |address, flag| module.segment_at(address).is_some_and(|(_, protection)| protection & flag != 0);
        let data = module.segments.iter().filter(|(_, protection)| protection & libc::PROT_WRITE != 0);
        let mut places = data
            .flat_map(|(range, _)| (range.start.next_multiple_of(8)..range.end.saturating_sub(TYPE_CALL)).step_by(8));
        let is_name = |text: usize| {
            has(text, libc::PROT_READ)
                && seamsan_host::memory::read_array(text) == *b"_"
                && self.type_names.contains(&&string_at(text)[..])
        };
        let name = places.find(|&place| is_name(peek(place)))?;
        let slots = peek(name + SPEC_SLOTS);
        let slot = match has(slots, libc::PROT_WRITE) {
            true => (slots..).step_by(16).take_while(|&it| peek(it) != 0).find(|&it| peek(it) as u32 == CALL_SLOT)? + 8,
            false => name - TYPE_NAME + TYPE_CALL,
        };
        has(peek(slot), libc::PROT_EXEC).then_some(slot)
    }
}
