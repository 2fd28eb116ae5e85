//! The tables and heaps of ECMA-335's metadata, which a portable PDB has too.

use std::ops::Range;

use super::bytes::Bytes;

pub const TYPE_REF: usize = 0x01;
pub const TYPE_DEF: usize = 0x02;
pub const FIELD: usize = 0x04;
pub const METHOD_DEF: usize = 0x06;
pub const PARAM: usize = 0x08;
pub const MEMBER_REF: usize = 0x0A;
pub const CUSTOM_ATTRIBUTE: usize = 0x0C;
pub const FIELD_MARSHAL: usize = 0x0D;
pub const CLASS_LAYOUT: usize = 0x0F;
pub const FIELD_LAYOUT: usize = 0x10;
pub const TYPE_SPEC: usize = 0x1B;
pub const IMPL_MAP: usize = 0x1C;
pub const ASSEMBLY: usize = 0x20;
pub const NESTED_CLASS: usize = 0x29;
pub const DOCUMENT: usize = 0x30;
pub const METHOD_DEBUG_INFORMATION: usize = 0x31;
const TABLES: usize = 64;
/// It stands for a tag that is not in use.
const NO_TABLE: usize = TABLES - 1;

#[derive(Clone, Copy)]
enum Column {
    Short,
    Long,
    Text,
    Guid,
    Blob,
    /// A row of one of these tables, which the lowest bits choose.
    To(&'static [usize]),
}

/// None for the tables behind the last that is read.
fn columns(table: usize) -> Option<&'static [Column]> {
    use Column::{Blob, Guid, Long, Short, Text, To};
    const TYPE: Column = To(&[TYPE_DEF]);
    const ANY_TYPE: Column = To(&[TYPE_DEF, TYPE_REF, TYPE_SPEC]);
    const ANY_METHOD: Column = To(&[METHOD_DEF, MEMBER_REF]);
    const IMPLEMENTATION: Column = To(&[0x26, 0x23, 0x27]);
    const ATTRIBUTED: Column = To(&[
        0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0A, 0x00, 0x0E, 0x17, 0x14, 0x11, 0x1A, 0x1B, 0x20, 0x23, 0x26, 0x27,
        0x28, 0x2A, 0x2C, 0x2B,
    ]);
    Some(match table {
        0x00 => &[Short, Text, Guid, Guid, Guid],
        TYPE_REF => &[To(&[0x00, 0x1A, 0x23, TYPE_REF]), Text, Text],
        TYPE_DEF => &[Long, Text, Text, ANY_TYPE, To(&[FIELD]), To(&[METHOD_DEF])],
        FIELD | 0x17 => &[Short, Text, Blob],
        METHOD_DEF => &[Long, Short, Short, Text, Blob, To(&[PARAM])],
        PARAM => &[Short, Short, Text],
        0x09 => &[TYPE, ANY_TYPE],
        MEMBER_REF => &[To(&[TYPE_DEF, TYPE_REF, 0x1A, METHOD_DEF, TYPE_SPEC]), Text, Blob],
        0x0B => &[Short, To(&[FIELD, PARAM, 0x17]), Blob],
        CUSTOM_ATTRIBUTE => &[ATTRIBUTED, To(&[NO_TABLE, NO_TABLE, METHOD_DEF, MEMBER_REF, NO_TABLE]), Blob],
        FIELD_MARSHAL => &[To(&[FIELD, PARAM]), Blob],
        0x0E => &[Short, To(&[TYPE_DEF, METHOD_DEF, ASSEMBLY]), Blob],
        CLASS_LAYOUT => &[Short, Long, TYPE],
        FIELD_LAYOUT | 0x1D => &[Long, To(&[FIELD])],
        0x11 | TYPE_SPEC => &[Blob],
        0x12 => &[TYPE, To(&[0x14])],
        0x14 => &[Short, Text, ANY_TYPE],
        0x15 => &[TYPE, To(&[0x17])],
        0x18 => &[Short, To(&[METHOD_DEF]), To(&[0x14, 0x17])],
        0x19 => &[TYPE, ANY_METHOD, ANY_METHOD],
        0x1A => &[Text],
        IMPL_MAP => &[Short, To(&[FIELD, METHOD_DEF]), Text, To(&[0x1A])],
        ASSEMBLY => &[Long, Long, Long, Long, Blob, Text, Text],
        0x23 => &[Long, Long, Long, Blob, Text, Text, Blob],
        0x26 => &[Long, Text, Blob],
        0x27 => &[Long, Long, Text, Text, IMPLEMENTATION],
        0x28 => &[Long, Long, Text, IMPLEMENTATION],
        NESTED_CLASS => &[TYPE, TYPE],
        DOCUMENT => &[Blob, Guid, Blob, Guid],
        METHOD_DEBUG_INFORMATION => &[To(&[DOCUMENT]), Blob],
        _ => return None,
    })
}

fn tag_bits(tables: &[usize]) -> u32 {
    tables.len().next_power_of_two().ilog2()
}

/// A row. They count from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token {
    pub table: usize,
    pub row: usize,
}

