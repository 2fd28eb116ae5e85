//! `--on-error raise`: a native method in which an error has happened throws as it returns.

use alloc::{collections::BTreeMap, string::String};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::calls::HeldCall;
use seamsan_host::hooks::{self, Hook};
use seamsan_host::os::{self, Lock};
use seamsan_host::{run, thread};

use super::jni::Env;
use super::jvmti::{Jvmti, MethodId};

/// How many integers and how many floats follow the environment and the receiver in registers.
const IN_REGISTERS: (usize, usize) = (4, 8);

static MESSAGES: Lock<BTreeMap<usize, &'static [u8]>> = Lock::new(BTreeMap::new());
/// It spares calls the lock.
static HAS_MESSAGES: AtomicBool = AtomicBool::new(false);

static AROUND: Hook = Hook {
    // An error outside any such call is no fault of this one.
    enter: |_, function| {
        take_message();
        function
    },
    leave: Some(throw),
};

pub fn prepare(message: &'static [u8]) {
    if let Some(mut messages) = MESSAGES.lock() {
        messages.entry(thread::identity()).or_insert(message);
        HAS_MESSAGES.store(true, Relaxed);
    }
}

fn take_message() -> Option<&'static [u8]> {
    let mut messages = HAS_MESSAGES.load(Relaxed).then(|| MESSAGES.lock())??;
    let message = messages.remove(&thread::identity());
    HAS_MESSAGES.store(!messages.is_empty(), Relaxed);
    message
}

fn throw(call: &mut HeldCall) {
    if let Some(message) = take_message() {
        os::keeping_errno(|| Env::at(call.arguments[0]).throw(&String::from_utf8_lossy(message)));
    }
}

/// A function to be bound in place of one of the program's native methods.
pub fn wrap(method: MethodId, function: usize) -> Option<usize> {
    let signature = run::settings().raises.then(|| Jvmti::get().method_signature(method))??;
    let (integers, floats) = count_parameters(&signature);
    let on_stack = integers.saturating_sub(IN_REGISTERS.0) + floats.saturating_sub(IN_REGISTERS.1);
    (on_stack <= Hook::STACK_ARGUMENTS).then(|| hooks::hooked(function, &AROUND))?
}

fn count_parameters(signature: &[u8]) -> (usize, usize) {
    let (mut integers, mut floats, mut is_array) = (0, 0, false);
    let mut letters = signature.iter().skip(1).take_while(|&&letter| letter != b')');
    while let Some(&letter) = letters.next() {
        match letter {
            b'[' => {}
            b'F' | b'D' if !is_array => floats += 1,
            _ => integers += 1,
        }
        if letter == b'L' {
            letters.find(|&&letter| letter == b';');
        }
        is_array = letter == b'[';
    }
    (integers, floats)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_array_or_an_object_is_one_integer() {
        assert_eq!(super::count_parameters(b"(D[[DLjava/io/File;JF)V"), (3, 2));
    }
}
