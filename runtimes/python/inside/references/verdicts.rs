//! Decides from the ledger whom to blame. A wrong accusation is worse than none.

#![forbid(unsafe_code)]

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use seamsan_host::heap::{self, Block};
use seamsan_host::{Culprit, PointerCounts, Surplus, modules, stacks};

use super::super::{code, interpreter};
use super::ledger::{self, Deed, Entry, Record, count_of, is_immortal};
use super::{drained, small_integers};

/// A function that keeps a reference in fewer calls may be setting something up.
const KEEPS_LOSING: usize = 4;

fn accuse(entry: Entry) -> Culprit {
    const DROP: &str = "Add the missing Py_DECREF or PyBuffer_Release, on its error paths too.";
    let (deed, cure) = match entry.deed {
        Deed::Made => ("made the object and kept its reference", Some(DROP)),
        Deed::Kept => ("left the count higher than it found it", Some(DROP)),
        Deed::KeptMember => (
            "freed an object that pointed to it",
            Some(
                "If it owns that member, drop it with Py_XDECREF before tp_free. If it only borrows it, the spare reference was taken elsewhere.",
            ),
        ),
        Deed::Dropped => (
            "let go of a pointer to it",
            Some("Drop the old value where a pointer is replaced or an array is freed, as Py_XSETREF and Py_CLEAR do."),
        ),
        Deed::Released => (
            "had dropped a reference that it did not own",
            Some(
                "arguments and a container's items are borrowed. Remove that Py_DECREF, or add Py_INCREF before a call that steals the reference.",
            ),
        ),
        Deed::Returned => (
            "had returned it without a new reference",
            Some("the caller is given a reference that the function does not own. Add Py_INCREF before the return."),
        ),
        Deed::Stored => (
            "had stored it without a reference",
            Some("add Py_INCREF where the pointer is stored, and Py_DECREF where it is replaced."),
        ),
        Deed::Packed => (
            "had put it into a tuple or list without a reference",
            Some(
                "PyTuple_SetItem, PyList_SetItem, their macros and the format `N` take a reference over. Add Py_INCREF.",
            ),
        ),
        Deed::Taken => ("took a reference to it from a collection", None),
        Deed::Given => ("was given it as an argument", None),
    };
    // A helper may have handed the reference on correctly, so a place in one is not named.
    let function = modules::known_at(entry.function).and_then(|module| stacks::function_at(module, entry.function));
    let address = if function.is_some_and(|it| it.contains(&entry.place)) { entry.place } else { entry.function };
    let caller =
        interpreter::get().zip(entry.frame).and_then(|(interpreter, frame)| code::describe(interpreter.layout, frame));
    Culprit { address, callers: caller.into_iter().collect(), deed: deed.into(), cure: cure.map(Into::into) }
}

fn only(mut entries: impl Iterator<Item = Entry>) -> Option<Entry> {
    let first = entries.next()?;
    entries.all(|entry| entry.function == first.function).then_some(first)
}

pub fn culprit(block: Option<&Block>) -> Option<Culprit> {
    let Some(block) = block else { return drained::culprit().map(accuse) };
    let entry = ledger::with_records(|records| {
        let record = records.get(&block.start).filter(|record| record.is_of(block) && !record.is_crowded)?;
        let fits = |entry: &Entry| {
            if block.is_live() { entry.deed.is_lead() } else { !entry.deed.is_lead() && !entry.deed.adds() }
        };
        only(record.entries.iter().copied().filter(fits))
    });
    entry.map(accuse)
}

impl Record {
    /// The one function that can account for so many references.
    fn keeper_of(&self, references: usize) -> Option<Entry> {
        // A deallocator that forgets a member leaves a reference each time. Stale pointers may hide a few of them.
        let is_borrower = |it: &Entry| it.deed == Deed::KeptMember && it.gain as usize > 2 * references + KEEPS_LOSING;
        let fits = |it: &Entry| it.deed.adds() && it.gain as usize >= references && !is_borrower(it);
        let entries = || self.entries.iter().copied().filter(fits);
        only(entries().filter(|entry| entry.deed == Deed::KeptMember)).or_else(|| only(entries()))
    }
}

/// Between tests only the objects count that nothing reaches, since no test can be told for the others.
pub fn surplus(is_last_scan: bool, count: &mut dyn FnMut(&mut PointerCounts)) -> Vec<Surplus> {
    let by_function = ledger::with_records(|records| {
        let is_suspect = |(block, record): &(Block, &Record)| {
            let is_kept = record.is_of(block) && !record.is_crowded && record.entries.iter().any(|it| it.deed.adds());
            is_kept && !is_immortal(record.object)
        };
        let live = records.iter().filter_map(|(&start, record)| Some((heap::live_block_at(start)?, record)));
        let suspects: Vec<_> = live.filter(is_suspect).collect();
        let mut pointers = suspects.iter().map(|(_, record)| (record.object, 0)).collect();
        count(&mut pointers);
        let mut by_function = BTreeMap::<_, Vec<_>>::new();
        for (mut block, record) in suspects {
            let references = (count_of(record.object) as usize).saturating_sub(pointers[&record.object]);
            // The collector's list points into the first and the last of its objects.
            block.marks.reached &= pointers[&record.object] > 0;
            if let Some(entry) =
                record.keeper_of(references).filter(|_| references > 0 && (is_last_scan || !block.marks.reached))
            {
                by_function
                    .entry(entry.function)
                    .or_default()
                    .push((block, Entry { calls: entry.calls.min(references), ..entry }));
            }
        }
        Some(by_function)
    });
    let mut found: Vec<_> = by_function.into_iter().flat_map(BTreeMap::into_values).filter_map(judge).collect();
    if is_last_scan {
        let keepers = small_integers::keepers(count).into_iter();
        found
            .extend(keepers.map(|(entry, block)| Surplus { starts: alloc::vec![block], culprit: Some(accuse(entry)) }));
    }
    found
}

fn judge(mut objects: Vec<(Block, Entry)>) -> Option<Surplus> {
    let calls = objects.iter().map(|(_, entry)| entry.last_call).collect::<BTreeSet<_>>().len();
    if calls < KEEPS_LOSING && objects.iter().all(|(_, entry)| entry.calls < KEEPS_LOSING) {
        objects.retain(|(block, entry)| entry.deed == Deed::Made && !block.marks.reached);
    }
    let culprit = Some(accuse(objects.first()?.1));
    Some(Surplus { starts: objects.iter().map(|(block, _)| block.start).collect(), culprit })
}
