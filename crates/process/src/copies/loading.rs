//! Maps a copy near its code, fills in its addresses, and writes the jumps that lead into it.

use core::ops::Range;
use core::sync::atomic::{
    AtomicBool,
    Ordering::{AcqRel, Release},
};

use seamsan_heap::layout::{POOLED, page_ceil, page_floor};
use seamsan_heap::pooled::shadow;
use seamsan_platform::memory::{code_written, read_array};
use seamsan_platform::os::{self, Descriptor};
use seamsan_platform::{arch, sys};
use seamsan_wire::image::{Constant, GeneratedCode, Image, Patch, Relocation, cell_offset};
use seamsan_wire::{Message, Reply};

use super::{COPIES, COUNT, Copy, all};
use crate::modules::Module;
use crate::run;

/// None of the module's code may be running. `verifier` is the function for [`Constant::Verify`].
/// Returns whether there is a copy, or why it could not be used.
pub fn load(module: &'static Module, verifier: usize) -> Result<bool, &'static str> {
    const UNREADABLE: &str = "its copy can't be read";
    let Some(Reply::Image(Some((path, image)))) = run::ask(&Message::Instrument(module.id)) else { return Ok(false) };
    let (descriptor, length) = (Descriptor::open(&path, libc::O_RDONLY).or(Err(UNREADABLE))?, image.patches.end);
    // SAFETY: the supervisor has checked the file's length, and only ever replaces such a file whole.
    let file = unsafe { core::slice::from_raw_parts(descriptor.map(length).or(Err(UNREADABLE))? as *const u8, length) };
    Copy::new(Some(module), file, image).start(Some(&descriptor), verifier)
}

/// The same for code that a compiler has just made executable, and never frees.
pub fn load_generated(code: GeneratedCode, verifier: usize) -> Result<bool, &'static str> {
    let Some(Reply::Copy(Some((file, image)))) = run::ask(&Message::InstrumentGenerated(code)) else {
        return Ok(false);
    };
    Copy::new(None, file.leak(), image).start(None, verifier)
}

pub fn unload(module: &Module) {
    for copy in all().filter(|copy| copy.module.is_some_and(|it| it.index == module.index)) {
        copy.is_mapped.store(false, Release);
        copy.unmap();
    }
}

impl Copy {
    fn new(module: Option<&'static Module>, file: &'static [u8], image: Image) -> Self {
        let bias = module.map_or(0, |module| module.bias);
        let text = bias + image.text.start as usize..bias + image.text.end as usize;
        let (is_mapped, is_patched_in) = (AtomicBool::new(true), AtomicBool::new(true));
        Self { module, text, code: 0..0, cells: 0..0, file, image, is_mapped, is_patched_in }
    }

