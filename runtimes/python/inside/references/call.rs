//! A call from Python into an own extension, and the objects that it is known to handle.

#![forbid(unsafe_code)]

use alloc::vec::Vec;

use seamsan_host::calls::HeldCall;
use seamsan_host::memory::peek;
use seamsan_host::{heap, modules};

use super::super::interpreter::Interpreter;
use super::super::layout::OBJECT_SIZE;
use super::containers::{MAX_SEARCHED, entries_of, holds, items_of, words};
use super::ledger::count_of;
use super::results;

pub const MAX_ARGUMENTS: usize = 8;
/// So many items of the arguments that are tuples or lists are followed.
const MAX_ITEMS: usize = 4;
/// The same for the objects that the receiver points to.
const MAX_FIELDS: usize = 16;

/// What follows the receiver.
#[derive(Clone, Copy)]
pub enum Arguments {
    None,
    One,
    Two,
    AfterIndex,
    Tuple,
    TupleAndDict,
    Array,
    ArrayAndNames,
    ClassArrayAndNames,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// A new reference, or null.
    Object,
    /// Negative for a failure.
    Status,
    /// A status, and a new reference in the `Py_buffer` that is the second argument.
    Buffer,
    /// The receiver is freed.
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
    /// The receiver points to it, itself or from an array.
    Field,
    /// It was allocated during the call.
    Fresh,
    /// The C API gave a new reference to one of the integers that all share.
    SmallInteger,
    /// The dying receiver itself points to it.
    Member,
}

pub struct Seen {
    /// For a fresh one, the start of its block.
    pub address: usize,
    pub role: Role,
    /// The count that it has afterwards, if the call keeps no reference.
    pub balanced: isize,
    /// The instruction that got it, or zero.
    pub place: usize,
    /// The container that it was borrowed from, or zero.
    pub lender: usize,
    /// How many of the module's variables pointed to it before.
    pub variables: usize,
    /// How many pointers to it the receiver has gained.
    pub stored: isize,
    /// Its count as a step of an iterator began.
    pub before_step: Option<isize>,
}

impl Seen {
    pub fn new(address: usize, role: Role, balanced: isize) -> Self {
        Self { address, role, balanced, place: 0, lender: 0, variables: 0, stored: 0, before_step: None }
    }

    /// None if it has died.
    pub fn count(&self) -> Option<isize> {
        let is_live =
            self.address != 0 && (!heap::is_ours(self.address) || heap::live_block_at(self.address).is_some());
        is_live.then(|| count_of(self.address))
    }

    /// Whether its owner still points to it. A function may rightly take an item out of a container.
    pub fn is_on_loan(&self) -> bool {
        match self.role {
            Role::Argument => true,
            Role::Field => self.stored == 0,
            _ => holds(self.lender, self.address),
        }
    }
}

pub struct Call {
    pub held_at: usize,
    pub function: usize,
    /// Among the calls of that function.
    pub number: usize,
    pub outcome: Outcome,
    pub receiver: usize,
    pub running_frame: usize,
    pub first_seen: usize,
    pub is_thorough: bool,
    /// Python code has run inside it, which may have changed any count.
    pub has_called_back: bool,
    pub earlier_results: results::Counts,
}

fn for_arguments(interpreter: &Interpreter, held: &HeldCall, arguments: Arguments, mut see: impl FnMut(usize)) {
    let [_, second, third, fourth, fifth, _] = held.arguments;
    // A vectorcall's count has a flag in its top bit.
    let array = |start: usize, count: usize, names: usize| {
        let count = (count << 1 >> 1) + if names == 0 { 0 } else { peek(names + OBJECT_SIZE) };
        words(start..start + 8 * count.min(MAX_ARGUMENTS))
    };
    match arguments {
        Arguments::None => {}
        Arguments::One => see(second),
        Arguments::Two => [second, third].into_iter().for_each(see),
        Arguments::AfterIndex => see(third),
        Arguments::Tuple => items_of(second).take(MAX_ARGUMENTS).for_each(see),
        Arguments::TupleAndDict => {
            let named = entries_of(third).filter(|&it| interpreter.is_object_at(it));
            items_of(second).chain(named).take(MAX_ARGUMENTS).for_each(see);
        }
        Arguments::Array => array(second, third, 0).for_each(see),
        Arguments::ArrayAndNames => array(second, third, fourth).for_each(see),
        Arguments::ClassArrayAndNames => array(third, fourth, fifth).for_each(see),
    }
}

