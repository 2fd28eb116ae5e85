//! OpenBLAS's kernels read a little past the arrays that they are given.

use seamsan_report::{Finding, Kind, Operation, file_name};

use crate::runtime::Excuse;

/// The widest such load that was seen: two doubles.
const MAX_LOAD_BYTES: u64 = 16;

pub fn excuse(finding: &Finding) -> Option<Excuse> {
    let (block, access) = (finding.block.as_ref()?, finding.access.as_ref()?);
    // A load that begins outside the block holds nothing of the array, so its caller gave a wrong length.
    let begins_inside = u64::try_from(access.offset?).is_ok_and(|offset| offset < block.size);
    let is_one_load = access.operation == Operation::Read && access.size? <= MAX_LOAD_BYTES;
    let is_in_openblas = file_name(finding.stacks.access.first()?.module.as_ref()?).contains("openblas");
    (finding.kind == Kind::BufferOverflow && begins_inside && is_one_load && is_in_openblas).then_some(Excuse {
        reason: "OpenBLAS loads a whole vector at the end of an array and ignores the surplus",
        source: "https://github.com/OpenMathLib/OpenBLAS/issues/494",
    })
}

#[cfg(test)]
mod tests {
    use seamsan_report::{Access, Block, Frame};

    use super::*;

    fn is_excused(module: &str, operation: Operation, offset: i64) -> bool {
        let mut finding = Finding::new(Kind::BufferOverflow, String::new());
        let (description, allocator) = ("a block".into(), "malloc".into());
        finding.block = Some(Block { address: 0, size: 24, description, allocator, guarded: true, ..Block::default() });
        finding.access = Some(Access { operation, address: 0, offset: Some(offset), size: Some(16) });
        finding.stacks.access.push(Frame { module: Some(module.into()), ..Frame::default() });
        excuse(&finding).is_some()
    }

    #[test]
    fn a_vector_may_be_loaded_across_the_end_and_no_more() {
        assert!(is_excused("/env/libscipy_openblas64_.so", Operation::Read, 16));
        assert!(!is_excused("libopenblas.so.0", Operation::Read, 24));
        assert!(!is_excused("libopenblas.so.0", Operation::Write, 16));
        assert!(!is_excused("/openblas/libother.so", Operation::Read, 16));
    }
}
