//! From DWARF's answers to the report's frames.

use std::path::{Component, Path, PathBuf};

use addr2line::FrameIter;
use seamsan_report::Frame;

/// The frames at one address, the inlined ones first.
pub fn frames<R: gimli::Reader>(mut found: FrameIter<'_, R>) -> Vec<Frame> {
    let mut frames = Vec::new();
    while let Ok(Some(frame)) = found.next() {
        let language = frame.function.as_ref().and_then(|function| function.language);
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let location = frame.location.as_ref();
        frames.push(Frame {
            file: location
                .and_then(|location| location.file)
                .map(|file| tidy(Path::new(file)).to_string_lossy().into_owned()),
            line: location.and_then(|location| location.line),
            inlined: true,
            ..named(name.as_deref(), language)
        });
    }
    if let Some(outermost) = frames.last_mut() {
        outermost.inlined = false;
    }
    frames
}

/// A frame for a linker's name.
pub fn named(symbol: Option<&str>, language: Option<gimli::DwLang>) -> Frame {
    let demangled = symbol.and_then(|symbol| {
        let as_language = |language| addr2line::demangle(symbol, language).map(|name| (name, language));
        // Rust's older names also parse as C++, and end in a hash.
        let looks_rusty =
            symbol.starts_with("_R") || symbol.len() > 20 && symbol.as_bytes()[symbol.len() - 20..].starts_with(b"17h");
        as_language(if looks_rusty { gimli::DW_LANG_Rust } else { gimli::DW_LANG_C_plus_plus })
            .filter(|_| symbol.starts_with("_Z") || looks_rusty)
    });
    let language = language.or(demangled.as_ref().map(|&(_, language)| language));
    Frame {
        language: language.map_or("native", language_name).into(),
        symbol: demangled.as_ref().and(symbol).map(Into::into),
        function: demangled.map(|(name, _)| name).or(symbol.map(Into::into)),
        ..Frame::default()
    }
}

pub fn language_name(language: gimli::DwLang) -> &'static str {
    match language.static_string().unwrap_or_default().trim_start_matches("DW_LANG_") {
        "C" | "C89" | "C99" | "C11" | "C17" | "C23" => "c",
        "Rust" => "rust",
        "Go" => "go",
        name if name.starts_with("C_plus_plus") => "c++",
        name if name.starts_with("Fortran") => "fortran",
        _ => "native",
    }
}

/// Removes `.` and `..`, which build systems leave in paths, without asking the disk.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => _ = tidied.pop(),
            _ => tidied.push(component),
        }
    }
    tidied
}
