//! Which processes were watched, and what was not.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use seamsan_report::{Coverage, Process};
use seamsan_wire::{Incident, ModuleId, ProcessEvent, counter};

use super::life::Life;
use super::program;
use crate::elf::Elf;
use crate::modules::{Identity, Modules, identity};
use crate::runtime::Launcher;

/// Allocators that libraries link in for themselves, each with what stands around its name in its messages. The parts
/// are apart, or seamsan's own file would hold the text.
const PRIVATE_ALLOCATORS: [(&str, &str, &str); 3] =
    [("<", "jemalloc", ">"), ("", "mimalloc", ""), ("", "tcmalloc", "")];
/// A process that runs on for longer after it was asked to end does not mean to.
const TIME_TO_END: Duration = Duration::from_secs(10);
const MAX_SENTENCES: usize = 200;

#[derive(Default)]
pub struct WatchList(Mutex<State>);

#[derive(Default)]
struct State {
    processes: BTreeMap<u32, Watched>,
    leak_checks: u64,
    obstacles: HashMap<Identity, (Option<String>, Option<&'static Launcher>)>,
    unwatched: BTreeSet<String>,
    mappers: BTreeSet<ModuleId>,
    /// Those whose allocators need no word from here.
    dealt_with: BTreeSet<ModuleId>,
    /// The processes that were not yet seen to have ended.
    lives: BTreeMap<u32, Life>,
    /// How many of those there were when they were last looked at.
    settled_lives: usize,
    /// When each process or, by a negative id, each group was last sent a signal such as SIGTERM.
    asked_to_end: HashMap<i64, Instant>,
    /// Each process that died of a signal without a report, and the signal.
    deaths: Vec<(u32, i32)>,
}

#[derive(Default)]
struct Watched {
    program: PathBuf,
    /// The program that it said it would become, until that reports for itself.
    becoming: Option<PathBuf>,
    /// The program that it became, if that can't be watched.
    became_unwatched: Option<PathBuf>,
    leak_checked: bool,
    is_death_known: bool,
    /// The fault that a handler of the program's own was given, and has not returned from.
    fault: Option<Box<Incident>>,
}

impl State {
    fn begin(&mut self, pid: u32, process: Watched) {
        // Each life holds a descriptor. Looking only when their number has doubled keeps the cost in step with them.
        const FEW: usize = 32;
        if self.lives.len() > 2 * self.settled_lives + FEW {
            self.settle_all();
        }
        self.settle(pid);
        self.lives.entry(pid).or_insert_with(|| Life::of(pid));
        self.processes.insert(pid, process);
    }

    /// Learns how a process has ended, if it has.
    fn settle(&mut self, pid: u32) {
        if self.lives.get(&pid).is_some_and(|life| !life.is_running())
            && let Some(signal) = self.lives.remove(&pid).and_then(|life| life.fatal_signal())
        {
            self.died(pid, signal);
        }
    }

    fn settle_all(&mut self) {
        for pid in self.lives.keys().copied().collect::<Vec<_>>() {
            self.settle(pid);
        }
        self.settled_lives = self.lives.len();
    }

    fn died(&mut self, pid: u32, signal: i32) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let was_watched = process.becoming.is_none() && process.became_unwatched.is_none();
        if was_watched && !std::mem::replace(&mut process.is_death_known, true) {
            self.deaths.push((pid, signal));
        }
    }

    /// The processes that run on, and have not made their last checks.
    fn survivors(&self) -> impl Iterator<Item = (u32, &Watched, &Life)> {
        let lives = self.lives.iter().filter_map(|(&pid, life)| Some((pid, self.processes.get(&pid)?, life)));
        lives.filter(|(_, process, _)| !process.leak_checked)
    }
}

impl WatchList {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn started(&self, pid: u32, program: &Path) {
        self.state().begin(pid, Watched { program: program.into(), ..Watched::default() });
    }

