//! How the loader has tied the modules together, and the calls that loaded and unloaded them. The supervisor judges that.

mod bindings;

use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_platform::arch::Cursor;
use seamsan_platform::loader::LinkMap;
use seamsan_platform::lock::Lock;
use seamsan_process::modules::{self, Module, Whose};
use seamsan_process::run;
use seamsan_process::stacks::{self, Path, Reach};
use seamsan_process::tables::Table;
use seamsan_wire::scene::{Linkage, Unload};
use seamsan_wire::{Message, ModuleId, Stack};

use crate::thread;
use bindings::{Libraries, Scope};

/// A pointer into a module that went earlier most likely leads to something else by now.
const MAX_UNLOADS: usize = 32;

/// The stack that loaded each module, by its link map.
static LOADS: Table<64> = Table::new();
/// Each with the stacks that loaded and unloaded it.
static UNLOADS: Lock<VecDeque<(&'static Module, Path, Path)>> = Lock::new(VecDeque::new());
/// The modules before this index are a parent's, which checks them.
static FIRST_OWN: AtomicUsize = AtomicUsize::new(0);

fn stack_at(cursor: Cursor) -> Path {
    thread::current().recorder.whole(cursor, Path::ROOT, Reach::Block)
}

pub fn note_loading(map: LinkMap, cursor: Cursor) {
    if let Some(load) = LOADS.value(map.0 as u64) {
        load.store(stack_at(cursor).id(), Relaxed);
    }
}

/// Runs a call of `dlclose`.
pub fn around_closing<T>(handle: usize, cursor: Cursor, close: impl FnOnce() -> T) -> T {
    modules::refresh();
    let before: Vec<_> = modules::loaded().map(|module| (module, load_of(module))).collect();
    check(modules::of_handle(handle).into_iter());
    let result = close();
    modules::refresh();
    let gone: Vec<_> = before.into_iter().filter(|(module, _)| !module.is_loaded()).collect();
    if let Some((stack, mut unloads)) = (!gone.is_empty()).then(|| stack_at(cursor)).zip(UNLOADS.lock()) {
        unloads.extend(gone.into_iter().map(|(module, load)| (module, load, stack)));
        let excess = unloads.len().saturating_sub(MAX_UNLOADS);
        unloads.drain(..excess);
    }
    result
}

pub(crate) fn forked() {
    FIRST_OWN.store(modules::count(), Relaxed);
}

/// By now every function that was called is bound.
pub(crate) fn check_at_exit() {
    modules::refresh();
    check(modules::loaded().filter(|module| module.index >= FIRST_OWN.load(Relaxed)));
}

fn check(users: impl Iterator<Item = &'static Module>) {
    static CHECKED: Table<64> = Table::new();
    let is_new = |module: &&Module| CHECKED.value(module.index as u64).is_some_and(|it| it.swap(1, Relaxed) == 0);
    let users: Vec<_> = users.filter(|module| module.whose != Whose::Internal).filter(is_new).collect();
    if users.is_empty() {
        return;
    }
    thread::current().in_checker(|| {
        let libraries = Libraries::list();
        let bindings: Vec<_> = users.iter().flat_map(|user| libraries.bindings_of(user, Scope::Provable)).collect();
        let dependencies: Vec<_> = users.iter().flat_map(|user| libraries.dependencies_of(user)).collect();
        let involved: BTreeSet<_> = bindings.iter().flat_map(|it| [it.user, it.bound.module]).collect();
        let loads = modules::loaded().filter(|module| involved.contains(&module.id)).map(describe_load).collect();
        if !bindings.is_empty() || !dependencies.is_empty() {
            run::ask(&Message::Linkage(Linkage { loads, bindings, dependencies }));
        }
    });
}

fn load_of(module: &Module) -> Path {
    LOADS.value(module.link_map().0 as u64).map_or(Path::ROOT, |load| Path::from_id(load.load(Relaxed)))
}

fn describe_load(module: &Module) -> (ModuleId, Stack) {
    (module.id, stacks::describe(load_of(module)))
}

/// All that may bear on a failure.
pub(crate) fn describe() -> Linkage {
    let libraries = Libraries::list();
    Linkage {
        loads: modules::loaded().map(describe_load).collect(),
        bindings: modules::loaded().flat_map(|user| libraries.bindings_of(user, Scope::All)).collect(),
        dependencies: modules::loaded().flat_map(|user| libraries.dependencies_of(user)).collect(),
    }
}

pub(crate) fn unloads() -> Vec<Unload> {
    let describe = |&(module, load, stack): &(&Module, Path, Path)| Unload {
        module: module.id,
        addresses: module.range.start as u64..module.range.end as u64,
        bias: module.bias as u64,
        loaded: stacks::describe(load),
        unloaded: stacks::describe(stack),
    };
    UNLOADS
        .try_lock()
        .map(|all| all.iter().filter(|(it, ..)| !it.is_loaded()).map(describe).collect())
        .unwrap_or_default()
}
