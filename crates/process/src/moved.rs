//! The first instructions of hooked functions, which run at another address. A fault there is still the function's.

use core::ops::RangeInclusive;

use crate::tables::Kept;

struct Moved {
    function: usize,
    /// Where an instruction has the same offset as in the function, since all bytes before it are the same.
    verbatim: RangeInclusive<usize>,
}

static MOVED: Kept<Moved> = Kept::new();

/// `moved` runs at `destination` in place of the start of `code`, which lay at `function`.
pub fn remember(function: usize, code: &[u8], destination: usize, moved: &[u8]) {
    let same = code.iter().zip(moved).take_while(|(before, now)| before == now).count();
    MOVED.add(Moved { function, verbatim: destination..=destination + same });
}

/// Where an instruction lay before it was moved.
pub fn origin_of(pc: usize) -> Option<usize> {
    let moved = (1..).map_while(|number| MOVED.get(number)).find(|moved| moved.verbatim.contains(&pc))?;
    Some(moved.function + (pc - moved.verbatim.start()))
}
