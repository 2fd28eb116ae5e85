//! The executable and libraries of this process, recorded while they are loaded: by the time of a report they may have
//! been unloaded, deleted or replaced.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

use seamsan_wire::ownership::Origin;
use seamsan_wire::{Message, ModuleFacts, ModuleId, Reply};

use once_cell::race::OnceBox;
use seamsan_heap::layout::BLOCKS;
use seamsan_platform::loader::{LinkMap, Symbol, own_range};
use seamsan_platform::lock::Lock;
use seamsan_platform::{memory, next, os};

use crate::run;
use crate::tables::Table;

/// Is told of changes to the table, under its lock.
pub trait Observer: Sync {
    /// Whether a new module is a runtime's interpreter or compiler. It may not be relocated yet.
    fn is_internal(&self, module: &Module) -> bool;

    /// That includes one which is back where it was.
    fn loaded(&self, module: &Module);

    /// It can be looked up now. Unless it was loaded unseen, none of its code has run.
    fn listed(&self, module: &'static Module);
    fn unloaded(&self, module: &Module);
}

static OBSERVER: OnceBox<&dyn Observer> = OnceBox::new();

/// The table stays empty until this is called.
pub fn start(observer: &'static dyn Observer) {
    let _ = OBSERVER.set(Box::new(observer));
    refresh();
}

/// Whose code a module holds, from the most interesting to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Whose {
    Own = 1,
    Library,
    /// An interpreter, a compiler, or the C and C++ libraries.
    Internal,
}

pub struct Module {
    /// Its place in this process's table.
    pub index: usize,
    pub id: ModuleId,
    pub path: Vec<u8>,
    pub bias: usize,
    pub range: Range<usize>,
    /// The loaded segments, each with its `PROT_` flags.
    pub segments: Vec<(Range<usize>, i32)>,
    pub eh_frame_header: Option<usize>,
    pub whose: Whose,
    /// The settings ask for it to be instrumented.
    pub is_chosen: bool,
    dynamic: usize,
    /// Zero while the module is not loaded.
    link_map: AtomicUsize,
    announced: AtomicBool,
    was_unloaded: AtomicBool,
    /// The supervisor knows that it takes memory from the kernel.
    pub maps_memory: AtomicBool,
}

impl Module {
    pub fn link_map(&self) -> LinkMap {
        LinkMap(self.link_map.load(Acquire))
    }

    pub fn is_loaded(&self) -> bool {
        self.link_map().0 != 0
    }

    pub fn was_unloaded(&self) -> bool {
        self.was_unloaded.load(Relaxed)
    }

    pub fn file_name(&self) -> &[u8] {
        file_name(&self.path)
    }

    pub fn export(&self, name: &str) -> Option<usize> {
        self.link_map().symbol(name.as_bytes()).map(Symbol::address)
    }

    /// A symbol that only the module's file lists.
    pub fn private_symbol(&self, name: &str) -> Option<Range<usize>> {
        match run::ask(&Message::Symbol { module: self.id, name: String::from(name) })? {
            Reply::Symbol(range) => range.map(|range| self.bias + range.start as usize..self.bias + range.end as usize),
            _ => None,
        }
    }

    /// The functions in the module's file whose names end in one of these, exported or not.
    pub fn functions_ending_in(&self, endings: &[&str]) -> Vec<(String, Range<usize>)> {
        let endings = endings.iter().map(|&ending| ending.into()).collect();
        self.functions(&Message::Functions { module: self.id, endings })
    }

    /// The same for those whose names hold one of these.
    pub fn functions_containing(&self, parts: &[&str]) -> Vec<(String, Range<usize>)> {
        let parts = parts.iter().map(|&part| part.into()).collect();
        self.functions(&Message::FunctionsContaining { module: self.id, parts })
    }

    fn functions(&self, question: &Message) -> Vec<(String, Range<usize>)> {
        let Some(Reply::Functions(found)) = run::ask(question) else { return Vec::new() };
        let place = |range: Range<u64>| self.bias + range.start as usize..self.bias + range.end as usize;
        found.into_iter().map(|(name, range)| (name, place(range))).collect()
    }

