//! Turns what a process has sent into [`Facts`], with what its modules' files add.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use nix::libc::SIGABRT;
use seamsan_report::{Finding, Frame, outline_name};
use seamsan_wire::ownership::Origin;
use seamsan_wire::scene::{self, Linkage, SymbolKind};
use seamsan_wire::{Cause, Incident, ModuleId};

use super::facts::*;
use super::twins::{Twin, Twins};
use crate::findings::{is_stack_end, library};
use crate::modules::ModuleFile;
use crate::runtimes;
use crate::symbols::{Detail, Symbolizer, dwarf};

/// Far more than any report shows. A C++ library shares thousands of symbols with its twin.
const MAX_BINDINGS: usize = 64;

pub struct Gatherer<'g, 'a> {
    pub twins: &'g mut Twins,
    pub symbolizer: &'g mut Symbolizer<'a>,
}

/// A frame of machine code in the failing stack.
struct Call {
    module: ModuleId,
    offset: u64,
    /// The symbol that it calls through its module's imports.
    callee: Option<String>,
}

impl Gatherer<'_, '_> {
    pub fn of_failure(&mut self, failure: Finding, incident: &Incident) -> Facts {
        let scene = &incident.scene;
        let signal = if let Cause::Signal(signal) = &incident.cause { Some(signal) } else { None };
        let calls = self.calls_in(incident);
        let stack = &failure.stacks.access;
        let abi_mismatch = runtimes::ALL.iter().find_map(|it| it.abi_mismatch(stack, self.symbolizer.modules));
        let is_outside = |frame: &&_| matches!(frame, seamsan_wire::Frame::Native { internal: false, .. });
        Facts {
            is_abort: signal.is_some_and(|signal| signal.number == SIGABRT),
            is_stack_overflow: signal.is_some_and(is_stack_end),
            bindings: self.bindings_in_contact(&scene.linkage, &calls, stack),
            shadows: self.shadows_of(&scene.linkage, &calls),
            unload: signal.and_then(|signal| self.unload_at(signal.address, &scene.unloads)),
            ended_runtime: scene.ended_runtime.clone(),
            unlocked_runtime: scene.unlocked_runtime.clone(),
            called: signal.and(incident.stack.frames.iter().find(is_outside)).and_then(|it| self.symbolizer.callee(it)),
            openmp_runtimes: self.openmp_runtimes(&scene.linkage, &calls),
            abi_mismatch,
            last_words: last_words(&scene.last_words),
            other_threads: scene
                .other_threads
                .iter()
                .map(|it| self.symbolizer.stack(&it.frames, Detail::Full))
                .collect(),
            failure,
        }
    }

    fn file(&self, module: ModuleId) -> Option<Arc<ModuleFile>> {
        self.symbolizer.modules.get(module)
    }

    fn library(&mut self, module: ModuleId, linkage: &Linkage) -> Option<Library> {
        let load = linkage.loads.iter().find(|(loaded, _)| *loaded == module);
        let loaded = load.map(|(_, stack)| self.caller_of_loader(stack)).unwrap_or_default();
        Some(Library { loaded, ..library_of(&*self.file(module)?) })
    }

    /// It is the same for all that one call has loaded.
    fn caller_of_loader(&mut self, stack: &seamsan_wire::Stack) -> Vec<Frame> {
        let frames = self.symbolizer.stack(&stack.frames, Detail::Full).into_iter().skip_while(is_system);
        frames.map(|frame| Frame { callee: None, ..frame }).collect()
    }

    fn frame_at(&mut self, module: ModuleId, offset: u64) -> Frame {
        let frame = seamsan_wire::Frame::Native { module, offset, internal: false };
        self.symbolizer
            .stack(&[frame], Detail::Full)
            .pop()
            .map(|frame| Frame { callee: None, ..frame })
            .unwrap_or_default()
    }

    fn calls_in(&mut self, incident: &Incident) -> Vec<Call> {
        let Linkage { bindings, dependencies, .. } = &incident.scene.linkage;
        let may_matter = !bindings.is_empty() || !dependencies.is_empty();
        let call = |frame: &seamsan_wire::Frame| {
            let &seamsan_wire::Frame::Native { module, offset, .. } = frame else { return None };
            Some(Call { module, offset, callee: may_matter.then(|| self.symbolizer.callee(frame)).flatten() })
        };
        incident.stack.frames.iter().filter_map(call).collect()
    }

