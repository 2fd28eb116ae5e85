//! JNI's rules. Each function of its table gets a hook, which lets the JDK's own calls pass.

pub mod critical;
mod functions;
mod references;

use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::calls::HeldCall;
use seamsan_host::hooks::{self, Hook};
use seamsan_host::modules::Whose;
use seamsan_host::run::{Breach, Gravity};
use seamsan_host::stacks;
use seamsan_host::tables::Table;

use super::hotspot::{self, JavaThread};
use super::jni::Env;
use super::jvmti::Jvmti;
use functions::Function;

/// For each function that the table had, its slot.
static SLOTS: Table<512> = Table::new();

static BEFORE_CALL: Hook = Hook {
    enter: |call, original| {
        let whose = stacks::whose_code_at(call.caller().cursor().pc);
        if whose != Whose::Internal
            && hotspot::is_running()
            && let Some(slot) = SLOTS.value(original as u64)
        {
            JniCall { held: call, function: Function(slot.load(Relaxed) as usize), whose }.check();
        }
        original
    },
    leave: None,
};

/// # Safety
/// The table must be a copy of JNI's.
pub unsafe fn hook_functions(env: Env, table: *mut usize) {
    references::start(env);
    for slot in functions::SLOTS {
        // SAFETY: as the caller promised. The stub changes no argument, and jumps to the function.
        unsafe {
            let original = *table.add(slot);
            if let Some((stub, known)) = hooks::hooked(original, &BEFORE_CALL).zip(SLOTS.value(original as u64)) {
                known.store(slot as u32, Relaxed);
                *table.add(slot) = stub;
            }
        }
    }
}

struct JniCall<'a> {
    held: &'a HeldCall,
    function: Function,
    whose: Whose,
}

impl JniCall<'_> {
    fn check(&self) {
        let env = self.held.arguments[0];
        let Some(thread) = JavaThread::current().filter(|thread| thread.env().address() == env) else {
            // HotSpot does not look at the environment for these.
            if !self.function.ignores_env() && Jvmti::get().vm.env_of_this_thread() != Some(env) {
                let cure = "a JNIEnv is valid on its own thread only. Keep the JavaVM, and call AttachCurrentThread or \
                            GetEnv on this thread.";
                self.report("was called with the JNIEnv of another thread", cure, Gravity::Invalid, None);
            }
            return;
        };
        self.check_references(thread);
        if thread.has_exception() {
            self.check_with_exception();
        } else if self.function.makes_reference() {
            references::before_new(thread, self.held.caller());
        }
    }

    fn check_with_exception(&self) {
        // A native method that ends with a jump to JNI seems to be generated code, and may be the JDK's.
        if !self.function.is_allowed_with_exception() && !hotspot::is_generated_code(self.held.caller().cursor().pc) {
            let cure = "an earlier JNI call has thrown. After each that can, test ExceptionCheck, and then return to \
                        Java or call ExceptionClear.";
            self.report("was called while an exception was pending", cure, self.own_error(), None);
        }
    }

    /// HotSpot gets over some breaches, and released libraries rely on that.
    fn own_error(&self) -> Gravity {
        if self.whose == Whose::Own { Gravity::Invalid } else { Gravity::Tolerated }
    }

    fn report(&self, breach: &str, cure: &str, gravity: Gravity, made: Option<u32>) {
        Breach { function: &self.function.name(), breach, cure, gravity, made }.report(self.held.caller());
    }
}
