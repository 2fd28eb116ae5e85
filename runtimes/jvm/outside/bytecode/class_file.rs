//! A class file, taken apart only as far as its constants and its methods' attributes.

use super::code::Code;

const MAGIC: [u8; 4] = [0xCA, 0xFE, 0xBA, 0xBE];
const UTF8: u8 = 1;
const CLASS: u8 = 7;
pub const FIELD: u8 = 9;
pub const METHOD: u8 = 10;
const NAME_AND_TYPE: u8 = 12;

/// Reads big-endian numbers from the front of a slice.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn u8(&mut self) -> Option<u8> {
        Some(self.bytes(1)?[0])
    }

    pub fn u16(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.bytes(2)?.try_into().ok()?))
    }

    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.bytes(4)?.try_into().ok()?))
    }

    /// A count, and then that many items.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.u16()?).map(|_| item(self)).collect()
    }

    /// The bytes that `read` goes over.
    fn span(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<&'a [u8]> {
        let start = self.0;
        read(self).map(|()| &start[..start.len() - self.0.len()])
    }
}

pub fn put(out: &mut Vec<u8>, numbers: &[u16]) {
    out.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
}

pub struct Attribute {
    pub name: u16,
    pub body: Vec<u8>,
}

impl Attribute {
    pub fn read_all(reader: &mut Reader) -> Option<Vec<Self>> {
        reader.list(|reader| {
            let (name, length) = (reader.u16()?, reader.u32()?);
            Some(Self { name, body: reader.bytes(length as usize)?.into() })
        })
    }

    pub fn write_all(attributes: &[Self], out: &mut Vec<u8>) {
        put(out, &[attributes.len() as u16]);
        for Self { name, body } in attributes {
            put(out, &[*name]);
            out.extend((body.len() as u32).to_be_bytes());
            out.extend(body);
        }
    }
}

/// A field or a method.
pub struct Member {
    pub flags: u16,
    pub name: u16,
    pub descriptor: u16,
    pub attributes: Vec<Attribute>,
}

impl Member {
    pub const STATIC: u16 = 0x8;
    const PRIVATE_NATIVE: u16 = 0x102;

    fn read(reader: &mut Reader) -> Option<Self> {
        let (flags, name, descriptor) = (reader.u16()?, reader.u16()?, reader.u16()?);
        Some(Self { flags, name, descriptor, attributes: Attribute::read_all(reader)? })
    }

    pub fn code(&mut self, pool: &Pool) -> Option<&mut Vec<u8>> {
        let code = self.attributes.iter_mut().find(|attribute| pool.text(attribute.name) == b"Code");
        code.map(|attribute| &mut attribute.body)
    }
}

/// Each constant's bytes, with its tag. The first entry and those after a `long` or `double` are empty.
pub struct Pool(Vec<Vec<u8>>);

impl Pool {
    fn read(reader: &mut Reader) -> Option<Self> {
        let (count, mut entries) = (usize::from(reader.u16()?), vec![Vec::new()]);
        while entries.len() < count {
            let entry = reader.span(|reader| {
                let length = match reader.u8()? {
                    UTF8 => reader.u16()?.into(),
                    CLASS | 8 | 16 | 19 | 20 => 2,
                    15 => 3,
                    3 | 4 | FIELD..=NAME_AND_TYPE | 17 | 18 => 4,
                    5 | 6 => 8,
                    _ => return None,
                };
                reader.bytes(length).map(drop)
            })?;
            entries.push(entry.into());
            entries.extend(matches!(entry[0], 5 | 6).then(Vec::new));
        }
        (entries.len() == count).then_some(Self(entries))
    }

    pub fn entry(&self, index: u16) -> &[u8] {
        self.0.get(usize::from(index)).map_or(&[], Vec::as_slice)
    }

    /// Empty if the constant is no text.
    pub fn text(&self, index: u16) -> &[u8] {
        if let [UTF8, _, _, text @ ..] = self.entry(index) { text } else { &[] }
    }

    pub fn has_text(&self, text: &str) -> bool {
        (0..self.0.len() as u16).any(|index| self.text(index) == text.as_bytes())
    }

