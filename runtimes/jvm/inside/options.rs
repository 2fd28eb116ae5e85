//! The options that a JVM is about to read, from all their sources, and what they mean for an agent.

use alloc::{vec, vec::Vec};
use core::ffi::CStr;

use seamsan_host::os;

type Word = Vec<u8>;

/// With one of these the JVM writes an archive of classes, and then refuses to start with an agent.
const ARCHIVING: [&str; 9] = [
    "-Xshare:dump",
    "-XX:ArchiveClassesAtExit",
    "-XX:+AutoCreateSharedArchive",
    "-XX:+RecordDynamicDumpInfo",
    "-XX:+DumpSharedSpaces",
    "-XX:AOTMode=record",
    "-XX:AOTMode=create",
    "-XX:AOTCacheOutput",
    "-XX:AOTConfiguration",
];

/// From this version on, an archive may hold classes that are linked already. No agent can change those, and the JVM
/// prints errors if one is there as it starts.
const FIRST_WITH_LINKED_ARCHIVES: u32 = 24;

/// The option that names such an archive, the one that says whether to use it, and the latter's setting for no.
const LINKED_ARCHIVES: [(&str, &str, &CStr); 2] =
    [("-XX:AOTCache=", "-XX:AOTMode=", c"-XX:AOTMode=off"), ("-XX:SharedArchiveFile=", "-Xshare:", c"-Xshare:off")];

/// What must be added to the given options for an agent to work, or why it can't.
pub fn needed_for_agent(given: Vec<Word>, version: u32) -> Result<Option<&'static CStr>, &'static str> {
    let variable = |name| with_files(words(&os::variable(name).unwrap_or_default()));
    let overriding = variable("_JAVA_OPTIONS");
    let all = [variable("JAVA_TOOL_OPTIONS"), with_files(given), overriding.clone()].concat();
    let flags = last(&all, "-XX:Flags=").map(flags_in).unwrap_or_default();
    let all = [flags, all].concat();
    if ARCHIVING.iter().any(|option| last(&all, option).is_some()) {
        return Err("it writes a class archive, which rules out an agent");
    }
    let is_used =
        |(archive, mode, _): &(&str, &str, _)| last(&all, archive).is_some() && last(&all, mode) != Some(b"off");
    match LINKED_ARCHIVES.into_iter().find(is_used).filter(|_| version >= FIRST_WITH_LINKED_ARCHIVES) {
        Some((_, mode, _)) if last(&overriding, mode).is_some() => {
            Err("_JAVA_OPTIONS makes it use a class archive that rules out an agent")
        }
        archive => Ok(archive.map(|(_, _, off)| off)),
    }
}

/// What follows the prefix in the last option that has it.
pub fn last<'a>(options: &'a [Word], prefix: &str) -> Option<&'a [u8]> {
    options.iter().rev().find_map(|option| option.strip_prefix(prefix.as_bytes()))
}

fn with_files(options: Vec<Word>) -> Vec<Word> {
    let expand = |option: Word| match option.strip_prefix(b"-XX:VMOptionsFile=") {
        Some(path) => words(&read(path)),
        None => vec![option],
    };
    options.into_iter().flat_map(expand).collect()
}

/// A file of flags has comments, and leaves out the `-XX:`.
fn flags_in(path: &[u8]) -> Vec<Word> {
    let text = read(path);
    let in_line = |line| words(line).into_iter().take_while(|word| !word.starts_with(b"#"));
    text.split(|&byte| byte == b'\n').flat_map(in_line).map(|flag| [&b"-XX:"[..], &flag].concat()).collect()
}

/// Empty for anything but a plain file: what is read from a pipe would be lost to the JVM.
fn read(path: &[u8]) -> Vec<u8> {
    if os::is_plain_file(path) { os::read_file(path).unwrap_or_default() } else { Vec::new() }
}

/// Splits at white space as HotSpot does: either kind of quote protects it, and there are no escapes.
fn words(text: &[u8]) -> Vec<Word> {
    let (mut words, mut word, mut quote) = (Vec::new(), Word::new(), None);
    for &byte in text {
        match quote {
            Some(open) if byte == open => quote = None,
            None if matches!(byte, b'"' | b'\'') => quote = Some(byte),
            None if byte.is_ascii_whitespace() => words.push(core::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words
}
