//! What Go's linker notes in a module: the version, and the text that `go version -m` prints.

use alloc::{string::String, vec};
use core::ops::Range;

use seamsan_host::memory;

const MAGIC: [u8; 14] = *b"\xFF Go buildinf:";
const ALIGN: usize = 16;
/// The version and then the text follow it, each behind its length.
const HEADER_SIZE: usize = 32;

pub struct BuildInfo {
    /// Such as `go1.26.1`.
    pub version: String,
    text: String,
}

impl BuildInfo {
    pub fn find(data: Range<usize>) -> Option<Self> {
        let mut places = (data.start.next_multiple_of(ALIGN)..data.end.saturating_sub(HEADER_SIZE)).step_by(ALIGN);
        let mut next = places.find(|&place| memory::read_array(place) == MAGIC)? + HEADER_SIZE;
        Some(Self { version: read_text(&mut next)?, text: read_text(&mut next)? })
    }

    /// The 26 of `go1.26.1` or `go1.26rc1`.
    pub fn minor_version(&self) -> Option<u32> {
        self.version.strip_prefix("go1.")?.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
    }

    /// The name of the module that was built.
    pub fn main_module(&self) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix("mod\t")?.split('\t').next())
    }
}

fn read_text(next: &mut usize) -> Option<String> {
    /// Three bytes of length, which is enough for ten thousand dependencies.
    const SHIFTS: [u32; 3] = [0, 7, 14];
    let mut length = 0;
    for shift in SHIFTS {
        let [byte] = memory::read_array(*next);
        *next += 1;
        length |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            let mut bytes = vec![0; length];
            *next += length;
            return memory::read(*next - length, &mut bytes).then(|| String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_may_have_a_suffix() {
        let minor = |version: &str| BuildInfo { version: version.into(), text: String::new() }.minor_version();
        let versions = ["go1.26.8", "go1.25rc1", "go1.24 X:nocoverageredesign", "devel go1.27-abc"];
        assert_eq!(versions.map(minor), [Some(26), Some(25), Some(24), None]);
    }

    #[test]
    fn the_main_module_is_no_dependency() {
        let text = "path\ta.org/b/cmd\ndep\tc.org/d\tv1.0.0\nmod\ta.org/b\t(devel)\t\nbuild\t-race=true\n".into();
        let info = BuildInfo { version: String::new(), text };
        assert_eq!(info.main_module(), Some("a.org/b"));
    }
}
