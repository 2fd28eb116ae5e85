//! Compares the counts of the objects that a call has handled, before and after it.

use alloc::{boxed::Box, vec::Vec};
use core::cell::RefCell;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::HeldCall;
use seamsan_host::heap::{self, Block};
use seamsan_host::{modules, stacks};

use super::super::ACTIVATION;
use super::super::interpreter::{self, Interpreter};
use super::super::layout::OBJECT_SIZE;
use super::constants;
use super::containers::{MAX_SEARCHED, holds, items_of, words};
use super::ledger::{self, Deed, Entry, count_of};

pub const MAX_ARGUMENTS: usize = 8;
/// So many items of the arguments that are tuples or lists are followed.
const MAX_ITEMS: usize = 4;
/// A call's first objects are followed, and its latest.
const MAX_SEEN: usize = 24;
const FIRST_SEEN: usize = 16;
/// A function's first calls get searches of memory, and then one in so many. One that fails always does.
const THOROUGH_CALLS: usize = 1024;
const THOROUGH_INTERVAL: usize = 64;
/// From this call on, only one in so many is looked at, or the hooks would take longer than a small function.
const BUSY_CALLS: usize = 1 << 17;
const BUSY_INTERVAL: usize = 8;

#[derive(Clone, Copy)]
pub enum Arguments {
    None,
    One,
    Tuple,
    Array,
    ArrayAfterClass,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// A new reference, or null.
    Object,
    /// Negative for a failure.
    Status,
    /// The first argument is freed.
    Death,
}

#[derive(Clone, Copy)]
pub struct Signature {
    pub arguments: Arguments,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Argument,
    /// The C API gave a reference of this kind.
    New,
    Borrowed,
    /// It lies in an argument, where a macro can borrow it unseen.
    Item,
    /// It was allocated during the call.
    Fresh,
    /// The dying object points to it.
    Member,
}

struct Seen {
    /// For a fresh one, the start of its block.
    address: usize,
    role: Role,
    /// The count that it has afterwards, if the call keeps no reference.
    balanced: isize,
    /// The instruction that got it, or zero.
    place: usize,
    /// How many of the searched words pointed to it before.
    pointers: usize,
    /// The container that it was borrowed from, or zero.
    lender: usize,
}

impl Seen {
    fn new(address: usize, role: Role, balanced: isize) -> Self {
        Self { address, role, balanced, place: 0, pointers: 0, lender: 0 }
    }

    /// Whether its owner has kept its reference. A function may rightly take an item out of a container.
    fn is_on_loan(&self) -> bool {
        self.role == Role::Argument || holds(self.lender, self.address)
    }
}

struct Call {
    held_at: usize,
    function: usize,
    /// Among the calls of that function.
    number: usize,
    outcome: Outcome,
    receiver: usize,
    running_frame: usize,
    first_seen: usize,
    is_thorough: bool,
    /// Python code has run inside it, which may have changed any count.
    has_called_back: bool,
    constant_counts: [isize; 3],
}

/// One thread's, the outermost first.
#[derive(Default)]
struct Calls {
    calls: Vec<Call>,
    seen: Vec<Seen>,
}

static CALL_COUNTS: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; _];

fn with_calls<T>(change: impl FnOnce(&mut Calls) -> Option<T>) -> Option<T> {
    // SAFETY: the word is zero, or the address of a box that only this thread uses and that is never freed.
    let calls = unsafe { (ACTIVATION.thread_word()?.get() as *const RefCell<Calls>).as_ref() };
    change(&mut *calls?.try_borrow_mut().ok()?)
}

fn running_frame(interpreter: &Interpreter) -> usize {
    interpreter.layout.walker().running(interpreter.own_state())
}

impl Call {
    /// Where a function most often keeps a pointer: in its object, and in its module's last variables.
    fn pointers_to(&self, object: usize) -> usize {
        let variables = modules::known_at(self.function).and_then(|module| module.segments.last());
        let variables =
            variables.map(|(range, _)| range.start.max(range.end - MAX_SEARCHED).next_multiple_of(8)..range.end);
        let members = heap::live_block_at(self.receiver).map(|block| self.receiver..block.end());
        variables.into_iter().chain(members).flat_map(words).filter(|&word| word == object).count()
    }
}

