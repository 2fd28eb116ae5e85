//! What the kernel does with each kind of argument.

use core::ffi::c_int;

use seamsan_checks::allocator::is_ours;
use seamsan_checks::ranges::Checker;
use seamsan_checks::{mappings, variables};
use seamsan_platform::memory::{self, peek, read_array};
use seamsan_platform::sys;

/// The numbers in `Size` are the places of other arguments.
#[derive(Clone, Copy)]
pub enum Size {
    Bytes(u16),
    /// A `size_t` says how many bytes.
    Length(u8),
    /// An `int` says how many items of this size.
    Items(u8, u16),
    /// A pointer to a `socklen_t` says how many bytes.
    Behind(u8),
}

#[derive(Clone, Copy)]
pub enum Argument {
    Other,
    Text,
    /// An array of texts that ends in a null pointer.
    Texts,
    Memory {
        size: Size,
        write: bool,
    },
    /// An array of `iovec`, whose length is the next argument.
    Vectors {
        write: bool,
    },
    /// A `msghdr`, or as many `mmsghdr` as the next argument says.
    Messages {
        is_array: bool,
        write: bool,
    },
    /// An `fd_set`, for as many descriptors as the first argument says.
    Descriptors,
    /// The kernel tells whether these pages are mapped. Their length is the next argument.
    Probed,
    /// Its use depends on the other arguments.
    Depends(fn(&Call) -> Argument),
}

pub const NO: Argument = Argument::Other;
pub const TEXT: Argument = Argument::Text;
pub const TEXTS: Argument = Argument::Texts;

pub const fn reads(bytes: usize) -> Argument {
    from(Size::Bytes(bytes as u16))
}

pub const fn writes(bytes: usize) -> Argument {
    into(Size::Bytes(bytes as u16))
}

pub const fn from(size: Size) -> Argument {
    Argument::Memory { size, write: false }
}

pub const fn into(size: Size) -> Argument {
    Argument::Memory { size, write: true }
}

pub struct Call {
    pub checker: Checker,
    pub values: [usize; 6],
}

fn int_at(address: usize) -> c_int {
    if address == 0 { 0 } else { c_int::from_ne_bytes(read_array(address)) }
}

/// The kernel refuses a negative count before it looks at any memory.
fn count(value: usize) -> usize {
    (value as c_int).max(0) as usize
}

impl Call {
    #[inline(always)]
    pub fn check(&self, arguments: &[Argument]) {
        for (place, &argument) in arguments.iter().enumerate() {
            // Most are no pointers into the heap or own code's variables, and hold none.
            let may_be_known = match argument {
                Argument::Other => false,
                Argument::Text | Argument::Descriptors => is_ours(self.values[place]),
                Argument::Memory { .. } => is_ours(self.values[place]) || variables::are_known_to(self.checker.caller),
                _ => true,
            };
            if may_be_known {
                self.check_one(place, argument);
            }
        }
    }

    #[inline(never)]
    fn check_one(&self, place: usize, argument: Argument) {
        let (checker, address) = (self.checker, self.values[place]);
        match argument {
            _ if address == 0 => {}
            Argument::Other => {}
            Argument::Text => self.text(address),
            Argument::Texts => {
                checker.check_read(address, 8);
                let count = memory::pointers_at(address).inspect(|&text| self.text(text)).count();
                checker.check_read(address, (count + 1) * 8);
            }
            Argument::Memory { size, write } => checker.check(address, self.bytes(size), write),
            Argument::Vectors { write } => self.vectors(address, count(self.values[place + 1]), write),
            Argument::Messages { is_array: false, write } => {
                checker.check(address, size_of::<libc::msghdr>(), write);
                self.message(address, write);
            }
            Argument::Messages { is_array: true, write } => {
                let count = count(self.values[place + 1]).min(libc::UIO_MAXIOV as usize);
                checker.check_write(address, count * size_of::<libc::mmsghdr>());
                (0..count).for_each(|index| self.message(address + index * size_of::<libc::mmsghdr>(), write));
            }
            // The kernel stops at the end of its table of descriptors, so programs pass counts that are far too high.
            Argument::Descriptors => {
                checker.check_write(address, count(self.values[0]).min(libc::FD_SETSIZE).div_ceil(8))
            }
            Argument::Probed => mappings::vacate_for_probe(address..address.saturating_add(self.values[place + 1])),
            Argument::Depends(choose) => self.check_one(place, choose(self)),
        }
    }

    fn bytes(&self, size: Size) -> usize {
        match size {
            Size::Bytes(bytes) => bytes.into(),
            Size::Length(place) => self.values[usize::from(place)],
            Size::Items(place, bytes) => count(self.values[usize::from(place)]) * usize::from(bytes),
            Size::Behind(place) => {
                let length = self.values[usize::from(place)];
                self.checker.check_read(length, size_of::<c_int>());
                int_at(length).max(0) as usize
            }
        }
    }

    fn text(&self, address: usize) {
        if is_ours(address) {
            self.checker.string(address, usize::MAX);
        }
    }

    fn vectors(&self, array: usize, count: usize, write: bool) {
        if array != 0 && count <= libc::UIO_MAXIOV as usize {
            self.checker.check_read(array, count * 16);
            (0..count).map(|index| array + index * 16).for_each(|at| self.checker.check(peek(at), peek(at + 8), write));
        }
    }

    fn message(&self, header: usize, write: bool) {
        let [name, name_length, vectors, vector_count, control, control_length] =
            core::array::from_fn(|index| peek(header + index * 8));
        self.checker.check(name, count(name_length), write);
        self.vectors(vectors, vector_count, write);
        self.checker.check(control, control_length, write);
    }

    /// Whether a call that receives, with its flags at this place, drops the bytes: TCP does so for `MSG_TRUNC`.
    pub fn discards(&self, flags: usize) -> bool {
        let option = |name: c_int| {
            let (mut value, mut length) = (0 as c_int, size_of::<c_int>() as libc::socklen_t);
            let (socket, level) = (self.values[0], libc::SOL_SOCKET as usize);
            let arguments = [socket, level, name as usize, &raw mut value as usize, &raw mut length as usize];
            // SAFETY: the kernel writes an `int` and its length.
            unsafe { sys::call(libc::SYS_getsockopt, arguments) }.map(|_| value)
        };
        self.values[flags] as c_int & libc::MSG_TRUNC != 0
            && matches!(option(libc::SO_PROTOCOL), Ok(libc::IPPROTO_TCP | libc::IPPROTO_MPTCP) | Err(_))
    }
}
