//! Follows an interface's calls of libffi, whose `ffi_cif` says how each value is passed.

use alloc::{string::String, vec::Vec};
use core::sync::atomic::Ordering::{Acquire, Release};

use seamsan_platform::arch::{Caller, HeldCall, LIBFFI_CONVENTION};
use seamsan_platform::hooks::Hook;
use seamsan_platform::memory::{peek, read_array};
use seamsan_process::modules::{self, Module};
use seamsan_process::tables::Table;
use seamsan_stacks::mix;
use seamsan_wire::foreign::{Field, Interface, Sign, Signature, Slot, Type, View, extend};

use super::callbacks::{self, Callback};
use super::plan::Memo;
use super::{Call, objects};
use crate::hooks::{self, Callers, Entry};
use crate::{patch, thread};

/// Offsets in an `ffi_cif`, which starts with its convention and its count of arguments, and in an `ffi_type`, which
/// starts with its size.
const ARGUMENT_TYPES: usize = 8;
const RESULT_TYPE: usize = 16;
const ALIGNMENT: usize = 8;
const CODE: usize = 10;
const ELEMENTS: usize = 16;
/// Interfaces describe the fields of a structure only as far as its registers depend on them.
const MAX_DESCRIBED: usize = 16;

// libffi's codes for types.
const VOID: u16 = 0;
const INT: u16 = 1;
const FLOAT: u16 = 2;
const DOUBLE: u16 = 3;
const LONG_DOUBLE: u16 = 4;
const UINT8: u16 = 5;
const SINT8: u16 = 6;
const UINT16: u16 = 7;
const SINT16: u16 = 8;
const UINT32: u16 = 9;
const SINT32: u16 = 10;
const UINT64: u16 = 11;
const SINT64: u16 = 12;
const STRUCT: u16 = 13;
const POINTER: u16 = 14;

/// Puts `hook`, which must lead to [`on_call`], before a module's calls of libffi. False if they can't be found.
/// None of the module's code may be running.
pub fn follow(module: &'static Module, hook: &'static Hook) -> bool {
    static NEW_CLOSURE: Hook = Hook { enter: on_new_closure, leave: None };
    hook_function(module, &["ffi_prep_closure_loc"], &NEW_CLOSURE);
    // cffi's wheels rename their copy.
    hook_function(module, &["ffi_call", "cffistatic_ffi_call"], hook)
}

fn hook_function(module: &'static Module, names: &[&str], hook: &'static Hook) -> bool {
    let name = names[0];
    if module.export(name).is_none()
        && let Some(&slot) = patch::import_slots(module, name).first()
    {
        // Of several copies of libffi, only a slot that is bound already tells which one is meant.
        let providers: Vec<_> = modules::loaded().filter(|it| it.export(name).is_some()).collect();
        let is_meant = |it: &&&Module| providers.len() == 1 || it.range.contains(&peek(slot));
        let (Some(provider), before) = (providers.iter().find(is_meant), peek(slot)) else { return false };
        // SAFETY: the hook is made for the function with this name.
        unsafe { hooks::hook_imports(module, provider, |it| (it == name.as_bytes()).then_some(hook)) };
        return peek(slot) != before;
    }
    let exported = names.iter().find_map(|name| module.export(name));
    let function = exported.or_else(|| module.private_symbol(name).map(|range| range.start));
    let entry = function.and_then(|function| Entry::prepare(module, function, hook, Callers::All));
    // SAFETY: as above, and the caller has promised that the function is not running.
    entry.is_some_and(|entry| unsafe { entry.install(module) })
}

/// An `ffi_cif`, which the program is about to use.
#[derive(Clone, Copy)]
struct Cif(usize);

impl Cif {
    #[inline(always)]
    fn argument_types(self) -> impl Iterator<Item = usize> {
        let types = peek(self.0 + ARGUMENT_TYPES);
        (0..peek(self.0) >> 32).map(move |index| peek(types + index * 8))
    }

    /// Equal for calls that pass the same classes and sizes.
    #[inline(always)]
    fn shape(self, function: usize) -> u64 {
        let add = |hash, kind: usize| mix(hash, (peek(kind) as u64) << 16 | u64::from(code_of(kind)));
        self.argument_types().fold(add(mix(peek(self.0) as u64, function as u64), peek(self.0 + RESULT_TYPE)), add)
    }

    fn signature(self) -> Option<Signature> {
        let is_usual = u32::from_ne_bytes(read_array(self.0)) == LIBFFI_CONVENTION;
        is_usual.then(|| Signature::new(self.argument_types().map(type_at), type_at(peek(self.0 + RESULT_TYPE))))
    }
}

#[inline(always)]
fn code_of(kind: usize) -> u16 {
    u16::from_ne_bytes(read_array(kind + CODE))
}