    pub fn segment_at(&self, address: usize) -> Option<&(Range<usize>, i32)> {
        self.segments.iter().find(|(range, _)| range.contains(&address))
    }

    fn is_current(&self) -> bool {
        let map = self.link_map();
        is_allocated(map) && map.bias() == self.bias && map.dynamic() == self.dynamic && is_listed(map)
    }
}

/// False once the loader has freed the map, after which a read of it may fault.
fn is_allocated(map: LinkMap) -> bool {
    map.0 != 0 && (!BLOCKS.contains(&map.0) || seamsan_heap::live_block_at(map.0).is_some())
}

fn is_listed(map: LinkMap) -> bool {
    map.previous()
        .map_or_else(|| LinkMap::all().next() == Some(map), |previous| is_allocated(previous) && previous.next() == map)
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

static TABLE: [AtomicPtr<Module>; 1 << 16] = [const { AtomicPtr::new(null_mut()) }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// For each link map, one more than its module's index.
static INDEXES: Table<256> = Table::new();
static REFRESHING: Lock<()> = Lock::new(());
/// For each stretch of addresses, one more than the index of a module that lay there, or zero if none ever did.
/// Distant stretches share an entry.
static HINTS: [AtomicU32; 1 << 14] = [const { AtomicU32::new(0) }; _];
const STRETCH: usize = 256 << 10;

fn hint(address: usize) -> &'static AtomicU32 {
    &HINTS[address / STRETCH % HINTS.len()]
}

pub fn by_index(index: usize) -> Option<&'static Module> {
    // SAFETY: entries are null, or modules that are never freed.
    unsafe { TABLE.get(index)?.load(Acquire).as_ref() }
}

/// Of all that were ever loaded.
pub fn count() -> usize {
    COUNT.load(Acquire)
}

fn all() -> impl Iterator<Item = &'static Module> {
    (0..COUNT.load(Acquire)).filter_map(by_index)
}

pub fn loaded() -> impl Iterator<Item = &'static Module> {
    all().filter(|module| module.is_loaded())
}

/// The module at an address, among those seen so far.
pub fn known_at(address: usize) -> Option<&'static Module> {
    let holds = |module: &&Module| module.range.contains(&address) && module.is_loaded();
    let hinted = by_index(hint(address).load(Acquire).checked_sub(1)? as usize);
    hinted.filter(holds).or_else(|| all().find(holds))
}

/// The module at an address, which may have been loaded just now.
pub fn at(address: usize) -> Option<&'static Module> {
    known_at(address).filter(|module| module.is_current()).or_else(|| {
        refresh();
        known_at(address)
    })
}

fn module_of(map: LinkMap) -> Option<&'static Module> {
    let index = INDEXES.value(map.0 as u64)?.load(Relaxed);
    by_index((index as usize).checked_sub(1)?).filter(|module| module.link_map() == map && module.is_current())
}

/// The module for which `dlopen` has returned this.
pub fn of_handle(handle: usize) -> Option<&'static Module> {
    (handle != 0).then(|| at(LinkMap(handle).dynamic()))?
}

pub fn is_known(map: LinkMap) -> bool {
    module_of(map).is_some()
}

/// Brings the table up to date with the loader's list.
pub fn refresh() {
    let Some(&observer) = OBSERVER.get() else { return };
    let is_up_to_date = || LinkMap::all().eq(loaded().map(Module::link_map)) && loaded().all(Module::is_current);
    let Some(_guard) = (!is_up_to_date()).then(|| REFRESHING.lock()).flatten() else { return };
    for module in loaded().filter(|module| !module.is_current()) {
        module.link_map.store(0, Release);
        module.announced.store(false, Relaxed);
        module.was_unloaded.store(true, Relaxed);
        observer.unloaded(module);
    }
    let new: Vec<_> = LinkMap::all().filter(|&map| module_of(map).is_none()).collect();
    if new.is_empty() {
        return;
    }
    let paths: Vec<_> = new.iter().map(|&map| path_of(map)).collect();
    let answers = match run::ask(&Message::Modules(paths.clone())) {
        Some(Reply::Modules(answers)) => answers,
        _ => Vec::new(),
    };
    let answers = answers.into_iter().chain(core::iter::repeat(Default::default()));
    for ((map, path), facts) in new.into_iter().zip(paths).zip(answers) {
        record(map, path, facts, observer);
    }
}

