//! Compares the counts of the objects that a call has handled, before and after it.

#![forbid(unsafe_code)]

use alloc::vec::Vec;
use core::ops::Range;

use seamsan_host::calls::HeldCall;
use seamsan_host::heap::{self, Block};
use seamsan_host::memory::peek;
use seamsan_host::stacks;

use super::super::interpreter::Interpreter;
use super::call::{Call, Outcome, Role, Seen};
use super::containers::{items_of, words};
use super::ledger::{self, Deed, Entry, count_of};
use super::{drained, results, small_integers};

/// Where a `Py_buffer` has its owner.
const BUFFER_OWNER: usize = 8;

pub struct Ending<'a> {
    pub interpreter: &'a Interpreter,
    pub call: &'a Call,
    pub seen: &'a [Seen],
    pub held: &'a HeldCall,
}

impl Ending<'_> {
    fn returned(&self) -> usize {
        match self.call.outcome {
            Outcome::Object => self.held.result,
            Outcome::Buffer if !self.has_failed() && self.held.arguments[1] != 0 => {
                peek(self.held.arguments[1] + BUFFER_OWNER)
            }
            _ => 0,
        }
    }

    fn has_failed(&self) -> bool {
        match self.call.outcome {
            Outcome::Object => self.held.result == 0,
            Outcome::Status | Outcome::Buffer => (self.held.result as i32) < 0,
            Outcome::Death => false,
        }
    }

    fn frame(&self) -> Option<u64> {
        self.interpreter.position(self.interpreter.own_state())
    }

    pub fn judge(&self) {
        self.seen.iter().filter(|seen| seen.address != 0).for_each(|seen| _ = self.judge_object(seen));
        let returned = self.returned();
        if returned != 0 && !self.call.has_called_back {
            self.judge_unseen_result(returned);
        }
    }

    fn judge_unseen_result(&self, object: usize) {
        let block = heap::is_ours(object).then(|| heap::live_block_at(object)).flatten();
        let is_seen = |block: &Block| self.seen.iter().any(|seen| block.holds(seen.address, 1));
        if block.as_ref().is_some_and(is_seen) || ledger::is_immortal(object) {
            return;
        }
        let gain = self.call.earlier_results.of(object).map(|before| count_of(object) - before - 1);
        match (gain, block) {
            (Some(0..), _) => {}
            (Some(gain), Some(block)) => self.note(&block, object, Deed::Returned, gain, 0),
            (Some(gain), None) => {
                let loss = Entry::new(Deed::Returned, gain, self.call.function, self.frame());
                drained::note_loss(object, loss, self.held.caller());
            }
            // An old object whose only reference goes to the caller, so any other pointer to it will dangle.
            (None, Some(block)) if count_of(object) == 1 && !stacks::authors_of(&block).own_native => {
                self.note(&block, object, Deed::Returned, -1, 0);
            }
            (None, _) => results::remember(self.call.function, self.call.number, object),
        }
    }

    fn judge_small_integer(&self, seen: &Seen) {
        let Some(count) = seen.count() else { return };
        let gain = count - seen.balanced - isize::from(seen.address == self.returned());
        if gain > 0 && !self.is_in_fresh_container(seen.address) {
            let entry = Entry::new(Deed::Kept, gain, self.call.function, self.frame());
            small_integers::note_kept(seen.address, Entry { place: seen.place, ..entry }, self.held.caller());
        }
    }

    fn judge_object(&self, seen: &Seen) -> Option<()> {
        if seen.role == Role::SmallInteger {
            self.judge_small_integer(seen);
            return None;
        }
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
            Role::Member => (gain > 0).then_some(Deed::KeptMember)?,
            Role::Fresh => {
                let is_searched = gain > 0 && (self.call.is_thorough || self.has_failed());
                (is_searched && self.pointers_from_call(object) < gain as usize).then_some(Deed::Made)?
            }
            _ if gain > 0 => self.deed_of_gain(seen, gain)?,
            Role::New => return None,
            _ if gain == 0 && seen.stored < 0 => {
                self.note(&block, object, Deed::Dropped, -seen.stored, seen.place);
                return Some(());
            }
            _ if !is_trusted => return None,
            _ if gain == 0 => self.deed_without_gain(seen)?,
            // It has handed the receiver's reference on, or dropped it.
            _ if seen.stored <= gain => {
                ledger::offset(&block, -gain);
                return None;
            }
            Role::Borrowed if is_returned => Deed::Returned,
            _ if !seen.is_on_loan() => return None,
            _ if is_returned => Deed::Returned,
            _ => Deed::Released,
        };
        self.note(&block, object, deed, gain, seen.place);
        Some(())
    }

    fn deed_of_gain(&self, seen: &Seen, gain: isize) -> Option<Deed> {
        let is_packed = || self.call.is_thorough && self.is_in_fresh_container(seen.address);
        match seen.role {
            _ if gain <= seen.stored => None,
            Role::Item => None,
            Role::Field => (self.call.is_thorough && !self.call.has_called_back && !is_packed()).then_some(Deed::Kept),
            _ => Some(Deed::Kept),
        }
    }

    fn deed_without_gain(&self, seen: &Seen) -> Option<Deed> {
        let is_in_variable = || {
            self.call.is_thorough
                && seen.role == Role::Argument
                && seen.address != self.call.receiver
                && self.call.variables_pointing_to(seen.address) > seen.variables
        };
        if (seen.stored > 0 || is_in_variable()) && seen.is_on_loan() {
            return Some(Deed::Stored);
        }
        (self.call.is_thorough && self.is_in_fresh_container(seen.address) && seen.is_on_loan()).then_some(Deed::Packed)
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
        let starts = self
            .seen
            .iter()
            .filter(|seen| !matches!(seen.role, Role::Item | Role::Field))
            .map(|seen| seen.address)
            .chain([self.returned()]);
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
