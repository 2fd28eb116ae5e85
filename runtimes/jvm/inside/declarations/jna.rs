//! JNA. libffi tells how each value is passed, and the arguments of `Function.invoke` tell what each pointer points to.

use alloc::{string::String, vec::Vec};
use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::foreign::{Argument, Call, Field, Interface, Items, Sign, Signature, Type, libffi, objects};
use seamsan_host::hooks::Hook;
use seamsan_host::modules::Module;
use seamsan_host::run;
use seamsan_host::stacks::mix;
use seamsan_host::tables::Table;

use super::LOCALS;
use crate::jni::{Env, Object};
use crate::jvmti::Jvmti;

/// Even the classes of the arguments are dear to learn, so after these calls of a function they are sampled.
const FIRST_CALLS: u32 = 16;

static BEFORE_LIBFFI: Hook = Hook {
    enter: |call, function| {
        libffi::on_call(Interface::Jna, call);
        function
    },
    leave: None,
};

pub fn module_ready(module: &'static Module) {
    if module.export("Java_com_sun_jna_Native_invokeInt").is_some() && !libffi::follow(module, &BEFORE_LIBFFI) {
        run::unwatched("calls through JNA were not compared: its libffi was not found");
    }
}

/// The native method that `Edit::AnnounceJnaCalls` adds.
#[unsafe(no_mangle)]
extern "C" fn Java_com_sun_jna_Function_seamsanBeforeCall(env: Env, _: Object, function: usize, arguments: Object) {
    static CALLS: Table<256> = Table::new();
    let Some(calls) = CALLS.value(function as u64).filter(|_| !arguments.is_null()) else { return };
    let count = calls.fetch_add(1, Relaxed);
    let round = if count < FIRST_CALLS { count } else { FIRST_CALLS + count.ilog2() };
    objects::expect(function, mix(function as u64, round.into()), || {
        let described = env.map_elements(arguments, |argument| describe(env, argument?));
        let (parameters, arguments): (Vec<_>, _) = described.into_iter().map(Option::unwrap_or_default).unzip();
        Some(Call {
            interface: Interface::Jna,
            function,
            signature: Signature::new(parameters, Type::Unknown),
            arguments,
        })
    });
}

/// By the letter that stands for it in a class's signature.
fn primitive(letter: &[u8]) -> Option<Type> {
    Some(match letter {
        b"B" => Type::Integer(1, Sign::Signed),
        b"S" => Type::Integer(2, Sign::Signed),
        b"I" => Type::Integer(4, Sign::Signed),
        b"J" | b"Lcom/sun/jna/NativeLong;" => Type::Integer(8, Sign::Signed),
        b"F" => Type::Float(4),
        b"D" => Type::Float(8),
        b"Lcom/sun/jna/Pointer;" | b"Ljava/lang/String;" => Type::pointer_to(Type::Unknown),
        _ => return None,
    })
}

fn describe(env: Env, argument: Object) -> Option<(Type, Argument)> {
    let signature = env.signature_of(argument)?;
    let pointer = |kind, items| Some((Type::pointer_to(kind), Argument { items, ..Argument::default() }));
    if let Some(name) = signature.strip_prefix(b"Lcom/sun/jna/ptr/").and_then(|it| it.strip_suffix(b"ByReference;")) {
        let letter: &[u8] = match name {
            b"Long" | b"NativeLong" => b"J",
            b"Pointer" => b"Lcom/sun/jna/Pointer;",
            _ => name.get(..1)?,
        };
        return pointer(primitive(letter)?, Items::One);
    }
    match (&signature[..], signature.starts_with(b"[").then(|| env.array_length(argument))) {
        (_, None) => structure(env, argument),
        (_, Some(0)) => None,
        ([_, letter], Some(length)) => {
            pointer(primitive(&[*letter])?, if length == 1 { Items::One } else { Items::Many })
        }
        _ => None,
    }
}

fn structure(env: Env, object: Object) -> Option<(Type, Argument)> {
    let class = env.class(c"com/sun/jna/Structure").filter(|&class| env.is_instance(object, class))?;
    let by_name = env.object_in(object, class, c"structFields", c"Ljava/util/Map;")?;
    let fields = env.call_object(by_name, c"values", c"()Ljava/util/Collection;")?;
    let fields = env.with_locals(LOCALS, || env.map_collection(fields, |it| field(env, it)))?;
    let (signature, size) = (env.signature_of(object)?, env.int_in(object, class, c"size")?);
    let name = signature.strip_suffix(b";")?.rsplit(|byte| b"/$".contains(byte)).next()?;
    let name = String::from_utf8_lossy(if signature.iter().any(|it| b"/$".contains(it)) { name } else { &name[1..] });
    let record = Type::record(name.into_owned(), size, fields);
    if env.is_instance(object, env.class(c"com/sun/jna/Structure$ByValue")?) {
        return Some((record, Argument::default()));
    }
    let memory = env.object_in(object, class, c"memory", c"Lcom/sun/jna/Pointer;").and_then(|it| env.signature_of(it));
    let array = env.object_in(object, class, c"array", c"[Lcom/sun/jna/Structure;");
    let argument = match array.map(|array| env.array_length(array)) {
        Some(2..) => Argument { items: Items::Many, ..Argument::default() },
        _ if memory.is_some_and(|it| it.ends_with(b"$AutoAllocated;")) => {
            Argument { room: Some(size), items: Items::One, given: None }
        }
        _ => Argument::default(),
    };
    Some((Type::pointer_to(record), argument))
}

fn field(env: Env, field: Object) -> Option<Field> {
    let class = env.class_of(field);
    let (size, offset) = (env.int_in(field, class, c"size")?, env.int_in(field, class, c"offset")?);
    let signature = Jvmti::get().class_signature(env.object_in(field, class, c"type", c"Ljava/lang/Class;")?)?;
    let kind = match signature.strip_prefix(b"[").and_then(primitive) {
        Some(item) => item.size().map(|each| Type::array_of(item, size / each)),
        None => primitive(&signature),
    };
    // A structure within it, or what a converter has made.
    let kind =
        kind.filter(|kind| kind.size() == Some(size)).unwrap_or_else(|| Type::record(String::new(), size, Vec::new()));
    Some(Field {
        name: env.unicode(env.object_in(field, class, c"name", c"Ljava/lang/String;")?),
        offset,
        kind,
        bits: None,
    })
}
