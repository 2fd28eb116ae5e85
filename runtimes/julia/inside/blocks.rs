//! Gives the collector its memory, at the size that the program asked for and not the one that it was rounded up to.

use alloc::{format, string::String, vec::Vec};
use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::Caller;
use seamsan_host::heap::{self, Block, Call, Family, MALLOC, Role};
use seamsan_host::memory::{Live, peek, read_array};
use seamsan_host::modules::{self, Module};
use seamsan_host::{patch, run, stacks, with_caller};

use super::arrays::{self, ELEMENTS};
use super::code::Span;
use super::versions::{BIG_HEADER, CACHE_LINE, MAX_POOLED, POOL_PAGE, SYMBOL_NAME, TAG};
use super::{field, page_map, per_thread};

/// Comes before a sampled object's header, so that the start of its pool page lies in its block.
const LEAD: usize = POOL_PAGE + CACHE_LINE;
const OBJECT_ALIGN: usize = 16;

const fn family(description: &'static str, role: Role) -> Family {
    Family::new("Julia", "Julia's collector", description, role).mixing_with_malloc()
}

/// Each for the program's sites, and for those of Julia's own work, such as compiling.
static BUFFERS: [Family; 2] =
    [family("a Julia array's data", Role::Buffer), family("a Julia array's data", Role::General)];
static BIG_OBJECTS: [Family; 2] = [
    family("a Julia object", Role::Buffer).with_header(BIG_HEADER),
    family("a Julia object", Role::General).with_header(BIG_HEADER),
];
static SMALL_OBJECTS: Family = family("a Julia object", Role::General).with_header(LEAD + BIG_HEADER);

fn families() -> impl Iterator<Item = &'static Family> {
    BUFFERS.iter().chain(&BIG_OBJECTS).chain([&SMALL_OBJECTS, &ELEMENTS])
}

/// The function through which sampled objects get on the collector's list.
pub static BIG_ALLOCATOR: Span = Span::empty();
pub static LIVE_SMALL_OBJECTS: AtomicUsize = AtomicUsize::new(0);
/// The collector's count of allocated bytes.
static ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static SMALL_TYPES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub enum Kind {
    Buffer,
    BigObject,
    /// With the size that it would have taken in its pool.
    SmallObject(usize),
}

/// A call into the collector that will end in `posix_memalign`.
#[derive(Clone, Copy)]
pub struct Request {
    pub kind: Kind,
    /// With the header, if it is for an object.
    pub size: usize,
    pub caller: Caller,
    pub is_for_program: bool,
}

impl Request {
    pub fn announce(self) {
        let requests = &per_thread::current().requests;
        requests[self.caller.sp % requests.len()].set(Some(self));
    }

    /// The request of one of the functions that are now calling `posix_memalign`.
    fn take(rounded: usize, caller: Caller) -> Option<Self> {
        let requests = &per_thread::current().requests;
        stacks::return_addresses(caller, Live)
            .skip(1)
            .take(3)
            .find_map(|(_, place)| {
                let slot = &requests[place % requests.len()];
                slot.get().filter(|request| request.caller.sp == place).inspect(|_| slot.set(None))
            })
            .filter(|request| request.size.checked_next_multiple_of(CACHE_LINE) == Some(rounded))
    }
}

pub fn start(module: &Module) -> Result<(), &'static str> {
    let hooks = [("free", release as *const () as usize), ("posix_memalign", reserve as *const () as usize)];
    let hooks = hooks.map(|(name, hook)| (patch::import_slots(module, name), hook));
    if hooks.iter().any(|(slots, _)| slots.is_empty()) {
        return Err("its collector does not use the C allocator as expected");
    }
    families().for_each(Family::register);
    ALLOCATED.store(module.private_symbol("gc_num").map_or(0, |counts| counts.start), Relaxed);
    SMALL_TYPES.store(module.private_symbol("ijl_small_typeof").map_or(0, |table| table.start), Relaxed);
    let redirect = |(slots, hook): &(Vec<usize>, usize)| {
        // SAFETY: Julia has not started, and each hook stands in for its function.
        slots.iter().all(|&slot| unsafe { patch::overwrite(module, slot, &hook.to_ne_bytes()) })
    };
    hooks.iter().all(redirect).then_some(()).ok_or("its imports could not be changed")
}

with_caller!(fn reserve(3) => on_reserve);
with_caller!(fn release(1) => on_release);

