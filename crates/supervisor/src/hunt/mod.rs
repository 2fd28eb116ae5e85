//! Runs a command under stricter and stricter settings, until a bug is pinned to its line.

mod behaviour;
mod confirm;
mod fills;
mod input;
mod strategy;
mod turns;

use std::collections::BTreeSet;
use std::process::{ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use seamsan_report::{Ending, Finding, Kind, Reproduction};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::cli::{Checks, HuntArguments};
use crate::output::{print, say};
use crate::run::{self, Launch, Manner, Outcome, Runner};
use crate::{config, spelling};
use input::Input;
use strategy::{Precision, main_error};

/// Strict settings may make a program crawl or hang. A run gets a minute, and this many times the first run's time.
const MAX_SLOWDOWN: u32 = 100;
const PATIENCE: Duration = Duration::from_secs(60);

struct Hunt<'a> {
    arguments: &'a HuntArguments,
    runner: Runner<'a>,
    input: Input,
    deadline: Option<Instant>,
    /// The signal that asked seamsan to stop, or zero.
    interruption: Arc<AtomicUsize>,
    runs: u64,
    /// The run with the user's own settings, and how long it took.
    first: Option<(Outcome, Duration)>,
    best: Option<Lead>,
    /// The best lead rests on many runs, and no single one repeats it.
    has_proved_race: bool,
    /// What the later runs left unchecked.
    gaps: BTreeSet<String>,
}

/// A run that had an error.
struct Lead {
    checks: Checks,
    outcome: Outcome,
    error: Finding,
}

pub fn command(arguments: &HuntArguments, library: &[u8]) -> Result<ExitCode> {
    ensure!(!arguments.target.checks.production, "a hunt checks all that it can, so it can't take --production");
    let interruption = Arc::default();
    for signal in run::catchable(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM]) {
        signal_hook::flag::register_usize(signal, Arc::clone(&interruption), signal as usize)
            .context("can't catch signals")?;
    }
    let mut hunt = Hunt {
        arguments,
        runner: Runner::new(&arguments.target, library, Manner::Silent)?,
        input: Input::new(),
        deadline: arguments.time_limit.map(|limit| Instant::now() + limit),
        interruption,
        runs: 0,
        first: None,
        best: None,
        has_proved_race: false,
        gaps: BTreeSet::new(),
    };
    let passes = arguments.repeat.unwrap_or(if hunt.deadline.is_some() { u64::MAX } else { 1 });
    for pass in 0..passes {
        let base = &arguments.target.checks;
        hunt.climb(&Checks { seed: base.seed.wrapping_add(pass), ..base.clone() }, pass == 0)?;
        if pass == 0
            && !hunt.is_over()
            && hunt.best.as_ref().is_none_or(|lead| Precision::of(&lead.error) <= Precision::Crash)
            && let Some(outcome) = hunt.vary_fills()?
        {
            return hunt.report(outcome, true);
        }
        if hunt.is_over() {
            break;
        }
    }
    hunt.blame_instrumenting()?;
    match hunt.best.take() {
        Some(lead) if hunt.has_proved_race => hunt.report(lead.outcome, true),
        Some(lead) => hunt.report_error(lead),
        None => hunt.report_nothing(),
    }
}

