//! A call of a method on an object that the collector has freed or moved. It shows for as long as the slot is empty.

#![forbid(unsafe_code)]

use seamsan_host::hooks::Hook;
use seamsan_host::memory::peek;
use seamsan_host::run::{Breach, Gravity};

/// Their first argument is the receiver.
const CALLING: &str = "rb_funcall rb_funcallv rb_funcallv_public rb_funcallv_kw rb_funcall_with_block rb_apply \
    rb_block_call rb_proc_call rb_proc_call_kw rb_proc_call_with_block rb_respond_to";

/// The types of a slot.
const NONE: usize = 0;
const ZOMBIE: usize = 0x1D;
const MOVED: usize = 0x1E;

static BEFORE_CALL: Hook = Hook {
    enter: |call, function| {
        let receiver = call.arguments[0];
        // Smaller and odd values are no pointers.
        if receiver > 8 && receiver.is_multiple_of(8) && matches!(peek(receiver) & 0x1F, NONE | ZOMBIE | MOVED) {
            Breach {
                function: "a method",
                breach: "was called on an object that Ruby's collector had freed or moved",
                cure: "a VALUE that C keeps must be marked with rb_gc_mark, which also pins it, or be registered with \
                       rb_gc_register_address. To hold it in an Array or an instance variable does not stop a compaction \
                       from moving it.",
                gravity: Gravity::DeadObject,
                made: None,
            }
            .report(call.caller());
        }
        function
    },
    leave: None,
};

pub fn hook_for(name: &[u8]) -> Option<&'static Hook> {
    CALLING.split_whitespace().any(|known| known.as_bytes() == name).then_some(&BEFORE_CALL)
}
