//! One run of a command, from the checks before it to the report after it.

mod analyst;
mod child;
mod deaths;
mod folder;
mod fork_waits;
#[cfg(test)]
mod fuzzing;
mod inherited;
mod library;
mod life;
mod mailbox;
mod memory;
mod program;
mod requests;
mod server;
mod settings;
mod snapshots;
mod stragglers;
mod test_log;
mod watch_list;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use seamsan_report::{Finding, Report, SCHEMA};
use seamsan_wire::{ERROR_STATUS, Settings, counter};

use crate::FAILURE_STATUS;
use crate::cli::{Checks, RunArguments, Target};
use crate::findings::Filter;
use crate::growth::Growth;
use crate::instrumenting::Instrumenter;
use crate::modules::Modules;
use crate::output::Output;
use analyst::Analyst;
pub use child::{Launch, end_like};
use folder::RunFolder;
pub use inherited::catchable;
use program::Refusal;
use server::Server;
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
}

impl<'a> Run<'a> {
    fn new(checks: &'a Checks, settings: Settings, instrumenter: Instrumenter) -> Self {
        let (modules, watch_list, growth, snapshots, forks) = Default::default();
        Self { checks, settings, modules, watch_list, instrumenter, growth, draws_profile: false, snapshots, forks }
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
    pub timed_out: bool,
    /// The sites that a hunt's fill has chosen.
    pub filled: BTreeMap<u32, Finding>,
}

impl Outcome {
    pub fn fail(&mut self, reason: &str) {
        (self.report.failure, self.failure_status) = (Some(reason.into()), Some(FAILURE_STATUS));
    }
}

pub fn command(arguments: &RunArguments, library: &[u8]) -> Result<ExitCode> {
    let manner = if arguments.gdb { Manner::PrintAndHold } else { Manner::Print };
    let mut runner = Runner::new(&arguments.target, library, manner)?;
    let mut outcome = runner.run(&arguments.target.checks, Launch::default());
    outcome.report.coverage.unwatched.extend(crate::config::passed_over(&arguments.target.config));
    runner.finish(&outcome)
}

impl<'a> Runner<'a> {
    pub fn new(target: &'a Target, library: &'a [u8], manner: Manner) -> Result<Self> {
        let (mut output, filter) = (Output::prepare(&target.output)?, Filter::load(&target.output)?);
        let failure = Some("the run did not finish: seamsan was killed, or is still running".into());
        output.begin(&Report { failure, ..new_report(&target.command) })?;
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
    const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];
    Report {
        schema: SCHEMA,
        version: env!("CARGO_PKG_VERSION").into(),
        command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        host: nix::unistd::gethostname().ok().map(|name| name.to_string_lossy().into_owned()),
        rank: RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()),
        ..Report::default()
    }
}

/// Runs the command and fills in the report. An error means that it was not checked, or not as was asked.
fn check(runner: &mut Runner, checks: &Checks, launch: Launch, outcome: &mut Outcome) -> Result<()> {
    let (command, report) = (&runner.target.command, &mut outcome.report);
    program::check_command(&command[0])?;
    let mut folder = RunFolder::create()?;
    let library = library::unpack(runner.library, folder.path())?;
    let mut settings = settings::for_run(command, checks, &library, runner.filter.expects_faults())?;
    let draws_profile = runner.output.wants_profile();
    settings.profiles |= draws_profile;
    let listener = folder.open(&settings)?;
    let instrumenter = Instrumenter::new(checks, library::folders_for_copies(folder.path()))?;
    let run = Run { draws_profile, ..Run::new(checks, settings, instrumenter) };
    let server = Server::new(&run, listener);

    let (launcher, mut adjusted) =
        (which::which(&command[0]).ok().and_then(|it| program::launcher(&it)), command.clone());
    if let Some(launcher) = launcher {
        (launcher.adjust)(&mut adjusted);
        run.watch_list.unwatched(launcher.gap.into());
    }
    let mut child = child::Child::spawn(&adjusted, &library, folder.path(), launch)?;
    let pid = child.pid();
    let mut analyst = Analyst::new(&run, pid, runner.manner, &runner.output, &mut runner.filter, report);
    let wait = || {
        let ending = std::thread::scope(|scope| {
            let (_keeps_ticking, until) = std::sync::mpsc::channel();
            scope.spawn(|| folder.count_ticks(until));
            let (_keeps_watching, until) = std::sync::mpsc::channel();
            scope.spawn(|| run.forks.watch(until));
            child.wait(&run.watch_list)
        });
        (ending, stragglers::wait(&run.watch_list, &folder, checks.wait_children, || child.is_interrupted()))
    };
    let (ending, survivors) = server.serve(wait, |job| analyst.handle(job));
    let (ending, timed_out) = ending?;
    let counters = folder.counters()?;
    analyst.add_repeats(&counters);
    deaths::judge(&run, &mut analyst, pid, ending);
    outcome.filled = std::mem::take(&mut analyst.filled);
    let foreign_functions = analyst.foreign_functions();
    let unfinished_tests = analyst.finish();
    (outcome.timed_out, outcome.had_collector) = (timed_out, counters[counter::MANAGED_PROCESSES] > 0);

    report.ending = Some(ending);
    if runner.output.keeps_notes() {
        report.modules = crate::findings::library::modules_of_errors(report, &run.modules);
    }
    report.coverage = run.watch_list.coverage(&run.modules, &counters);
    (report.coverage.unfinished_tests, report.coverage.survivors) = (unfinished_tests, survivors);
    report.coverage.foreign_functions = foreign_functions;
    report.coverage.guard_method = if run.settings.use_mprotect { "mprotect" } else { "madvise" }.into();
    let is_leak_checked = run.watch_list.was_leak_checked(pid) || launcher.is_some() && report.coverage.leak_checks > 0;
    if run.settings.check_leaks && !is_leak_checked && report.errors().next().is_none() {
        report.coverage.unwatched.push("the command ended without a leak check".into());
    }
    run.instrumenter.add_to(&mut report.coverage, &run.modules);
    report.coverage.unwatched.extend(idle_options(&run, outcome.had_collector));
    ensure!(report.coverage.processes > 0, "the command never loaded seamsan's library, so nothing was watched");
    let undelivered = counters[counter::UNDELIVERED];
    ensure!(undelivered == 0, "{undelivered} findings were lost in a process that could not reach seamsan");
    settings::check_own_names(&run, &counters)
}

/// A sentence for each option that had nothing to work on.
fn idle_options(run: &Run, had_collector: bool) -> Vec<String> {
    let modules = run.modules.all();
    let is_loaded = |name: &str| modules.iter().any(|module| module.path.ends_with(name));
    let calls = run.checks.guard_site.iter().filter(|call| !is_loaded(&call.module));
    let calls = calls.map(|call| format!("--guard-site had no effect: no process loaded {}", call.module));
    let stress = (run.checks.gc_stress && !had_collector)
        .then(|| "--gc-stress had no effect: no process had a collector that seamsan knows".into());
    calls.chain(stress).collect()
}
