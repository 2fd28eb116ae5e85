//! `ICorProfilerInfo`, through which a profiler asks the runtime.

use alloc::{string::String, vec, vec::Vec};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

use seamsan_host::calls::call_address;
use seamsan_host::memory::peek;

/// An interface's identity, as it is written.
pub const fn guid(written: u128) -> [u8; 16] {
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = written.to_be_bytes();
    [d, c, b, a, f, e, h, g, i, j, k, l, m, n, o, p]
}

/// `ICorProfilerInfo11`, and the `ICorProfilerInfo15` of .NET 9.
const VERSION_11: [u8; 16] = guid(0x06398876_8987_4154_B621_40A00D6E4D04);
const VERSION_15: [u8; 16] = guid(0xB446462D_BD22_41DD_872D_DC714C49EB56);

/// The methods, by their places in its table.
#[derive(Clone, Copy)]
enum Method {
    QueryInterface = 0,
    GetFunctionInfo = 15,
    GetModuleInfo = 20,
    ForceGc = 28,
    GetGenerationBounds = 54,
    GetObjectSize2 = 80,
    SetEventMask2 = 82,
    GetNativeCodeStartAddresses = 90,
    GetIlToNativeMapping3 = 91,
    GetCodeInfo4 = 92,
    SuspendRuntime = 97,
    ResumeRuntime = 98,
    SetEnvironmentVariable = 100,
    EnumerateGcHeapObjects = 114,
}

/// A stretch of machine code, and the offset of the IL that it was made from.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Stretch {
    pub il_offset: u32,
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Copy)]
pub struct Info(usize);

static INFO: AtomicUsize = AtomicUsize::new(0);

/// None unless the runtime has taken the profiler.
pub fn get() -> Option<Info> {
    Some(INFO.load(Acquire)).filter(|&info| info != 0).map(Info)
}

/// # Safety
/// The object must be the one that the runtime gives its profiler.
pub unsafe fn start(object: usize, events: usize, further_events: usize) -> Option<()> {
    let info = Info(object).as_version(&VERSION_11)?;
    info.call(Method::SetEventMask2, [events, further_events])?;
    INFO.store(info.0, Release);
    Some(())
}

fn out<T>(place: &mut T) -> usize {
    core::ptr::from_mut(place) as usize
}

impl Info {
    /// Only this file calls it, with the arguments that `corprof.idl` lists. None if the call has failed.
    fn call<const N: usize>(self, method: Method, arguments: [usize; N]) -> Option<()> {
        let mut all = [self.0; 6];
        all[1..=N].copy_from_slice(&arguments);
        // SAFETY: the object lives as long as the runtime, and its version has this method.
        (unsafe { call_address(peek(peek(self.0) + method as usize * size_of::<usize>()), all) } as i32 >= 0)
            .then_some(())
    }

    fn as_version(self, version: &[u8; 16]) -> Option<Self> {
        let mut object = 0usize;
        self.call(Method::QueryInterface, [version.as_ptr() as usize, out(&mut object)]).map(|()| Self(object))
    }

    /// For a method that takes a capacity, a place for the count and an array.
    fn list<T: Clone + Default>(call: impl Fn(usize, usize, usize) -> Option<()>) -> Vec<T> {
        const USUAL: usize = 8;
        let (mut items, mut count) = (vec![T::default(); USUAL], 0u32);
        let mut status = call(USUAL, out(&mut count), items.as_mut_ptr() as usize);
        // Some count only what has fitted.
        while count as usize >= items.len() {
            items.resize(4 * count as usize, T::default());
            status = call(items.len(), out(&mut count), items.as_mut_ptr() as usize).or_else(|| (count = 0, None).1);
        }
        items.truncate(status.map_or(0, |()| count as usize));
        items
    }

