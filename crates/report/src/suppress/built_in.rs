//! Bad reads that do no harm, in code that the user can't change.

use super::Glob;
use crate::stack::file_name;
use crate::{Finding, Kind, Operation, Suppressed, Suppressor};

/// The widest load that a rule excuses: one SSE register.
const MAX_LOAD_BYTES: u64 = 16;

struct OverRead {
    name: &'static str,
    module: &'static str,
    source: &'static str,
}

const OVER_READS: &[OverRead] = &[OverRead {
    name: "OpenBLAS loads a whole vector at the end of an array and ignores the surplus",
    module: "*openblas*",
    source: "https://github.com/OpenMathLib/OpenBLAS/issues/494",
}];

pub(super) fn excuse(finding: &Finding) -> Option<Suppressed> {
    let (rule, source) = over_read(finding).or_else(|| daemon_thread_at_exit(finding))?;
    Some(Suppressed { by: Suppressor::BuiltIn, rule: rule.to_owned(), source: source.to_owned() })
}

/// Any program with a daemon thread can meet this race. The thread only tests a flag, and never runs Python again.
fn daemon_thread_at_exit(finding: &Finding) -> Option<(&'static str, &'static str)> {
    let reader = finding.stacks.access.iter().find(|frame| !frame.inlined)?.function.as_deref()?;
    let mut freers = finding.stacks.free.iter().filter_map(|frame| frame.function.as_deref());
    let is_read = finding.kind == Kind::UseAfterFree && finding.access.as_ref()?.operation == Operation::Read;
    (is_read && reader == "drop_gil" && freers.any(|name| name == "_PyThreadState_DeleteList")).then_some((
        "CPython 3.13 frees a daemon thread's state at exit while that thread is still releasing the GIL",
        "https://github.com/python/cpython/issues/124878",
    ))
}

fn over_read(finding: &Finding) -> Option<(&'static str, &'static str)> {
    let (block, access) = (finding.block.as_ref()?, finding.access.as_ref()?);
    // A load that begins outside the block holds nothing of the array, so its caller gave a wrong length.
    let begins_inside = u64::try_from(access.offset?).is_ok_and(|offset| offset < block.size);
    let is_one_load = access.operation == Operation::Read && access.size? <= MAX_LOAD_BYTES;
    if finding.kind != Kind::BufferOverflow || !begins_inside || !is_one_load {
        return None;
    }
    let module = file_name(finding.stacks.access.first()?.module.as_ref()?);
    let known = OVER_READS.iter().find(|known| Glob::new(known.module).matches(module))?;
    Some((known.name, known.source))
}
