//! The instrumented copies of this process's modules. The supervisor makes them; here they are mapped and patched in.

use core::ops::Range;
use core::sync::atomic::{
    AtomicBool, AtomicU32,
    Ordering::{Acquire, Release},
};

use seamsan_heap::layout::{POOLED, page_ceil, page_floor};
use seamsan_heap::pooled::shadow;
use seamsan_platform::arch::{self, Position};
use seamsan_platform::memory::read_array;
use seamsan_platform::os::{self, Descriptor};
use seamsan_platform::sys;
use seamsan_wire::image::{self, Constant, Image, Patch, Place};
use seamsan_wire::{Message, Reply};

use crate::modules::Module;
use crate::run;
use crate::tables::Kept;

const _: () = assert!(image::CANARY == seamsan_heap::CANARY && image::SHADOW_SHIFT == shadow::SHIFT);
const _: () = assert!(image::MAX_TESTED == shadow::MAX_TESTED);

pub struct Copy {
    module: &'static Module,
    text: Range<usize>,
    code: Range<usize>,
    file: &'static [u8],
    image: Image,
    is_in_use: AtomicBool,
}

static COPIES: Kept<Copy> = Kept::new();
static COUNT: AtomicU32 = AtomicU32::new(0);

fn all() -> impl Iterator<Item = &'static Copy> {
    (1..=COUNT.load(Acquire)).filter_map(|number| COPIES.get(number)).filter(|copy| copy.is_in_use.load(Acquire))
}

pub fn exist() -> bool {
    COUNT.load(Acquire) != 0
}

/// Their code, which holds no pointer of the program's.
pub fn ranges() -> impl Iterator<Item = Range<usize>> {
    all().map(|copy| copy.code.clone())
}

/// The copy whose code holds an address.
pub fn at(pc: usize) -> Option<&'static Copy> {
    all().find(|copy| copy.code.contains(&pc))
}

fn of_module_at(pc: usize) -> Option<&'static Copy> {
    all().find(|copy| copy.text.contains(&pc))
}

/// Puts back what the patches cover in bytes that were read from an address.
pub fn undo_patches_in(bytes: &mut [u8], address: usize) {
    let Some(copy) = of_module_at(address) else { return };
    for patch in copy.patches() {
        let first = (copy.text.start + patch.at as usize).wrapping_sub(address);
        for (index, &byte) in patch.covered().iter().enumerate() {
            bytes.get_mut(first.wrapping_add(index)).into_iter().for_each(|place| *place = byte);
        }
    }
}

/// Makes the module at an address run its own code again, as a debugger expects. Its other threads should be stopped.
pub fn withdraw(pc: usize) {
    of_module_at(pc).map(|copy| copy.write_patches(|_, patch| patch.replaced));
}

/// Where the instruction at an address in a module lies in its copy.
pub fn translate(pc: usize) -> Option<usize> {
    let copy = of_module_at(pc)?;
    let &[offset] = copy.words(&copy.image.translations).get(pc - copy.text.start)?;
    Some(copy.code.start + u32::from_le_bytes(offset) as usize).filter(|&address| address != copy.code.start)
}

