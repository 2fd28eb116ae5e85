//! The variables of running functions.

use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use seamsan_host::Variable;
use seamsan_host::heap::Block;
use seamsan_host::memory::{peek, read_array};

use crate::interpreter::Interpreter;
use crate::layout::{ITEMS, Layout, OBJECT_SIZE, OBJECT_TYPE};
use crate::walker::CODE_TAG;

/// More than a function that a person wrote has.
const MAX_SLOTS: usize = 1024;

/// A frame has a slot for each name of its code, and then those of its stack of values.
struct Slots {
    /// Where they start in a frame.
    first: usize,
    /// Where a code object has its tuples of names, in the order of the slots, and the depth of its stack.
    names: Vec<usize>,
    depth: usize,
    /// Where a frame has its module's dictionary.
    globals: usize,
}

impl Slots {
    fn of(layout: &Layout) -> Self {
        let (names, depth) = match layout.minor {
            // Locals, cells and free variables.
            ..=10 => ([72, 88, 80].into(), layout.first_line - 8),
            _ => ([layout.filename - 16].into(), layout.first_line - 4),
        };
        let (first, globals) = match layout.minor {
            ..=9 => (360, 48),
            10 => (352, 48),
            11 => (72, 8),
            12 | 13 => (72, 24),
            _ => (80, 24),
        };
        Self { first, names, depth, globals }
    }
}

impl Interpreter {
    /// Those of all threads, each with its code object.
    fn running_frames(&self) -> impl Iterator<Item = (usize, usize)> {
        let frames = self.thread_states().flat_map(|state| self.layout.walker().frames(state));
        let frames = frames.map(|frame| (frame, self.layout.walker().code(frame)));
        frames.filter(|&(_, code)| code != 0 && self.field(code, OBJECT_TYPE) == self.code_type)
    }

    fn names(&self, code: usize, slots: &Slots) -> impl Iterator<Item = usize> {
        slots.names.iter().flat_map(move |&at| self.items_of_tuple(peek(code + at)))
    }

    pub fn variables(&self) -> Vec<Range<usize>> {
        let slots = Slots::of(self.layout);
        let named = |(frame, code)| frame + slots.first..frame + slots.first + 8 * self.names(code, &slots).count();
        self.running_frames().map(named).collect()
    }

    /// Of equals it is the outermost, since a caller's variable lasts longer than the parameter that it is passed as.
    pub fn variable_holding(&self, block: &Block) -> Option<Variable> {
        let (object, slots) = (self.address_of_object_in(block)?, Slots::of(self.layout));
        let variables = self.running_frames().filter_map(|(frame, code)| self.variable_in(frame, code, &slots, object));
        variables.max_by_key(|variable| Reverse(variable.rank()))
    }

    fn variable_in(&self, frame: usize, code: usize, slots: &Slots, object: usize) -> Option<Variable> {
        let global = || self.key_of(peek(frame + slots.globals), object).map(|name| Variable::Global { name });
        // Up to 3.10 a frame is an object, and so often a shorter way to a global's value than its module is.
        if self.layout.minor <= 10
            && let Some(variable) = global()
        {
            return Some(variable);
        }
        let names: Vec<_> = self.names(code, slots).collect();
        let depth = (u32::from_ne_bytes(read_array(code + slots.depth)) as usize).min(MAX_SLOTS);
        let slot = (0..names.len() + depth).find(|slot| peek(frame + slots.first + slot * 8) & !CODE_TAG == object)?;
        // The compiler's own names, such as a comprehension's `.0`, start with a dot.
        let name = names.get(slot).map(|&name| self.text(name)).filter(|name| !name.starts_with('.'));
        let function = self.text(peek(code + self.layout.name));
        Some(match name {
            Some(name) => Variable::Local { name, function },
            None => global().unwrap_or(Variable::Unnamed { function }),
        })
    }

    fn items_of_tuple(&self, tuple: usize) -> impl Iterator<Item = usize> {
        let first = if self.layout.minor < 14 { ITEMS } else { ITEMS + 8 };
        (0..self.field(tuple, OBJECT_SIZE).min(MAX_SLOTS)).map(move |index| self.field(tuple, first + index * 8))
    }
}