fn path_of(map: LinkMap) -> Vec<u8> {
    let name = memory::string_at(map.name());
    if !name.is_empty() {
        return os::absolute(&name);
    }
    // Not /proc/self/exe, which is the loader if that was run by name.
    let holds_dynamic = |mapping: &os::Mapping| mapping.range.contains(&map.dynamic());
    os::mappings().unwrap_or_default().into_iter().find(holds_dynamic).map(|mapping| mapping.name).unwrap_or_default()
}

fn record(map: LinkMap, path: Vec<u8>, facts: ModuleFacts, observer: &dyn Observer) {
    let is_same = |module: &&Module| !module.is_loaded() && module.id == facts.id && module.dynamic == map.dynamic();
    let module = match all().find(is_same) {
        Some(module) => module,
        None if COUNT.load(Relaxed) == TABLE.len() => return,
        None => {
            let module = Box::leak(Box::new(read_module(map, path, facts, observer)));
            TABLE[module.index].store(module, Release);
            let addresses = module.range.clone().step_by(STRETCH).chain(module.range.clone().next_back());
            addresses.for_each(|address| hint(address).store(module.index as u32 + 1, Release));
            COUNT.store(module.index + 1, Release);
            module
        }
    };
    observer.loaded(module);
    module.link_map.store(map.0, Release);
    observer.listed(module);
    if let Some(index) = INDEXES.value(map.0 as u64) {
        index.store(module.index as u32 + 1, Relaxed);
    }
}

fn read_module(map: LinkMap, path: Vec<u8>, facts: ModuleFacts, observer: &dyn Observer) -> Module {
    let (bias, ModuleFacts { id, origin, is_chosen }) = (map.bias(), facts);
    let place = |header: &libc::Elf64_Phdr| {
        let start = bias.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    };
    let protection = |flags: u32| (flags.reverse_bits() >> 29) as i32;
    let headers: Vec<_> = map.segments().collect();
    let of_type = |wanted| headers.iter().filter(move |header| header.p_type == wanted);
    let segments: Vec<_> = of_type(libc::PT_LOAD).map(|header| (place(header), protection(header.p_flags))).collect();
    let mut module = Module {
        index: COUNT.load(Relaxed),
        id,
        bias,
        range: segments.first().zip(segments.last()).map_or(0..0, |((first, _), (last, _))| first.start..last.end),
        eh_frame_header: of_type(libc::PT_GNU_EH_FRAME).map(|header| place(header).start).next(),
        segments,
        whose: if origin == Origin::Installed { Whose::Library } else { Whose::Own },
        is_chosen,
        path,
        dynamic: map.dynamic(),
        link_map: AtomicUsize::new(map.0),
        announced: AtomicBool::new(false),
        was_unloaded: AtomicBool::new(false),
        maps_memory: AtomicBool::new(false),
    };
    let is_internal = seamsan_wire::ownership::is_system_library(module.file_name())
        || module.range.contains(&own_range().start)
        || origin != Origin::Own && observer.is_internal(&module);
    if is_internal {
        module.whose = Whose::Internal;
    }
    module
}

/// Visits each module once, when it is relocated. The caller must be free to wait for the loader's lock, as at `dlsym`.
pub fn for_each_newly_ready(visit: impl FnMut(&'static Module)) {
    refresh();
    let new: Vec<_> = loaded().filter(|module| !module.announced.load(Relaxed)).collect();
    if new.is_empty() {
        return;
    }
    // Another thread may still be relocating some of them; `dladdr` takes the lock that it holds until it is done.
    // SAFETY: the C library fills in the structure, for which zeros are valid.
    unsafe { next!(dladdr).call([own_range().start, [0usize; 4].as_mut_ptr() as usize]) };
    new.into_iter().filter(|module| module.is_current() && !module.announced.swap(true, Relaxed)).for_each(visit);
}