extern "C" fn on_reserve(result: &mut usize, align: usize, rounded: usize, caller: Caller) -> c_int {
    // A finalizer may have displaced the request, and a small object must be marked as one all the same.
    let unannounced_small = || {
        let may_be_small = BIG_ALLOCATOR.contains(caller.cursor().pc) && rounded <= MAX_POOLED + 2 * CACHE_LINE;
        (may_be_small && page_map::is_usable()).then_some(Request {
            kind: Kind::SmallObject(rounded),
            size: rounded,
            caller,
            is_for_program: true,
        })
    };
    // Large arrays are promised a cache line's alignment, which only an explicit `--align` takes away.
    let chosen_align = Some(run::settings().align).filter(|chosen| (1..OBJECT_ALIGN).contains(chosen));
    let address = match Request::take(rounded, caller).or_else(unannounced_small) {
        None => Call::new(&MALLOC, caller).allocate(rounded, align),
        Some(Request { kind, size, caller, is_for_program }) => {
            let call = |families: &'static [Family; 2]| Call::new(&families[usize::from(!is_for_program)], caller);
            match kind {
                Kind::Buffer if chosen_align.is_some() => call(&BUFFERS).allocate(size, heap::DEFAULT_ALIGN),
                Kind::Buffer => call(&BUFFERS).allocate(size, align),
                Kind::BigObject => call(&BIG_OBJECTS).allocate(size, chosen_align.map_or(align, |_| OBJECT_ALIGN)),
                Kind::SmallObject(pooled_size) => reserve_small(size, rounded - pooled_size, caller),
            }
        }
    };
    *result = address;
    if address == 0 { libc::ENOMEM } else { 0 }
}

/// `excess` is how many more bytes the collector is about to count than it would have for the pool.
fn reserve_small(size: usize, excess: usize, caller: Caller) -> usize {
    let block = Call::new(&SMALL_OBJECTS, caller).allocate_guarded(LEAD + size, OBJECT_ALIGN);
    if block == 0 {
        return 0;
    }
    LIVE_SMALL_OBJECTS.fetch_add(1, Relaxed);
    // SAFETY: the lead is there for this. The count is a word that Julia changes only while this thread is stopped.
    unsafe {
        page_map::enter(block + LEAD + BIG_HEADER - TAG);
        // Tests compare `@allocated` with a limit.
        if let Some(allocated) = (ALLOCATED.load(Relaxed) as *const AtomicUsize).as_ref() {
            allocated.fetch_sub(excess, Relaxed);
        }
    }
    block + LEAD
}

extern "C" fn on_release(address: usize, caller: Caller) {
    match heap::live_block_at(address) {
        Some(block) if block.family == SMALL_OBJECTS.number() && address == block.start + LEAD => {
            // SAFETY: `reserve_small` entered this tag.
            unsafe { page_map::leave(address + BIG_HEADER - TAG) };
            LIVE_SMALL_OBJECTS.fetch_sub(1, Relaxed);
            Call::new(&SMALL_OBJECTS, caller).free(block.start);
        }
        Some(block) if block.family == ELEMENTS.number() => {
            arrays::discount(block.size);
            Call::new(&ELEMENTS, caller).free(address);
        }
        _ if address == 0 => {}
        _ => Call::new(&MALLOC, caller).free(address),
    }
}

pub fn is_collected(block: &Block) -> bool {
    families().any(|family| family.number() == block.family && block.family != MALLOC.number())
}

pub fn describe(block: &Block) -> Option<String> {
    let header = Family::by_number(block.family).header;
    let name = type_name((header > 0 && is_collected(block)).then_some(block.start + header)?)?;
    match str::from_utf8(&name).ok()? {
        "GenericMemory" => Some("a Julia `Memory`".into()),
        name => Some(format!("a Julia `{name}`")),
    }
}

/// None if the tag leads to no name, as for a buffer or after the type was collected.
pub fn type_name(object: usize) -> Option<Vec<u8>> {
    const SMALL_TAGS: usize = 1024;
    const BUFFER_TAG: usize = 0x4EAD_C000;
    const MAX_NAME: usize = 100;
    // A dying object may have no tag yet, or one of a type that has died before it.
    let is_mapped = |&address: &usize| {
        modules::known_at(address).is_some() || page_map::lists(address) || heap::live_block_at(address).is_some()
    };
    let type_of = |object: usize| {
        let datatype = match peek(object.wrapping_sub(TAG)) & !15 {
            0 | BUFFER_TAG => None,
            tag @ ..SMALL_TAGS => {
                Some(SMALL_TYPES.load(Relaxed)).filter(|&table| table != 0).map(|table| peek(table + tag))
            }
            datatype => Some(datatype),
        };
        datatype.filter(is_mapped)
    };
    let datatype = type_of(object)?;
    // The type of a type is its own type.
    type_of(datatype).filter(|&kind| type_of(kind) == Some(kind))?;
    let text = field(field(datatype, 0), 0).wrapping_add(SYMBOL_NAME);
    let name: Vec<_> =
        (0..MAX_NAME).map(|at| read_array::<1>(text.wrapping_add(at))[0]).take_while(|&byte| byte != 0).collect();
    (!name.is_empty() && !name.iter().any(u8::is_ascii_control)).then_some(name)
}
