//! Checks each access that may be to the heap.
//!
//! Between two labels or jumps every instruction runs. So one check can cover all accesses there that lie near each other
//! and count from the same registers, and it can stand early, where it has the least to save.

use std::ops::Range;

use seamsan_wire::image::MAX_CHECKED;

use super::coverage::{Coverage, Need};
use super::{Context, Kind, Member, Probe};
use crate::Options;
use crate::arch::{self, FRAME_POINTER, STACK_POINTER};
use crate::instruction::{Effect, Instruction};
use crate::memory::{Access, Address, Region};

/// A check stands at most so many instructions before its first access. Flags seldom stay live for longer.
const MAX_LEAD: usize = 8;
const MIN_VECTOR: usize = 16;

/// A probe that can still take further accesses.
struct Group {
    probe: Probe,
    /// How far the registers have moved the address since the check.
    moved: i64,
}

impl Group {
    fn try_add(&mut self, member: &Member) -> bool {
        let (whole, access) = (self.probe.whole, member.access.at_offset(member.access.address.offset + self.moved));
        let span = whole.offsets().start.min(access.offsets().start)..whole.offsets().end.max(access.offsets().end);
        let fits = span.end - span.start <= MAX_CHECKED as i64
            && [span.start, span.end].into_iter().all(|bound| i32::try_from(bound).is_ok())
            && whole.address.has_registers_of(access.address)
            && !access.is_repeated
            && !whole.is_repeated;
        if fits {
            if span != whole.offsets() {
                self.probe.kind = Kind::Heap;
            }
            self.probe.whole = Access { size: (span.end - span.start) as usize, ..whole.at_offset(span.start) };
            self.probe.members.push(Member { access, ..*member });
        }
        fits
    }

    /// False if the instruction changes one of its registers by more than adding a constant.
    fn follow(&mut self, instruction: &Instruction) -> bool {
        let address = self.probe.whole.address;
        match instruction.effect {
            _ if address.registers() & instruction.changes == 0 => {}
            Effect::Compute { to, sum }
                if sum == Address::at(to, sum.offset) && address.registers() & instruction.changes == to.bit() =>
            {
                let weight = u8::from(address.base == Some(to)) + address.scale * u8::from(address.index == Some(to));
                self.moved += sum.offset * i64::from(weight);
            }
            _ => return false,
        }
        true
    }
}

pub fn probes(context: &Context, options: Options) -> Vec<Probe> {
    // Where the data is not known, a table of cases may lead anywhere.
    let knows_labels = !context.function.traits.has_indirect_jump || !context.code.segments.is_empty();
    // A report unwinds from an access with the registers that the check has.
    let frame = STACK_POINTER.bit() | if context.function.has_frame_pointer { FRAME_POINTER.bit() } else { 0 };
    let (mut coverage, mut open, mut closed) = (Coverage::default(), Vec::<Group>::new(), Vec::new());
    let mut stretch_start = 0;
    for (number, instruction) in context.body.instructions.iter().enumerate() {
        if context.is_label(instruction.at) || !knows_labels {
            coverage.forget();
            closed.append(&mut open);
            stretch_start = number;
        }
        for access in instruction.accesses().filter(|access| access.region == Region::Unknown) {
            let member = Member { original: instruction.at, access, lead: lead_of(&access, number, context) };
            let need = coverage.need_of(&access);
            if need != Need::Nothing && !open.iter_mut().any(|group| group.try_add(&member)) {
                let before = cheapest_place(stretch_start..number, &access, context);
                let kind = if need == Need::LastByte { Kind::HeapLastByte } else { Kind::Heap };
                open.push(Group { probe: Probe { before, kind, members: vec![member], whole: access }, moved: 0 });
            }
        }
        coverage.pass(instruction);
        if options.checks_each_access || !instruction.is_straight() || instruction.changes & frame != 0 {
            closed.append(&mut open);
            stretch_start = number + 1;
        }
        closed.extend(open.extract_if(.., |group| !group.follow(instruction)));
    }
    closed.into_iter().chain(open).map(|group| group.probe).collect()
}

/// `earlier` has the instructions of the stretch before that of the access.
fn cheapest_place(earlier: Range<usize>, access: &Access, context: &Context) -> usize {
    let keeps_address = |&number: &usize| {
        !access.is_repeated && context.body.instructions[number].changes & access.address.registers() == 0
    };
    let places = earlier.clone().rev().take(MAX_LEAD).take_while(keeps_address);
    let cheapest =
        [earlier.end].into_iter().chain(places).min_by_key(|&number| arch::cost_at(context.live[number], access));
    cheapest.unwrap_or(earlier.end)
}

/// A loop that may leave early reads several aligned vectors in each round, since they lie on one page. Returns how many
/// bytes of such a row come before this one.
fn lead_of(access: &Access, number: usize, context: &Context) -> u8 {
    /// A round's loads stand this near each other.
    const REACH: usize = 24;
    if access.is_write || access.size < MIN_VECTOR {
        return 0;
    }
    let near = context
        .body
        .instructions
        .iter()
        .skip(number.saturating_sub(REACH))
        .take(2 * REACH)
        .flat_map(Instruction::accesses);
    let is_read_too =
        |lead: &usize| near.clone().any(|other| other == access.at_offset(access.address.offset - *lead as i64));
    (access.size..MAX_CHECKED).step_by(access.size).take_while(is_read_too).last().unwrap_or(0) as u8
}

#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod tests {
    use super::*;
    use crate::testing;

    /// The offsets that each check covers.
    fn checks(lines: &str) -> Vec<(Kind, Range<i64>)> {
        testing::probes(lines, Options::default()).iter().map(|probe| (probe.kind, probe.whole.offsets())).collect()
    }

    #[test]
    fn neighbours_share_a_check_across_a_step_of_their_pointer() {
        assert_eq!(checks("mov eax, [rdi]; add rdi, 8; mov [rdi + 4], eax; mov rax, [rsp]"), [(Kind::Heap, 0..16)]);
        assert_eq!(checks("mov eax, [rdi]; add rdi, rax; mov [rdi + 4], eax").len(), 2);
    }

    #[test]
    fn a_field_behind_a_branch_needs_less_and_one_behind_a_label_or_a_call_needs_all() {
        assert_eq!(checks("cmp dword ptr [rdi], 0; jz 1f; mov eax, [rdi + 4]; 1:")[1], (Kind::HeapLastByte, 4..8));
        assert_eq!(checks("jz 1f; mov eax, [rdi]; 1: mov eax, [rdi + 4]")[1], (Kind::Heap, 4..8));
        assert_eq!(checks("mov eax, [rbx]; call rax; mov eax, [rbx]")[1], (Kind::Heap, 0..4));
    }

    #[test]
    fn a_check_stands_before_the_comparison_whose_flags_it_would_have_to_keep() {
        assert_eq!(testing::probes("cmp rsi, rdx; cmovb eax, [rdi]", Options::default())[0].before, 0);
    }

    #[test]
    fn a_vector_knows_the_row_that_it_is_read_in() {
        let probes =
            testing::probes("movdqa xmm1, [rdi + 16]; movdqa xmm0, [rdi]; movdqa xmm2, [rdi + 48]", Options::default());
        assert_eq!(probes[0].members.iter().map(|member| member.lead).collect::<Vec<_>>(), [16, 0, 0]);
    }
}