impl Calls {
    /// Also forgets those that an exception has left.
    fn end_calls_below(&mut self, address: usize) {
        while let Some(call) = self.calls.pop_if(|call| call.held_at < address) {
            self.seen.truncate(call.first_seen);
        }
    }

    fn add(&mut self, new: Seen) -> Option<()> {
        let first = self.calls.last()?.first_seen;
        if self.seen.len() - first == MAX_SEEN {
            let dead = self.seen[first..]
                .iter()
                .position(|it| it.role != Role::Argument && heap::live_block_at(it.address).is_none());
            self.seen.remove(first + dead.unwrap_or(FIRST_SEEN));
        }
        self.seen.push(new);
        Some(())
    }

    fn add_items(&mut self, first: usize) {
        let end = self.seen.len();
        for index in first..end {
            let Seen { address: lender, role: Role::Argument, .. } = self.seen[index] else { continue };
            for item in items_of(lender).take(end + MAX_ITEMS - self.seen.len()).filter(|&it| heap::is_ours(it)) {
                if self.seen[first..].iter().all(|it| it.address != item) {
                    self.seen.push(Seen { lender, ..Seen::new(item, Role::Item, count_of(item)) });
                }
            }
        }
    }

    fn current(&mut self) -> Option<(&mut Call, &mut [Seen])> {
        let call = self.calls.last_mut()?;
        let seen = self.seen.get_mut(call.first_seen..)?;
        Some((call, seen))
    }
}

pub fn enter(held: &mut HeldCall, Signature { arguments, outcome }: Signature) {
    let (function, [receiver, second, third, fourth, ..]) = (core::mem::take(&mut held.spare), held.arguments);
    let counter = &CALL_COUNTS[function / 16 % CALL_COUNTS.len()];
    let number = counter.load(Relaxed);
    counter.store(number + 1, Relaxed);
    // The interpreter reaches a destructor by a jump, so its caller may be anyone.
    let is_from_python =
        |it: &&Interpreter| outcome == Outcome::Death || it.module.range.contains(&held.caller().cursor().pc);
    let Some(interpreter) = interpreter::get().filter(is_from_python) else { return };
    if number >= BUSY_CALLS && !number.is_multiple_of(BUSY_INTERVAL) && !heap::is_thorough() {
        return;
    }
    ACTIVATION
        .thread_word()
        .filter(|word| word.get() == 0)
        .inspect(|word| word.set(Box::into_raw(Box::<RefCell<Calls>>::default()) as usize));
    let held_at = core::ptr::from_ref(held) as usize;
    let begin = |calls: &mut Calls| {
        calls.end_calls_below(held_at + 1);
        // A destructor calls that of its base.
        if outcome == Outcome::Death
            && calls.calls.last().is_some_and(|it| it.outcome == outcome && it.receiver == receiver)
        {
            return None;
        }
        let call = Call {
            held_at,
            function,
            number,
            outcome,
            receiver,
            running_frame: running_frame(interpreter),
            first_seen: calls.seen.len(),
            is_thorough: number < THOROUGH_CALLS || number.is_multiple_of(THOROUGH_INTERVAL) || heap::is_thorough(),
            has_called_back: false,
            constant_counts: constants::counts(),
        };
        let mut see = |address: usize, role| {
            let seen = &mut calls.seen;
            if !heap::is_ours(address)
                || seen.len() - call.first_seen == FIRST_SEEN
                || seen[call.first_seen..].iter().any(|it| it.address == address)
            {
                return;
            }
            let pointers = if call.is_thorough && role == Role::Argument && address != receiver {
                call.pointers_to(address)
            } else {
                0
            };
            seen.push(Seen {
                pointers,
                ..Seen::new(address, role, count_of(address) - isize::from(role == Role::Member))
            });
        };
        // A vectorcall's count has a flag in its top bit.
        let array = |start: usize, count: usize| words(start..start + 8 * (count << 1 >> 1).min(MAX_ARGUMENTS));
        match arguments {
            _ if outcome == Outcome::Death => {
                let members = words(receiver + OBJECT_SIZE..heap::live_block_at(receiver)?.end())
                    .filter(|&it| heap::is_ours(it) && it != receiver);
                members.filter(|&it| interpreter.is_object_at(it)).for_each(|it| see(it, Role::Member));
            }
            Arguments::None => {}
            Arguments::One => see(second, Role::Argument),
            Arguments::Tuple => items_of(second).take(MAX_ARGUMENTS).for_each(|it| see(it, Role::Argument)),
            Arguments::Array => array(second, third).for_each(|it| see(it, Role::Argument)),
            Arguments::ArrayAfterClass => array(third, fourth).for_each(|it| see(it, Role::Argument)),
        }
        // Each instance keeps a reference to its type.
        if outcome != Outcome::Death && heap::is_ours(receiver) && !interpreter.is_type(receiver) {
            see(receiver, Role::Argument);
        }
        if call.is_thorough {
            calls.add_items(call.first_seen);
        }
        calls.calls.push(call);
        Some(())
    };
    held.spare = with_calls(begin).is_some().into();
}

