//! The last lines of a run: the verdict, and how far it reaches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{Ink, Style};
use crate::stack::file_name;
use crate::wording::{counted, grouped, size, some_of, test_list};
use crate::{Coverage, Ending, Finding, Instrumented, Kind, Occasion, Profile, Report, Reproduction, Suppressor};

/// The JSON report and the page have those of all errors.
const MAX_ROUTE_LINES: usize = 10;
const MAX_CLASH_LINES: usize = 3;

/// The verdict, a line for each thing that qualifies it, and what a clean run shows.
pub fn summary(report: &Report, style: &Style) -> String {
    let ink = if report.errors().next().is_some() || !was_checked(report) {
        Ink::Error
    } else if report.coverage.unwatched.is_empty() && fatal_fault(report).is_none() {
        Ink::Good
    } else {
        Ink::Warning
    };
    let mut text = format!("{} {}\n", style.paint(ink, "seamsan:"), style.paint(Ink::Strong, &verdict(report)));
    for caveat in caveats(report) {
        text += &format!("  {}\n", style.paint(Ink::Plain, &caveat.text));
    }
    for line in meaning(report) {
        text += &format!("  {}\n", style.paint(Ink::Faint, line));
    }
    text
}

/// What a run without errors shows, and what to try next.
fn meaning(report: &Report) -> &'static [&'static str] {
    let is_clean = report.errors().next().is_none() && was_checked(report) && fatal_fault(report).is_none();
    if !is_clean || report.reproduction.is_some() || report.coverage.blocks == 0 {
        &[]
    } else if report.coverage.sample_interval.is_some() {
        &["only the sampled blocks were checked, so a rare bug may take many runs to show"]
    } else {
        &[
            "every free was checked; a stray read shows only in a guarded block, a library call or instrumented code",
            "if the program still misbehaves, `seamsan hunt -- COMMAND` looks harder",
        ]
    }
}

/// Its finding may be suppressed, or a note.
fn fatal_fault(report: &Report) -> Option<&'static str> {
    const FAULTS: [(i32, &str); 5] = [(4, "SIGILL"), (6, "SIGABRT"), (7, "SIGBUS"), (8, "SIGFPE"), (11, "SIGSEGV")];
    FAULTS.into_iter().find(|&(number, _)| report.ending == Some(Ending::Signal(number))).map(|(_, name)| name)
}

fn was_checked(report: &Report) -> bool {
    report.failure.is_none() && report.coverage.processes > 0
}

pub(crate) fn verdict(report: &Report) -> String {
    let coverage = &report.coverage;
    let mut verdict = match report.errors().count() as u64 {
        0 if report.failure.as_deref() == Some(Report::UNFINISHED) && coverage.processes > 0 => {
            "no errors so far".to_owned()
        }
        0 if report.failure.is_some() => "the check failed".to_owned(),
        0 if coverage.processes == 0 => "nothing was checked: no process ran with seamsan's heap".to_owned(),
        0 if let Some(signal) = fatal_fault(report) => {
            format!("the command died of {signal}, and was checked only so far")
        }
        0 if coverage.sample_interval.is_some() => "no errors in the sample".to_owned(),
        0 if coverage.unwatched.is_empty() => "no errors".to_owned(),
        0 => "no errors in what was watched".to_owned(),
        errors => format!("{} ({})", counted(errors, "error"), kinds(report.errors())),
    };
    if coverage.processes > 0 {
        verdict += &format!("; {}", counted(coverage.processes, "process"));
        if let Some(runs) = report.merged_runs {
            verdict += &format!(" in {}", counted(runs, "run"));
        }
        verdict += &(guarded(coverage) + &instrumented(coverage));
    }
    verdict
}

/// A line under the verdict.
pub(crate) struct Caveat {
    pub text: String,
    /// It names something that was not checked.
    pub is_gap: bool,
}

