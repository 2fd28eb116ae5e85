//! Reads the numbers of ECMA-335 from a file that may hold anything.

#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn at(self, offset: usize) -> Option<Self> {
        self.0.get(offset..).map(Self)
    }

    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    /// A number of up to eight bytes.
    pub fn number(&mut self, size: usize) -> Option<usize> {
        Some(self.take(size)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    pub fn number_at(self, offset: usize, size: usize) -> Option<usize> {
        self.at(offset)?.number(size)
    }

    /// Without its terminator.
    pub fn text(&mut self) -> Option<&'a str> {
        let length = memchr::memchr(0, self.0)?;
        str::from_utf8(&self.take(length + 1)?[..length]).ok()
    }

    /// A compressed number, and how many bits it had.
    fn compressed_bits(&mut self) -> Option<(usize, u32)> {
        let (size, bits) = match self.0.first()?.leading_ones() {
            0 => (1, 7),
            1 => (2, 14),
            2 => (4, 29),
            _ => return None,
        };
        let whole = self.take(size)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte));
        Some((whole % (1 << bits), bits))
    }

    pub fn compressed(&mut self) -> Option<usize> {
        self.compressed_bits().map(|(number, _)| number)
    }

    /// The sign is rotated into the lowest bit.
    pub fn signed(&mut self) -> Option<isize> {
        let (number, bits) = self.compressed_bits()?;
        Some((number >> 1) as isize - (((number & 1) as isize) << (bits - 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compressed_numbers_have_one_two_or_four_bytes() {
        let mut bytes = Bytes(&[0x7F, 0x80, 0x80, 0xC0, 0, 0x40, 0, 0xC0]);
        assert_eq!([(); 4].map(|()| bytes.compressed()), [Some(0x7F), Some(0x80), Some(0x4000), None]);
        let mut bytes = Bytes(&[0x06, 0x7B, 0x80, 0x01, 0xC0, 0, 0, 1]);
        assert_eq!([(); 4].map(|()| bytes.signed()), [Some(3), Some(-3), Some(-8192), Some(-(1 << 28))]);
    }
}
