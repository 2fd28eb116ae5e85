//! The lines in a portable PDB.

use super::bytes::Bytes;
use super::metadata::{DOCUMENT, METHOD_DEBUG_INFORMATION, Metadata, Token};

pub struct Pdb<'a>(Metadata<'a>);

impl<'a> Pdb<'a> {
    /// None if it belongs to another build than the one with this id.
    pub fn parse(file: &'a [u8], id: &[u8]) -> Option<Self> {
        Metadata::parse(Bytes(file)).filter(|it| it.stream("#Pdb").is_some_and(|own| own.0.starts_with(id))).map(Self)
    }

    pub fn sources(&self) -> Vec<String> {
        self.0.rows(DOCUMENT).filter_map(|document| self.source(document.row)).collect()
    }

    fn source(&self, row: usize) -> Option<String> {
        let mut name = self.0.blob(Token { table: DOCUMENT, row }, 0)?;
        let separator = Some(name.take(1)?).filter(|separator| separator != &[0]).unwrap_or_default();
        let parts = std::iter::from_fn(|| name.compressed()).map(|part| Some(self.0.blob_at(part)?.0));
        String::from_utf8(parts.collect::<Option<Vec<_>>>()?.join(separator)).ok()
    }

    /// The file and the line of an offset in a method's IL.
    pub fn line(&self, method: Token, offset: usize) -> Option<(String, u32)> {
        let row = Token { table: METHOD_DEBUG_INFORMATION, ..method };
        let (document, line) = statement_at(self.0.blob(row, 1)?, self.0.number(row, 0)?, offset)?;
        Some((self.source(document)?, line))
    }
}

/// The document and the line of the last sequence point up to an offset that is not hidden, or else of the first.
fn statement_at(mut points: Bytes, mut document: usize, wanted: usize) -> Option<(usize, u32)> {
    let _locals = points.compressed()?;
    if document == 0 {
        document = points.compressed()?;
    }
    let (mut offset, mut found) = (None, None::<(usize, u32)>);
    while let Some(step) = points.compressed() {
        if step == 0 && offset.is_some() {
            document = points.compressed()?;
            continue;
        }
        offset = Some(offset.unwrap_or(0) + step);
        if offset > Some(wanted) && found.is_some() {
            break;
        }
        // Whether a number has a sign does not change its length, nor whether it is zero.
        let (lines, columns) = (points.compressed()?, points.compressed()?);
        if (lines, columns) != (0, 0) {
            let line = match found {
                None => points.compressed()? as u32,
                Some((_, last)) => last.checked_add_signed(points.signed()? as i32)?,
            };
            let _column = points.compressed()?;
            found = Some((document, line));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_point_keeps_the_line_before_it_and_a_document_may_change() {
        let (first, hidden, other_document, three_lines_up) = ([0, 0, 5, 10, 1], [4, 0, 0], [0, 2], [6, 0, 5, 0x7B, 0]);
        let points = [&[0][..], &first, &hidden, &other_document, &three_lines_up].concat();
        let found = [0, 9, 10, 99].map(|offset| statement_at(Bytes(&points), 1, offset));
        assert_eq!(found, [(1, 10), (1, 10), (2, 7), (2, 7)].map(Some));
    }
}
