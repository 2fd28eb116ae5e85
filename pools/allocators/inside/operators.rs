//! The allocators' own `new` and `delete`, which do not pass through their `malloc` and `free`.

#![forbid(unsafe_code)]

use alloc::collections::BTreeMap;

use seamsan_host::hooks::Hook;
use seamsan_host::modules::Module;

use super::calls::allocate_or_pass_on;
use super::names::{Allocator, FREE, hook, hooked_functions, product, size};

static NEW: Hook = hook(|call, original| allocate_or_pass_on(call, original, size(call, 0)));
static NEW_ALIGNED: Hook =
    hook(|call, original| allocate_or_pass_on(call, original, size(call, 0).aligned(call.arguments[1])));
static NEW_ROW: Hook = hook(|call, original| allocate_or_pass_on(call, original, product(call, 0)));

/// What the allocators offer to those who write operators.
static HELPERS: [(&str, &Hook); 3] = [
    ("mi_new mi_new_nothrow tc_new tc_newarray tc_new_nothrow tc_newarray_nothrow", &NEW),
    (
        "mi_new_aligned mi_new_aligned_nothrow tc_new_aligned tc_newarray_aligned tc_new_aligned_nothrow \
         tc_newarray_aligned_nothrow",
        &NEW_ALIGNED,
    ),
    ("mi_new_n", &NEW_ROW),
];

static OPERATORS: [(&str, &Hook); 3] = [
    ("_Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t", &NEW),
    (
        "_ZnwmSt11align_val_t _ZnamSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t",
        &NEW_ALIGNED,
    ),
    (
        "_ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t \
         _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t \
         _ZdaPvSt11align_val_tRKSt9nothrow_t",
        &FREE,
    ),
];

/// By their addresses, with the hook for each.
pub fn functions(module: &Module, allocator: &Allocator) -> BTreeMap<usize, &'static Hook> {
    let mut functions = hooked_functions(module, &HELPERS, "");
    let operators = hooked_functions(module, &OPERATORS, "");
    // Operators that the module's authors wrote must stay in force. An allocator's are aliases of its helpers, or jemalloc's.
    let are_aliases = operators.keys().any(|address| functions.contains_key(address));
    if are_aliases || allocator.name == "jemalloc" && has_jemallocs_operators(module) {
        functions.extend(operators);
    }
    functions
}

fn has_jemallocs_operators(module: &Module) -> bool {
    module.file_name().starts_with(b"libjemalloc") || !module.functions_containing(&["_ZL9handleOOM"]).is_empty()
}
