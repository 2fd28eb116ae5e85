//! The calls in a method's IL.

use std::collections::BTreeSet;

use super::bytes::Bytes;
use super::metadata::Token;

const CALL: usize = 0x28;
const SWITCH: usize = 0x45;
const PREFIX: usize = 0xFE;

fn code_of(mut body: Bytes) -> Option<Bytes> {
    const TINY: usize = 2;
    let first = body.number_at(0, 1)?;
    let (header, size) = if first & 3 == TINY { (1, first >> 2) } else { (12, body.number_at(4, 4)?) };
    body.take(header)?;
    body.take(size).map(Bytes)
}

fn operand_size(opcode: usize, code: &mut Bytes) -> Option<usize> {
    Some(match opcode {
        0x0E..=0x13 | 0x1F | 0x2B..=0x37 | 0xDE => 1,
        0x20 | 0x22 | 0x27..=0x29 | 0x38..=0x44 | 0x6F..=0x75 | 0x79 | 0x7B..=0x81 => 4,
        0x8C | 0x8D | 0x8F | 0xA3..=0xA5 | 0xC2 | 0xC6 | 0xD0 | 0xDD => 4,
        0x21 | 0x23 => 8,
        SWITCH => 4 * code.number(4)?,
        PREFIX => match code.number(1)? {
            0x12 | 0x19 => 1,
            0x09..=0x0E => 2,
            0x06 | 0x07 | 0x15 | 0x16 | 0x1C => 4,
            _ => 0,
        },
        _ => 0,
    })
}

#[derive(Default)]
pub struct Body {
    /// The offset and the callee of each call that is not virtual.
    pub calls: Vec<(u32, Token)>,
    /// The offsets that a branch leads to or falls through to.
    block_starts: BTreeSet<u32>,
}

impl Body {
    /// It starts with its header.
    pub fn parse(body: Bytes) -> Option<Self> {
        let (mut code, mut parsed) = (code_of(body)?, Self::default());
        let length = code.0.len();
        while let Some(opcode) = code.number(1) {
            let (offset, size) = (length - code.0.len() - 1, operand_size(opcode, &mut code)?);
            let (operand, next) = (code.take(size)?, (length - code.0.len()) as u32);
            let distances = match opcode {
                0x2B..=0x37 | 0xDE => vec![0, i32::from(*operand.first()? as i8)],
                0x38..=SWITCH | 0xDD => {
                    operand.as_chunks().0.iter().map(|&it| i32::from_le_bytes(it)).chain([0]).collect()
                }
                _ => Vec::new(),
            };
            parsed.block_starts.extend(distances.into_iter().map(|distance| next.wrapping_add_signed(distance)));
            if opcode == CALL {
                parsed.calls.push((offset as u32, Token::from(u32::from_le_bytes(*operand.first_chunk()?))));
            }
        }
        Some(parsed)
    }

    /// The callee of the machine code that was made from an offset, if that is certain.
    ///
    /// Optimised code lacks some offsets, and theirs then counts towards whatever lies before it. So to tell several
    /// callees apart, each call needs a mapped offset in its own block.
    pub fn callee_at(&self, offset: Option<u32>, mapped: &[u32]) -> Option<Token> {
        let only = |callees: BTreeSet<Token>| callees.first().copied().filter(|_| callees.len() == 1);
        only(self.calls.iter().map(|&(_, callee)| callee).collect()).or_else(|| {
            let mapped_start = |&(call, callee): &(u32, Token)| {
                let block = self.block_starts.range(..=call).next_back().copied().unwrap_or(0);
                Some((mapped.iter().copied().filter(|it| (block..=call).contains(it)).max()?, callee))
            };
            let starts: Vec<_> = self.calls.iter().map(mapped_start).collect::<Option<_>>()?;
            only(starts.into_iter().filter(|&(start, _)| Some(start) == offset).map(|(_, callee)| callee).collect())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(code: &[&[u8]]) -> Body {
        let code = code.concat();
        Body::parse(Bytes(&[&[(code.len() as u8) << 2 | 2][..], &code, &[0x28, 9, 0, 0, 6]].concat())).unwrap()
    }

    #[test]
    fn an_operand_is_not_taken_for_a_call() {
        let body =
            parse(&[&[0x1F, 0x28], &[0x45, 1, 0, 0, 0, 0x28, 0, 0, 0], &[0xFE, 0x0C, 0x28, 0], &[0x28, 7, 0, 0, 6]]);
        assert_eq!(body.calls, [(15, Token { table: 6, row: 7 })]);
    }

    #[test]
    fn the_callees_of_two_branches_are_told_apart_only_if_both_are_mapped() {
        let body = parse(&[&[0x02, 0x2C, 6], &[0x28, 1, 0, 0, 6, 0x2A], &[0x28, 2, 0, 0, 6, 0x2A]]);
        let callee = |offset, mapped: &[u32]| body.callee_at(Some(offset), mapped).map(|token| token.row);
        assert_eq!([callee(3, &[0, 3, 9]), callee(9, &[0, 3, 9]), callee(9, &[0, 9])], [Some(1), Some(2), None]);
    }
}
