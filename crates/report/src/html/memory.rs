//! Memory over time by site, and a flame graph of what is held.

use std::collections::BTreeMap;
use std::path::Path;

use maud::{Markup, html};

use crate::wording::{printable, shorten, size};
use crate::{Frame, Profile, Report};

/// The style sheet has as many colours.
const DRAWN_SITES: usize = 6;
/// The others' memory is in the flame graph all the same.
const DRAWN_PROCESSES: usize = 8;
const CHART: (u128, u128) = (1000, 220);
/// A frame with less of all the bytes would be too narrow to point at.
const NARROWEST: u64 = 400;
const DEEPEST: usize = 60;

pub(super) fn section(report: &Report, directory: &Path) -> Markup {
    let mut profiles: Vec<_> = report.memory.iter().collect();
    profiles.sort_by_key(|profile| std::cmp::Reverse(profile.heap_bytes.saturating_add(profile.mapped_bytes)));
    let mut all = Flame::default();
    for site in profiles.iter().flat_map(|profile| &profile.sites) {
        let frames = site.stack.iter().rev().filter(|frame| !frame.is_skippable()).take(DEEPEST);
        all.add(frames.map(|frame| label(frame, directory)), site.bytes);
    }
    let others = profiles.iter().map(|profile| profile.bytes_of_other_sites()).fold(0, u64::saturating_add);
    all.add(["smaller sites".to_owned()].into_iter(), others);
    html! {
        @if !profiles.is_empty() {
            section #memory {
                h2 { "Memory over time" }
                @for profile in profiles.iter().take(DRAWN_PROCESSES) { (chart(profile, directory)) }
                h2 { "What is held" }
                p.faint { "Callers are above, and a width is a share of the bytes." }
                div #flames { (all.draw("all", all.bytes, all.bytes / NARROWEST)) }
            }
        }
    }
}

fn label(frame: &Frame, directory: &Path) -> String {
    format!("{} {}", shorten(frame.name().unwrap_or("??"), 80), frame.location(directory, false))
}

fn chart(profile: &Profile, directory: &Path) -> Markup {
    let sites = &profile.sites[..profile.sites.len().min(DRAWN_SITES)];
    let end = profile.times.iter().copied().max().unwrap_or(0).max(1);
    let top = sites.iter().flat_map(|site| &site.history).copied().max().unwrap_or(0).max(1);
    let points = |history: &[u64]| {
        let point = |(&time, &bytes): (&u64, &u64)| {
            let height = u128::from(bytes) * CHART.1 / u128::from(top);
            format!("{},{}", u128::from(time) * CHART.0 / u128::from(end), CHART.1 - height)
        };
        profile.times.iter().zip(history).map(point).collect::<Vec<_>>().join(" ")
    };
    html! {
        h3 { (printable(&profile.name())) ": " (profile.totals()) }
        div.faint { (size(top)) }
        svg.chart viewBox={ "0 -2 " (CHART.0) " " (CHART.1 + 4) } preserveAspectRatio="none" role="img" aria-label="Bytes over time" {
            @for (number, site) in sites.iter().enumerate() { polyline class={ "site" (number) } points=(points(&site.history)) {} }
        }
        div.faint.axis { span { "0 s" } span { (format!("{:.1} s", end as f64 / 1000.0)) } }
        ul.legend {
            @for (number, site) in sites.iter().enumerate() { li class={ "site" (number) } { (printable(&site.line(directory))) } }
        }
    }
}

#[derive(Default)]
struct Flame {
    bytes: u64,
    callees: BTreeMap<String, Flame>,
}

impl Flame {
    fn add(&mut self, mut labels: impl Iterator<Item = String>, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
        if let Some(label) = labels.next() {
            self.callees.entry(label).or_default().add(labels, bytes);
        }
    }

    fn draw(&self, label: &str, callers_bytes: u64, least: u64) -> Markup {
        let (label, share) = (printable(label), self.bytes as f64 * 100.0 / callers_bytes.max(1) as f64);
        html! {
            div.flame style=(format!("width:{share:.2}%")) {
                span title={ (label) ": " (size(self.bytes)) } { (label) }
                div { @for (label, callee) in &self.callees { @if callee.bytes > least { (callee.draw(label, self.bytes, least)) } } }
            }
        }
    }
}
