//! Moves the verifier's frames along with their instructions. Their types stay as they are.

use super::class_file::{Reader, put};
use super::code::Moves;

/// A frame's first byte. The two short kinds add their distance to it.
const SAME: u8 = 0;
const ONE_ITEM: u8 = 64;
const ONE_ITEM_EXTENDED: u8 = 247;
const SAME_EXTENDED: u8 = 251;
const FULL: u8 = 255;

const OBJECT: u8 = 7;
/// Its number is the offset of the `new` that made the object.
const UNINITIALIZED: u8 = 8;

/// A tag, and the number that some tags have.
type Type = (u8, Option<u16>);

/// A short kind is held as its extended twin, which fits any distance.
struct Frame {
    kind: u8,
    distance: u16,
    locals: Vec<Type>,
    stack: Vec<Type>,
}

fn read_type(reader: &mut Reader) -> Option<Type> {
    let tag = reader.u8()?;
    Some((tag, if matches!(tag, OBJECT | UNINITIALIZED) { Some(reader.u16()?) } else { None }))
}

fn read_frame(reader: &mut Reader) -> Option<Frame> {
    let (kind, distance) = match reader.u8()? {
        kind @ SAME..ONE_ITEM => (SAME_EXTENDED, kind.into()),
        kind @ ONE_ITEM..128 => (ONE_ITEM_EXTENDED, (kind - ONE_ITEM).into()),
        kind @ ONE_ITEM_EXTENDED.. => (kind, reader.u16()?),
        _ => return None,
    };
    let (locals, stack) = match kind {
        ONE_ITEM_EXTENDED => (Vec::new(), vec![read_type(reader)?]),
        FULL => (reader.list(read_type)?, reader.list(read_type)?),
        _ => ((SAME_EXTENDED..kind).map(|_| read_type(reader)).collect::<Option<_>>()?, Vec::new()),
    };
    Some(Frame { kind, distance, locals, stack })
}

pub fn has_unconstructed_local(table: &[u8]) -> bool {
    let frames = Reader(table).list(read_frame).unwrap_or_default();
    frames.iter().flat_map(|frame| &frame.locals).any(|&(tag, _)| tag == UNINITIALIZED)
}

pub fn moved(table: &[u8], moves: &Moves) -> Option<Vec<u8>> {
    let frames = Reader(table).list(read_frame)?;
    let mut out = table[..2].to_vec();
    // Each frame's distance counts from one past the frame before.
    let (mut old_base, mut new_base) = (0, 0);
    for Frame { kind, distance, locals, stack } in frames {
        let old = distance.checked_add(old_base)?;
        let new = moves.label(old)?;
        out.push(kind);
        put(&mut out, &[new.checked_sub(new_base)?]);
        (old_base, new_base) = (old.checked_add(1)?, new.checked_add(1)?);
        for types in [locals, stack] {
            if kind == FULL {
                put(&mut out, &[types.len() as u16]);
            }
            for (tag, number) in types {
                out.push(tag);
                let number = if tag == UNINITIALIZED { Some(moves.instruction(number?)?) } else { number };
                put(&mut out, number.as_slice());
            }
        }
    }
    Some(out)
}
