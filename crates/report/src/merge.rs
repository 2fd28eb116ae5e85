//! Folding equal findings into one.

use crate::{Finding, Report};

impl Report {
    /// Adds the finding, or merges it into the one with its fingerprint, which is set here if it is empty.
    ///
    /// Returns whether it is news: the first of its fingerprint, or the first error where there was only a note.
    pub fn add(&mut self, mut finding: Finding) -> bool {
        if finding.fingerprint.is_empty() {
            finding.set_fingerprint();
        }
        match self.findings.iter_mut().find(|known| known.fingerprint == finding.fingerprint) {
            Some(known) => {
                let becomes_error = finding.is_error() && !known.is_error();
                known.absorb(finding);
                becomes_error
            }
            None => {
                self.findings.push(finding);
                true
            }
        }
    }
}

impl Finding {
    fn absorb(&mut self, mut other: Self) {
        if other.merit() > self.merit() {
            std::mem::swap(self, &mut other);
        }
        self.count = self.count.saturating_add(other.count);
        self.possible_consequence &= other.possible_consequence;
        self.origins.extend(other.origins);
        if let Some(more) = other.leak {
            let leak = self.leak.get_or_insert_default();
            leak.bytes = leak.bytes.saturating_add(more.bytes);
            leak.indirect_bytes = leak.indirect_bytes.saturating_add(more.indirect_bytes);
        }
    }

    /// Of two sightings, the one to keep is an error, then one with whole stacks.
    fn merit(&self) -> (bool, bool) {
        (self.is_error(), self.block.as_ref().is_some_and(|block| block.guarded))
    }
}
