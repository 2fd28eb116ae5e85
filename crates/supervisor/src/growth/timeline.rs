//! One process's counts along one measure of its life, in bounded memory, and the shape of a lasting rise.

use std::collections::BTreeMap;
use std::time::Duration;

use seamsan_wire::memory::Census;

/// Beyond so many, neighbours are joined.
const MAX_SPANS: usize = 256;
/// The second half of a life is judged in so many parts.
const PARTS: u64 = 4;
/// A site must gain this much in that half.
pub const LEAST_RISE: u64 = 1 << 20;

/// What a site held in a span. Its room to grow is left out of the least and the most.
#[derive(Clone, Copy, Default)]
struct Bounds {
    least: u64,
    most: u64,
    allocated: u64,
}

/// The counts of a stretch of the life.
#[derive(Clone)]
struct Span {
    start: u64,
    end: u64,
    /// That of its last count, by the clock on the wall.
    time: Duration,
    /// The most that all sites held together.
    total: u64,
    /// A site that a count did not have had no bytes then.
    sites: BTreeMap<u32, Bounds>,
}

impl Span {
    fn join(&mut self, later: &Self) {
        (self.end, self.time, self.total) = (later.end, later.time, self.total.max(later.total));
        for (&site, bounds) in &mut self.sites {
            bounds.least = bounds.least.min(later.bounds(site).least);
        }
        for (&site, more) in &later.sites {
            let bounds = self.sites.entry(site).or_default();
            (bounds.most, bounds.allocated) = (bounds.most.max(more.most), bounds.allocated.max(more.allocated));
        }
        // Sites come and go, and the span must not grow with them.
        const MAX_SITES: usize = 256;
        if self.sites.len() > MAX_SITES {
            let mut peaks: Vec<_> = self.sites.values().map(|bounds| bounds.allocated).collect();
            let (_, &mut middle, _) = peaks.select_nth_unstable(self.sites.len() - MAX_SITES / 2);
            self.sites.retain(|_, bounds| bounds.allocated > middle);
        }
    }

