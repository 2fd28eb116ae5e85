//! Finds code that the program reads as data, as one does that hashes or copies its own functions. A patch there would
//! change its result.

use std::ops::Range;

use crate::Refusal;
use crate::arch::{REGISTER_COUNT, VOLATILE};
use crate::code::Code;
use crate::instruction::{Body, Effect};
use crate::memory::Register;

/// The stretches whose length a function computes. It is refused if it reads from a function with no end in sight.
pub fn ranges_read_by(body: &Body, code: &Code) -> Result<Vec<Range<u32>>, Refusal> {
    let text = code.start..=code.start + code.text.len() as u64;
    let (mut ranges, mut read) = (Vec::new(), Vec::new());
    let mut addresses = [None::<u32>; REGISTER_COUNT];
    for instruction in &body.instructions {
        let value = |register: Register| addresses[usize::from(register.0)];
        let loads = instruction.accesses().filter(|access| access.is_read);
        read.extend(loads.filter_map(|access| value(access.address.base?)));
        let formed = match instruction.effect {
            Effect::Compute { to, sum } if sum.registers() == 0 && text.contains(&(sum.offset as u64)) => {
                Some((to, (sum.offset as u64 - code.start) as u32))
            }
            Effect::Compute { to, sum } if sum.index.is_none() => sum.base.and_then(value).map(|address| (to, address)),
            Effect::Subtract { from: one, other, .. } | Effect::Compare(one, other) => {
                ranges.extend(value(one).zip(value(other)).map(|(one, other)| one.min(other)..one.max(other)));
                None
            }
            _ => None,
        };
        let lost = match instruction.falls_through() {
            true => instruction.changes | if instruction.is_call() { VOLATILE } else { 0 },
            false => !0,
        };
        for (number, address) in addresses.iter_mut().enumerate() {
            address.take_if(|_| lost >> number & 1 != 0);
        }
        if let Some((register, address)) = formed {
            addresses[usize::from(register.0)] = Some(address);
        }
    }
    // In a module at a fixed address, any number may look like a function.
    let is_unbounded = |&at: &u32| code.function_starting_at(at).is_some() && !ranges.iter().any(|it| it.contains(&at));
    if read.iter().any(is_unbounded) && !code.is_fixed { Err(Refusal::Immovable) } else { Ok(ranges) }
}

#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod tests {
    use super::*;
    use crate::testing::Sample;

    fn ranges(reader: &str) -> Result<usize, Refusal> {
        let sample = Sample::new(&[("reader", reader), ("first", "nop"), ("last", "nop")]);
        let code = sample.code();
        Ok(ranges_read_by(&sample.body(&code), &code)?.len())
    }

    #[test]
    fn a_length_between_two_functions_is_read_and_a_callback_is_not() {
        assert_eq!(ranges("lea rdi, [rip + first]; lea rsi, [rip + last]; sub rsi, rdi").unwrap(), 1);
        assert_eq!(ranges("lea rdi, [rip + first]; lea rsi, [rip + last]; call rax; sub rsi, rdi").unwrap(), 0);
    }

    #[test]
    fn a_load_from_a_function_leaves_the_module_alone() {
        assert!(matches!(ranges("lea rdi, [rip + first]; add al, [rdi + rcx]"), Err(Refusal::Immovable)));
    }
}
