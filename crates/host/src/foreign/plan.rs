//! What is to be watched in the calls of one declaration, and what is done when a watch hits.

use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use seamsan_checks::{incidents, thread};
use seamsan_platform::arch::{ADDRESS_LIMIT, Caller, HeldCall};
use seamsan_platform::hooks::Hook;
use seamsan_process::run;
use seamsan_process::runtimes::FRAMES;
use seamsan_process::stacks::{self, Path, Reach};
use seamsan_process::tables::{Kept, Table, hash};
use seamsan_wire::foreign::{Answer, Declaration, Observation, Request, Slot, Test, Type, Watch};
use seamsan_wire::{Cause, Message, Reply};

use super::callbacks;

/// A function without a definition that returns a pointer does so in one of its first calls.
const CALLS_TO_SEEK_ADDRESS: u32 = 1024;
/// A line's first hits are sent, and then those whose number is a power of two.
const FIRST_HITS: u32 = 4;

pub struct Plan {
    declaration: Declaration,
    pub watches: Vec<Watch>,
    calls: AtomicU32,
}

static PLANS: Kept<Plan> = Kept::new();

/// Where the number of a plan is kept. It is zero until the supervisor has been asked.
#[derive(Clone, Copy)]
pub struct Memo<'a>(pub &'a AtomicU32);

impl Memo<'_> {
    const NOTHING_TO_WATCH: u32 = u32::MAX;

    #[inline(always)]
    pub fn get(self) -> Option<&'static Plan> {
        match self.0.load(Acquire) {
            0 | Self::NOTHING_TO_WATCH => None,
            number => PLANS.get(number),
        }
    }

    #[inline(always)]
    pub fn get_or_ask(self, describe: impl FnOnce() -> Option<Declaration>) -> Option<&'static Plan> {
        if self.0.load(Acquire) == 0 {
            core::hint::cold_path();
            let number = crate::thread::in_checker(|| number_for(describe()?));
            self.0.store(number.unwrap_or(Self::NOTHING_TO_WATCH), Release);
        }
        self.get()
    }
}

/// Programs declare the same function again and again.
fn number_for(declaration: Declaration) -> Option<u32> {
    static NUMBERS: Table<256> = Table::new();
    let known = NUMBERS.value(hash(seamsan_wire::encode(&declaration)))?;
    if known.load(Acquire) == 0 {
        let number = match ask(&declaration, None) {
            Some(Answer::Watches(watches)) if !watches.is_empty() => {
                PLANS.add(Plan { declaration, watches, calls: AtomicU32::new(0) })
            }
            _ => None,
        };
        known.store(number.unwrap_or(Memo::NOTHING_TO_WATCH), Release);
    }
    Some(known.load(Acquire))
}

fn ask(declaration: &Declaration, observation: Option<Observation>) -> Option<Answer> {
    let request = Request { declaration: declaration.clone(), observation };
    if let Reply::Foreign(answer) = run::ask(&Message::Foreign(Box::new(request)))? { Some(answer) } else { None }
}

static AROUND: Hook = Hook { enter: |_, function| function, leave: Some(after) };

fn after(call: &mut HeldCall) {
    // SAFETY: only `Plan::target` uses this hook.
    let plan: &Plan = unsafe { super::data_of(call) };
    plan.look(call.caller(), |slot| (slot == Slot::Result).then_some(call.result as u64));
}

impl Plan {
    /// Tries each watch for whose slot there is a value, until one gives an error. Returns whether one has.
    pub fn look(&self, caller: Caller, value_in: impl Fn(Slot) -> Option<u64>) -> bool {
        for (index, &watch) in self.watches.iter().enumerate() {
            let Some(value) = value_in(watch.slot).filter(|&value| watch.test.is_hit(value)) else { continue };
            match (watch.test, watch.slot) {
                (Test::Address, _) if value >= ADDRESS_LIMIT as u64 => {}
                (Test::Callback, Slot::Argument { index, .. }) => self.look_at_callback(index, value, caller),
                _ if self.is_due(index, caller) && self.report(watch, value, caller) => return true,
                _ => {}
            }
        }
        false
    }

    /// What is to be called in the function's place.
    pub fn target(&'static self, function: usize) -> usize {
        let Some(watch) = self.watches.iter().find(|watch| watch.slot == Slot::Result) else { return function };
        if watch.test == Test::Address {
            if self.calls.load(Relaxed) >= CALLS_TO_SEEK_ADDRESS {
                return function;
            }
            self.calls.fetch_add(1, Relaxed);
        }
        // A library that is loaded again may lie elsewhere, so each stub is for one address.
        static STUBS: Table<64> = Table::new();
        static ADDRESSES: Kept<usize> = Kept::new();
        let Some(known) = STUBS.value(hash((core::ptr::from_ref(self), function))) else { return function };
        if known.load(Acquire) == 0 {
            let stub = crate::thread::in_checker(|| super::stub_with(self, function, &AROUND));
            known.store(ADDRESSES.add(stub.unwrap_or(function)).unwrap_or(0), Release);
        }
        ADDRESSES.get(known.load(Acquire)).copied().unwrap_or(function)
    }

    /// The call is compared again, with the callback's type in the pointer's place.
    fn look_at_callback(&self, index: usize, address: u64, caller: Caller) {
        static WITH_CALLBACK: Table<64> = Table::new();
        let Some(callback) = callbacks::at(address as usize) else { return };
        let Some(known) = WITH_CALLBACK.value(hash((core::ptr::from_ref(self), index, callback.signature_number())))
        else {
            return;
        };
        let plan = Memo(known).get_or_ask(|| {
            let mut declaration = self.declaration.clone();
            let function = Type::Function(Box::new(callback.signature()?));
            declaration.signature.parameters.get_mut(index)?.kind = Type::pointer_to(function);
            Some(declaration)
        });
        callback.plan.store(known.load(Acquire), Release);
        let is_its = |slot| matches!(slot, Slot::Argument { index: other, .. } if other == index);
        plan.map(|plan| plan.look(caller, |slot| is_its(slot).then_some(address)));
    }

    /// One line may ignore a result that another uses, so each counts for itself.
    fn is_due(&self, watch: usize, caller: Caller) -> bool {
        static HITS: Table<256> = Table::new();
        let is_once = self.watches[watch].test == Test::Once;
        let line = (!is_once).then(|| (FRAMES.all().find_map(|runtime| runtime.position()), caller.cursor().pc));
        let Some(hits) = HITS.value(hash((core::ptr::from_ref(self), watch, line))) else { return false };
        // Threads that race may lose a count.
        let hit = hits.load(Relaxed).saturating_add(1);
        hits.store(hit, Relaxed);
        hit == 1 || !is_once && (hit <= FIRST_HITS || hit.is_power_of_two())
    }

    /// Returns whether it was an error, if the process goes on.
    #[cold]
    fn report(&self, watch: Watch, value: u64, caller: Caller) -> bool {
        let answer = seamsan_platform::os::keeping_errno(|| {
            let path = thread::current().recorder.whole(caller.cursor(), Path::ROOT, Reach::Incident);
            let observation = || Observation { watch, value, stack: stacks::describe(path) };
            crate::thread::in_checker(|| ask(&self.declaration, Some(observation())))
        });
        let Some(Answer::Error(Some(number))) = answer else { return false };
        incidents::report(None, caller.cursor(), None, || Cause::Declaration(number));
        true
    }
}
