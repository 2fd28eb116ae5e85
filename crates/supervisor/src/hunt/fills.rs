//! Finds out whether what a program does follows what its new blocks hold, and then in which site's blocks and where.

use std::io::{Seek, Write};
use std::ops::Range;

use anyhow::{Context, Result};
use seamsan_report::{Finding, Kind};
use seamsan_wire::{Fill, MAX_FILLED_SITES, Pattern};

use super::behaviour::{Behaviour, Difference};
use super::{Hunt, strategy};
use crate::cli::Checks;
use crate::findings::unset;
use crate::output::say;
use crate::run::Outcome;
use crate::spelling;

/// A feature that is a toss of a coin follows the fill through so many pairs of runs once in 8,000 hunts.
const PAIRS: usize = 7;
/// So many more must agree once the site is known.
const LAST_PAIRS: usize = 2;
/// An order of unset values may do no harm by luck. That was so for half of the seeds in a real median filter.
const NOISES: u64 = 6;
const ALL_SITES: Range<u64> = 0..1 << 32;

fn fill(pattern: Pattern, sites: Option<Range<u64>>) -> Fill {
    Fill { pattern, sites, length: usize::MAX }
}

impl Hunt<'_> {
    /// A run's outcome, with the finding.
    pub(super) fn vary_fills(&mut self) -> Result<Option<Outcome>> {
        say("runs with other contents in new blocks follow, to see whether the program reads what it never set");
        // Junk is negative and odd. Ones are small and positive. Noise shows what compares unset values with each other.
        let (usual, _) = self.observe(fill(Pattern::Zeros, None))?;
        for pattern in [Pattern::Junk, Pattern::Ones].into_iter().chain((1..=NOISES).map(Pattern::Noise)) {
            let (other, outcome) = self.observe(fill(pattern, None))?;
            if outcome.report.errors().any(|error| error.kind == Kind::UninitialisedRead) {
                return Ok(Some(outcome));
            }
            let mut difference = Difference::new(usual.clone(), &other);
            if !self.persists(&mut difference, &fill(pattern, None), PAIRS - 1)? {
                continue;
            }
            let (what, option) = (difference.name(), spelling::fill_option(pattern).unwrap_or_default());
            say(&format!("the {what} differs between --fill zeros and {option}; looking for the block"));
            if let Some(outcome) = self.narrow(&mut difference, pattern)? {
                return Ok(Some(outcome));
            }
            self.gaps
                .insert(format!("the {what} differs between --fill zeros and {option}, but by no one site's blocks"));
            if matches!(pattern, Pattern::Noise(_)) {
                break;
            }
        }
        self.gaps.extend(self.is_out_of_time().then(|| "the hunt ended before it had tried every setting".into()));
        Ok(None)
    }

    fn checks_with(&self, fill: Fill) -> Checks {
        Checks { fill: Some(fill), ..self.arguments.target.checks.clone() }
    }

    fn observe(&mut self, fill: Fill) -> Result<(Behaviour, Outcome)> {
        let (is_chosen, checks) = (fill.sites.is_some(), self.checks_with(fill));
        let (behaviour, outcome) = self.observe_with(&checks)?;
        // Any run may meet a bug that comes only now and then. It counts unless a block is found to blame.
        if !is_chosen {
            self.take_lead(&checks, &outcome);
        }
        Ok((behaviour, outcome))
    }

    pub(super) fn observe_with(&mut self, checks: &Checks) -> Result<(Behaviour, Outcome)> {
        if self.is_out_of_time() {
            return Ok(Default::default());
        }
        let make = || tempfile::tempfile().context("can't make a file for the command's output");
        let mut files = [make()?, make()?];
        let launch = self.launch(Some([files[0].try_clone()?.into(), files[1].try_clone()?.into()]))?;
        let outcome = self.runner.run(checks, launch);
        let mut behaviour = Behaviour::new(outcome.report.ending);
        let streams: [&mut dyn Write; 2] = [&mut std::io::stdout(), &mut std::io::stderr()];
        for (file, stream) in files.iter_mut().zip(streams) {
            file.rewind().and_then(|()| behaviour.add_output(&*file)).context("can't read the command's output")?;
            if self.arguments.show_output {
                let _ = file.rewind().and_then(|()| std::io::copy(file, stream));
            }
        }
        Ok((behaviour, outcome))
    }

    /// Runs both in turn, so that what changes with time changes for both.
    fn persists(&mut self, difference: &mut Difference, other: &Fill, pairs: usize) -> Result<bool> {
        for is_usual in [true, false].repeat(pairs) {
            if difference.exists() {
                let (run, _) = self.observe(if is_usual { fill(Pattern::Zeros, None) } else { other.clone() })?;
                difference.add_run(&run, is_usual);
            }
        }
        Ok(difference.exists() && !self.is_out_of_time())
    }

    fn showing(&mut self, difference: &Difference, fill: Fill) -> Result<Option<Outcome>> {
        let (run, outcome) = self.observe(fill)?;
        Ok((difference.shows_in(&run) && !self.is_out_of_time()).then_some(outcome))
    }

    fn narrow(&mut self, difference: &mut Difference, pattern: Pattern) -> Result<Option<Outcome>> {
        let Some((sites, mut outcome)) = self.find_site(difference, pattern)? else { return Ok(None) };
        let Some((_, mut finding)) = outcome.filled.pop_first() else { return Ok(None) };
        let chosen = fill(pattern, Some(sites));
        let Some(length) = self.find_length(difference, &chosen, &finding)? else { return Ok(None) };
        if !self.persists(difference, &Fill { length, ..chosen.clone() }, LAST_PAIRS)? {
            return Ok(None);
        }
        let offset = length - 1;
        let baited = strategy::instrumented(&self.checks_with(Fill { pattern: Pattern::Bait(offset), ..chosen }));
        let read = self.observe_with(&baited)?.1.report.errors().find(|it| it.kind == Kind::UninitialisedRead).cloned();
        // Where the read can't be seen, the crash that it leads to is the next best thing.
        if let Some(seen) = read.or_else(|| outcome.report.errors().next().cloned()) {
            finding.stacks.access = seen.stacks.access;
            if seen.kind == Kind::UninitialisedRead {
                (finding.access, finding.block, finding.tests) = (seen.access, seen.block, seen.tests);
            }
        }
        let mut finding = unset::word_dependence(finding, difference.name(), offset as u64, &baited);
        let option = spelling::fill_option(pattern).unwrap_or_default();
        finding.help.push(format!("`seamsan run` with --fill zeros and with {option} shows both outcomes."));
        self.runner.filter.apply(&mut finding);
        outcome.report.findings.clear();
        outcome.report.add(finding);
        Ok(Some(outcome))
    }

    /// Halves the chosen sites until one is left.
    fn find_site(&mut self, difference: &Difference, pattern: Pattern) -> Result<Option<(Range<u64>, Outcome)>> {
        let mut sites = ALL_SITES;
        let Some(mut outcome) = self.showing(difference, fill(pattern, Some(sites.clone())))? else { return Ok(None) };
        while outcome.filled.len() > 1 && sites.end - sites.start > 1 {
            let is_complete = outcome.filled.len() < MAX_FILLED_SITES;
            let median = outcome.filled.keys().nth(outcome.filled.len() / 2).filter(|_| is_complete);
            let middle = median.map_or(sites.start.midpoint(sites.end), |&site| site.into());
            let (lower, upper) = (sites.start..middle, middle..sites.end);
            if let Some(found) = self.showing(difference, fill(pattern, Some(lower.clone())))? {
                (sites, outcome) = (lower, found);
            } else if is_complete {
                // The later runs show it if this was wrong.
                outcome.filled.retain(|&site, _| upper.contains(&site.into()));
                sites = upper;
            } else {
                let Some(found) = self.showing(difference, fill(pattern, Some(upper.clone())))? else {
                    return Ok(None);
                };
                (sites, outcome) = (upper, found);
            }
        }
        Ok(Some((sites, outcome)))
    }

    /// How many of its blocks' first bytes must be filled at least.
    fn find_length(&mut self, difference: &Difference, chosen: &Fill, site: &Finding) -> Result<Option<usize>> {
        let mut is_enough = |length| self.showing(difference, Fill { length, ..chosen.clone() }).map(|it| it.is_some());
        // Its later blocks may be larger than the first.
        let (mut too_few, mut enough) = (0, site.block.as_ref().map_or(1, |block| block.size.max(1) as usize));
        while !is_enough(enough)? {
            if enough > u32::MAX as usize {
                return Ok(None);
            }
            (too_few, enough) = (enough, enough * 8);
        }
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            *(if is_enough(middle)? { &mut enough } else { &mut too_few }) = middle;
        }
        Ok(Some(enough))
    }
}
