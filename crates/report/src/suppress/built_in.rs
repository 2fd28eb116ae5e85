//! Libraries that read outside a block on purpose.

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
    let (block, access) = (finding.block.as_ref()?, finding.access.as_ref()?);
    // A load that begins outside the block holds nothing of the array, so its caller gave a wrong length.
    let begins_inside = u64::try_from(access.offset?).is_ok_and(|offset| offset < block.size);
    let is_one_load = access.operation == Operation::Read && access.size? <= MAX_LOAD_BYTES;
    if finding.kind != Kind::BufferOverflow || !begins_inside || !is_one_load {
        return None;
    }
    let module = file_name(finding.stacks.access.first()?.module.as_ref()?);
    let known = OVER_READS.iter().find(|known| Glob::new(known.module).matches(module))?;
    Some(Suppressed { by: Suppressor::BuiltIn, rule: known.name.to_owned(), source: known.source.to_owned() })
}
