//! Reads from a module's filled-in relocations which of its references lead elsewhere than it was built for.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{string::String, vec::Vec};

use seamsan_platform::arch::{ADDRESS_RELOCATION, SYMBOL_RELOCATIONS};
use seamsan_platform::loader::{self, Symbol};
use seamsan_platform::{environment, memory};
use seamsan_process::modules::{self, Module, Whose};
use seamsan_wire::ownership::is_system_library;
use seamsan_wire::scene::{Binding, Definition, Dependency, SymbolKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Only those whose harm can be shown without a failure.
    Provable,
    All,
}

/// The loaded modules, by the names under which others need them.
pub struct Libraries {
    by_name: BTreeMap<Vec<u8>, &'static Module>,
    preloaded: Vec<u8>,
}

/// Every process has one copy of it, and a module's own copy of one of its functions is only a fallback.
fn is_c_library(module: &Module) -> bool {
    let name = module.file_name();
    is_system_library(name) && !name.contains(&b'+')
        || name.starts_with(b"libm.so")
        || loader::is_own(module.range.start)
}

/// The C++ library's templates are in every module, and keep their layout from version to version.
fn is_standard_cxx(symbol: &[u8]) -> bool {
    let scope = symbol.strip_prefix(b"_Z").map(|name| name.strip_prefix(b"Z").unwrap_or(name));
    let scope = scope.map(|name| name.strip_prefix(b"NK").or_else(|| name.strip_prefix(b"N")).unwrap_or(name));
    scope.is_some_and(|name| name.starts_with(b"S") || name.starts_with(b"9__gnu_cxx"))
}

fn definition(module: &Module, symbol: Symbol) -> Definition {
    let in_file = |address: usize| address.wrapping_sub(module.bias) as u64;
    Definition { module: module.id, addresses: in_file(symbol.range().start)..in_file(symbol.range().end) }
}

fn kind_of(module: &Module, symbol: Symbol) -> SymbolKind {
    match module.segment_at(symbol.range().start) {
        _ if symbol.is_function() => SymbolKind::Function,
        Some((_, protection)) if protection & libc::PROT_WRITE != 0 => SymbolKind::Variable,
        _ => SymbolKind::Constant,
    }
}

impl Libraries {
    pub fn list() -> Self {
        let mut by_name = BTreeMap::new();
        for module in modules::loaded() {
            let name = module.link_map().soname().map_or_else(|| module.file_name().into(), memory::string_at);
            by_name.entry(name).or_insert(module);
        }
        Self { by_name, preloaded: environment::variable("LD_PRELOAD").unwrap_or_default() }
    }

    fn needed_by(&self, user: &Module) -> impl Iterator<Item = (Vec<u8>, &'static Module)> {
        let named = user.link_map().needed().map(memory::string_at);
        named
            .filter_map(|name| self.by_name.get(&name).map(|&module| (name, module)))
            .filter(|(_, it)| !is_c_library(it))
    }

    /// What is preloaded is meant to stand in for others.
    fn is_preloaded(&self, module: &Module) -> bool {
        self.preloaded.split(|byte| b": ".contains(byte)).any(|path| modules::file_name(path) == module.file_name())
    }

    pub fn dependencies_of(&self, user: &Module) -> Vec<Dependency> {
        let Some(listed) = user.link_map().search_path().map(memory::string_at) else { return Vec::new() };
        let folder = &user.path[..user.path.len() - user.file_name().len()];
        let expand = |entry: &[u8]| match [&b"$ORIGIN"[..], b"${ORIGIN}"].iter().find_map(|it| entry.strip_prefix(*it))
        {
            Some(rest) => [folder, rest].concat(),
            None => entry.into(),
        };
        let search_path = listed.split(|&byte| byte == b':').map(expand).collect::<Vec<_>>().join(&b':');
        let needed = self.needed_by(user).filter(|(_, provider)| !self.is_preloaded(provider));
        needed
            .map(|(name, it)| Dependency { user: user.id, name, search_path: search_path.clone(), provider: it.id })
            .collect()
    }

    pub fn bindings_of(&self, user: &'static Module, scope: Scope) -> Vec<Binding> {
        let is_wanted = |it: &Module| !is_c_library(it) && (scope == Scope::All || !is_system_library(it.file_name()));
        if !is_wanted(user) {
            return Vec::new();
        }
        let needed: Vec<_> = self.needed_by(user).map(|(_, module)| module).filter(|it| is_wanted(it)).collect();
        let (exports, mut seen, mut found) = (user.link_map().exports(), BTreeSet::new(), Vec::new());
        user.link_map().for_each_symbol_relocation(|relocation| {
            if !SYMBOL_RELOCATIONS.contains(&relocation.kind) && relocation.kind != ADDRESS_RELOCATION {
                return;
            }
            let target = memory::peek(relocation.place).wrapping_sub(relocation.addend);
            if user.range.contains(&target) {
                return;
            }
            let own = exports.definition(relocation.symbol);
            if own.is_none() && (needed.is_empty() || needed.iter().any(|module| module.range.contains(&target))) {
                return;
            }
            let Some(bound) = modules::known_at(target).filter(|it| is_wanted(it)) else { return };
            // SAFETY: the module is loaded.
            let name = unsafe { exports.name(relocation.symbol) };
            let in_needed = || needed.iter().find_map(|&module| Some((module, module.link_map().symbol(name)?)));
            if let Some(expected) = own.map(|symbol| (user, symbol)).or_else(in_needed)
                && let Some(symbol) = bound.link_map().symbol(name).filter(|symbol| symbol.range().start == target)
                && !self.is_preloaded(bound)
                && seen.insert(relocation.symbol)
            {
                let kind = kind_of(expected.0, expected.1);
                let may_be_provable = || match kind {
                    _ if is_standard_cxx(name) => false,
                    SymbolKind::Function => true,
                    // The tables of a class differ between released builds of one library.
                    SymbolKind::Variable if name.starts_with(b"_ZT") => user.whose == Whose::Own,
                    SymbolKind::Variable => !symbol.is_weak() || symbol.range().len() != expected.1.range().len(),
                    SymbolKind::Constant => false,
                };
                if scope == Scope::All || may_be_provable() {
                    found.push(Binding {
                        user: user.id,
                        symbol: String::from_utf8_lossy(name).into_owned(),
                        kind,
                        is_weak: expected.1.is_weak(),
                        expected: definition(expected.0, expected.1),
                        bound: definition(bound, symbol),
                    });
                }
            }
        });
        found
    }
}
