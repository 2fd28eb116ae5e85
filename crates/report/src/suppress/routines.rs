//! The names that other tools give to the heap's and the C library's functions. They show those as frames, where
//! seamsan's stacks start at the caller.

use crate::{Finding, Kind};

const NEW: &[&str] = &["_Znwm", "_ZnwmRKSt9nothrow_t", "_ZnwmSt11align_val_t", "operator new(unsigned long)"];
const NEW_ARRAY: &[&str] = &["_Znam", "_ZnamRKSt9nothrow_t", "_ZnamSt11align_val_t", "operator new[](unsigned long)"];
const C_ALLOCATORS: &[&str] =
    &["malloc", "calloc", "realloc", "reallocarray", "memalign", "posix_memalign", "aligned_alloc", "valloc"];
const RELEASERS: &[&str] = &["free", "realloc", "_ZdlPv", "_ZdlPvm", "_ZdaPv", "_ZdaPvm"];
/// Functions with another that is the same code, or that they end by jumping to.
const ALIASES: [(&str, &str); 10] = [
    ("memcpy", "memmove"),
    ("memmove", "memcpy"),
    ("strdup", "memmove"),
    ("strdup", "memcpy"),
    ("strndup", "memmove"),
    ("strndup", "memcpy"),
    ("memcmp", "bcmp"),
    ("bcmp", "memcmp"),
    ("strchr", "index"),
    ("strrchr", "rindex"),
];

/// Every function of the family that made a leaked block, or that could have made a bad free.
pub(super) fn heap_family(finding: &Finding) -> Vec<&str> {
    match (finding.kind, finding.block.as_ref().map_or("", |block| block.allocator.as_str())) {
        (Kind::DoubleFree | Kind::InvalidFree | Kind::MismatchedFree, _) => RELEASERS.to_vec(),
        (Kind::Leak, "new") => NEW.to_vec(),
        (Kind::Leak, "new[]") => NEW_ARRAY.to_vec(),
        (Kind::Leak, name) => [&[name], C_ALLOCATORS].concat(),
        _ => Vec::new(),
    }
}

/// The names of the very function that made a leaked block, as far as it is known.
pub(super) fn allocator(finding: &Finding) -> Vec<&str> {
    let Some(block) = &finding.block else { return Vec::new() };
    let called = finding.stacks.alloc.iter().find(|frame| !frame.inlined).and_then(|frame| frame.callee.as_deref());
    let functions = match block.allocator.as_str() {
        "new" => NEW,
        "new[]" => NEW_ARRAY,
        _ => &[],
    };
    [block.allocator.as_str()].into_iter().chain(called).chain(functions.iter().copied()).collect()
}

/// A function's name, and the others under which a stack may show it.
pub(super) fn with_aliases(routine: &str) -> impl Iterator<Item = &str> {
    let aliases = ALIASES.into_iter().filter(move |&(name, _)| name == routine).map(|(_, alias)| alias);
    [routine].into_iter().chain(aliases)
}
