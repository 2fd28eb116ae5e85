//! The way for a message when the socket is out of reach: after a change of user or root, under a seccomp filter, or
//! with no descriptor left. It lies in the state file, which every process mapped as it started.
//!
//! One process at a time owns it, and takes turns with the supervisor. These are offsets in the file, of bytes unless
//! they say otherwise.

const START: usize = crate::counter::COUNT * 8;

/// Eight bytes: the owner's process id above a number of its choice, or zero.
pub const OWNER: usize = START;
/// The owner counts this up when it has written a [`Step`], and the supervisor copies it to the next when it is done.
pub const ASKED: usize = START + 8;
pub const ANSWERED: usize = START + 9;
pub const STEP: usize = START + 10;
/// It keeps changing while the mailbox has an owner and the supervisor lives.
pub const HEARTBEAT: usize = START + 11;
/// Not zero once the run has ended.
pub const CLOSED: usize = START + 12;
/// Two bytes: how much of the data is in use.
pub const LENGTH: usize = START + 14;
pub const DATA: usize = START + 16;
pub const END: usize = START + (32 << 10);
pub const CAPACITY: usize = END - DATA;

#[derive(Clone, Copy)]
pub enum Step {
    /// The data is the start of a message.
    Begin,
    /// The data is more of it.
    Send,
    /// The supervisor is to put the next part of its reply there. It puts nothing if there is none.
    Receive,
}
