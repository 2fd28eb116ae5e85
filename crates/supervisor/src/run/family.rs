//! A process and its ancestors, as /proc shows them while it waits for an answer.

use std::fs;
use std::path::PathBuf;

/// It tells a process from a later one with its id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    pub pid: u32,
    started: u64,
}

pub struct Process {
    pub pid: u32,
    pub parent: u32,
    started: u64,
    pub command: Vec<String>,
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        // Counted from the first field after the name.
        const PARENT: usize = 1;
        const START_TIME: usize = 19;
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let after_name = String::from_utf8_lossy(stat.rsplit(|&byte| byte == b')').next()?);
        let fields: Vec<_> = after_name.split_whitespace().collect();
        let command = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        Some(Self {
            pid,
            parent: fields.get(PARENT)?.parse().ok()?,
            started: fields.get(START_TIME)?.parse().ok()?,
            command: String::from_utf8_lossy(&command).split_terminator('\0').map(Into::into).collect(),
        })
    }

    pub fn identity(&self) -> Identity {
        Identity { pid: self.pid, started: self.started }
    }

    pub fn directory(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd", self.pid)).ok()
    }

    pub fn program(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/exe", self.pid)).ok()
    }
}

/// The process, its parent and so on, up to the command's own. An orphan has only those that are orphans with it.
pub fn lineage(pid: u32) -> Vec<Process> {
    let supervisor = Process::read(std::process::id());
    let is_of_run =
        |it: &Process| supervisor.as_ref().is_some_and(|own| it.pid != own.pid && it.started >= own.started);
    std::iter::successors(Process::read(pid), |child| Process::read(child.parent).filter(is_of_run)).collect()
}