    /// A function's module, and its token there.
    pub fn function(self, function: usize) -> Option<(usize, u32)> {
        let (mut module, mut token) = (0usize, 0u32);
        self.call(Method::GetFunctionInfo, [function, 0, out(&mut module), out(&mut token)]).map(|()| (module, token))
    }

    pub fn path(self, module: usize) -> Option<String> {
        const PATH_MAX: usize = 4096;
        type GetModuleInfo = unsafe extern "C" fn(usize, usize, usize, u32, &mut u32, *mut u16, usize) -> i32;
        let (mut path, mut length) = (vec![0; PATH_MAX], 0);
        let method = peek(peek(self.0) + Method::GetModuleInfo as usize * size_of::<usize>());
        // SAFETY: as in `call`, which has no room for so many arguments.
        let status = unsafe {
            let method = core::mem::transmute::<usize, GetModuleInfo>(method);
            method(self.0, module, 0, PATH_MAX as u32, &mut length, path.as_mut_ptr(), 0)
        };
        String::from_utf16(path.get(..(length as usize).checked_sub(1)?).filter(|_| status >= 0)?).ok()
    }

    /// Where each compilation of a function starts.
    pub fn code_starts(self, function: usize) -> Vec<usize> {
        Self::list(|room, count, items| {
            self.call(Method::GetNativeCodeStartAddresses, [function, 0, room, count, items])
        })
    }

    /// The part of that code which is not set aside as cold.
    pub fn code(self, start: usize) -> Option<Range<usize>> {
        let parts = Self::list(|room, count, items| self.call(Method::GetCodeInfo4, [start, room, count, items]));
        parts.first().map(|&[start, length]: &[usize; 2]| start..start + length)
    }

    pub fn stretches(self, start: usize) -> Vec<Stretch> {
        Self::list(|room, count, items| self.call(Method::GetIlToNativeMapping3, [start, room, count, items]))
    }

    /// Changes the runtime's copy of the environment.
    pub fn set_variable(self, name: &str, value: Option<&str>) {
        let wide = |text: &str| text.encode_utf16().chain([0]).collect::<Vec<_>>();
        let (name, value) = (wide(name), value.map(wide));
        let value = value.as_ref().map_or(0, |value| value.as_ptr() as usize);
        self.call(Method::SetEnvironmentVariable, [name.as_ptr() as usize, value]);
    }

    /// The calling thread must never have run managed code.
    pub fn collect(self) -> Option<()> {
        self.call(Method::ForceGc, [])
    }

    /// The parts of the collected heap, as of the last collection.
    pub fn generations(self) -> Vec<Range<usize>> {
        let parts = Self::list(|room, count, items| self.call(Method::GetGenerationBounds, [room, count, items]));
        parts.into_iter().map(|[_generation, start, _used, reserved]: [usize; 4]| start..start + reserved).collect()
    }

    /// Runs `work` while no managed code does.
    pub fn suspended<T>(self, work: impl FnOnce() -> Option<T>) -> Option<T> {
        self.call(Method::SuspendRuntime, [])?;
        let result = work();
        self.call(Method::ResumeRuntime, []);
        result
    }

    pub fn can_list_objects(self) -> bool {
        self.as_version(&VERSION_15).is_some()
    }

    /// The runtime must be suspended. None if an object was left out.
    pub fn for_each_object(self, mut visit: impl FnMut(Range<usize>)) -> Option<()> {
        extern "C" fn found(object: usize, visit: &mut &mut dyn FnMut(usize)) -> i32 {
            visit(object);
            1
        }
        let mut is_whole = true;
        let mut measure: &mut dyn FnMut(usize) = &mut |object| {
            let mut size = 0usize;
            is_whole &= self.call(Method::GetObjectSize2, [object, out(&mut size)]).is_some();
            visit(object..object + size);
        };
        let arguments = [found as *const () as usize, out(&mut measure)];
        self.as_version(&VERSION_15)?.call(Method::EnumerateGcHeapObjects, arguments)?;
        is_whole.then_some(())
    }
}