pub(crate) fn caveats(report: &Report) -> Vec<Caveat> {
    let (gap, remark) = (|text| Caveat { text, is_gap: true }, |text| Caveat { text, is_gap: false });
    let Coverage { unfinished_tests, unwatched, survivors, .. } = &report.coverage;
    let mut lines = Vec::from_iter(report.failure.iter().map(|failure| gap(format!("could not check: {failure}"))));
    let tests: BTreeSet<_> = report.errors().flat_map(|finding| &finding.tests).collect();
    lines.extend((!tests.is_empty()).then(|| remark(format!("found in {}", test_list(&tests)))));
    lines.extend(report.errors().filter_map(|error| routes(error, report)).take(MAX_ROUTE_LINES).map(remark));
    lines.extend(unfinished_tests.iter().map(|test| gap(format!("a process ended during the test {test}"))));
    lines.extend(notes(report).into_iter().chain(missing_lines(report)).map(remark));
    lines.extend(held_memory(report).into_iter().map(remark));
    lines.extend(uncompared(&report.coverage).map(remark));
    lines.extend(unwatched.iter().map(|sentence| gap(format!("unwatched: {sentence}"))));
    lines.extend(survivors.iter().map(|it| gap(format!("still running: {} (pid {})", it.program, it.pid))));
    if let Some(Reproduction { command, runs, hits }) = &report.reproduction {
        let found = format!("this command found it in {hits} of {}:", counted(*runs, "run"));
        lines.extend([found, command.clone()].map(remark));
    }
    lines
}

/// The JSON report has every process, and more sites.
fn held_memory(report: &Report) -> Vec<String> {
    const MAX_PROCESSES: usize = 8;
    let lines_of = |profile: &Profile| {
        let (name, totals) = (profile.name(), profile.totals());
        let (head, count) = match profile.occasion {
            Occasion::Asked => (format!("{name} held up to {totals}"), 0),
            Occasion::Snapshot => (format!("{name} holds {totals}"), 10),
            Occasion::Killed => (format!("note: {name} was killed while it held {totals}"), 3),
            Occasion::Grown => (format!("note: {name} kept growing, which --growth explains. It held {totals}"), 3),
        };
        // What has grown is the news of a later snapshot.
        let mut sites: Vec<_> = profile.sites.iter().collect();
        sites.sort_by_key(|site| std::cmp::Reverse(site.grown_bytes.unwrap_or(0).max(0)));
        let sites = sites.into_iter().take(count).map(|site| format!("  {}", site.line(Path::new(&report.directory))));
        [head].into_iter().chain(sites).collect::<Vec<_>>()
    };
    report.memory.iter().take(MAX_PROCESSES).flat_map(lines_of).collect()
}

fn uncompared(coverage: &Coverage) -> Option<String> {
    let crate::ForeignFunctions { compared, not_compared, modules } = &coverage.foreign_functions;
    let (some, all) = (grouped(*not_compared), counted(compared.saturating_add(*not_compared), "foreign function"));
    let names: Vec<_> = modules.iter().map(|module| file_name(module)).collect();
    let why = "could not be compared, for want of debug information in";
    (*not_compared > 0).then(|| format!("note: the declarations of {some} of {all} {why} {}", some_of(&names)))
}

/// One hint for all own modules that have no debug information.
fn missing_lines(report: &Report) -> Option<String> {
    let frames = report.errors().flat_map(|error| error.recorded_stacks()).flat_map(|stack| stack.frames);
    let mut has_lines = BTreeMap::<&str, bool>::new();
    for frame in frames.filter(|frame| frame.is_users()) {
        if let Some(module) = &frame.module {
            *has_lines.entry(file_name(module)).or_default() |= frame.line.is_some();
        }
    }
    let modules: Vec<_> = has_lines.into_iter().filter_map(|(module, has)| (!has).then_some(module)).collect();
    let hint = "with -g (in Cargo, `debug = true`) and without stripping";
    (!modules.is_empty()).then(|| format!("help: to see source lines, build {} {hint}", some_of(&modules)))
}

/// An error is printed when it first happens, before its other callers are known.
fn routes(error: &Finding, report: &Report) -> Option<String> {
    let directory = Path::new(&report.directory);
    let reached = error.reached_from(directory)?;
    Some(format!("the {} at {} was {reached}", error.kind.name(), error.place()?.short_location(directory)))
}

