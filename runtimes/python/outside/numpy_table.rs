//! NumPy's C functions are macros that go through a table, which is null until the module has imported it.

use seamsan_report::{Finding, Operation, Sources};

/// NumPy 2 has fewer than 400 entries.
const MAX_TABLE_BYTES: u64 = 4096;
const ENTRY_BYTES: u64 = 8;

/// For a crash that has read an entry of a null table, on a line with such a macro.
pub fn help_if_unset(finding: &Finding) -> Option<&'static str> {
    let access = finding.access.as_ref()?;
    let is_entry = access.size == Some(ENTRY_BYTES) && access.address < MAX_TABLE_BYTES;
    // A null array faults in one of NumPy's inline functions instead.
    let frame = finding.stacks.access.first().filter(|frame| frame.is_users())?;
    if !is_entry || access.operation != Operation::Read {
        return None;
    }
    let mut sources = Sources::new("");
    let line = sources.line(frame)?;
    (line.contains("PyArray_") || line.contains("PyUFunc_")).then_some(
        "NumPy's table of functions may be unset. Call import_array() as the module starts, and import_umath() for \
         ufuncs. Each source file has a table of its own, unless all define one PY_ARRAY_UNIQUE_SYMBOL.",
    )
}
