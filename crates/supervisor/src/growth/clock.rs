//! A process's own time: its life less seamsan's pauses, and less its waits for a processor on a busy machine.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How closely the end of a process that dies without a word is known.
const POLL: Duration = Duration::from_millis(25);

pub struct Clock {
    pid: u32,
    started: Instant,
    state: Arc<Mutex<State>>,
}

/// What the machine says at one moment.
#[derive(Clone, Copy, Default)]
struct Reading {
    life: Duration,
    /// How long the main thread has waited for a processor. It is zero where the kernel does not tell.
    waited: Duration,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Gear {
    #[default]
    Running,
    Paused,
    Stopped,
}

#[derive(Default)]
struct State {
    own_time: Duration,
    last: Reading,
    gear: Gear,
    is_followed: bool,
}

impl Reading {
    fn take(pid: u32, started: Instant) -> Self {
        let statistics = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap_or_default();
        let waited = statistics.split(' ').nth(1).and_then(|field| field.parse().ok()).unwrap_or(0);
        Self { life: started.elapsed(), waited: Duration::from_nanos(waited) }
    }
}

impl State {
    fn advance(&mut self, now: Reading) {
        if self.gear == Gear::Running {
            let waited = now.waited.saturating_sub(self.last.waited);
            self.own_time += now.life.saturating_sub(self.last.life).saturating_sub(waited);
        }
        self.last = Reading { life: now.life, waited: now.waited.max(self.last.waited) };
    }

    fn shift(&mut self, gear: Gear, now: Reading) {
        self.advance(now);
        if self.gear != Gear::Stopped {
            self.gear = gear;
        }
    }
}

fn locked(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Clock {
    pub fn start(pid: u32) -> Self {
        Self { pid, started: Instant::now(), state: Arc::default() }
    }

    /// The time since the start, with all pauses.
    pub fn life(&self) -> Duration {
        self.started.elapsed()
    }

    /// Up to when the process was last known to be alive.
    pub fn own_time(&self) -> Duration {
        locked(&self.state).own_time
    }

    /// The process is alive now.
    pub fn advance(&self) {
        locked(&self.state).advance(Reading::take(self.pid, self.started));
    }

    pub fn pause(&self) {
        self.shift(Gear::Paused);
    }

    pub fn resume(&self) {
        self.shift(Gear::Running);
    }

    pub fn stop(&self) {
        self.shift(Gear::Stopped);
    }

    fn shift(&self, gear: Gear) {
        let mut state = locked(&self.state);
        if state.gear != Gear::Stopped {
            state.shift(gear, Reading::take(self.pid, self.started));
        }
    }

    /// Keeps it going while the process lives. One that is idle is not counted, and SIGKILL sends no last message.
    pub fn follow(&self) {
        if std::mem::replace(&mut locked(&self.state).is_followed, true) {
            return;
        }
        let (pid, started, state) = (self.pid, self.started, Arc::downgrade(&self.state));
        let follow = move || {
            while let Some(state) = state.upgrade()
                && super::resident_bytes(pid).is_some_and(|bytes| bytes > 0)
            {
                locked(&state).advance(Reading::take(pid, started));
                std::thread::sleep(POLL);
            }
        };
        // Without a thread, the process's life ends at its last count.
        let _ = std::thread::Builder::new().spawn(follow);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_waits_and_the_last_checks_are_not_the_programs_time() {
        let at = |life, waited| Reading { life: Duration::from_secs(life), waited: Duration::from_secs(waited) };
        let mut state = State::default();
        state.advance(at(10, 4));
        state.shift(Gear::Paused, at(11, 4));
        state.advance(at(30, 9));
        state.shift(Gear::Running, at(40, 10));
        state.shift(Gear::Stopped, at(43, 11));
        state.shift(Gear::Running, at(50, 11));
        state.advance(at(60, 11));
        assert_eq!(state.own_time, Duration::from_secs(6 + 1 + 2));
    }
}
