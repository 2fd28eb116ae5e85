//! The suppressions and the baseline, which turn known errors into notes.

use std::borrow::Cow;
use std::collections::HashSet;

use anyhow::Result;
use seamsan_report::{Baseline, Finding, Severity, Suppressed, Suppressions, Suppressor};

use crate::cli::OutputOptions;
use crate::runtime::Excuse;
use crate::{pools, runtimes};

pub struct Filter {
    suppressions: Suppressions,
    baseline: Option<Baseline>,
    has_user_rules: bool,
    /// The texts that programs have brought. Each of their processes sends them again.
    declared: HashSet<String>,
}

impl Filter {
    pub fn load(options: &OutputOptions) -> Result<Self> {
        let mut suppressions = Suppressions::new();
        for path in &options.suppressions {
            suppressions.add_file(path)?;
        }
        let baseline = options.baseline.as_deref().map(Baseline::load).transpose()?;
        Ok(Self {
            suppressions,
            has_user_rules: baseline.is_some() || !options.suppressions.is_empty(),
            baseline,
            declared: HashSet::new(),
        })
    }

    /// Whether the program may have to go on after a use-after-free.
    pub fn expects_faults(&self) -> bool {
        self.has_user_rules
    }

    /// Adds the rules that a program has built in for LeakSanitizer. If they can't be read, its leaks stay errors.
    pub fn add_declared(&mut self, program: &str, rules: String) {
        if self.declared.insert(rules.clone())
            && let Err(mistake) = self.suppressions.add_text(program, &rules)
        {
            crate::output::say(&format!("in __lsan_default_suppressions: {mistake}"));
        }
    }

    pub fn apply(&mut self, finding: &mut Finding) {
        if let Cow::Owned(mut compiled) = finding.as_compiled() {
            self.apply(&mut compiled);
            *finding = Finding { stacks: std::mem::take(&mut finding.stacks), ..compiled };
            return;
        }
        if !self.suppressions.apply(finding)
            && let Some(Excuse { reason, source }) = built_in(finding)
        {
            finding.severity = Severity::Note;
            finding.suppressed =
                Some(Suppressed { by: Suppressor::BuiltIn, rule: reason.into(), source: source.into() });
        }
        if let Some(baseline) = &mut self.baseline {
            baseline.apply(finding);
        }
    }

    pub fn unused_rules(&self) -> impl Iterator<Item = String> {
        self.suppressions.unused().map(ToString::to_string)
    }
}

fn built_in(finding: &Finding) -> Option<Excuse> {
    let by_pool = pools::EXCUSES.iter().find_map(|excuse| excuse(finding));
    by_pool.or_else(|| runtimes::ALL.iter().find_map(|runtime| runtime.excuse(finding)))
}
