//! The bytes of each line over time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{Moment, Subject, duration, link_to};
use crate::wording::{counted, printable, size};
use crate::{Finding, HeldSite};

/// The style sheet has as many colours. Lines with findings are drawn beyond that too.
const COLOURS: usize = 10;
const WIDTH: u64 = 1000;
const HEIGHT: u64 = 220;
/// A curve with less than one part in so many of the highest would lie on the axis.
const FLATTEST: u64 = 200;

/// The sites of one line.
struct Curve<'a> {
    place: String,
    finding: Option<&'a Finding>,
    history: Vec<u64>,
    largest: &'a HeldSite,
}

fn peak(history: &[u64]) -> u64 {
    history.iter().copied().max().unwrap_or(0)
}

fn scaled(value: u64, most: u64, length: u64) -> u64 {
    (u128::from(value.min(most)) * u128::from(length) / u128::from(most.max(1))) as u64
}

/// Those with findings first, and then the highest.
fn curves<'a>(subject: &Subject<'a>) -> Vec<Curve<'a>> {
    let mut by_line = BTreeMap::new();
    for site in &subject.profile.sites {
        let (place, finding) = (site.place(subject.directory), subject.finding_of(site));
        let history = vec![0u64; subject.profile.times.len()];
        let curve = by_line.entry((place.clone(), &site.finding));
        let curve = curve.or_insert(Curve { place, finding, history, largest: site });
        for (sum, &bytes) in curve.history.iter_mut().zip(&site.history) {
            *sum = sum.saturating_add(bytes);
        }
        if peak(&site.history) > peak(&curve.largest.history) {
            curve.largest = site;
        }
    }
    let mut curves: Vec<_> = by_line.into_values().collect();
    curves.sort_by_key(|curve| (curve.finding.is_none(), Reverse(peak(&curve.history))));
    curves
}

pub(super) fn draw(subject: &Subject, moments: &[Moment]) -> Markup {
    let (times, mut curves) = (&subject.profile.times, curves(subject));
    let (end, top) = (peak(times), curves.iter().map(|curve| peak(&curve.history)).max().unwrap_or(0));
    let is_drawn = |&(number, curve): &(usize, &Curve)| {
        curve.finding.is_some() || number < COLOURS && peak(&curve.history) >= top / FLATTEST
    };
    let undrawn = curves.split_off(curves.iter().enumerate().take_while(is_drawn).count());
    let points = |history: &[u64]| {
        let point = |(&time, &bytes)| format!("{},{}", scaled(time, end, WIDTH), HEIGHT - scaled(bytes, top, HEIGHT));
        let points: Vec<_> = times.iter().zip(history).map(point).collect();
        // A line needs two points to be drawn at all.
        if let [only] = &points[..] { format!("{only} {only}") } else { points.join(" ") }
    };
    let colour = |number: usize| format!("site{}", number % COLOURS);
    html! {
        div.faint { (size(top)) }
        svg.chart viewBox={ "0 -2 " (WIDTH) " " (HEIGHT + 4) } preserveAspectRatio="none" role="img" aria-label="Bytes over time" {
            @for time in moments.iter().filter_map(|moment| moment.time) {
                line x1=(scaled(time, end, WIDTH)) x2=(scaled(time, end, WIDTH)) y1="0" y2=(HEIGHT) {}
            }
            @for (number, curve) in curves.iter().enumerate().rev() {
                polyline.(colour(number)).grows[curve.finding.is_some()] points=(points(&curve.history)) {}
            }
        }
        div.faint.axis { span { "0" } span { (duration(end / 2)) } span { (duration(end)) } }
        ul.legend {
            @for (number, curve) in curves.iter().enumerate() { li.(colour(number)) { (curve.caption()) } }
        }
        p.faint {
            @if let Some(next) = undrawn.first() {
                "Not drawn: " (counted(undrawn.len() as u64, "line")) " of up to " (size(peak(&next.history))) ". "
            }
            "A dashed line marks the moment of each graph below. In those, callers are above, and a width is a share of the bytes."
        }
    }
}

impl Curve<'_> {
    fn caption(&self) -> Markup {
        html! {
            @if let Some(finding) = self.finding { (link_to(finding)) }
            "up to " (size(peak(&self.history))) " from " (printable(&self.place)) " (" (printable(&self.largest.description)) ")"
            @if let Some(holder) = &self.largest.holder { "; " (printable(holder)) }
        }
    }
}
