//! Gives a pool the setting that switches it off, where the user has given none. The environment stays as it is.

use seamsan_platform::memory::read_array;
use seamsan_platform::next;

use crate::plugins;

#[unsafe(no_mangle)]
extern "C" fn getenv(name: usize) -> usize {
    // A shorter name may end at a guard page.
    let is_asked_for = |known: &[u8]| known.iter().zip(name..).all(|(&byte, at)| read_array(at) == [byte]);
    // SAFETY: the program's own call is passed on.
    match unsafe { next!(getenv).call([name]) } {
        0 => {
            let mut defaults = plugins::at_work().filter_map(|plugin| plugin.default_variable());
            defaults
                .find(|(known, _)| is_asked_for(known.to_bytes_with_nul()))
                .map_or(0, |(_, value)| value.as_ptr() as usize)
        }
        value => value,
    }
}
