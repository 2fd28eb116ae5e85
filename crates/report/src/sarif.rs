//! SARIF 2.1.0, for code scanning services and editors.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::stack::{self, Stack};
use crate::wording::printable;
use crate::{Finding, Frame, Kind, Report, Suppressor};

const SOURCE_ROOT: &str = "%SRCROOT%";
const UNSAFE_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// Lost blocks that are only notes are left out, since each would become an alert.
pub fn sarif(report: &Report) -> String {
    let directory = Path::new(&report.directory);
    let is_wanted =
        |finding: &&Finding| finding.is_error() || finding.kind != Kind::Leak || finding.suppressed.is_some();
    let results: Vec<Value> = report.findings.iter().filter(is_wanted).map(|it| result(it, directory)).collect();
    let mut run = json!({
        "tool": {"driver": {"name": "seamsan", "version": printable(&report.version), "rules": Kind::ALL.map(rule)}},
        "invocations": [invocation(report)],
        "results": results,
    });
    if directory.is_absolute() {
        let uri = format!("file://{}/", encoded(report.directory.trim_end_matches('/')));
        run["originalUriBaseIds"] = json!({SOURCE_ROOT: {"uri": uri}});
    }
    let schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
    format!("{:#}\n", json!({"$schema": schema, "version": "2.1.0", "runs": [run]}))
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

fn invocation(report: &Report) -> Value {
    let failures = report.failure.iter().map(|text| ("error", text));
    let gaps = report.coverage.unwatched.iter().map(|text| ("warning", text));
    let notifications = failures.chain(gaps).map(|(level, text)| json!({"level": level, "message": message([text])}));
    json!({
        "executionSuccessful": report.failure.is_none() && report.coverage.processes > 0,
        "toolExecutionNotifications": notifications.collect::<Vec<_>>(),
    })
}

fn result(finding: &Finding, directory: &Path) -> Value {
    let stacks = finding.recorded_stacks();
    let mut places: Vec<(&str, &Frame)> = Vec::new();
    for stack in &stacks {
        places.extend(stack::headline(stack.frames).into_iter().map(|frame| (stack.verb, frame)));
    }
    // An alert is shown only on a file of the repository, so a line of the user's own goes first.
    places.sort_by_key(|(_, frame)| (frame.file.is_none(), !frame.own));
    let mut places = places.into_iter().enumerate().map(|(id, (verb, frame))| {
        let mut place = location(frame, directory);
        place["id"] = json!(id);
        place["message"] = message([format!("{verb} here")]);
        place
    });

    let remarks = finding.remarks(directory);
    let mut result = json!({
        "ruleId": finding.kind.name(),
        "level": finding.severity.name(),
        "message": message([&finding.message].into_iter().chain(&remarks).chain(&finding.help)),
        "locations": Vec::from_iter(places.next()),
        "relatedLocations": Vec::from_iter(places),
        "stacks": stacks.iter().map(|stack| call_stack(stack, directory)).collect::<Vec<_>>(),
        "partialFingerprints": {"seamsan/v1": printable(&finding.fingerprint)},
        "occurrenceCount": finding.count.max(1),
    });
    if let Some(suppressed) = &finding.suppressed {
        result["suppressions"] = json!([{"kind": "external", "justification": printable(&suppressed.rule)}]);
        if suppressed.by == Suppressor::Baseline {
            result["baselineState"] = json!("unchanged");
        }
    }
    result
}

fn call_stack(stack: &Stack, directory: &Path) -> Value {
    let frames = stack.frames.iter().map(|frame| {
        let mut entry =
            json!({"location": location(frame, directory), "properties": {"language": printable(&frame.language)}});
        if let Some(module) = &frame.module {
            entry["module"] = json!(printable(module));
        }
        entry
    });
    json!({"message": message([stack.verb]), "frames": frames.collect::<Vec<_>>()})
}

fn location(frame: &Frame, directory: &Path) -> Value {
    let mut location = json!({});
    if let Some(path) = frame.file.as_ref().or(frame.module.as_ref()) {
        let artifact = match stack::relative(path, directory) {
            absolute if absolute.starts_with('/') => json!({"uri": format!("file://{}", encoded(absolute))}),
            relative => json!({"uri": encoded(relative), "uriBaseId": SOURCE_ROOT}),
        };
        location["physicalLocation"] = json!({"artifactLocation": artifact});
        if let Some(line) = frame.line.filter(|&line| line > 0 && frame.file.is_some()) {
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
