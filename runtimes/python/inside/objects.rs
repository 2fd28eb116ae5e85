//! Finds the Python object in a block, to name it and to judge it in a leak scan.

use alloc::string::String;
use core::ops::Range;

use seamsan_host::heap::{self, Block, Family, MALLOC, Role};
use seamsan_host::memory::{self, ADDRESS_LIMIT, peek, read_array};
use seamsan_host::modules::{self, Module};
use seamsan_host::stacks::{self, Authors};

use super::interpreter::Interpreter;
use super::layout::{
    DEBUG_HEADER, FLAG_HAS_GC, FLAGS_MANAGED, GC_LINKS, INT_DIGITS, MANAGED_POINTERS, OBJECT_TYPE, TYPE_FLAGS,
    TYPE_NAME,
};

#[derive(Clone, Copy)]
pub struct Object {
    address: usize,
    kind: usize,
}

impl Interpreter {
    pub fn field(&self, object: usize, offset: usize) -> usize {
        peek(object + self.layout.longer_head + offset)
    }

    pub fn description_of(&self, object: Object) -> String {
        let name = memory::string_at(self.field(object.kind, TYPE_NAME));
        let article = if name.first().is_some_and(|first| b"aeioAEIO".contains(first)) { "an" } else { "a" };
        [article, " `", &String::from_utf8_lossy(&name), "` object"].concat()
    }

    /// Before an object may stand the debug hooks' header, pointers to its attributes, and the collector's links.
    pub fn object_in(&self, block: &Block) -> Option<Object> {
        // With PYTHONMALLOC=malloc, objects are plain blocks.
        let family = Family::by_number(block.family);
        if family.role != Role::Object && block.family != MALLOC.number() {
            return None;
        }
        // A stale word in front of the object may lead to a type too, but seldom to one whose objects lie just there.
        let start = after_debug_headers(block);
        let is_in_place = |object: &Object| object.address - start == self.header_length(object.kind);
        let places = (start..block.end().saturating_sub(15 + self.layout.longer_head)).step_by(16).take(3);
        let objects = places.map(|address| Object { address, kind: self.field(address, OBJECT_TYPE) });
        objects.filter(|object| self.is_type(object.kind)).find(is_in_place)
    }

    pub fn address_of_object_in(&self, block: &Block) -> Option<usize> {
        self.object_in(block).map(|object| object.address)
    }

    pub fn is_object_at(&self, address: usize) -> bool {
        heap::live_block_at(address).and_then(|block| self.address_of_object_in(&block)) == Some(address)
    }

    /// What the interpreter puts in front of an object of this type.
    fn header_length(&self, kind: usize) -> usize {
        let flags = self.field(kind, TYPE_FLAGS);
        let has_attributes = self.layout.minor >= 11 && flags & FLAGS_MANAGED != 0;
        GC_LINKS * usize::from(flags & FLAG_HAS_GC != 0) + MANAGED_POINTERS * usize::from(has_attributes)
    }

    /// Any word may be passed, and a read that faults is slow; so only addresses that can hold a type are followed.
    pub fn is_type(&self, address: usize) -> bool {
        const FLAG_IS_METATYPE: usize = 1 << 31;
        let type_of = |address: usize| self.may_hold_type(address).then(|| self.field(address, OBJECT_TYPE));
        type_of(address).is_some_and(|meta| {
            meta == self.type_type
                || type_of(meta) == Some(self.type_type) && self.field(meta, TYPE_FLAGS) & FLAG_IS_METATYPE != 0
        })
    }

    #[inline]
    fn may_hold_type(&self, address: usize) -> bool {
        let is_in_data_of = |module: &Module| {
            let is_data = |protection: i32| protection & libc::PROT_WRITE != 0;
            module.segment_at(address).is_some_and(|(range, flags)| is_data(*flags) && address + TYPE_FLAGS < range.end)
        };
        match address {
            _ if !address.is_multiple_of(8) || !(1 << 16..ADDRESS_LIMIT).contains(&address) => false,
            _ if self.data.contains(&address) => true,
            _ if heap::is_ours(address) => heap::is_range_fine(address, TYPE_FLAGS),
            _ => is_copy(address) || modules::known_at(address).is_some_and(is_in_data_of),
        }
    }

