//! The report for a terminal. Every function returns whole lines, each with its newline.

mod diagnostic;
mod summary;

use std::path::PathBuf;

pub use diagnostic::finding;
pub use summary::summary;
pub(crate) use summary::{caveats, verdict};

#[derive(Clone, Debug, Default)]
pub struct Style {
    pub colour: bool,
    /// Show every frame.
    pub full_stacks: bool,
    /// Paths under this folder are shown relative to it.
    pub directory: PathBuf,
}

/// Makes text from the checked program safe to print on one line.
pub fn printable(text: &str) -> String {
    crate::wording::printable(text)
}

#[derive(Clone, Copy)]
enum Ink {
    Plain,
    Strong,
    Faint,
    Error,
    Warning,
    Good,
    Pointer,
}

impl Style {
    /// All text reaches the terminal through here, so the only escapes are ours.
    fn paint(&self, ink: Ink, text: &str) -> String {
        let text = printable(text);
        let code = match ink {
            Ink::Plain => return text,
            Ink::Strong => "1",
            Ink::Faint => "2",
            Ink::Error => "1;31",
            Ink::Good => "1;32",
            Ink::Warning => "1;33",
            Ink::Pointer => "1;34",
        };
        if self.colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text }
    }
}
