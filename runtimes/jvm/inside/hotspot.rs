//! What the standard interfaces do not tell, read by the layouts that HotSpot publishes for its own debuggers.

use alloc::boxed::Box;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_host::calls::call_address;
use seamsan_host::memory::{self, Live, peek, read_array};
use seamsan_host::modules::Module;
use seamsan_host::os::Generation;
use seamsan_host::stacks::Cursor;

use super::jdk::{self, Code};
use super::jni::Env;
use super::{ACTIVATION, arch};

/// Values of `JavaThreadState`.
const IN_NATIVE: u32 = 4;
const IN_JAVA: u32 = 8;
const BLOCKED: u32 = 10;

struct Layout {
    library: Range<usize>,
    java_heap: Option<JavaHeap>,
    /// Where every call from native code into Java returns to.
    call_stub_return: usize,
    call_trace: usize,
    has_pending_references: usize,
    generation: Generation,
    // Offsets in a `JavaThread`.
    env: usize,
    state: usize,
    last_java_sp: usize,
    last_java_pc: usize,
    stack_base: usize,
    continuation: Option<usize>,
    pending_exception: Option<usize>,
    handles: Option<HandleLayout>,
}

struct HandleLayout {
    /// In a `JavaThread`.
    active: usize,
    /// In a `JNIHandleBlock`.
    slots: usize,
    top: usize,
}

/// One of the blocks from which local references are handed out.
#[derive(Clone, Copy)]
pub struct HandleBlock {
    pub address: usize,
    layout: &'static HandleLayout,
}

impl HandleBlock {
    const SLOTS: usize = 32;

    pub fn at(self, address: usize) -> Self {
        Self { address, ..self }
    }

    pub fn used(self) -> usize {
        u32::from_ne_bytes(read_array(self.address + self.layout.top)) as usize
    }

    pub fn index_of(self, slot: usize) -> usize {
        slot.wrapping_sub(self.address + self.layout.slots) / size_of::<usize>()
    }

    /// None if the block is full.
    pub fn next_slot(self) -> Option<usize> {
        (self.used() < Self::SLOTS).then(|| self.address + self.layout.slots + self.used() * size_of::<usize>())
    }
}

pub struct JavaHeap {
    pub range: Range<usize>,
    /// What a reference of 32 bits counts from, and by how many bits it is shifted.
    base: usize,
    shift: u32,
}

impl JavaHeap {
    pub fn expand(&self, reference: u32) -> usize {
        self.base.wrapping_add((reference as usize).wrapping_shl(self.shift))
    }
}

static LAYOUT: OnceBox<Layout> = OnceBox::new();
/// The addresses of the variables that hold the code cache's bounds.
static CODE_CACHE: OnceBox<[usize; 2]> = OnceBox::new();
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

pub fn recognises(module: &Module) -> bool {
    ["gHotSpotVMStructs", "AsyncGetCallTrace"].iter().all(|name| module.export(name).is_some())
}

/// The offset of a field, or the address of a static one, in whichever of these types has it.
fn field(module: &Module, types: &[&str], name: &str) -> Option<usize> {
    let exported = |name: &str| module.export(&alloc::format!("gHotSpotVMStruct{name}")).map(peek);
    let column = |name: &str| exported(&alloc::format!("Entry{name}Offset"));
    let (type_name, field_name) = (column("TypeName")?, column("FieldName")?);
    let is = |text: usize, wanted: &str| {
        read_array(text) == [wanted.as_bytes()[0]] && memory::string_at(text) == wanted.as_bytes()
    };
    let entries = (exported("s")?..).step_by(exported("EntryArrayStride")?.max(1));
    let entry = entries.take_while(|entry| peek(entry + type_name) != 0).find(|entry| {
        types.iter().any(|wanted| is(peek(entry + type_name), wanted)) && is(peek(entry + field_name), name)
    })?;
    let is_static = read_array::<4>(entry + column("IsStatic")?) != [0; 4];
    Some(peek(entry + column(if is_static { "Address" } else { "Offset" })?))
}

