//! `--gc-stress`: collects as an extension's method starts, which shows a missing mark, and before its calls that
//! allocate, which shows a missing `RB_GC_GUARD`.

use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::hooks::{self, Hook};
use seamsan_host::modules::{Module, Whose};
use seamsan_host::{run, stress};

use super::interpreter;

/// The starts of the names of functions that may always collect. Before any other, a collection would be a false alarm.
const ALLOCATING: &str = "rb_str_new rb_str_buf_new rb_str_dup rb_str_plus rb_str_times rb_utf8_str_new rb_enc_str_new \
    rb_usascii_str_new rb_external_str_new rb_sprintf rb_enc_sprintf rb_ary_new rb_ary_dup rb_assoc_new rb_hash_new \
    rb_obj_alloc rb_class_new_instance rb_struct_new rb_data_object_ rb_data_typed_object_ rb_funcall rb_yield rb_inspect";
/// Those whose third argument is a method's function.
const DEFINING: &str = "rb_define_method rb_define_private_method rb_define_singleton_method rb_define_module_function";

static BEFORE_ALLOCATING: Hook = Hook {
    enter: |call, function| {
        before_allocating(call);
        function
    },
    leave: None,
};

static BEFORE_METHOD: Hook = Hook {
    enter: |_, method| {
        collect_if_due(method);
        method
    },
    leave: None,
};

const fn defining<const PLACE: usize>() -> Hook {
    Hook {
        enter: |call, function| {
            // Ruby compares methods with some of its own.
            let method = Some(call.arguments[PLACE])
                .filter(|it| interpreter::module().is_some_and(|ruby| !ruby.range.contains(it)));
            call.arguments[PLACE] =
                method.and_then(|it| hooks::hooked(it, &BEFORE_METHOD)).unwrap_or(call.arguments[PLACE]);
            function
        },
        leave: None,
    }
}

static DEFINING_METHOD: Hook = defining::<2>();
static DEFINING_GLOBAL: Hook = defining::<1>();

pub fn hook_for(module: &Module, name: &[u8]) -> Option<&'static Hook> {
    match name {
        _ if !run::settings().gc_stress || module.whose != Whose::Own && !module.is_chosen => None,
        b"rb_define_global_function" => Some(&DEFINING_GLOBAL),
        _ if DEFINING.split(' ').any(|known| known.as_bytes() == name) => Some(&DEFINING_METHOD),
        _ => {
            ALLOCATING.split_whitespace().any(|start| name.starts_with(start.as_bytes())).then_some(&BEFORE_ALLOCATING)
        }
    }
}

pub fn before_allocating(call: &HeldCall) {
    if run::settings().gc_stress {
        collect_if_due(call.caller().cursor().pc);
    }
}

fn collect_if_due(site: usize) {
    let interpreter = interpreter::get().filter(|it| it.has_lock() && !it.is_collecting() && stress::is_due(site));
    let functions = ["rb_gc_disable", "rb_gc_enable", "rb_gc"].map(|name| interpreter?.module.export(name));
    let [Some(disable), Some(enable), Some(collect)] = functions else { return };
    // SAFETY: the thread holds the lock. The call's arguments are on the stack, where the collector finds them.
    unsafe {
        // From 3.4 on, `rb_gc` collects even where the program has forbidden that. Only this call tells whether it has.
        let was_disabled = call_address(disable, []) != 0;
        if !was_disabled {
            call_address(enable, []);
            clear_dead_stack();
            call_address(collect, []);
        }
    }
}

/// The collector's frames would cover words that earlier calls have left, and it would take those for roots.
#[inline(never)]
fn clear_dead_stack() {
    core::hint::black_box(&mut [0usize; 1024]);
}
