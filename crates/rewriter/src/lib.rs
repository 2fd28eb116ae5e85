//! Makes a copy of a module's code that tests each access to the heap.
//!
//! The module itself keeps its calls, so that return addresses, function pointers and unwind tables stay as they are.
//! Jumps over each function's entry and each return site lead into the copy. Whatever is not understood is left alone.
#![forbid(unsafe_code)]

mod instruction;
mod liveness;
mod module;
mod patches;
mod program;
mod unwinding;
mod x86_64;

use seamsan_wire::image::{Image, Patch, Place};

use module::Module;
use program::Program;
use x86_64 as arch;

/// It differs between any two builds that may make different copies.
pub const VERSION: &str = env!("REWRITER_VERSION");

/// Why a whole module is left alone.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("its file is not an x86-64 program or library")]
    Unreadable,
    #[error("it has no unwind tables, which tell where its functions are")]
    NoFunctions,
    #[error("the loader changes its code")]
    TextRelocations,
    #[error("its code relies on staying where it is")]
    Immovable,
    #[error("it has too much code")]
    TooLarge,
}

pub struct Rewritten {
    /// What a process maps.
    pub contents: Vec<u8>,
    pub image: Image,
}

/// How many tests a copy has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// Accesses near each other share one, which is enough to tell whether they all lie in a block.
    Shared,
    /// Each has its own, and so sees whether the bytes that it reads were ever set.
    Each,
}

pub fn rewrite(file: &[u8], grain: Grain) -> Result<Rewritten, Refusal> {
    let module = Module::read(file)?;
    let mut program = Program::decode(&module);
    let plan = patches::plan(&mut program);
    let copy = arch::emit(&module, &program, &plan, &liveness::before_each(&program), grain);

    let patches = plan.jumps.iter().map(|jump| Patch {
        at: jump.at,
        target: if jump.is_short { jump.to } else { copy.offsets[jump.to as usize] },
        is_short: jump.is_short,
        replaced: std::array::from_fn(|index| module.text.get(jump.at as usize + index).copied().unwrap_or(0)),
    });
    let patches: Vec<_> = patches.flat_map(Patch::to_words).collect();
    // A jump to a function goes by way of its entry, which a plug-in may divert.
    let mut translations = copy.offsets;
    for function in program.functions.iter().filter(|function| plan.is_patched(function.range.start)) {
        translations[function.range.start as usize] = 0;
    }

    let mut contents = copy.code;
    let code = 0..contents.len();
    let mut append = |words: &[u32]| {
        contents.resize(contents.len().next_multiple_of(4), 0);
        let start = contents.len();
        contents.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        start..contents.len()
    };
    let image = Image {
        text: module.start..module.start + module.text.len() as u64,
        code,
        relocations: append(&copy.relocations),
        translations: append(&translations),
        places: append(&copy.places.into_iter().flat_map(Place::to_words).collect::<Vec<_>>()),
        patches: append(&patches),
        accesses: program.accesses,
        checked: plan.checked,
    };
    Ok(Rewritten { contents, image })
}
