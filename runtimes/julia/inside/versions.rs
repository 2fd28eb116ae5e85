//! What differs between the versions of Julia that have been tested, and what they share.

/// What a function of the collector is asked for, and in which arguments.
#[derive(Clone, Copy)]
pub enum Entry {
    /// `(thread, pool, size of the pool's class, type)`. The caller writes the type tag.
    Pooled,
    /// `(thread, size with the tag, type)`. The caller writes the type tag.
    Big,
    /// `(thread, size without the tag, type)`. The function chooses between those two, and writes the tag.
    Typed,
    /// `(size)`
    Buffer,
    /// `(buffer, new size, old size, ...)`
    ResizedBuffer,
}

/// How lowered code says where its statements came from.
#[derive(Clone, Copy)]
pub enum Lines {
    /// An array of indexes into an array of `LineInfoNode`s.
    Table,
    /// A compressed `DebugInfo`.
    Compressed,
}

pub struct Layout {
    version: (u32, u32),
    pub entries: &'static [(&'static str, Entry)],
    /// An `Array` holds its elements or points to them, and has no `Memory` for that.
    pub has_plain_arrays: bool,
    pub lines: Lines,
    /// The size of `interpreter_state`, and the place in it of the statement's index, both in words.
    pub interpreter_words: usize,
    pub interpreter_statement: usize,
}

const KNOWN: [Layout; 2] = [
    Layout {
        version: (1, 10),
        // Not `jl_gc_big_alloc_noinline`: it makes long strings, which Julia copies with their padding.
        entries: &[
            ("ijl_gc_big_alloc", Entry::Big),
            ("ijl_gc_pool_alloc", Entry::Pooled),
            ("jl_gc_pool_alloc_noinline", Entry::Pooled),
            ("jl_gc_alloc", Entry::Typed),
            ("ijl_gc_managed_malloc", Entry::Buffer),
            ("ijl_gc_managed_realloc", Entry::ResizedBuffer),
        ],
        has_plain_arrays: true,
        lines: Lines::Table,
        interpreter_words: 7,
        interpreter_statement: 5,
    },
    Layout {
        version: (1, 12),
        entries: &[
            ("ijl_gc_big_alloc", Entry::Big),
            ("ijl_gc_small_alloc", Entry::Pooled),
            ("jl_gc_alloc_", Entry::Typed),
            ("ijl_gc_managed_malloc", Entry::Buffer),
        ],
        has_plain_arrays: false,
        lines: Lines::Compressed,
        interpreter_words: 8,
        interpreter_statement: 6,
    },
];

pub fn find(major: u32, minor: u32) -> Option<&'static Layout> {
    KNOWN.iter().find(|layout| layout.version == (major, minor))
}

/// The word before each object, which holds its type.
pub const TAG: usize = 8;
/// What comes before an object that is too big for a pool, the tag included.
pub const BIG_HEADER: usize = 64;
/// The collector aligns and rounds up its requests to this.
pub const CACHE_LINE: usize = 64;
/// The largest object in a pool, with its tag.
pub const MAX_POOLED: usize = 2032;
pub const POOL_PAGE: usize = 16 << 10;
/// Where a symbol's text starts.
pub const SYMBOL_NAME: usize = 24;
/// In words from a task's GC stack to its thread's state.
pub const THREAD_OF_GC_STACK: usize = 2;
/// The byte of a thread's state that is zero while it may touch objects.
pub const GC_STATE: usize = 25;
