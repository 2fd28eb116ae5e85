//! What a process held, by site and over time. This is part of the stored format.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wording::{counted, size};
use crate::{Frame, Origin, Process, stack};

/// Of many processes, a run's report and a page have the profiles of so many.
const MAX_PROFILES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Growth {
    /// What the site held at the end.
    pub bytes: u64,
    /// In the second half of the process's life.
    pub bytes_per_second: u64,
    /// How many of the line's blocks the leak scan found lost. The finding's `leak` has their bytes.
    #[serde(default)]
    pub lost_blocks: u64,
}

/// The sizes are those of a snapshot's moment, or else of the count that found the most.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Profile {
    pub process: Process,
    /// In a merged report, where the process ran.
    pub origin: Option<Origin>,
    pub occasion: Occasion,
    /// The moment of the sizes, in milliseconds since the process started.
    pub time: Option<u64>,
    /// In live blocks.
    pub heap_bytes: u64,
    /// In large anonymous mappings, touched or not.
    pub mapped_bytes: u64,
    /// All that the process had in memory, with seamsan's own.
    pub resident_bytes: Option<u64>,
    /// When it was counted, in milliseconds since it started.
    pub times: Vec<u64>,
    /// The bytes of all blocks and mappings at each of those times.
    pub history: Vec<u64>,
    /// Those with the most bytes, in that order. Then, with no bytes, those that were large only at other times.
    pub sites: Vec<HeldSite>,
}

/// Why the report has a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Occasion {
    /// By `--growth`, `--html` or `--pprof`.
    #[default]
    Asked,
    Snapshot,
    Killed,
    Grown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HeldSite {
    /// What its blocks hold, such as "a NumPy buffer".
    pub description: String,
    pub stack: Vec<Frame>,
    pub bytes: u64,
    pub blocks: u64,
    /// Since the last snapshot, if there was one.
    pub grown_bytes: Option<i64>,
    /// What keeps the blocks alive, if that was looked for.
    pub holder: Option<String>,
    /// Its bytes at each of the profile's times.
    pub history: Vec<u64>,
    /// The fingerprint of the finding, if it keeps growing.
    pub finding: Option<String>,
}

impl Profile {
    /// Orders profiles by what they held, and drops the smallest of many, unless one alone shows a finding.
    pub fn keep_foremost(profiles: &mut Vec<impl Borrow<Self>>) {
        profiles.sort_by_key(|profile| Reverse(Self::bytes(profile.borrow())));
        let (mut place, mut shown) = (0, HashSet::new());
        profiles.retain(|profile| {
            let shown_before = shown.len();
            shown.extend(Self::findings(profile.borrow()).map(str::to_owned));
            place += 1;
            place <= MAX_PROFILES || shown.len() > shown_before
        });
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.heap_bytes.saturating_add(self.mapped_bytes)
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = &str> {
        self.sites.iter().filter_map(|site| site.finding.as_deref())
    }

    /// How much it held, and how much of its resident memory that leaves unexplained.
    pub(crate) fn totals(&self) -> String {
        let mut text = format!("{} in heap blocks", size(self.heap_bytes));
        if self.mapped_bytes > 0 {
            text += &format!(" and {} in mappings", size(self.mapped_bytes));
        }
        if let Some(resident) = self.resident_bytes {
            text += &match resident.checked_sub(self.bytes()) {
                Some(rest) => format!("; {} of the {} resident is not accounted for", size(rest), size(resident)),
                None => {
                    format!("; only {} is resident, since the rest was never written or is swapped out", size(resident))
                }
            };
        }
        text
    }

    pub(crate) fn bytes_of_other_sites(&self) -> u64 {
        self.sites.iter().fold(self.bytes(), |rest, site| rest.saturating_sub(site.bytes))
    }

    pub(crate) fn name(&self) -> String {
        format!("{} (pid {})", stack::file_name(&self.process.program), self.process.pid)
    }
}

impl HeldSite {
    /// "app.py:12 in load".
    pub(crate) fn place(&self, directory: &Path) -> String {
        stack::site_name(&self.stack, directory)
    }

    pub(crate) fn line(&self, directory: &Path) -> String {
        let (bytes, blocks) = (size(self.bytes), counted(self.blocks, "block"));
        let grown = self.grown_bytes.filter(|&grown| grown != 0).map_or(String::new(), |grown| {
            format!(
                ", {} {} than at the last snapshot",
                size(grown.unsigned_abs()),
                if grown > 0 { "more" } else { "less" }
            )
        });
        let holder = self.holder.as_ref().map_or(String::new(), |holder| format!("; {holder}"));
        format!("{bytes} in {blocks} from {} ({}){grown}{holder}", self.place(directory), self.description)
    }
}
