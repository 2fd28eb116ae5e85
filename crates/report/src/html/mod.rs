//! One self-contained page. `maud` escapes all text; only this crate's own style and script go in raw.

mod card;
mod drawing;
mod leaks;
mod memory;
mod pieces;

use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::source::Sources;
use crate::wording::{command_line, counted, printable};
use crate::{Ending, Finding, Kind, Occasion, Report, text};
use card::Cards;
use leaks::Sites;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// Whatever a report holds, the page loads nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Source lines are read from disk and copied into the page.
pub fn html(report: &Report) -> String {
    let directory = Path::new(&report.directory);
    let mut findings: Vec<&Finding> = report.findings.iter().collect();
    findings.sort_by_key(|finding| finding.severity);
    let sites = Sites::new(&findings, directory);
    let mut cards = Cards { directory, sites: &sites, sources: Sources::new(directory), pieces: Default::default() };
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
                (header(report))
                main {
                    @if !findings.is_empty() { (filters(&findings, &sites)) }
                    @if findings.len() > card::WRITTEN_OUT {
                        noscript { p { "Without scripts, only the first " (card::WRITTEN_OUT) " findings can be unfolded." } }
                    }
                    @for (rank, finding) in findings.iter().enumerate() { (cards.card(rank, finding)) }
                    (sites.table())
                    (memory::section(report, directory))
                }
                (cards.pieces.into_template())
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string() + "\n"
}

/// What limits the verdict comes right after it, and before a command that may fill a small screen.
fn header(report: &Report) -> Markup {
    let (gaps, others): (Vec<_>, Vec<_>) = text::caveats(report).into_iter().partition(|caveat| caveat.is_gap);
    let verdict = text::verdict(report);
    let (result, reach) = verdict.split_once("; ").unwrap_or((&verdict, ""));
    let runs = report.merged_runs.filter(|&runs| runs > 1);
    let subject = match runs {
        None => "The command",
        Some(_) if report.ending == Some(Ending::ExitCode(0)) => "The commands",
        Some(_) => "One of the commands",
    };
    html! {
        header {
            h1 { "seamsan: " (result) }
            p #status.failed[report.ending != Some(Ending::ExitCode(0))] {
                (subject) " "
                @match report.ending {
                    Some(Ending::ExitCode(status)) => { "ended with exit status " (status) }
                    Some(Ending::Signal(signal)) => { "was ended by signal " (signal) }
                    None if report.memory.iter().any(|it| it.occasion == Occasion::Snapshot) => "is still running",
                    None => "did not run to its end",
                }
                "."
            }
            @if !gaps.is_empty() { ul #gaps { @for gap in gaps { li { (printable(&gap.text)) } } } }
            p #command {
                @if let Some(runs) = runs { "The first of " (counted(runs, "run")) ": " }
                code { (printable(&command_line(&report.command))) }
            }
            p.caveats { (reach) }
            ul.caveats { @for caveat in others { li { (printable(&caveat.text)) } } }
        }
    }
}

fn filters(findings: &[&Finding], sites: &Sites) -> Markup {
    let kinds = Kind::ALL.into_iter().filter(|&kind| findings.iter().any(|finding| finding.kind == kind));
    html! {
        search #filters hidden {
            input #words type="search" autocomplete="off" placeholder="Function, file or host" aria-label="Filter by text";
            select #kind autocomplete="off" aria-label="Filter by kind" {
                option value="" { "All kinds" }
                @for kind in kinds { option { (kind.name()) } }
            }
            select #severity autocomplete="off" aria-label="Filter by severity" {
                option value="" { "Errors and notes" }
                option value="error" { "Errors" }
                option value="note" { "Notes" }
            }
            button #clear type="button" { "Clear filters" }
            output #shown {}
            @if !sites.is_empty() { a #to-leaks href="#leaks" { "Leaked bytes by site" } }
        }
        p #nothing hidden { "No finding matches these filters." }
    }
}
