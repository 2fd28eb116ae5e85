//! Compares two copies of a symbol by their files: the code, and the types where there is debug information.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use seamsan_report::counted;
use seamsan_signatures::twins::{conflict, disagreement, lacks_arguments};
use seamsan_wire::foreign::{Signature, Type, Value};
use seamsan_wire::scene::SymbolKind;

use super::facts::Difference;
use crate::arch;
use crate::elf::Elf;
use crate::mapped::Mapped;
use crate::modules::ModuleFile;
use crate::symbols::debug_info::DebugInfo;
use crate::symbols::types::{self, Reach};

pub struct Twin<'a> {
    pub file: &'a ModuleFile,
    pub addresses: Range<u64>,
}

#[derive(Default)]
pub struct Twins {
    contents: HashMap<PathBuf, Option<Mapped>>,
    debug_info: HashMap<PathBuf, Option<DebugInfo>>,
}

struct Source {
    signature: Signature,
    line: Option<u32>,
    producer: Option<String>,
}

impl Twins {
    pub fn compare(&mut self, kind: SymbolKind, expected: &Twin, bound: &Twin) -> Difference {
        match kind {
            SymbolKind::Function => self.compare_functions(expected, bound),
            SymbolKind::Variable | SymbolKind::Constant => self.compare_variables(expected, bound),
        }
    }

    fn compare_functions(&mut self, expected: &Twin, bound: &Twin) -> Difference {
        let codes = self.code_of(expected).zip(self.code_of(bound));
        if codes.is_none_or(|(one, other)| arch::is_same_code(&one, &other)) {
            return Difference::None;
        }
        let Some((one, other)) = self.source_of(expected).zip(self.source_of(bound)) else { return Difference::Code };
        if let Some((expected, bound)) = disagreement(&one.signature, &other.signature) {
            return types_differ(expected, bound);
        }
        if lacks_arguments(&one.signature, &other.signature) {
            let count = |source: &Source| counted(source.signature.parameters.len() as u64, "parameter");
            return Difference::Types { expected: count(&one), bound: count(&other) };
        }
        if one.line == other.line && one.producer != other.producer { Difference::Build } else { Difference::Code }
    }

    fn compare_variables(&mut self, expected: &Twin, bound: &Twin) -> Difference {
        let sizes = [expected, bound].map(|twin| twin.addresses.end.saturating_sub(twin.addresses.start));
        if sizes.contains(&0) {
            return Difference::None;
        }
        if sizes[0] != sizes[1] {
            return Difference::Size { expected: sizes[0], bound: sizes[1] };
        }
        let mut type_of =
            |twin: &Twin| self.debug_info_of(twin)?.with_variable(twin.addresses.start, types::of_variable);
        match type_of(expected).and_then(|one| Some((one, type_of(bound)?))) {
            Some((one, other)) if conflict(&one.kind, &other.kind) => types_differ(&one, &other),
            _ => Difference::None,
        }
    }

    fn code_of(&mut self, twin: &Twin) -> Option<Vec<u8>> {
        let map = || Mapped::open(twin.file.readable_path()?).ok();
        let contents = self.contents.entry(twin.file.path.clone()).or_insert_with(map).as_ref()?;
        let Range { start, end } = twin.addresses;
        Elf::parse(contents)?.bytes_at(start, end.checked_sub(start)?).map(Into::into)
    }

    fn source_of(&mut self, twin: &Twin) -> Option<Source> {
        self.debug_info_of(twin)?.with_function(twin.addresses.start, |entry| {
            let producer = entry.producer();
            types::of_function(entry, Reach::Pointees).map(|(signature, line)| Source { signature, line, producer })
        })
    }

    fn debug_info_of(&mut self, twin: &Twin) -> Option<&mut DebugInfo> {
        self.debug_info.entry(twin.file.path.clone()).or_insert_with(|| DebugInfo::load(twin.file)).as_mut()
    }
}

/// Two types may be spelled alike. Then their sizes or their fields tell them apart.
fn types_differ(expected: &Value, bound: &Value) -> Difference {
    let describe = |value: &Value| {
        let inner = if let Type::Pointer(target, _) = &value.kind { target } else { &value.kind };
        match inner {
            Type::Record(record) if expected.spelling == bound.spelling => {
                let names: Vec<_> = record.fields.iter().map(|field| field.name.as_str()).collect();
                let fields = seamsan_report::shorten(&names.join(", "), MAX_FIELD_CHARACTERS);
                format!("`{}` with {} ({fields})", value.spelling, counted(record.size, "byte"))
            }
            _ => format!("`{}`", value.spelling),
        }
    };
    Difference::Types { expected: describe(expected), bound: describe(bound) }
}

const MAX_FIELD_CHARACTERS: usize = 80;
