//! Follows GoogleTest through a listener, which it tells of each test as it would one of the program's. The last
//! listener hears of a test's end first, so a failure that it adds is in every report. In the child of a death test,
//! listeners hear nothing.

use alloc::{boxed::Box, format, string::String};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::hooks::{self, Callers, Entry, Hook};
use seamsan_host::memory::{self, peek};
use seamsan_host::modules::{Module, Whose};
use seamsan_host::os::{self, Lock};
use seamsan_host::test_runs::{self, Concurrency, Test};
use seamsan_host::{heap, holding, leaks, patch};

const RUN: &str = "_ZN7testing8UnitTest3RunEv";
const LISTENERS: &str = "_ZN7testing8UnitTest9listenersEv";
const APPEND: &str = "_ZN7testing18TestEventListeners6AppendEPNS_17TestEventListenerE";
const CURRENT_TEST: &str = "_ZNK7testing8UnitTest17current_test_infoEv";
/// The three calls that `ADD_FAILURE()` makes.
const NEW_FAILURE: &str = "_ZN7testing8internal12AssertHelperC1ENS_14TestPartResult4TypeEPKciS5_";
const NEW_MESSAGE: &str = "_ZN7testing7MessageC1Ev";
const ADD_FAILURE: &str = "_ZNK7testing8internal12AssertHelperaSERKNS_7MessageE";
/// The rest of its name tells whose strings GoogleTest was built with.
const TAKES_STRINGS: &str = "_ZN7testing8UnitTest17AddTestPartResultE";

#[derive(Clone, Copy)]
struct Framework {
    listeners: usize,
    append: usize,
    current_test: usize,
    new_failure: usize,
    new_message: usize,
    add_failure: usize,
    strings: Strings,
    /// Its one `UnitTest`, once that runs.
    unit: usize,
}

static FRAMEWORK: Lock<Option<Framework>> = Lock::new(None);
/// With the address of its `TestInfo`.
static RUNNING: Lock<Option<(usize, Test)>> = Lock::new(None);

fn framework() -> Option<Framework> {
    *FRAMEWORK.lock()?
}

pub fn follow(module: &'static Module) {
    // To read a module's symbols takes time. GoogleTest needs these for its colours and its dates.
    let may_have_copy =
        || module.whose == Whose::Own && ["isatty", "localtime_r"].iter().all(|it| hooks::imports(module, it));
    if framework().is_some() || module.export(RUN).is_none() && !may_have_copy() {
        return;
    }
    let names = [RUN, LISTENERS, APPEND, CURRENT_TEST, NEW_FAILURE, NEW_MESSAGE, ADD_FAILURE, TAKES_STRINGS];
    let functions = module.functions_containing(&names);
    let find = |wanted: &str| functions.iter().find(|(name, _)| name == wanted).map(|(_, code)| code.start);
    let Some(run) = find(RUN) else { return };
    let install = || {
        let framework = Framework {
            listeners: find(LISTENERS)?,
            append: find(APPEND)?,
            current_test: find(CURRENT_TEST)?,
            new_failure: find(NEW_FAILURE)?,
            new_message: find(NEW_MESSAGE)?,
            add_failure: find(ADD_FAILURE)?,
            strings: functions.iter().find_map(|(name, _)| Strings::in_name(name.strip_prefix(TAKES_STRINGS)?))?,
            unit: 0,
        };
        let entry = Entry::prepare(module, run, &BEFORE_RUN, Callers::All)?;
        *FRAMEWORK.lock()? = Some(framework);
        patch::pin(module);
        heap::expect_to_go_on();
        // SAFETY: the program has not yet called into the module, and the hook is made for this function.
        unsafe { entry.install(module) }.then_some(())
    };
    if install().is_none() {
        test_runs::note_not_followed("GoogleTest");
    }
}

static BEFORE_RUN: Hook = Hook {
    enter: |call, run| {
        add_listener(call.arguments[0]);
        run
    },
    leave: None,
};

/// A program may run its tests more than once.
fn add_listener(unit: usize) -> Option<()> {
    let framework = framework().filter(|framework| framework.unit == 0)?;
    *FRAMEWORK.lock()? = Some(Framework { unit, ..framework });
    // SAFETY: these are the two calls by which a program adds a listener.
    unsafe {
        call_address(framework.append, [call_address(framework.listeners, [unit]), &raw const LISTENER as usize])
    };
    Some(())
}

type Method = unsafe extern "C" fn();

