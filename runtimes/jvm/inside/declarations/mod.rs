//! Foreign calls through JNA and the Foreign Function API. A class of each is changed to call the agent.

mod jna;
mod linker;

use alloc::{boxed::Box, vec::Vec};
use core::ffi::CStr;

pub use jna::module_ready;

use super::jni::{Env, Object, call_slot};
use super::jvmti::Jvmti;

/// Objects of one declaration that are held at once. More only make `-Xcheck:jni` warn.
const LOCALS: usize = 64;
/// Records within records.
const MAX_DEPTH: usize = 12;

/// What only these adapters ask of JNI.
impl Env {
    /// Every caller passes what the function in its slot expects.
    fn slot<const N: usize>(self, slot: usize, arguments: [usize; N]) -> usize {
        // SAFETY: as above, with handles that the JVM made.
        unsafe { call_slot(self.address(), slot, arguments) }
    }

    /// For a function that returns a reference. None for null, and if it throws, which the program must not see.
    fn reference<const N: usize>(self, slot: usize, arguments: [usize; N]) -> Option<Object> {
        let handle = self.unless_thrown(self.slot(slot, arguments)).filter(|&handle| handle != 0)?;
        // SAFETY: an `Object` is such a handle.
        Some(unsafe { core::mem::transmute::<usize, Object>(handle) })
    }

    fn unless_thrown(self, result: usize) -> Option<usize> {
        let has_thrown = self.has_exception();
        if has_thrown {
            self.slot(17, []);
        }
        (!has_thrown).then_some(result)
    }

    fn method_id(self, class: Object, name: &CStr, signature: &CStr) -> Option<usize> {
        self.unless_thrown(self.slot(33, [class.handle(), name.as_ptr() as usize, signature.as_ptr() as usize]))
    }

    /// The field is looked up in `class`, since a subclass may have one of the same name.
    fn field_id(self, class: Object, name: &CStr, signature: &CStr) -> Option<usize> {
        self.unless_thrown(self.slot(94, [class.handle(), name.as_ptr() as usize, signature.as_ptr() as usize]))
    }

    fn object_in(self, object: Object, class: Object, name: &CStr, signature: &CStr) -> Option<Object> {
        self.reference(95, [object.handle(), self.field_id(class, name, signature)?])
    }

    /// None if it is negative.
    fn int_in(self, object: Object, class: Object, name: &CStr) -> Option<u64> {
        (self.slot(100, [object.handle(), self.field_id(class, name, c"I")?]) as i32).try_into().ok()
    }

    fn call_long(self, object: Object, name: &CStr) -> Option<usize> {
        self.unless_thrown(self.slot(54, [object.handle(), self.method_id(self.class_of(object), name, c"()J")?, 0]))
    }

    fn is_instance(self, object: Object, class: Object) -> bool {
        self.slot(32, [object.handle(), class.handle()]) as u8 != 0
    }

    fn signature_of(self, object: Object) -> Option<Box<[u8]>> {
        Jvmti::get().class_signature(self.class_of(object))
    }

    /// Shows `look` each element of an array, or None for null, and keeps no reference to it.
    fn map_elements<T>(self, array: Object, mut look: impl FnMut(Option<Object>) -> T) -> Vec<T> {
        let look_at = |index| self.with_locals(LOCALS, || look(self.reference(173, [array.handle(), index])));
        (0..self.array_length(array)).map(look_at).collect()
    }

    fn map_collection<T>(self, collection: Object, mut look: impl FnMut(Object) -> Option<T>) -> Option<Vec<T>> {
        let array = self.call_object(collection, c"toArray", c"()[Ljava/lang/Object;")?;
        self.map_elements(array, |element| look(element?)).into_iter().collect()
    }
}
