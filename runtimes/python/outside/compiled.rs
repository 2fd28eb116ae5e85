//! Reads the ELF image of a function that Numba has compiled. Its sections have their addresses in the process, but
//! its debug information is not relocated.

use std::collections::BTreeSet;
use std::ops::Range;

use gimli::{EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SymbolKind};
use seamsan_wire::ManagedFrame;

use crate::arch::{FrameSize, frame_size};
use crate::symbols::dwarf;

/// The frames at an address, and the size of its function's frame there.
pub fn locate(image: &[u8], address: u64) -> Option<(Vec<ManagedFrame>, Option<FrameSize>)> {
    let file = object::File::parse(image).ok()?;
    let place =
        |symbol: &object::Symbol| Some(start_of(&file, symbol)?..start_of(&file, symbol)?.checked_add(symbol.size())?);
    let mut functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let function = functions.find(|symbol| place(symbol).is_some_and(|place| place.contains(&address)))?;
    let frame =
        |name: &str| ManagedFrame { language: "numba".into(), function: python_name(name), ..ManagedFrame::default() };
    let mut frames: Vec<_> = source_frames(&file, address)
        .unwrap_or_default()
        .into_iter()
        .map(|found| ManagedFrame {
            file: found.file.map(Into::into),
            line: found.line,
            inlined: found.inlined,
            ..frame(&found.symbol.or(found.function).unwrap_or_default())
        })
        .collect();
    if frames.is_empty() {
        frames.push(frame(function.name().ok()?));
    }
    let section = file.section_by_index(function.section_index()?).ok()?;
    let Range { start, .. } = place(&function)?;
    Some((frames, section.data_range(start, address - start).ok().flatten().and_then(frame_size)))
}

type FileName = Vec<u8>;

/// The source files that an image has lines of, and the functions that may hold their code, in order.
pub fn contents(image: &[u8]) -> Option<(Vec<FileName>, Vec<Range<u64>>)> {
    let file = object::File::parse(image).ok()?;
    let is_wrapper = |name: &str| name.starts_with("_ZN7cpython") || name.starts_with("NRT_");
    let symbols =
        file.symbols().filter(|it| it.kind() == SymbolKind::Text && it.size() > 0 && !it.name().is_ok_and(is_wrapper));
    let place =
        |symbol: object::Symbol| Some(start_of(&file, &symbol)?..start_of(&file, &symbol)?.checked_add(symbol.size())?);
    let mut functions: Vec<_> = symbols.filter_map(place).collect();
    functions.sort_by_key(|function| function.start);
    functions.dedup();
    let files = with_lines(&file, |context| {
        let lines = functions.iter().filter_map(|it| context.find_location_range(it.start, it.end).ok()).flatten();
        let mut files: BTreeSet<_> =
            lines.filter_map(|(_, _, location)| Some(location.file?.as_bytes().to_vec())).collect();
        // All of a function's lines may be those of Numba's own that it has inlined.
        for function in &functions {
            let frames = context.find_frames(function.start).skip_all_loads().map(dwarf::frames).unwrap_or_default();
            files.extend(frames.into_iter().filter_map(|frame| frame.file).map(String::into_bytes));
        }
        Some(files)
    })?;
    Some((files.into_iter().collect(), functions))
}

fn start_of(file: &object::File, symbol: &object::Symbol) -> Option<u64> {
    file.section_by_index(symbol.section_index()?).ok()?.address().checked_add(symbol.address())
}

fn source_frames(file: &object::File, address: u64) -> Option<Vec<seamsan_report::Frame>> {
    with_lines(file, |context| context.find_frames(address).skip_all_loads().ok().map(dwarf::frames))
}

type Lines<'a> = addr2line::Context<EndianSlice<'a, LittleEndian>>;

fn with_lines<T>(file: &object::File, read: impl FnOnce(&Lines) -> Option<T>) -> Option<T> {
    let load = |id: gimli::SectionId| {
        Ok::<_, ()>(file.section_by_name(id.name()).and_then(|section| relocated(file, &section)).unwrap_or_default())
    };
    let sections = gimli::DwarfSections::load(load).ok()?;
    let context =
        addr2line::Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian))).ok()?;
    read(&context)
}

fn relocated(file: &object::File, section: &object::Section) -> Option<Vec<u8>> {
    let mut bytes = section.data().ok()?.to_vec();
    for (offset, relocation) in
        section.relocations().filter(|(_, relocation)| relocation.kind() == RelocationKind::Absolute)
    {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let symbol = file.symbol_by_index(index).ok()?;
        let is_code = file.section_by_index(symbol.section_index()?).ok()?.kind() == object::SectionKind::Text;
        let value =
            if is_code { start_of(file, &symbol)? } else { symbol.address() }.wrapping_add_signed(relocation.addend());
        let length = usize::from(relocation.size() / 8).min(8);
        bytes.get_mut(offset as usize..)?.get_mut(..length)?.copy_from_slice(&value.to_le_bytes()[..length]);
    }
    Some(bytes)
}

/// `_ZN8__main__5tallyB2v1...` is `tally`: the parts of a nested name, up to the first tag.
fn python_name(symbol: &str) -> String {
    let Some(mut rest) = symbol.strip_prefix("_ZN") else { return symbol.into() };
    let mut parts = Vec::new();
    while let digits @ 1.. = rest.bytes().take_while(u8::is_ascii_digit).count() {
        let Some((part, after)) =
            rest[..digits].parse().ok().and_then(|length| rest[digits..].split_at_checked(length))
        else {
            break;
        };
        parts.push(part.replace("_3c", "<").replace("_3e", ">"));
        rest = after;
    }
    parts.retain(|part| part != "__main__");
    parts.join(".")
}

/// The wrapper that unboxes a call's arguments, and the reference counting.
pub fn is_glue(name: &str) -> bool {
    ["cpython.", "cfunc.", "NRT_", "__gufunc__."].iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::locate;
    use crate::fuzzing::{check, compile, damage, damaged};

    #[test]
    fn a_damaged_image_gives_frames_or_nothing() {
        let image = compile(tempfile::tempdir().unwrap().path(), &["-c"]);
        let (frames, _) = locate(&image, 8).unwrap();
        assert_eq!(frames.last().map(|frame| (frame.function.as_str(), frame.line)), Some(("outer", Some(3))));
        check(3000, damage(), |damage| {
            assert!(locate(&damaged(&image, &damage), 8).is_none_or(|(frames, _)| !frames.is_empty()));
        });
    }
}
