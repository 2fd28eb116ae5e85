//! Puts a copy and its tables into one file, piece by piece, so that neither is ever in memory as a whole.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use seamsan_wire::image::{Image, Patch, Place, ProbeSite, Relocation, Row};

use crate::code::Code;
use crate::patches::Plan;
use crate::program::Program;
use crate::variables::Layouts;
use crate::{Refusal, arch};

pub trait Storage: Read + Write + Seek {}

impl<T: Read + Write + Seek> Storage for T {}

/// Some functions' code, followed by their slow paths.
pub struct Piece {
    pub code: Vec<u8>,
    /// Counted from the start of the copy.
    pub cold: Range<usize>,
    pub relocations: Vec<Relocation>,
    pub places: Vec<Place>,
}

/// What is known once every function is copied.
pub struct Ending {
    /// For each instruction, where it lies in the copy, or zero.
    pub offsets: Vec<u32>,
    /// Words of earlier pieces, each with its place, that hold the distance to a later one.
    pub fixes: Vec<(u32, u32)>,
    pub sites: Vec<ProbeSite>,
}

pub struct Output<S> {
    file: S,
    relocations: S,
    places: S,
    cold: Vec<Range<usize>>,
}

/// Returns where they were written.
fn append<const N: usize>(
    file: &mut impl Storage,
    rows: impl IntoIterator<Item = impl Row<N>>,
) -> io::Result<Range<usize>> {
    let start = file.stream_position()? as usize;
    let mut writer = BufWriter::new(file);
    for word in rows.into_iter().flat_map(|row| row.to_words()) {
        writer.write_all(&word.to_le_bytes())?;
    }
    Ok(start..writer.stream_position()? as usize)
}

fn append_bytes(file: &mut impl Storage, bytes: &mut impl Read) -> io::Result<Range<usize>> {
    let start = file.stream_position()? as usize;
    Ok(start..start + io::copy(bytes, file)? as usize)
}

impl<S: Storage> Output<S> {
    pub fn new(mut open: impl FnMut() -> io::Result<S>) -> io::Result<Self> {
        Ok(Self { file: open()?, relocations: open()?, places: open()?, cold: Vec::new() })
    }

    pub fn add(&mut self, piece: Piece) -> Result<(), Refusal> {
        if piece.cold.end > arch::MAX_COPY {
            return Err(Refusal::TooLarge);
        }
        self.file.write_all(&piece.code)?;
        append(&mut self.relocations, piece.relocations)?;
        append(&mut self.places, piece.places)?;
        self.cold.push(piece.cold);
        Ok(())
    }

    pub fn finish(
        mut self,
        code: &Code,
        program: &Program,
        plan: &Plan,
        ending: Ending,
        layouts: Layouts,
    ) -> Result<(S, Image), Refusal> {
        let (Ending { offsets, fixes, sites }, file) = (ending, &mut self.file);
        for (at, word) in fixes {
            file.seek(SeekFrom::Start(at.into()))?;
            file.write_all(&word.to_le_bytes())?;
        }
        let copy_of = |at: u32| program.number_at(at).map_or(0, |number| offsets[number]);
        let patches = plan.jumps.iter().map(|jump| Patch {
            at: jump.at,
            target: if jump.is_short { jump.to } else { copy_of(jump.to) },
            is_short: jump.is_short,
            length: if jump.is_short { arch::SHORT_JUMP } else { arch::LONG_JUMP } as u8,
            replaced: std::array::from_fn(|index| code.text.get(jump.at as usize + index).copied().unwrap_or(0)),
        });
        let mut instructions = program.instructions.iter().zip(&offsets).peekable();
        let translations = (0..code.text.len() as u32).map(|at| match instructions.next_if(|(it, _)| it.at == at) {
            // A jump to a function goes by way of its entry, which a plug-in may divert.
            Some(_) if plan.is_patched(at) && code.function_starting_at(at).is_some() => 0,
            Some((_, &offset)) => offset,
            None => 0,
        });
        self.relocations.rewind()?;
        self.places.rewind()?;
        let image = Image {
            text: code.start..code.start + code.text.len() as u64,
            code: 0..file.seek(SeekFrom::End(0))? as usize,
            cold: self.cold,
            relocations: append_bytes(file, &mut self.relocations)?,
            translations: append(file, translations)?,
            places: append_bytes(file, &mut self.places)?,
            sites: append(file, sites)?,
            frames: append(file, layouts.frames)?,
            globals: append(file, layouts.globals)?,
            locals: append(file, layouts.locals)?,
            labels: append_bytes(file, &mut &layouts.labels[..])?,
            patches: append(file, patches)?,
            accesses: program.accesses,
            checked: plan.checked,
        };
        Ok((self.file, image))
    }
}
