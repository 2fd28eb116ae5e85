//! A family is a pair of functions that allocate and free. Giving a block to another family's function is a bug.

use core::ptr::null_mut;
use core::sync::atomic::{
    AtomicPtr, AtomicU8,
    Ordering::{AcqRel, Acquire, Relaxed, Release},
};

pub use seamsan_policy::Role;
pub use seamsan_wire::BlockKind;

pub struct Family {
    pub allocator: &'static str,
    pub releaser: &'static str,
    /// What its blocks hold.
    pub description: &'static str,
    pub kind: BlockKind,
    pub role: Role,
    /// Its blocks may go to `free`, and blocks from `malloc` may go to its releaser.
    pub mixes_with_malloc: bool,
    /// So many bytes at the start of each block are the runtime's own, and reports leave them out.
    pub header: usize,
    /// `--align` takes its blocks no lower than this.
    pub least_align: usize,
    /// Its number in the heap's records. Zero until it has one, but for `malloc`.
    number: AtomicU8,
}

const fn builtin(number: u8, allocator: &'static str, releaser: &'static str) -> Family {
    let (description, role) = ("a heap block", Role::General);
    let mixes_with_malloc = number == 0;
    Family {
        allocator,
        releaser,
        description,
        kind: BlockKind::Plain,
        role,
        mixes_with_malloc,
        header: 0,
        least_align: 1,
        number: AtomicU8::new(number),
    }
}

pub static MALLOC: Family = builtin(0, "malloc", "free");
pub static NEW: Family = builtin(1, "new", "delete");
pub static NEW_ARRAY: Family = builtin(2, "new[]", "delete[]");
/// The forms that take an alignment.
pub static ALIGNED_NEW: Family = builtin(3, "new", "delete");
pub static ALIGNED_NEW_ARRAY: Family = builtin(4, "new[]", "delete[]");
static BUILTIN: [&Family; 5] = [&MALLOC, &NEW, &NEW_ARRAY, &ALIGNED_NEW, &ALIGNED_NEW_ARRAY];

static REGISTERED: [AtomicPtr<Family>; seamsan_heap::FAMILIES] = [const { AtomicPtr::new(null_mut()) }; _];
static NEXT: AtomicU8 = AtomicU8::new(BUILTIN.len() as u8);

impl Family {
    /// A runtime's family, which it must [`register`](Self::register) before use.
    pub const fn new(allocator: &'static str, releaser: &'static str, description: &'static str, role: Role) -> Self {
        Self {
            allocator,
            releaser,
            description,
            kind: BlockKind::Plain,
            role,
            mixes_with_malloc: false,
            header: 0,
            least_align: 1,
            number: AtomicU8::new(0),
        }
    }

    pub const fn mixing_with_malloc(mut self) -> Self {
        self.mixes_with_malloc = true;
        self
    }

    pub const fn of_kind(mut self, kind: BlockKind) -> Self {
        self.kind = kind;
        self
    }

    pub const fn with_header(mut self, header: usize) -> Self {
        self.header = header;
        self
    }

    pub const fn aligned_to(mut self, least_align: usize) -> Self {
        self.least_align = least_align;
        self
    }

    pub fn register(&'static self) {
        if self.number() == 0 {
            let number = NEXT.fetch_add(1, AcqRel);
            REGISTERED[usize::from(number)].store(core::ptr::from_ref(self).cast_mut(), Release);
            self.number.store(number, Release);
        }
    }

    #[inline(always)]
    pub fn number(&self) -> u8 {
        self.number.load(Relaxed)
    }

    pub fn by_number(number: u8) -> &'static Self {
        // SAFETY: entries are null or point to statics.
        let registered = || unsafe { REGISTERED[usize::from(number)].load(Acquire).as_ref() };
        BUILTIN.get(usize::from(number)).copied().or_else(registered).unwrap_or(&MALLOC)
    }

    /// Whether it is one of C's or C++'s.
    pub fn is_builtin(&self) -> bool {
        usize::from(self.number()) < BUILTIN.len()
    }

    /// Whether this family's releaser may be given a block of the family with that number.
    pub fn releases(&self, number: u8) -> bool {
        self.number() == number || self.mixes_with_malloc && Self::by_number(number).mixes_with_malloc
    }
}
