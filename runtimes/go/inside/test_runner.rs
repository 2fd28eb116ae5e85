//! Follows the package `testing`. Where it asks the race detector about a test, it asks seamsan too.

use alloc::{boxed::Box, collections::BTreeMap, string::String, vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::memory::{self, peek};
use seamsan_host::os::Lock;
use seamsan_host::test_runs::{self, Concurrency, Test};
use seamsan_host::{heap, thread};

use super::arch::{self, HookedCall, Stop};
use super::program::{self, Program};

const RUN: &str = "testing.tRunner";
/// What `tRunner` defers. It asks once as the test's function has ended, and again after its parallel subtests.
const FINISH: &str = "testing.tRunner.func1";
const PARALLEL: &str = "testing.(*T).Parallel";
const CHECK_RACES: &str = "testing.(*common).checkRaces";

type Hook = extern "C" fn(&mut Stop);

/// A caller, its callee, and what happens before each such call. No callee takes more than the test.
const HOOKS: [(&str, &str, Hook); 4] = [
    (FINISH, CHECK_RACES, finish),
    (PARALLEL, "time.Now", resume),
    (PARALLEL, CHECK_RACES, pause),
    // The last, so that no test begins unless it can end.
    (RUN, "testing.(*common).resetRaces", begin),
];

struct Running {
    /// As Go has it.
    name: String,
    test: Test,
    /// The goroutine of the test that has started it.
    parent: Option<usize>,
    subtests: usize,
}

/// By goroutine.
static TESTS: Lock<BTreeMap<usize, Running>> = Lock::new(BTreeMap::new());
/// The same by name.
static GOROUTINES: Lock<BTreeMap<String, usize>> = Lock::new(BTreeMap::new());
/// Where a `testing.T` has its name.
static NAME: AtomicUsize = AtomicUsize::new(0);

pub fn follow(program: &Program) {
    if program.function(RUN).is_none() {
        return;
    }
    heap::expect_to_go_on();
    test_runs::name_tests_of_tasks(test_of_goroutine);
    if install(program).is_none() {
        test_runs::note_not_followed("Go's package `testing`");
    }
}

fn install(program: &Program) -> Option<()> {
    NAME.store(arch::string_field(&memory::bytes_of(program.function("testing.(*common).Name")?))?, Relaxed);
    let asmcgocall = program.assembly("runtime.asmcgocall")?.start;
    let errorf = program.function("testing.(*common).Errorf")?.start;
    for (caller, callee, hook) in HOOKS {
        let (caller, callee) = (program.function(caller)?, program.function(callee)?.start);
        let code = arch::hooked_call(Box::leak(Box::new(HookedCall { asmcgocall, hook, callee, errorf })));
        // SAFETY: the code jumps on to the callee. Only `finish` has it go to `Errorf`, which that caller has room for.
        let redirect = || unsafe { program.redirect(caller.clone(), callee, &code) };
        redirect()?;
        while redirect().is_some() {}
    }
    Some(())
}

fn name_of(test: usize) -> String {
    let field = test + NAME.load(Relaxed);
    let mut name = vec![0; peek(field + 8)];
    memory::read(peek(field), &mut name);
    String::from_utf8_lossy(&name).into()
}

extern "C" fn begin(stop: &mut Stop) {
    thread::in_checker(|| {
        // The test that runs all others has no name.
        let name = Some(name_of(stop.argument)).filter(|name| !name.is_empty())?;
        let (mut tests, mut goroutines) = (TESTS.lock()?, GOROUTINES.lock()?);
        // A subtest's own name may have slashes too. In a bubble of `synctest`, a test has its parent's name.
        let mut parents = [name.len()].into_iter().chain(name.rmatch_indices('/').map(|(end, _)| end));
        let parent = parents.find_map(|end| goroutines.get(&name[..end]).copied());
        let test = Test::begin(&name, parent.and_then(|it| Some(&tests.get(&it)?.test)), Concurrency::Tasks)?;
        if let Some(parent) = parent.and_then(|it| tests.get_mut(&it)) {
            parent.subtests += 1;
        }
        goroutines.entry(name.clone()).or_insert(stop.goroutine);
        tests.insert(stop.goroutine, Running { name, test, parent, subtests: 0 })
    });
}

extern "C" fn pause(stop: &mut Stop) {
    thread::in_checker(|| TESTS.lock()?.get(&stop.goroutine).map(|running| running.test.pause()));
}

extern "C" fn resume(stop: &mut Stop) {
    thread::in_checker(|| {
        let mut tests = TESTS.lock()?;
        let parent = tests.get(&stop.goroutine)?.parent.and_then(|it| Some(tests.get(&it)?.test.clone()));
        tests.get_mut(&stop.goroutine)?.test.resume(parent.as_ref())
    });
}

extern "C" fn finish(stop: &mut Stop) {
    test_runs::on_clean_stack(|| {
        let errors = thread::in_checker(|| take_unless_waiting(stop.goroutine))?.finish()?;
        // Go's log may keep parts of it.
        stop.fail_with(thread::in_checker(|| errors.replace('%', "%%").leak()));
        Some(())
    });
}

/// None for a test whose parallel subtests have yet to run.
fn take_unless_waiting(goroutine: usize) -> Option<Test> {
    let (mut tests, mut goroutines) = (TESTS.lock()?, GOROUTINES.lock()?);
    if tests.get(&goroutine)?.subtests != 0 {
        return None;
    }
    let Running { name, test, parent, .. } = tests.remove(&goroutine)?;
    if goroutines.get(&name) == Some(&goroutine) {
        goroutines.remove(&name);
    }
    if let Some(parent) = parent.and_then(|it| tests.get_mut(&it)) {
        parent.subtests -= 1;
    }
    Some(test)
}

fn test_of_goroutine() -> Option<String> {
    Some(TESTS.lock_if_soon_free()?.get(&program::running_goroutine()?)?.test.name().into())
}
