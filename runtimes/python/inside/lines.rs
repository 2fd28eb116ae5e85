//! The three forms in which CPython has mapped instructions to lines.

use super::layout::LineTable;

/// The line of the instruction at `unit`, counted in two bytes. None if the instruction belongs to no line.
pub fn line_at(format: LineTable, table: &[u8], first_line: i32, unit: usize) -> Option<i32> {
    let (mut line, mut end) = (first_line, 0);
    if format == LineTable::Locations {
        // An entry starts with a byte whose top bit is set, then four bits of kind and three of length.
        for (index, &head) in table.iter().enumerate().filter(|(_, head)| **head >= 0x80) {
            let kind = i32::from(head >> 3 & 15);
            line = line.wrapping_add(match kind {
                10..=12 => kind - 10,
                13 | 14 => signed_varint(&table[index + 1..]),
                _ => 0,
            });
            end += usize::from(head & 7) + 1;
            if unit < end {
                return (kind != 15).then_some(line);
            }
        }
        return None;
    }
    for &[length, step] in table.as_chunks().0 {
        end += usize::from(length);
        let has_no_line = format == LineTable::Ranges && step as i8 == i8::MIN;
        let next = if has_no_line { line } else { line.wrapping_add((step as i8).into()) };
        if unit * 2 < end {
            // The older form's step applies after its length, the newer one's before.
            return (!has_no_line).then_some(if format == LineTable::Lnotab { line } else { next });
        }
        line = next;
    }
    Some(line)
}

/// Six bits a byte from the lowest, with a bit for more to come; the lowest bit of all is the sign.
fn signed_varint(bytes: &[u8]) -> i32 {
    let length = bytes.iter().take(5).position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let value = bytes[..length].iter().rev().fold(0, |value, byte| value << 6 | i32::from(byte & 0x3F));
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}
