//! Where each version of CPython keeps what the frame walker reads. The tests check these against real interpreters.

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Instruction {
    /// A 32-bit count of bytes, or of two-byte units.
    Bytes {
        at: usize,
    },
    Units {
        at: usize,
    },
    /// A pointer into the code object, whose instructions start at `first`.
    Pointer {
        at: usize,
        first: usize,
    },
}

/// How to tell where one call of the interpreter's loop ends.
#[derive(Clone, Copy)]
pub enum Entry {
    /// Every frame has a call of its own.
    EachFrame,
    /// This byte marks the call's first frame. A chain of `_PyCFrame`s on the C stack says where the calls are.
    Flag { at: usize, previous_c_frame: usize },
    /// A frame whose byte here is 3 or more is no Python frame, and lies on the C stack of the call.
    Shim { at: usize },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineTable {
    Lnotab,
    Ranges,
    Locations,
}

pub struct Layout {
    pub minor: u32,
    /// The offsets to follow from a thread's state to its innermost frame.
    pub innermost: (usize, Option<usize>),
    /// Where a thread's state has its id, in versions that do not keep the running state for each thread.
    pub thread_id: Option<usize>,
    pub previous: usize,
    pub code: usize,
    pub instruction: Instruction,
    pub entry: Entry,
    pub filename: usize,
    /// The qualified name, where the version has one.
    pub name: usize,
    pub first_line: usize,
    pub line_table: (usize, LineTable),
    /// Where the characters of an ASCII string start, and those of any other.
    pub characters: [usize; 2],
    pub arena_size: usize,
    /// How much longer the head of each object is than usual. It is 16 bytes in a free-threaded build.
    pub longer_head: usize,
    /// The place of a string's kind and flags, and by how many bits they are shifted against the usual.
    pub string_state: (usize, u32),
    /// Where each thread runs a copy of the instructions: a frame's number of its copy, and a code object's list.
    pub copies: Option<(usize, usize)>,
}

const V3_8: Layout = Layout {
    minor: 8,
    innermost: (24, None),
    thread_id: Some(176),
    previous: 24,
    code: 32,
    instruction: Instruction::Bytes { at: 104 },
    entry: Entry::EachFrame,
    filename: 104,
    name: 112,
    first_line: 40,
    line_table: (120, LineTable::Lnotab),
    characters: [48, 72],
    arena_size: 256 << 10,
    longer_head: 0,
    string_state: (32, 0),
    copies: None,
};

const V3_11: Layout = Layout {
    minor: 11,
    innermost: (56, Some(8)),
    thread_id: Some(152),
    previous: 48,
    instruction: Instruction::Pointer { at: 56, first: 184 },
    entry: Entry::Flag { at: 68, previous_c_frame: 16 },
    filename: 112,
    name: 128,
    first_line: 72,
    line_table: (136, LineTable::Locations),
    arena_size: 1 << 20,
    ..V3_8
};

const V3_12: Layout = Layout {
    minor: 12,
    innermost: (56, Some(0)),
    thread_id: None,
    previous: 8,
    code: 0,
    instruction: Instruction::Pointer { at: 56, first: 192 },
    entry: Entry::Shim { at: 70 },
    first_line: 68,
    characters: [40, 56],
    ..V3_11
};

const V3_13: Layout =
    Layout { minor: 13, innermost: (72, None), instruction: Instruction::Pointer { at: 56, first: 200 }, ..V3_12 };

pub const LAYOUTS: [Layout; 7] = [
    V3_8,
    Layout { minor: 9, ..V3_8 },
    Layout {
        minor: 10,
        instruction: Instruction::Units { at: 96 },
        line_table: (120, LineTable::Ranges),
        arena_size: 1 << 20,
        ..V3_8
    },
    V3_11,
    V3_12,
    V3_13,
    Layout {
        minor: 14,
        instruction: Instruction::Pointer { at: 56, first: 208 },
        entry: Entry::Shim { at: 74 },
        ..V3_13
    },
];

const FREE_THREADED_3_13: Layout = Layout {
    instruction: Instruction::Pointer { at: 56, first: 216 },
    filename: 128,
    name: 144,
    first_line: 84,
    line_table: (152, LineTable::Locations),
    characters: [56, 72],
    longer_head: 16,
    string_state: (48, 0),
    ..V3_13
};

pub const FREE_THREADED: [Layout; 2] = [
    FREE_THREADED_3_13,
    Layout {
        minor: 14,
        instruction: Instruction::Pointer { at: 56, first: 232 },
        entry: Entry::Shim { at: 78 },
        string_state: (49, 2),
        copies: Some((72, 224)),
        ..FREE_THREADED_3_13
    },
];

/// Evaluates `$body` with `$constant` as the place in [`LAYOUTS`] of a layout with the same frames. Code that every
/// allocation runs is so compiled once for each version, with its offsets as constants.
macro_rules! for_version {
    ($minor:expr, |$constant:ident| $body:expr) => {
        for_version!(@ $minor, $constant, $body, 8 | 9 => 0, 10 => 2, 11 => 3, 12 => 4, 13 => 5, _ => 6)
    };
    (@ $minor:expr, $constant:ident, $body:expr, $($minors:pat => $place:literal),*) => {
        match $minor {
            $($minors => {
                const $constant: usize = $place;
                $body
            })*
        }
    };
}
pub(super) use for_version;

const _: () = {
    let mut place = 0;
    while place < LAYOUTS.len() {
        let minor = LAYOUTS[place].minor;
        assert!(for_version!(minor, |SAME| LAYOUTS[SAME].minor) == if minor == 9 { 8 } else { minor });
        place += 1;
    }
};

impl Layout {
    pub fn is_free_threaded(&self) -> bool {
        self.longer_head != 0
    }
}

// What all these versions share, behind a head of the usual length.
pub const OBJECT_TYPE: usize = 8;
pub const OBJECT_SIZE: usize = 16;
pub const BYTES_DATA: usize = 32;
pub const INT_DIGITS: usize = 24;
pub const TYPE_NAME: usize = 24;
pub const TYPE_DEALLOC: usize = 48;
pub const TYPE_FLAGS: usize = 168;
/// More than any version's type object takes.
pub const TYPE_BYTES: usize = 512;
pub const NEXT_THREAD: usize = 8;
pub const GC_LINKS: usize = 16;
pub const FLAG_READY: usize = 1 << 12;
pub const FLAG_HAS_GC: usize = 1 << 14;
/// From 3.11 on, an object whose type has one of these has pointers to its attributes and weak references in front.
pub const FLAGS_MANAGED: usize = 1 << 3 | 1 << 4;
pub const MANAGED_POINTERS: usize = 16;
/// What the debug hooks of `-X dev` put in front of each block.
pub const DEBUG_HEADER: usize = 16;
pub const FLAG_IS_LIST: usize = 1 << 25;
pub const FLAG_IS_TUPLE: usize = 1 << 26;
pub const FLAG_IS_DICT: usize = 1 << 29;
/// A list's pointer to its items, or a tuple's items. From 3.14 on, a tuple's hash lies before them.
pub const ITEMS: usize = 24;
/// A dict's two pointers, to its keys and its values.
pub const DICT_TABLES: usize = 32;