fn notes(report: &Report) -> Vec<String> {
    let notes = |by: Option<Suppressor>| {
        let matches = move |note: &&Finding| !note.is_error() && note.suppressed.as_ref().map(|it| it.by) == by;
        report.findings.iter().filter(matches)
    };
    let mut lines = Vec::new();
    let (leaks, others): (Vec<_>, Vec<_>) = notes(None).partition(|note| note.kind == Kind::Leak);
    if !leaks.is_empty() {
        let blocks = leaks.iter().map(|note| note.count).fold(0, u64::saturating_add);
        let bytes = leaks.iter().flat_map(|note| &note.leak).map(|leak| leak.bytes).fold(0, u64::saturating_add);
        let (blocks, bytes) = (counted(blocks, "lost block"), counted(bytes, "byte"));
        lines.push(format!("note: {blocks} ({bytes}) not counted as errors; --leaks all shows them"));
    }
    // Nothing else would tell of a wrong library, and one line says all of it.
    let (clashes, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|note| note.kind == Kind::LibraryClash);
    lines.extend(clashes.iter().take(MAX_CLASH_LINES).map(|note| format!("note: {}", note.message)));
    let groups = [
        (
            others.into_iter().chain(clashes.into_iter().skip(MAX_CLASH_LINES)).collect::<Vec<_>>(),
            "that did not fail the run",
        ),
        (notes(Some(Suppressor::Rule)).collect(), "suppressed"),
        (notes(Some(Suppressor::BuiltIn)).collect(), "known to be by design"),
        (notes(Some(Suppressor::Baseline)).collect(), "already in the baseline"),
    ];
    for (group, why) in groups.into_iter().filter(|(group, _)| !group.is_empty()) {
        let findings = counted(group.len() as u64, "finding");
        lines.push(format!("note: {findings} {why} ({})", kinds(group.into_iter())));
    }
    lines
}

/// "2 use-after-free, 1 leak".
fn kinds<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let mut kinds: Vec<Kind> = findings.map(|finding| finding.kind).collect();
    kinds.sort();
    let groups = kinds.chunk_by(PartialEq::eq).map(|same| format!("{} {}", grouped(same.len() as u64), same[0].name()));
    groups.collect::<Vec<_>>().join(", ")
}

/// The blocks that matter most, if they were counted. Most of the others are an interpreter's own.
fn guarded(coverage: &Coverage) -> String {
    if let Some(interval) = coverage.sample_interval {
        // A process tells its count only as it ends, so a snapshot has none.
        return match coverage.blocks {
            0 => format!("; sampled: one block in each {} allocated", size(interval)),
            blocks => format!("; sampled: {}, one in each {} allocated", counted(blocks, "block"), size(interval)),
        };
    }
    let part = |guarded, all, noun| (all > 0).then(|| format!("{} of {}", share(guarded, all), counted(all, noun)));
    let buffers = part(coverage.guarded_buffers, coverage.buffers, "buffer");
    let own = part(coverage.guarded_own_blocks, coverage.own_blocks, "block").map(|it| it + " from own code");
    match buffers.into_iter().chain(own).collect::<Vec<_>>().as_slice() {
        [] => part(coverage.guarded_blocks, coverage.blocks, "block")
            .map_or_else(String::new, |it| format!(", {it} guarded")),
        parts => format!("; guarded: {}", parts.join(", ")),
    }
}

fn instrumented(coverage: &Coverage) -> String {
    const MAX_NAMED: usize = 4;
    let with_share = |name: &str, checked, accesses| match checked < accesses {
        true => format!("{name} ({} of the accesses)", share(checked, accesses)),
        false => name.to_owned(),
    };
    let modules = coverage.instrumented.iter();
    let names: BTreeSet<_> =
        modules.clone().map(|it| with_share(file_name(&it.module), it.checked, it.accesses)).collect();
    match names.len() {
        0 => String::new(),
        1..=MAX_NAMED => format!("; instrumented: {}", Vec::from_iter(names).join(", ")),
        _ => {
            let sum = |part: fn(&Instrumented) -> u64| modules.clone().map(part).fold(0, u64::saturating_add);
            let all = counted(modules.len() as u64, "module");
            format!("; instrumented: {}", with_share(&all, sum(|it| it.checked), sum(|it| it.accesses)))
        }
    }
}

/// Rounded down, so that 100% means all of them.
fn share(part: u64, all: u64) -> String {
    match u128::from(part) * 1000 / u128::from(all) {
        0 if part == 0 => "none".to_owned(),
        0 => "under 0.1%".to_owned(),
        permille @ 1..100 => format!("{}.{}%", permille / 10, permille % 10),
        permille => format!("{}%", permille / 10),
    }
}