    /// The name of the field or method that a constant refers to.
    pub fn member_name(&self, index: u16) -> Option<&[u8]> {
        let name_and_type = Reader(self.entry(index).get(3..)?).u16()?;
        Some(self.text(Reader(self.entry(name_and_type).get(1..)?).u16()?))
    }

    fn add(&mut self, tag: u8, numbers: &[u16], text: &[u8]) -> Option<u16> {
        let mut entry = vec![tag];
        put(&mut entry, numbers);
        entry.extend(text);
        self.0.push(entry);
        Some(u16::try_from(self.0.len()).ok()? - 1)
    }

    pub fn add_text(&mut self, text: &str) -> Option<u16> {
        self.add(UTF8, &[text.len().try_into().ok()?], text.as_bytes())
    }

    /// `tag` is [`FIELD`] or [`METHOD`].
    pub fn add_member(&mut self, tag: u8, class: &str, name: &str, descriptor: &str) -> Option<u16> {
        let (class, name, descriptor) = (self.add_text(class)?, self.add_text(name)?, self.add_text(descriptor)?);
        let parts = [self.add(CLASS, &[class], b"")?, self.add(NAME_AND_TYPE, &[name, descriptor], b"")?];
        self.add(tag, &parts, b"")
    }
}

pub struct ClassFile<'a> {
    header: &'a [u8],
    pub pool: Pool,
    before_methods: &'a [u8],
    fields: Vec<Member>,
    pub methods: Vec<Member>,
    after_methods: &'a [u8],
}

impl<'a> ClassFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let header = reader.bytes(8).filter(|header| header.starts_with(&MAGIC))?;
        let (pool, mut fields) = (Pool::read(&mut reader)?, Vec::new());
        let before_methods = reader.span(|reader| {
            // The flags, this class and its superclass, and then the interfaces.
            reader.bytes(6)?;
            reader.list(Reader::u16)?;
            reader.list(Member::read).map(|read| fields = read)
        })?;
        let methods = reader.list(Member::read)?;
        Some(Self { header, pool, before_methods, fields, methods, after_methods: reader.0 })
    }

    pub fn has_field(&self, name: &str, descriptor: &str) -> bool {
        self.has(&self.fields, name, descriptor)
    }

    pub fn has_method(&self, name: &str, descriptor: &str) -> bool {
        self.has(&self.methods, name, descriptor)
    }

    fn has(&self, members: &[Member], name: &str, descriptor: &str) -> bool {
        let is = |index, text: &str| self.pool.text(index) == text.as_bytes();
        members.iter().any(|member| is(member.name, name) && is(member.descriptor, descriptor))
    }

    /// Changes the first method of this name.
    pub fn edit_method(&mut self, name: &str, change: impl FnOnce(Code, &Pool) -> Option<Code>) -> Option<()> {
        let method = self.methods.iter_mut().find(|method| self.pool.text(method.name) == name.as_bytes())?;
        let body = method.code(&self.pool)?;
        *body = change(Code::parse(body)?, &self.pool)?.to_bytes();
        Some(())
    }

    /// Adds a private static one, and returns the constant by which to call it. `class` is this class's name.
    pub fn add_native_method(&mut self, class: &str, name: &str, descriptor: &str) -> Option<u16> {
        let constant = self.pool.add_member(METHOD, class, name, descriptor)?;
        let (name, descriptor) = (self.pool.add_text(name)?, self.pool.add_text(descriptor)?);
        self.methods.push(Member {
            flags: Member::PRIVATE_NATIVE | Member::STATIC,
            name,
            descriptor,
            attributes: Vec::new(),
        });
        Some(constant)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = self.header.to_vec();
        put(&mut out, &[self.pool.0.len() as u16]);
        out.extend(self.pool.0.iter().flatten().chain(self.before_methods));
        put(&mut out, &[self.methods.len() as u16]);
        for method in &self.methods {
            put(&mut out, &[method.flags, method.name, method.descriptor]);
            Attribute::write_all(&method.attributes, &mut out);
        }
        out.extend(self.after_methods);
        out
    }
}
