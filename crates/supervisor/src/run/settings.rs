//! What the watched processes are told of the run.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use seamsan_wire::{Fill, Pattern, Settings, counter, ownership};

use super::{Run, memory};
use crate::cli::{Checks, GuardMethod, GuardSide, Leaks, OnError};
use crate::ipython;

/// Programs that have a plug-in, or start one that has. It goes on after an error, so what blocks held that were freed
/// before it was loaded must be kept too.
const RUNNERS: [&str; 10] = [
    "pytest",
    "py.test",
    "tox",
    "nox",
    "mvn",
    "mvnw",
    "gradle",
    "gradlew",
    "org.junit.runner.JUnitCore",
    "org.junit.platform.console.ConsoleLauncher",
];

fn has_runner(command: &[OsString]) -> bool {
    let mut names = command.iter().filter_map(|word| Path::new(word).file_name()?.to_str());
    names.any(|name| RUNNERS.contains(&name) || name.starts_with("junit-platform-console"))
}

/// Says so if Python ran in a project with an extension module, which then got no more attention than any library.
pub fn check_project(run: &Run) {
    let is_python = |path: &Path| path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"python"));
    if run.modules.all().iter().any(|module| is_python(&module.path))
        && run.modules.project(&run.settings).builds_native_code
        && !run.modules.has_own_code()
    {
        let sentence = "this project builds native code, but none was seen as your own; name its package with --own";
        run.watch_list.unwatched(sentence.into());
    }
}

pub fn check_own_names(run: &Run, counters: &[u64]) -> Result<()> {
    let modules = run.modules.all();
    let in_modules: Vec<_> = modules
        .iter()
        .flat_map(|module| ownership::matching_names(module.path.as_os_str().as_bytes(), &run.settings))
        .collect();
    let is_met = |index: usize| {
        counters[counter::OWN_SEEN + index] != 0
            || in_modules.contains(&index)
            || run.modules.project(&run.settings).has_met(&run.checks.own[index].to_string_lossy())
    };
    match (0..run.settings.own.len()).find(|&index| !is_met(index)) {
        Some(index) => bail!("no watched process loaded anything that --own {} names", run.checks.own[index].display()),
        None => Ok(()),
    }
}

pub fn check_options(checks: &Checks) -> Result<()> {
    ensure!(checks.own.len() <= counter::MAX_OWN, "--own can be given {} times at most", counter::MAX_OWN);
    ensure!(
        !checks.production || checks.on_error() != OnError::Stop,
        "--production never stops a process, so it can't take --on-error stop"
    );
    Ok(())
}

pub fn for_run(command: &[OsString], checks: &Checks, library: &Path, expects_faults: bool) -> Result<Settings> {
    let has_advice = seamsan_platform::sys::has_guard_advice();
    ensure!(
        has_advice || checks.guard_method != Some(GuardMethod::Madvise),
        "--guard-method madvise needs Linux 6.13 or later"
    );
    check_options(checks)?;
    // A name with a slash is a path.
    let own = |name: &OsString| match name.as_bytes().contains(&b'/') {
        true => Path::new(name)
            .canonicalize()
            .map(Into::into)
            .with_context(|| format!("can't find --own {}", name.display())),
        false => Ok(name.clone()),
    };
    Ok(Settings {
        library: library.as_os_str().as_bytes().to_vec(),
        directory: std::env::current_dir()?.into_os_string().into_vec(),
        own: checks.own.iter().map(|name| own(name).map(OsString::into_vec)).collect::<Result<_>>()?,
        thorough: checks.thorough,
        sample_interval: checks.production.then_some(checks.sample_interval),
        is_attached: false,
        raises: checks.on_error() == OnError::Raise,
        turns: checks.turns.iter().map(|call| (call.module.clone().into(), call.offset)).collect(),
        guarded_calls: checks.guard_site.iter().map(|call| call.offset).collect(),
        guard_before: checks.guard == GuardSide::Before,
        align: checks.align,
        use_mprotect: !has_advice || checks.guard_method == Some(GuardMethod::Mprotect),
        survivable: checks.on_error() != OnError::Stop
            || expects_faults
            || has_runner(command)
            || ipython::is_started_by(command),
        check_leaks: checks.leaks != Leaks::Off,
        all_leaks: checks.leaks == Leaks::All,
        gc_stress: checks.gc_stress,
        instruments_own: checks.instruments_own() || checks.instruments_all(),
        instruments_all: checks.instruments_all(),
        profiles: checks.growth,
        fill: checks.fill.clone().map(|fill| match fill.pattern {
            Pattern::Noise(0) => Fill { pattern: Pattern::Noise(checks.seed), ..fill },
            _ => fill,
        }),
        seed: checks.seed,
        max_guarded: memory::for_guards() as usize / crate::arch::page_size(),
        // The program keeps half of the mappings.
        max_mappings: memory::read_number("/proc/sys/vm/max_map_count").unwrap_or(65530) as usize / 2,
    })
}