    /// Returns whether the program can be watched.
    pub fn exec(&self, pid: u32, program: &Path, replaces: bool, hindrance: Option<String>) -> bool {
        let state = &mut *self.state();
        let inspect = || (program::obstacle(program), program::launcher(program));
        let known =
            program.metadata().map(|file| state.obstacles.entry(identity(file)).or_insert_with(inspect).clone());
        let (in_file, launcher) = known.unwrap_or_default();
        let (obstacle, name) = (hindrance.or(in_file), lasting_name(program));
        state.unwatched.extend(launcher.iter().flat_map(|it| [it.gap.into(), it.gap_as_child.into()]));
        state.unwatched.extend(obstacle.iter().map(|reason| format!("{} was not checked: {reason}", name.display())));
        if replaces {
            state.settle(pid);
            state.lives.entry(pid).or_insert_with(|| Life::of(pid));
            let process = state.processes.entry(pid).or_default();
            (process.leak_checked, process.is_death_known) = (false, false);
            let may_stay_silent = obstacle.is_some() || launcher.is_some();
            *(if may_stay_silent { &mut process.became_unwatched } else { &mut process.becoming }) = Some(name);
        }
        obstacle.is_none()
    }

    pub fn exec_failed(&self, pid: u32) {
        if let Some(process) = self.state().processes.get_mut(&pid) {
            (process.becoming, process.became_unwatched) = (None, None);
        }
    }

    /// Takes what one process tells of another.
    pub fn learn(&self, pid: i32, event: ProcessEvent) {
        let state = &mut *self.state();
        match event {
            // The child has usually made itself known by now.
            ProcessEvent::Spawned(_) if state.processes.contains_key(&(pid as u32)) => {}
            ProcessEvent::Spawned(program) if program::launcher(Path::new(OsStr::from_bytes(&program))).is_some() => {}
            ProcessEvent::Spawned(program) => {
                let becoming = Some(lasting_name(Path::new(&OsString::from_vec(program))));
                state.begin(pid as u32, Watched { becoming, ..Watched::default() });
            }
            ProcessEvent::AskedToEnd => _ = state.asked_to_end.insert(pid.into(), Instant::now()),
            ProcessEvent::Killed(signal) => state.died(pid as u32, signal),
        }
    }

    pub fn reported_crash(&self, pid: u32) {
        let mut state = self.state();
        let process = state.processes.entry(pid).or_default();
        (process.is_death_known, process.fault) = (true, None);
    }

    pub fn fault_in_handler(&self, pid: u32, fault: Option<Box<Incident>>) {
        self.state().processes.entry(pid).or_default().fault = fault;
    }

    /// Each process that has ended in a handler of its own, and the fault.
    pub fn take_fatal_faults(&self) -> Vec<(u32, Box<Incident>)> {
        let state = &mut *self.state();
        state.settle_all();
        let ended = state.processes.iter_mut().filter(|(pid, _)| !state.lives.contains_key(pid));
        ended.filter_map(|(&pid, process)| Some((pid, process.fault.take()?))).collect()
    }

    /// Each process that has died of a signal which it did not report, and the signal.
    pub fn unreported_deaths(&self) -> Vec<(u32, i32)> {
        let mut state = self.state();
        state.settle_all();
        state.deaths.clone()
    }

    /// Shows the watched processes that run on, and a test of whether a process or group was lately asked to end.
    pub fn with_survivors<T>(&self, look: impl FnOnce(&[(u32, &Life)], &dyn Fn(i64) -> bool) -> T) -> T {
        let mut state = self.state();
        state.settle_all();
        let watched = state.survivors().filter(|(_, process, _)| process.became_unwatched.is_none());
        let was_asked = |id| state.asked_to_end.get(&id).is_some_and(|time| time.elapsed() < TIME_TO_END);
        look(&watched.map(|(pid, _, life)| (pid, life)).collect::<Vec<_>>(), &was_asked)
    }

    pub fn survivors(&self) -> Vec<Process> {
        let mut state = self.state();
        state.settle_all();
        let survivors = state.survivors().map(|(pid, process, _)| {
            let program = process.becoming.as_ref().or(process.became_unwatched.as_ref()).unwrap_or(&process.program);
            Process { pid, program: program.to_string_lossy().into_owned() }
        });
        survivors.collect()
    }

    /// Those that have seamsan's library, and have not made their last checks.
    pub fn running(&self) -> Vec<u32> {
        let mut state = self.state();
        state.settle_all();
        let watched = state.survivors().filter(|(_, it, _)| it.becoming.is_none() && it.became_unwatched.is_none());
        watched.map(|(pid, ..)| pid).collect()
    }

