//! The way to the supervisor: the run's settings, its shared counters, its socket and its mailbox.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_heap::sys::{self, Errno};
use seamsan_wire::ownership::{self, Origin};
use seamsan_wire::{Message, Reply, SETTINGS_OFFSET, SOCKET_FILE, STATE_FILE, Settings, counter};

use crate::hooks::environment;
use crate::mailbox::Mailbox;
use crate::os::{self, Descriptor};
use crate::seccomp;
use crate::stacks::depot;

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

pub fn join_run() {
    if let Some(run) = environment::take_run_folder().and_then(open_run) {
        let _ = RUN.set(Box::new(run));
    }
}

fn state_path(folder: &[u8]) -> Vec<u8> {
    [folder, b"/", STATE_FILE.as_bytes()].concat()
}

fn open_run(folder: Vec<u8>) -> Option<Run> {
    let file = Descriptor::open(&state_path(&folder), libc::O_RDWR).ok()?;
    let mut offset = SETTINGS_OFFSET;
    let settings = seamsan_wire::decode(|buffer| {
        offset += buffer.len();
        file.fill(libc::SYS_pread64, buffer, offset - buffer.len()) == Ok(buffer.len())
    });
    let (protection, flags) = (sys::READ_WRITE as usize, libc::MAP_SHARED as usize);
    // SAFETY: the kernel chooses the address, and the mapping is never removed. The settings lie behind the counters
    // and the mailbox, so the file is long enough.
    let (counters, mailbox) = unsafe {
        let start = sys::call(libc::SYS_mmap, [0, SETTINGS_OFFSET, protection, flags, file.0]).ok()?;
        (core::slice::from_raw_parts(start as *const AtomicU64, counter::COUNT), Mailbox::in_state(start))
    };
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

/// Whose code a source file holds. Also notes that the `--own` names which cover it were seen.
pub fn origin_of_source(path: &[u8]) -> Origin {
    let path = os::absolute(path);
    ownership::matching_names(&path, settings()).for_each(|name| count(counter::OWN_SEEN + name, 1));
    match ownership::origin(&path, settings()) {
        Origin::Installed if crate::project::owns(&path) => Origin::Own,
        origin => origin,
    }
}

/// Adds a sentence to the summary's list of what went unwatched.
pub fn unwatched(sentence: &str) {
    if depot::value(depot::Table::Notices, depot::hash(sentence)).is_none_or(|sent| sent.swap(1, Relaxed) == 0) {
        ask(&Message::Unwatched(String::from(sentence)));
    }
}

/// Sends a message and returns the reply. None if the supervisor is gone or out of reach.
pub fn ask(message: &Message) -> Option<Reply> {
    let (mailbox, bytes) = (run().mailbox?, seamsan_wire::encode(message));
    // A filter may allow the first calls of a conversation and not the last.
    match if seccomp::is_active() { Err(libc::EPERM) } else { connect() } {
        Ok(socket) => {
            send(&socket, &bytes)?;
            seamsan_wire::decode(|buffer| receive(&socket, buffer)).ok()
        }
        Err(libc::ECONNREFUSED) => None,
        Err(_) => mailbox.ask(&bytes),
    }
}

fn connect() -> Result<Descriptor, Errno> {
    // SAFETY: the call takes no pointer.
    let socket = unsafe {
        sys::call(libc::SYS_socket, [libc::AF_UNIX as usize, (libc::SOCK_STREAM | libc::SOCK_CLOEXEC) as usize])
    };
    let socket = Descriptor(socket?);
    let address = [&(libc::AF_UNIX as u16).to_ne_bytes(), folder(), b"/", SOCKET_FILE.as_bytes(), b"\0"].concat();
    // SAFETY: the address is laid out as a sockaddr_un of this length.
    let connect = || unsafe { sys::call(libc::SYS_connect, [socket.0, address.as_ptr() as usize, address.len()]) };
    os::retrying(connect).map(|_| socket)
}

/// Whether a program that this process starts could load the library and join the run.
pub fn is_open_to_children() -> bool {
    let can_open = |path: &[u8], flags| matches!(Descriptor::open(path, flags), Ok(_) | Err(libc::EMFILE));
    can_open(&settings().library, libc::O_RDONLY) && can_open(&state_path(folder()), libc::O_RDWR)
}

fn send(socket: &Descriptor, mut bytes: &[u8]) -> Option<()> {
    while !bytes.is_empty() {
        let arguments = [socket.0, bytes.as_ptr() as usize, bytes.len(), libc::MSG_NOSIGNAL as usize];
        // SAFETY: the kernel only reads the slice.
        bytes = &bytes[os::retrying(|| unsafe { sys::call(libc::SYS_sendto, arguments) }).ok()?..];
    }
    Some(())
}

fn receive(socket: &Descriptor, mut buffer: &mut [u8]) -> bool {
    while !buffer.is_empty() {
        match socket.fill(libc::SYS_read, buffer, 0) {
            Ok(0) | Err(_) => return false,
            Ok(length) => buffer = &mut buffer[length..],
        }
    }
    true
}
