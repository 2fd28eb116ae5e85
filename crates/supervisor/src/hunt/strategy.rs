//! Which settings a hunt tries, and what it makes of a finding.

use std::path::Path;

use seamsan_report::{Finding, Frame, Kind, Operation, Report};

use crate::cli::{Call, Checks, GuardSide, MALLOC_ALIGN};

/// The settings for one pass, cheapest first. Each adds one thing to the user's. The later ones are for what can't be
/// instrumented, such as generated code.
pub fn ladder(base: &Checks) -> Vec<Checks> {
    let aligned = |align: usize| Checks { guard: GuardSide::After, align: align.min(base.align), ..base.clone() };
    distinct([
        base.clone(),
        Checks { gc_stress: true, ..base.clone() },
        Checks { races: true, ..base.clone() },
        instrumented(base),
        Checks {
            guard: if base.guard == GuardSide::After { GuardSide::Before } else { GuardSide::After },
            ..base.clone()
        },
        aligned(8),
        aligned(1),
        Checks { thorough: true, ..base.clone() },
    ])
}

/// A user who has said `none` has a reason.
pub fn instrumented(base: &Checks) -> Checks {
    let mut checks = base.clone();
    checks.instrument.extend((base.instruments_own() && !base.instruments_all()).then(|| Checks::ALL_MODULES.into()));
    checks
}

/// Settings that should stop at the access behind a finding, cheapest first.
pub fn closer_looks(finding: &Finding, checks: &Checks) -> Vec<Checks> {
    let Some(block) = &finding.block else { return Vec::new() };
    let mut aimed = checks.clone();
    match finding.kind {
        _ if !finding.stacks.access.is_empty() => {}
        Kind::BufferUnderflow => aimed.guard = GuardSide::Before,
        Kind::BufferOverflow => {
            // With this alignment the block ends right at its guard page.
            (aimed.guard, aimed.align) = (GuardSide::After, checks.align.min(1 << block.size.trailing_zeros().min(4)));
        }
        _ => {}
    }
    let thorough = Checks { thorough: true, ..aimed.clone() };
    aimed.guard_site.extend(allocating_call(&finding.stacks.alloc).filter(|_| !block.guarded));
    let exact = if finding.stacks.access.is_empty() || finding.access.is_none() {
        instrumented(checks)
    } else {
        checks.clone()
    };
    distinct([checks.clone(), aimed, exact, thorough]).split_off(1)
}

/// Settings that leave less to chance than those that found an error now and then, cheapest first.
pub fn steadier(finding: &Finding, checks: &Checks, has_collector: bool) -> Vec<Checks> {
    let stressed = Checks { gc_stress: checks.gc_stress || has_collector, ..checks.clone() };
    let mut aimed = stressed.clone();
    aimed.guard_site.extend(allocating_call(&finding.stacks.alloc).filter(|call| !checks.guard_site.contains(call)));
    let thorough = Checks { thorough: true, ..stressed.clone() };
    distinct([checks.clone(), stressed, aimed, thorough]).split_off(1)
}

/// Every site has at least its two innermost calls. One outside the runtime allocates fewer other blocks.
fn allocating_call(stack: &[Frame]) -> Option<Call> {
    let calls = stack.iter().filter(|frame| frame.offset.is_some() && !frame.inlined).take(2);
    let frame = calls.min_by_key(|frame| (!frame.own, frame.internal))?;
    let module = Path::new(frame.module.as_ref()?).file_name()?.to_string_lossy().into_owned();
    Some(Call { module, offset: frame.offset? })
}

fn distinct(all: impl IntoIterator<Item = Checks>) -> Vec<Checks> {
    let mut kept = Vec::new();
    for checks in all {
        if !kept.contains(&checks) {
            kept.push(checks);
        }
    }
    kept
}

/// How much a finding tells, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// It tells all about itself, and nothing about a crash or damage.
    Leak,
    /// A heap bug may lie behind it.
    Crash,
    /// The block or the access is unknown.
    Clue,
    ShortStacks,
    Pinned,
}

impl Precision {
    pub fn of(finding: &Finding) -> Self {
        let saw_access = finding.access.is_some() && !finding.stacks.access.is_empty();
        match (finding.kind, &finding.block) {
            (Kind::Leak | Kind::Growth, _) => Self::Leak,
            (Kind::Crash, _) => Self::Crash,
            (Kind::InvalidFree | Kind::InvalidCall, None)
            | (Kind::UninitialisedRead | Kind::SignatureMismatch | Kind::LibraryClash | Kind::DataRace, _)
            | (Kind::StackBufferOverflow | Kind::GlobalBufferOverflow | Kind::UseAfterReturn, _) => Self::Pinned,
            // A runtime's reference, which has no block.
            (Kind::UseAfterFree, None) if finding.access.is_none() => Self::Pinned,
            (_, Some(block)) if saw_access && block.guarded => Self::Pinned,
            (_, Some(_)) if saw_access => Self::ShortStacks,
            _ => Self::Clue,
        }
    }

    /// A leak has its line, but says nothing of the bad accesses that a hunt is for.
    pub fn ends_hunt(self) -> bool {
        self >= Self::ShortStacks
    }

    /// Whether stricter settings may still find the faulting line.
    pub fn lacks_line(self) -> bool {
        matches!(self, Self::Crash | Self::Clue)
    }
}

/// The first of the errors that tell the most.
pub fn main_error(report: &Report) -> Option<&Finding> {
    report.errors().min_by_key(|finding| std::cmp::Reverse(Precision::of(finding)))
}

/// Removes the errors that tight alignment may have caused, and returns whether any was not a leak.
///
/// All that it adds is a fault in a block's padding. Anything else may be its own doing: a program can keep tags in
/// the low bits of pointers, round them down, or use instructions that need aligned data.
pub fn drop_alignment_faults(report: &mut Report) -> bool {
    let was_misled = report.errors().any(|error| error.kind != Kind::Leak && !is_bug_in_padding(error));
    report.findings.retain(|finding| !finding.is_error() || is_bug_in_padding(finding));
    was_misled
}

fn is_bug_in_padding(finding: &Finding) -> bool {
    let (Some(block), Some(access)) = (&finding.block, &finding.access) else { return false };
    let Some(offset) = access.offset.and_then(|offset| u64::try_from(offset).ok()) else { return false };
    // String code loads the aligned word that holds the last byte, which can't fault in a block from malloc.
    let is_word = |size: u64| matches!(size, 4 | 8 | 16) && offset.is_multiple_of(size);
    let loads_last_word =
        access.operation == Operation::Read && offset < block.size && access.size.is_some_and(is_word);
    let is_in_padding = offset < block.size.next_multiple_of(MALLOC_ALIGN as u64);
    finding.kind == Kind::BufferOverflow && is_in_padding && !loads_last_word && !finding.possible_consequence
}
