//! All that a runtime or a pool may use of the library. Its crate depends on this one and on no other of the library's.
//!
//! A pool implements [`Plugin`]. A runtime also implements [`Frames`] and [`Runtime`], and has an [`Activation`].
//! Everything here may be called inside `malloc` and in a signal handler, but for [`patch`], [`hooks`], [`foreign`]
//! and [`test_runs`].
#![no_std]

extern crate alloc;

pub mod foreign;
pub mod hooks;
pub mod lines;
pub mod patch;
mod plugin;
pub mod stress;
pub mod test_runs;

pub use plugin::{Activation, Plugin};
pub use seamsan_checks::runtimes::{Culprit, PointerCounts, Runtime, Surplus};
pub use seamsan_platform::{holding, holding_one, next, with_caller};
pub use seamsan_process::runtimes::{Frames, Owner};
pub use seamsan_wire::memory::{Limit, Variable};
pub use seamsan_wire::{ManagedFrame, decode_slice, encode};

/// Calls to and from the program's machine code.
pub mod calls {
    pub use seamsan_platform::arch::{Caller, HeldCall, call_address, call_with_result};
}

/// Blocks.
pub mod heap {
    pub use seamsan_checks::allocator::{Call, is_ours};
    pub use seamsan_checks::families::{BlockKind, Family, MALLOC, Role};
    pub use seamsan_checks::mode::{DEFAULT_ALIGN, expect_to_go_on, is_thorough, promised_align};
    use seamsan_heap::layout::{GUARDED, SCRATCH, page_ceil, page_floor};
    pub use seamsan_heap::{Block, find, for_each_block, is_range_fine, live_block_at};

    /// Whether an address is in the library's own memory, from which a plug-in's boxes and vectors come.
    pub fn is_scratch(address: usize) -> bool {
        SCRATCH.contains(&address)
    }

    pub fn is_guarded(address: usize) -> bool {
        GUARDED.contains(&address)
    }

    /// Does nothing for a block that shares its pages.
    pub fn ask_for_huge_pages(address: usize, size: usize) {
        if GUARDED.contains(&address) {
            // SAFETY: this advice drops nothing.
            let _ = unsafe {
                seamsan_platform::sys::advise(page_floor(address)..page_ceil(address + size), libc::MADV_HUGEPAGE)
            };
        }
    }
}

/// Checks of the accesses that generated code makes.
pub mod instrumenting {
    pub use seamsan_checks::instrumenting::{is_wanted, start_generated};

    pub fn is_instrumented(pc: usize) -> bool {
        seamsan_process::copies::of_code_at(pc).is_some()
    }
}

/// `--production`, under which a runtime's allocators stay in force.
pub mod production {
    pub use seamsan_checks::production::{is_on, is_worth_a_leak_scan, stop_sampling, unsampled};

    /// Counts a block, unless it is due to be a sample. Then it must be asked for with a [`crate::heap::Call`].
    #[inline(always)]
    pub fn skips(size: usize) -> bool {
        seamsan_checks::thread::existing().is_some_and(|thread| thread.countdown.skips(size))
    }
}

/// What the leak scan must be told.
pub mod leaks {
    pub use seamsan_checks::declared::{disable as ignore_new_blocks, enable as stop_ignoring_new_blocks};

    /// For a runtime that is about to drop its roots: what can be reached now is no leak.
    pub fn keep_reachable_blocks() {
        // SAFETY: the function takes nothing.
        unsafe { seamsan_checks::leaks::keep_reachable_blocks() };
    }
}

/// Reads that fail and do not crash.
pub mod memory {
    pub use seamsan_platform::arch::{ADDRESS_LIMIT, ADDRESS_MASK};
    pub use seamsan_platform::memory::{
        Live, Memory, Snapshot, bytes_of, peek, read, read_array, read_some, string_at,
    };
}

/// The executable and its libraries.
pub mod modules {
    pub use seamsan_platform::loader::is_own as is_seamsan;
    pub use seamsan_process::modules::{Module, Whose, at, known_at, loaded, of_handle};
    pub use seamsan_wire::ownership::is_system_library;
}

/// The operating system.
pub mod os {
    pub use seamsan_platform::environment::variable;
    pub use seamsan_platform::identity::Generation;
    pub use seamsan_platform::lock::Lock;
    pub use seamsan_platform::os::{
        Mapping, absolute, is_plain_file, keeping_errno, mappings, now, pid, read_file, sleep, terminated, tid,
    };
    pub use seamsan_platform::sandbox::{ask_copy, show_copies_all_memory};
    pub use seamsan_platform::sys::{wait_while, wake_all};
}

/// The run and its supervisor.
pub mod run {
    use alloc::vec::Vec;

    pub use seamsan_checks::incidents::last_words::note_error_output;
    pub use seamsan_checks::workers::become_worker;
    pub use seamsan_process::run::{note_named, origin_of_source, settings, unwatched};
    use seamsan_process::stacks;
    pub use seamsan_wire::ownership::{Origin, matching_names};
    pub use seamsan_wire::{Gravity, MAX_MESSAGE};
    use seamsan_wire::{Message, Reply, counter};

