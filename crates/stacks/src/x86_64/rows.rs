//! What a row of an unwind table says of the two registers that matter.

use gimli::{CfaRule, EhFrame, Operation, RegisterRule, X86_64};

use crate::Step;
use crate::table::{Bytes, Entry, Row};

pub fn step_of<'a>(frames: &EhFrame<Bytes<'a>>, entry: &Entry<'a>, row: &Row) -> Option<Step> {
    if row.register(X86_64::RA) != Some(RegisterRule::Offset(-8)) {
        return Some(Step::End);
    }
    let words = |bytes: i64| u32::try_from(bytes / 8).ok();
    let saved = match row.register(X86_64::RBP) {
        Some(RegisterRule::Offset(offset)) => {
            u8::try_from(-offset / 8).ok().filter(|words| words >> super::SAVED_BITS == 0).unwrap_or(0)
        }
        _ => 0,
    };
    Some(match *row.cfa() {
        CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => Step::FromSp { words: words(offset)?, saved },
        CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => Step::FromFp { words: words(offset)?, saved },
        CfaRule::RegisterAndOffset { .. } => Step::End,
        CfaRule::Expression(expression) => {
            let mut operations = expression.get(frames).ok()?.operations(entry.cie().encoding());
            match (operations.next().ok()??, operations.next().ok()??) {
                (Operation::RegisterOffset { register: X86_64::RBP, offset, .. }, Operation::Deref { .. }) => {
                    Step::Realigned { words: words(-offset)? }
                }
                _ => Step::End,
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::Step;
    use crate::cfi::Section;

    /// One function of 32 bytes at 0x1000: `push rbp` (1 byte), `mov rbp, rsp` (3 bytes), and the rest.
    const TABLE: [&[u8]; 2] = [
        // The return address is in column 16, and lies below the caller's rsp, which is 8 above.
        &[16, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0C, 7, 8, 0x90, 1, 0, 0],
        &[
            28, 0, 0, 0, 24, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0, 0, 32, 0, 0, 0, 0, 0, 0, 0, 0x41, 0x0E, 16, 0x86, 2,
            0x43, 0x0D, 6,
        ],
    ];

    #[test]
    fn each_instruction_of_a_prologue_has_its_own_step() {
        let bytes = TABLE.concat();
        let section = Section::new(&bytes, 0x9000);
        let entry = section.entry_at(TABLE[0].len()).unwrap();
        let all = section.all_steps(&entry).unwrap();
        for (address, step) in [
            (0x1000, Step::FromSp { words: 1, saved: 0 }),
            (0x1003, Step::FromSp { words: 2, saved: 2 }),
            (0x101F, Step::FromFp { words: 2, saved: 2 }),
        ] {
            assert_eq!([section.step(&entry, address), all.at(address)], [Some(step); 2]);
        }
        assert_eq!(section.step(&entry, 0x1020), None);
    }

    #[test]
    fn a_table_that_is_cut_short_has_no_entry() {
        let bytes = TABLE.concat();
        for length in 0..bytes.len() {
            Section::new(&bytes[..length], 0).for_each_entry(|_| panic!("an entry in {length} bytes"));
        }
    }
}
