//! The process's end of [`seamsan_wire::journal`].

use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU64};

use seamsan_platform::os::Descriptor;
use seamsan_process::run;
use seamsan_wire::TestEvent;
use seamsan_wire::journal::{HAS_ERRORS, RING, RING_SIZE, WRITTEN};

pub struct Journal {
    written: &'static AtomicU64,
    has_errors: &'static AtomicU64,
    ring: &'static [AtomicU8; RING_SIZE],
    /// How many bytes the supervisor is known to have read.
    read: usize,
}

impl Journal {
    pub fn open(file_name: &str) -> Option<Self> {
        let file = Descriptor::open(&run::path_in(run::folder(), file_name), libc::O_RDWR).ok()?;
        let start = file.share(RING + RING_SIZE).ok()?;
        // SAFETY: the mapping is never removed, and the supervisor has filled the file.
        unsafe {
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
            let is_sent = super::ask(event).is_some();
            if is_sent {
                self.read = written;
            }
            return is_sent;
        }
        bytes.iter().zip(written..).for_each(|(&byte, at)| self.ring[at % RING_SIZE].store(byte, Relaxed));
        self.written.store((written + bytes.len()) as u64, Release);
        true
    }

    pub fn has_errors(&self) -> bool {
        self.has_errors.load(Relaxed) != 0
    }
}
