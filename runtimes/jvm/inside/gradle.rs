//! Gradle can pass a build without running its tests, or hand it to a daemon from before the run. Its client says so.

use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_host::run;

use super::classes::Class;
use super::options;
use super::request::{GradleProcess, Request};

const DAEMON: &[u8] = b"org.gradle.launcher.daemon.bootstrap.GradleDaemon";
const TEST_WORKER: &[u8] = b"worker.org.gradle.process.internal.worker.GradleWorkerMain 'Gradle Test Executor";
const CONNECTION: &[u8] = b"org/gradle/launcher/daemon/client/DaemonClientConnection";

struct Client {
    wants_tests: bool,
    earlier_workers: u32,
    has_used_daemon: AtomicBool,
}

static CLIENT: OnceBox<Client> = OnceBox::new();

/// How many such processes have joined the run, which this one may be one of.
fn count(process: GradleProcess, add_this: bool) -> u32 {
    let answer = super::ask(&Request::CountGradle { process, add_this });
    answer.and_then(|bytes| bytes.try_into().ok()).map_or(0, u32::from_ne_bytes)
}

pub fn notice_options(given: &[Vec<u8>]) {
    let command = options::last(given, "-Dsun.java.command=").unwrap_or_default();
    if command.starts_with(DAEMON) {
        count(GradleProcess::Daemon, true);
    } else if command.starts_with(TEST_WORKER) {
        count(GradleProcess::TestWorker, true);
    } else if options::last(given, "-Dorg.gradle.appname=").is_some() {
        let wants_tests = command.split(|&byte| byte == b' ').skip(1).any(is_test_task);
        let earlier_workers = count(GradleProcess::TestWorker, false);
        let _ = CLIENT.set(Box::new(Client { wants_tests, earlier_workers, has_used_daemon: AtomicBool::new(false) }));
    }
}

/// By convention, as in `:core:test` or `integrationTest`.
fn is_test_task(argument: &[u8]) -> bool {
    let task = argument.rsplit(|&byte| byte == b':').next().unwrap_or_default();
    matches!(task, b"test" | b"check" | b"build") || task.ends_with(b"Test") && !task.starts_with(b"clean")
}

pub fn notice_class(class: &Class) {
    if let Some(client) = CLIENT.get().filter(|_| *class.name == *CONNECTION) {
        client.has_used_daemon.store(true, Relaxed);
    }
}

pub fn on_end() {
    let Some(client) = CLIENT.get() else { return };
    if client.has_used_daemon.load(Relaxed) && count(GradleProcess::Daemon, false) == 0 {
        // It gives its children the client's environment, and so the run's two variables.
        run::unwatched("a Gradle daemon that was already running, apart from the processes that it started");
    }
    if client.wants_tests && count(GradleProcess::TestWorker, false) == client.earlier_workers {
        run::unwatched(
            "Gradle ran no tests under seamsan. It skips those that are up to date or cached: \
            use `--no-daemon --no-build-cache cleanTest test`",
        );
    }
}