    fn bounds(&self, site: u32) -> Bounds {
        self.sites.get(&site).copied().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Timeline {
    spans: Vec<Span>,
    /// The last span takes further counts until it is this long.
    width: u64,
}

pub struct Rise {
    /// What the site held at its peak, and how much of that was in use.
    pub bytes: u64,
    pub used: u64,
    pub gained: u64,
    /// How long it took to gain that.
    pub time: Duration,
    /// How many counts found more in use than any before, and how many found more allocated.
    pub steps: usize,
    pub allocating_steps: usize,
}

impl Rise {
    /// Few programs take so long to load their data.
    pub fn is_long(&self) -> bool {
        self.time >= Duration::from_secs(10)
    }
}

fn new_peaks(series: impl Iterator<Item = u64>) -> usize {
    let (mut most, mut count) = (0, 0);
    for bytes in series {
        count += usize::from(bytes > most);
        most = most.max(bytes);
    }
    count
}

impl Timeline {
    /// `position` is how far the life has come, by this timeline's measure.
    pub fn add(&mut self, position: u64, time: Duration, census: &Census) {
        let sites = census.sites.iter().map(|held| {
            let used = held.bytes.saturating_sub(held.unused);
            (held.site, Bounds { least: used, most: used, allocated: held.bytes })
        });
        let span = Span { start: position, end: position, time, total: super::total(census), sites: sites.collect() };
        match self.spans.last_mut() {
            Some(last) if position.saturating_sub(last.start) < self.width => last.join(&span),
            _ => self.spans.push(span),
        }
        if self.spans.len() == MAX_SPANS {
            let join = |pair: &mut [Span]| {
                let mut joined = pair[0].clone();
                joined.join(&pair[1]);
                joined
            };
            self.spans = self.spans.chunks_exact_mut(2).map(join).collect();
            self.width = position / (MAX_SPANS / 2) as u64;
        }
    }

    pub fn times(&self) -> impl Iterator<Item = Duration> {
        self.spans.iter().map(|span| span.time)
    }

    pub fn totals(&self) -> impl Iterator<Item = u64> {
        self.spans.iter().map(|span| span.total)
    }

    pub fn bytes_of(&self, site: u32) -> impl Iterator<Item = u64> {
        self.spans.iter().map(move |span| span.bounds(site).allocated)
    }

    /// Whether, after a rise that another measure has shown, the site stayed level for less than the rise had taken.
    pub fn has_lasted(&self, site: u32, rise: &Rise, life: u64) -> bool {
        let reaching = |bytes| self.spans.iter().find(|span| span.bounds(site).most >= bytes).map(|span| span.end);
        // Nearly the peak, since a level site may find its very peak at any time.
        let (Some(start), Some(end)) = (reaching(rise.used / 16), reaching(rise.used - rise.gained / 8)) else {
            return false;
        };
        life.saturating_sub(end) <= end.saturating_sub(start)
    }

    /// The site's peak, if that came at the end. It is the first of equal ones, since a program takes time to end.
    fn late_peak(&self, site: u32, life: u64) -> Option<&Span> {
        let peak = self.spans.iter().rev().max_by_key(|span| span.bounds(site).most)?;
        // A program may clean up as it ends, and is counted only when it allocates.
        let is_late = peak.end >= life - life / 4 && peak.end >= self.spans.last()?.end.saturating_sub(life / 6);
        is_late.then_some(peak)
    }

    fn most_until(&self, site: u32, position: u64) -> Option<u64> {
        self.spans.iter().take_while(|span| span.end <= position).map(|span| span.bounds(site).most).max()
    }

    fn rise_to(&self, peak: &Span, site: u32, gained: u64) -> Rise {
        let middle = self.spans.iter().rfind(|span| span.end <= peak.end / 2).map_or(Duration::ZERO, |span| span.time);
        Rise {
            bytes: peak.bounds(site).allocated,
            used: peak.bounds(site).most,
            gained,
            time: peak.time.saturating_sub(middle),
            steps: new_peaks(self.spans.iter().map(|span| span.bounds(site).most)),
            allocating_steps: new_peaks(self.bytes_of(site)),
        }
    }

    /// What a site whose peak came at the end has gained over the first half, in whatever shape.
    pub fn late_gain(&self, site: u32, life: u64) -> Option<Rise> {
        let peak = self.late_peak(site, life)?;
        let gained = peak.bounds(site).most - self.most_until(site, peak.end / 2).unwrap_or(0);
        Some(self.rise_to(peak, site, gained))
    }

    /// A site keeps growing if its peak came at the end, if its floor rose in each part of the second half, and if that
    /// floor ended above all of the first half.
    pub fn rise(&self, site: u32, life: u64) -> Option<Rise> {
        let peak = self.late_peak(site, life)?;
        let (end, Bounds { most, allocated, .. }) = (peak.end, peak.bounds(site));
        let (half, part) = (end / 2, end / 2 / PARTS);
        let floor = |number: u64| {
            let (from, to) = (half + part * number, half + part * (number + 1));
            // A part without a count lies between two, and has the earlier's.
            let first = self.spans.partition_point(|span| span.end <= from).saturating_sub(1);
            // The span of the peak may hold the clean-up after it.
            let spans = self.spans[first..].iter().take_while(|span| span.start <= to && span.end < end);
            spans.map(|span| span.bounds(site).least).min()
        };
        let floors: Vec<_> = (0..PARTS).map(floor).chain([Some(most)]).collect::<Option<_>>()?;
        let gained = most - floors[0];
        // A quarter of an even step, so that a cache which is nearly full does not count.
        let is_steady =
            floors.array_windows().all(|[before, after]| after.saturating_sub(*before) >= gained / (4 * PARTS));
        let is_new = floors[PARTS as usize - 1] > self.most_until(site, half)?;
        // What doubles as it fills was last enlarged in the second half. What was reserved early only fills up.
        let was_reserved = self.spans.iter().any(|span| span.end < end / 3 && span.bounds(site).allocated >= allocated);
        (is_steady && is_new && !was_reserved && gained >= LEAST_RISE).then(|| self.rise_to(peak, site, gained))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_life_takes_no_more_room_and_keeps_its_peak() {
        let mut timeline = Timeline::default();
        for count in 1..100_000 {
            let census = Census { heap_bytes: if count == 777 { 9 } else { 1 }, ..Census::default() };
            timeline.add(count, Duration::from_secs(count), &census);
            assert!(timeline.spans.len() < MAX_SPANS);
        }
        assert_eq!(timeline.totals().max(), Some(9));
    }
}