    /// Those that have seamsan's library or are about to, and have not ended.
    pub fn alive(&self) -> BTreeSet<u32> {
        let mut state = self.state();
        state.settle_all();
        let is_watched = |pid: &u32| state.processes.get(pid).is_some_and(|process| process.became_unwatched.is_none());
        state.lives.keys().copied().filter(is_watched).collect()
    }

    pub fn leaks_checked(&self, pid: u32) {
        let mut state = self.state();
        state.leak_checks += 1;
        state.processes.entry(pid).or_default().leak_checked = true;
    }

    pub fn was_leak_checked(&self, pid: u32) -> bool {
        self.state().processes.get(&pid).is_some_and(|process| process.leak_checked)
    }

    pub fn unwatched(&self, sentence: String) {
        let mut state = self.state();
        if state.unwatched.len() < MAX_SENTENCES {
            state.unwatched.insert(sentence);
        }
    }

    pub fn maps_memory(&self, module: ModuleId) {
        self.state().mappers.insert(module);
    }

    pub fn allocator_dealt_with(&self, module: ModuleId) {
        self.state().dealt_with.insert(module);
    }

    pub fn knows(&self, pid: u32) -> bool {
        self.state().processes.contains_key(&pid)
    }

    pub fn process(&self, pid: u32) -> Process {
        let program = self.state().processes.get(&pid).map(|process| process.program.to_string_lossy().into_owned());
        Process { pid, program: program.unwrap_or_default() }
    }

    pub fn coverage(&self, modules: &Modules, counters: &[u64]) -> Coverage {
        let mut state = self.state();
        state.settle_all();
        let watched = state.processes.values().filter(|process| !process.program.as_os_str().is_empty());
        let ended = state.processes.iter().filter(|(pid, _)| !state.lives.contains_key(pid));
        let silent = ended.filter_map(|(_, process)| process.becoming.as_ref());
        let silent = silent.map(|program| {
            format!(
                "{} was not checked: it ended as it started, or could not load seamsan's library",
                program.display()
            )
        });
        let allocators = state.mappers.difference(&state.dealt_with).filter_map(|&id| {
            let module = modules.get(id)?;
            let name = module.inspect(private_allocator)??;
            Some(format!(
                "{name} in {} is an allocator of its own, whose blocks went unwatched",
                module.path.file_name()?.display()
            ))
        });
        let unreachable = Some(counters[counter::UNREACHABLE_PROGRAMS]).filter(|&count| count > 0);
        let unreachable =
            unreachable.map(|count| format!("{count} programs were not checked: their parent could not reach seamsan"));
        let abandoned = (counters[counter::ABANDONED_CHECKS] > 0)
            .then(|| "the checks at exit failed in a process, most likely for lack of memory".to_owned());
        let counted = unreachable.into_iter().chain(abandoned);
        let unwatched: BTreeSet<_> =
            state.unwatched.iter().cloned().chain(silent).chain(allocators).chain(counted).collect();
        Coverage {
            processes: watched.count() as u64,
            // A process that is killed has not counted its last few blocks.
            blocks: counters[counter::BLOCKS].max(counters[counter::GUARDED_BLOCKS]),
            guarded_blocks: counters[counter::GUARDED_BLOCKS],
            own_blocks: counters[counter::OWN_BLOCKS].max(counters[counter::GUARDED_OWN_BLOCKS]),
            guarded_own_blocks: counters[counter::GUARDED_OWN_BLOCKS],
            buffers: counters[counter::BUFFERS].max(counters[counter::GUARDED_BUFFERS]),
            guarded_buffers: counters[counter::GUARDED_BUFFERS],
            leak_checks: state.leak_checks,
            unwatched: unwatched.into_iter().collect(),
            ..Coverage::default()
        }
    }
}

fn private_allocator(elf: &Elf) -> Option<&'static str> {
    let has_text = |&(before, name, after): &(&str, &str, &str)| {
        elf.section_contains(".rodata", [before, name, after, ":", " "].concat().as_bytes())
    };
    PRIVATE_ALLOCATORS.into_iter().find(has_text).map(|(_, name, _)| name)
}

/// A path through a process's descriptors means nothing once that has ended.
fn lasting_name(program: &Path) -> PathBuf {
    let resolved = program.starts_with("/proc").then(|| program.canonicalize().ok()).flatten();
    resolved.unwrap_or_else(|| program.components().collect())
}
