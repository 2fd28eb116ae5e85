//! The words for what holds a site's blocks, and the advice that follows.

use std::path::Path;

use seamsan_report::{file_name, grouped, own_line};
use seamsan_wire::memory::{Holder, Limit, Link, Root, Variable};
use seamsan_wire::{BlockKind, ModuleId};

use crate::symbols::{Detail, Symbolizer};

const BATCH_JOB: &str = "a batch job that builds its result looks the same, and is no bug: suppress this finding, or \
                         use --growth only on work that repeats.";

pub fn help(holder: Option<&Holder>, directory: &Path, symbolizer: &mut Symbolizer) -> Vec<String> {
    let Some(holder) = holder else {
        return vec![
            "what holds the blocks was not found out. `seamsan snapshot` looks for it.".into(),
            BATCH_JOB.into(),
        ];
    };
    let fact = format!("the blocks are {}.", held_by(holder, directory, symbolizer));
    let cure = match (&holder.root, &holder.limit) {
        (Root::Nothing, _) => return vec![fact, "free each, or drop its reference, when you are done with it.".into()],
        (_, Some(_)) => "the collection has a limit, but its entries themselves keep growing.",
        (_, None) => "remove what is no longer needed, or give the collection a limit.",
    };
    vec![fact, cure.into(), BATCH_JOB.into()]
}

pub fn help_for_limit(Limit { container, entries, max_entries }: &Limit) -> String {
    let (entries, max_entries) = (grouped(*entries), grouped(*max_entries));
    format!("this is no error: {container} holds the blocks, and had {entries} of at most {max_entries} entries.")
}

/// Such as "held by a `list` object made at app.py:12, under the name `results`".
pub fn held_by(Holder { path, root, .. }: &Holder, directory: &Path, symbolizer: &mut Symbolizer) -> String {
    let name = match root {
        Root::Variable(Variable::Global { name }) => Some(name),
        _ => None,
    };
    let root = match root {
        Root::Nothing => return "lost: nothing that the program can reach points to them".into(),
        Root::Managed(words) => return format!("held by {words}"),
        Root::Variable(Variable::Global { name }) => format!("the global `{name}`"),
        Root::Variable(Variable::Local { name, function }) => format!("the local variable `{name}` of `{function}`"),
        Root::Variable(Variable::Unnamed { function }) => format!("an unfinished expression in `{function}`"),
        Root::Other => "a local variable, or memory outside the heap".into(),
        &Root::Internal(module) => format!("the internal state of {}", module_name(module, symbolizer)),
        &Root::Global { module, offset } => match global_name(module, offset, symbolizer) {
            Some(name) => format!("the global `{name}` in {}", module_name(module, symbolizer)),
            None => format!("a global in {}", module_name(module, symbolizer)),
        },
    };
    // A collection's table says less than the object that it belongs to.
    let is_object = |link: &&Link| link.block.kind == BlockKind::Object;
    let Some(holder) = path.iter().take(2).find(is_object).or(path.first()) else { return format!("held by {root}") };
    let stack = symbolizer.stack(&holder.block.alloc.frames, Detail::Full);
    let origin = own_line(&stack, directory).map_or(String::new(), |line| format!(" made at {line}"));
    let way = match path.iter().find_map(|link| link.name.as_ref()).or(name) {
        Some(name) => format!("under the name `{name}`"),
        None => format!("to which {root} leads"),
    };
    format!("held by {}{origin}, {way}", holder.block.description)
}

fn module_name(module: ModuleId, symbolizer: &Symbolizer) -> String {
    let module = symbolizer.modules.get(module);
    module.map_or("a library".into(), |module| file_name(&module.path.to_string_lossy()).to_owned())
}

fn global_name(module: ModuleId, offset: u64, symbolizer: &Symbolizer) -> Option<String> {
    symbolizer.modules.get(module)?.inspect(|elf| {
        let symbol = elf.symbols().find(|it| !it.is_function && it.addresses.contains(&offset))?;
        crate::symbols::dwarf::named(Some(&String::from_utf8_lossy(symbol.name)), None).function
    })?
}
