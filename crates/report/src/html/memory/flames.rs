//! A flame graph of what a process held at one moment. On a narrow screen the style sheet makes it a list.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::ptr;

use maud::{Markup, html};

use super::{Moment, Subject, link_to};
use crate::wording::{counted, printable, shorten, size};
use crate::{Finding, Frame, HeldSite, stack};

/// A frame with less than one part in so many of all the bytes would be too narrow to point at.
const NARROWEST: u64 = 400;
/// A deeper stack keeps so many frames at its outer and its inner end, and the lines that a reader looks for first.
const OUTER_FRAMES: usize = 12;
const INNER_FRAMES: usize = 24;
const MAX_NAME_CHARACTERS: usize = 80;

#[derive(Default)]
struct Flame<'a> {
    bytes: u64,
    callees: BTreeMap<String, Flame<'a>>,
    /// That of a site whose stack ends here, and whether one lies here or below.
    finding: Option<&'a Finding>,
    leads_to_finding: bool,
}

pub(super) fn draw(subject: &Subject, moment: &Moment) -> Markup {
    let mut all = Flame::default();
    for (site, &bytes) in subject.profile.sites.iter().zip(&moment.bytes).filter(|&(_, &bytes)| bytes > 0) {
        all.add(labels(site, subject.directory), bytes, subject.finding_of(site));
    }
    all.add(vec!["smaller sites".into()], moment.total.saturating_sub(all.bytes), None);
    html! {
        div.flames {
            (all.draw("all", all.bytes, all.bytes))
            output { "Choose a frame, by pointer or Tab, to read all of it here." }
        }
    }
}

/// From the outermost frame inwards.
fn labels(site: &HeldSite, directory: &Path) -> Vec<String> {
    let frames: Vec<_> = site.stack.iter().rev().filter(|frame| !frame.is_skippable()).collect();
    if frames.is_empty() {
        return vec!["inside the runtime".into()];
    }
    let headline = stack::headline(&site.stack);
    let is_kept = |&(depth, frame): &(usize, &&Frame)| {
        depth < OUTER_FRAMES || frames.len() - depth <= INNER_FRAMES || headline.iter().any(|it| ptr::eq(*it, *frame))
    };
    let (mut labels, mut next) = (Vec::new(), 0);
    for (depth, frame) in frames.iter().enumerate().filter(is_kept) {
        if depth > next {
            labels.push(format!("... {}", counted((depth - next) as u64, "frame")));
        }
        let name = shorten(frame.name().unwrap_or("??"), MAX_NAME_CHARACTERS);
        labels.push(format!("{name} {}", frame.short_location(directory)));
        next = depth + 1;
    }
    labels
}

impl<'a> Flame<'a> {
    fn add(&mut self, labels: Vec<String>, bytes: u64, finding: Option<&'a Finding>) {
        let (mut flame, mut labels) = (self, labels.into_iter());
        loop {
            flame.bytes = flame.bytes.saturating_add(bytes);
            flame.leads_to_finding |= finding.is_some();
            let Some(label) = labels.next() else { break };
            flame = flame.callees.entry(label).or_default();
        }
        flame.finding = flame.finding.or(finding);
    }

    fn draw(&self, label: &str, callers_bytes: u64, all_bytes: u64) -> Markup {
        let percent_of = |whole: u64| self.bytes as f64 * 100.0 / whole.max(1) as f64;
        let style = format!("--of-caller:{:.2}%;--of-all:{:.1}%", percent_of(callers_bytes), percent_of(all_bytes));
        let mut callees: Vec<_> = self.callees.iter().collect();
        callees.retain(|(_, callee)| callee.bytes > all_bytes / NARROWEST || callee.leads_to_finding);
        callees.sort_by_key(|(_, callee)| Reverse(callee.bytes));
        html! {
            div.flame.grows[self.leads_to_finding] style=(style) {
                span tabindex="0" {
                    @if let Some(finding) = self.finding { (link_to(finding)) }
                    (printable(label)) " " b { (size(self.bytes)) }
                }
                div.fork[callees.len() > 1] { @for (label, callee) in callees { (callee.draw(label, self.bytes, all_bytes)) } }
            }
        }
    }
}