/// Such as 17. It can be read before the JVM has started.
pub fn version(module: &Module) -> Option<u32> {
    field(module, &["Abstract_VM_Version"], "_vm_major_version").map(|address| u32::from_ne_bytes(read_array(address)))
}

/// It must be known before the JVM makes code, since how to unwind from an address is worked out only once.
pub fn find_code_cache(module: &Module) -> Option<()> {
    let bound = |name| field(module, &["CodeCache"], name);
    CODE_CACHE.set(Box::new([bound("_low_bound")?, bound("_high_bound")?])).ok()
}

/// `java_thread` is the calling thread's `JavaThread`, which holds `env`.
pub fn learn_layout(module: &Module, env: Env, java_thread: usize) -> Option<()> {
    let of = |type_name, name| field(module, &[type_name], name);
    let of_thread = |name| field(module, &["JavaThread", "Thread"], name);
    let java_heap = || {
        let region = peek(of("Universe", "_collectedHeap")?) + of("CollectedHeap", "_reserved")?;
        let start = peek(region + of("MemRegion", "_start")?);
        let compressed = |name, older_name| of("CompressedOops", name).or_else(|| of("CompressedOops", older_name));
        Some(JavaHeap {
            range: start..start + peek(region + of("MemRegion", "_word_size")?) * 8,
            base: compressed("_base", "_narrow_oop._base").map_or(0, peek),
            shift: compressed("_shift", "_narrow_oop._shift").map_or(0, |at| u32::from_ne_bytes(read_array(at))),
        })
    };
    let handles = || {
        let of_block = |name| of("JNIHandleBlock", name);
        Some(HandleLayout {
            active: of_thread("_active_handles")?,
            slots: of_block("_handles")?,
            top: of_block("_top")?,
        })
    };
    let anchor = of_thread("_anchor")?;
    let layout = Layout {
        library: module.range.clone(),
        java_heap: java_heap(),
        call_stub_return: peek(of("StubRoutines", "_call_stub_return_address")?),
        call_trace: module.export("AsyncGetCallTrace")?,
        has_pending_references: module.export("JVM_HasReferencePendingList")?,
        generation: Generation::current(),
        env: env.address().checked_sub(java_thread).filter(|&offset| offset < 1 << 14)?,
        state: of_thread("_thread_state")?,
        last_java_sp: anchor + of("JavaFrameAnchor", "_last_Java_sp")?,
        last_java_pc: anchor + of("JavaFrameAnchor", "_last_Java_pc")?,
        stack_base: of_thread("_stack_base")?,
        continuation: of_thread("_cont_entry"),
        pending_exception: of("ThreadShadow", "_pending_exception"),
        handles: handles(),
    };
    // An agent's callback runs as native code, which checks the offsets.
    if u32::from_ne_bytes(read_array(java_thread + layout.state)) != IN_NATIVE {
        return None;
    }
    LAYOUT.set(Box::new(layout)).ok()
}

pub fn end() {
    HAS_ENDED.store(true, Relaxed);
}

pub fn has_ended() -> bool {
    HAS_ENDED.load(Relaxed)
}

/// The child of a `fork` has none of the JVM's threads.
pub fn is_running() -> bool {
    LAYOUT.get().is_some_and(|layout| !HAS_ENDED.load(Relaxed) && layout.generation == Generation::current())
}

pub fn is_generated_code(address: usize) -> bool {
    CODE_CACHE.get().is_some_and(|&[low, high]| (peek(low)..peek(high)).contains(&address))
}

/// `SafeFetch` loads from any address, and the JVM's signal handler resumes at code that returns its second argument.
/// It has no symbol that is sure to be there, so it is known by those instructions.
pub fn is_safe_fetch(address: usize) -> bool {
    arch::is_safe_fetch(read_array(address)) && (is_generated_code(address) || jdk::code_at(address) == Code::Jdk)
}

