//! One self-contained page. `maud` escapes all text; only this crate's own style and script go in raw.

mod card;
mod drawing;

use std::cmp::Reverse;
use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::source::Sources;
use crate::wording::{grouped, printable};
use crate::{Finding, Kind, Report, stack, text};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// Whatever a report holds, the page loads nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const MAX_LEAK_ROWS: usize = 20;

/// Source lines are read from disk and copied into the page.
pub fn html(report: &Report) -> String {
    let directory = Path::new(&report.directory);
    let mut sources = Sources::new(directory);
    let mut findings: Vec<&Finding> = report.findings.iter().collect();
    findings.sort_by_key(|finding| finding.severity);
    let verdict = text::verdict(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "seamsan: " (verdict) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "seamsan: " (verdict) }
                    p { code { (printable(&report.command.join(" "))) } }
                    ul.caveats { @for caveat in text::caveats(report) { li { (printable(&caveat)) } } }
                }
                main {
                    @if !findings.is_empty() { (filters(&findings)) }
                    @for (index, finding) in findings.iter().enumerate() {
                        (card::card(index, finding, directory, &mut sources))
                    }
                    (leaks_by_site(&findings, directory))
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string() + "\n"
}

fn filters(findings: &[&Finding]) -> Markup {
    let kinds = Kind::ALL.into_iter().filter(|&kind| findings.iter().any(|finding| finding.kind == kind));
    html! {
        search #filters hidden {
            input #words type="search" placeholder="Function, file or host" aria-label="Filter by text";
            select #kind aria-label="Filter by kind" {
                option value="" { "All kinds" }
                @for kind in kinds { option { (kind.name()) } }
            }
            select #severity aria-label="Filter by severity" {
                option value="" { "Errors and notes" }
                option value="error" { "Errors" }
                option value="note" { "Notes" }
            }
            output #shown {}
        }
    }
}

fn leaks_by_site(findings: &[&Finding], directory: &Path) -> Markup {
    let bytes = |finding: &Finding| finding.leak.as_ref().map(|leak| leak.bytes.saturating_add(leak.indirect_bytes));
    let mut leaks: Vec<_> = findings.iter().enumerate().filter_map(|(at, it)| Some((at, it, bytes(it)?))).collect();
    leaks.sort_by_key(|&(_, finding, bytes)| (finding.severity, Reverse(bytes)));
    let omitted = leaks.split_off(leaks.len().min(MAX_LEAK_ROWS)).len() as u64;
    let Some(most) = leaks.iter().map(|&(.., bytes)| bytes.max(1)).max() else { return html! {} };
    html! {
        section #leaks {
            h2 { "Leaked bytes by site" }
            table {
                tr { th { "Site" } th.number { "Blocks" } th.number { "Bytes" } th { "Share of the largest" } }
                @for (index, finding, bytes) in leaks {
                    tr class=(finding.severity.name()) {
                        td { a href={ "#finding-" (index) } { (printable(&site(finding, directory))) } }
                        td.number { (grouped(finding.count)) }
                        td.number { (grouped(bytes)) }
                        td.share { div.bar style={ "width:" (u128::from(bytes) * 100 / u128::from(most)) "%" } {} }
                    }
                }
            }
            p.faint {
                "Bytes include blocks that only the lost ones point to. Errors come first, in red."
                @if omitted > 0 { " Further sites, listed above as findings: " (grouped(omitted)) "." }
            }
        }
    }
}

fn site(finding: &Finding, directory: &Path) -> String {
    match stack::headline(&finding.stacks.alloc).first() {
        Some(frame) => format!("{} in {}", frame.location(directory, false), frame.name().unwrap_or("??")),
        None => "<unknown>".to_owned(),
    }
}