impl From<u32> for Token {
    fn from(token: u32) -> Self {
        Self { table: token as usize >> 24, row: token as usize & 0xFF_FFFF }
    }
}

impl From<Token> for u32 {
    fn from(token: Token) -> Self {
        (token.table << 24 | token.row) as u32
    }
}

pub struct Metadata<'a> {
    root: Bytes<'a>,
    texts: Bytes<'a>,
    blobs: Bytes<'a>,
    /// Which of the heaps need four bytes for an offset.
    large_heaps: usize,
    counts: [usize; TABLES],
    tables: [&'a [u8]; TABLES],
}

fn stream<'a>(root: Bytes<'a>, name: &str) -> Option<Bytes<'a>> {
    let mut headers = root.at(16 + root.number_at(12, 4)? + 2).filter(|_| root.0.starts_with(b"BSJB"))?;
    for _ in 0..headers.number(2)? {
        let (offset, size, own_name) = (headers.number(4)?, headers.number(4)?, headers.text()?);
        if own_name == name {
            return root.at(offset)?.take(size).map(Bytes);
        }
        headers.take(3 - own_name.len() % 4)?;
    }
    None
}

impl<'a> Metadata<'a> {
    pub fn parse(root: Bytes<'a>) -> Option<Self> {
        let (header, heap) = (stream(root, "#~")?, |name| stream(root, name).unwrap_or(Bytes(&[])));
        let (large_heaps, present, mut rest) = (header.number_at(6, 1)?, header.number_at(8, 8)?, header.at(24)?);
        let (texts, blobs) = (heap("#Strings"), heap("#Blob"));
        let mut metadata = Self { root, texts, blobs, large_heaps, counts: [0; _], tables: [&[]; _] };
        let present = (0..TABLES).filter(|table| present >> table & 1 != 0);
        for table in present.clone() {
            metadata.counts[table] = rest.number(4)?;
        }
        for (table, columns) in present.map_while(|table| Some((table, columns(table)?))) {
            metadata.tables[table] = rest.take(metadata.counts[table] * metadata.width(columns))?;
        }
        Some(metadata)
    }

    pub fn stream(&self, name: &str) -> Option<Bytes<'a>> {
        stream(self.root, name)
    }

    fn width(&self, columns: &[Column]) -> usize {
        let is_wide = |column: &Column| match *column {
            Column::Short => false,
            Column::Long => true,
            Column::Text => self.large_heaps & 1 != 0,
            Column::Guid => self.large_heaps & 2 != 0,
            Column::Blob => self.large_heaps & 4 != 0,
            Column::To(tables) => tables.iter().any(|&table| self.counts[table] >> (16 - tag_bits(tables)) != 0),
        };
        columns.iter().map(|column| if is_wide(column) { 4 } else { 2 }).sum()
    }

    pub fn rows(&self, table: usize) -> impl Iterator<Item = Token> + use<> {
        let count = if self.tables[table].is_empty() { 0 } else { self.counts[table] };
        (1..=count).map(move |row| Token { table, row })
    }

    pub fn number(&self, Token { table, row }: Token, column: usize) -> Option<usize> {
        let columns = columns(table)?;
        let offset = row.checked_sub(1)? * self.width(columns) + self.width(columns.get(..column)?);
        Bytes(self.tables[table]).number_at(offset, self.width(columns.get(column..=column)?))
    }

    pub fn text(&self, row: Token, column: usize) -> Option<&'a str> {
        self.texts.at(self.number(row, column)?)?.text()
    }

    pub fn blob(&self, row: Token, column: usize) -> Option<Bytes<'a>> {
        self.blob_at(self.number(row, column)?)
    }

    pub fn blob_at(&self, offset: usize) -> Option<Bytes<'a>> {
        let mut blob = self.blobs.at(offset)?;
        let length = blob.compressed()?;
        blob.take(length).map(Bytes)
    }

    /// The row that a column refers to.
    pub fn target(&self, row: Token, column: usize) -> Option<Token> {
        let Column::To(tables) = *columns(row.table)?.get(column)? else { return None };
        let (number, bits) = (self.number(row, column)?, tag_bits(tables));
        Some(Token { table: *tables.get(number % (1 << bits))?, row: number >> bits })
    }

    /// The rows of a table whose column refers to `target`.
    pub fn referring(&self, table: usize, column: usize, target: Token) -> impl Iterator<Item = Token> {
        self.rows(table).filter(move |&row| self.target(row, column) == Some(target))
    }

    /// The rows from the one that a column refers to, up to the one that the next row's does.
    pub fn owned(&self, owner: Token, column: usize) -> Option<Range<usize>> {
        let first = self.target(owner, column)?;
        let end = self.counts[first.table] + 1;
        Some(first.row..self.number(Token { row: owner.row + 1, ..owner }, column).unwrap_or(end).min(end))
    }

    /// The namespace and the name of a type that is defined or referred to.
    pub fn type_name(&self, kind: Token) -> Option<(&'a str, &'a str)> {
        matches!(kind.table, TYPE_DEF | TYPE_REF).then(|| self.text(kind, 2).zip(self.text(kind, 1)))?
    }
}
