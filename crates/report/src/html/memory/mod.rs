//! For each process, its memory over time and flame graphs of what it held.

mod chart;
mod flames;

use std::collections::HashMap;
use std::path::Path;

use maud::{Markup, html};

use super::card;
use crate::wording::{counted, grouped, printable, size};
use crate::{Finding, HeldSite, Occasion, Origin, Profile, Report};

/// Further processes are folded, unless they have a finding.
const UNFOLDED: usize = 3;

/// What the charts and graphs of one process are drawn from.
struct Subject<'a> {
    profile: &'a Profile,
    directory: &'a Path,
    findings: &'a HashMap<&'a str, &'a Finding>,
}

/// A time at which a flame graph shows the memory.
struct Moment {
    /// Older reports do not have it.
    time: Option<u64>,
    why: &'static str,
    total: u64,
    /// For each of the profile's sites.
    bytes: Vec<u64>,
}

pub(super) fn section(report: &Report, directory: &Path) -> Markup {
    let mut profiles: Vec<_> = report.memory.iter().collect();
    Profile::keep_foremost(&mut profiles);
    profiles.sort_by_key(|profile| profile.findings().next().is_none());
    let findings = report.findings.iter().map(|finding| (finding.fingerprint.as_str(), finding)).collect();
    let (drawn, all) = (profiles.len() as u64, report.coverage.processes.max(report.memory.len() as u64));
    let own_origin = Origin { host: report.host.clone(), rank: report.rank, worker: None };
    html! {
        @if !profiles.is_empty() {
            section #memory {
                h2 { "Memory over time" }
                @if drawn < all {
                    p #undrawn {
                        (grouped(drawn)) " of " (counted(all, "process")) " drawn. The others held less, or allocated too little to be counted."
                    }
                }
                @for (rank, &profile) in profiles.iter().enumerate() {
                    details.process open[rank < UNFOLDED || profile.findings().next().is_some()] {
                        summary { (printable(&profile.name())) (whereabouts(profile.origin.as_ref().unwrap_or(&own_origin))) }
                        (Subject { profile, directory, findings: &findings }.draw())
                    }
                }
            }
        }
    }
}

fn whereabouts(Origin { host, rank, .. }: &Origin) -> Markup {
    html! {
        @if let Some(host) = host { " on " (printable(host)) }
        @if let Some(rank) = rank { ", rank " (rank) }
    }
}

/// "40 ms", "2.5 s".
fn duration(milliseconds: u64) -> String {
    match milliseconds {
        ..1000 => format!("{milliseconds} ms"),
        _ => format!("{:.1} s", milliseconds as f64 / 1000.0),
    }
}

impl<'a> Subject<'a> {
    fn draw(&self) -> Markup {
        let moments = self.moments();
        html! {
            p.totals { (if self.profile.occasion == Occasion::Snapshot { "Now: " } else { "At its peak: " }) (self.profile.totals()) "." }
            (chart::draw(self, &moments))
            @for moment in &moments {
                h3.moment {
                    "What was held " @if let Some(time) = moment.time { "at " (duration(time)) ", " }
                    (moment.why) ": " (size(moment.total))
                }
                (flames::draw(self, moment))
            }
        }
    }

    /// The peak may have nothing of what keeps growing, which then gets a graph of its own.
    fn moments(&self) -> Vec<Moment> {
        let Profile { sites, times, history, .. } = self.profile;
        let why = if self.profile.occasion == Occasion::Snapshot { "the snapshot" } else { "the process's peak" };
        let bytes = sites.iter().map(|site| site.bytes).collect();
        let peak = Moment { time: self.profile.time, why, total: self.profile.bytes(), bytes };

        let at = |index: usize| sites.iter().map(move |site| site.history.get(index).copied().unwrap_or(0));
        let growing = |bytes: &mut dyn Iterator<Item = u64>| {
            let growing = sites.iter().zip(bytes).filter(|(site, _)| site.finding.is_some());
            growing.map(|(_, bytes)| bytes).fold(0, u64::saturating_add)
        };
        let Some(index) = (0..times.len()).max_by_key(|&index| growing(&mut at(index))) else { return vec![peak] };
        // A tenth less would look the same.
        let most = growing(&mut at(index));
        if growing(&mut peak.bytes.iter().copied()) >= most - most / 10 {
            return vec![peak];
        }
        let total = at(index).fold(0, u64::saturating_add).max(history.get(index).copied().unwrap_or(0));
        vec![Moment { time: Some(times[index]), why: "the growth's peak", total, bytes: at(index).collect() }, peak]
    }

    fn finding_of(&self, site: &HeldSite) -> Option<&'a Finding> {
        self.findings.get(site.finding.as_deref()?).copied()
    }
}

/// The mark of a line that keeps growing.
fn link_to(finding: &Finding) -> Markup {
    html! {
        a.label.(finding.severity.name()) href=(card::link(finding)) { (finding.severity.name()) "[" (finding.kind.name()) "]" } " "
    }
}