impl Hunt<'_> {
    fn is_out_of_time(&self) -> bool {
        self.interruption.load(Relaxed) != 0 || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn has_failed(&self) -> bool {
        self.first.as_ref().is_some_and(|(first, _)| first.report.failure.is_some())
    }

    fn had_collector(&self) -> bool {
        self.first.as_ref().is_some_and(|(first, _)| first.had_collector)
    }

    fn is_over(&self) -> bool {
        let is_pinned = self.best.as_ref().is_some_and(|lead| Precision::of(&lead.error).ends_hunt());
        is_pinned || self.has_failed() || self.runs > 0 && self.is_out_of_time()
    }

    fn climb(&mut self, base: &Checks, is_first_pass: bool) -> Result<()> {
        for checks in strategy::ladder(base) {
            if checks.gc_stress != base.gc_stress && !self.had_collector() {
                continue;
            }
            if checks.races != base.races && !self.may_catch_races() {
                continue;
            }
            if self.is_over() {
                self.gaps.extend(is_first_pass.then(|| "the hunt ended before it had tried every setting".into()));
                break;
            }
            if self.try_settings(&checks)? {
                self.test_thread_safety()?;
                self.look_closer()?;
            }
        }
        Ok(())
    }

    fn may_catch_races(&self) -> bool {
        self.first
            .as_ref()
            .is_some_and(|(first, _)| first.had_threads && !first.report.coverage.instrumented.is_empty())
    }

    fn test_thread_safety(&mut self) -> Result<()> {
        if let Some(lead) = self.best.take() {
            let race = self.prove_race(&lead)?;
            self.has_proved_race |= race.is_some();
            self.best = Some(race.unwrap_or(lead));
        }
        Ok(())
    }

    /// Whether a crash beside instrumented code comes without that too. If not, it is seamsan's own doing.
    fn blame_instrumenting(&mut self) -> Result<()> {
        const TRIALS: usize = 2;
        let is_suspect =
            |lead: &&Lead| lead.error.kind == Kind::Crash && !lead.outcome.report.coverage.instrumented.is_empty();
        let Some(suspect) = self.best.as_ref().filter(is_suspect).map(|lead| lead.checks.clone()) else {
            return Ok(());
        };
        let plain = Checks { instrument: vec![Checks::NO_MODULES.into()], races: false, ..suspect.clone() };
        for checks in [&plain, &suspect].repeat(TRIALS) {
            let has_failed =
                main_error(&self.run(checks)?.report).is_some_and(|it| Precision::of(it) > Precision::Leak);
            if has_failed == (*checks == plain) || self.is_out_of_time() {
                return Ok(());
            }
        }
        let sentence = "it did not crash with --instrument none. If it never does without seamsan, please report that.";
        for error in self.best.iter_mut().flat_map(|lead| &mut lead.outcome.report.findings).filter(|it| it.is_error())
        {
            error.help.retain(|help| !help.contains("--instrument none"));
            error.help.push(sentence.into());
        }
        Ok(())
    }

    fn look_closer(&mut self) -> Result<()> {
        let is_vague = |lead: &&Lead| matches!(Precision::of(&lead.error), Precision::Clue | Precision::ShortStacks);
        let looks = self.best.as_ref().filter(is_vague).map(|lead| strategy::closer_looks(&lead.error, &lead.checks));
        for checks in looks.unwrap_or_default() {
            if self.best.as_ref().filter(is_vague).is_some() && !self.is_out_of_time() {
                self.try_settings(&checks)?;
            }
        }
        Ok(())
    }

    /// Returns whether the run gave a better lead.
    fn try_settings(&mut self, checks: &Checks) -> Result<bool> {
        let started = Instant::now();
        let outcome = self.run(checks)?;
        let error = main_error(&outcome.report);
        match &self.first {
            None => self.first = Some((outcome.clone(), started.elapsed())),
            Some(_) if error.is_none_or(|error| error.kind == Kind::Leak) => self.note_gaps(checks, &outcome),
            Some(_) => {}
        }
        Ok(self.take_lead(checks, &outcome))
    }

    /// Returns whether the run gave a better lead.
    fn take_lead(&mut self, checks: &Checks, outcome: &Outcome) -> bool {
        let best = self.best.as_ref().map(|lead| Precision::of(&lead.error));
        let error = main_error(&outcome.report).filter(|error| Some(Precision::of(error)) > best);
        let lead = error.map(|error| Lead { checks: checks.clone(), outcome: outcome.clone(), error: error.clone() });
        lead.map(|lead| self.best = Some(lead)).is_some()
    }

    /// Counts a run.
    fn launch(&mut self, output: Option<[Stdio; 2]>) -> Result<Launch> {
        self.runs += 1;
        let patience = self.first.as_ref().map(|(_, time)| Instant::now() + PATIENCE + *time * MAX_SLOWDOWN);
        let deadline = self.deadline.into_iter().chain(patience).min();
        Ok(Launch { input: self.input.rewind()?, output, deadline, attached: None })
    }

    fn run(&mut self, checks: &Checks) -> Result<Outcome> {
        let (started, is_first) = (Instant::now(), self.runs == 0);
        let discards_output = !is_first && !self.arguments.show_output;
        let launch = self.launch(discards_output.then(|| [Stdio::null(), Stdio::null()]))?;
        let title = format!("seamsan: run {} with {}: ", self.runs, settings_name(checks));
        // The command's own output must not land in the middle of the line.
        let (before, after) = if discards_output { (&*title, "") } else { ("", &*title) };
        print(before);
        let mut outcome = self.runner.run(checks, launch);
        outcome.report.coverage.unwatched.extend(config::passed_over(&self.arguments.target.config));
        let had_leaks = outcome.report.errors().any(|error| error.kind == Kind::Leak);
        let had_faults = self.is_tighter(checks) && strategy::drop_alignment_faults(&mut outcome.report);
        let result = match main_error(&outcome.report) {
            Some(error) if Precision::of(error).lacks_line() => format!("{}, cause not yet seen", error.kind.name()),
            Some(error) => error.kind.name().into(),
            None if is_first && outcome.report.ending.is_none() => return Ok(outcome),
            None if had_faults && self.fails_by_itself() => "it failed again, and showed nothing new".into(),
            None if had_faults => "set aside, since the program may rely on malloc's alignment".into(),
            None if outcome.timed_out => "out of time".into(),
            None if outcome.report.failure.is_some() => "the check failed".into(),
            None if had_leaks && self.other_ending(&outcome).is_none() => "nothing but leaks".into(),
            None => match (self.other_ending(&outcome), outcome.report.ending) {
                (Some(ending), _) => format!("{ending}, so it proves nothing"),
                (None, Some(Ending::ExitCode(0)) | None) => "no errors".into(),
                (None, Some(ending)) => format!("no errors, but the command ended {}", manner_of(ending)),
            },
        };
        print(&format!("{after}{result} ({:.1} s)\n", started.elapsed().as_secs_f64()));
        Ok(outcome)
    }

    /// How a run ended, if not as the first did. It may not even have got through the program's start.
    fn other_ending(&self, outcome: &Outcome) -> Option<String> {
        let (first, _) = self.first.as_ref()?;
        // seamsan itself has ended a first run that had a bad access, and a crash is no ending to expect.
        let was_whole = first.report.errors().all(|error| error.kind == Kind::Leak);
        let expected = if was_whole { first.report.ending } else { Some(Ending::ExitCode(0)) };
        let ending = outcome.report.ending.filter(|&ending| Some(ending) != expected)?;
        Some(format!("ended differently, {}", manner_of(ending)))
    }

    /// Whether the command fails with the user's own alignment too, so that a tighter one is not the cause.
    fn fails_by_itself(&self) -> bool {
        self.best.as_ref().is_some_and(|lead| Precision::of(&lead.error) > Precision::Leak)
    }

    fn is_tighter(&self, checks: &Checks) -> bool {
        checks.align < self.arguments.target.checks.align
    }

    /// A run without errors vouches only for what it got to do.
    fn note_gaps(&mut self, checks: &Checks, outcome: &Outcome) {
        let Outcome { report, timed_out, .. } = outcome;
        let name = settings_name(&Checks { seed: 0, ..checks.clone() });
        let gap = match (&report.failure, self.other_ending(outcome)) {
            // A repeat that the end of the hunt cuts short leaves nothing untried.
            _ if self.is_out_of_time() && checks.seed != self.arguments.target.checks.seed => return,
            _ if *timed_out => Some("was killed, out of time".into()),
            (Some(failure), _) => Some(format!("failed: {failure}")),
            (None, None) => None,
            _ if self.is_tighter(checks) && self.fails_by_itself() => None,
            _ if self.is_tighter(checks) => {
                Some("ended early or differently; the program may rely on malloc's alignment".into())
            }
            (None, ending) => ending,
        };
        match gap {
            Some(gap) => _ = self.gaps.insert(format!("a run with {name} {gap}")),
            None => self.gaps.extend(report.coverage.unwatched.iter().cloned()),
        }
    }

    fn report_error(mut self, lead: Lead) -> Result<ExitCode> {
        let (Lead { checks, mut outcome, error }, confirm::Score { runs, hits }) = self.confirm(lead)?;
        let command = spelling::run_command(&checks, &self.arguments.target);
        outcome.report.reproduction = Some(Reproduction { command, runs, hits });
        self.report(outcome, Precision::of(&error).ends_hunt())
    }

    fn report(mut self, mut outcome: Outcome, is_pinned: bool) -> Result<ExitCode> {
        let report = &mut outcome.report;
        if !is_pinned {
            self.gaps.extend(report.coverage.unwatched.drain(..));
            report.coverage.unwatched.extend(self.gaps);
        }
        // A run that stops at a bad access never gets to its leak check.
        for leak in self.first.iter().flat_map(|(first, _)| first.report.errors()).filter(|it| it.kind == Kind::Leak) {
            if report.findings.iter().all(|finding| finding.fingerprint != leak.fingerprint) {
                report.add(leak.clone());
            }
        }
        print("\n");
        outcome.report.errors().for_each(|finding| self.runner.output.print_finding(finding));
        self.runner.finish(&outcome)
    }

    fn report_nothing(mut self) -> Result<ExitCode> {
        let (mut outcome, _) = self.first.take().context("the hunt made no run")?;
        if outcome.timed_out {
            outcome.fail("the time limit passed before the first run had ended");
        }
        if outcome.report.failure.is_none() {
            let unwatched = &mut outcome.report.coverage.unwatched;
            self.gaps.extend(unwatched.drain(..));
            unwatched.extend(self.gaps);
            say(&format!("the hunt ends after run {}; this is the report of the first", self.runs));
        }
        if let signal @ 1.. = self.interruption.load(Relaxed) {
            self.runner.output.finish(&outcome.report, &self.runner.filter)?;
            return Ok(run::end_like(Ending::Signal(signal as i32)));
        }
        self.runner.finish(&outcome)
    }
}

fn settings_name(checks: &Checks) -> String {
    Some(spelling::varied_options(checks).join(" ")).filter(|name| !name.is_empty()).unwrap_or("the defaults".into())
}

fn manner_of(ending: Ending) -> String {
    match ending {
        Ending::ExitCode(code) => format!("with status {code}"),
        Ending::Signal(signal) => format!("by signal {signal}"),
    }
}
