//! Reads of memory that may be unmapped. One that fails gives zeros, since the fault handler steps over it.

use alloc::vec::Vec;

pub use crate::arch::{code_written, peek, read_some, write_some};

/// What unwinders and frame walkers read through, so that they can be tested on an array.
pub trait Memory: Copy {
    /// Zero if it can't be read.
    fn word(self, address: usize) -> usize;

    /// Zeros if they can't be read.
    fn bytes<const N: usize>(self, address: usize) -> [u8; N];

    /// The nodes of a list that each point to the next at `link`. It never follows a null pointer: a fault costs
    /// thousands of reads.
    #[inline]
    fn list(self, first: usize, link: usize) -> impl Iterator<Item = usize> {
        let node = |address: usize| (address != 0).then_some(address);
        core::iter::successors(node(first), move |address| node(self.word(address.wrapping_add(link))))
    }
}

/// The memory of this process.
#[derive(Clone, Copy)]
pub struct Live;

impl Memory for Live {
    #[inline(always)]
    fn word(self, address: usize) -> usize {
        peek(address)
    }

    #[inline(always)]
    fn bytes<const N: usize>(self, address: usize) -> [u8; N] {
        read_array(address)
    }
}

/// Words that stand for the memory from an address on. Nothing else can be read.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub start: usize,
    pub words: &'a [usize],
}

impl Memory for Snapshot<'_> {
    fn word(self, address: usize) -> usize {
        usize::from_ne_bytes(self.bytes(address))
    }

    fn bytes<const N: usize>(self, address: usize) -> [u8; N] {
        let byte = |offset: usize| self.words.get(offset / 8).map_or(0, |word| word.to_ne_bytes()[offset % 8]);
        core::array::from_fn(|index| byte(address.wrapping_sub(self.start).wrapping_add(index)))
    }
}

/// Writes instructions, and has every processor see them. All code is written by this, or followed by [`code_written`].
///
/// # Safety
/// The bytes must be writable, and no thread may be running them.
pub unsafe fn write_code(address: usize, code: &[u8]) {
    // SAFETY: as the caller promised.
    unsafe { core::ptr::copy(code.as_ptr(), address as *mut u8, code.len()) };
    code_written(address..address + code.len());
}

pub fn read(address: usize, buffer: &mut [u8]) -> bool {
    read_some(address, buffer) == buffer.len()
}

/// A copy of a range, with zeros from where it can't be read.
pub fn bytes_of(range: core::ops::Range<usize>) -> Vec<u8> {
    let mut bytes = alloc::vec![0; range.len()];
    read_some(range.start, &mut bytes);
    bytes
}

/// `N` bytes at an address, such as an integer's, or zeros if they can't be read.
#[inline]
pub fn read_array<const N: usize>(address: usize) -> [u8; N] {
    let mut bytes = [0; N];
    // One aligned word is much faster than a string copy, and can't reach into the next page.
    if N <= 8 - address % 8 {
        bytes.copy_from_slice(&(peek(address & !7) >> (address % 8 * 8)).to_le_bytes()[..N]);
    } else if !read(address, &mut bytes) {
        bytes = [0; N];
    }
    bytes
}

/// A copy of a C string, without its terminator. It ends where memory can't be read.
pub fn string_at(address: usize) -> Vec<u8> {
    (address..).map(|address| read_array::<1>(address)[0]).take_while(|&byte| byte != 0).collect()
}

/// The pointers of an array that ends in a null one.
pub fn pointers_at(address: usize) -> impl Iterator<Item = usize> + Clone {
    (0..).map(move |index| if address == 0 { 0 } else { peek(address + index * 8) }).take_while(|&pointer| pointer != 0)
}
