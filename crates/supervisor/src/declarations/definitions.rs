//! What is known of each foreign function that the run has called.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use seamsan_report::ForeignFunctions;
use seamsan_signatures::home_of;
use seamsan_wire::foreign::Signature;
use seamsan_wire::{ModuleId, Settings};

use crate::elf::Elf;
use crate::modules::{ModuleFile, Modules};
use crate::symbols::debug_info::DebugInfo;
use crate::symbols::types::{self, Reach};

pub struct Function {
    pub name: String,
    pub module: ModuleId,
    pub offset: u64,
    /// None for want of debug information.
    pub signature: Option<Signature>,
    pub line: Option<u32>,
    /// The parameters that its code does not look at.
    pub unread: Vec<usize>,
}

struct Symbol {
    address: u64,
    size: u64,
    name: Range<usize>,
}

/// A library may have 100,000 functions, of which the program calls a few. So their names share one buffer.
#[derive(Default)]
struct Symbols {
    /// By address, the shortest name first.
    sorted: Vec<Symbol>,
    names: Vec<u8>,
}

impl Symbols {
    fn of_functions(elf: &Elf) -> Self {
        let mut all = Self::default();
        for symbol in elf.symbols().filter(|symbol| symbol.is_defined && symbol.is_function) {
            let Range { start, end } = symbol.addresses;
            let name = all.names.len()..all.names.len() + symbol.name.len();
            all.names.extend_from_slice(symbol.name);
            all.sorted.push(Symbol { address: start, size: end - start, name });
        }
        all.sorted.sort_by_key(|symbol| (symbol.address, symbol.name.len()));
        all
    }

    fn at(&self, address: u64) -> &[Symbol] {
        let rest = &self.sorted[self.sorted.partition_point(|symbol| symbol.address < address)..];
        &rest[..rest.partition_point(|symbol| symbol.address == address)]
    }

    fn name_of(&self, symbol: &Symbol) -> String {
        String::from_utf8_lossy(&self.names[symbol.name.clone()]).into_owned()
    }
}

struct Library {
    symbols: Symbols,
    debug_info: Option<DebugInfo>,
}

pub struct Definitions<'a> {
    modules: &'a Modules,
    own_library: &'a Path,
    libraries: HashMap<ModuleId, Library>,
    functions: HashMap<(ModuleId, u64), Rc<Function>>,
}

impl<'a> Definitions<'a> {
    pub fn new(modules: &'a Modules, settings: &'a Settings) -> Self {
        let own_library = Path::new(OsStr::from_bytes(&settings.library));
        Self { modules, own_library, libraries: HashMap::new(), functions: HashMap::new() }
    }

    pub fn get(&mut self, module: ModuleId, offset: u64) -> Option<Rc<Function>> {
        if let Some(known) = self.functions.get(&(module, offset)) {
            return Some(known.clone());
        }
        let file = self.modules.get(module)?;
        let function = match self.original_of_hook(&file, offset) {
            Some((module, offset)) => self.read(module, offset)?,
            None => self.read(module, offset)?,
        };
        Some(self.functions.entry((module, offset)).or_insert(Rc::new(function)).clone())
    }

    /// A program that looks up `malloc` in the C library gets seamsan's.
    fn original_of_hook(&self, file: &ModuleFile, offset: u64) -> Option<(ModuleId, u64)> {
        if file.path.file_name() != self.own_library.file_name() {
            return None;
        }
        let is_hook = |symbol: &crate::elf::Symbol| symbol.is_defined && symbol.addresses.start == offset;
        let name = file.inspect(|elf| elf.dynamic_symbols().find(is_hook).map(|it| it.name.to_vec()))??;
        let ids = (1..).map(ModuleId).map_while(|id| Some((id, self.modules.get(id)?)));
        let (id, libc) = { ids }.find(|(_, module)| module.path.ends_with("libc.so.6"))?;
        let address = libc.inspect(|elf| {
            let mut symbols = elf.dynamic_symbols();
            symbols.find(|it| it.is_defined && it.is_function && it.name == name).map(|it| it.addresses.start)
        });
        Some((id, address??))
    }

    fn read(&mut self, module: ModuleId, offset: u64) -> Option<Function> {
        let file = self.modules.get(module)?;
        let library = self.libraries.entry(module).or_insert_with(|| Library {
            symbols: file.inspect(Symbols::of_functions).unwrap_or_default(),
            debug_info: DebugInfo::load(&file),
        });
        let symbols = library.symbols.at(offset);
        let names: Vec<_> = symbols.iter().map(|symbol| library.symbols.name_of(symbol)).collect();
        // Compilers and linkers merge functions with the same code, whose pointers may be to different things.
        let is_merged = names.iter().any(|name| !name.contains(&names[0]));
        let reach = if is_merged { Reach::Values } else { Reach::Pointees };
        let debug_info = library.debug_info.as_mut();
        let found = debug_info.and_then(|it| it.with_function(offset, |entry| types::of_function(entry, reach)));
        let (signature, line) = found.unzip();
        let unread = signature.as_ref().zip(symbols.first()).and_then(|(signature, symbol)| {
            file.inspect(|elf| unread_parameters(elf, offset, symbol.size, signature))?
        });
        let name = names.into_iter().next().unwrap_or_else(|| format!("{offset:#x}"));
        Some(Function { name, module, offset, signature, line: line.flatten(), unread: unread.unwrap_or_default() })
    }

    pub fn coverage(&self) -> ForeignFunctions {
        let without: Vec<_> = self.functions.values().filter(|function| function.signature.is_none()).collect();
        let files = without.iter().filter_map(|function| self.modules.get(function.module));
        // seamsan's own hooks stand for the C library's functions.
        let path = |path: &Path| match path.file_name() == self.own_library.file_name() {
            true => "libc.so.6".to_owned(),
            false => path.to_string_lossy().into_owned(),
        };
        ForeignFunctions {
            compared: (self.functions.len() - without.len()) as u64,
            not_compared: without.len() as u64,
            modules: files.map(|file| path(&file.path)).collect::<BTreeSet<_>>(),
        }
    }
}

fn unread_parameters(elf: &Elf, address: u64, size: u64, signature: &Signature) -> Option<Vec<usize>> {
    // A parameter that lives further than this is read somewhere.
    const MAX_CODE: u64 = 64 << 10;
    let code = elf.bytes_at(address, size.min(MAX_CODE))?;
    let is_unread =
        |&index: &usize| home_of(signature, index).is_some_and(|it| !crate::arch::may_read(code, address, it));
    Some((0..signature.parameters.len()).filter(is_unread).collect())
}
