//! The process's end of [`seamsan_wire::journal`].

use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU64};

use seamsan_heap::sys;
use seamsan_wire::TestEvent;
use seamsan_wire::journal::{HAS_ERRORS, RING, RING_SIZE, WRITTEN};

use crate::os::Descriptor;
use crate::supervisor;

pub struct Journal {
    written: &'static AtomicU64,
    has_errors: &'static AtomicU64,
    ring: &'static [AtomicU8; RING_SIZE],
    /// How many bytes the supervisor is known to have read.
    read: usize,
}

impl Journal {
    pub fn open(file_name: &str) -> Option<Self> {
        let file = Descriptor::open(&[supervisor::folder(), b"/", file_name.as_bytes()].concat(), libc::O_RDWR).ok()?;
        let arguments = [0, RING + RING_SIZE, sys::READ_WRITE as usize, libc::MAP_SHARED as usize, file.0];
        // SAFETY: the kernel chooses the address, and the mapping is never removed. The supervisor has filled the file.
        unsafe {
            let start = sys::call(libc::SYS_mmap, arguments).ok()?;
            Some(Self {
                written: &*((start + WRITTEN) as *const AtomicU64),
                has_errors: &*((start + HAS_ERRORS) as *const AtomicU64),
                ring: &*((start + RING) as *const [AtomicU8; RING_SIZE]),
                read: 0,
            })
        }
    }

    /// Returns false if the event is lost.
    pub fn add(&mut self, event: TestEvent) -> bool {
        let (bytes, written) = (seamsan_wire::encode(&event), self.written.load(Relaxed) as usize);
        if written + bytes.len() - self.read > RING_SIZE {
            // The supervisor empties the ring before it answers.
            return super::ask(event).inspect(|_| self.read = written).is_some();
        }
        bytes.iter().zip(written..).for_each(|(&byte, at)| self.ring[at % RING_SIZE].store(byte, Relaxed));
        self.written.store((written + bytes.len()) as u64, Release);
        true
    }

    pub fn has_errors(&self) -> bool {
        self.has_errors.load(Relaxed) != 0
    }
}
