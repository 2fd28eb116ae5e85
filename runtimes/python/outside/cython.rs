//! The `.pyx` line behind a frame of Cython's. The generated C names each in a comment above its code.

use seamsan_report::{Frame, Sources};
use std::path::Path;

/// How the names of the C functions start that hold the user's statements.
const BODIES: [&str; 5] = ["__pyx_pf_", "__pyx_f_", "__pyx_fuse_", "__pyx_gb_", "__pyx_pymod_exec_"];

/// `directory` is the run's. Cython gives a file's path from where it was started.
pub fn source_of(frame: &Frame, directory: &Path) -> Option<Frame> {
    frame.name().filter(|name| BODIES.iter().any(|start| name.starts_with(start)))?;
    let mut sources = Sources::new(directory);
    let (lines, index) = sources.locate(frame)?;
    let above = || lines[..=index].iter().rev().map(|line| line.trim());
    let (file, line) = above().find_map(position)?;
    // Each function ends with a brace in the first column.
    let mut in_function = lines[..=index].iter().rev().take_while(|line| !line.starts_with('}'));
    let function =
        in_function.find_map(|line| line.trim().strip_prefix("__Pyx_RefNannySetupContext(\"")?.split('"').next());
    let folders = Path::new(frame.file.as_ref()?).ancestors().skip(1).chain([directory]);
    let path = folders.map(|folder| folder.join(file)).find(|path| path.is_file()).unwrap_or_else(|| file.into());
    Some(Frame {
        language: Frame::CYTHON.into(),
        function: function.map(Into::into),
        file: Some(path.to_string_lossy().into_owned()),
        line: Some(line),
        inlined: true,
        symbol: None,
        ..frame.clone()
    })
}

fn position(line: &str) -> Option<(&str, u32)> {
    let (file, number) = line.strip_prefix("/* \"")?.split_once("\":")?;
    Some((file, number.parse().ok()?))
}
