//! The table of leaked bytes by site. The page's script adds it up again when a filter hides findings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use maud::{Markup, html};

use super::card;
use crate::wording::{grouped, printable};
use crate::{Finding, stack};

const SHOWN_ROWS: usize = 20;

/// The lines that allocated lost blocks, the one that lost the most bytes first.
pub(super) struct Sites<'a> {
    sites: Vec<LeakingLine<'a>>,
    numbers: HashMap<&'a str, usize>,
}

struct LeakingLine<'a> {
    name: String,
    bytes: u64,
    findings: Vec<&'a Finding>,
}

pub(super) fn bytes(finding: &Finding) -> Option<u64> {
    finding.leak.as_ref().map(|leak| leak.bytes.saturating_add(leak.indirect_bytes))
}

/// The count of a growth has the line's live blocks too.
pub(super) fn blocks(finding: &Finding) -> u64 {
    finding.growth.as_ref().map_or(finding.count, |growth| growth.lost_blocks)
}

pub(super) fn state(finding: &Finding) -> &'static str {
    if finding.suppressed.is_some() { "suppressed" } else { finding.severity.name() }
}

impl<'a> Sites<'a> {
    pub fn new(findings: &[&'a Finding], directory: &Path) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for &finding in findings.iter().filter(|finding| finding.leak.is_some()) {
            by_name.entry(stack::site_name(&finding.stacks.alloc, directory)).or_default().push(finding);
        }
        let site = |(name, mut findings): (String, Vec<&'a Finding>)| {
            findings.sort_by_key(|finding| Reverse(bytes(finding)));
            LeakingLine {
                name,
                bytes: findings.iter().filter_map(|it| bytes(it)).fold(0, u64::saturating_add),
                findings,
            }
        };
        let mut sites: Vec<_> = by_name.into_iter().map(site).collect();
        sites.sort_by_key(|site| Reverse(site.bytes));
        let mut numbers = HashMap::new();
        for (number, site) in sites.iter().enumerate() {
            numbers.extend(site.findings.iter().map(|finding| (finding.fingerprint.as_str(), number)));
        }
        Self { sites, numbers }
    }

    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }

    /// The row that counts a leak.
    pub fn number(&self, finding: &Finding) -> Option<usize> {
        self.numbers.get(finding.fingerprint.as_str()).copied()
    }

    pub fn table(&self) -> Markup {
        let Some(most) = self.sites.first().map(|site| site.bytes.max(1)) else { return html! {} };
        html! {
            section #leaks data-rows=(SHOWN_ROWS) {
                h2 { "Leaked bytes by site" }
                table {
                    thead { tr { th { "Site" } th.number { "Blocks" } th.number { "Bytes" } th.share { "Share of the largest" } } }
                    tbody { @for (number, site) in self.sites.iter().enumerate() { (site.row(most, number >= SHOWN_ROWS)) } }
                }
                p.faint { "Bytes include blocks that only the lost ones point to. " output #omitted {} }
            }
        }
    }
}

impl LeakingLine<'_> {
    fn row(&self, most: u64, is_hidden: bool) -> Markup {
        let states: BTreeSet<_> = self.findings.iter().map(|finding| state(finding)).collect();
        let blocks = self.findings.iter().map(|finding| blocks(finding)).fold(0, u64::saturating_add);
        html! {
            tr class=(if states.contains("error") { "error" } else { "note" }) hidden[is_hidden] {
                td {
                    a href=(card::link(self.findings[0])) { (printable(&self.name)) } " "
                    span.label { (Vec::from_iter(states).join(", ")) }
                }
                td.number { (grouped(blocks)) }
                td.number { (grouped(self.bytes)) }
                td.share { div.bar style={ "width:" (u128::from(self.bytes) * 100 / u128::from(most)) "%" } {} }
            }
        }
    }
}
