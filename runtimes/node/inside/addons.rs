//! Puts a hook around each function that an add-on gives to JavaScript, through Node-API or through V8's own.

use alloc::vec::Vec;

use seamsan_host::calls::HeldCall;
use seamsan_host::hooks::{self, Hook};
use seamsan_host::memory::peek;
use seamsan_host::modules::{self, Whose};
use seamsan_host::{heap, run, stress, thread};

use super::v8::{self, Engine, Isolate};
use super::{buffers, calls, shutdown};

/// A `napi_property_descriptor`, and where it has its method, its getter and its setter.
type Property = [usize; 8];
const CALLBACKS: core::ops::Range<usize> = 2..5;

static AROUND_CALLBACK: Hook = Hook {
    enter: |call, callback| {
        let Some(isolate) = Isolate::current() else { return callback };
        // SAFETY: JavaScript has just called, and the add-on has done nothing yet.
        unsafe {
            if calls::enter(call, isolate)
                .is_some_and(|place| run::settings().gc_stress && stress::is_due((callback, place)))
            {
                isolate.collect();
            }
        }
        callback
    },
    leave: Some(|call| calls::leave(call)),
};

fn wrap(callback: &mut usize) {
    let Some(module) = modules::known_at(*callback).filter(|module| module.whose != Whose::Internal) else { return };
    if module.whose == Whose::Own || module.is_chosen || heap::is_thorough() {
        buffers::open_pool();
    }
    *callback = hooks::hooked(*callback, &AROUND_CALLBACK).unwrap_or(*callback);
}

/// The add-on's array may be constant. Node is done with the copy when the call returns, and calls hardly nest.
fn wrapped_properties(array: usize, count: usize) -> usize {
    let read = |index: usize| core::array::from_fn(|word| peek(array + index * size_of::<Property>() + word * 8));
    let mut properties: Vec<Property> = (0..count).map(read).collect();
    if properties.iter().flat_map(|property| &property[CALLBACKS]).all(|&callback| callback == 0) {
        return array;
    }
    properties.iter_mut().flat_map(|property| &mut property[CALLBACKS]).for_each(wrap);
    calls::keep_for_a_while(properties.into_flattened()).unwrap_or(array)
}

const fn with_callback<const PLACE: usize>() -> Hook {
    Hook {
        enter: |call, function| {
            wrap(&mut call.arguments[PLACE]);
            function
        },
        leave: None,
    }
}

static NEW_FUNCTION: Hook = with_callback::<3>();
static NEW_V8_FUNCTION: Hook = with_callback::<1>();

static NEW_PROPERTIES: Hook = Hook {
    enter: |call, function| {
        call.arguments[3] = wrapped_properties(call.arguments[3], call.arguments[2]);
        function
    },
    leave: None,
};

static NEW_CLASS: Hook = Hook {
    enter: |call, function| {
        wrap(&mut call.arguments[3]);
        // SAFETY: the function has a seventh argument.
        unsafe { call.set_seventh_argument(wrapped_properties(call.seventh_argument(), call.arguments[5])) };
        function
    },
    leave: None,
};

fn hook_for(name: &[u8]) -> Option<&'static Hook> {
    let is_v8s = [&b"_ZN2v816FunctionTemplate3NewE"[..], b"_ZN2v88Function3NewE"].iter().any(|it| name.starts_with(it));
    match name {
        b"napi_create_function" => Some(&NEW_FUNCTION),
        b"napi_define_properties" => Some(&NEW_PROPERTIES),
        b"napi_define_class" => Some(&NEW_CLASS),
        _ => is_v8s.then_some(&NEW_V8_FUNCTION),
    }
}

fn on_opened(call: &mut HeldCall) {
    if let Some((engine, addon)) = v8::get().zip(thread::in_checker(|| modules::of_handle(call.result))) {
        shutdown::note_addon();
        // SAFETY: each hook is made for the function with its name.
        thread::in_checker(|| unsafe { hooks::hook_imports(addon, engine.module, hook_for) });
        thread::in_checker(|| super::koffi::follow(addon));
        if hooks::imports_from(addon, engine.module) {
            // SAFETY: Node is about to call the add-on, which may run JavaScript.
            unsafe { super::test_runner::follow() };
        }
    }
}

/// An add-on that registers itself in a constructor is never looked into with `dlsym`.
pub fn follow_loading(engine: &Engine) {
    static AROUND_OPENING: Hook = Hook { enter: |_, function| function, leave: Some(on_opened) };
    for library in modules::loaded().filter(|module| module.export("dlopen").is_some()) {
        // SAFETY: the hook changes nothing. Node opens add-ons by absolute paths, which no RUNPATH bears on.
        unsafe { hooks::hook_imports(engine.module, library, |name| (name == b"dlopen").then_some(&AROUND_OPENING)) };
    }
}
