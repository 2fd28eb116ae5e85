//! Whether a function looks at a parameter at all. Bindings leave out those that it does not, and no harm comes of it.

use std::collections::HashSet;

use seamsan_a64::{self as a64, Flow};
use seamsan_signatures::Home;

/// `code` is the whole function. False only if every path returns, or overwrites the place, before it could be read.
pub fn may_read(code: &[u8], _address: u64, home: Home) -> bool {
    let Home::Integer(index) = home else { return true };
    let (mut waiting, mut seen) = (vec![0i64], HashSet::new());
    while let Some(place) = waiting.pop() {
        if !seen.insert(place) {
            continue;
        }
        let Some(word) = code.get(place as usize..).and_then(|rest| a64::words(rest).next()) else { return true };
        let (instruction, next) = (a64::decode(word), place + a64::LENGTH as i64);
        match instruction.flow {
            _ if instruction.reads >> index & 1 != 0 => return true,
            _ if instruction.overwrites >> index & 1 != 0 => {}
            Flow::Next | Flow::Padding => waiting.push(next),
            Flow::Jump(distance) => waiting.push(place + distance),
            Flow::Branch(distance) => waiting.extend([next, place + distance]),
            // The first register also holds the result, so it may be passed back untouched.
            Flow::Return if index != 0 => {}
            _ => return true,
        }
    }
    false
}
