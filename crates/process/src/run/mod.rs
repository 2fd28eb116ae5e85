//! The way to the supervisor: the run's settings, its shared counters, its socket and its mailbox.

mod attaching;
pub mod children;
mod mailbox;
mod ownership;

use alloc::{boxed::Box, string::String, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_platform::os::Descriptor;
use seamsan_platform::seccomp;

use crate::tables::{Table, hash};
use mailbox::Mailbox;
pub use ownership::{note_named, origin_of_source};
use seamsan_wire::{Message, Reply, SETTINGS_OFFSET, SOCKET_FILE, STATE_FILE, Settings, counter};

struct Run {
    folder: Vec<u8>,
    settings: Settings,
    counters: &'static [AtomicU64],
    mailbox: Option<Mailbox>,
}

static RUN: OnceBox<Run> = OnceBox::new();

/// Without a run, as in a child that outlived it, the process is served but nothing is guarded or reported.
fn run() -> &'static Run {
    RUN.get_or_init(|| {
        Box::new(Run { folder: Vec::new(), settings: Settings::default(), counters: &[], mailbox: None })
    })
}

pub fn join() {
    let folder = children::take_run_folder();
    let attach = || attaching::start_supervisor(folder.is_some()).and_then(open_run);
    if let Some(run) = folder.clone().and_then(open_run).or_else(attach) {
        let _ = RUN.set(Box::new(run));
    }
}

pub fn path_in(folder: &[u8], file: &str) -> Vec<u8> {
    [folder, b"/", file.as_bytes()].concat()
}

fn open_run(folder: Vec<u8>) -> Option<Run> {
    let file = Descriptor::open(&path_in(&folder, STATE_FILE), libc::O_RDWR).ok()?;
    let mut offset = SETTINGS_OFFSET;
    let settings = seamsan_wire::decode(|buffer| {
        offset += buffer.len();
        file.read_at(buffer, offset - buffer.len()) == Ok(buffer.len())
    });
    let start = file.share(SETTINGS_OFFSET).ok()?;
    // SAFETY: the mapping is never removed. The settings lie behind the counters
    // and the mailbox, so the file is long enough.
    let (counters, mailbox) =
        unsafe { (core::slice::from_raw_parts(start as *const AtomicU64, counter::COUNT), Mailbox::in_state(start)) };
    Some(Run { folder, settings: settings.ok()?, counters, mailbox: Some(mailbox) })
}

pub fn settings() -> &'static Settings {
    &run().settings
}

pub fn folder() -> &'static [u8] {
    &run().folder
}

pub fn count(index: usize, amount: u64) {
    if let Some(counter) = run().counters.get(index) {
        counter.fetch_add(amount, Relaxed);
    }
}

/// The time since the run began, in ticks.
#[inline]
pub fn ticks() -> u64 {
    run().counters.get(counter::TICKS).map_or(0, |ticks| ticks.load(Relaxed))
}

/// Adds a sentence to the summary's list of what went unwatched.
pub fn unwatched(sentence: &str) {
    static SENT: Table<16> = Table::new();
    if SENT.value(hash(sentence)).is_none_or(|sent| sent.swap(1, Relaxed) == 0) {
        ask(&Message::Unwatched(String::from(sentence)));
    }
}

/// Sends a message and returns the reply. None if the supervisor is gone or out of reach.
pub fn ask(message: &Message) -> Option<Reply> {
    let (mailbox, bytes) = (run().mailbox?, seamsan_wire::encode(message));
    // A filter may allow the first calls of a conversation and not the last.
    match if seccomp::is_active() { Err(libc::EPERM) } else { Descriptor::connect(&path_in(folder(), SOCKET_FILE)) } {
        Ok(socket) => {
            send(&socket, &bytes)?;
            seamsan_wire::decode(|buffer| receive(&socket, buffer)).ok()
        }
        Err(libc::ECONNREFUSED) => None,
        Err(_) => mailbox.ask(&bytes),
    }
}

/// Whether a program that this process starts could load the library and join the run.
pub fn is_open_to_children() -> bool {
    let can_open = |path: &[u8], flags| matches!(Descriptor::open(path, flags), Ok(_) | Err(libc::EMFILE));
    can_open(&settings().library, libc::O_RDONLY) && can_open(&path_in(folder(), STATE_FILE), libc::O_RDWR)
}

fn send(socket: &Descriptor, mut bytes: &[u8]) -> Option<()> {
    while !bytes.is_empty() {
        bytes = &bytes[socket.send(bytes).ok()?..];
    }
    Some(())
}

fn receive(socket: &Descriptor, mut buffer: &mut [u8]) -> bool {
    while !buffer.is_empty() {
        match socket.read(buffer) {
            Ok(0) | Err(_) => return false,
            Ok(length) => buffer = &mut buffer[length..],
        }
    }
    true
}
