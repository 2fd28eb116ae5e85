//! One run of a command, from the checks before it to the report after it.

mod analyst;
mod attached;
mod child;
mod deaths;
mod family;
mod folder;
mod fork_waits;
#[cfg(test)]
mod fuzzing;
mod inherited;
mod library;
mod life;
mod mailbox;
mod memory;
mod origins;
mod program;
mod requests;
mod root;
mod server;
mod settings;
mod signals;
mod snapshots;
mod stragglers;
mod test_log;
mod watch_list;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use seamsan_report::{Coverage, Finding, Report, SCHEMA};
use seamsan_wire::{ERROR_STATUS, Settings, counter};

use crate::FAILURE_STATUS;
use crate::cli::{Checks, RunArguments, Target};
use crate::findings::Filter;
use crate::growth::Growth;
use crate::instrumenting::Instrumenter;
use crate::modules::Modules;
use crate::output::Output;
use analyst::Analyst;
pub use attached::Attached;
pub use child::{Launch, end_like};
use folder::RunFolder;
pub use inherited::catchable;
pub use library::install as install_library;
use program::Refusal;
use root::Root;
use server::Server;
pub use settings::check_options;
use watch_list::WatchList;

/// What the threads of a run share.
pub struct Run<'a> {
    pub checks: &'a Checks,
    pub settings: Settings,
    pub modules: Modules,
    pub watch_list: WatchList,
    pub instrumenter: Instrumenter,
    pub growth: Growth,
    /// A report is to draw the profile, so small sites matter too.
    draws_profile: bool,
    snapshots: snapshots::Snapshots,
    forks: fork_waits::Forks,
    departures: attached::Departures,
}

impl<'a> Run<'a> {
    fn new(checks: &'a Checks, settings: Settings, instrumenter: Instrumenter) -> Self {
        let (modules, watch_list, growth, snapshots, forks, departures) = Default::default();
        Self {
            checks,
            settings,
            modules,
            watch_list,
            instrumenter,
            growth,
            draws_profile: false,
            snapshots,
            forks,
            departures,
        }
    }

    fn coverage(&self, counters: &[u64]) -> Coverage {
        Coverage {
            guard_method: if self.settings.use_mprotect { "mprotect" } else { "madvise" }.into(),
            sample_interval: self.settings.sample_interval,
            ..self.watch_list.coverage(&self.modules, counters)
        }
    }
}

/// What stays the same from one run of a hunt to the next.
pub struct Runner<'a> {
    target: &'a Target,
    library: &'a [u8],
    pub output: Output,
    pub filter: Filter,
    manner: Manner,
}

/// What happens at an error, besides its entry in the report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Silent,
    Print,
    PrintAndHold,
}

#[derive(Clone, Default)]
pub struct Outcome {
    pub report: Report,
    failure_status: Option<u8>,
    pub had_collector: bool,
    pub had_threads: bool,
    pub timed_out: bool,
    /// The sites that a hunt's fill has chosen.
    pub filled: BTreeMap<u32, Finding>,
}

impl Outcome {
    pub fn fail(&mut self, reason: &str) {
        (self.report.failure, self.failure_status) = (Some(reason.into()), Some(FAILURE_STATUS));
    }
}

pub fn command(arguments: &RunArguments, library: &[u8], attached: Option<Attached>) -> Result<ExitCode> {
    let manner = if arguments.gdb { Manner::PrintAndHold } else { Manner::Print };
    let mut runner = Runner::new(&arguments.target, library, manner)?;
    let is_attached = attached.is_some();
    let mut outcome = runner.run(&arguments.target.checks, Launch { attached, ..Launch::default() });
    outcome.report.coverage.unwatched.extend(crate::config::passed_over(&arguments.target.config));
    // Every small command in a container may have the variables.
    if is_attached && outcome.report.errors().next().is_none() && outcome.report.failure.is_none() {
        return runner.output.write_files(&outcome.report).map(|()| ExitCode::SUCCESS);
    }
    runner.finish(&outcome)
}

impl<'a> Runner<'a> {
    pub fn new(target: &'a Target, library: &'a [u8], manner: Manner) -> Result<Self> {
        let (mut output, filter) = (Output::prepare(&target.output)?, Filter::load(&target.output)?);
        output.begin(&Report { failure: Some(Report::UNFINISHED.into()), ..new_report(&target.command) })?;
        Ok(Self { target, library, output, filter, manner })
    }

    pub fn run(&mut self, checks: &Checks, launch: Launch) -> Outcome {
        let mut outcome = Outcome { report: new_report(&self.target.command), ..Outcome::default() };
        outcome.report.invocation = Some(crate::spelling::run_command(checks, self.target));
        if let Err(error) = check(self, checks, launch, &mut outcome) {
            outcome.report.failure = Some(format!("{error:#}"));
            outcome.failure_status = Some(error.downcast_ref().map_or(FAILURE_STATUS, Refusal::status));
        }
        outcome
    }

