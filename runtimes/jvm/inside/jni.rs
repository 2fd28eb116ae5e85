//! The JNI functions that the agent calls. The numbers are their places in the table that the specification fixes.

use alloc::{string::String, vec::Vec};
use core::ffi::CStr;

use seamsan_host::calls::call_address;
use seamsan_host::memory::{self, peek};

/// The calling thread's `JNIEnv`. Only the JVM makes these.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Env(usize);

/// A reference that the JVM gave out, or null.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Object(usize);

#[derive(Clone, Copy)]
pub struct Field(usize);

/// A `JavaVM`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vm(usize);

impl Field {
    pub fn handle(self) -> usize {
        self.0
    }
}

impl Object {
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn handle(self) -> usize {
        self.0
    }
}

/// Calls a function in the table of a `JNIEnv`, `jvmtiEnv` or `JavaVM`.
///
/// # Safety
/// The function in that slot must expect the interface and then these arguments.
pub unsafe fn call_slot<const N: usize>(interface: usize, slot: usize, arguments: [usize; N]) -> usize {
    let mut all = [interface, 0, 0, 0, 0, 0];
    all[1..=N].copy_from_slice(&arguments);
    // SAFETY: as the caller promised. The JVM lets nothing unwind out of these functions.
    unsafe { call_address(peek(peek(interface) + slot * 8), all) }
}

impl Vm {
    /// The address of an interface, such as JVMTI's.
    pub fn interface(self, version: u32) -> Option<usize> {
        let mut interface = 0usize;
        // SAFETY: `GetEnv` stores one pointer.
        let status = unsafe { call_slot(self.0, 6, [&raw mut interface as usize, version as usize]) };
        (status as i32 == 0).then_some(interface)
    }

    pub fn env_of_this_thread(self) -> Option<usize> {
        const JNI_1_2: u32 = 0x1_0002;
        self.interface(JNI_1_2)
    }

    /// Runs `work` with the calling thread, which the JVM does not know, attached to it.
    pub fn attached<T>(self, work: impl FnOnce(Env) -> T) -> Option<T> {
        let mut env = Env(0);
        // SAFETY: `AttachCurrentThreadAsDaemon` stores one pointer, and `DetachCurrentThread` takes nothing.
        unsafe {
            if call_slot(self.0, 7, [&raw mut env as usize, 0]) as i32 != 0 {
                return None;
            }
            let result = work(env);
            call_slot(self.0, 5, []);
            Some(result)
        }
    }
}

impl Env {
    /// The address must be that of the calling thread's.
    pub(super) fn at(address: usize) -> Self {
        Self(address)
    }

    pub fn address(self) -> usize {
        self.0
    }

    /// Every method below passes what the function in its slot expects.
    fn call<const N: usize>(self, slot: usize, arguments: [usize; N]) -> usize {
        // SAFETY: as above, with handles that the JVM made.
        unsafe { call_slot(self.0, slot, arguments) }
    }

    /// # Safety
    /// The function must take a `JNIEnv` and this handle, and return a reference.
    pub unsafe fn call_native(self, function: usize, argument: usize) -> Object {
        // SAFETY: as the caller promised.
        Object(unsafe { call_address(function, [self.0, argument]) })
    }

    /// Runs `work` with room for this many local references, and then drops them.
    pub fn with_locals<T>(self, room: usize, work: impl FnOnce() -> T) -> T {
        let pushed = self.call(19, [room]) as i32 == 0;
        let result = work();
        if pushed {
            self.call(20, [0]);
        }
        result
    }

    /// Makes room for references that JVMTI has handed out, of which `-Xcheck:jni` would warn.
    pub fn expect_locals(self, count: usize) {
        self.call(26, [count]);
    }

    pub fn has_exception(self) -> bool {
        self.call(228, []) as u8 != 0
    }

    /// Runs `work` as if no exception were pending.
    pub fn without_exception(self, work: impl FnOnce()) {
        let pending = self.call(15, []);
        if pending != 0 {
            self.call(17, []);
        }
        work();
        if pending != 0 {
            self.call(13, [pending]);
            self.call(23, [pending]);
        }
    }

    /// Throws a `RuntimeException`, whose cause is the exception that was pending, if one was.
    pub fn throw(self, message: &str) {
        let cause = Object(self.call(15, []));
        self.call(17, []);
        let signature = c"(Ljava/lang/String;Ljava/lang/Throwable;)V";
        let make = |message| self.new_object(c"java/lang/RuntimeException", signature, &[message, cause]);
        let exception = self.new_string(message).and_then(make).unwrap_or(cause);
        if !exception.is_null() {
            self.call(13, [exception.0]);
        }
    }

    /// A failed look-up throws, which the program must not see.
    fn found(self, result: usize) -> Option<usize> {
        if result == 0 {
            self.call(17, []);
        }
        Some(result).filter(|&result| result != 0)
    }

    pub fn class(self, name: &CStr) -> Option<Object> {
        self.found(self.call(6, [name.as_ptr() as usize])).map(Object)
    }

    pub fn field(self, class: &CStr, name: &CStr, signature: &CStr) -> Option<Field> {
        self.member(94, self.class(class)?.0, name, signature).map(Field)
    }

    pub fn field_of(self, object: Object, name: &CStr, signature: &CStr) -> Option<Field> {
        self.member(94, self.call(31, [object.0]), name, signature).map(Field)
    }

    fn member(self, slot: usize, class: usize, name: &CStr, signature: &CStr) -> Option<usize> {
        self.found(self.call(slot, [class, name.as_ptr() as usize, signature.as_ptr() as usize]))
    }

