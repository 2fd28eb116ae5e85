//! One finding: the lines that the text starts with, then its stacks side by side.

use std::path::Path;
use std::ptr;

use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::drawing;
use super::leaks::{self, Sites};
use super::pieces::Pieces;
use crate::source::Sources;
use crate::stack::{self, Row, Stack};
use crate::wording::{printable, shorten};
use crate::{Finding, Frame};

const CONTEXT_LINES: usize = 2;
const MAX_SOURCE_CHARACTERS: usize = 200;
/// So many findings can be read where scripts are forbidden, as some CI servers do.
pub(super) const WRITTEN_OUT: usize = 10;
/// More would make a page slow to open.
const UNFOLDED: usize = 30;
/// The browser lays out further findings only when they come near the screen.
const NEAR: usize = 100;
/// Further findings quote their lines without those around them, which are most of a finding's bytes.
const WITH_EXCERPTS: usize = 500;

pub(super) struct Cards<'a> {
    pub directory: &'a Path,
    pub sites: &'a Sites<'a>,
    pub sources: Sources,
    pub pieces: Pieces,
}

pub(super) fn link(finding: &Finding) -> String {
    format!("#{}", utf8_percent_encode(&printable(&finding.fingerprint), NON_ALPHANUMERIC))
}

impl Cards<'_> {
    /// `rank` counts the findings before this one.
    pub fn card(&mut self, rank: usize, finding: &Finding) -> Markup {
        let (severity, kind) = (finding.severity.name(), finding.kind.name());
        let mut parts = vec![self.pointers(finding)];
        let asides = finding.remarks(self.directory).into_iter().map(|remark| ("note: ", remark));
        let asides = asides.chain(finding.help.iter().map(|help| ("help: ", help.clone())));
        parts.extend(asides.map(|(label, text)| html! { p { b { (label) } (printable(&text)) } }));
        parts.push(drawing::block(finding));
        parts.push(html! { div.stacks { @for stack in finding.recorded_stacks() { (self.column(rank, stack)) } } });
        parts.push(html! {
            p.faint {
                @if let Some(process) = &finding.process { (printable(&process.program)) " (pid " (process.pid) "), " }
                "fingerprint " (printable(&finding.fingerprint))
            }
        });
        let site = self.sites.number(finding);
        html! {
            details.finding.(severity).far[rank >= NEAR] id=(printable(&finding.fingerprint)) data-kind=(kind) data-severity=(severity)
                data-site=[site] data-blocks=[site.map(|_| leaks::blocks(finding))] data-bytes=[leaks::bytes(finding)]
                data-state=[site.map(|_| leaks::state(finding))] open[finding.is_error() && rank < UNFOLDED] {
                summary {
                    span.label { (severity) "[" (kind) "]" } " "
                    @if let Some(frame) = finding.place() { code { (printable(&frame.short_location(self.directory))) } " " }
                    (printable(&finding.message)) " " a.link href=(link(finding)) { "link" }
                }
                (self.place(rank, parts))
            }
        }
    }

    fn place(&mut self, rank: usize, parts: Vec<Markup>) -> Markup {
        if rank < WRITTEN_OUT {
            html! { @for part in parts { (part) } }
        } else {
            self.pieces.defer(parts)
        }
    }

    fn pointers(&mut self, finding: &Finding) -> Markup {
        html! {
            div.pointers {
                @for pointer in finding.pointers(self.directory, false, &mut self.sources) {
                    b { (printable(&pointer.location)) } " "
                    code { (printable(&pointer.source)) } " "
                    i { (printable(&pointer.event)) } " "
                }
            }
        }
    }

    fn column(&mut self, rank: usize, stack: Stack) -> Markup {
        let quoted = if rank < WITH_EXCERPTS { stack::headline(stack.frames) } else { Vec::new() };
        let mut parts = Vec::new();
        for row in stack::folded_rows(stack.frames) {
            match row {
                Row::Frame(frame) => {
                    parts.push(self.frame_line(frame));
                    parts.extend(quoted.iter().any(|it| ptr::eq(*it, frame)).then(|| self.excerpt(frame)));
                }
                Row::Folded(fold, run) => {
                    let lines = run.iter().map(|frame| self.frame_line(frame)).collect();
                    parts.push(html! { details.folded { summary { (fold.caption(run)) } (self.pieces.defer(lines)) } });
                }
                Row::Waiting => parts.push(html! { h3 { (row.caption()) } }),
            }
        }
        html! { section.stack { h2 { (printable(stack.verb)) " at" } (self.place(rank, parts)) } }
    }

    fn frame_line(&self, frame: &Frame) -> Markup {
        html! {
            div.frame.own[frame.is_users()] {
                span.language { (printable(&frame.language)) } " "
                span.function { (printable(&frame.label(usize::MAX))) } " "
                span.faint { (printable(&frame.short_location(self.directory))) }
            }
        }
    }

    fn excerpt(&mut self, frame: &Frame) -> Markup {
        let Some((lines, index)) = self.sources.locate(frame) else { return html! {} };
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
}
