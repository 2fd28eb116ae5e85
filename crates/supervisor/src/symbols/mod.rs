//! Gives frames their names and lines, and says whose they are.

pub mod debug_files;
pub mod debug_info;
pub mod dwarf;
mod module_symbols;
pub mod types;
pub mod variables;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use seamsan_report::Frame;
use seamsan_wire::ownership::Origin;
use seamsan_wire::{ManagedFrame, ModuleId, Settings};

use crate::arch::callee;
use crate::modules::{ModuleFile, Modules};
use crate::runtimes;
use module_symbols::ModuleSymbols;

/// How hard to look.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Detail {
    /// Enough to tell own frames, which needs no symbols for most modules. Every correct run pays for this.
    Ownership,
    Full,
}

pub struct Symbolizer<'a> {
    pub modules: &'a Modules,
    settings: &'a Settings,
    symbols: HashMap<ModuleId, ModuleSymbols>,
    has_debug_info: HashMap<ModuleId, bool>,
    frames: HashMap<(seamsan_wire::Frame, Detail), Vec<Frame>>,
    callees: HashMap<(ModuleId, u64), Option<String>>,
}

impl<'a> Symbolizer<'a> {
    pub fn new(modules: &'a Modules, settings: &'a Settings) -> Self {
        let (symbols, has_debug_info, frames, callees) = Default::default();
        Self { modules, settings, symbols, has_debug_info, frames, callees }
    }

    pub fn stack(&mut self, frames: &[seamsan_wire::Frame], detail: Detail) -> Vec<Frame> {
        let mut stack: Vec<Frame> = Vec::new();
        for frame in frames {
            let key = (frame.clone(), detail);
            if !self.frames.contains_key(&key) {
                let mut resolved = self.resolve(frame, detail);
                for frame in resolved.iter_mut().filter(|frame| runtimes::ALL.iter().any(|it| it.is_glue(frame))) {
                    (frame.own, frame.internal) = (false, true);
                }
                for frame in resolved.iter_mut().filter(|frame| !frame.own) {
                    frame.internal |= runtimes::ALL.iter().any(|runtime| runtime.is_internal(frame));
                }
                self.frames.insert(key.clone(), resolved);
            }
            let is_at_top = detail == Detail::Full && stack.iter().all(Frame::is_c_library);
            stack.extend_from_slice(&self.frames[&key]);
            if let (true, Some(caller)) = (is_at_top, stack.last_mut()) {
                caller.callee = self.callee(frame);
            }
        }
        stack
    }

    /// A stack lacks the hook that it was taken in, and a stripped C library has no names for its string functions.
    pub fn callee(&mut self, frame: &seamsan_wire::Frame) -> Option<String> {
        let &seamsan_wire::Frame::Native { module, offset, .. } = frame else { return None };
        let read = || self.modules.get(module)?.inspect(|elf| callee::imported(elf, offset))?;
        self.callees.entry((module, offset)).or_insert_with(read).clone()
    }

    fn resolve(&mut self, frame: &seamsan_wire::Frame, detail: Detail) -> Vec<Frame> {
        let unknown = Frame { language: "native".into(), ..Frame::default() };
        match *frame {
            seamsan_wire::Frame::Managed(ref frame) => vec![self.managed(frame)],
            seamsan_wire::Frame::Generated { .. } => vec![unknown],
            seamsan_wire::Frame::Native { module: id, offset, internal } => {
                let Some(module) = self.modules.get(id) else { return vec![unknown] };
                let has_debug_info = || module.inspect(|elf| elf.has_section(".debug_info")).unwrap_or(false);
                let may_be_own = !internal
                    && (module.origin != Origin::Installed
                        || *self.has_debug_info.entry(id).or_insert_with(has_debug_info));
                let mut frames = match detail == Detail::Full || may_be_own {
                    true => self.symbols.entry(id).or_insert_with(|| ModuleSymbols::load(&module)).frames(offset),
                    false => vec![unknown],
                };
                if let ([frame], Detail::Full) = (&mut frames[..], detail) {
                    frame.line = self.line_of_return(&module, id, offset).or(frame.line);
                }
                for frame in &mut frames {
                    (frame.module, frame.offset) = (Some(module.path.to_string_lossy().into_owned()), Some(offset));
                    frame.internal = internal || is_start_up(frame);
                    frame.own = !frame.internal && self.is_own(frame, &module);
                }
                if detail == Detail::Full { self.with_sources(frames, &module) } else { frames }
            }
        }
    }

    /// On AArch64, GCC gives the load in `return *pointer;` the line of the function's closing brace.
    fn line_of_return(&self, module: &ModuleFile, id: ModuleId, offset: u64) -> Option<u32> {
        if !cfg!(target_arch = "aarch64") || !self.symbols.get(&id)?.is_on_last_line(offset)? {
            return None;
        }
        debug_info::DebugInfo::load(module)?.statement_at(offset)
    }

    fn with_sources(&self, frames: Vec<Frame>, module: &ModuleFile) -> Vec<Frame> {
        let directory = Path::new(OsStr::from_bytes(&self.settings.directory));
        let with_source = |frame: Frame| {
            let source = runtimes::ALL.iter().find_map(|runtime| runtime.source_of(&frame, directory));
            source.map(|source| Frame { own: self.is_own(&source, module), ..source }).into_iter().chain([frame])
        };
        frames.into_iter().flat_map(with_source).collect()
    }

    fn is_own(&self, frame: &Frame, module: &ModuleFile) -> bool {
        let Some(file) = frame.file.as_deref().map(Path::new).filter(|file| file.is_absolute()) else {
            return module.origin == Origin::Own;
        };
        match self.modules.origin_of_source(file, self.settings) {
            // A package may have been built in a folder that happens to have the working directory's name.
            Origin::Own => module.origin != Origin::Installed || file.exists(),
            Origin::Local => module.origin == Origin::Own,
            // Such as a template from a system header.
            Origin::Installed => false,
        }
    }

    fn managed(&self, frame: &ManagedFrame) -> Frame {
        let named = frame.file.as_deref().map(|file| Path::new(OsStr::from_bytes(file)));
        let on_disk = named.and_then(|file| file.canonicalize().ok());
        let is_own = |file: &Path| self.modules.origin_of_source(file, self.settings) == Origin::Own;
        // A file that was deleted or is linked to from elsewhere is still the user's.
        let candidates = [named.filter(|file| file.is_absolute()), on_disk.as_deref()];
        let own_file = candidates.into_iter().flatten().find(|file| is_own(file));
        Frame {
            language: frame.language.clone(),
            function: Some(frame.function.clone()).filter(|name| !name.is_empty()),
            file: own_file.or(named).map(|file| dwarf::tidy(file).to_string_lossy().into_owned()),
            line: frame.line,
            inlined: frame.inlined,
            own: frame.own || own_file.is_some(),
            ..Frame::default()
        }
    }
}

fn is_start_up(frame: &Frame) -> bool {
    frame.function.as_deref() == Some("_start")
}
