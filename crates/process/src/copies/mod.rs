//! The instrumented copies of this process's code. The supervisor makes them; here they are mapped and patched in.

mod loading;
mod probes;

use core::ops::Range;
use core::sync::atomic::{
    AtomicBool, AtomicU32,
    Ordering::{Acquire, Release},
};

use seamsan_heap::pooled::shadow;
use seamsan_platform::arch::{self, Position};
use seamsan_platform::memory::peek;
use seamsan_wire::image::{self, Image, Patch, Place, Row};

use crate::modules::Module;
use crate::tables::Kept;
pub use loading::{load, load_generated, map_near, unload};
pub use probes::{Cell, has_variables, set_watchpoint};

const _: () = assert!(image::CANARY == seamsan_heap::CANARY && image::SHADOW_SHIFT == shadow::SHIFT);
const _: () = assert!(image::MAX_CHECKED == shadow::MAX_CHECKED && image::SLOW_PATH_DEPTH == arch::SLOW_PATH_DEPTH);

pub struct Copy {
    /// None for generated code.
    pub module: Option<&'static Module>,
    pub text: Range<usize>,
    code: Range<usize>,
    /// The writable pages just below the code.
    cells: Range<usize>,
    file: &'static [u8],
    image: Image,
    is_mapped: AtomicBool,
    /// The module's own code leads into it.
    is_patched_in: AtomicBool,
}

static COPIES: Kept<Copy> = Kept::new();
static COUNT: AtomicU32 = AtomicU32::new(0);

pub fn all() -> impl Iterator<Item = &'static Copy> {
    (1..=COUNT.load(Acquire)).filter_map(|number| COPIES.get(number)).filter(|copy| copy.is_mapped.load(Acquire))
}

pub fn exist() -> bool {
    COUNT.load(Acquire) != 0
}

/// Their code and cells, which hold no pointer of the program's.
pub fn ranges() -> impl Iterator<Item = Range<usize>> {
    all().map(|copy| copy.cells.start..copy.code.end)
}

/// The copy whose code holds an address.
pub fn at(pc: usize) -> Option<&'static Copy> {
    all().find(|copy| copy.code.contains(&pc))
}

/// The copy of the code that holds an address.
pub fn of_code_at(pc: usize) -> Option<&'static Copy> {
    all().find(|copy| copy.text.contains(&pc))
}

/// Puts back what the patches cover in bytes that were read from an address.
pub fn undo_patches_in(bytes: &mut [u8], address: usize) {
    let Some(copy) = of_code_at(address).filter(|copy| copy.is_patched_in()) else { return };
    for patch in copy.patches() {
        let first = (copy.text.start + patch.at as usize).wrapping_sub(address);
        for (index, &byte) in patch.covered().iter().enumerate() {
            if let Some(place) = bytes.get_mut(first.wrapping_add(index)) {
                *place = byte;
            }
        }
    }
}

/// Where the instruction at an address in a module lies in its copy.
pub fn translate(pc: usize) -> Option<usize> {
    let copy = of_code_at(pc).filter(|copy| copy.is_patched_in())?;
    let offset: u32 = copy.table(&copy.image.translations).get(pc - copy.text.start)?;
    (offset != 0).then_some(copy.code.start + offset as usize)
}

/// The rows of one part of a copy's file.
#[derive(Clone, core::marker::Copy)]
struct Rows<const N: usize>(&'static [[[u8; 4]; N]]);

impl<const N: usize> Rows<N> {
    #[inline(always)]
    fn get<R: Row<N>>(self, number: usize) -> Option<R> {
        self.0.get(number).map(|words| R::from_words(words.map(u32::from_le_bytes)))
    }

    fn iter<R: Row<N>>(self) -> impl Iterator<Item = R> {
        (0..self.0.len()).filter_map(move |number| self.get(number))
    }

    /// How many rows at the start pass a test, which none after them does.
    #[inline(always)]
    fn count_while<R: Row<N>>(self, test: impl Fn(R) -> bool) -> usize {
        self.0.partition_point(|words| test(R::from_words(words.map(u32::from_le_bytes))))
    }

    #[inline(always)]
    fn last_while<R: Row<N>>(self, test: impl Fn(R) -> bool) -> Option<R> {
        self.get(self.count_while(test).checked_sub(1)?)
    }
}

impl Copy {
    fn table<const N: usize>(&self, part: &Range<usize>) -> Rows<N> {
        Rows(self.file[part.clone()].as_chunks().0.as_chunks().0)
    }

    fn patches(&self) -> impl Iterator<Item = Patch> {
        self.table(&self.image.patches).iter()
    }

    pub fn is_patched_in(&self) -> bool {
        self.is_patched_in.load(Acquire)
    }

    /// Makes the module run its own code again. Its other threads should be stopped. One that is in the copy leaves it
    /// at its next call or return.
    pub fn withdraw(&self) {
        if self.is_patched_in.swap(false, Release) {
            self.write_patches(|_, patch| patch.replaced);
        }
    }

    fn place_of(&self, pc: usize) -> Option<Place> {
        let offset = (pc - self.code.start) as u32;
        self.table(&self.image.places).last_while(|place: Place| place.copy <= offset)
    }

    /// Where a thread would be if it ran the module itself.
    pub fn original(&self, Position { pc, sp }: Position) -> Option<Position> {
        let mut place = self.place_of(pc)?;
        let sp = sp + usize::from(place.lowered);
        if place.original == Place::SHARED {
            let caller = peek(sp - image::SLOW_PATH_DEPTH - size_of::<usize>());
            place = self.code.contains(&caller).then(|| self.place_of(caller))??;
        }
        let passed = if place.is_verbatim { pc - self.code.start - place.copy as usize } else { 0 };
        Some(Position { pc: self.text.start + place.original as usize + passed, sp })
    }

    /// An address in the copy as a number of 32 bits, which is not zero.
    pub fn offset_of(&self, pc: usize) -> u32 {
        (pc - self.code.start) as u32
    }

    /// The reverse of [`Copy::original`], for the offset that the thread had.
    pub fn real(&self, offset: u32, shown: Position) -> Option<Position> {
        let pc = Some(self.code.start + offset as usize).filter(|pc| self.code.contains(pc))?;
        Some(Position { pc, sp: shown.sp - usize::from(self.place_of(pc)?.lowered) })
    }

    /// Where the check ends that an address is in, if it is in one.
    pub fn end_of_check(&self, pc: usize) -> Option<usize> {
        let place = self.place_of(pc).filter(|place| place.check_length != 0)?;
        Some(self.code.start + place.copy as usize + usize::from(place.check_length))
    }
}
