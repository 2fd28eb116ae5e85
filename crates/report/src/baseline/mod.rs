//! A stored report whose errors no longer fail a run.
//!
//! Each known finding is one seat, which [`keys`] files under all that it may be recognised by. A finding of this run
//! is excused if it gets a seat. So however many ways lead to a known finding, it excuses one.

mod keys;
mod short_stacks;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::{Finding, LoadError, Report, Severity, Suppressed, Suppressor};
use keys::{Identity, Key, Legacy};

#[derive(Debug)]
pub struct Baseline {
    source: String,
    legacy: Legacy,
    seats: Vec<Seat>,
    seats_by_key: HashMap<Key, Vec<usize>>,
    /// The findings of this run that have a seat.
    seated: HashMap<Identity, usize>,
}

#[derive(Debug)]
struct Seat {
    known: Identity,
    guest: Option<Guest>,
}

/// A finding of this run, with the keys under which the baseline has seats for it.
#[derive(Clone, Debug)]
struct Guest {
    identity: Identity,
    keys: Vec<Key>,
}

impl Baseline {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        Ok(Self::new(&Report::load(path)?, &path.to_string_lossy()))
    }

    /// `source` names the baseline in the findings that it excuses.
    pub fn new(report: &Report, source: &str) -> Self {
        // A note that has grown into an error is news. One that an earlier baseline excused is not.
        let is_known = |finding: &&Finding| {
            finding.is_error() || finding.suppressed.as_ref().is_some_and(|it| it.by == Suppressor::Baseline)
        };
        let (mut legacy, mut seats, mut seats_by_key) = (Legacy::default(), Vec::new(), HashMap::<_, Vec<_>>::new());
        for finding in report.findings.iter().filter(is_known) {
            let (known, keys) = legacy.migrate(&finding.as_compiled());
            for key in keys {
                seats_by_key.entry(key).or_default().push(seats.len());
            }
            seats.push(Seat { known, guest: None });
        }
        Self { source: source.to_owned(), legacy, seats, seats_by_key, seated: HashMap::new() }
    }

    /// Turns a known error into a note, and returns whether it did.
    pub fn apply(&mut self, finding: &mut Finding) -> bool {
        if !finding.is_error() {
            return false;
        }
        if finding.fingerprint.is_empty() {
            finding.set_fingerprint();
        }
        let Some(seat) = self.excuse(finding) else { return false };
        let rule = self.seats[seat].known.fingerprint.clone();
        finding.severity = Severity::Note;
        finding.suppressed = Some(Suppressed { by: Suppressor::Baseline, rule, source: self.source.clone() });
        true
    }

    fn excuse(&mut self, finding: &Finding) -> Option<usize> {
        if let Some(seat) = self.guest(self.legacy.keys_of(finding)).and_then(|guest| self.seat(guest)) {
            return Some(seat);
        }
        // A finding that was merged from several routes is also known if each of those is.
        let routes = keys::of_merged_routes(finding).map(|route| self.guest([route]));
        let guests: Vec<_> = routes.collect::<Option<_>>()?;
        let seats: Vec<_> = guests.into_iter().map(|guest| self.seat(guest)).collect::<Option<_>>()?;
        seats.first().copied()
    }

    /// None if no seat has any of the keys.
    fn guest(&self, candidates: impl IntoIterator<Item = (Identity, Key)>) -> Option<Guest> {
        let mut guest: Option<Guest> = None;
        for (identity, key) in candidates {
            let Some(seats) = self.seats_by_key.get(&key) else { continue };
            if let Key::Fingerprint(..) = key {
                // It is that very finding, and shares the seat with its other sightings.
                return Some(Guest { identity: self.seats[seats[0]].known.clone(), keys: vec![key] });
            }
            guest.get_or_insert(Guest { identity, keys: Vec::new() }).keys.push(key);
        }
        guest
    }

    fn seat(&mut self, guest: Guest) -> Option<usize> {
        self.seated.get(&guest.identity).copied().or_else(|| self.make_room(guest, &mut HashSet::new()))
    }

    /// Gives the guest a free seat, or one whose guest can move. So the order of a run's findings does not matter.
    fn make_room(&mut self, guest: Guest, tried: &mut HashSet<Key>) -> Option<usize> {
        let keys = guest.keys.iter().filter(|&key| tried.insert(key.clone()));
        let seats: Vec<_> = keys.flat_map(|key| &self.seats_by_key[key]).copied().collect();
        let free = seats.iter().copied().filter(|&seat| self.seats[seat].guest.is_none());
        let free = free.min_by_key(|&seat| self.seats[seat].known != guest.identity);
        let can_be_freed = |&seat: &usize| {
            let other = self.seats[seat].guest.clone();
            other.is_some_and(|other| self.make_room(other, tried).is_some())
        };
        let seat = free.or_else(|| seats.into_iter().find(can_be_freed))?;
        self.seated.insert(guest.identity.clone(), seat);
        self.seats[seat].guest = Some(guest);
        Some(seat)
    }
}
