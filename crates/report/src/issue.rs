//! One finding as Markdown, for the tracker of the project whose code it concerns.
//!
//! Its readers have neither the user's files nor their build, so a frame without a name gets its module's build id.

use std::path::Path;

use crate::stack::{self, Row, file_name};
use crate::wording::{command_line, printable};
use crate::{Finding, Frame, Module, Report};

pub fn issue(report: &Report, finding: &Finding) -> String {
    let in_finding = finding.modules();
    let modules: Vec<_> = report.modules.iter().filter(|module| in_finding.contains(module.path.as_str())).collect();
    let directory = Path::new(&report.directory);
    let mut parts = vec![format!("## {}: {}", finding.kind.name(), escaped(&finding.message))];
    // In a merged report, the finding may come from another command than the first.
    let command = finding.commands.first().filter(|_| !finding.commands.contains(&report.command));
    let command = match (command, &report.invocation) {
        (None, Some(invocation)) => invocation.clone(),
        _ => format!("seamsan run -- {}", command_line(command.unwrap_or(&report.command))),
    };
    parts.push(format!("Found by seamsan {} with this command:", escaped(&report.version)));
    parts.push(code_block([command]));
    let remarks = finding.remarks(directory);
    if !remarks.is_empty() || !finding.help.is_empty() {
        parts.push(code_block(remarks.into_iter().chain(finding.help.iter().cloned())));
    }
    for stack in finding.recorded_stacks() {
        parts.push(format!("### {} at", escaped(stack.verb)));
        let line = |row: &Row| match row {
            Row::Frame(frame) => vec![frame_line(frame, directory, &modules)],
            // A library's maintainers need all of its frames.
            Row::Folded(stack::Fold::Library, frames) => {
                frames.iter().map(|it| frame_line(it, directory, &modules)).collect()
            }
            _ => vec![row.caption()],
        };
        parts.push(code_block(stack::folded_rows(stack.frames).iter().flat_map(line)));
    }
    if !modules.is_empty() {
        let head = ["| Module | Package | Build id |".to_owned(), "|---|---|---|".to_owned()];
        parts.push("### Versions".into());
        parts.push(
            head.into_iter().chain(modules.iter().map(|module| table_row(module))).collect::<Vec<_>>().join("\n"),
        );
    }
    parts.join("\n\n") + "\n"
}

fn frame_line(frame: &Frame, directory: &Path, modules: &[&Module]) -> String {
    let location = frame.short_location(directory);
    if frame.name().is_some() {
        return format!("{}  {location}", frame.label(usize::MAX));
    }
    let module = modules.iter().find(|module| Some(&module.path) == frame.module.as_ref());
    match module.and_then(|module| module.build_id.as_ref()) {
        Some(build_id) => format!("??  {location} (build id {build_id})"),
        None => format!("??  {location}"),
    }
}

fn table_row(module: &Module) -> String {
    let cell = |text: &Option<String>| text.as_deref().map(escaped).unwrap_or_default();
    format!("| {} | {} | {} |", escaped(file_name(&module.path)), cell(&module.package), cell(&module.build_id))
}

/// The fence is longer than any run of backticks inside.
fn code_block(lines: impl IntoIterator<Item = String>) -> String {
    let text = lines.into_iter().map(|line| printable(&line)).collect::<Vec<_>>().join("\n");
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

/// Makes no markup, link or mention.
fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '~' | '&' | '$' => format!("\\{character}"),
        '@' => "@\u{200b}".into(),
        _ => character.into(),
    };
    printable(text).chars().map(escape).collect()
}
