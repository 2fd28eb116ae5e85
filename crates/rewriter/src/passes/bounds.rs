//! Checks indexes into locals and globals, and pointers into the stack.

use seamsan_wire::image::Base;

use super::origins::{self, Origin};
use super::{Context, Kind, Probe};
use crate::Options;
use crate::arch::{FRAME_POINTER, SHARES_BASES_OF_GLOBALS, STACK_POINTER};
use crate::memory::Region;
use crate::variables::Frame;

pub fn probes(context: &Context, frame: &Frame, options: Options) -> Vec<Probe> {
    let mut probes = Vec::new();
    for (number, origins) in origins::of_accesses(context, frame).into_iter().enumerate() {
        let instruction = &context.body.instructions[number];
        let accesses =
            instruction.accesses.into_iter().zip(origins).filter_map(|(access, origin)| Some((access?, origin)));
        // An access at a constant place can't leave it.
        let varying = accesses.filter(|(access, _)| access.region == Region::Unknown || access.address.index.is_some());
        let base = match frame.unwound.top_at(instruction.at) {
            Some((STACK_POINTER, distance)) => Some(Base::StackPointer(distance)),
            Some((FRAME_POINTER, distance)) => Some(Base::FramePointer(distance)),
            _ => None,
        };
        // An instruction has one cell, which goes to its write.
        let Some((access, origin)) = varying.min_by_key(|(access, origin)| (origin.is_none(), !access.is_write)) else {
            continue;
        };
        let kind = match origin {
            // No variable lies at zero, so then only the first access tells which is meant.
            Some(Origin::Module(_)) if SHARES_BASES_OF_GLOBALS => Some(Kind::Bounds { base: Base::Zero, origin: 0 }),
            Some(Origin::Module(origin)) => Some(Kind::Bounds { base: Base::Zero, origin }),
            Some(Origin::Frame(origin)) => base.map(|base| Kind::Bounds { base, origin }),
            None => (options.stack && access.region == Region::Unknown).then_some(Kind::Stack),
        };
        probes.extend(kind.map(|kind| context.probe(number, access, kind)));
    }
    probes
}

#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod tests {
    use super::*;
    use crate::testing;

    /// The origins of the probes of a function with 40 bytes of frame.
    fn origins(lines: &str) -> Vec<i64> {
        let lines = format!("sub rsp, 40; .cfi_adjust_cfa_offset 40\n{lines}");
        let probes = testing::probes(&lines, Options { bounds: true, ..Options::default() });
        probes
            .iter()
            .filter_map(|it| if let Kind::Bounds { origin, .. } = it.kind { Some(origin) } else { None })
            .collect()
    }

    #[test]
    fn an_index_and_a_walk_have_their_origin_and_a_constant_place_needs_none() {
        assert_eq!(origins("mov [rsp + rdi * 4 + 8], eax; mov [rsp + 8], eax"), [-40]);
        assert_eq!(origins("lea rbx, [rsp + 16]; 1: mov [rbx], eax; call rdx; add rbx, 4; jnz 1b"), [-32]);
        assert!(matches!(origins("lea rax, [rip + table]; mov eax, [rax + rdi * 4]")[..], [place] if place > 0));
    }

    #[test]
    fn a_pointer_that_may_be_to_something_else_has_none() {
        assert_eq!(origins("lea rax, [rsp + 8]; jz 1f; lea rax, [rsp + 24]; 1: mov [rax + rdi], cl"), []);
        assert_eq!(origins("lea rax, [rsp + 8]; call rdx; mov [rax + rdi], cl"), []);
        assert_eq!(origins("lea rax, [rsp + 8]; sub rdi, rax; mov cl, [rax + rdi]"), []);
    }
}
