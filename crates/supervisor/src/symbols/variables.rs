//! Where a module's locals and globals lie, for the checks of their bounds.
#![expect(non_upper_case_globals, reason = "DWARF's own names")]

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gimli::constants::*;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use seamsan_rewriter::{Anchor, Local, Variables};
use seamsan_wire::image::Label;

use super::debug_info::{DebugInfo, Entry, Location};
use super::dwarf;
use crate::arch;
use crate::elf::Elf;
use crate::modules::ModuleFile;

/// Ends the reading of a file whose entries form a cycle.
const MAX_DEPTH: usize = 64;
/// Programs walk from one variable to the next in sections of their own.
const USUAL_SECTIONS: [&str; 4] = [".data", ".bss", ".rodata", ".data.rel.ro"];
/// Rust's compiler lays many unnamed values over its variables, and checks its indexes itself.
const LANGUAGES: [&str; 3] = ["c", "c++", "fortran"];

pub fn of_module(module: &ModuleFile) -> Variables {
    let mut reader = Reader::default();
    if let Some(debug_info) = DebugInfo::load(module) {
        debug_info.for_each_unit(|unit| {
            if unit.language().map(dwarf::language_name).is_some_and(|language| LANGUAGES.contains(&language)) {
                reader.read_scope(&unit, None, 0);
            }
        });
    }
    let described = |(address, label): (u64, Label)| match reader.globals.remove(&address) {
        // A symbol's size also covers a flexible array.
        Some(declared) => (address, Label { size: label.size.max(declared.size), ..declared }),
        None => (address, label),
    };
    let globals = module.inspect(symbols).unwrap_or_default().into_iter().map(described).collect();
    Variables { locals: reader.locals, globals }
}

fn symbols(elf: &Elf) -> Vec<(u64, Label)> {
    let is_usual = |index| {
        elf.file.section_by_index(index).is_ok_and(|it| it.name().is_ok_and(|name| USUAL_SECTIONS.contains(&name)))
    };
    let all: Vec<_> =
        if elf.has_section(".symtab") { elf.file.symbols().collect() } else { elf.file.dynamic_symbols().collect() };
    let variables = all
        .into_iter()
        .filter(|it| it.kind() == SymbolKind::Data && it.size() > 0 && it.section_index().is_some_and(is_usual));
    let label =
        |name, size| Label { name: dwarf::named(name, None).function.unwrap_or_default(), size, ..Label::default() };
    variables.map(|symbol| (symbol.address(), label(symbol.name().ok(), symbol.size()))).collect()
}

#[derive(Default)]
struct Reader {
    locals: HashMap<u64, Rc<[Local]>>,
    globals: HashMap<u64, Label>,
}

/// The part of a function that is being read.
struct Scope<'a> {
    frame_base: Option<Anchor>,
    code: Vec<Range<u64>>,
    locals: &'a mut Vec<Local>,
}

impl Reader {
    fn read_scope(&mut self, entry: &Entry, mut scope: Option<Scope>, depth: usize) {
        for child in entry.children().iter().filter(|_| depth < MAX_DEPTH) {
            match (child.tag(), &mut scope) {
                (DW_TAG_namespace | DW_TAG_module, _) => self.read_scope(child, None, depth + 1),
                (DW_TAG_subprogram, _) => self.read_function(child, depth),
                (DW_TAG_lexical_block | DW_TAG_inlined_subroutine, Some(Scope { frame_base, locals, .. })) => {
                    self.read_scope(
                        child,
                        Some(Scope { frame_base: *frame_base, code: child.ranges(), locals }),
                        depth + 1,
                    );
                }
                (DW_TAG_variable | DW_TAG_formal_parameter, scope) => _ = self.read_variable(child, scope.as_mut()),
                _ => {}
            }
        }
    }

    fn read_function(&mut self, function: &Entry, depth: usize) {
        let frame_base = match function.location(DW_AT_frame_base) {
            Some(Location::FrameTop) => Some(Anchor::FrameTop),
            Some(Location::Register(register)) => arch::anchor(register),
            _ => None,
        };
        let (code, mut locals) = (function.ranges(), Vec::new());
        self.read_scope(function, Some(Scope { frame_base, code: code.clone(), locals: &mut locals }), depth + 1);
        let locals: Rc<[Local]> = locals.into();
        self.locals.extend(code.iter().filter(|_| !locals.is_empty()).map(|part| (part.start, locals.clone())));
    }

    fn read_variable(&mut self, entry: &Entry, scope: Option<&mut Scope>) -> Option<()> {
        let location = entry.location(DW_AT_location)?;
        let declared = entry
            .follow(DW_AT_abstract_origin)
            .or_else(|| entry.follow(DW_AT_specification))
            .unwrap_or_else(|| entry.clone());
        let kind = entry.follow(DW_AT_type).or_else(|| declared.follow(DW_AT_type))?;
        let layers = || {
            std::iter::successors(Some(kind.clone()), |it| it.follow(DW_AT_type).filter(|_| is_layer(it)))
                .take(MAX_DEPTH)
        };
        let label = Label {
            name: declared.name()?,
            size: size_of_type(&kind, 0)?,
            may_change_unseen: layers().any(|it| matches!(it.tag(), DW_TAG_volatile_type | DW_TAG_atomic_type)),
            declared: entry.declared().or_else(|| declared.declared()),
        };
        let (anchor, offset, scope) = match (location, scope) {
            (Location::Address(address), _) => return self.globals.insert(address, label).map(drop),
            (Location::FromFrameBase(offset), Some(scope)) => (scope.frame_base?, offset, scope),
            (Location::FromRegister(register, offset), Some(scope)) => (arch::anchor(register)?, offset, scope),
            _ => return None,
        };
        let is_pointer =
            layers().all(|it| it.tag() != DW_TAG_array_type) && layers().last()?.tag() == DW_TAG_pointer_type;
        scope.locals.push(Local { anchor, offset, scope: scope.code.clone(), is_pointer, label });
        Some(())
    }
}

/// Whether a type is that of its inner type, or several of them.
fn is_layer(kind: &Entry) -> bool {
    matches!(
        kind.tag(),
        DW_TAG_typedef
            | DW_TAG_const_type
            | DW_TAG_volatile_type
            | DW_TAG_restrict_type
            | DW_TAG_atomic_type
            | DW_TAG_array_type
    )
}

/// None if it is only known at run time.
fn size_of_type(kind: &Entry, depth: usize) -> Option<u64> {
    let inner = || size_of_type(&kind.follow(DW_AT_type).filter(|_| depth < MAX_DEPTH)?, depth + 1);
    match kind.tag() {
        _ if kind.has(DW_AT_data_location) => None,
        _ if kind.has(DW_AT_byte_size) => kind.number(DW_AT_byte_size),
        DW_TAG_pointer_type => Some(size_of::<usize>() as u64),
        DW_TAG_array_type => {
            kind.children().iter().try_fold(inner()?, |size, range| size.checked_mul(length_of(range)?))
        }
        _ => inner().filter(|_| is_layer(kind)),
    }
}

fn length_of(range: &Entry) -> Option<u64> {
    if range.has(DW_AT_count) {
        return range.number(DW_AT_count);
    }
    let usual_first = i64::from(range.language().map(dwarf::language_name) == Some("fortran"));
    let first = if range.has(DW_AT_lower_bound) { range.signed_number(DW_AT_lower_bound)? } else { usual_first };
    range.signed_number(DW_AT_upper_bound)?.checked_sub(first)?.checked_add(1)?.try_into().ok()
}
