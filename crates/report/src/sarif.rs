//! SARIF 2.1.0, for code scanning services and editors.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::stack::{self, Row, Stack};
use crate::wording::{counted, grouped, printable};
use crate::{Finding, Frame, Kind, Report};

const SOURCE_ROOT: &str = "%SRCROOT%";
/// GitHub shows no more, and refuses a file with five times as many.
const MAX_RESULTS: usize = 5000;
/// GitHub refuses a file of more than 10 MB when compressed. Past this many frames, results go without stacks.
const MAX_FRAMES: usize = 20_000;
const MAX_STACK_FRAMES: usize = 50;
const UNSAFE_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// Findings that were suppressed, and lost blocks that are only notes, are left out: each would become an alert.
pub fn sarif(report: &Report) -> String {
    let directory = Path::new(&report.directory);
    let is_wanted = |it: &&Finding| it.is_error() || it.kind != Kind::Leak && it.suppressed.is_none();
    let mut findings: Vec<_> = report.findings.iter().filter(is_wanted).collect();
    findings.sort_by_key(|finding| finding.severity);
    let surplus = findings.split_off(findings.len().min(MAX_RESULTS)).len();
    let mut frames_left = MAX_FRAMES;
    let results: Vec<_> = findings.iter().map(|finding| result(finding, report, &mut frames_left)).collect();
    let mut run = json!({
        "tool": {"driver": {"name": "seamsan", "version": printable(&report.version), "rules": Kind::ALL.map(rule)}},
        "invocations": [invocation(report, surplus)],
    });
    run["results"] = results.into();
    if directory.is_absolute() {
        let uri = format!("file://{}/", encoded(report.directory.trim_end_matches('/')));
        run["originalUriBaseIds"] = json!({SOURCE_ROOT: {"uri": uri}});
    }
    let schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
    format!("{}\n", json!({"$schema": schema, "version": "2.1.0", "runs": [run]}))
}

fn rule(kind: Kind) -> Value {
    let (description, weakness) = match kind {
        Kind::UseAfterFree => ("A heap block was used after it was freed.", Some(416)),
        Kind::BufferOverflow => ("Memory past the end of a heap block was used.", Some(788)),
        Kind::BufferUnderflow => ("Memory before the start of a heap block was used.", Some(786)),
        Kind::DoubleFree => ("A heap block was freed twice.", Some(415)),
        Kind::InvalidFree => ("A pointer that is not the start of a heap block was freed.", Some(763)),
        Kind::MismatchedFree => ("A heap block was freed by the wrong family of functions.", Some(762)),
        Kind::Leak => ("The last pointer to a heap block was lost.", Some(401)),
        Kind::Crash => ("The program received a fatal signal.", None),
        Kind::UninitialisedRead => ("The program depends on bytes of a heap block that were never set.", Some(908)),
        Kind::InvalidCall => ("A call broke its function's contract.", Some(475)),
        Kind::Growth => ("The memory from one site keeps growing.", Some(770)),
        Kind::SignatureMismatch => ("A foreign function is declared otherwise than it is defined.", Some(628)),
        Kind::LibraryClash => ("Two libraries can't share a process as they were loaded.", None),
        Kind::DataRace => ("Two threads used the same bytes at once, and one of them wrote.", Some(362)),
        Kind::StackBufferOverflow => ("Memory outside a local variable was used.", Some(121)),
        Kind::GlobalBufferOverflow => ("Memory outside a global variable was used.", Some(119)),
        Kind::UseAfterReturn => ("A frame was used after its function had returned.", Some(562)),
    };
    let tags: Vec<String> = weakness.iter().map(|number| format!("external/cwe/cwe-{number}")).collect();
    json!({
        "id": kind.name(),
        "shortDescription": {"text": description},
        "fullDescription": {"text": description},
        "help": {"text": description},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": tags},
    })
}

fn invocation(report: &Report, surplus: usize) -> Value {
    let suppressed = report.findings.iter().filter(|finding| finding.suppressed.is_some()).count();
    let left_out = |level, count: usize, why: &str| {
        (count > 0).then(|| (level, format!("left out: {} {why}", counted(count as u64, "finding"))))
    };
    let notifications = (report.failure.iter().map(|text| ("error", text.clone())))
        .chain(report.coverage.unwatched.iter().map(|text| ("warning", text.clone())))
        .chain(left_out("warning", surplus, &format!("past the first {}", grouped(MAX_RESULTS as u64))))
        .chain(left_out("note", suppressed, "that a rule or the baseline excuses"))
        .map(|(level, text)| json!({"level": level, "message": message([text])}));
    json!({
        "executionSuccessful": report.failure.is_none() && report.coverage.processes > 0,
        "toolExecutionNotifications": notifications.collect::<Vec<_>>(),
    })
}

