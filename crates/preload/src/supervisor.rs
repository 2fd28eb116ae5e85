//! The way to the supervisor: the run's settings, its shared counters and its socket.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_heap::sys;
use seamsan_wire::ownership::{self, Origin};
use seamsan_wire::{Message, Reply, SOCKET_FILE, STATE_FILE, Settings, counter};

use crate::hooks::environment;
use crate::os::{self, Descriptor};
use crate::stacks::depot;

struct Run {
    folder: Vec<u8>,
    settings: Settings,
    counters: &'static [AtomicU64],
}

static RUN: OnceBox<Run> = OnceBox::new();

/// Without a run, as in a child that outlived it, the process is served but nothing is guarded or reported.
fn run() -> &'static Run {
    RUN.get_or_init(|| Box::new(Run { folder: Vec::new(), settings: Settings::default(), counters: &[] }))
}

pub fn join_run() {
    if let Some(run) = environment::take_run_folder().and_then(open_run) {
        let _ = RUN.set(Box::new(run));
    }
}

fn open_run(folder: Vec<u8>) -> Option<Run> {
    let file = Descriptor::open(&[&folder, &b"/"[..], STATE_FILE.as_bytes()].concat(), libc::O_RDWR).ok()?;
    let length = counter::COUNT * size_of::<u64>();
    let mut offset = length;
    let settings = seamsan_wire::decode(|buffer| {
        offset += buffer.len();
        file.fill(libc::SYS_pread64, buffer, offset - buffer.len()) == Ok(buffer.len())
    });
    let (protection, flags) = (sys::READ_WRITE as usize, libc::MAP_SHARED as usize);
    // SAFETY: the kernel chooses the address, and the mapping is never removed. The settings lie behind the counters,
    // so the file is long enough.
    let counters = unsafe {
        let start = sys::call(libc::SYS_mmap, [0, length, protection, flags, file.0]).ok()?;
        core::slice::from_raw_parts(start as *const AtomicU64, counter::COUNT)
    };
    Some(Run { folder, settings: settings.ok()?, counters })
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
    let socket = connect()?;
    send(&socket, &seamsan_wire::encode(message))?;
    seamsan_wire::decode(|buffer| receive(&socket, buffer)).ok()
}

fn connect() -> Option<Descriptor> {
    if folder().is_empty() {
        return None;
    }
    let socket = new_socket()?;
    let address = [&(libc::AF_UNIX as u16).to_ne_bytes(), folder(), b"/", SOCKET_FILE.as_bytes(), b"\0"].concat();
    // SAFETY: the address is laid out as a sockaddr_un of this length.
    let connect = || unsafe { sys::call(libc::SYS_connect, [socket.0, address.as_ptr() as usize, address.len()]) };
    os::retrying(connect).ok().map(|_| socket)
}

/// A program that has used up its descriptors gets one more for a moment, if its hard limit allows.
fn new_socket() -> Option<Descriptor> {
    let (kind, files) = ((libc::SOCK_STREAM | libc::SOCK_CLOEXEC) as usize, libc::RLIMIT_NOFILE as usize);
    // SAFETY: the only pointers are to arrays that are laid out as an rlimit.
    unsafe {
        let open = || sys::call(libc::SYS_socket, [libc::AF_UNIX as usize, kind]).map(Descriptor);
        match open() {
            Err(libc::EMFILE) => {
                let mut limit = [0u64; 2];
                sys::call(libc::SYS_getrlimit, [files, limit.as_mut_ptr() as usize]).ok()?;
                sys::call(libc::SYS_setrlimit, [files, [limit[1]; 2].as_ptr() as usize]).ok()?;
                let socket = open();
                let _ = sys::call(libc::SYS_setrlimit, [files, limit.as_ptr() as usize]);
                socket.ok()
            }
            socket => socket.ok(),
        }
    }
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
