//! The supervisor's end of [`seamsan_wire::mailbox`]. It carries each conversation to a socket, which is then served
//! like any other.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::fence;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use seamsan_wire::mailbox::{ANSWERED, ASKED, CAPACITY, CLOSED, DATA, HEARTBEAT, LENGTH, OWNER, STEP, Step};

/// The sender can't wake anyone, so the mailbox is polled: seldom until it is used, and often for a while after that.
const IDLE_INTERVAL: Duration = Duration::from_millis(20);
const BUSY_INTERVAL: Duration = Duration::from_micros(100);
const BUSY_TIME: Duration = Duration::from_millis(200);
/// An owner that takes no turn for this long was killed or stopped.
const PATIENCE: Duration = Duration::from_secs(3);

/// The run's state file.
pub struct Mailbox(pub File);

impl Mailbox {
    /// Gives `answer` each conversation with the id of its process, until the other end of `until` is dropped.
    pub fn serve(&self, until: Receiver<()>, answer: impl Fn(UnixStream, u32)) {
        let (mut stream, mut owner, mut last_change, mut interval) = (None, 0, Instant::now(), IDLE_INTERVAL);
        let mut look = || -> io::Result<bool> {
            if until.recv_timeout(interval) != Err(RecvTimeoutError::Timeout) {
                return Ok(false);
            }
            let [asked, answered] = self.read(ASKED)?;
            let earlier_owner = std::mem::replace(&mut owner, u64::from_ne_bytes(self.read(OWNER)?));
            if owner != 0 {
                self.write(HEARTBEAT, &[self.read::<1>(HEARTBEAT)?[0].wrapping_add(1)])?;
            }
            if asked != answered && self.take_turn(&mut stream, |stream| answer(stream, (owner >> 32) as u32))? {
                self.write(ANSWERED, &[asked])?;
            }
            if asked != answered || owner != earlier_owner {
                (last_change, interval) = (Instant::now(), BUSY_INTERVAL);
            } else if owner != 0 && last_change.elapsed() > PATIENCE {
                self.write(OWNER, &[0; 8])?;
            } else if last_change.elapsed() > BUSY_TIME {
                interval = IDLE_INTERVAL;
            }
            Ok(true)
        };
        while look().unwrap_or(false) {}
        let _ = self.write(CLOSED, &[1]);
    }

    /// False if the reply is not ready yet.
    fn take_turn(&self, stream: &mut Option<UnixStream>, answer: impl FnOnce(UnixStream)) -> io::Result<bool> {
        let ([step], mut data) = (self.read(STEP)?, vec![0; CAPACITY]);
        if step == Step::Receive as u8 {
            let length = match stream.as_mut().map_or(Ok(0), |stream| stream.read(&mut data)) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    return Ok(false);
                }
                length => length.unwrap_or(0),
            };
            self.write(DATA, &data[..length])?;
            return self.write(LENGTH, &(length as u16).to_ne_bytes()).map(|()| true);
        }
        if step == Step::Begin as u8 {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(IDLE_INTERVAL))?;
            *stream = Some(ours);
            answer(theirs);
        }
        data.truncate(u16::from_ne_bytes(self.read(LENGTH)?).into());
        self.0.read_exact_at(&mut data, DATA as u64)?;
        // A message that was refused half-way gets no reply, which is how its sender learns of that.
        let _ = stream.as_mut().map(|stream| stream.write_all(&data));
        Ok(true)
    }

    fn read<const N: usize>(&self, offset: usize) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact_at(&mut bytes, offset as u64)?;
        // The process maps the file, and a system call orders no memory.
        fence(Acquire);
        Ok(bytes)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        fence(Release);
        self.0.write_all_at(bytes, offset as u64)
    }
}