    fn bindings_in_contact(&mut self, linkage: &Linkage, calls: &[Call], stack: &[Frame]) -> Vec<Binding> {
        let classes = self.failing_classes(calls, stack);
        let is_same_class =
            |symbol| !classes.is_empty() && class_of(&demangled(symbol)).is_some_and(|it| classes.contains(&it));
        let innermost = stack.iter().find(|frame| frame.module.is_some() && !is_system(frame));
        let mut found = Vec::new();
        for binding in &linkage.bindings {
            let has_failed = |module| self.file(module).zip(innermost).is_some_and(|(file, frame)| file.holds(frame));
            let contact = match binding.kind {
                SymbolKind::Function if passes_through(binding, calls) => Contact::Through,
                SymbolKind::Function if !binding.is_weak && is_same_class(&binding.symbol) => Contact::SameClass,
                SymbolKind::Variable if has_failed(binding.user) || has_failed(binding.bound.module) => Contact::Shared,
                _ => continue,
            };
            found.push((binding, contact, self.difference(binding)));
        }
        found.sort_by_key(|(binding, contact, difference)| {
            (*contact != Contact::Through, std::cmp::Reverse(difference.clone()), binding.is_weak)
        });
        found.truncate(MAX_BINDINGS);
        let describe = |(binding, contact, difference)| self.describe(binding, difference, contact, linkage);
        found.into_iter().filter_map(describe).collect()
    }

    /// In a stripped library, or after a jump to nowhere, only the call to the failing function tells its name.
    fn failing_classes(&self, calls: &[Call], stack: &[Frame]) -> Vec<String> {
        let Some(failing) = stack.iter().find(|frame| !frame.is_c_library() && !frame.inlined) else {
            return Vec::new();
        };
        let is_failing = |call: &&Call| self.file(call.module).is_some_and(|file| file.holds(failing));
        let mut outwards = calls.iter().skip_while(|call| !is_failing(call));
        let (innermost, caller) = (outwards.next(), outwards.find(|call| !is_failing(call)));
        let callers = innermost.into_iter().chain(caller.filter(|_| failing.function.is_none()));
        let called = callers.filter_map(|call| call.callee.as_deref()).map(demangled);
        called.chain(failing.function.clone()).filter_map(|function| class_of(&function)).collect()
    }

    /// Those that are wrong whatever the program does.
    pub fn harmful_bindings(&mut self, linkage: &Linkage) -> Vec<Binding> {
        let mut has_types = HashMap::new();
        let mut harmful = Vec::new();
        for binding in &linkage.bindings {
            let modules = [binding.expected.module, binding.bound.module];
            // A healthy run must not wait for debug files, nor for a search through a wheel's variables.
            let is_cheap = modules.into_iter().all(|module| {
                let file = self
                    .file(module)
                    .filter(|it| binding.kind == SymbolKind::Function || it.origin != Origin::Installed);
                let has_debug_info =
                    |file: &ModuleFile| file.inspect(|elf| elf.has_section(".debug_info")) == Some(true);
                file.is_some_and(|file| *has_types.entry(module).or_insert_with(|| has_debug_info(&file)))
            });
            let [expected, bound] =
                [&binding.expected, &binding.bound].map(|it| it.addresses.end.wrapping_sub(it.addresses.start));
            if is_cheap || binding.kind == SymbolKind::Variable && expected != bound {
                let difference = self.difference(binding);
                harmful.extend((difference > Difference::Code).then_some((binding, difference)));
            }
        }
        let describe = |(binding, difference)| self.describe(binding, difference, Contact::None, linkage);
        harmful.into_iter().take(MAX_BINDINGS).filter_map(describe).collect()
    }

    fn difference(&mut self, binding: &scene::Binding) -> Difference {
        let Some((one, other)) = self.file(binding.expected.module).zip(self.file(binding.bound.module)) else {
            return Difference::None;
        };
        let expected = Twin { file: &one, addresses: binding.expected.addresses.clone() };
        self.twins.compare(binding.kind, &expected, &Twin { file: &other, addresses: binding.bound.addresses.clone() })
    }

    fn describe(
        &mut self,
        binding: &scene::Binding,
        difference: Difference,
        contact: Contact,
        linkage: &Linkage,
    ) -> Option<Binding> {
        let name = demangled(&binding.symbol);
        let mut definition = |definition: &scene::Definition| {
            let place = self.frame_at(definition.module, definition.addresses.start);
            let place = Frame { function: Some(name.clone()), nearest: None, ..place };
            Some(Definition { library: self.library(definition.module, linkage)?, place })
        };
        let (expected, bound) = (definition(&binding.expected)?, definition(&binding.bound)?);
        let user = self.library(binding.user, linkage)?;
        Some(Binding { name, kind: binding.kind, is_weak: binding.is_weak, user, expected, bound, difference, contact })
    }

    /// A distribution sees to it that libraries of one name can stand in for each other, so its own are left out.
    pub fn shadows(&mut self, linkage: &Linkage) -> Vec<Shadow> {
        let is_bundled = |dependency: &&scene::Dependency| {
            let files = self.file(dependency.provider).map(|it| it.path.clone()).zip(on_search_path(dependency));
            files.is_some_and(|(taken, other)| !library::is_distributed(&taken) && !library::is_distributed(&other))
        };
        let bundled: Vec<_> = linkage.dependencies.iter().filter(is_bundled).collect();
        let mut shadows: Vec<_> = bundled.into_iter().filter_map(|it| self.shadow(it, linkage, None)).collect();
        shadows.sort_by(|one, other| one.passed_over.path.cmp(&other.passed_over.path));
        shadows.dedup_by(|one, other| one.passed_over.path == other.passed_over.path);
        shadows
    }

