//! Changes what the loader finds under a name, by editing the symbol tables of the C library and of this one.

use alloc::vec::Vec;

use seamsan_platform::loader::next::{self, is_c_library};
use seamsan_platform::loader::{LinkMap, Symbol};
use seamsan_platform::os;
use seamsan_process::{modules, run};

use super::{signals, system_calls};

/// Points the C library's own symbols at the hooks. Preloading alone misses `dlsym` on its handle, and libraries that
/// are opened with `RTLD_DEEPBIND`.
pub fn libc_to_hooks() {
    const GLOBAL_FUNCTION: u8 = 0x12;
    let own = LinkMap::own();
    let later: Vec<_> = own.onwards().skip(1).map(|map| (map.exports(), is_c_library(map))).collect();
    let later = &later[..later.iter().rposition(|&(_, is_libc)| is_libc).map_or(0, |last| last + 1)];
    let (mut pairs, mut absent) = (Vec::new(), Vec::new());
    // SAFETY: this library is never unloaded. A hook that is hidden has no address.
    for (name, ours) in unsafe { own.exports().all() }.filter(|(_, ours)| ours.range().start != ours.bias()) {
        let mut definitions =
            later.iter().filter_map(|(exports, is_libc)| Some((exports.symbol_of_any_version(name)?, *is_libc)));
        match (definitions.next(), signals::behind_wrappers(name)) {
            (None, _) if system_calls::is_checked(name) => absent.push(ours),
            (Some((theirs, true)), _) => pairs.push((theirs, ours.range().start)),
            (Some(_), Some(inner)) => {
                pairs.extend(definitions.find(|&(_, is_libc)| is_libc).map(|(theirs, _)| (theirs, inner)))
            }
            // Another library that wraps the function finds libc's by this symbol, and must not get ours.
            _ => {}
        }
    }
    // Programs ask the loader whether their C library is new enough to have a function.
    hide(&absent);
    next::remember_originals(pairs.iter().map(|&(theirs, _)| theirs).collect());
    let mut is_done = !pairs.is_empty();
    pairs.sort_unstable_by_key(|(theirs, _)| theirs.bias());
    for in_module in pairs.chunk_by(|(one, _), (other, _)| one.bias() == other.bias()) {
        is_done &= edit(in_module.iter().copied(), |entry, theirs, ours| {
            (entry.st_info, entry.st_value) = (GLOBAL_FUNCTION, ours.wrapping_sub(theirs.bias()) as u64);
        });
    }
    if !is_done {
        run::unwatched("calls that reach the C library through dlsym or RTLD_DEEPBIND went unwatched");
    }
}

/// From now on the loader passes over these exports of this library. What is bound to them stays so.
pub fn hide(symbols: &[Symbol]) {
    edit(symbols.iter().map(|&symbol| (symbol, 0)), |entry, _, _| (entry.st_value, entry.st_shndx) = (0, 0));
}

/// Changes symbols of one module. Each comes with a value for `change`.
fn edit(
    symbols: impl Iterator<Item = (Symbol, usize)> + Clone,
    change: fn(&mut libc::Elf64_Sym, Symbol, usize),
) -> bool {
    let entries = || symbols.clone().map(|(symbol, _)| symbol.entry());
    let Some((first, last)) = entries().min().zip(entries().max()) else { return true };
    let segment = modules::known_at(first).and_then(|module| module.segment_at(first));
    // SAFETY: the protection is the segment's own and the entries lie in it. A thread that looks one up meanwhile
    // reads whole words, old or new.
    segment.is_some_and(|&(_, protection)| unsafe {
        os::unprotected(first..last + size_of::<libc::Elf64_Sym>(), protection, || {
            symbols.for_each(|(symbol, value)| change(&mut *(symbol.entry() as *mut libc::Elf64_Sym), symbol, value));
        })
    })
}
