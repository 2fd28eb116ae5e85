//! LeakSanitizer's rules: `leak:PATTERN`, found anywhere in the function, file or module of any frame.

use super::{Glob, Line, Mistake, routines};
use crate::{Finding, Kind};

#[derive(Debug)]
pub(super) struct Pattern(Glob);

pub(super) fn starts_rule(line: Line) -> bool {
    line.text.split_once(':').is_some_and(|(word, _)| word.trim() == "leak")
}

pub(super) fn parse(line: Line) -> Result<Pattern, Mistake> {
    let text = line.text.split_once(':').map_or("", |(_, text)| text.trim());
    if text.is_empty() {
        return Err(line.mistake("`leak:` needs a function, file or module after it"));
    }
    let (start, text) = text.strip_prefix('^').map_or(("*", text), |rest| ("", rest));
    let (end, text) = text.strip_suffix('$').map_or(("*", text), |rest| ("", rest));
    // LeakSanitizer's stacks show its own versions of the C library's functions under this name.
    let text = text.strip_prefix("__interceptor_").filter(|rest| !rest.is_empty()).unwrap_or(text);
    Ok(Pattern(Glob::new(&format!("{start}{text}{end}"))))
}

impl Pattern {
    pub fn matches(&self, finding: &Finding) -> bool {
        let names = finding.stacks.alloc.iter().flat_map(|it| [&it.function, &it.symbol, &it.file, &it.module]);
        let mut names = names.flatten().map(String::as_str).chain(routines::allocator(finding));
        finding.kind == Kind::Leak && names.any(|name| self.0.matches(name))
    }
}