fn result(finding: &Finding, report: &Report, frames_left: &mut usize) -> Value {
    let (directory, stacks) = (Path::new(&report.directory), finding.recorded_stacks());
    let mut places: Vec<(&str, &Frame)> = Vec::new();
    for stack in &stacks {
        places.extend(stack::headline(stack.frames).into_iter().map(|frame| (stack.verb, frame)));
    }
    // GitHub refuses a whole file for one place without a path, and shows an alert only on a file of the repository.
    places.retain(|(_, frame)| path_of(frame).is_some());
    let is_outside = |frame: &Frame| path_of(frame).is_some_and(|it| stack::relative(it, directory).starts_with('/'));
    places.sort_by_key(|(_, frame)| (frame.file.is_none(), !frame.own, is_outside(frame)));
    let command = Frame { file: Some(main_file(finding, report)), ..Frame::default() };
    places.extend(places.is_empty().then_some(("started", &command)));
    let mut places = places.into_iter().enumerate().map(|(id, (verb, frame))| {
        let mut place = location(frame, directory);
        place["id"] = json!(id);
        place["message"] = message([format!("{verb} here")]);
        place["physicalLocation"]["region"]["startLine"] = json!(line_of(frame).unwrap_or(1));
        place
    });

    let remarks = finding.remarks(directory);
    json!({
        "ruleId": finding.kind.name(),
        "level": finding.severity.name(),
        "message": message([&finding.message].into_iter().chain(&remarks).chain(&finding.help)),
        "locations": Vec::from_iter(places.next()),
        "relatedLocations": Vec::from_iter(places),
        "stacks": stacks.iter().filter_map(|stack| call_stack(stack, directory, frames_left)).collect::<Vec<_>>(),
        "partialFingerprints": {"seamsan/v1": printable(&finding.fingerprint)},
        "occurrenceCount": finding.count.max(1),
    })
}

/// For a finding without stacks: the command's script if it has one, or else its program.
fn main_file(finding: &Finding, report: &Report) -> String {
    let (directory, command) = (Path::new(&report.directory), finding.commands.first().unwrap_or(&report.command));
    let script = command.iter().skip(1).find(|word| directory.join(word).is_file());
    let program = finding.process.iter().map(|process| &process.program).chain(command.first());
    let path = script.into_iter().chain(program).find(|path| !path.is_empty());
    path.map_or("unknown", |path| path.trim_start_matches("./")).to_owned()
}

/// The frames that the text shows, while any may be added.
fn call_stack(stack: &Stack, directory: &Path, frames_left: &mut usize) -> Option<Value> {
    let rows = stack::folded_rows(stack.frames);
    let shown = rows.iter().filter_map(|row| if let Row::Frame(frame) = row { Some(*frame) } else { None });
    let entry = |frame: &Frame| {
        let mut entry =
            json!({"location": location(frame, directory), "properties": {"language": printable(&frame.language)}});
        if let Some(module) = &frame.module {
            entry["module"] = json!(printable(module));
        }
        entry
    };
    let frames: Vec<_> = shown.take(MAX_STACK_FRAMES.min(*frames_left)).map(entry).collect();
    *frames_left -= frames.len();
    (!frames.is_empty()).then(|| json!({"message": message([stack.verb]), "frames": frames}))
}

fn path_of(frame: &Frame) -> Option<&str> {
    frame.file.as_deref().or(frame.module.as_deref()).filter(|path| !path.is_empty())
}

fn line_of(frame: &Frame) -> Option<u32> {
    frame.line.filter(|&line| line > 0 && frame.file.is_some())
}

fn location(frame: &Frame, directory: &Path) -> Value {
    let mut location = json!({});
    if let Some(path) = path_of(frame) {
        let artifact = match stack::relative(path, directory) {
            absolute if absolute.starts_with('/') => json!({"uri": format!("file://{}", encoded(absolute))}),
            relative => json!({"uri": encoded(relative), "uriBaseId": SOURCE_ROOT}),
        };
        location["physicalLocation"] = json!({"artifactLocation": artifact});
        if let Some(line) = line_of(frame) {
            location["physicalLocation"]["region"] = json!({"startLine": line});
        }
    }
    if let Some(name) = frame.name() {
        location["logicalLocations"] = json!([{"fullyQualifiedName": printable(name), "kind": "function"}]);
    }
    location
}

/// Even in plain text, SARIF reads `{0}` as a placeholder and `[text](target)` as a link.
fn message(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Value {
    let text = lines.into_iter().map(|line| printable(line.as_ref())).collect::<Vec<_>>().join("\n");
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}

fn encoded(path: &str) -> String {
    utf8_percent_encode(path, UNSAFE_IN_PATH).to_string()
}
