//! One finding, with its stacks side by side.

use std::path::Path;
use std::ptr;

use maud::{Markup, html};

use super::drawing;
use crate::source::Sources;
use crate::stack::{self, Row, Stack};
use crate::wording::{printable, shorten};
use crate::{Finding, Frame};

const CONTEXT_LINES: usize = 2;
const MAX_SOURCE_CHARACTERS: usize = 200;

pub(super) fn card(index: usize, finding: &Finding, directory: &Path, sources: &mut Sources) -> Markup {
    let (severity, kind) = (finding.severity.name(), finding.kind.name());
    html! {
        details.finding.(severity) id={ "finding-" (index) } data-kind=(kind) data-severity=(severity)
            open[finding.is_error()] {
            summary { span.label { (severity) "[" (kind) "]" } " " (printable(&finding.message)) }
            @for remark in finding.remarks(directory) { p { b { "note: " } (printable(&remark)) } }
            @for help in &finding.help { p { b { "help: " } (printable(help)) } }
            (drawing::block(finding))
            div.stacks {
                @for stack in finding.recorded_stacks() { (column(stack, directory, sources)) }
            }
            p.faint {
                @if let Some(process) = &finding.process { (printable(&process.program)) " (pid " (process.pid) "), " }
                "fingerprint " (printable(&finding.fingerprint))
            }
        }
    }
}

fn column(stack: Stack, directory: &Path, sources: &mut Sources) -> Markup {
    let headline = stack::headline(stack.frames);
    html! {
        section.stack {
            h2 { (stack.verb) " at" }
            @for row in stack::rows(stack.frames, false) {
                @match row {
                    Row::Frame(frame) => {
                        (frame_line(frame, directory))
                        @if headline.iter().any(|it| ptr::eq(*it, frame)) { (excerpt(frame, sources)) }
                    }
                    Row::Folded(_, run) => details.folded {
                        summary { (printable(row.caption().trim_start_matches("... "))) }
                        @for frame in run { (frame_line(frame, directory)) }
                    },
                    Row::Waiting => h3 { (row.caption()) },
                }
            }
        }
    }
}

fn frame_line(frame: &Frame, directory: &Path) -> Markup {
    html! {
        div.frame.own[frame.own] {
            span.language { (printable(&frame.language)) } " "
            span.function { (printable(frame.name().unwrap_or("??"))) @if frame.inlined { " (inlined)" } } " "
            span.faint { (printable(&frame.location(directory, false))) }
        }
    }
}

fn excerpt(frame: &Frame, sources: &mut Sources) -> Markup {
    let Some((lines, index)) = sources.locate(frame) else { return html! {} };
    let nearby = lines.iter().enumerate().take(index + CONTEXT_LINES + 1).skip(index.saturating_sub(CONTEXT_LINES));
    html! {
        pre {
            @for (at, line) in nearby {
                span.line.hit[at == index] {
                    span.gutter { (at + 1) }
                    (printable(&shorten(line, MAX_SOURCE_CHARACTERS).replace('\t', "    ")))
                }
            }
        }
    }
}
