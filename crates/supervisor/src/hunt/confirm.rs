//! Tells how reliably the settings that found a bug find it again, and looks for better ones if it was luck.

use anyhow::Result;
use seamsan_report::{Finding, Frame};

use super::{Hunt, Lead, strategy};
use crate::output::say;

/// How often the settings that found a bug are run in all.
const TRIALS: std::ops::RangeInclusive<u64> = 3..=10;

pub(super) struct Score {
    pub runs: u64,
    pub hits: u64,
}

impl Hunt<'_> {
    pub(super) fn confirm(&mut self, lead: Lead) -> Result<(Lead, Score)> {
        let score = self.repeat(&lead, |_| true)?;
        if score.hits == score.runs {
            return Ok((lead, score));
        }
        for checks in strategy::steadier(&lead.error, &lead.checks, self.had_collector()) {
            if self.is_out_of_time() {
                return Ok((lead, score));
            }
            let outcome = self.run(&checks)?;
            let Some(error) = outcome.report.errors().find(|it| is_like(it, &lead.error)).cloned() else { continue };
            let rival = Lead { checks, outcome, error };
            let rival_score = self.repeat(&rival, |score| score.hits == score.runs)?;
            if rival_score.hits == rival_score.runs && rival_score.runs >= *TRIALS.start() {
                return Ok((rival, rival_score));
            }
        }
        say("no settings found it in every run, so it may depend on timing or on the program's input");
        Ok((lead, score))
    }

    /// The lead's own run counts as the first.
    fn repeat(&mut self, lead: &Lead, is_worth_more: fn(&Score) -> bool) -> Result<Score> {
        let trials = self.arguments.repeat.unwrap_or(0).clamp(*TRIALS.start(), *TRIALS.end());
        let mut score = Score { runs: 1, hits: 1 };
        while score.runs < trials && is_worth_more(&score) && !self.is_out_of_time() {
            let is_hit = self.run(&lead.checks)?.report.errors().any(|finding| is_like(finding, &lead.error));
            score.runs += u64::from(is_hit || !self.is_out_of_time());
            score.hits += u64::from(is_hit);
        }
        Ok(score)
    }
}

/// Under other settings a collector may free the block elsewhere, which changes the fingerprint but not the bug.
fn is_like(finding: &Finding, error: &Finding) -> bool {
    fn own_line(finding: &Finding) -> Option<(&Option<String>, Option<u32>)> {
        finding
            .stacks
            .access
            .iter()
            .find(|frame| frame.own && frame.line.is_some())
            .map(|it: &Frame| (&it.file, it.line))
    }
    finding.fingerprint == error.fingerprint
        || finding.kind == error.kind && own_line(error).is_some() && own_line(finding) == own_line(error)
}