/// As [`seamsan_host::hooks::Hook::enter`], for a function of the C API whose result matters only inside a call.
pub fn if_in_call(held: &mut HeldCall, function: usize) -> usize {
    held.spare = with_calls(|calls| calls.calls.last().map(drop)).is_some().into();
    function
}

pub fn note_result(held: &HeldCall, role: Role) {
    let (object, place) = (held.result, held.caller().cursor().pc - 1);
    let Some(block) = heap::is_ours(object).then(|| heap::live_block_at(object)).flatten() else { return };
    let lender = if role == Role::Borrowed { held.arguments[0] } else { 0 };
    with_calls(|calls| {
        calls.end_calls_below(core::ptr::from_ref(held) as usize);
        match calls.current()?.1.iter_mut().find(|seen| seen.address == object || seen.address == block.start) {
            Some(seen) if seen.role == Role::Item => {
                (seen.role, seen.place) = (role, place);
                Some(())
            }
            Some(seen) => (seen.role == Role::Fresh).then(|| seen.place = place),
            None => calls.add(Seen {
                place,
                lender,
                ..Seen::new(object, role, count_of(object) - isize::from(role == Role::New))
            }),
        }
    });
}

#[inline(never)]
pub fn note_new(start: usize) {
    ledger::forget_block(start);
    with_calls(|calls| {
        let (call, seen) = calls.current()?;
        // It takes the place of one that has died.
        seen.iter_mut()
            .filter(|it| it.role != Role::Argument && it.address.wrapping_sub(start) <= 32)
            .for_each(|it| it.address = 0);
        let is_calls_own = running_frame(interpreter::get()?) == call.running_frame;
        call.has_called_back |= !is_calls_own;
        (is_calls_own && call.outcome != Outcome::Death).then_some(())?;
        calls.add(Seen::new(start, Role::Fresh, 0))
    });
}

pub fn leave(held: &mut HeldCall) {
    let held_at = core::ptr::from_ref(held) as usize;
    with_calls(|calls| {
        calls.end_calls_below(held_at);
        let (call, seen) = calls.current().filter(|(call, _)| call.held_at == held_at)?;
        Ending { interpreter: interpreter::get()?, call, seen, result: held.result }.judge();
        calls.end_calls_below(held_at + 1);
        Some(())
    });
}

struct Ending<'a> {
    interpreter: &'a Interpreter,
    call: &'a Call,
    seen: &'a [Seen],
    result: usize,
}

