//! Settings that were meant for seamsan, under a name that it does not read.

use std::path::Path;

use toml::de::DeTable;

use super::{File, OWN_FILE, PROJECT_FILE};

const NAME: &str = "seamsan";
/// Names that differ from the right one within so few letters are taken for slips.
const SLIP_LETTERS: usize = 2;

/// One sentence for each in this folder.
pub fn in_folder(folder: &Path) -> Vec<String> {
    let listed = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let names = listed.read_dir().into_iter().flatten().flatten().filter_map(|it| it.file_name().into_string().ok());
    let is_near_miss =
        |name: &String| name != OWN_FILE && name.to_lowercase().strip_suffix(".toml").is_some_and(is_like);
    let file =
        |name| format!("the settings in {} were not read; name the file {OWN_FILE}", folder.join(name).display());
    let mut sentences: Vec<_> = names.filter(is_near_miss).map(file).collect();
    sentences.sort();
    sentences.extend(File::read(folder.join(PROJECT_FILE)).iter().flat_map(tables));
    sentences
}

pub fn tables(file: &File) -> Vec<String> {
    let Ok(top) = DeTable::parse(&file.text) else { return Vec::new() };
    let mut found = Vec::new();
    for (outer, value) in top.get_ref() {
        let name = outer.get_ref();
        found.extend(is_like(name).then(|| (name.to_string(), outer.span())));
        let is_tool = ["tool", "tools"].contains(&name.to_lowercase().as_str());
        let inner = value.get_ref().as_table().filter(|_| is_tool).into_iter().flat_map(|table| table.keys());
        found.extend(
            inner.filter(|key| is_like(key.get_ref())).map(|key| (format!("{name}.{}", key.get_ref()), key.span())),
        );
    }
    found.retain(|(name, _)| name != "tool.seamsan");
    let sentence = |(name, span): (String, std::ops::Range<usize>)| {
        format!("the settings under [{name}] at {} were not read; write [tool.seamsan]", file.place(span.start))
    };
    found.into_iter().map(sentence).collect()
}

fn is_like(name: &str) -> bool {
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).map(|it| it.to_ascii_lowercase()).collect();
    let name = name.strip_prefix("pytest").unwrap_or(&name);
    let start = name.bytes().zip(NAME.bytes()).take_while(|(a, b)| a == b).count();
    let end = name[start..].bytes().rev().zip(NAME[start..].bytes().rev()).take_while(|(a, b)| a == b).count();
    name.len().max(NAME.len()) - start - end <= SLIP_LETTERS
}
