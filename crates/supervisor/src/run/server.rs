//! Answers the run's processes. Each connection has a thread, so that a stopped process holds up no other; whatever
//! needs symbols goes to the one thread that has them.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::Scope;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use seamsan_wire::memory::Snapshot;
use seamsan_wire::{Cause, DecodeError, Incident, LostBlocks, Message, ModuleFacts, Place, Reply, TestEvent, TestHint};

use super::Run;
use super::analyst::Analyst;
use super::mailbox::Mailbox;
use crate::runtimes;

/// How long a process may stall in the middle of a message.
const PATIENCE: Duration = Duration::from_secs(30);
/// How often the analyst gets a turn while no process needs it.
const IDLE_TURN: Duration = Duration::from_millis(500);
const MAX_WAITING_THREADS: usize = 4;

pub enum Work {
    Incident(Box<Incident>),
    Leaks { lost: Vec<LostBlocks>, abrupt: bool, test: TestHint },
    LeakRules(String),
    Snapshot(Box<Snapshot>),
    Filled { site: u32, block: Box<seamsan_wire::Block> },
    Test(TestEvent),
    Foreign(Box<seamsan_wire::foreign::Request>),
    Linkage(seamsan_wire::scene::Linkage),
}

/// Work for the analyst, whose process waits for the reply.
pub struct Job {
    pub pid: u32,
    pub work: Work,
}

pub struct Server<'a> {
    run: &'a Run<'a>,
    listener: UnixListener,
    mailbox: Mailbox,
    waiting_threads: AtomicUsize,
}

type Jobs = Sender<(Job, UnixStream)>;

impl<'a> Server<'a> {
    pub fn new(run: &'a Run<'a>, (listener, mailbox): (UnixListener, Mailbox)) -> Self {
        Self { run, listener, mailbox, waiting_threads: AtomicUsize::new(0) }
    }