impl Ending<'_> {
    fn returned(&self) -> usize {
        if self.call.outcome == Outcome::Object { self.result } else { 0 }
    }

    fn has_failed(&self) -> bool {
        match self.call.outcome {
            Outcome::Object => self.result == 0,
            Outcome::Status => (self.result as i32) < 0,
            Outcome::Death => false,
        }
    }

    fn frame(&self) -> Option<u64> {
        self.interpreter.position(self.interpreter.own_state())
    }

    fn judge(&self) {
        self.seen.iter().filter(|seen| seen.address != 0).for_each(|seen| _ = self.judge_object(seen));
        let returned = self.returned();
        if self.call.has_called_back {
            return;
        }
        constants::note_result(returned, self.call.constant_counts, self.call.function, || self.frame());
        // An old object whose only reference goes to the caller, so any other pointer to it will dangle.
        if heap::is_ours(returned) && count_of(returned) == 1 {
            let is_seen = |block: &Block| self.seen.iter().any(|seen| block.holds(seen.address, 1));
            let block =
                heap::live_block_at(returned).filter(|block| !is_seen(block) && !stacks::authors_of(block).own_native);
            block.inspect(|block| self.note(block, returned, Deed::Returned, -1, 0));
        }
    }

    fn judge_object(&self, seen: &Seen) -> Option<()> {
        let is_trusted = !self.call.has_called_back;
        let Some(block) = heap::live_block_at(seen.address) else {
            let block = heap::find(seen.address).filter(|_| is_trusted && seen.is_on_loan())?;
            self.note(&block, seen.address, Deed::Released, -1, seen.place);
            return Some(());
        };
        let object =
            if seen.role == Role::Fresh { self.interpreter.address_of_object_in(&block)? } else { seen.address };
        let is_returned = object == self.returned();
        let gain = count_of(object) - seen.balanced - isize::from(is_returned);
        let deed = match seen.role {
            _ if ledger::is_immortal(object) => return None,
            Role::Member if gain > 0 => Deed::KeptMember,
            Role::Fresh
                if gain > 0
                    && (self.call.is_thorough || self.has_failed())
                    && self.pointers_from_call(object) < gain as usize =>
            {
                Deed::Made
            }
            Role::Argument | Role::New | Role::Borrowed if gain > 0 => Deed::Kept,
            Role::Argument | Role::Borrowed if gain < 0 && is_trusted && is_returned => Deed::Returned,
            _ if gain < 0 && is_trusted && seen.is_on_loan() => {
                if is_returned {
                    Deed::Returned
                } else {
                    Deed::Released
                }
            }
            Role::Argument | Role::Borrowed | Role::Item
                if gain == 0
                    && is_trusted
                    && self.call.is_thorough
                    && self.is_in_fresh_container(object)
                    && seen.is_on_loan() =>
            {
                Deed::Packed
            }
            Role::Argument
                if gain == 0
                    && self.call.is_thorough
                    && object != self.call.receiver
                    && self.call.pointers_to(object) > seen.pointers =>
            {
                Deed::Stored
            }
            _ => return None,
        };
        self.note(&block, object, deed, gain, seen.place);
        Some(())
    }

    fn is_in_fresh_container(&self, object: usize) -> bool {
        let fresh =
            self.seen.iter().filter(|it| it.role == Role::Fresh).filter_map(|it| heap::live_block_at(it.address));
        fresh
            .filter_map(|block| self.interpreter.address_of_object_in(&block))
            .flat_map(items_of)
            .any(|it| it == object)
    }

    /// How many pointers to a fresh object lie near the call's other objects.
    fn pointers_from_call(&self, object: usize) -> usize {
        const MAX_BLOCKS: usize = 64;
        let starts = self.seen.iter().map(|seen| seen.address).chain([self.returned()]);
        let (mut blocks, mut pointers) = (Vec::<Range<usize>>::new(), 0);
        let add = |blocks: &mut Vec<Range<usize>>, address| {
            let block =
                (blocks.len() < MAX_BLOCKS && heap::is_ours(address)).then(|| heap::live_block_at(address)).flatten();
            let range = block.map(|block| block.start..block.end());
            let range = range.filter(|range| !blocks.contains(range));
            blocks.extend(range);
        };
        starts.for_each(|address| add(&mut blocks, address));
        for index in 0..MAX_BLOCKS {
            let Some(range) = blocks.get(index).cloned().filter(|_| pointers < count_of(object) as usize) else {
                break;
            };
            for word in words(range) {
                pointers += usize::from(word == object);
                add(&mut blocks, word);
            }
        }
        pointers
    }

    fn note(&self, block: &Block, object: usize, deed: Deed, gain: isize, place: usize) {
        let entry = Entry::new(deed, gain, self.call.function, self.frame());
        ledger::add(block, object, Entry { place, last_call: self.call.number, ..entry });
    }
}
