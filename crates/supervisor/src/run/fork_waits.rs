//! Finds a forked child that waits for a thread which stayed in its parent. It looks from outside, so that no lock
//! needs a hook.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use seamsan_platform::arch::{ADDRESS_MASK, IS_RETURN_ADDRESS_ON_TOP};
use seamsan_platform::blocked_call::{BlockedCall, EndlessWait};
use seamsan_wire::scene::{Awaited, ThreadedFork};

use super::requests;

const INTERVAL: Duration = Duration::from_millis(200);
/// A child mostly hangs at its first piece of work. After so many looks it gets only one in [`LATER_SHARE`].
const EARLY_LOOKS: u64 = 25;
const LATER_SHARE: u64 = 5;
/// What the word of a lock holds while a thread waits for it, in glibc and in Rust, and that of glibc's read-write lock.
const CONTENDED: u32 = 2;
const CONTENDED_BY_WRITER: u32 = 3;

#[derive(Default)]
pub struct Forks(Mutex<HashMap<u32, Child>>);

struct Child {
    fork: ThreadedFork,
    looks: u64,
    /// Its threads as they were last seen.
    threads: BTreeMap<u32, Option<Sleep>>,
    asked: HashSet<(u32, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Sleep {
    wait: EndlessWait,
    /// How often the thread has gone to sleep. With this, two equal looks are of one sleep.
    number: u64,
}

impl Forks {
    fn children(&self) -> MutexGuard<'_, HashMap<u32, Child>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn started(&self, pid: u32, fork: Option<ThreadedFork>) {
        // In another pid namespace, the owner of a lock is numbered otherwise.
        match fork.filter(|fork| fork.child == pid) {
            Some(fork) => {
                self.children().insert(pid, Child { fork, looks: 0, threads: BTreeMap::new(), asked: HashSet::new() })
            }
            None => self.children().remove(&pid),
        };
    }

    pub fn watch(&self, until: Receiver<()>) {
        while until.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            self.children().retain(|_, child| child.look().is_some());
        }
    }
}

impl Child {
    /// None once it has gone.
    fn look(&mut self) -> Option<()> {
        self.looks += 1;
        if self.looks > EARLY_LOOKS && !self.looks.is_multiple_of(LATER_SHARE) {
            return Some(());
        }
        let pid = self.fork.child;
        let tids = fs::read_dir(format!("/proc/{pid}/task"))
            .ok()?
            .flatten()
            .filter_map(|it| it.file_name().to_str()?.parse().ok());
        let before = std::mem::replace(&mut self.threads, tids.map(|tid| (tid, sleep_of(pid, tid))).collect());
        let is_all_asleep = before == self.threads && before.values().all(Option::is_some);
        for (&tid, sleep) in self.threads.iter().filter(|(tid, sleep)| before.get(tid) == Some(sleep)) {
            if let Some(Sleep { wait, .. }) = *sleep
                && let Some(awaited) = self.awaited(tid, wait, is_all_asleep)
                && self.asked.insert((tid, wait.address))
            {
                requests::send(pid, tid, awaited.request());
            }
        }
        Some(())
    }

    fn awaited(&self, tid: u32, wait: EndlessWait, is_all_asleep: bool) -> Option<Awaited> {
        let is_alone = self.threads.len() == 1;
        match (wait.names_clock, wait.value) {
            _ if is_all_asleep && tid == self.fork.child && self.is_in_libgomp(wait) => Some(Awaited::OpenMpTeam),
            (false, CONTENDED) if is_alone || self.is_owner_gone(wait.address) => Some(Awaited::Lock),
            (true, CONTENDED | CONTENDED_BY_WRITER) if is_alone => Some(Awaited::ReadWriteLock),
            _ => None,
        }
    }

    fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        File::open(format!("/proc/{}/mem", self.fork.child)).ok()?.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    /// The forking thread lives on under a new id.
    fn is_owner_gone(&self, mutex: u64) -> bool {
        let Some(bytes) = self.read::<16>(mutex) else { return false };
        // The start of a `pthread_mutex_t`. Other locks have something else there.
        let [_, depth, owner, users] = std::array::from_fn(|index| u32::from_ne_bytes(bytes.as_chunks().0[index]));
        let is_parents = owner != self.fork.forking_thread && (self.fork.parent..self.fork.child).contains(&owner);
        depth < u32::from(u8::MAX) && users > 0 && is_parents && !self.threads.contains_key(&owner)
    }

    /// LLVM's runtime starts afresh in a child.
    fn is_in_libgomp(&self, wait: EndlessWait) -> bool {
        // On AArch64 it waits by way of `syscall`, which has no frame. Its own starts with a return address into it.
        let caller = || self.read(wait.sp.wrapping_add(8)).map_or(0, u64::from_ne_bytes) & ADDRESS_MASK as u64;
        let pc = if IS_RETURN_ADDRESS_ON_TOP { wait.pc } else { caller() };
        let holds_pc = |line: &str| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            Some((u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?).contains(&pc))
        };
        let maps = fs::read(format!("/proc/{}/maps", self.fork.child)).unwrap_or_default();
        String::from_utf8_lossy(&maps).lines().any(|line| line.contains("/libgomp") && holds_pc(line) == Some(true))
    }
}

fn sleep_of(pid: u32, tid: u32) -> Option<Sleep> {
    let folder = format!("/proc/{pid}/task/{tid}");
    let wait = BlockedCall::parse(&fs::read(format!("{folder}/syscall")).ok()?)?.endless_wait()?;
    let status = fs::read_to_string(format!("{folder}/status")).ok()?;
    let number = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?.trim().parse().ok()?;
    (status.contains("State:\tS") && requests::would_be_answered(&status)).then_some(Sleep { wait, number })
}
