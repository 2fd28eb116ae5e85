//! The process's end of [`seamsan_wire::mailbox`]. It needs no system call.

use alloc::collections::VecDeque;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use seamsan_wire::Reply;
use seamsan_wire::mailbox::{ANSWERED, ASKED, CAPACITY, CLOSED, DATA, END, HEARTBEAT, LENGTH, OWNER, STEP, Step};

use seamsan_platform::os;

const NAP_MICROSECONDS: u32 = 100;
/// The supervisor counts as dead when its heartbeat has stood still for so many naps: ten seconds or more.
const PATIENCE: u32 = 100_000;

#[derive(Clone, Copy)]
pub struct Mailbox {
    owner: &'static AtomicU64,
    state: &'static [AtomicU8; END],
}

impl Mailbox {
    /// # Safety
    /// The state file must be mapped at this address for good.
    pub unsafe fn in_state(start: usize) -> Self {
        // SAFETY: as the caller promised. The owner's bytes are only ever used as one word.
        unsafe { Self { owner: &*((start + OWNER) as *const AtomicU64), state: &*(start as *const _) } }
    }

    /// Sends an encoded message. None if the supervisor is gone.
    pub fn ask(self, message: &[u8]) -> Option<Reply> {
        static CONVERSATIONS: AtomicU32 = AtomicU32::new(0);
        let name = u64::from(os::pid()) << 32 | u64::from(CONVERSATIONS.fetch_add(1, Relaxed));
        self.wait(|| self.owner.compare_exchange(0, name, Acquire, Relaxed).is_ok())?;
        let reply = self.converse(name, message);
        let _ = self.owner.compare_exchange(name, 0, Release, Relaxed);
        reply
    }

    fn converse(self, name: u64, message: &[u8]) -> Option<Reply> {
        for (index, part) in message.chunks(CAPACITY).enumerate() {
            self.take_turn(name, if index == 0 { Step::Begin } else { Step::Send }, part)?;
        }
        let mut received = VecDeque::new();
        let mut next_byte = || {
            if received.is_empty() {
                self.take_turn(name, Step::Receive, &[])?;
                let length = u16::from_ne_bytes([LENGTH, LENGTH + 1].map(|at| self.state[at].load(Relaxed)));
                received.extend(self.state[DATA..].iter().take(length.into()).map(|byte| byte.load(Relaxed)));
            }
            received.pop_front()
        };
        seamsan_wire::decode(|buffer| buffer.iter_mut().all(|byte| next_byte().map(|next| *byte = next).is_some())).ok()
    }

    fn take_turn(self, name: u64, step: Step, data: &[u8]) -> Option<()> {
        // The supervisor takes the mailbox from an owner that stalls.
        if self.owner.load(Acquire) != name {
            return None;
        }
        let put = |offset: usize, bytes: &[u8]| {
            self.state[offset..].iter().zip(bytes).for_each(|(place, &byte)| place.store(byte, Relaxed));
        };
        put(DATA, data);
        put(LENGTH, &(data.len() as u16).to_ne_bytes());
        put(STEP, &[step as u8]);
        let turn = self.state[ASKED].fetch_add(1, Release).wrapping_add(1);
        self.wait(|| self.state[ANSWERED].load(Acquire) == turn || self.owner.load(Acquire) != name)?;
        (self.owner.load(Acquire) == name).then_some(())
    }

    fn wait(self, is_done: impl Fn() -> bool) -> Option<()> {
        let (mut heartbeat, mut naps) = (0, 0);
        while self.state[CLOSED].load(Relaxed) == 0 {
            if is_done() {
                return Some(());
            }
            os::sleep(NAP_MICROSECONDS);
            let before = core::mem::replace(&mut heartbeat, self.state[HEARTBEAT].load(Relaxed));
            naps = if heartbeat == before { naps + 1 } else { 0 };
            if naps == PATIENCE {
                self.state[CLOSED].store(1, Relaxed);
            }
        }
        None
    }
}
