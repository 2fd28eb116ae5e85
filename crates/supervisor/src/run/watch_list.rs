//! Which processes were watched, and what was not.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use seamsan_report::{Coverage, Process};
use seamsan_wire::{ModuleId, counter};

use super::program;
use crate::elf::Elf;
use crate::modules::{Identity, Modules, identity};

/// Allocators that libraries link in for themselves, each with a text that only its own code holds.
const PRIVATE_ALLOCATORS: [(&str, &str); 3] =
    [("jemalloc", "<jemalloc>: "), ("mimalloc", "mimalloc: "), ("tcmalloc", "tcmalloc: ")];
const MAX_SENTENCES: usize = 200;

#[derive(Default)]
pub struct WatchList(Mutex<State>);

#[derive(Default)]
struct State {
    processes: BTreeMap<u32, Watched>,
    leak_checks: u64,
    obstacles: HashMap<Identity, Option<String>>,
    unwatched: BTreeSet<String>,
    mappers: BTreeSet<ModuleId>,
}

#[derive(Default)]
struct Watched {
    program: PathBuf,
    /// The program that it said it would become, until that reports for itself.
    becoming: Option<PathBuf>,
    leak_checked: bool,
}

impl WatchList {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn started(&self, pid: u32, program: &Path) {
        self.state().processes.insert(pid, Watched { program: program.into(), ..Watched::default() });
    }

    /// Returns whether the program can be watched.
    pub fn exec(&self, pid: u32, program: &Path, replaces: bool) -> bool {
        let Ok(metadata) = program.metadata() else { return true };
        let state = &mut *self.state();
        let obstacle = state.obstacles.entry(identity(metadata)).or_insert_with(|| program::obstacle(program));
        match obstacle {
            Some(reason) => _ = state.unwatched.insert(format!("{} was not checked: {reason}", program.display())),
            None if replaces => state.processes.entry(pid).or_default().becoming = Some(program.into()),
            None => {}
        }
        obstacle.is_none()
    }

    pub fn exec_failed(&self, pid: u32) {
        self.state().processes.entry(pid).or_default().becoming = None;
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

    pub fn knows(&self, pid: u32) -> bool {
        self.state().processes.contains_key(&pid)
    }

    pub fn process(&self, pid: u32) -> Process {
        let program = self.state().processes.get(&pid).map(|process| process.program.to_string_lossy().into_owned());
        Process { pid, program: program.unwrap_or_default() }
    }

    pub fn coverage(&self, modules: &Modules, counters: &[u64]) -> Coverage {
        let state = self.state();
        let watched = || state.processes.iter().filter(|(_, process)| !process.program.as_os_str().is_empty());
        let silent = state.processes.values().filter_map(|process| process.becoming.as_ref());
        let silent = silent.map(|program| {
            format!(
                "{} was not checked: it ended as it started, or could not load seamsan's library",
                program.display()
            )
        });
        let allocators = state.mappers.iter().filter_map(|&id| {
            let module = modules.get(id)?;
            let name = module.inspect(private_allocator)??;
            Some(format!(
                "{name} in {} is an allocator of its own, whose blocks went unwatched",
                module.path.file_name()?.display()
            ))
        });
        let unreachable = Some(counters[counter::UNREACHABLE_PROGRAMS]).filter(|&count| count > 0);
        let unreachable = unreachable.map(|count| {
            format!(
                "{count} programs were not checked: their parent could not reach seamsan, as after a change of user"
            )
        });
        let abandoned = (counters[counter::ABANDONED_CHECKS] > 0)
            .then(|| "the checks at exit failed in a process, most likely for lack of memory".to_owned());
        let counted = unreachable.into_iter().chain(abandoned);
        let unwatched: BTreeSet<_> =
            state.unwatched.iter().cloned().chain(silent).chain(allocators).chain(counted).collect();
        let survivors = watched().filter(|&(&pid, process)| !process.leak_checked && is_running(pid));
        Coverage {
            processes: watched().count() as u64,
            // A process that is killed has not counted its last few blocks.
            blocks: counters[counter::BLOCKS].max(counters[counter::GUARDED_BLOCKS]),
            guarded_blocks: counters[counter::GUARDED_BLOCKS],
            own_blocks: counters[counter::OWN_BLOCKS].max(counters[counter::GUARDED_OWN_BLOCKS]),
            guarded_own_blocks: counters[counter::GUARDED_OWN_BLOCKS],
            buffers: counters[counter::BUFFERS].max(counters[counter::GUARDED_BUFFERS]),
            guarded_buffers: counters[counter::GUARDED_BUFFERS],
            leak_checks: state.leak_checks,
            unwatched: unwatched.into_iter().collect(),
            survivors: survivors
                .map(|(&pid, process)| Process { pid, program: process.program.to_string_lossy().into_owned() })
                .collect(),
            ..Coverage::default()
        }
    }
}

fn private_allocator(elf: &Elf) -> Option<&'static str> {
    PRIVATE_ALLOCATORS
        .into_iter()
        .find(|(_, text)| elf.section_contains(".rodata", text.as_bytes()))
        .map(|(name, _)| name)
}

/// A process that has ended has no executable, even before it is reaped.
fn is_running(pid: u32) -> bool {
    std::fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}