/// A `TestEventListener`. Versions differ in its methods and their order, so most are told apart by their argument.
static LISTENER: &[Method; 32] = &{
    let mut methods = [on_other_event as Method; _];
    methods[2] = on_program_start;
    // `OnTestStart` is the first of these. Or that is the old name of `OnTestSuiteStart`, and it is the second.
    (methods[7], methods[8]) = (on_test_or_suite_start, on_test_start_after_suite);
    methods
};

static HAS_OLD_NAMES: AtomicBool = AtomicBool::new(false);

holding!(fn on_program_start => |call| {
    test_runs::join();
    hooks::answer(call, 0)
});

holding!(fn on_test_or_suite_start => |call| {
    if begin(call.arguments[1]).is_none() {
        HAS_OLD_NAMES.store(true, Relaxed);
    }
    hooks::answer(call, 0)
});

holding!(fn on_test_start_after_suite => |call| {
    HAS_OLD_NAMES.load(Relaxed).then(|| begin(call.arguments[1]));
    hooks::answer(call, 0)
});

holding!(fn on_other_event => |call| test_runs::on_clean_stack(|| finish_if_ending(call)));

/// Only `OnTestEnd` is given the running test. GoogleTest must not be asked, since it holds its lock in other events.
fn finish_if_ending(call: &mut HeldCall) -> usize {
    let ended = RUNNING.lock().and_then(|mut running| running.take_if(|(info, _)| *info == call.arguments[1]));
    // What the test has left in these registers would hide its leaks.
    (call.arguments, call.result) = Default::default();
    match ended.and_then(|(_, test)| test.finish()).zip(framework()) {
        Some((errors, framework)) => framework.fail(call, &errors),
        None => hooks::answer(call, 0),
    }
}

/// None if this is not the `TestInfo` of the current test.
fn begin(info: usize) -> Option<()> {
    let Framework { current_test, strings, unit, .. } = framework()?;
    // SAFETY: a listener may call this as a suite or a test starts.
    if unsafe { call_address(current_test, [unit]) } != info {
        return None;
    }
    // Its first members are the names of the suite and the test.
    let name = format!("{}.{}", strings.read(info), strings.read(info + strings.size()));
    *RUNNING.lock()? = Test::begin(&name, None, Concurrency::Threads).map(|test| (info, test));
    Some(())
}

impl Framework {
    /// Makes the call one that adds a failure. That may throw, so it must be made with no frame of this library's.
    fn fail(self, call: &mut HeldCall, errors: &str) -> usize {
        const NOT_FATAL: usize = 1;
        let (file, line) = first_place(errors).map_or((0, -1), |(file, line)| (lasting(file), line));
        // Each object is one pointer. Neither is destroyed, since the last call does not come back here.
        let [failure, message] = [(); 2].map(|()| Box::into_raw(Box::new(0usize)) as usize);
        leaks::ignore_new_blocks();
        // SAFETY: each constructor gets room for its object, and the texts are terminated.
        unsafe {
            call_address(self.new_failure, [failure, NOT_FATAL, file, line as usize, lasting(errors)]);
            call_address(self.new_message, [message]);
        }
        leaks::stop_ignoring_new_blocks();
        call.arguments[..2].copy_from_slice(&[failure, message]);
        self.add_failure
    }
}

/// The file and the line that a finding points to first.
fn first_place(errors: &str) -> Option<(&str, i32)> {
    let (place, _) = errors.lines().find_map(|line| line.strip_prefix("  --> "))?.split_once("  ")?;
    let (file, line) = place.rsplit_once(':')?;
    Some((file, line.parse().ok()?))
}

fn lasting(text: &str) -> usize {
    os::terminated(text.as_bytes()).leak().as_ptr() as usize
}

/// The layouts of `std::string`.
#[derive(Clone, Copy)]
enum Strings {
    Gnu,
    /// That of `_GLIBCXX_USE_CXX11_ABI=0`.
    OldGnu,
    Llvm,
}

impl Strings {
    fn in_name(function: &str) -> Option<Self> {
        let marks = [("St7__cxx11", Self::Gnu), ("RKSs", Self::OldGnu), ("St3__1", Self::Llvm)];
        marks.into_iter().find(|(mark, _)| function.contains(mark)).map(|(_, strings)| strings)
    }

    fn size(self) -> usize {
        match self {
            Self::Gnu => 32,
            Self::OldGnu => 8,
            Self::Llvm => 24,
        }
    }

    fn read(self, string: usize) -> String {
        let text = match self {
            Self::Gnu | Self::OldGnu => peek(string),
            Self::Llvm if peek(string) & 1 == 1 => peek(string + 16),
            Self::Llvm => string + 1,
        };
        String::from_utf8_lossy(&memory::string_at(text)).into_owned()
    }
}