pub fn java_heap() -> Option<&'static JavaHeap> {
    LAYOUT.get()?.java_heap.as_ref()
}

/// Asking the JVM for a thread's `JNIEnv` may allocate, so each thread keeps its own from its start to its end.
pub fn remember_env(env: Option<Env>) {
    if let Some(word) = ACTIVATION.thread_word() {
        word.set(env.map_or(0, Env::address));
    }
}

/// The calling thread, as the JVM knows it.
#[derive(Clone, Copy)]
pub struct JavaThread {
    address: usize,
    layout: &'static Layout,
}

impl JavaThread {
    #[inline]
    pub fn current() -> Option<Self> {
        Self::even_after_end().filter(|_| is_running())
    }

    /// Once the JVM has ended it must not be called, and the thread may be gone, but its fields can still be tried.
    #[inline]
    pub fn even_after_end() -> Option<Self> {
        let env = Some(ACTIVATION.existing_thread_word()?.get()).filter(|&env| env != 0)?;
        LAYOUT.get().map(|layout| Self { address: env - layout.env, layout })
    }

    pub fn env(self) -> Env {
        Env::at(self.address + self.layout.env)
    }

    fn state(self) -> u32 {
        u32::from_ne_bytes(read_array(self.address + self.layout.state))
    }

    pub fn is_in_native(self) -> bool {
        self.state() == IN_NATIVE
    }

    pub fn is_in_java(self) -> bool {
        self.state() == IN_JAVA
    }

    /// It waits inside the JVM: at a safepoint, for a lock, or because it is suspended.
    pub fn is_blocked(self) -> bool {
        self.state() == BLOCKED
    }

    /// The stack pointer and the address at which the thread last left Java, if it has Java frames.
    pub fn exit_from_java(self) -> Option<(usize, usize)> {
        let sp = peek(self.address + self.layout.last_java_sp);
        (sp != 0).then(|| (sp, peek(self.address + self.layout.last_java_pc)))
    }

    pub fn has_exception(self) -> bool {
        self.layout.pending_exception.is_some_and(|offset| peek(self.address + offset) != 0)
    }

    pub fn handle_block(self) -> Option<HandleBlock> {
        let layout = self.layout.handles.as_ref()?;
        Some(HandleBlock { address: peek(self.address + layout.active), layout }).filter(|block| block.address != 0)
    }

    pub fn carries_virtual_thread(self) -> bool {
        self.layout.continuation.is_some_and(|offset| peek(self.address + offset) != 0)
    }

    pub fn has_pending_references(self) -> bool {
        // SAFETY: the function takes this thread's `JNIEnv`, and returns a boolean.
        unsafe { call_address(self.layout.has_pending_references, [self.address + self.layout.env]) as u8 != 0 }
    }

    /// `AsyncGetCallTrace`, which neither locks nor allocates. It fills in a bytecode index and a method for each
    /// frame, and returns their number. `top` matters only while the thread runs Java code.
    pub fn call_trace(self, top: Option<Cursor>, frames: &mut [[usize; 2]]) -> Option<usize> {
        let context = top.unwrap_or(Cursor::new(0, 0, 0)).as_context();
        let mut trace = [self.address + self.layout.env, 0, frames.as_mut_ptr() as usize];
        // SAFETY: the trace is laid out as the function expects, for the calling thread and with this much room.
        unsafe {
            call_address(self.layout.call_trace, [&raw mut trace as usize, frames.len(), &raw const context as usize])
        };
        usize::try_from(trace[1] as i32).ok()
    }

    /// The frame in the JVM's library that called the Java code at this stack pointer.
    pub fn native_caller(self, sp: usize) -> Option<Cursor> {
        let base = peek(self.address + self.layout.stack_base);
        super::frames::native_caller(Live, sp..base, self.layout.call_stub_return, &self.layout.library)
    }
}
