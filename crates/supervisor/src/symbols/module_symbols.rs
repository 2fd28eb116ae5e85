//! One module's debug information and symbol table.

use std::ops::Range;

use addr2line::Loader;
use seamsan_report::Frame;

use super::{debug_files, dwarf};
use crate::elf::Elf;
use crate::mapped::Mapped;
use crate::modules::ModuleFile;

pub struct ModuleSymbols {
    debug_info: Option<Loader>,
    /// In order of address. With their sizes, a stripped function is not taken for the exported one before it.
    functions: Vec<(Range<u64>, String)>,
}

impl ModuleSymbols {
    pub fn load(module: &ModuleFile) -> Self {
        let debug_file = debug_files::find(module);
        let mut functions = module.inspect(functions_in).unwrap_or_default();
        let mut supplement = None;
        if let Some(path) = &debug_file
            && let Ok(file) = Mapped::open(path)
            && let Some(elf) = Elf::parse(&file)
        {
            supplement = debug_files::supplement(&elf, path);
            if Some(path) != module.readable_path().as_ref() {
                functions.extend(functions_in(&elf));
            }
        }
        // Of several names for a function, the one with the fewest underscores in front is the known one.
        functions.sort_by_key(|(range, name)| (range.start, name.len() - name.trim_start_matches('_').len()));
        functions.dedup_by_key(|(range, _)| range.start);
        Self { debug_info: debug_file.and_then(|path| Loader::new_with_sup(path, supplement).ok()), functions }
    }

    /// At least one frame.
    pub fn frames(&self, offset: u64) -> Vec<Frame> {
        let found = self.debug_info.as_ref().and_then(|loader| loader.find_frames(offset).ok());
        let mut frames = found.map(dwarf::frames).unwrap_or_default();
        let outermost = frames.pop().unwrap_or_default();
        let linked = self.function_at(offset);
        frames.push(match outermost.function.as_deref() {
            // Debug information gives glibc's functions their private names.
            Some(function) => {
                let symbol = outermost.symbol.clone().or(linked.filter(|&name| name != function).map(Into::into));
                Frame { symbol, ..outermost }
            }
            None => {
                let nearest =
                    linked.is_none().then(|| dwarf::named(self.function_near(offset), None).function).flatten();
                Frame { file: outermost.file, line: outermost.line, nearest, ..dwarf::named(linked, None) }
            }
        });
        frames
    }

    /// Whether no instruction of the function around the offset has a later line in that file.
    pub fn is_on_last_line(&self, offset: u64) -> Option<bool> {
        let (loader, (range, _)) = (self.debug_info.as_ref()?, self.neighbours(offset).next()?);
        let here = loader.find_location(offset).ok()??;
        let mut all = loader.find_location_range(range.start, range.end).ok()?;
        Some(range.contains(&offset) && all.all(|(_, _, it)| it.file != here.file || it.line <= here.line))
    }

    /// The last function that starts at or before the offset, and the first that starts after it.
    fn neighbours(&self, offset: u64) -> impl Iterator<Item = &(Range<u64>, String)> {
        let (before, after) =
            self.functions.split_at(self.functions.partition_point(|(range, _)| range.start <= offset));
        before.last().into_iter().chain(after.first())
    }

    fn function_at(&self, offset: u64) -> Option<&str> {
        self.neighbours(offset).find(|(range, _)| range.contains(&offset)).map(|(_, name)| name.as_str())
    }

    fn function_near(&self, offset: u64) -> Option<&str> {
        let distance = |range: &Range<u64>| range.start.abs_diff(offset).min(range.end.abs_diff(offset));
        self.neighbours(offset).min_by_key(|(range, _)| distance(range)).map(|(_, name)| name.as_str())
    }
}

fn functions_in(elf: &Elf) -> Vec<(Range<u64>, String)> {
    let functions =
        elf.symbols().filter(|symbol| symbol.is_function && symbol.is_defined && !symbol.addresses.is_empty());
    // A version follows the name of some.
    let name =
        |name: &[u8]| String::from_utf8_lossy(name.split(|&byte| byte == b'@').next().unwrap_or(name)).into_owned();
    functions.map(|symbol| (symbol.addresses, name(symbol.name))).collect()
}
