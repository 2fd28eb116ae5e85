//! The memory outside the heap in which a program may hold pointers: all that it can write to, less the dead parts
//! of stacks and pages that were never touched.

use alloc::{vec, vec::Vec};
use core::ops::Range;

use seamsan_heap::layout::{EVERYTHING, page_floor, page_size};
use seamsan_platform::arch::{self, Cursor, RED_ZONE};
use seamsan_platform::loader;
use seamsan_platform::memory::peek;
use seamsan_platform::os::{self, Descriptor, Mapping};
use seamsan_process::copies;

use crate::runtimes::RUNTIMES;

use crate::world::StoppedThread;

/// How the scanning thread has left the program's code.
#[derive(Clone, Copy)]
pub enum Scanner {
    /// Its registers are on its stack, which matters from this address up.
    Called { live_stack: usize },
    /// By a signal, with this `ucontext_t`.
    Interrupted { context: usize },
}

pub fn find(caller: Scanner, threads: &[StoppedThread]) -> Result<Vec<Range<usize>>, &'static str> {
    let (live_stack, own_context) = match caller {
        Scanner::Called { live_stack } => (live_stack, None),
        Scanner::Interrupted { context } => (Cursor::interrupted(context, peek).sp - RED_ZONE, Some(context)),
    };
    let mappings = os::mappings().map_err(|_| "/proc could not be read")?;
    let me = StoppedThread::here(0);
    let stacks =
        threads.iter().map(|thread| (thread.control_block, Cursor::interrupted(thread.context, peek).sp - RED_ZONE));
    let stacks: Vec<_> = stacks.chain([(me.control_block, live_stack)]).collect();
    let mut roots = Vec::new();
    for (index, mapping) in mappings.iter().enumerate().filter(|(_, mapping)| may_hold_pointers(mapping)) {
        let below = index.checked_sub(1).map(|index| &mappings[index]);
        let has_guard =
            below.is_some_and(|below| below.range.end == mapping.range.start && below.permissions[0] == b'-');
        let (start, end) = (live_start(mapping, has_guard, &stacks), mapping.range.end);
        roots.push(start..end);
    }
    for hole in RUNTIMES
        .all()
        .filter_map(|runtime| runtime.unscanned_range())
        .chain([loader::own_range()])
        .chain(copies::ranges())
    {
        let around = |root: Range<usize>| [root.start..root.end.min(hole.start), root.start.max(hole.end)..root.end];
        roots = roots.into_iter().flat_map(around).filter(|part| !part.is_empty()).collect();
    }
    let is_readable = |range: &Range<usize>| {
        let holder = &mappings[mappings.partition_point(|it| it.range.end <= range.start)..];
        holder
            .first()
            .is_some_and(|it| it.permissions[0] == b'r' && it.range.contains(&range.start) && range.end <= it.range.end)
    };
    for &(_, sp) in &stacks[..threads.len()] {
        if let Some(stack) = mappings.iter().find(|it| it.range.contains(&sp)) {
            roots
                .extend(RUNTIMES.all().flat_map(|runtime| runtime.unlisted_objects(sp..stack.range.end, &is_readable)));
        }
    }
    roots.extend(threads.iter().map(|thread| thread.context).chain(own_context).flat_map(arch::saved_registers));
    // A thread that is in a signal handler has its frames on this library's signal stack.
    for &(_, sp) in stacks.iter().filter(|(_, sp)| seamsan_heap::layout::SCRATCH.contains(sp)) {
        roots.push(sp..sp + (64 << 10));
    }
    Ok(roots)
}

fn may_hold_pointers(mapping: &Mapping) -> bool {
    let [read, write, _, sharing] = mapping.permissions;
    let is_anonymous = mapping.name.is_empty() || mapping.name.starts_with(b"[anon");
    let is_shared_memory =
        [&b"/dev/zero"[..], b"/dev/shm/", b"/memfd:", b"/SYSV"].iter().any(|name| mapping.name.starts_with(name));
    // Reading a device's memory may have effects, and a shared file is no place for this process's pointers.
    let is_plain = is_shared_memory || sharing == b'p' && !mapping.name.starts_with(b"/dev/");
    read == b'r' && !EVERYTHING.contains(&mapping.range.start) && (is_anonymous || write == b'w' && is_plain)
}

/// Where the part of a mapping starts that is not a stack's dead end. `stacks` has each thread's control block and
/// stack pointer.
fn live_start(mapping: &Mapping, has_guard: bool, stacks: &[(usize, usize)]) -> usize {
    let range = &mapping.range;
    let inside = || stacks.iter().filter(|(control_block, sp)| range.contains(control_block) || range.contains(sp));
    match (inside().next(), inside().count()) {
        (Some(&(_, sp)), 1) if mapping.name == b"[stack]" => sp,
        // The kernel may have joined a stack's mapping to others, but a guard below shows where it starts.
        (Some(&(control_block, sp)), 1) if has_guard && (range.start..control_block).contains(&sp) => sp,
        // glibc keeps the stacks of finished threads.
        (None, _) if has_guard => arch::thread_record_in(range).unwrap_or(range.start),
        _ => range.start,
    }
}

/// Knows which pages hold anything. Reading the others would cost a fault each.
pub struct PageMap {
    file: Option<Descriptor>,
    entries: Vec<u8>,
}

impl PageMap {
    pub fn open() -> Self {
        Self { file: Descriptor::open(b"/proc/thread-self/pagemap", libc::O_RDONLY).ok(), entries: vec![0; 64 << 10] }
    }

    /// Reading the entries of a vast, sparse mapping would take a second for each two terabytes.
    fn skip_unused(&self, pages: Range<usize>) -> usize {
        const VAST: usize = 16 << 30;
        let file = self.file.as_ref().filter(|_| pages.len() > VAST);
        file.and_then(|file| file.first_used_page(pages.start..pages.end.next_multiple_of(page_size())).ok())
            .unwrap_or(pages.start)
    }

    /// Visits the parts of a range that may hold something, none of which crosses the end of a page.
    pub fn for_each_used(&mut self, range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        const WORTH_ASKING: usize = 64 << 10;
        const PRESENT_OR_SWAPPED: u8 = 0xC0;
        let mut next = page_floor(range.start);
        while let Some(chunk) = Some(self.skip_unused(next..range.end)).filter(|&chunk| chunk < range.end) {
            next = chunk + self.entries.len() / 8 * page_size();
            let length = self.entries.len().min((range.end - chunk).div_ceil(page_size()) * 8);
            let entries = &mut self.entries[..length];
            let file = self.file.as_ref().filter(|_| range.len() >= WORTH_ASKING);
            if file.is_none_or(|file| file.read_at(entries, chunk / page_size() * 8) != Ok(length)) {
                entries.fill(PRESENT_OR_SWAPPED);
            }
            for (entry, page) in entries.chunks_exact(8).zip((chunk..).step_by(page_size())) {
                if entry[7] & PRESENT_OR_SWAPPED != 0 {
                    visit(page.max(range.start)..(page + page_size()).min(range.end));
                }
            }
        }
    }
}