    /// Serves until `wait` returns and every message that was sent by then is answered. `publish` runs now and then, and
    /// before each reply.
    pub fn serve<T: Send>(
        &self,
        wait: impl FnOnce() -> T + Send,
        analyst: &mut Analyst,
        publish: impl Fn(&mut Analyst),
    ) -> T {
        let (jobs, queue) = mpsc::channel();
        std::thread::scope(|scope| {
            let (mailed_jobs, (keeps_mailbox_open, until)) = (jobs.clone(), mpsc::channel());
            scope.spawn(move || self.accept(scope, jobs));
            scope.spawn(move || {
                self.mailbox.serve(until, |stream, pid| {
                    let jobs = mailed_jobs.clone();
                    let _ = std::thread::Builder::new().spawn_scoped(scope, move || self.converse(stream, pid, &jobs));
                })
            });
            let waiter = scope.spawn(|| {
                let result = wait();
                drop(keeps_mailbox_open);
                // From now on `connect` fails, so children that live on never wait. Those that are queued are served.
                let _ = nix::sys::socket::shutdown(self.listener.as_fd().as_raw_fd(), nix::sys::socket::Shutdown::Read);
                result
            });
            loop {
                match queue.recv_timeout(IDLE_TURN) {
                    Ok((job, stream)) => {
                        let answer = analyst.handle(job);
                        publish(analyst);
                        reply(stream, &answer);
                    }
                    Err(RecvTimeoutError::Timeout) => publish(analyst),
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
            waiter.join().expect("waiting does not panic")
        })
    }

    /// The thread that accepts a connection answers it, which is much faster than to start one. Another takes its place
    /// if none is waiting.
    fn accept<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, jobs: Jobs) {
        while self.waiting_threads.load(Relaxed) < MAX_WAITING_THREADS {
            self.waiting_threads.fetch_add(1, Relaxed);
            let accepted = self.listener.accept();
            let was_last = self.waiting_threads.fetch_sub(1, Relaxed) == 1;
            match accepted {
                Ok((stream, _)) => {
                    if was_last {
                        let jobs = jobs.clone();
                        // If no thread can be had, other connections wait for this one.
                        let _ = std::thread::Builder::new().spawn_scoped(scope, move || self.accept(scope, jobs));
                    }
                    if let Ok(peer) = getsockopt(&stream, PeerCredentials) {
                        self.converse(stream, peer.pid() as u32, &jobs);
                    }
                }
                Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => return,
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    fn converse(&self, mut stream: UnixStream, pid: u32, jobs: &Jobs) {
        let _ = (stream.set_read_timeout(Some(PATIENCE)), stream.set_write_timeout(Some(PATIENCE)));
        let message = match seamsan_wire::decode(|buffer| stream.read_exact(buffer).is_ok()) {
            Ok(Message::Leaving { status }) => {
                return self.run.departures.note(pid, status, stream, &self.run.watch_list);
            }
            Ok(message) => message,
            Err(DecodeError::Closed) => return,
            Err(_) => {
                return self.run.watch_list.unwatched("a process sent a message that was cut short or garbled".into());
            }
        };
        match self.answer(pid, message) {
            Ok(answer) => reply(stream, &answer),
            Err(work) => _ = jobs.send((Job { pid, work }, stream)),
        }
    }

    /// The reply, or the work that the analyst must do to find it.
    fn answer(&self, pid: u32, message: Message) -> Result<Reply, Work> {
        let Run {
            settings, modules, watch_list, instrumenter, growth, draws_profile, snapshots, forks, checks, ..
        } = self.run;
        fn path(bytes: &[u8]) -> &Path {
            Path::new(OsStr::from_bytes(bytes))
        }
        match message {
            Message::Incident(incident) => {
                if matches!(&incident.cause, Cause::Signal(it) if !matches!(it.place, Place::Block | Place::Forgotten))
                {
                    watch_list.reported_crash(pid);
                }
                return Err(Work::Incident(incident));
            }
            Message::FaultInHandler(fault) => watch_list.fault_in_handler(pid, fault),
            Message::Leaks { lost, abrupt, test } => return Err(Work::Leaks { lost, abrupt, test }),
            Message::LeakRules(rules) => return Err(Work::LeakRules(rules)),
            Message::Filled { site, block } => return Err(Work::Filled { site, block }),
            Message::Foreign(request) => return Err(Work::Foreign(request)),
            Message::Linkage(linkage) => return Err(Work::Linkage(linkage)),
            Message::Test(event) => return Err(Work::Test(event)),
            Message::Modules(paths) => {
                let opened = paths.iter().map(|bytes| modules.open(path(bytes), settings));
                let facts =
                    |(id, origin)| ModuleFacts { id, origin, is_chosen: instrumenter.is_chosen(id, modules, settings) };
                return Ok(Reply::Modules(opened.map(facts).collect()));
            }
            Message::Instrument(module) => {
                let copy = instrumenter.copy_of(module, modules, settings);
                return Ok(Reply::Image(copy.map(|(path, image)| (path.as_os_str().as_bytes().into(), image))));
            }
            Message::InstrumentGenerated(code) => {
                let say = |problem| {
                    watch_list
                        .unwatched(format!("code that {} compiled was not instrumented: {problem}", code.compiler))
                };
                return Ok(Reply::Copy(instrumenter.copy_of_generated(&code).map_err(say).unwrap_or_default()));
            }
            Message::Instrumented { module, problem } => instrumenter.note(module, problem),
            Message::Exec { program, replaces, hindrance } => {
                return Ok(Reply::Preload(watch_list.exec(pid, path(&program), replaces, hindrance)));
            }
            Message::Symbol { module, name } => {
                let find = |elf: &crate::elf::Elf| {
                    elf.symbols()
                        .find(|symbol| symbol.is_defined && symbol.name == name.as_bytes())
                        .map(|symbol| symbol.addresses)
                };
                return Ok(Reply::Symbol(modules.get(module).and_then(|module| module.inspect(find)?)));
            }
            Message::Functions { module, endings } => {
                let find = |elf: &crate::elf::Elf| elf.functions_ending_in(&endings);
                return Ok(Reply::Functions(modules.get(module).and_then(|it| it.inspect(find)).unwrap_or_default()));
            }
            Message::FunctionsContaining { module, parts } => {
                let find = |elf: &crate::elf::Elf| elf.functions_containing(&parts);
                return Ok(Reply::Functions(modules.get(module).and_then(|it| it.inspect(find)).unwrap_or_default()));
            }
            Message::OwnFiles(folder) => {
                return Ok(Reply::Files(modules.project(settings).files_in(path(&folder)).iter().cloned().collect()));
            }
            Message::Runtime { name, request } => {
                let runtime = runtimes::ALL.iter().find(|runtime| runtime.name() == name);
                return Ok(Reply::Bytes(runtime.and_then(|runtime| runtime.answer(&request))));
            }
            Message::Move(prologue) => return Ok(Reply::Bytes(crate::arch::relocate(&prologue))),
            Message::Census(census) => {
                let wishes = growth.with_record(pid, |record| record.add(census, *draws_profile, checks.growth));
                return Ok(Reply::Wishes(wishes.unwrap_or_default()));
            }
            Message::Sites(sites) => _ = growth.with_record(pid, |record| record.learn(sites)),
            Message::Ending => _ = growth.with_record(pid, |record| record.clock.stop()),
            Message::TakeSnapshot(wanted) => {
                return Ok(Reply::Report(snapshots.take(wanted, watch_list).map(|report| report.to_json())));
            }
            Message::SnapshotBegun => return Ok(Reply::Bytes(snapshots.begin(pid, growth))),
            Message::Snapshot(snapshot) => return Err(Work::Snapshot(snapshot)),
            Message::Started { program, fork } => {
                forks.started(pid, fork);
                growth.started(pid);
                watch_list.started(pid, path(&program));
            }
            Message::Other { sender, pid: other, event } if sender == pid => watch_list.learn(other, event),
            Message::Other { .. } | Message::Leaving { .. } => {}
            Message::ExecFailed => watch_list.exec_failed(pid),
            Message::Unwatched(sentence) => watch_list.unwatched(sentence),
            Message::AllocatorDealtWith(module) => watch_list.allocator_dealt_with(module),
            Message::MapsMemory(module) => watch_list.maps_memory(module),
        }
        Ok(Reply::Done)
    }
}

/// The process may have been killed meanwhile.
fn reply(mut stream: UnixStream, reply: &Reply) {
    let _ = stream.write_all(&seamsan_wire::encode(reply));
    let _ = stream.shutdown(Shutdown::Both);
}