impl Call {
    /// Adds the objects that it starts with.
    pub fn begin(&self, interpreter: &Interpreter, held: &HeldCall, arguments: Arguments, seen: &mut Vec<Seen>) {
        let see = |seen: &mut Vec<Seen>, address: usize, role, lender| {
            if heap::is_ours(address) && seen[self.first_seen..].iter().all(|it| it.address != address) {
                let is_searched = self.is_thorough && role == Role::Argument && address != self.receiver;
                let variables = if is_searched { self.variables_pointing_to(address) } else { 0 };
                let balanced = count_of(address) - isize::from(role == Role::Member);
                seen.push(Seen { lender, variables, ..Seen::new(address, role, balanced) });
            }
        };
        for_arguments(interpreter, held, arguments, |it| see(seen, it, Role::Argument, 0));
        // Each instance keeps a reference to its type.
        if self.outcome != Outcome::Death && heap::is_ours(self.receiver) && !interpreter.is_type(self.receiver) {
            see(seen, self.receiver, Role::Argument, 0);
        }
        let end = seen.len();
        for index in (self.first_seen..end).filter(|_| self.is_thorough) {
            let lender = seen[index].address;
            items_of(lender).take(end + MAX_ITEMS - seen.len()).for_each(|it| see(seen, it, Role::Item, lender));
        }
        let end = seen.len() + MAX_FIELDS;
        self.for_fields(interpreter, |field, is_direct| {
            if seen.len() < end && interpreter.is_object_at(field) {
                see(
                    seen,
                    field,
                    if is_direct && self.outcome == Outcome::Death { Role::Member } else { Role::Field },
                    0,
                );
            }
            seen[self.first_seen..].iter_mut().filter(|it| it.address == field).for_each(|it| it.stored -= 1);
        });
    }

    pub fn end(&self, interpreter: &Interpreter, seen: &mut [Seen]) {
        self.for_fields(interpreter, |field, _| {
            seen.iter_mut().filter(|it| it.address == field).for_each(|it| it.stored += 1);
        });
    }

    /// Visits the receiver's pointers into the heap, and says whether each is its own or one in an array behind it.
    fn for_fields(&self, interpreter: &Interpreter, mut visit: impl FnMut(usize, bool)) {
        let block = heap::live_block_at(self.receiver).filter(|_| !interpreter.is_type(self.receiver));
        let is_field = |&word: &usize| heap::is_ours(word) && word != self.receiver;
        let fields = || words(block.map_or(0..0, |it| self.receiver + OBJECT_SIZE..it.end())).filter(is_field);
        fields().for_each(|field| visit(field, true));
        for start in fields().filter(|_| self.is_thorough) {
            let array =
                heap::live_block_at(start).filter(|it| it.start == start && interpreter.object_in(it).is_none());
            words(array.map_or(0..0, |it| it.start..it.end())).filter(is_field).for_each(|field| visit(field, false));
        }
    }

    /// Only the module's last ones are searched.
    pub fn variables_pointing_to(&self, object: usize) -> usize {
        let last = modules::known_at(self.function).and_then(|module| module.segments.last());
        let range = last.map(|(range, _)| range.start.max(range.end - MAX_SEARCHED).next_multiple_of(8)..range.end);
        words(range.unwrap_or(0..0)).filter(|&word| word == object).count()
    }
}
