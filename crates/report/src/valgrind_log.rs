//! The text report, with a line in Memcheck's words above each error. CTest counts its defects by those lines.

use crate::text::{self, Style};
use crate::valgrind_xml::memcheck_kind;
use crate::{Finding, Kind, Report};

pub fn valgrind_log(report: &Report) -> String {
    let style = Style { directory: report.directory.clone().into(), ..Style::default() };
    let leaks = report.errors().filter(|error| is_of_blocks(error)).count();
    let (mut log, mut record) = (String::new(), 0);
    for error in report.errors() {
        record += usize::from(is_of_blocks(error));
        if let Some(headline) = headline(error, record, leaks) {
            log += &format!("=={}== {headline}\n", error.process.as_ref().map_or(0, |process| process.pid));
        }
        log += &text::finding(error, &style);
    }
    log + &text::summary(report, &style)
}

fn is_of_blocks(error: &Finding) -> bool {
    matches!(error.kind, Kind::Leak | Kind::Growth)
}

/// None for a crash that was no access, which Memcheck does not count either.
fn headline(error: &Finding, record: usize, records: usize) -> Option<String> {
    let size = error.access.as_ref().and_then(|access| access.size).unwrap_or(1);
    let blocks = |state: &str| {
        let bytes = error.leak.as_ref().map_or(0, |leak| leak.bytes.saturating_add(leak.indirect_bytes));
        format!("{bytes} bytes in {} blocks are {state} in loss record {record} of {records}", error.count)
    };
    Some(match (error.kind, memcheck_kind(error)) {
        (Kind::Crash, _) if error.access.is_none() => return None,
        (Kind::Leak, _) => blocks("definitely lost"),
        (Kind::Growth, _) => blocks("still reachable"),
        (Kind::UninitialisedRead, _) => format!("Use of uninitialised value of size {size}"),
        // It is the only one of CTest's kinds that is about a call.
        (Kind::InvalidCall | Kind::SignatureMismatch | Kind::LibraryClash, _) => {
            format!("Syscall param of this {} contains unaddressable byte(s)", error.kind.name())
        }
        (_, "MismatchedFree") => "Mismatched free() / delete / delete []".into(),
        (_, "InvalidFree") => "Invalid free() / delete / delete[] / realloc()".into(),
        (_, "InvalidJump") => "Jump to the invalid address stated on the next line".into(),
        (_, "InvalidWrite") => format!("Invalid write of size {size}"),
        _ => format!("Invalid read of size {size}"),
    })
}
