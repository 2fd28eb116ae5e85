//! `--events`: a log to tail, with one line of JSON for each error and for its repeats.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use seamsan_report::Finding;

/// An error that repeats gets another line when its count has doubled, or else this long after the last.
const QUIET_TIME: Duration = Duration::from_secs(60);

pub struct EventLog {
    file: File,
    /// For each fingerprint, the count and the time of its last line.
    told: HashMap<String, (u64, Instant)>,
}

impl EventLog {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().append(true).create(true).open(path);
        Ok(Self {
            file: file.with_context(|| format!("can't write events to {}", path.display()))?,
            told: HashMap::new(),
        })
    }

    pub fn add_if_due(&mut self, finding: &Finding, host: Option<&str>) {
        let is_due = |&(count, time): &(u64, Instant)| finding.count / 2 >= count || time.elapsed() >= QUIET_TIME;
        if self.told.get(&finding.fingerprint).is_none_or(is_due) {
            self.add_if_changed(finding, host);
        }
    }

    pub fn add_if_changed(&mut self, finding: &Finding, host: Option<&str>) {
        if self.told.get(&finding.fingerprint).is_some_and(|&(count, _)| count == finding.count) {
            return;
        }
        self.told.insert(finding.fingerprint.clone(), (finding.count, Instant::now()));
        let event = serde_json::json!({
            "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            "host": host,
            "pid": finding.process.as_ref().map(|process| process.pid),
            "count": finding.count,
            "finding": finding,
        });
        // One write, since other runs may append to the same file. A full disk must not stop a service.
        let _ = self.file.write_all(format!("{event}\n").as_bytes());
    }
}
