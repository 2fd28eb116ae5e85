//! Python's objects, for code whose thread is attached to the interpreter. A step that fails gives None, and leaves no
//! exception behind.

use alloc::{string::String, vec::Vec};
use core::ffi::CStr;
use core::marker::PhantomData;

use seamsan_host::memory::{peek, string_at};

use crate::interpreter::Interpreter;
use crate::layout::{ITEMS, OBJECT_SIZE, OBJECT_TYPE, TYPE_FLAGS, TYPE_NAME};

const TYPE_BASE: usize = 256;
const FLAG_IS_INT: usize = 1 << 24;
const FLAG_IS_TYPE: usize = 1 << 31;

/// An object that something else keeps alive. Its fields are read without a call.
#[derive(Clone, Copy)]
pub struct Borrowed<'a> {
    pub interpreter: &'a Interpreter,
    pub address: usize,
    /// It must stay on its thread.
    thread: PhantomData<*const ()>,
}

/// A new reference.
pub struct Object<'a>(Borrowed<'a>);

impl<'a> core::ops::Deref for Object<'a> {
    type Target = Borrowed<'a>;

    fn deref(&self) -> &Borrowed<'a> {
        &self.0
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        self.ask("Py_DecRef", [self.address]);
    }
}

impl<'a> Borrowed<'a> {
    /// # Safety
    /// The address must be that of an object, and the thread must be attached for as long as the result is used.
    #[inline(always)]
    pub unsafe fn new(interpreter: &'a Interpreter, address: usize) -> Self {
        Self { interpreter, address, thread: PhantomData }
    }

    /// A word, by its offset behind a head of the usual length.
    #[inline(always)]
    pub fn word(self, offset: usize) -> usize {
        peek(self.address + self.interpreter.layout.longer_head + offset)
    }

    /// # Safety
    /// The word must be null, or an object that this one holds.
    #[inline(always)]
    pub unsafe fn part(self, offset: usize) -> Option<Self> {
        Some(Self { address: self.word(offset), ..self }).filter(|part| part.address != 0)
    }

    #[inline(always)]
    pub fn kind(self) -> Self {
        Self { address: self.word(OBJECT_TYPE), ..self }
    }

    #[inline(always)]
    pub fn is_int(self) -> bool {
        self.kind().word(TYPE_FLAGS) & FLAG_IS_INT != 0
    }

    /// A type and its bases, up to `object`. Nothing for what is no type.
    #[inline(always)]
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        let first = Some(self).filter(|it| it.kind().word(TYPE_FLAGS) & FLAG_IS_TYPE != 0);
        // SAFETY: each is a type.
        core::iter::successors(first, |kind| unsafe { kind.part(TYPE_BASE) })
    }

    /// The base of this object's type that comes straight from `object`.
    #[inline(always)]
    pub fn family(self) -> usize {
        let mut kind = self.kind();
        // SAFETY: each is a type.
        while let Some(base) = unsafe { kind.part(TYPE_BASE) }.filter(|base| base.word(TYPE_BASE) != 0) {
            kind = base;
        }
        kind.address
    }

    /// That of a type, with its module's if it is written in C.
    pub fn name(self) -> Vec<u8> {
        self.lineage().next().map_or_else(Vec::new, |kind| string_at(kind.word(TYPE_NAME)))
    }

    /// # Safety
    /// It must be a tuple.
    #[inline(always)]
    pub unsafe fn members(self) -> impl Iterator<Item = Self> + Clone {
        let first = ITEMS + if self.interpreter.layout.minor >= 14 { 8 } else { 0 };
        (0..self.word(OBJECT_SIZE)).map(move |index| Self { address: self.word(first + index * 8), ..self })
    }

    /// Every caller passes what the function takes.
    fn ask<const N: usize>(self, function: &str, arguments: [usize; N]) -> usize {
        // SAFETY: as above, and the thread is attached.
        unsafe { self.interpreter.call(function, arguments) }.unwrap_or(0)
    }

    fn new_object<const N: usize>(self, function: &str, arguments: [usize; N]) -> Option<Object<'a>> {
        let address = self.ask(function, arguments);
        self.checked(address != 0).then(|| Object(Self { address, ..self }))
    }

    fn checked(self, is_done: bool) -> bool {
        if !is_done {
            self.ask("PyErr_Clear", []);
        }
        is_done
    }

    pub fn attribute(self, name: &CStr) -> Option<Object<'a>> {
        self.new_object("PyObject_GetAttrString", [self.address, name.as_ptr() as usize])
    }

    pub fn entry(self, key: &CStr) -> Option<Object<'a>> {
        self.new_object("PyMapping_GetItemString", [self.address, key.as_ptr() as usize])
    }

    pub fn entry_for(self, key: Self) -> Option<Object<'a>> {
        self.new_object("PyObject_GetItem", [self.address, key.address])
    }

    /// Those of a sequence.
    pub fn items(self) -> Option<Vec<Object<'a>>> {
        (0..self.length()?).map(|index| self.new_object("PySequence_GetItem", [self.address, index])).collect()
    }

    pub fn length(self) -> Option<usize> {
        Some(self.ask("PyObject_Size", [self.address])).filter(|&length| self.checked(length as isize >= 0))
    }

    /// The lowest 64 bits of an `int`.
    pub fn number(self) -> Option<u64> {
        self.is_int().then(|| self.ask("PyLong_AsUnsignedLongLongMask", [self.address]) as u64)
    }

    pub fn text(self) -> Option<String> {
        let text = Some(self.ask("PyUnicode_AsUTF8", [self.address])).filter(|&text| self.checked(text != 0))?;
        Some(String::from_utf8_lossy(&string_at(text)).into_owned())
    }

    /// Calls `sizeof` of a module that has been imported.
    pub fn size_by(self, module: &CStr) -> Option<u64> {
        let modules = Self { address: self.ask("PyImport_GetModuleDict", []), ..self };
        let function = modules.entry(module)?.attribute(c"sizeof")?;
        let arguments = self.new_object("PyTuple_New", [1])?;
        self.ask("Py_IncRef", [self.address]);
        self.ask("PyTuple_SetItem", [arguments.address, 0, self.address]);
        self.new_object("PyObject_CallObject", [function.address, arguments.address])?.number()
    }
}
