//! The Foreign Function API. A handle that needs watching is bound to a stub, so that only a call which is made is
//! reported, and the others cost nothing.

use alloc::{string::String, vec::Vec};
use core::ffi::CStr;

use seamsan_host::foreign::direct::Stub;
use seamsan_host::foreign::{Call, Field, Interface, Sign, Signature, Type, callbacks};
use seamsan_host::thread;

use super::{LOCALS, MAX_DEPTH};
use crate::jni::{Env, Object};

/// The native methods that `Edit::AnnounceLinking` adds. This one returns the symbol that is to be called.
#[unsafe(no_mangle)]
extern "C" fn Java_jdk_internal_foreign_abi_AbstractLinker_seamsanDowncall(
    env: Env,
    _: Object,
    symbol: Object,
    descriptor: Object,
) -> Object {
    let stub = || {
        let (function, signature) = describe(env, symbol, descriptor)?;
        let call = Call { interface: Interface::JavaLinker, function, signature, arguments: Vec::new() };
        moved(env, symbol, thread::in_checker(|| Stub::if_needed(call))?.address)
    };
    stub().unwrap_or(symbol)
}

#[unsafe(no_mangle)]
extern "C" fn Java_jdk_internal_foreign_abi_AbstractLinker_seamsanUpcall(
    env: Env,
    _: Object,
    stub: Object,
    descriptor: Object,
) {
    if let Some((address, signature)) = describe(env, stub, descriptor) {
        callbacks::add(address, &signature);
    }
}

/// A segment at another address, which keeps the library loaded and is closed with it as the symbol is.
fn moved(env: Env, symbol: Object, address: usize) -> Option<Object> {
    let class = env.class(c"jdk/internal/foreign/NativeMemorySegmentImpl").filter(|&it| env.is_instance(symbol, it))?;
    let scope = env.object_in(symbol, class, c"scope", c"Ljdk/internal/foreign/MemorySessionImpl;")?;
    let constructor = env.method_id(class, c"<init>", c"(JJZLjdk/internal/foreign/MemorySessionImpl;)V")?;
    let arguments = [address, 0, 0, scope.handle()];
    env.reference(30, [class.handle(), constructor, arguments.as_ptr() as usize])
}

fn describe(env: Env, segment: Object, descriptor: Object) -> Option<(usize, Signature)> {
    if segment.is_null() || descriptor.is_null() {
        return None;
    }
    env.with_locals(LOCALS, || {
        let layouts = env.call_object(descriptor, c"argumentLayouts", c"()Ljava/util/List;")?;
        let parameters = env.map_collection(layouts, |layout| Some(convert(env, layout, 0).unwrap_or_default()))?;
        let result = optional(env, descriptor, c"returnLayout");
        let result = result.map_or(Type::Void, |layout| convert(env, layout, 0).unwrap_or_default());
        Some((env.call_long(segment, c"address")?, Signature::new(parameters, result)))
    })
}

/// What a method's `Optional` holds.
fn optional(env: Env, object: Object, method: &CStr) -> Option<Object> {
    let optional = env.call_object(object, method, c"()Ljava/util/Optional;")?;
    env.object_in(optional, env.class_of(optional), c"value", c"Ljava/lang/Object;")
}

/// Only the outermost pointer is followed.
fn convert(env: Env, layout: Object, depth: usize) -> Option<Type> {
    let (class, size) =
        (env.signature_of(layout).filter(|_| depth < MAX_DEPTH)?, env.call_long(layout, c"byteSize")? as u64);
    let small = u8::try_from(size).ok();
    let name = || optional(env, layout, c"name").map_or_else(String::new, |name| env.unicode(name));
    Some(match class.strip_suffix(b"Impl;")?.rsplit(|byte| b"/$".contains(byte)).next()? {
        b"OfByte" | b"OfShort" | b"OfInt" | b"OfLong" => Type::Integer(small?, Sign::Signed),
        b"OfChar" => Type::Integer(small?, Sign::Unsigned),
        b"OfBoolean" => Type::Integer(small?, Sign::Boolean),
        b"OfFloat" | b"OfDouble" => Type::Float(small?),
        b"OfAddress" => {
            let target = optional(env, layout, c"targetLayout").filter(|_| depth == 0);
            Type::pointer_to(target.and_then(|target| convert(env, target, depth + 1)).unwrap_or_default())
        }
        b"PaddingLayout" => Type::Void,
        b"SequenceLayout" => {
            let item = env.call_object(layout, c"elementLayout", c"()Ljava/lang/foreign/MemoryLayout;")?;
            Type::array_of(convert(env, item, depth + 1)?, env.call_long(layout, c"elementCount")? as u64)
        }
        group @ (b"StructLayout" | b"UnionLayout") => {
            let (members, mut end) = (env.call_object(layout, c"memberLayouts", c"()Ljava/util/List;")?, 0u64);
            let mut fields = env.map_collection(members, |member| {
                let offset = if group == b"UnionLayout" { 0 } else { end };
                end = offset.saturating_add(env.call_long(member, c"byteSize")? as u64);
                let name = optional(env, member, c"name").map_or_else(String::new, |name| env.unicode(name));
                Some(Field { name, offset, kind: convert(env, member, depth + 1).unwrap_or_default(), bits: None })
            })?;
            fields.retain(|field| field.kind != Type::Void);
            Type::record(name(), size, fields)
        }
        _ => return None,
    })
}
