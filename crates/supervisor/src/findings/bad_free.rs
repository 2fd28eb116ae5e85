//! Calls that free what they must not.

use seamsan_report::{Access, Kind, Operation, Severity, grouped};
use seamsan_wire::ownership::is_system_library;
use seamsan_wire::{Block, Frame, FreeProblem, Incident, Stack};

use super::bytes;
use super::draft::{Actor, Draft, Event};
use crate::elf::Elf;
use crate::modules::Modules;

pub struct BadFree {
    function: String,
    problem: FreeProblem,
    /// The block that the address lies in or near.
    is_freed: bool,
}

pub fn draft(address: u64, function: &str, problem: FreeProblem, incident: &Incident, modules: &Modules) -> Draft {
    let block = incident.block.as_ref();
    let (kind, cause) = match (problem, block) {
        (FreeProblem::AlreadyFreed, Some(_)) => {
            (Kind::DoubleFree, "two owners each free this block. Decide on one, and clear the other's pointer.".into())
        }
        (FreeProblem::WrongFamily, Some(block)) => {
            (Kind::MismatchedFree, format!("what {} allocates must go to {}.", block.allocator, block.releaser))
        }
        (FreeProblem::WrongAlignment, Some(_)) => {
            let cause = "give the alignment to both operators or to neither. A base class may lack a virtual destructor, \
                         or a file may be built without C++17.";
            (Kind::MismatchedFree, cause.into())
        }
        (FreeProblem::WrongSize(_), Some(_)) if function == "free" => {
            (Kind::MismatchedFree, "give it the size that was asked for when the block was allocated.".into())
        }
        (FreeProblem::WrongSize(_), Some(_)) => {
            let cause =
                "the object is deleted as another type than it was made as. Give its base class a virtual destructor.";
            (Kind::MismatchedFree, cause.into())
        }
        (FreeProblem::Forgotten, _) => (Kind::DoubleFree, "clear the pointer when the block is first freed.".into()),
        (_, Some(block)) => (Kind::InvalidFree, misplaced_help(block)),
        (_, None) => (
            Kind::InvalidFree,
            "it may point to the stack, to static data or into another allocator's memory, or may never have been set."
                .into(),
        ),
    };
    let is_freed = block.is_some_and(|block| block.free.is_some());
    let event = Event::BadFree(BadFree { function: function.into(), problem, is_freed });
    let mut draft = Draft { cause: Some(cause), ..Draft::new(kind, event) };
    let offset = block.map(|block| address.wrapping_sub(block.address) as i64);
    draft.finding.access = Some(Access { operation: Operation::Free, address, offset, size: None });
    if kind == Kind::MismatchedFree
        && block.is_some_and(|block| may_be_private_operator(function, block, &incident.stack, modules))
    {
        draft.finding.severity = Severity::Note;
        draft.advise_only(
            "the module has its own operator new and delete on top of malloc, so this is probably correct.",
        );
    }
    draft
}

pub fn sentence(draft: &Draft, call: &BadFree) -> Option<String> {
    let given = match (call.problem, &draft.finding.block) {
        (FreeProblem::AlreadyFreed, Some(block)) => format!("{} that was already freed", block.description),
        (FreeProblem::WrongFamily, Some(block)) => format!("{} that came from {}", block.description, block.allocator),
        (FreeProblem::WrongAlignment, Some(block)) => {
            format!("{} that came from {} with another alignment", block.description, block.allocator)
        }
        (FreeProblem::WrongSize(size), Some(block)) => {
            format!("a size of {} for {} of {}", bytes(size), block.description, bytes(block.size))
        }
        (FreeProblem::Forgotten, _) => "a block that was freed too long ago for its stacks to be kept".into(),
        (_, Some(block)) => misplaced(draft.finding.access.as_ref()?.address, block, call.is_freed),
        (_, None) => "an address that is not in the heap".into(),
    };
    Some(match draft.actor {
        Actor::Collector(name) => format!("{name} freed {given}"),
        _ => format!("{} was given {given}", call.function),
    })
}

fn misplaced(address: u64, block: &seamsan_report::Block, is_freed: bool) -> String {
    let (distance, side) = match address.checked_sub(block.address) {
        None => (block.address - address, "before"),
        Some(offset) if offset < block.size => (offset, "inside"),
        Some(offset) => (offset - block.size, "after"),
    };
    let state = if is_freed { " that was already freed" } else { "" };
    format!("an address {} {side} {} of {}{state}", bytes(distance), block.description, bytes(block.size))
}

fn misplaced_help(block: &Block) -> String {
    let is_count = |count: &u64| block.size.checked_sub(8).and_then(|size| size.checked_rem(*count)) == Some(0);
    match block.array_cookie.filter(is_count) {
        Some(count) => format!(
            "this address is the first element of a new[] array of {}. Free the whole array once, with delete[].",
            grouped(count)
        ),
        None => format!(
            "only the address that {} returned can be freed. Keep it when you move a pointer along.",
            block.allocator
        ),
    }
}

/// A module with a private C++ library calls `malloc` and `free` from operators that nobody else sees.
fn may_be_private_operator(function: &str, block: &Block, call: &Stack, modules: &Modules) -> bool {
    let c_call = match (block.allocator.as_str(), function) {
        ("malloc", "delete" | "delete[]") => &block.alloc,
        ("new" | "new[]", "free") => call,
        _ => return false,
    };
    // A private `delete` ends in a jump to `free`, so the module tells more than the frame's name.
    let Some(&Frame::Native { module, offset, .. }) = c_call.frames.first() else { return false };
    let Some(module) = modules.get(module) else { return false };
    // The system's libraries have no operators inlined, and `strdup` or `__cxa_demangle` there is no operator.
    let is_system = is_system_library(module.path.file_name().unwrap_or_default().as_encoded_bytes());
    let is_in_operator = |elf: &Elf| elf.symbols().any(|it| is_operator(it.name) && it.addresses.contains(&offset));
    module.inspect(|elf| if is_system { is_in_operator(elf) } else { has_private_operators(elf) }).unwrap_or(false)
}

/// Any form of the global `new`, `new[]`, `delete` or `delete[]` but for those that only place an object.
fn is_operator(name: &[u8]) -> bool {
    [b"_Znwm", b"_Znam", b"_ZdlP", b"_ZdaP"].iter().any(|prefix| name.starts_with(*prefix))
        && ![&b"_ZnwmPv"[..], b"_ZnamPv", b"_ZdlPvS_", b"_ZdaPvS_"].contains(&name)
}

fn has_private_operators(elf: &Elf) -> bool {
    // C and Rust have tables for exceptions too.
    let is_cxx = || {
        elf.dynamic_symbols().any(|symbol| symbol.name.starts_with(b"_Z") || symbol.name.starts_with(b"__gxx_"))
            || elf.section_contains(".rodata", b"N10__cxxabiv1")
    };
    let is_stripped_cxx = !elf.has_section(".symtab") && elf.has_section(".gcc_except_table") && is_cxx();
    elf.symbols().any(|symbol| symbol.is_defined && is_operator(symbol.name))
        || is_stripped_cxx && !elf.dynamic_symbols().any(|symbol| is_operator(symbol.name))
}
