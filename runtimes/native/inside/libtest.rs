//! Follows Rust's test harness. It has no interface for this, and the layouts of its types are the compiler's choice.
//! So none is assumed: a test's name is searched for, and the harness is made to show what a failure looks like.

use alloc::{collections::BTreeMap, string::String, vec, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::{HeldCall, call_with_result};
use seamsan_host::hooks::{self, Callers, Entry, Hook};
use seamsan_host::memory::{self, peek};
use seamsan_host::modules::{self, Module, Whose};
use seamsan_host::os::{self, Lock};
use seamsan_host::test_runs::{self, Concurrency, Test};
use seamsan_host::{heap, holding, leaks};

const RUNNER: &str = "Rust's test harness";

/// The functions that are hooked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    /// The closure that runs a test on its thread, and reports it.
    Thread,
    /// It makes a test's result of how the test has ended. A build with LTO has inlined it.
    Verdict,
    /// The same from a compiler with the older mangling, which may have inlined it for a test that did not panic.
    OldVerdict,
    /// It calls the test, and returns a `Result<(), String>`.
    Call,
}

impl Function {
    const PARTS: [&str; 3] = ["4test8run_test", "4test11test_result11calc_result", "__rust_begin_short_backtrace"];

    /// By a symbol in either of Rust's manglings. The newer has a hash before the crate's name.
    fn named(symbol: &str) -> Option<Self> {
        let path_in = |kind: &str| Some(symbol.strip_prefix(kind)?.strip_prefix("Cs")?.split_once('_')?.1);
        let is_new = |kind, start| path_in(kind).is_some_and(|path| path.starts_with(start));
        let is_old = |start| symbol.strip_prefix("_ZN").is_some_and(|path| path.starts_with(start));
        if is_new("_RNCNv", "4test8run_test0") || is_old("4test8run_test") && symbol.contains("closure") {
            Some(Self::Thread)
        } else if is_new("_RNvNt", "4test11test_result11calc_result") {
            Some(Self::Verdict)
        } else if is_old("4test11test_result11calc_result17h") {
            Some(Self::OldVerdict)
        } else {
            let is_call = is_new("_RINv", "4test28___rust_begin_short") || is_old("4test28__rust_begin_short");
            is_call.then_some(Self::Call)
        }
    }
}

enum State {
    Running(Test),
    /// It has ended with these errors, and has yet to get its verdict.
    Failed(String),
}

/// By thread.
static TESTS: Lock<BTreeMap<u32, State>> = Lock::new(BTreeMap::new());

fn take_own_test() -> Option<State> {
    TESTS.lock()?.remove(&os::tid())
}

/// Returns its errors, if it has any.
fn finish_own_test() -> Option<String> {
    match take_own_test()? {
        State::Running(test) => test.finish(),
        State::Failed(errors) => Some(errors),
    }
}

pub fn follow(module: &'static Module) {
    // To read a module's symbols takes time. The harness names its threads, and asks whether it may use colours.
    let is_program = modules::loaded().next().is_some_and(|first| first.index == module.index);
    let has_imports = || ["pthread_setname_np", "isatty"].iter().all(|name| hooks::imports(module, name));
    if !is_program || module.whose != Whose::Own || !has_imports() {
        return;
    }
    let named = |(symbol, code): (String, core::ops::Range<usize>)| Some((code.start, Function::named(&symbol)?));
    let functions: BTreeMap<_, _> =
        module.functions_containing(&Function::PARTS).into_iter().filter_map(named).collect();
    let has = |wanted| functions.values().any(|&function| function == wanted);
    if !has(Function::Thread) {
        return;
    }
    heap::expect_to_go_on();
    for (&address, function) in &functions {
        let hook = match function {
            Function::Thread => &AROUND_THREAD,
            Function::Verdict | Function::OldVerdict => &BEFORE_VERDICT,
            Function::Call if has(Function::Verdict) => continue,
            Function::Call => &AROUND_CALL,
        };
        let entry = Entry::prepare(module, address, hook, Callers::All);
        // SAFETY: the program has not started, and each hook is made for its function.
        if !entry.is_some_and(|entry| unsafe { entry.install(module) }) {
            test_runs::note_not_followed(RUNNER);
        }
    }
}

static AROUND_THREAD: Hook = Hook {
    enter: |call, function| {
        if begin(call.arguments[0], call.spare).is_none() {
            call.spare = 0;
        }
        function
    },
    leave: Some(|_| {
        if let Some(State::Running(test)) = take_own_test() {
            test.abandon();
        }
    }),
};

fn begin(closure: usize, function: usize) -> Option<()> {
    let is_running = TESTS.lock()?.contains_key(&os::tid());
    // Old compilers give the closure that wraps this one the same name. It may lie in a block, which may be short.
    if is_running || heap::is_ours(closure) {
        return None;
    }
    let test = Test::begin(&name_in(closure, modules::known_at(function)?)?, None, Concurrency::Threads)?;
    TESTS.lock()?.insert(os::tid(), State::Running(test));
    Some(())
}

/// The thread is named for its test, but the kernel keeps only the start. The closure has the whole name, as a
/// pointer into the program and a length.
fn name_in(closure: usize, program: &Module) -> Option<String> {
    const KEPT_BY_KERNEL: usize = 15;
    const WORDS_OF_CLOSURE: usize = 36;
    const MAX_NAME: usize = 4096;
    let start = os::read_file(b"/proc/thread-self/comm").ok()?;
    let start = start.strip_suffix(b"\n")?;
    (closure..).step_by(8).take(WORDS_OF_CLOSURE).find_map(|place| {
        let (text, length) = (peek(place), peek(place + 8));
        program.segment_at(text).filter(|(segment, _)| length <= MAX_NAME && text + length <= segment.end)?;
        let mut name = vec![0; length];
        if !memory::read(text, &mut name) || name[..length.min(KEPT_BY_KERNEL)] != *start {
            return None;
        }
        String::from_utf8(name).ok()
    })
}

