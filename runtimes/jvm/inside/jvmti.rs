//! The JVMTI functions that the agent calls. A slot is one less than the function's number in the specification.

use alloc::{boxed::Box, vec::Vec};
use core::ffi::{CStr, c_char};

use once_cell::race::OnceBox;

use super::jni::{Field, Object, Vm, call_slot};

const VERSION_9: u32 = 0x3009_0000;
const FIRST_EVENT: usize = 50;
const THREAD_IN_NATIVE: i32 = 0x40_0000;
const THREAD_RUNNABLE: i32 = 4;

#[derive(Clone, Copy)]
pub enum Event {
    VmInit = 50,
    VmDeath = 51,
    ThreadStart = 52,
    ThreadEnd = 53,
    ClassFileLoad = 54,
    ClassLoad = 55,
    ClassPrepare = 56,
    NativeMethodBind = 67,
    CompiledMethodLoad = 68,
}

/// Bits of `jvmtiCapabilities`.
#[derive(Clone, Copy)]
pub enum Capability {
    TagObjects = 0,
    SourceFileName = 11,
    LineNumbers = 12,
    SourceDebugExtension = 13,
    Suspend = 20,
    CompiledMethodLoadEvents = 27,
    NativeMethodBindEvents = 30,
    RetransformClasses = 37,
    EarlyVmStart = 41,
}

/// A `jmethodID`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct MethodId(usize);

