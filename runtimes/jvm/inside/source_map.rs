//! Kotlin gives the code of an inline function made-up lines past the end of the file. A source map in the class, in
//! the format of JSR 45, says where each came from and where it was called.

pub struct Inlining<'a> {
    /// The class and the base name of the file that hold the inline function.
    pub class: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
    pub call_line: Option<u32>,
}

/// None for a line that is what it says.
pub fn inlining(map: &[u8], line: u32) -> Option<Inlining<'_>> {
    let map = str::from_utf8(map).ok()?;
    let (file_number, source_line) = look_up(map, "Kotlin", line).filter(|&place| place != ("1", line))?;
    let mut files = section(map, "Kotlin", "*F");
    let file = files.find_map(|entry| entry.strip_prefix("+ ")?.strip_prefix(file_number)?.strip_prefix(' '))?;
    let call_line = look_up(map, "KotlinDebug", line).map(|(_, line)| line);
    Some(Inlining { class: files.next()?.as_bytes(), file: file.as_bytes(), line: source_line, call_line })
}

fn section<'a>(map: &'a str, stratum: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    let in_stratum = map.lines().skip_while(move |line| line.strip_prefix("*S ") != Some(stratum));
    in_stratum.skip_while(move |&line| line != heading).skip(1).take_while(|line| !line.starts_with('*'))
}

/// The file's number and the line in it. An entry is `source[#file][,count]:compiled[,step]`.
fn look_up<'a>(map: &'a str, stratum: &'a str, line: u32) -> Option<(&'a str, u32)> {
    let mut file = "1";
    let with_count = |text: &'a str| text.split_once(',').unwrap_or((text, "1"));
    section(map, stratum, "*L").find_map(|entry| {
        let (source, compiled) = entry.split_once(':')?;
        let ((source, count), (compiled, step)) = (with_count(source), with_count(compiled));
        let first;
        (first, file) = source.split_once('#').unwrap_or((source, file));
        let offset = line.checked_sub(compiled.parse().ok()?)?.checked_div(step.parse().ok()?)?;
        (offset < count.parse().ok()?).then_some((file, offset.checked_add(first.parse().ok()?)?))
    })
}
