//! Numba's compiled code, which LLVM lists for debuggers, and the arrays that this code makes.

use alloc::{vec, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceNonZeroUsize;
use seamsan_host::calls::{Caller, call_address};
use seamsan_host::heap::{self, Call, Family, Role};
use seamsan_host::memory::{self, Live, Memory, peek, read_array};
use seamsan_host::modules::{self, Module};
use seamsan_host::stacks::Step;
use seamsan_host::{ManagedFrame, instrumenting, run, thread, with_caller};

pub fn is_compiler(module: &Module) -> bool {
    module.file_name().starts_with(b"libllvmlite")
}

/// The ELF images in the list of GDB's JIT interface, the newest first.
fn images() -> impl Iterator<Item = Range<usize>> {
    static DESCRIPTOR: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let name = "__jit_debug_descriptor";
    // conda's llvmlite may use an LLVM library that exports it.
    let find = |compiler: &Module| {
        let private = compiler.private_symbol(name).map(|symbol| symbol.start);
        let address = private.or_else(|| modules::loaded().find_map(|module| module.export(name)));
        address.and_then(core::num::NonZeroUsize::new).unwrap_or(core::num::NonZeroUsize::MIN)
    };
    let descriptor = modules::loaded().find(|it| is_compiler(it)).map(|it| DESCRIPTOR.get_or_init(|| find(it)).get());
    let entries = descriptor.into_iter().flat_map(|descriptor| Live.list(peek(descriptor + 16), 0)).take(1 << 20);
    entries.map(|entry| peek(entry + 16)..peek(entry + 16).saturating_add(peek(entry + 24)))
}

/// Has the supervisor read an image: at an address, or else as a whole.
fn ask_about(image: Range<usize>, address: Option<usize>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(image.len()).filter(|&length| length < run::MAX_MESSAGE / 2)?];
    if !memory::read(image.start, &mut bytes) {
        return None;
    }
    run::ask("python", seamsan_host::encode(&(address.map(|address| address as u64), bytes)))
}

/// The snippet calls this when Numba has made new code executable.
pub extern "C" fn instrument_new_code() {
    static NEWEST: AtomicUsize = AtomicUsize::new(0);
    let instrument = |image| {
        let (files, functions): (Vec<Vec<u8>>, Vec<Range<usize>>) =
            seamsan_host::decode_slice(&ask_about(image, None)?)?;
        let is_own = files.iter().any(|file| run::origin_of_source(file) == run::Origin::Own);
        instrumenting::start_generated("Numba", is_own, functions);
        Some(())
    };
    thread::in_checker(|| {
        let known = NEWEST.swap(images().next().map_or(0, |image| image.start), Relaxed);
        for image in images().take_while(|image| image.start != known && instrumenting::is_wanted(true)) {
            instrument(image);
        }
    });
}

fn has_section_at(image: usize, address: usize) -> bool {
    let (headers, count) = (image.wrapping_add(peek(image + 40)), u16::from_ne_bytes(read_array(image + 60)));
    let holds = |header: usize| peek(header + 16) != 0 && address.wrapping_sub(peek(header + 16)) < peek(header + 32);
    (0..usize::from(count)).map(|index| headers.wrapping_add(index * size_of::<libc::Elf64_Shdr>())).any(holds)
}

/// As in [`Step::FromSp`].
type FrameSize = (u32, u8);

/// The frames at an address, and the size of its function's frame. The supervisor reads the image.
fn locate(address: usize) -> Option<(Vec<ManagedFrame>, Option<FrameSize>)> {
    let image = images().find(|image| has_section_at(image.start, address))?;
    seamsan_host::decode_slice(&ask_about(image, Some(address))?)
}

pub fn describe(address: usize) -> Option<Vec<ManagedFrame>> {
    modules::known_at(address).is_none().then(|| locate(address))?.map(|(frames, _)| frames)
}

/// A function that can't throw has no unwind table.
pub fn step(address: usize) -> Option<Step> {
    locate(address)?.1.map(|(words, saved)| Step::FromSp { words, saved })
}

static ARRAY: Family = Family::new("Numba", "Numba's runtime", "a Numba array", Role::Buffer);
/// Where `manage_memory` is in the runtime's table of functions, and the data and its size in a `MemInfo`.
const MANAGE_MEMORY: usize = 16;
const OWNER_DATA: usize = 24;
const OWNER_SIZE: usize = 32;
/// `NRT_get_api`, which the Python snippet stores here.
pub static GET_API: AtomicUsize = AtomicUsize::new(0);

with_caller!(pub fn allocate_array(2) => on_allocate);
with_caller!(fn free_array(1) => on_free);

pub fn register() {
    ARRAY.register();
}

/// Numba's own function puts the data in the middle of a larger block, where a short overrun hits nothing.
extern "C" fn on_allocate(size: usize, align: u32, caller: Caller) -> usize {
    let data = Call::new(&ARRAY, caller).allocate(size, heap::promised_align(align as usize));
    if data == 0 {
        return 0;
    }
    // SAFETY: the snippet sets the function before it installs this one. `manage_memory` takes data and a destructor.
    let owner = unsafe {
        let manage_memory = peek(call_address(GET_API.load(Relaxed), []) + MANAGE_MEMORY);
        call_address(manage_memory, [data, free_array as *const () as usize])
    };
    if owner == 0 {
        on_free(data, caller);
    } else if peek(owner + OWNER_DATA) == data {
        // SAFETY: the structure is new, and its size follows its data.
        unsafe { *((owner + OWNER_SIZE) as *mut usize) = size };
    }
    owner
}

extern "C" fn on_free(data: usize, caller: Caller) {
    Call::new(&ARRAY, caller).free(data);
}