/// None of the module's code may be running. `verifier` is the function for [`Constant::Verify`].
/// Returns whether there is a copy, or why it could not be used.
pub fn load(module: &'static Module, verifier: usize) -> Result<bool, &'static str> {
    let Some(Reply::Image(Some((path, image)))) = run::ask(&Message::Instrument(module.id)) else { return Ok(false) };
    let length = image.patches.end;
    const UNREADABLE: &str = "its copy can't be read";
    let descriptor = Descriptor::open(&path, libc::O_RDONLY).or(Err(UNREADABLE))?;
    // SAFETY: the supervisor has checked the file's length, and only ever replaces such a file whole.
    let file = unsafe { core::slice::from_raw_parts(descriptor.map(length).or(Err(UNREADABLE))? as *const u8, length) };
    let text = module.bias + image.text.start as usize..module.bias + image.text.end as usize;
    let is_in_use = AtomicBool::new(true);
    let mut copy = Copy { module, text, code: 0..0, file, image, is_in_use };
    if let Err(problem) = copy.prepare(descriptor, verifier) {
        copy.unmap();
        return Err(problem);
    }
    shadow::start();
    let number = COPIES.add(copy).ok_or("too many modules were loaded")?;
    COUNT.store(number, Release);
    COPIES.get(number).is_some_and(Copy::patch_module).then_some(true).ok_or("its code can't be changed")
}

pub fn unload(module: &Module) {
    for copy in all().filter(|copy| copy.module.index == module.index) {
        copy.is_in_use.store(false, Release);
        copy.unmap();
    }
}

impl Copy {
    fn words<const N: usize>(&self, part: &Range<usize>) -> &'static [[[u8; 4]; N]] {
        self.file[part.clone()].as_chunks().0.as_chunks().0
    }

    fn patches(&self) -> impl Iterator<Item = Patch> {
        self.words(&self.image.patches).iter().map(|words| Patch::from_words(words.map(u32::from_le_bytes)))
    }

    fn prepare(&mut self, file: Descriptor, verifier: usize) -> Result<(), &'static str> {
        let is_code = |(range, protection): &(Range<usize>, i32)| {
            self.text.end <= range.end && *protection == libc::PROT_READ | libc::PROT_EXEC
        };
        let is_as_in_file =
            |patch: Patch| read_array::<5>(self.text.start + patch.at as usize).starts_with(patch.covered());
        if !self.module.segment_at(self.text.start).is_some_and(is_code) || !self.patches().all(is_as_in_file) {
            return Err("its code is not as its file has it");
        }
        self.code = map_near(&self.module.range, self.image.code.len()).ok_or("no addresses near it are free")?;
        let length = self.map_detours(&file).min(self.image.code.len());
        let (filled, source) = (self.code.start..self.code.start + length, &self.file[..length]);
        // SAFETY: this advice drops nothing. It makes a large copy faster to fill and to run.
        let _ = unsafe { sys::advise(filled.start..page_ceil(filled.end), libc::MADV_HUGEPAGE) };
        sys::prepare(source.as_ptr() as usize..source.as_ptr_range().end as usize, false);
        sys::prepare(filled.clone(), true);
        // SAFETY: the pages were just mapped, and nothing runs there yet.
        let code = unsafe { core::slice::from_raw_parts_mut(filled.start as *mut u8, length) };
        code.copy_from_slice(source);
        let distance = self.module.bias.wrapping_sub(self.code.start) as u32;
        for &[position] in self.words(&self.image.relocations) {
            if let Some(word) = code[u32::from_le_bytes(position) as usize..].first_chunk_mut() {
                *word = u32::from_le_bytes(*word).wrapping_add(distance).to_le_bytes();
            }
        }
        let constants: [_; Constant::COUNT] = [
            (Constant::Verify, verifier),
            (Constant::TextStart, self.text.start),
            (Constant::Translations, self.file.as_ptr() as usize + self.image.translations.start),
            (Constant::CopyStart, self.code.start),
            (Constant::ShadowedStart, POOLED.start),
            (Constant::ShadowedEnd, POOLED.end),
            (Constant::ShadowOffset, shadow::OFFSET),
        ];
        for (constant, value) in constants {
            code[constant.offset()..][..size_of::<usize>()].copy_from_slice(&value.to_le_bytes());
        }
        // SAFETY: nothing writes to the copy any more, and the file's code is not read again.
        unsafe {
            let file = self.file.as_ptr() as usize;
            let _ = sys::advise(file..page_floor(file + self.image.translations.start), libc::MADV_DONTNEED);
            sys::protect(self.code.clone(), libc::PROT_READ | libc::PROT_EXEC).or(Err("executable memory was refused"))
        }
    }

    /// The detours at the copy's end seldom run and need no change, so they stay in the file if that can hold code.
    /// Returns how many bytes lie before them.
    fn map_detours(&self, file: &Descriptor) -> usize {
        let last_changed =
            self.words(&self.image.relocations).last().map_or(0, |&[position]| u32::from_le_bytes(position));
        let offset = page_ceil(last_changed as usize + size_of::<u32>());
        // SAFETY: the pages are the copy's, and hold nothing yet.
        let map = || unsafe { file.map_code_over(self.code.start + offset..self.code.end, offset) }.is_ok();
        if offset < self.code.len() && map() { offset } else { self.code.len() }
    }

    fn patch_module(&self) -> bool {
        self.write_patches(|from, Patch { target, is_short, .. }| {
            arch::near_jump(from, if is_short { self.text.start } else { self.code.start } + target as usize, is_short)
        })
    }

    fn write_patches(&self, bytes_at: impl Fn(usize, Patch) -> [u8; 5]) -> bool {
        let write = || {
            sys::prepare(self.text.clone(), true);
            for patch in self.patches() {
                let from = self.text.start + patch.at as usize;
                for (place, byte) in (from..from + patch.covered().len()).zip(bytes_at(from, patch)) {
                    // SAFETY: the module runs these bytes only as the patch, or else only as they were.
                    unsafe { (place as *mut u8).write_volatile(byte) };
                }
            }
        };
        // SAFETY: `prepare` has seen that this is the segment's protection.
        unsafe { os::unprotected(self.text.clone(), libc::PROT_READ | libc::PROT_EXEC, write) }
    }

    fn unmap(&self) {
        let file = self.file.as_ptr_range();
        // SAFETY: the module is gone or was never patched, so no thread is in the copy.
        unsafe {
            sys::unmap(self.code.clone());
            sys::unmap(file.start as usize..file.end as usize);
        }
    }

    pub fn place_of(&self, pc: usize) -> Option<Place> {
        let (places, offset) = (self.words(&self.image.places), (pc - self.code.start) as u32);
        let number = places.partition_point(|words| u32::from_le_bytes(words[0]) <= offset).checked_sub(1)?;
        Some(Place::from_words(places[number].map(u32::from_le_bytes)))
    }

    /// Where a thread would be if it ran the module itself.
    pub fn original(&self, Position { pc, sp }: Position) -> Option<Position> {
        let place = self.place_of(pc).filter(|place| place.original != Place::SHARED)?;
        let passed = if place.is_verbatim { pc - self.code.start - place.copy as usize } else { 0 };
        Some(Position { pc: self.text.start + place.original as usize + passed, sp: sp + usize::from(place.lowered) })
    }

    /// Where the test ends that an address is in, if it is in one.
    pub fn end_of_test(&self, pc: usize) -> Option<usize> {
        let place = self.place_of(pc).filter(|place| place.test_length != 0)?;
        Some(self.code.start + place.copy as usize + usize::from(place.test_length))
    }
}

/// Below the module if it can be, since a program's break and the main stack grow into the room above.
pub fn map_near(module: &Range<usize>, length: usize) -> Option<Range<usize>> {
    /// Far enough from a break that starts right behind the module, and few enough tries.
    const STEP: usize = 16 << 20;
    let length = page_ceil(length);
    let is_near = |&start: &usize| (start + length).max(module.end) - start.min(module.start) < arch::JUMP_REACH;
    let is_free = |&start: &usize| sys::map_at(start..start + length, sys::READ_WRITE, 0).is_ok();
    if let Ok(anywhere) = sys::map(length, libc::PROT_NONE) {
        // SAFETY: it was mapped just now, to learn where the kernel has room.
        unsafe { sys::unmap(anywhere..anywhere + length) };
        if is_near(&anywhere) && is_free(&anywhere) {
            return Some(anywhere..anywhere + length);
        }
    }
    let steps = (STEP..arch::JUMP_REACH).step_by(STEP);
    let below = steps.clone().filter_map(|distance| page_floor(module.start).checked_sub(length + distance));
    let above = steps.rev().map(|distance| page_ceil(module.end) + distance);
    below.chain(above).filter(is_near).find(is_free).map(|start| start..start + length)
}