    /// Calls a method whose arguments are all objects. None if it is missing or throws.
    fn invoke(self, slot: usize, object: Object, name: &CStr, signature: &CStr, with: &[Object]) -> Option<usize> {
        let method = self.member(33, self.call(31, [object.0]), name, signature)?;
        let result = self.call(slot, [object.0, method, with.as_ptr() as usize]);
        self.found((!self.has_exception()).into()).map(|_| result)
    }

    /// None for null too.
    pub fn call_object(self, object: Object, name: &CStr, signature: &CStr) -> Option<Object> {
        self.invoke(36, object, name, signature, &[]).map(Object).filter(|result| !result.is_null())
    }

    pub fn call_boolean(self, object: Object, name: &CStr, signature: &CStr, with: &[Object]) -> Option<bool> {
        self.invoke(39, object, name, signature, with).map(|result| result as u8 != 0)
    }

    pub fn call_void(self, object: Object, name: &CStr, signature: &CStr, with: &[Object]) -> Option<()> {
        self.invoke(63, object, name, signature, with).map(drop)
    }

    /// Calls a static method of `System` that takes strings and returns an object.
    fn call_system(self, name: &CStr, signature: &CStr, with: &[&str]) -> Option<Object> {
        let class = self.class(c"java/lang/System")?.0;
        let strings: Vec<_> = with.iter().map(|text| self.new_string(text)).collect::<Option<_>>()?;
        let result = self.call(116, [class, self.member(113, class, name, signature)?, strings.as_ptr() as usize]);
        self.found((!self.has_exception()).into()).map(|_| Object(result))
    }

    pub fn has_property(self, name: &str) -> bool {
        self.call_system(c"getProperty", c"(Ljava/lang/String;)Ljava/lang/String;", &[name])
            .is_some_and(|it| !it.is_null())
    }

    pub fn set_property(self, name: &str, value: &str) -> Option<()> {
        let signature = c"(Ljava/lang/String;Ljava/lang/String;)Ljava/lang/String;";
        self.call_system(c"setProperty", signature, &[name, value]).map(drop)
    }

    pub fn module_of(self, class: Object) -> Object {
        Object(self.call(233, [class.0]))
    }

    pub fn new_object(self, class: &CStr, signature: &CStr, with: &[Object]) -> Option<Object> {
        let class = self.class(class)?.0;
        let constructor = self.member(33, class, c"<init>", signature)?;
        self.found(self.call(30, [class, constructor, with.as_ptr() as usize])).map(Object)
    }

    pub fn empty_array(self, class: &CStr) -> Option<Object> {
        self.found(self.call(172, [0, self.class(class)?.0, 0])).map(Object)
    }

    pub fn new_string(self, text: &str) -> Option<Object> {
        let units: Vec<_> = text.encode_utf16().collect();
        self.found(self.call(163, [units.as_ptr() as usize, units.len()])).map(Object)
    }

    pub fn unicode(self, string: Object) -> String {
        let mut units = alloc::vec![0u16; self.call(164, [string.0]) as u32 as usize];
        self.call(220, [string.0, 0, units.len(), units.as_mut_ptr() as usize]);
        self.has_exception();
        String::from_utf16_lossy(&units)
    }

    pub fn new_global(self, object: Object) -> Object {
        Object(self.call(21, [object.0]))
    }

    pub fn new_local(self, object: Object) -> Object {
        Object(self.call(25, [object.0]))
    }

    pub fn delete_local(self, object: Object) {
        self.call(23, [object.0]);
    }

    pub fn is_same(self, one: Object, other: Object) -> bool {
        self.call(24, [one.0, other.0]) as u8 != 0
    }

    pub fn set_object_field(self, object: Object, field: Field, value: Object) {
        self.call(104, [object.0, field.0, value.0]);
    }

    pub fn object_field(self, object: Object, field: Field) -> Option<Object> {
        Some(Object(self.call(95, [object.0, field.0]))).filter(|value| !value.is_null())
    }

    pub fn class_of(self, object: Object) -> Object {
        Object(self.call(31, [object.0]))
    }

    pub fn superclass(self, class: Object) -> Option<Object> {
        Some(Object(self.call(10, [class.0]))).filter(|class| !class.is_null())
    }

    pub fn long_field(self, object: Object, field: Field) -> usize {
        self.call(101, [object.0, field.0])
    }

    /// A string in modified UTF-8.
    pub fn text(self, string: Object) -> Vec<u8> {
        let mut text = alloc::vec![0u8; self.call(168, [string.0]) as u32 as usize + 1];
        self.call(221, [string.0, 0, self.call(164, [string.0]), text.as_mut_ptr() as usize]);
        self.has_exception();
        memory::string_at(text.as_ptr() as usize)
    }

    pub fn array_length(self, array: Object) -> usize {
        self.call(171, [array.0]) as u32 as usize
    }

    /// A copy of an array of strings, without the last one that has each of these texts.
    pub fn strings_without(self, strings: Object, unwanted: &[&CStr]) -> Object {
        let length = self.array_length(strings);
        self.expect_locals(length + 8);
        let mut kept: Vec<_> = (0..length).map(|index| Object(self.call(173, [strings.0, index]))).collect();
        for text in unwanted {
            if let Some(index) = kept.iter().rposition(|&string| self.text(string) == text.to_bytes()) {
                kept.remove(index);
            }
        }
        let Some(class) = self.class(c"java/lang/String") else { return strings };
        let copy = self.call(172, [kept.len(), class.0, 0]);
        for (index, string) in kept.iter().enumerate().filter(|_| copy != 0) {
            self.call(174, [copy, index, string.0]);
            self.has_exception();
        }
        Object(copy)
    }
}