static VERDICT: AtomicUsize = AtomicUsize::new(0);

/// A hook's own frame keeps the vector registers, in which the test may have left a pointer.
static BEFORE_VERDICT: Hook = Hook {
    enter: |_, function| {
        VERDICT.store(function, Relaxed);
        on_verdict as *const () as usize
    },
    leave: None,
};

holding!(fn on_verdict => |call| test_runs::on_clean_stack(|| give_verdict(call)));

/// This comes after a panic too, and decides over `should_panic`.
fn give_verdict(call: &mut HeldCall) -> usize {
    let (verdict, result) = (VERDICT.load(Relaxed), call.result_place());
    let Some(failure) = finish_own_test().and_then(|errors| failure(verdict, errors)) else { return verdict };
    // SAFETY: the caller has room for a result, which is no shorter than one of its variants.
    unsafe { core::ptr::copy_nonoverlapping(failure.as_ptr(), result as *mut usize, failure.len()) };
    hooks::answer(call, result)
}

/// The words of a result that says "failed, with this message".
fn failure(verdict: usize, message: String) -> Option<Vec<usize>> {
    let Some((mut words, text)) = sample_failure(verdict) else {
        test_runs::note_not_followed(RUNNER);
        return None;
    };
    // With no capacity, the string is never given to the program's allocator.
    let string = words.len() - 3;
    words[string..].copy_from_slice(&[0, 0, message.len()]);
    words[text] = message.leak().as_ptr() as usize;
    Some(words)
}

/// Has the harness judge a test that should have panicked and has not. Returns the result up to the end of its
/// string, and which word points to the text.
fn sample_failure(verdict: usize) -> Option<(Vec<usize>, usize)> {
    const TEXT: [u8; 30] = *b"test did not panic as expected";
    /// Twice as many as a description or a result has.
    const WORDS: usize = 32;
    // A description of zeros is that of an ordinary test. One of its words says that it should panic.
    (0..WORDS).find_map(|should_panic| {
        let (mut description, mut result) = ([0usize; WORDS], [0usize; WORDS]);
        description[should_panic] = 1;
        leaks::ignore_new_blocks();
        // SAFETY: without a panic or a time limit, the function reads no pointer but that to a file's name, and that
        // only if the test should panic and the name has a length.
        unsafe { call_with_result(verdict, result.as_mut_ptr() as usize, [description.as_ptr() as usize, 0, 0, 0, 0]) };
        leaks::stop_ignoring_new_blocks();
        // A string's length is its last word, and a tag may come before it.
        let length = (2..4).rfind(|&index| result[index] == TEXT.len())?;
        let text = (length - 2..length).find(|&index| memory::read_array(result[index]) == TEXT)?;
        Some((result[..=length].to_vec(), text))
    })
}

/// For a build that may not call [`Function::Verdict`]. A panic skips this hook.
static AROUND_CALL: Hook =
    Hook { enter: |_, function| function, leave: Some(|call| _ = test_runs::on_clean_stack(|| return_error(call))) };

/// The harness does not print the text of an `Err`, and takes one for the panic that a test should have had. But it
/// then calls [`Function::OldVerdict`], if it has that.
fn return_error(call: &HeldCall) -> Option<()> {
    /// It is more than the caller's frames take.
    const NEAR: usize = 16 << 10;
    let errors = finish_own_test()?;
    TESTS.lock()?.insert(os::tid(), State::Failed(errors));
    let (result, stack) = (call.result_place(), call.caller().cursor().sp);
    // Before Rust 1.66 the function returned nothing, and this argument was the test.
    if !(stack..stack + NEAR).contains(&result) {
        return None;
    }
    // An `Ok` has what no string can have in its first word: a null pointer, or from Rust 1.76 on a huge capacity.
    let empty_error: [usize; 3] = match peek(result) as isize {
        0 => [1, 0, 0],
        ..0 => [0, 1, 0],
        _ => return None,
    };
    // SAFETY: the function has just written its result there, and an `Ok` owns nothing.
    unsafe { *(result as *mut [usize; 3]) = empty_error };
    Some(())
}

#[cfg(test)]
mod tests {
    use super::Function;

    #[test]
    fn functions_are_known_in_both_manglings() {
        let named = Function::named;
        assert_eq!(named("_RNCNvCs3mSbOeLENLV_4test8run_test0B3_"), Some(Function::Thread));
        assert_eq!(
            named("_ZN4test8run_test28_$u7b$$u7b$closure$u7d$$u7d$17h2aa798823a438d38E"),
            Some(Function::Thread)
        );
        assert_eq!(named("_RNvNtCs3mSbOeLENLV_4test11test_result11calc_result"), Some(Function::Verdict));
        assert_eq!(named("_ZN4test11test_result11calc_result17he441c2dd48919391E"), Some(Function::OldVerdict));
        assert_eq!(named("_ZN4test28__rust_begin_short_backtrace17h3cb907bbde61750bE"), Some(Function::Call));
    }

    #[test]
    fn functions_that_only_mention_them_are_not() {
        assert_eq!(Function::named("_RNvCs3mSbOeLENLV_4test8run_test"), None);
        assert_eq!(Function::named("_RINvNtCsgEmf_4core3ptr13drop_in_placeNCNvCs3mSb_4test8run_test0EBK_"), None);
        assert_eq!(Function::named("_ZN3std3sys9backtrace28__rust_begin_short_backtrace17h3cb907bbde61750bE"), None);
    }
}
