//! Reads JavaScript's values through Node-API. A step that fails gives None.

use alloc::{string::String, vec::Vec};
use core::ffi::CStr;
use core::marker::PhantomData;

use seamsan_host::calls::call_address;

/// What `napi_typeof` says.
const UNDEFINED: usize = 0;
const OBJECT: usize = 6;
const FUNCTION: usize = 7;

#[derive(Clone, Copy)]
pub struct Value {
    env: usize,
    handle: usize,
    /// It must stay on its thread.
    thread: PhantomData<*const ()>,
}

/// It keeps a value for as long as its environment lives.
pub struct Reference(usize);

impl Value {
    /// # Safety
    /// The handle must be null or of this environment, and its scope must be open while the result is used.
    pub unsafe fn new(env: usize, handle: usize) -> Option<Self> {
        (handle != 0).then_some(Self { env, handle, thread: PhantomData })
    }

    /// Calls a function that takes the environment, these arguments, and a place for its result.
    fn ask<const N: usize>(self, function: &str, arguments: [usize; N]) -> Option<usize> {
        let (function, mut result) = (super::v8::get()?.module.export(function)?, 0usize);
        let mut all = [self.env, 0, 0, 0, 0, 0];
        all[1..=N].copy_from_slice(&arguments);
        all[N + 1] = &raw mut result as usize;
        // SAFETY: each caller passes what its function takes, and no result is longer than a word.
        (unsafe { call_address(function, all) } as u32 == 0).then_some(result)
    }

    fn value<const N: usize>(self, function: &str, arguments: [usize; N]) -> Option<Self> {
        let value = Self { handle: self.ask(function, arguments)?, ..self };
        (value.ask("napi_typeof", [value.handle])? != UNDEFINED).then_some(value)
    }

    pub fn property(self, name: &CStr) -> Option<Self> {
        // Node would throw for some of the others.
        if !matches!(self.ask("napi_typeof", [self.handle])?, OBJECT | FUNCTION) {
            return None;
        }
        self.value("napi_get_named_property", [self.handle, name.as_ptr() as usize])
    }

    /// Those of an array.
    pub fn items(self) -> Option<Vec<Self>> {
        let length = self.ask("napi_get_array_length", [self.handle])?;
        (0..length).map(|index| self.value("napi_get_element", [self.handle, index])).collect()
    }

    /// Those of an object's properties.
    pub fn values(self) -> Option<Vec<Self>> {
        let names = self.value("napi_get_property_names", [self.handle])?.items()?;
        names.into_iter().map(|name| self.value("napi_get_property", [self.handle, name.handle])).collect()
    }

    pub fn number(self) -> Option<u64> {
        self.ask("napi_get_value_int64", [self.handle]).map(|number| number as u64)
    }

    /// A longer one is cut.
    pub fn text(self) -> Option<String> {
        let mut bytes = [0u8; 256];
        let length = self.ask("napi_get_value_string_utf8", [self.handle, bytes.as_mut_ptr() as usize, bytes.len()])?;
        Some(String::from_utf8_lossy(bytes.get(..length)?).into_owned())
    }

    /// The program does not see what the function throws.
    pub fn call(self, argument: Self) -> Option<Self> {
        let arguments = [argument.handle];
        let result = self.value("napi_call_function", [self.handle, self.handle, 1, arguments.as_ptr() as usize]);
        self.ask("napi_get_and_clear_last_exception", []);
        result
    }

    pub fn keep(self) -> Option<Reference> {
        self.ask("napi_create_reference", [self.handle, 1]).map(Reference)
    }

    /// The reference must be of this value's environment.
    pub fn resolve(self, reference: &Reference) -> Option<Self> {
        self.value("napi_get_reference_value", [reference.0])
    }
}
