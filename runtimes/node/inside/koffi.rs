//! Foreign calls through koffi. While its `func` makes a function, `dlsym` gives it a stub, and the `info` of what it has
//! made tells the stub its declaration.

use alloc::{collections::BTreeMap, vec::Vec};

use seamsan_host::calls::HeldCall;
use seamsan_host::foreign::direct::Stub;
use seamsan_host::foreign::{Call, Field, Interface, Sign, Signature, Type};
use seamsan_host::hooks::{self, Hook};
use seamsan_host::memory::{peek, string_at};
use seamsan_host::modules::{self, Module};
use seamsan_host::os::Lock;
use seamsan_host::{patch, thread};

use super::napi::{Reference, Value};

/// Records and arrays within each other.
const MAX_DEPTH: usize = 12;

/// For each thread that is in `func`, the function that it has looked up and its stub.
static DECLARING: Lock<BTreeMap<usize, Option<(usize, Stub)>>> = Lock::new(BTreeMap::new());
/// For each environment, the function that describes a type of koffi 2.
static INTROSPECT: Lock<BTreeMap<usize, Reference>> = Lock::new(BTreeMap::new());

static NEW_FUNCTION: Hook = Hook { enter: before_new_function, leave: Some(keep_introspect) };
static NEW_CLASS: Hook = Hook { enter: before_new_class, leave: None };
static AROUND_LOOKUP: Hook = Hook { enter: |_, function| function, leave: Some(after_lookup) };
static AROUND_FUNC: Hook = Hook {
    enter: |_, function| {
        DECLARING.lock().map(|mut declaring| declaring.insert(thread::identity(), None));
        function
    },
    leave: Some(after_func),
};

/// The add-on's other hooks must be in place, and it must not have started.
pub fn follow(addon: &Module) {
    if addon.file_name() != b"koffi.node" {
        return;
    }
    // koffi 2 makes `func` for each library, and koffi 3 has it in a class.
    put_first(addon, "napi_create_function", &NEW_FUNCTION);
    put_first(addon, "napi_define_class", &NEW_CLASS);
    for seamsan in modules::loaded().filter(|it| modules::is_seamsan(it.range.start)) {
        // SAFETY: the hook is made for this function.
        unsafe { hooks::hook_imports(addon, seamsan, |name| (name == b"dlsym").then_some(&AROUND_LOOKUP)) };
    }
}

/// Puts a hook before the one that every add-on has on a function.
fn put_first(addon: &Module, function: &str, hook: &'static Hook) {
    /// Each worker opens the add-on again.
    static STUBS: Lock<Vec<usize>> = Lock::new(Vec::new());
    if let Some(slot) = patch::import_slots(addon, function).pop()
        && let Some(mut stubs) = STUBS.lock()
        // A slot that still leads to the loader would lose the hook at its first call.
        && !addon.range.contains(&peek(slot))
        && !stubs.contains(&peek(slot))
        && let Some(stub) = hooks::hooked(peek(slot), hook)
    {
        stubs.push(stub);
        // SAFETY: the hook is made for the function with this name, and passes the call on.
        unsafe { patch::overwrite(addon, slot, &stub.to_ne_bytes()) };
    }
}

/// For `napi_define_class(env, name, length, constructor, data, count, properties, result)`.
fn before_new_class(call: &mut HeldCall, function: usize) -> usize {
    /// A property's words start with its name, and the third is its method.
    const WORDS: usize = 8;
    let mut words: Vec<_> =
        (0..call.arguments[5] * WORDS).map(|index| peek(call.seventh_argument() + index * 8)).collect();
    if let Some(property) = words.chunks_mut(WORDS).find(|it| it[0] != 0 && string_at(it[0]) == b"func")
        && let Some(stub) = hooks::hooked(property[2], &AROUND_FUNC)
    {
        property[2] = stub;
        // SAFETY: the function has a seventh argument. The copy is kept, since the add-on's array may be constant.
        unsafe { call.set_seventh_argument(words.leak().as_ptr() as usize) };
    }
    function
}

/// For `napi_create_function(env, name, length, callback, data, result)`.
fn before_new_function(call: &mut HeldCall, function: usize) -> usize {
    let mut name = if call.arguments[1] == 0 { Vec::new() } else { string_at(call.arguments[1]) };
    name.truncate(call.arguments[2]);
    if name == b"func" {
        call.arguments[3] = hooks::hooked(call.arguments[3], &AROUND_FUNC).unwrap_or(call.arguments[3]);
    }
    call.spare = usize::from(name == b"introspect");
    function
}