    /// The low bits of an `int` that is large enough for a heap address. ctypes hands out addresses as such.
    pub fn address_held_by(&self, block: &Block) -> Option<usize> {
        const DIGIT_BITS: u32 = 30;
        /// Arithmetic leaves room for digits that it turns out not to need, and the debug hooks add a trailer.
        const SIZES: Range<usize> = INT_DIGITS + 8..INT_DIGITS + 80;
        let is_int = |&object: &usize| {
            SIZES.contains(&block.end().wrapping_sub(object)) && peek(object + OBJECT_TYPE) == self.int_type
        };
        let object = Some(after_debug_headers(block) + self.layout.longer_head).filter(is_int)?;
        let digit = |index: usize| u32::from_ne_bytes(read_array(object + INT_DIGITS + index * 4)) as usize;
        Some(digit(1) << DIGIT_BITS | digit(0))
    }

    /// Whether the interpreter took a block from `malloc` for its own books. Some it loses, as tracemalloc does, and no
    /// program can help that.
    pub fn is_own_record(&self, block: &Block) -> bool {
        let innermost = || stacks::callers_of(block).last();
        let has_no_caller = |Authors { own_native, library, .. }| !own_native && !library;
        block.family == MALLOC.number()
            && innermost().is_some_and(|pc| self.module.range.contains(&pc))
            && has_no_caller(stacks::authors_of(block))
    }

    /// In a dictionary's table, a value follows its key.
    pub fn key_before(&self, block: &Block, value: usize) -> Option<String> {
        const FLAG_IS_STRING: usize = 1 << 28;
        /// A table starts with its count of references and its sizes, where a list's items start with a pointer.
        const HEADER: usize = 32;
        let is_table = Family::by_number(block.family).role == Role::Object
            && self.object_in(block).is_none()
            && value >= block.start + HEADER
            && peek(block.start) < 1 << 16;
        let key = Some(peek(value - 8))
            .filter(|&key| is_table && (heap::is_ours(key) || self.module.range.contains(&key)))?;
        let kind = Some(self.field(key, OBJECT_TYPE)).filter(|&kind| self.is_type(kind))?;
        let text =
            (self.field(kind, TYPE_FLAGS) & FLAG_IS_STRING != 0).then(|| super::code::string(self.layout, key))?;
        Some(String::from_utf8_lossy(&text).into_owned())
    }

    /// Immortal objects are never freed, and the frames of daemon threads are abandoned when the interpreter ends.
    pub fn abandons(&self, object: Object) -> bool {
        const IMMORTAL: u32 = 1 << 30;
        peek(object.address) as u32 >= IMMORTAL || object.kind == self.frame_type
    }
}

/// Each ends in seven bytes that no program may touch. There are two where pymalloc has passed a request on.
fn after_debug_headers(block: &Block) -> usize {
    let is_header =
        |&start: &usize| start + DEBUG_HEADER < block.end() && peek(start + 8) >> 8 == 0x00FD_FDFD_FDFD_FDFD;
    block.start + (block.start..).step_by(DEBUG_HEADER).take(2).take_while(is_header).count() * DEBUG_HEADER
}

/// The private types that `free_lists` gives to dying objects.
fn is_copy(address: usize) -> bool {
    heap::is_scratch(address)
}

impl Object {
    /// The links by which the collector lists every container, lost or not.
    pub fn collector_links(self, block: &Block) -> Option<Range<usize>> {
        let has_links = self.address >= block.start + GC_LINKS && peek(self.kind + TYPE_FLAGS) & FLAG_HAS_GC != 0;
        has_links.then(|| self.address - GC_LINKS..self.address)
    }
}
