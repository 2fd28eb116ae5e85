//! Indexes of the shared counters. They outlast a process that is killed.

pub const BLOCKS: usize = 0;
pub const GUARDED_BLOCKS: usize = 1;
/// Incidents that a process could not send.
pub const UNDELIVERED: usize = 2;
/// Programs that were started without the library, for the same reason.
pub const UNREACHABLE_PROGRAMS: usize = 3;
/// Processes that had a language runtime, and so a garbage collector.
pub const MANAGED_PROCESSES: usize = 4;
/// Processes whose checks at exit failed half-way, as when they had used up their memory.
pub const ABANDONED_CHECKS: usize = 5;
/// Blocks that were allocated on behalf of own code, and those of them that were guarded.
pub const OWN_BLOCKS: usize = 6;
pub const GUARDED_OWN_BLOCKS: usize = 7;
/// The same for buffers that are made to be handed to native code.
pub const BUFFERS: usize = 8;
pub const GUARDED_BUFFERS: usize = 9;
/// Not zero once a process has had a second thread.
pub const THREADED: usize = 10;
/// The run's clock. See [`crate::memory::TICK_MILLISECONDS`].
pub const TICKS: usize = 16;
/// Forks that a parent has begun, and those whose child has made itself known.
pub const FORKS_BEGUN: usize = 30;
pub const FORKS_ENDED: usize = 31;
/// One counter for each name in `Settings::own`: not zero once something matched it.
pub const OWN_SEEN: usize = 32;
pub const MAX_OWN: usize = 120;
/// One counter for each known incident: how often it happened again.
pub const REPEATS: usize = OWN_SEEN + MAX_OWN;
pub const MAX_REPEATS: usize = COUNT - REPEATS;
pub const COUNT: usize = 4096;
