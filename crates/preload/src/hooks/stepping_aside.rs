//! Under `--production`, the hooks that cost time and that a sample does not need are taken out of the program's way.
//! A guard page stops these functions too, and the C++ library's operators lead to `malloc`.

use alloc::vec::Vec;

use seamsan_host::patch;
use seamsan_platform::arch::SYMBOL_RELOCATIONS;
use seamsan_platform::loader::{self, LinkMap, next};
use seamsan_platform::memory::peek;
use seamsan_process::modules;

use super::{cxx, redirect};

const NEEDLESS: &str = "memcpy memmove memset mempcpy __memcpy_chk __memmove_chk __mempcpy_chk __memset_chk bzero \
    strcpy stpcpy strncpy stpncpy strcat strncat strdup __strcpy_chk __stpcpy_chk __strncpy_chk __strcat_chk \
    __strncat_chk memcmp bcmp strcmp strncmp strcasecmp strncasecmp strlen strnlen wcslen memchr wmemchr memrchr \
    rawmemchr strchrnul strchr strpbrk strstr strrchr strspn strcspn sprintf snprintf vsprintf vsnprintf \
    mmap mmap64 mremap munmap mprotect mallinfo mallinfo2";

/// The process must have one thread.
pub fn start() {
    let names = NEEDLESS.split_ascii_whitespace().chain(cxx::OPERATORS.iter().copied());
    let hooks: Vec<_> = names.filter_map(|name| Some((LinkMap::own().symbol(name.as_bytes())?, name))).collect();
    let replaced = |&(hook, name): &(loader::Symbol, &str)| Some((hook.address(), next::find(name)?));
    let (replacements, own): (Vec<_>, _) = (hooks.iter().filter_map(replaced).collect(), loader::own_range());
    for module in modules::loaded().filter(|module| !own.contains(&module.range.start)) {
        module.link_map().for_each_relocation(|relocation| {
            let bound = SYMBOL_RELOCATIONS.contains(&relocation.kind).then(|| peek(relocation.place));
            let Some(bound) = bound.filter(|bound| own.contains(bound)) else { return };
            if let Some((_, function)) = replacements.iter().find(|&&(hook, _)| hook == bound) {
                // SAFETY: the slot is one aligned word, and gets the function that the loader would have put there.
                unsafe { patch::overwrite(module, relocation.place, &function.to_ne_bytes()) };
            }
        });
    }
    redirect::hide(&hooks.into_iter().map(|(hook, _)| hook).collect::<Vec<_>>());
}