impl MethodId {
    pub fn number(self) -> usize {
        self.0
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct RawFrame {
    pub method: MethodId,
    /// A bytecode index, or -1 in a native method.
    pub location: i64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Line {
    pub start: i64,
    pub number: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct StackInfo {
    thread: Object,
    state: i32,
    frames: *const RawFrame,
    count: i32,
}

pub struct ThreadStack {
    pub thread: Object,
    pub is_in_native: bool,
    pub frames: Vec<RawFrame>,
}

#[derive(Clone, Copy)]
pub struct Jvmti {
    interface: usize,
    pub vm: Vm,
}

static AGENT: OnceBox<Jvmti> = OnceBox::new();

fn out<T>(place: &mut T) -> usize {
    core::ptr::from_mut(place) as usize
}

impl Jvmti {
    /// None if the JVM is too old, or has the agent already.
    pub fn connect(vm: Vm) -> Option<Self> {
        let jvmti = Self { interface: vm.interface(VERSION_9)?, vm };
        AGENT.set(Box::new(jvmti)).ok().map(|()| jvmti)
    }

    /// For code that runs only after the agent has started.
    pub fn get() -> Self {
        *AGENT.get().expect("the agent has started")
    }

    /// Every method below passes what the function in its slot expects.
    fn call<const N: usize>(self, slot: usize, arguments: [usize; N]) -> Option<()> {
        // SAFETY: as above, with handles that the JVM made.
        (unsafe { call_slot(self.interface, slot, arguments) } as i32 == 0).then_some(())
    }

    /// Calls a function that stores a count and an array of `T`, and takes the array over.
    fn list<T: Copy>(self, call: impl FnOnce(usize, usize) -> Option<()>) -> Option<Vec<T>> {
        let (mut count, mut start) = (0i32, core::ptr::null::<T>());
        call(out(&mut count), out(&mut start))?;
        // SAFETY: the call succeeded, so the array has this many elements.
        let list = (0..count as usize).map(|index| unsafe { *start.add(index) }).collect();
        self.call(46, [start as usize]);
        Some(list)
    }

    /// The same for a function of a handle that stores a string first, and may be told to store no more.
    fn text(self, slot: usize, handle: usize) -> Option<Box<[u8]>> {
        self.text_from(|start| self.call(slot, [handle, start, 0, 0]))
    }

    fn text_from(self, call: impl FnOnce(usize) -> Option<()>) -> Option<Box<[u8]>> {
        let mut start = core::ptr::null::<c_char>();
        call(out(&mut start))?;
        // SAFETY: the call succeeded, so this is a terminated string.
        let text = unsafe { CStr::from_ptr(start) }.to_bytes().into();
        self.call(46, [start as usize]);
        Some(text)
    }

    fn value<T: Default>(self, slot: usize, handle: usize) -> Option<T> {
        let mut value = T::default();
        self.call(slot, [handle, out(&mut value)]).map(|()| value)
    }

    /// Such as 17.
    pub fn java_version(self) -> u32 {
        let mut version = 0u32;
        self.call(87, [out(&mut version)]);
        version >> 16 & 0xFFF
    }

    pub fn add_capabilities(self, capabilities: &[Capability]) -> Option<()> {
        let mut bits = capabilities.iter().fold(0u128, |bits, &capability| bits | 1 << capability as u32);
        self.call(141, [out(&mut bits)])
    }

    /// # Safety
    /// Each function must have the signature of its event.
    pub unsafe fn set_callbacks(self, callbacks: &[(Event, *const ())]) -> Option<()> {
        let mut table = [0usize; Event::CompiledMethodLoad as usize - FIRST_EVENT + 1];
        callbacks.iter().for_each(|&(event, function)| table[event as usize - FIRST_EVENT] = function as usize);
        self.call(121, [out(&mut table), size_of_val(&table)])
    }

    pub fn set_enabled(self, event: Event, enabled: bool) {
        self.call(1, [enabled.into(), event as usize, 0]);
    }

    /// A copy in memory that the JVM will free.
    pub fn give(self, bytes: &[u8]) -> Option<usize> {
        let mut start = core::ptr::null_mut::<u8>();
        self.call(45, [bytes.len(), out(&mut start)])?;
        // SAFETY: the new block has this length.
        unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Some(start as usize)
    }

    pub fn loaded_classes(self) -> Vec<Object> {
        self.list(|count, start| self.call(77, [count, start])).unwrap_or_default()
    }

    /// Such as `Ljava/lang/String;`.
    pub fn class_signature(self, class: Object) -> Option<Box<[u8]>> {
        self.text(47, class.handle())
    }

    pub fn source_file(self, class: Object) -> Option<Box<[u8]>> {
        self.text(49, class.handle())
    }

    pub fn source_map(self, class: Object) -> Option<Box<[u8]>> {
        self.text(89, class.handle())
    }

    pub fn is_boot_class(self, class: Object) -> bool {
        self.value(56, class.handle()).is_some_and(Object::is_null)
    }

    /// None until the class is prepared.
    pub fn methods(self, class: Object) -> Option<Vec<MethodId>> {
        self.list(|count, start| self.call(51, [class.handle(), count, start]))
    }

    pub fn retransform(self, mut class: Object) -> Option<()> {
        self.call(151, [1, out(&mut class)])
    }

    pub fn method_name(self, method: MethodId) -> Option<Box<[u8]>> {
        self.text(63, method.0)
    }

    /// Such as `(J)V`.
    pub fn method_signature(self, method: MethodId) -> Option<Box<[u8]>> {
        self.text_from(|start| self.call(63, [method.0, 0, start, 0]))
    }

    pub fn declaring_class(self, method: MethodId) -> Option<Object> {
        self.value(64, method.0)
    }

    pub fn lines(self, method: MethodId) -> Vec<Line> {
        self.list(|count, start| self.call(69, [method.0, count, start])).unwrap_or_default()
    }

    /// A null thread is the calling one, here and below.
    pub fn stack(self, thread: Object, depth: usize) -> Vec<RawFrame> {
        let (mut frames, mut count) = (alloc::vec![RawFrame::default(); depth], 0i32);
        self.call(103, [thread.handle(), 0, depth, frames.as_mut_ptr() as usize, out(&mut count)]);
        frames.truncate(count as usize);
        frames
    }

    pub fn all_stacks(self, depth: usize) -> Vec<ThreadStack> {
        let (mut start, mut count) = (core::ptr::null::<StackInfo>(), 0i32);
        if self.call(99, [depth, out(&mut start), out(&mut count)]).is_none() {
            return Vec::new();
        }
        // SAFETY: the call succeeded, so there are this many records, each with its count of frames.
        let stacks = (0..count as usize).map(|index| unsafe {
            let StackInfo { thread, state, frames, count } = *start.add(index);
            let frames = (0..count as usize).map(|index| *frames.add(index)).collect();
            ThreadStack { thread, is_in_native: state & THREAD_IN_NATIVE != 0, frames }
        });
        let stacks = stacks.collect();
        self.call(46, [start as usize]);
        stacks
    }

    pub fn current_thread(self) -> Option<Object> {
        let mut thread = Object::default();
        self.call(17, [out(&mut thread)]).map(|()| thread)
    }

    pub fn all_threads(self) -> Vec<Object> {
        self.list(|count, start| self.call(3, [count, start])).unwrap_or_default()
    }

    /// None if the thread has ended or is suspended already.
    pub fn suspend(self, thread: Object) -> Option<()> {
        self.call(4, [thread.handle()])
    }

    pub fn resume(self, thread: Object) {
        self.call(5, [thread.handle()]);
    }

    /// As `--add-opens` does.
    pub fn open_package(self, module: Object, package: &core::ffi::CStr, to: Object) -> Option<()> {
        self.call(95, [module.handle(), package.as_ptr() as usize, to.handle()])
    }

    pub fn is_runnable(self, thread: Object) -> bool {
        self.value(16, thread.handle()).is_some_and(|state: i32| state & THREAD_RUNNABLE != 0)
    }

    /// Notes the kernel's number for the calling thread.
    pub fn set_tid(self, tid: u32) {
        self.call(102, [0, tid as usize]);
    }

    pub fn tid(self, thread: Object) -> Option<u32> {
        self.value(101, thread.handle()).map(|tid: usize| tid as u32).filter(|&tid| tid != 0)
    }

    pub fn collect_garbage(self) -> Option<()> {
        self.call(107, [])
    }

    /// Visits the primitive fields and arrays of every reachable object.
    ///
    /// # Safety
    /// The two functions must have the signatures of those callbacks, and expect `state` last.
    pub unsafe fn follow_references<T>(self, on_field: *const (), on_array: *const (), state: &mut T) -> Option<()> {
        let mut callbacks = [0usize; 16];
        (callbacks[2], callbacks[3]) = (on_field as usize, on_array as usize);
        self.call(114, [0, 0, 0, out(&mut callbacks), out(state)])
    }

    /// The objects that have a tag, which they lose.
    pub fn take_tagged(self, mut tag: i64) -> Vec<Object> {
        let objects = self.list(|count, objects| self.call(113, [1, out(&mut tag), count, objects, 0]));
        objects.iter().flatten().for_each(|object: &Object| _ = self.call(106, [object.handle(), 0]));
        objects.unwrap_or_default()
    }

    /// The fields of type `long` that a class declares for its objects, with their names.
    pub fn long_fields(self, class: Object) -> Vec<(Field, Box<[u8]>)> {
        const STATIC: i32 = 8;
        let named = |field: Field| {
            let (mut modifiers, mut texts) = (0i32, [core::ptr::null::<c_char>(); 2]);
            self.call(61, [class.handle(), field.handle(), out(&mut modifiers)])?;
            let [name, signature] = texts.each_mut().map(out);
            self.call(59, [class.handle(), field.handle(), name, signature, 0])?;
            // SAFETY: the call succeeded, so both are terminated strings.
            let [name, signature]: [Box<[u8]>; 2] = texts.map(|text| unsafe { CStr::from_ptr(text) }.to_bytes().into());
            for text in texts {
                _ = self.call(46, [text as usize]);
            }
            (modifiers & STATIC == 0 && *signature == *b"J").then_some((field, name))
        };
        let fields = self.list(|count, fields| self.call(52, [class.handle(), count, fields]));
        fields.into_iter().flatten().filter_map(named).collect()
    }

    /// A copy of the JNI function table, which is never freed.
    pub fn jni_table(self) -> Option<*mut usize> {
        let mut table = core::ptr::null_mut();
        self.call(120, [out(&mut table)]).map(|()| table)
    }

    /// # Safety
    /// The table must come from [`Self::jni_table`], and any changed function must stand in for the one it replaces.
    pub unsafe fn set_jni_table(self, table: *mut usize) -> Option<()> {
        self.call(119, [table as usize])
    }
}