    /// Writes the report, and gives seamsan's exit status or dies as the command did.
    pub fn finish(&self, Outcome { report, failure_status, .. }: &Outcome) -> Result<ExitCode> {
        self.output.finish(report, &self.filter)?;
        Ok(match (report.errors().next(), failure_status, report.ending) {
            (Some(_), ..) => ExitCode::from(ERROR_STATUS as u8),
            (None, None, Some(ending)) => end_like(ending),
            (None, status, _) => ExitCode::from(status.unwrap_or(FAILURE_STATUS)),
        })
    }
}

fn new_report(command: &[OsString]) -> Report {
    Report {
        schema: SCHEMA,
        version: env!("CARGO_PKG_VERSION").into(),
        command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        host: nix::unistd::gethostname().ok().map(|name| name.to_string_lossy().into_owned()),
        rank: origins::rank(|name| std::env::var(name).ok()),
        ..Report::default()
    }
}

/// Runs the command and fills in the report. An error means that it was not checked, or not as was asked.
fn check(runner: &mut Runner, checks: &Checks, launch: Launch, outcome: &mut Outcome) -> Result<()> {
    let (command, report, is_attached) = (&runner.target.command, &mut outcome.report, launch.attached.is_some());
    let mut folder = RunFolder::create()?;
    let library = match &launch.attached {
        Some(attached) => attached.library.clone(),
        None => {
            program::check_command(&command[0])?;
            library::unpack(runner.library, folder.path())?
        }
    };
    let mut settings = settings::for_run(command, checks, &library, runner.filter.expects_faults())?;
    let draws_profile = runner.output.wants_profile();
    (settings.profiles, settings.is_attached) = (settings.profiles || draws_profile, is_attached);
    let (listener, events) = (folder.open(&settings)?, runner.output.open_events()?);
    let instrumenter = Instrumenter::new(checks, library::folders_for_copies(folder.path()))?;
    let run = Run { draws_profile, ..Run::new(checks, settings, instrumenter) };
    let server = Server::new(&run, listener);

    let mut root = Root::start(command, launch, &run, &folder)?;
    let (pid, is_launcher) = (root.pid(), root.is_launcher());
    let mut analyst = Analyst::new(&run, pid, runner.manner, &runner.output, &mut runner.filter, report);
    analyst.live.events = events.filter(|_| runner.manner != Manner::Silent);
    let ended = server.serve(|| root.wait(&run, &folder), &mut analyst, |analyst| analyst.publish_if_due(&folder))?;
    let counters = folder.counters()?;
    analyst.add_repeats(&counters);
    deaths::judge(&run, &mut analyst, pid, ended.ending);
    outcome.filled = std::mem::take(&mut analyst.filled);
    let foreign_functions = analyst.foreign_functions();
    let unfinished_tests = analyst.finish();
    (outcome.timed_out, outcome.had_collector) = (ended.timed_out, counters[counter::MANAGED_PROCESSES] > 0);
    outcome.had_threads = counters[counter::THREADED] > 0;

    report.ending = ended.ending;
    if runner.output.keeps_notes() {
        report.modules = crate::findings::library::modules_of_errors(report, &run.modules);
    }
    report.coverage =
        Coverage { unfinished_tests, survivors: ended.survivors, foreign_functions, ..run.coverage(&counters) };
    let is_leak_checked = run.watch_list.was_leak_checked(pid) || is_launcher && report.coverage.leak_checks > 0;
    if run.settings.check_leaks && !is_leak_checked && report.errors().next().is_none() {
        report.coverage.unwatched.push("the command ended without a leak check".into());
    }
    run.instrumenter.add_to(&mut report.coverage, &run.modules);
    report.coverage.unwatched.extend(idle_options(&run, outcome.had_collector));
    ensure!(report.coverage.processes > 0, "the command never loaded seamsan's library, so nothing was watched");
    let undelivered = counters[counter::UNDELIVERED];
    ensure!(undelivered == 0, "{undelivered} findings were lost in a process that could not reach seamsan");
    // The same variables also reach processes that have nothing to do with that code.
    if is_attached { Ok(()) } else { settings::check_own_names(&run, &counters) }
}

/// A sentence for each option that had nothing to work on.
fn idle_options(run: &Run, had_collector: bool) -> Vec<String> {
    let modules = run.modules.all();
    let is_loaded = |name: &str| modules.iter().any(|module| module.path.ends_with(name));
    let calls = run.checks.guard_site.iter().filter(|call| !is_loaded(&call.module));
    let calls = calls.map(|call| format!("--guard-site had no effect: no process loaded {}", call.module));
    let stress = (run.checks.gc_stress && !had_collector)
        .then(|| "--gc-stress had no effect: no process had a collector that seamsan knows".into());
    let has_no_code = run.checks.instrument.iter().any(|name| name == Checks::NO_MODULES);
    let races = (run.checks.races && has_no_code).then(|| "--races had no effect: it needs instrumented code".into());
    calls.chain(stress).chain(races).collect()
}
