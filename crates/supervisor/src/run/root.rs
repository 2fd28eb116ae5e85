//! The run's first process, from its start until the run is over.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::mpsc;

use anyhow::Result;
use seamsan_report::{Ending, Process};

use super::child::{self, Child};
use super::folder::RunFolder;
use super::life::Life;
use super::{Attached, Launch, Run, program, stragglers};

pub enum Root {
    /// A launcher is a build tool that need not take the library itself.
    Child {
        child: Child,
        is_launcher: bool,
    },
    Attached(Attached, Life),
}

#[derive(Default)]
pub struct Ended {
    pub ending: Option<Ending>,
    pub timed_out: bool,
    pub survivors: Vec<Process>,
}

impl Root {
    pub fn start(command: &[OsString], mut launch: Launch, run: &Run, folder: &RunFolder) -> Result<Self> {
        if let Some(attached) = launch.attached.take() {
            child::limit_files(u64::max);
            let life = attached.admit(folder, &run.watch_list)?;
            return Ok(Self::Attached(attached, life));
        }
        let (launcher, mut command) =
            (which::which(&command[0]).ok().and_then(|it| program::launcher(&it)), command.to_vec());
        if let Some(launcher) = launcher {
            (launcher.adjust)(&mut command);
            run.watch_list.unwatched(launcher.gap.into());
        }
        let library = Path::new(OsStr::from_bytes(&run.settings.library));
        Ok(Self::Child {
            child: Child::spawn(&command, library, folder.path(), launch)?,
            is_launcher: launcher.is_some(),
        })
    }

    pub fn pid(&self) -> u32 {
        match self {
            Self::Child { child, .. } => child.pid(),
            Self::Attached(attached, _) => attached.pid,
        }
    }

    pub fn is_launcher(&self) -> bool {
        matches!(self, Self::Child { is_launcher: true, .. })
    }

    pub fn wait(&mut self, run: &Run, folder: &RunFolder) -> Result<Ended> {
        std::thread::scope(|scope| {
            let (_keeps_ticking, until) = mpsc::channel();
            scope.spawn(|| folder.count_ticks(until));
            let (_keeps_watching, until) = mpsc::channel();
            scope.spawn(|| run.forks.watch(until));
            match self {
                Self::Child { child, .. } => {
                    let (ending, timed_out) = child.wait(&run.watch_list)?;
                    let survivors =
                        stragglers::wait(&run.watch_list, folder, run.checks.wait_children, || child.is_interrupted());
                    Ok(Ended { ending: Some(ending), timed_out, survivors })
                }
                Self::Attached(attached, life) => Ok(Ended {
                    ending: attached.wait(life, folder, &run.watch_list, &run.departures),
                    ..Ended::default()
                }),
            }
        })
    }
}