fn type_at(kind: usize) -> Type {
    let size = peek(kind);
    match code_of(kind) {
        VOID => Type::Void,
        FLOAT | DOUBLE | LONG_DOUBLE => Type::Float(size as u8),
        INT | SINT8 | SINT16 | SINT32 | SINT64 => Type::Integer(size as u8, Sign::Signed),
        UINT8 | UINT16 | UINT32 | UINT64 => Type::Integer(size as u8, Sign::Unsigned),
        STRUCT if size > MAX_DESCRIBED => Type::record(String::new(), size as u64, Vec::new()),
        STRUCT => small_record(kind).unwrap_or_default(),
        POINTER => Type::pointer_to(Type::Unknown),
        _ => Type::Unknown,
    }
}

/// None if the elements do not add up, as those do that ctypes makes up for a union or a packed structure.
fn small_record(kind: usize) -> Option<Type> {
    let alignment = |kind: usize| usize::from(u16::from_ne_bytes(read_array(kind + ALIGNMENT))).max(1);
    let (mut fields, mut end) = (Vec::new(), 0usize);
    for element in seamsan_platform::memory::pointers_at(peek(kind + ELEMENTS)).take(MAX_DESCRIBED + 1) {
        let offset = end.next_multiple_of(alignment(element));
        end = offset.checked_add(peek(element)).filter(|&end| end <= peek(kind))?;
        fields.push(Field { offset: offset as u64, kind: type_at(element), ..Field::default() });
    }
    (end.next_multiple_of(alignment(kind)) == peek(kind))
        .then(|| Type::record(String::new(), peek(kind) as u64, fields))
}

/// For `ffi_call(cif, function, result, values)`.
#[inline(always)]
pub fn on_call(interface: Interface, call: &mut HeldCall) {
    static PLANS: Table<1024> = Table::new();
    let (cif, function, values, caller) = (Cif(call.arguments[0]), call.arguments[1], call.arguments[3], call.caller());
    let Some(known) = PLANS.value(mix(cif.shape(function), interface as u64)) else { return };
    let plan = Memo(known).get_or_ask(|| {
        let signature = cif.signature().filter(|_| !is_interfaces_own(function, caller))?;
        Call { interface, function, signature, arguments: Vec::new() }.declaration(View::Libffi)
    });
    let is_reported =
        objects::is_expecting() && !is_interfaces_own(function, caller) && objects::on_call(function, caller);
    if let Some(plan) = plan.filter(|_| !is_reported) {
        plan.look(caller, |slot| match slot {
            Slot::Call => Some(0),
            Slot::Argument { index, .. } => value_of(cif.argument_types().nth(index)?, peek(values + index * 8)),
            Slot::Result | Slot::CallbackArgument(_) => None,
        });
        call.arguments[1] = plan.target(function);
    }
}

/// Such as the function behind `ctypes.cast`, which may be called while another call's arguments are converted.
fn is_interfaces_own(function: usize, caller: Caller) -> bool {
    modules::known_at(caller.cursor().pc).is_some_and(|module| module.range.contains(&function))
}

/// As libffi puts it into a register.
fn value_of(kind: usize, address: usize) -> Option<u64> {
    let (size, sign) = match code_of(kind) {
        INT | SINT8 | SINT16 | SINT32 | SINT64 => (peek(kind), Sign::Signed),
        UINT8 | UINT16 | UINT32 | UINT64 | POINTER => (peek(kind), Sign::Unsigned),
        _ => return None,
    };
    let mut bytes = [0; 8];
    seamsan_platform::memory::read(address, bytes.get_mut(..size)?);
    Some(extend(u64::from_le_bytes(bytes), size as u8, sign))
}

/// For `ffi_prep_closure_loc(closure, cif, handler, data, code)`.
fn on_new_closure(call: &mut HeldCall, function: usize) -> usize {
    static BEFORE_HANDLER: Hook = Hook { enter: on_callback, leave: None };
    let [_, cif, handler, _, code, _] = call.arguments;
    thread::in_checker(|| {
        let Some(callback) = Cif(cif).signature().and_then(|signature| callbacks::add(code, &signature)) else {
            return;
        };
        callback.handler.store(handler, Release);
        if callback.stub.load(Acquire) == 0 {
            callback.stub.store(super::stub_with(callback, handler, &BEFORE_HANDLER).unwrap_or(0), Release);
        }
        if let stub @ 1.. = callback.stub.load(Acquire) {
            call.arguments[2] = stub;
        }
    });
    function
}

/// For `handler(cif, result, values, data)`. The address of an integer is that of its whole register, or of its whole
/// place on the stack.
fn on_callback(call: &mut HeldCall, _: usize) -> usize {
    // SAFETY: only `on_new_closure` uses this hook.
    let callback: &Callback = unsafe { super::data_of(call) };
    if let Some(plan) = Memo(&callback.plan).get() {
        plan.look(call.caller(), |slot| match slot {
            Slot::CallbackArgument(index) => Some(peek(peek(call.arguments[2] + index * 8)) as u64),
            _ => None,
        });
    }
    callback.handler.load(Acquire)
}
