//! One finding, in the manner of a compiler's diagnostic.

use super::{Ink, Style, printable};
use crate::pointers::{MAX_NAME_CHARACTERS, Pointer};
use crate::source::Sources;
use crate::stack::{self, Row};
use crate::{Finding, Frame};

/// A longer cell sticks out, so that it does not push every other row to the right.
const MAX_COLUMN_WIDTH: usize = 56;

/// The finding's sentence, the user's own lines, help and stacks, then an empty line.
pub fn finding(finding: &Finding, style: &Style) -> String {
    let ink = if finding.is_error() { Ink::Error } else { Ink::Warning };
    let label = format!("{}[{}]", finding.severity.name(), finding.kind.name());
    let mut lines = vec![format!("{}: {}", style.paint(ink, &label), style.paint(Ink::Strong, &finding.message))];
    lines.extend(pointers(finding, style));

    let aside = |label, text: &str| format!("  {} {}", style.paint(Ink::Strong, label), style.paint(Ink::Plain, text));
    lines.extend(finding.remarks(&style.directory).iter().map(|remark| aside("note:", remark)));
    // Indented help is code to paste, which belongs to the sentence before it.
    lines.extend(finding.help.iter().map(|help| aside(if help.starts_with(' ') { "     " } else { "help:" }, help)));

    let mut folded = false;
    // A variable's declaration is no call, and is among the lines above.
    let is_declaration = |frames: &[Frame]| matches!(frames, [only] if only.function.is_none() && only.line.is_some());
    for stack in finding.recorded_stacks().into_iter().filter(|stack| !is_declaration(stack.frames)) {
        let rows = stack::rows(stack.frames, style.full_stacks);
        folded |= rows.iter().any(|row| matches!(row, Row::Folded(..)));
        lines.push(String::new());
        lines.push(format!("  {}", style.paint(Ink::Strong, &format!("{} at:", stack.verb))));
        lines.extend(stack_lines(&rows, style));
    }
    lines.push(String::new());
    if folded {
        lines.push(format!("  {}", style.paint(Ink::Faint, "--full-stacks shows the folded frames")));
    }
    let explain = format!("`seamsan explain {}` shows an example and its cure", finding.kind.name());
    lines.push(format!("  {}", style.paint(Ink::Faint, &explain)));
    lines.join("\n") + "\n\n"
}

fn pointers(finding: &Finding, style: &Style) -> Vec<String> {
    let rows = finding.pointers(&style.directory, style.full_stacks, &mut Sources::new(&style.directory));
    let has_source = rows.iter().any(|row| !row.source.is_empty());
    // A place in a library has a long name and no source, and must not push the user's lines to the right.
    let is_aligned = |source: &str| !has_source || !source.is_empty();
    let location_width = column_width(rows.iter().filter(|row| is_aligned(&row.source)).map(|row| &row.location));
    let source_width = column_width(rows.iter().map(|row| &row.source));
    let line = |Pointer { location, source, event }: &Pointer| {
        format!(
            "  {} {}{}{}",
            style.paint(Ink::Pointer, "-->"),
            cell(style, Ink::Strong, location, location_width),
            if !source.is_empty() { cell(style, Ink::Plain, source, source_width) + " " } else { String::new() },
            style.paint(Ink::Pointer, event),
        )
    };
    rows.iter().map(line).collect()
}

fn stack_lines(rows: &[Row], style: &Style) -> Vec<String> {
    let name = |frame: &Frame| frame.label(if style.full_stacks { usize::MAX } else { MAX_NAME_CHARACTERS });
    let frames = || rows.iter().filter_map(|row| if let Row::Frame(frame) = row { Some(*frame) } else { None });
    let language_width = column_width(frames().map(|frame| &frame.language));
    let name_width = column_width(frames().map(name));
    let line = |row: &Row| match row {
        Row::Frame(frame) => {
            let ink = if frame.is_users() { Ink::Strong } else { Ink::Plain };
            format!(
                "    {}{}{}",
                cell(style, Ink::Faint, &frame.language, language_width),
                cell(style, ink, &name(frame), name_width),
                style.paint(ink, &frame.location(&style.directory, style.full_stacks)),
            )
        }
        Row::Waiting => format!("  {}", style.paint(Ink::Strong, &row.caption())),
        Row::Folded(..) => format!("    {}", style.paint(Ink::Faint, &row.caption())),
    };
    rows.iter().map(line).collect()
}

fn width(text: &str) -> usize {
    printable(text).chars().count()
}

fn column_width(cells: impl Iterator<Item = impl AsRef<str>>) -> usize {
    cells.map(|cell| width(cell.as_ref())).filter(|&width| width <= MAX_COLUMN_WIDTH).max().unwrap_or(0)
}

fn cell(style: &Style, ink: Ink, text: &str, column_width: usize) -> String {
    style.paint(ink, text) + &" ".repeat(column_width.saturating_sub(width(text)) + 2)
}
