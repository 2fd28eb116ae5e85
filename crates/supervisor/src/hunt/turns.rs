//! Proves that a library is not thread-safe: its failure goes when calls into it take turns, and comes back when they don't.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::Result;
use seamsan_report::{Finding, Frame, Kind, file_name};

use super::strategy::{Precision, main_error};
use super::{Hunt, Lead};
use crate::cli::{Call, Checks};
use crate::output::say;

/// If turns made no difference, so many failures would all come without them once in 64 hunts.
const FAILURES: u64 = 6;
/// A rare failure is given up after so many pairs of runs, or more if they are quick.
const PAIRS: RangeInclusive<u64> = 16..=100;
const PATIENCE: Duration = Duration::from_secs(45);

/// The outermost frame of the failing library's innermost run, which is the call into it.
fn entry_of(stack: &[Frame]) -> Option<&Frame> {
    let mut frames = stack.iter().skip_while(|frame| frame.internal || frame.is_c_library()).peekable();
    let module = frames.peek()?.module.clone()?;
    frames.take_while(|frame| frame.module.as_ref() == Some(&module)).last()
}

fn call_of(frame: &Frame) -> Option<Call> {
    Some(Call { module: frame.module.clone()?, offset: frame.offset? })
}

impl Hunt<'_> {
    /// The lead, with its error as a race.
    pub(super) fn prove_race(&mut self, lead: &Lead) -> Result<Option<Lead>> {
        let Lead { checks, outcome, error } = lead;
        let may_be_race = error.is_typical_of_races() && outcome.had_threads;
        let Some(entry) = entry_of(&error.stacks.access).filter(|_| may_be_race) else {
            return Ok(None);
        };
        let others = error.related.iter().map(|related| &related.frames).chain([&error.stacks.free]);
        let entries = others.filter_map(|stack| entry_of(stack)).filter(|other| other.module == entry.module);
        let mut entries: Vec<_> = entries.chain([entry]).collect();
        entries.sort_by_key(|frame| (frame.name(), frame.offset));
        entries
            .dedup_by(|one, other| one.name() == other.name() && (one.name().is_some() || one.offset == other.offset));
        let in_turns = Checks { turns: entries.into_iter().filter_map(call_of).collect(), ..checks.clone() };
        let library = file_name(entry.module.as_deref().unwrap_or_default());
        say(&format!("runs follow in which calls into {library} take turns, to see whether it is thread-safe"));
        let (mut pairs, mut failures, started) = (0, 0, Instant::now());
        while failures < FAILURES {
            pairs += 1;
            let most = if started.elapsed() < PATIENCE { PAIRS.end() } else { PAIRS.start() };
            if pairs > *most || self.fails(&in_turns)? || self.is_out_of_time() {
                return Ok(None);
            }
            failures += u64::from(self.fails(checks)?);
        }
        let mut race = as_race(error, library, entry);
        race.help.push(format!(
            "it failed in {failures} of {pairs} runs, and in none of {pairs} in which those calls took turns."
        ));
        self.runner.filter.apply(&mut race);
        let mut outcome = outcome.clone();
        outcome.report.findings.retain(|finding| !finding.is_error());
        outcome.report.add(race.clone());
        Ok(Some(Lead { checks: checks.clone(), outcome, error: race }))
    }

    fn fails(&mut self, checks: &Checks) -> Result<bool> {
        let (_, outcome) = self.observe_with(checks)?;
        Ok(outcome.timed_out || main_error(&outcome.report).is_some_and(|it| Precision::of(it) > Precision::Leak))
    }
}

fn as_race(failure: &Finding, library: &str, entry: &Frame) -> Finding {
    let function =
        entry.name().map_or("one function".into(), |name| format!("`{}`", name.split('(').next().unwrap_or(name)));
    let message =
        format!("a race between threads that call {function} at once: {library} is not thread-safe in this use");
    let help = vec![
        "hold one lock around these calls, give each thread objects of its own, or use processes.".into(),
        format!("the result: {}.", failure.message),
    ];
    let mut race = Finding { kind: Kind::DataRace, message, help, routes: Default::default(), ..failure.clone() };
    race.set_fingerprint();
    race
}