fn keep_introspect(call: &mut HeldCall) {
    let env = call.arguments[0];
    // SAFETY: with a status of zero, Node has just made this value.
    let function = (call.result as u32 == 0).then(|| unsafe { Value::new(env, peek(call.arguments[5])) });
    if let Some((reference, mut all)) = thread::in_checker(|| function.flatten()?.keep()).zip(INTROSPECT.lock()) {
        all.insert(env, reference);
    }
}

fn after_lookup(call: &mut HeldCall) {
    thread::in_checker(|| {
        let function = call.result;
        let is_code = |module: &Module| module.segment_at(function).is_some_and(|it| it.1 & libc::PROT_EXEC != 0);
        if modules::at(function).is_some_and(is_code)
            && let Some(mut declaring) = DECLARING.lock()
            && let Some(found) = declaring.get_mut(&thread::identity())
            && let Some(stub) = Stub::new(function)
        {
            call.result = stub.address;
            *found = Some((function, stub));
        }
    });
}

fn after_func(call: &mut HeldCall) {
    let found = DECLARING.lock().and_then(|mut declaring| declaring.remove(&thread::identity())?);
    // SAFETY: the callback has returned this, and its scope is still open.
    let Some(((function, stub), made)) = found.zip(unsafe { Value::new(call.arguments[0], call.result) }) else {
        return;
    };
    let introspect = INTROSPECT.lock().and_then(|all| made.resolve(all.get(&call.arguments[0])?));
    let types = Types { introspect };
    if let Some(mut signature) = made.property(c"info").and_then(|info| types.signature(info, 0)) {
        // Only a variadic function lacks this, and its other arguments may be anything.
        signature.parameters.extend(made.property(c"async").is_none().then(|| Type::Unknown.into()));
        stub.declare(Call { interface: Interface::Koffi, function, signature, arguments: Vec::new() });
    }
}

struct Types {
    introspect: Option<Value>,
}

impl Types {
    fn signature(&self, info: Value, depth: usize) -> Option<Signature> {
        let convert = |kind: Value| self.convert(kind, depth).unwrap_or_default();
        // koffi 3 has each type beside its direction.
        let parameters = info.property(c"arguments")?.items()?.into_iter().map(|it| it.property(c"type").unwrap_or(it));
        Some(Signature::new(parameters.map(convert), convert(info.property(c"result")?)))
    }

    /// Only the outermost pointer is followed.
    fn convert(&self, kind: Value, depth: usize) -> Option<Type> {
        let kind = if kind.property(c"primitive").is_some() { kind } else { self.introspect?.call(kind)? };
        let size = kind.property(c"size")?.number().filter(|_| depth < MAX_DEPTH)?;
        let (small, inner) = (u8::try_from(size).ok(), || self.convert(kind.property(c"ref")?, depth + 1));
        Some(match kind.property(c"primitive")?.text()?.as_str() {
            "Void" => Type::Void,
            "Bool" => Type::Integer(small?, Sign::Boolean),
            name if name.starts_with("Int") => Type::Integer(small?, Sign::Signed),
            name if name.starts_with("UInt") => Type::Integer(small?, Sign::Unsigned),
            name if name.starts_with("Float") => Type::Float(small?),
            "Pointer" if depth == 0 => Type::pointer_to(inner().unwrap_or_default()),
            "Callback"
                if depth == 0
                    && let Some(info) = kind.property(c"proto") =>
            {
                Type::pointer_to(Type::Function(self.signature(info, depth + 1)?.into()))
            }
            "Pointer" | "Callback" | "String" | "String16" | "String32" => Type::pointer_to(Type::Unknown),
            "Array" => Type::array_of(inner()?, kind.property(c"length")?.number()?),
            "Record" | "Union" => {
                let field = |member: Value| {
                    let kind = self.convert(member.property(c"type")?, depth + 1).unwrap_or_default();
                    let (name, offset) = (member.property(c"name")?.text()?, member.property(c"offset")?.number()?);
                    Some(Field { name, offset, kind, bits: None })
                };
                let fields = kind.property(c"members")?.values()?.into_iter().map(field).collect::<Option<_>>()?;
                let name = kind.property(c"name")?.text().filter(|name| !name.starts_with('<'));
                Type::record(name.unwrap_or_default(), size, fields)
            }
            _ => return None,
        })
    }
}
