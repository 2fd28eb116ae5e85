//! Sets each local to null where it dies. The interpreter keeps a dead local's object alive and compiled code does
//! not, which is why a missing fence does harm only once a method is hot.
//!
//! The verifier accepts null wherever it expects a reference, so a slot is cleared only if it holds one on all paths.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet as Slots;

use super::class_file::{ClassFile, Member, Pool};
use super::code::Code;
use super::instruction::{self, Instruction, LocalUse, store_null};
use super::stack_map;

/// A method that can't be changed stays as it is, which at worst hides a bug.
pub fn clear_in(class: &mut ClassFile) {
    for method in &mut class.methods {
        if let Some((code, body)) = cleared(method, &class.pool).zip(method.code(&class.pool)) {
            *body = code.to_bytes();
        }
    }
}

fn cleared(method: &mut Member, pool: &Pool) -> Option<Code> {
    let mut code = Code::parse(method.code(pool)?)?;
    let instructions = instruction::decode(&code.bytes).filter(|all| all.iter().any(Instruction::is_call))?;
    // Null can't stand in for an object that is not yet constructed.
    let is_stack_map = |name| pool.text(name) == b"StackMapTable";
    if code.attributes.iter().any(|table| is_stack_map(table.name) && stack_map::has_unconstructed_local(&table.body)) {
        return None;
    }
    let flow = Flow::new(&instructions, &code)?;
    let parameters = reference_parameters(method, pool, flow.slots)?;
    let (live, references) = (flow.live_before(), flow.references_before(parameters.clone()));
    let mut insertions = BTreeMap::new();
    for (index, mut dying) in flow.in_use_just_before(&live, parameters).into_iter().enumerate() {
        let Some(references) = references[index].as_ref().filter(|_| !instructions[index].leaves_method()) else {
            continue;
        };
        dying.difference_with(&live[index]);
        dying.intersect_with(references);
        // An object is reachable until its constructor ends (JLS 12.6).
        let slots = dying.ones().filter(|&slot| slot != 0 || pool.text(method.name) != b"<init>");
        insertions.insert(instructions[index].offset, slots.flat_map(store_null).collect::<Vec<_>>());
    }
    if !insertions.values().any(|inserted| !inserted.is_empty()) {
        return None;
    }
    code.max_stack = code.max_stack.checked_add(1)?;
    code.with_insertions(&insertions, pool)
}

fn reference_parameters(method: &Member, pool: &Pool, slots: usize) -> Option<Slots> {
    let mut is_reference = Vec::from_iter((method.flags & Member::STATIC == 0).then_some(true));
    let mut letters = pool.text(method.descriptor).strip_prefix(b"(")?.iter().copied();
    loop {
        let first = letters.next()?;
        let element = if first == b'[' { letters.find(|&letter| letter != b'[')? } else { first };
        if element == b'L' {
            letters.find(|&letter| letter == b';')?;
        }
        match first {
            b')' => break,
            b'J' | b'D' => is_reference.extend([false; 2]),
            _ => is_reference.push(matches!(first, b'L' | b'[')),
        }
    }
    let mut references = Slots::with_capacity(slots);
    references.extend((0..is_reference.len()).filter(|&slot| is_reference[slot]));
    (is_reference.len() <= slots).then_some(references)
}

/// For each instruction, by index: what it does to locals, what may run next, and the handlers that cover it.
struct Flow {
    slots: usize,
    uses: Vec<Option<LocalUse>>,
    successors: Vec<Vec<usize>>,
    handlers: Vec<Vec<usize>>,
}

impl Flow {
    fn new(instructions: &[Instruction], code: &Code) -> Option<Self> {
        let index_of =
            |offset: usize| instructions.binary_search_by_key(&offset, |instruction| instruction.offset).ok();
        let slots = usize::from(code.max_locals);
        let mut flow = Self { slots, uses: Vec::new(), successors: Vec::new(), handlers: Vec::new() };
        for (index, instruction) in instructions.iter().enumerate() {
            let end = match instruction.local_use() {
                Some(LocalUse::LoadsReference(slot) | LocalUse::StoresReference(slot)) => slot + 1,
                Some(LocalUse::StoresPrimitive(slot, count)) => slot + count,
                None => 0,
            };
            (end <= slots).then(|| flow.uses.push(instruction.local_use()))?;
            let jumps = instruction.jump_fields().into_iter().map(|field| index_of(instruction.target(field)?));
            let next = instruction.falls_through().then(|| instructions.get(index + 1).map(|_| index + 1));
            flow.successors.push(jumps.chain(next).collect::<Option<_>>()?);
            let covering =
                code.handlers.iter().filter(|it| (it.start.into()..it.end.into()).contains(&instruction.offset));
            flow.handlers.push(covering.map(|handler| index_of(handler.target.into())).collect::<Option<_>>()?);
        }
        Some(flow)
    }

    fn empty_sets(&self) -> Vec<Slots> {
        vec![Slots::with_capacity(self.slots); self.uses.len()]
    }

    /// The slots whose reference may yet be loaded.
    fn live_before(&self) -> Vec<Slots> {
        let (mut live, mut changed) = (self.empty_sets(), true);
        while std::mem::take(&mut changed) {
            for index in (0..live.len()).rev() {
                let mut now = Slots::with_capacity(self.slots);
                self.successors[index].iter().for_each(|&next| now.union_with(&live[next]));
                match self.uses[index] {
                    Some(LocalUse::LoadsReference(slot)) => now.insert(slot),
                    Some(LocalUse::StoresReference(slot)) => now.remove(slot),
                    Some(LocalUse::StoresPrimitive(slot, count)) => now.remove_range(slot..slot + count),
                    None => {}
                }
                self.handlers[index].iter().for_each(|&handler| now.union_with(&live[handler]));
                changed |= now != live[index];
                live[index] = now;
            }
        }
        live
    }

    /// The slots that hold a reference on every path. None where no path leads.
    fn references_before(&self, parameters: Slots) -> Vec<Option<Slots>> {
        let mut known = vec![None::<Slots>; self.uses.len()];
        let mut pending = vec![(0, parameters)];
        while let Some((index, mut before)) = pending.pop() {
            if let Some(known) = &known[index] {
                if known.is_subset(&before) {
                    continue;
                }
                before.intersect_with(known);
            }
            let mut after = before.clone();
            match self.uses[index] {
                Some(LocalUse::StoresReference(slot)) => after.insert(slot),
                Some(LocalUse::StoresPrimitive(slot, count)) => after.remove_range(slot..slot + count),
                _ => {}
            }
            pending.extend(self.handlers[index].iter().map(|&handler| (handler, &before & &after)));
            pending.extend(self.successors[index].iter().map(|&next| (next, after.clone())));
            known[index] = Some(before);
        }
        known
    }

    /// The slots that were live, or were set, at some instruction that leads to each.
    fn in_use_just_before(&self, live: &[Slots], parameters: Slots) -> Vec<Slots> {
        let mut in_use = self.empty_sets();
        in_use[0] = parameters;
        for (index, live) in live.iter().enumerate() {
            for &next in self.successors[index].iter().chain(&self.handlers[index]) {
                in_use[next].union_with(live);
                if let Some(LocalUse::StoresReference(slot)) = self.uses[index] {
                    in_use[next].insert(slot);
                }
            }
        }
        in_use
    }
}
