//! Waits for the children that outlive the command, since a process's last checks come as it ends.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::unistd::getsid;
use seamsan_report::Process;
use seamsan_wire::counter;

use super::WatchList;
use super::folder::RunFolder;
use super::life::{Life, Stat};

/// For a child that shows signs of ending. A JVM under load takes a few seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// How long a child may sleep without such a sign: it may look for its parent only now and then.
const IDLE_WAIT: Duration = Duration::from_secs(1);
/// The same for one that has left the session, as a daemon does.
const DAEMON_WAIT: Duration = Duration::from_millis(100);
/// For a child of `fork` to make itself known. It never does if the fork failed, or it was killed at once.
pub const FORK_WAIT: Duration = Duration::from_millis(500);
const STEP: Duration = Duration::from_millis(5);

/// With a `limit` it waits for all children, and else only for those that seem to be ending. Returns those that run on.
pub fn wait(
    watch_list: &WatchList,
    folder: &RunFolder,
    limit: Option<Duration>,
    mut is_interrupted: impl FnMut() -> bool,
) -> Vec<Process> {
    let start = Instant::now();
    let forks = || folder.counters().map_or([0; 2], |it| [it[counter::FORKS_BEGUN], it[counter::FORKS_ENDED]]);
    let mut signs = Signs { ticks: HashMap::new(), latest: start };
    loop {
        let is_worth_it = start.elapsed() < limit.unwrap_or(LONGEST_WAIT)
            && watch_list.with_survivors(|survivors, asked_to_end| match limit {
                Some(_) => !survivors.is_empty(),
                None => signs.is_any_ending(survivors, asked_to_end),
            });
        // A list that is made during a fork may have neither the parent, which has ended, nor the child.
        let ([_, ended], survivors, [begun, _]) = (forks(), watch_list.survivors(), forks());
        let is_forking = begun > ended && start.elapsed() < FORK_WAIT;
        if !is_forking && !is_worth_it || is_interrupted() {
            return survivors;
        }
        std::thread::sleep(STEP.max(start.elapsed() / 20).min(DAEMON_WAIT));
    }
}

struct Signs {
    /// The processor time that each child had used when it was last seen.
    ticks: HashMap<u32, i64>,
    /// When a child last worked, started or ended. Those that sleep may be waiting for that one.
    latest: Instant,
}

impl Signs {
    /// `asked_to_end` tells whether a process or, by a negative id, a group was lately sent a signal such as SIGTERM.
    fn is_any_ending(&mut self, survivors: &[(u32, &Life)], asked_to_end: &dyn Fn(i64) -> bool) -> bool {
        let seen: Vec<_> = survivors.iter().filter_map(|&(pid, life)| Some((pid, life, life.stat()?))).collect();
        let ticks = seen.iter().map(|(pid, _, stat)| (*pid, stat.ticks())).collect();
        let shows_sign = |(pid, life, stat): &(u32, &Life, Stat)| {
            asked_to_end((*pid).into())
                || asked_to_end(-stat.number(Stat::GROUP))
                || life.has_lost_its_input()
                || life.is_busy()
        };
        if std::mem::replace(&mut self.ticks, ticks) != self.ticks || seen.iter().any(shows_sign) {
            self.latest = Instant::now();
        }
        let session = getsid(None).map_or(0, |session| session.as_raw().into());
        let patience = |stat: &Stat| if stat.number(Stat::SESSION) == session { IDLE_WAIT } else { DAEMON_WAIT };
        seen.iter().any(|(_, _, stat)| self.latest.elapsed() < patience(stat))
    }
}