    fn start(mut self, file: Option<&Descriptor>, verifier: usize) -> Result<bool, &'static str> {
        if let Err(problem) = self.prepare(file, verifier) {
            self.unmap();
            return Err(problem);
        }
        shadow::start();
        self.start_probes();
        let number = COPIES.add(self).ok_or("too many modules were loaded")?;
        COUNT.fetch_max(number, AcqRel);
        COPIES.get(number).is_some_and(Copy::patch_module).then_some(true).ok_or("its code can't be changed")
    }

    fn is_as_in_file(&self) -> bool {
        let is_code = |(range, protection): &(Range<usize>, i32)| {
            self.text.end <= range.end && *protection == libc::PROT_READ | libc::PROT_EXEC
        };
        let is_intact =
            |patch: Patch| read_array::<5>(self.text.start + patch.at as usize).starts_with(patch.covered());
        self.module.is_none_or(|module| module.segment_at(self.text.start).is_some_and(is_code))
            && self.patches().all(is_intact)
    }

    fn prepare(&mut self, file: Option<&Descriptor>, verifier: usize) -> Result<(), &'static str> {
        if !self.is_as_in_file() {
            return Err("its code is not as its file has it");
        }
        let below = page_ceil(cell_offset(self.site_count()).unsigned_abs());
        let near = self.module.map_or(&self.text, |module| &module.range);
        let pages = map_near(near, below + self.image.code.len()).ok_or("no addresses near it are free")?;
        (self.cells, self.code) = (pages.start..pages.start + below, pages.start + below..pages.end);
        let mut filled = 0;
        for cold in &self.image.cold {
            // SAFETY: the pages are the copy's, and hold nothing yet.
            let map = |file: &Descriptor| unsafe {
                file.map_code_over(self.code.start + cold.start..self.code.start + cold.end, cold.start)
            };
            // Slow paths seldom run and need no change, so they stay in the file if that can hold code.
            let is_in_file = !cold.is_empty() && file.is_some_and(|file| map(file).is_ok());
            self.fill(filled..if is_in_file { cold.start } else { cold.end });
            filled = cold.end;
        }
        self.relocate(verifier);
        code_written(self.code.clone());
        // SAFETY: nothing writes to the copy any more, and the file's code is not read again.
        unsafe {
            if file.is_some() {
                let start = self.file.as_ptr() as usize;
                let _ = sys::advise(start..page_floor(start + self.image.translations.start), libc::MADV_DONTNEED);
            }
            sys::protect(self.code.clone(), libc::PROT_READ | libc::PROT_EXEC).or(Err("executable memory was refused"))
        }
    }

    fn fill(&self, part: Range<usize>) {
        let (pages, source) = (self.code.start + part.start..self.code.start + part.end, &self.file[part]);
        // SAFETY: this advice drops nothing. It makes a large copy faster to fill and to run.
        let _ = unsafe { sys::advise(pages.clone(), libc::MADV_HUGEPAGE) };
        sys::prepare_to_read(source.as_ptr() as usize..source.as_ptr_range().end as usize);
        sys::prepare_to_write(pages.clone());
        // SAFETY: the pages were just mapped, and nothing runs there yet.
        unsafe { core::slice::from_raw_parts_mut(pages.start as *mut u8, pages.len()) }.copy_from_slice(source);
    }

    fn relocate(&self, verifier: usize) {
        let bias = self.text.start - self.image.text.start as usize;
        for relocation in self.table(&self.image.relocations).iter() {
            let (position, addend) = match relocation {
                Relocation::Module(position) => (position, bias.wrapping_sub(self.code.start)),
                Relocation::Countdown(position) => (position, arch::countdown_offset() as usize),
            };
            let word = (self.code.start + position as usize) as *mut u32;
            // SAFETY: relocations lie in the code that was filled, which is still writable.
            unsafe { word.write_unaligned(arch::relocated(word.read_unaligned(), addend)) };
        }
        let constants: [_; Constant::COUNT] = [
            (Constant::Verify, verifier),
            (Constant::TextStart, self.text.start),
            (Constant::Translations, self.file.as_ptr() as usize + self.image.translations.start),
            (Constant::CopyStart, self.code.start),
            (Constant::ShadowedStart, POOLED.start),
            (Constant::ShadowedEnd, POOLED.end),
            (Constant::ShadowOffset, shadow::OFFSET),
            (Constant::Countdown, arch::countdown_offset() as usize),
        ];
        for (constant, value) in constants {
            // SAFETY: so do the constants.
            unsafe { *((self.code.start + constant.offset()) as *mut usize) = value };
        }
    }

    fn patch_module(&self) -> bool {
        self.write_patches(|from, Patch { target, is_short, .. }| {
            arch::near_jump(from, if is_short { self.text.start } else { self.code.start } + target as usize, is_short)
        })
    }

    pub(super) fn write_patches<const N: usize>(&self, bytes_at: impl Fn(usize, Patch) -> [u8; N]) -> bool {
        let write = || {
            sys::prepare_to_write(self.text.clone());
            for patch in self.patches() {
                let from = self.text.start + patch.at as usize;
                for (place, byte) in (from..from + patch.covered().len()).zip(bytes_at(from, patch)) {
                    // SAFETY: the module runs these bytes only as the patch, or else only as they were.
                    unsafe { (place as *mut u8).write_volatile(byte) };
                }
            }
            code_written(self.text.clone());
        };
        // SAFETY: `prepare` has seen that this is the segment's protection.
        unsafe { os::unprotected(self.text.clone(), libc::PROT_READ | libc::PROT_EXEC, write) }
    }

    fn unmap(&self) {
        let file = self.file.as_ptr_range();
        // SAFETY: the module is gone or was never patched, so no thread is in the copy. Only a module's file is mapped.
        unsafe {
            sys::unmap(self.cells.start..self.code.end);
            if self.module.is_some() {
                sys::unmap(file.start as usize..file.end as usize);
            }
        }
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
