//! Makes JNA and the Foreign Function API show the agent their declarations.

use std::collections::BTreeMap;

use super::super::request::{JNA_FUNCTION, LINKER};
use super::class_file::{ClassFile, FIELD};
use super::code::Code;
use super::instruction::{self, ALOAD_0, INVOKESTATIC};

const ALOAD: u8 = 0x19;
const ALOAD_1: u8 = 0x2B;
const ALOAD_2: u8 = 0x2C;
const ASTORE_1: u8 = 0x4C;
const DUP: u8 = 0x59;
const ARETURN: u8 = 0xB0;
const GETFIELD: u8 = 0xB4;
/// The most words that an insertion has on the stack.
const PUSHED: u16 = 3;

const SEGMENT: &str = "Ljava/lang/foreign/MemorySegment;";
const DESCRIPTOR: &str = "Ljava/lang/foreign/FunctionDescriptor;";

#[derive(Clone, Copy)]
enum Place {
    Start,
    Returns,
}

/// Into the method with this name whose descriptor starts so.
fn insert(class: &mut ClassFile, name: &str, parameters: &str, place: Place, inserted: &[u8]) -> Option<()> {
    let pool = &class.pool;
    let mut named = class.methods.iter_mut().filter(|method| pool.text(method.name) == name.as_bytes());
    let body = named.find(|method| pool.text(method.descriptor).starts_with(parameters.as_bytes()))?.code(pool)?;
    let mut code = Code::parse(body)?;
    let offsets = match place {
        Place::Start => vec![0],
        Place::Returns => {
            instruction::decode(&code.bytes)?.iter().filter(|it| it.opcode == ARETURN).map(|it| it.offset).collect()
        }
    };
    code.max_stack = code.max_stack.checked_add(PUSHED)?;
    let insertions: BTreeMap<_, _> = offsets.into_iter().map(|offset| (offset, inserted.to_vec())).collect();
    *body = code.with_insertions(&insertions, pool)?.to_bytes();
    Some(())
}

/// Code that calls a new native method. The agent exports its function.
fn call_of_new(class: &mut ClassFile, owner: &str, name: &str, descriptor: &str) -> Option<Vec<u8>> {
    Some([&[INVOKESTATIC][..], &class.add_native_method(owner, name, descriptor)?.to_be_bytes()].concat())
}

/// Each call through an interface goes through this method, whose fourth argument holds the call's own.
pub fn announce_jna_calls(class: &mut ClassFile) -> Option<()> {
    const HOOK: (&str, &str) = ("seamsanBeforeCall", "(J[Ljava/lang/Object;)V");
    // Another agent may redefine a class from bytes that have been changed here before.
    if class.has_method(HOOK.0, HOOK.1) {
        return Some(());
    }
    let address = class.pool.add_member(FIELD, JNA_FUNCTION, "peer", "J")?.to_be_bytes();
    let code =
        [&[ALOAD_0, GETFIELD][..], &address, &[ALOAD, 4], &call_of_new(class, JNA_FUNCTION, HOOK.0, HOOK.1)?].concat();
    let parameters = "(Ljava/lang/reflect/Method;[Ljava/lang/Class;Ljava/lang/Class;[Ljava/lang/Object;";
    insert(class, "invoke", parameters, Place::Start, &code)
}

pub fn announce_linking(class: &mut ClassFile) -> Option<()> {
    let (for_downcall, for_upcall) = (format!("({SEGMENT}{DESCRIPTOR}){SEGMENT}"), format!("({SEGMENT}{DESCRIPTOR})V"));
    if class.has_method("seamsanUpcall", &for_upcall) {
        return Some(());
    }
    let downcall =
        [&[ALOAD_1, ALOAD_2][..], &call_of_new(class, LINKER, "seamsanDowncall", &for_downcall)?, &[ASTORE_1]].concat();
    let upcall = [&[DUP, ALOAD_2][..], &call_of_new(class, LINKER, "seamsanUpcall", &for_upcall)?].concat();
    insert(class, "downcallHandle", &format!("({SEGMENT}{DESCRIPTOR}"), Place::Start, &downcall)?;
    insert(class, "upcallStub", &format!("(Ljava/lang/invoke/MethodHandle;{DESCRIPTOR}"), Place::Returns, &upcall)
}