    /// Asks the named runtime's half in the supervisor.
    pub fn ask(name: &str, request: Vec<u8>) -> Option<Vec<u8>> {
        let reply = seamsan_process::run::ask(&Message::Runtime { name: name.into(), request })?;
        if let Reply::Bytes(answer) = reply { answer } else { None }
    }

    /// A call that breaks a rule of the runtime. `breach` follows the function's name in a sentence.
    pub struct Breach<'a> {
        pub function: &'a str,
        pub breach: &'a str,
        pub cure: &'a str,
        pub gravity: Gravity,
        /// What [`crate::stacks::record`] gave for the call that made the misused reference.
        pub made: Option<u32>,
    }

    impl Breach<'_> {
        pub fn report(self, caller: crate::calls::Caller) {
            let problem = || seamsan_wire::CallProblem::Rule {
                breach: self.breach.into(),
                cure: self.cure.into(),
                gravity: self.gravity,
                made: self.made.map(|stack| stacks::describe(stacks::Path::from_id(stack))),
            };
            seamsan_checks::incidents::bad_call(self.function, caller.cursor(), problem);
        }
    }

    pub fn invalid_call(caller: crate::calls::Caller, function: &str, breach: &str, cure: &str) {
        Breach { function, breach, cure, gravity: Gravity::Invalid, made: None }.report(caller);
    }

    /// Says that the allocator in a module is diverted, or was named as unwatched.
    pub fn note_allocator_dealt_with(module: &crate::modules::Module) {
        seamsan_process::run::ask(&Message::AllocatorDealtWith(module.id));
    }

    /// Says that the process has a collector which `--gc-stress` can drive.
    pub fn note_collector() {
        seamsan_process::run::count(counter::MANAGED_PROCESSES, 1);
    }
}

/// For a runtime whose objects never reach the allocator unless they are guarded, or whose lines are dear.
pub mod sampling {
    use seamsan_checks::sampling::POLICY;
    use seamsan_checks::{mode, thread};
    pub use seamsan_policy::{Allowance, Budget, History};
    use seamsan_policy::{Choice, Tier};

    /// The program's work so far, in allocations.
    #[inline(always)]
    pub fn now() -> u64 {
        POLICY.now()
    }

    /// Whether the next object from a line of the program's is to be guarded.
    #[inline(always)]
    pub fn guards_object(site: History) -> bool {
        let (sampler, is_thorough) = (&thread::current().sampler, mode::is_thorough() || mode::fill().is_some());
        if !is_thorough && sampler.would_skip() && site.is_busy(now()) {
            sampler.skip();
            return false;
        }
        POLICY.choose(site, Tier::OwnObject, sampler, seamsan_heap::guarded::live_small_blocks()) == Choice::Guard
            || is_thorough
    }
}

/// Native stacks, and what a block's site says.
pub mod stacks {
    use seamsan_heap::Block;
    pub use seamsan_platform::arch::{Cursor, JUMP_BUFFER_SIZE, unsigned};
    pub use seamsan_policy::Authors;
    use seamsan_process::stacks::{self, Path};
    pub use seamsan_process::stacks::{
        LastToken, ManagedPosition, OWN_LINES, TOKEN_CODE_BITS, forget_cached_sites as code_has_changed, frames,
        function_at, seek_own_native_frames, whose_code_at,
    };
    pub use seamsan_stacks::{Anchor, Code, ManagedStack, Step, mix, return_addresses, table_index};

    /// Keeps the whole stack of a call, under a number that is not zero.
    pub fn record(caller: crate::calls::Caller) -> u32 {
        seamsan_checks::thread::current().recorder.whole(caller.cursor(), Path::ROOT, stacks::Reach::Block).id()
    }

    /// The return addresses of the site that allocated a block, from the outermost inwards.
    pub fn callers_of(block: &Block) -> impl Iterator<Item = usize> {
        stacks::return_addresses_of(stacks::site_of(Path::from_id(block.alloc_stack)))
    }

    /// It is the same for all blocks of a site.
    pub fn site_of(block: &Block) -> u32 {
        stacks::site_of(Path::from_id(block.alloc_stack)).id()
    }

    pub fn authors_of(block: &Block) -> Authors {
        stacks::authors_of(stacks::site_of(Path::from_id(block.alloc_stack)))
    }

    /// Whether a JIT compiler has registered an unwind table for an address.
    pub fn is_registered_code(address: usize) -> bool {
        stacks::jit::step_at(address).is_some()
    }
}

pub use seamsan_process::tables;

/// The calling thread.
pub mod thread {
    use seamsan_checks::thread::current;
    /// What `pthread_self` gives.
    pub use seamsan_platform::arch::thread_pointer as identity;
    use seamsan_process::stacks::{LastToken, OWN_LINES};

    /// Runs code whose allocations are the checker's doing, and keeps `errno`.
    pub fn in_checker<T>(run: impl FnOnce() -> T) -> T {
        current().in_checker(run)
    }

    /// A signal handler that allocates stands at the same place as its thread.
    #[inline(always)]
    pub fn last_token() -> &'static LastToken<OWN_LINES> {
        &current().last_token
    }

    pub fn has_called_exit() -> bool {
        current().exit_stack.get() != 0
    }
}