    /// Those whose user calls the library that it got.
    fn shadows_of(&mut self, linkage: &Linkage, calls: &[Call]) -> Vec<Shadow> {
        let shadow = |dependency: &scene::Dependency| {
            let crossing =
                calls.windows(2).find(|it| it[0].module == dependency.provider && it[1].module == dependency.user)?;
            self.shadow(dependency, linkage, crossing[1].callee.as_deref())
        };
        linkage.dependencies.iter().filter_map(shadow).collect()
    }

    fn shadow(&mut self, dependency: &scene::Dependency, linkage: &Linkage, called: Option<&str>) -> Option<Shadow> {
        let (taken, other) = (self.file(dependency.provider)?, ModuleFile::unloaded(&on_search_path(dependency)?)?);
        let code =
            |file: &ModuleFile| file.inspect(|elf| elf.section(".text").map(|it| xxhash_rust::xxh3::xxh3_64(&it)))?;
        if other.path == taken.path || code(&other)? == code(&taken)? {
            return None;
        }
        let call = called.and_then(|symbol| {
            let [expected, bound] =
                [&other, &*taken].map(|file| Some(Twin { file, addresses: file.inspect(|elf| elf.export(symbol))?? }));
            Some((demangled(symbol), self.twins.compare(SymbolKind::Function, &expected?, &bound?)))
        });
        let (user, taken) = (self.library(dependency.user, linkage)?, self.library(dependency.provider, linkage)?);
        Some(Shadow { user, taken, passed_over: library_of(&other), call })
    }

    fn unload_at(&mut self, address: u64, unloads: &[scene::Unload]) -> Option<Unload> {
        let unload = unloads.iter().rfind(|unload| unload.addresses.contains(&address))?;
        let loaded = self.caller_of_loader(&unload.loaded);
        Some(Unload {
            library: Library { loaded, ..library_of(&*self.file(unload.module)?) },
            addresses: unload.addresses.clone(),
            unloaded: self.symbolizer.stack(&unload.unloaded.frames, Detail::Full),
            target: self.frame_at(unload.module, address.wrapping_sub(unload.bias)),
        })
    }

    fn openmp_runtimes(&mut self, linkage: &Linkage, calls: &[Call]) -> Vec<OpenMpRuntime> {
        let exports = |module, name| self.file(module).and_then(|file| file.inspect(|elf| elf.export(name))?).is_some();
        let is_runtime = |module: &ModuleId| exports(*module, "omp_get_max_threads");
        if !calls.iter().map(|call| call.module).collect::<BTreeSet<_>>().iter().any(is_runtime) {
            return Vec::new();
        }
        let runtimes = linkage.loads.iter().map(|&(module, _)| module).filter(is_runtime);
        let runtimes: Vec<_> = runtimes.map(|module| (module, exports(module, "__kmpc_fork_call"))).collect();
        let describe = |(module, refuses_company)| {
            Some(OpenMpRuntime { library: self.library(module, linkage)?, refuses_company })
        };
        runtimes.into_iter().filter_map(describe).collect()
    }
}

fn on_search_path(dependency: &scene::Dependency) -> Option<PathBuf> {
    let folders = std::env::split_paths(OsStr::from_bytes(&dependency.search_path)).filter(|it| it.is_absolute());
    folders.map(|folder| folder.join(OsStr::from_bytes(&dependency.name))).find(|path| path.is_file())
}

fn library_of(file: &ModuleFile) -> Library {
    let path = file.path.to_string_lossy().into_owned();
    Library {
        package: library::package(&path),
        path,
        is_installed: file.origin == Origin::Installed,
        is_executable: file.inspect(|elf| elf.interpreter().is_some()) == Some(true),
        loaded: Vec::new(),
    }
}

/// The bound copy may have jumped on to another function, and then only the call names it.
fn passes_through(binding: &scene::Binding, calls: &[Call]) -> bool {
    calls.windows(2).any(|pair| {
        let (inner, outer) = (&pair[0], &pair[1]);
        let is_in_copy = inner.module == binding.bound.module && binding.bound.addresses.contains(&inner.offset);
        outer.module == binding.user && (is_in_copy || outer.callee.as_ref() == Some(&binding.symbol))
    })
}

fn demangled(symbol: &str) -> String {
    dwarf::named(Some(symbol), None).function.unwrap_or_default()
}

/// `std` alone is no class.
fn class_of(function: &str) -> Option<String> {
    outline_name(function).rsplit_once("::").map(|(class, _)| class.to_owned()).filter(|class| class != "std")
}

fn last_words(words: &scene::LastWords) -> LastWords {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    // A type is mangled as in the name of its `type_info`.
    let type_name =
        |name: &[u8]| demangled(&format!("_ZTI{}", text(name))).trim_start_matches("typeinfo for ").to_owned();
    LastWords {
        abort_message: text(&words.abort_message),
        exception: words.exception.as_ref().map(|(name, what)| (type_name(name), text(what))),
        error_output: text(&words.error_output),
    }
}
