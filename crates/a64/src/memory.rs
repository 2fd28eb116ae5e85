//! Loads and stores.

use crate::{A, Access, Address, D, Extension, Index, Instruction, M, N, Operation, Ordering, Registers, Word, set_of};

const IS_VECTOR: u32 = 26;
const LOADS: u32 = 22;

/// None for one that is not known, such as those for tags and for whole blocks.
pub fn decode(word: Word) -> Option<Instruction> {
    match word.field(28, 2) {
        0 if word.has(IS_VECTOR) => structures(word),
        0 => ordered(word),
        1 if !word.has(24) => Some(Instruction {
            changes: general(word, [D]),
            operation: Operation::Literal { distance: word.signed(5, 19) * 4 },
            ..Instruction::default()
        }),
        1 => word.is(0x3F20_0C00, 0x1900_0000).then(|| single(word, at(word, word.signed(12, 9)), Ordering::Atomic))?,
        2 => pair(word),
        _ => by_address(word),
    }
}

fn at(word: Word, offset: i64) -> Address {
    Address::at(word.register_or_sp(N), offset)
}

/// The general registers in these fields, if it transfers such.
fn general<const COUNT: usize>(word: Word, fields: [u32; COUNT]) -> Registers {
    if word.has(IS_VECTOR) { 0 } else { set_of(fields.map(|field| word.register(field))) }
}

fn transfer(address: Address, size: usize, is_load: bool, data: Registers, ordering: Ordering) -> Instruction {
    let reads = set_of([Some(address.base), address.index.map(|index| index.register)]);
    let (reads, changes) = if is_load { (reads, data) } else { (reads | data, 0) };
    let access = Some(Access { address, size, is_read: is_load, is_write: !is_load, ordering, is_pair: false });
    Instruction { reads, overwrites: changes, changes, access, ..Instruction::default() }
}

/// One that reads and writes in one step.
fn update(word: Word, size: usize, data: Registers) -> Instruction {
    let store = transfer(at(word, 0), size, false, data, Ordering::Atomic);
    Instruction { changes: data, access: store.access.map(|access| Access { is_read: true, ..access }), ..store }
}

/// The same instruction, which also adds to its base.
fn moving(instruction: Instruction, sum: Address) -> Instruction {
    let reads = instruction.reads | set_of([sum.index.map(|index| index.register)]);
    let operation = Operation::Add { to: sum.base, sum };
    Instruction { reads, changes: instruction.changes | 1 << sum.base, operation, ..instruction }
}

/// The size of one register's transfer, as a power of two.
fn scale(word: Word) -> u32 {
    word.field(30, 2) | if word.has(IS_VECTOR) { word.field(23, 1) << 2 } else { 0 }
}

fn single(word: Word, address: Address, ordering: Ordering) -> Option<Instruction> {
    let is_load = word.has(LOADS) || !word.has(IS_VECTOR) && word.has(23);
    let mut instruction = transfer(address, 1 << scale(word), is_load, general(word, [D]), ordering);
    match (scale(word), word.register(D)) {
        (5.., _) => return None,
        _ if word.has(IS_VECTOR) => {}
        // It only prefetches.
        (3, _) if word.has(23) => return Some(Instruction::computing(None, instruction.reads)),
        (3, Some(data)) => instruction.operation = if is_load { Operation::Load(data) } else { Operation::Store(data) },
        _ => {}
    }
    Some(instruction)
}

fn by_address(word: Word) -> Option<Instruction> {
    let plain = |address| single(word, address, Ordering::Plain);
    let offset = word.signed(12, 9);
    match (word.has(21), word.field(10, 2)) {
        _ if word.has(24) => plain(at(word, i64::from(word.field(10, 12)) << scale(word))),
        (false, 0 | 2) => plain(at(word, offset)),
        (false, 1) => Some(moving(plain(at(word, 0))?, at(word, offset))),
        (false, _) => Some(moving(plain(at(word, offset))?, at(word, offset))),
        (true, 2) => {
            let (extension, shift) = (Extension(word.field(13, 3) as u8), (word.field(12, 1) * scale(word)) as u8);
            plain(Address {
                index: word.register(M).map(|register| Index { register, extension, shift }),
                ..at(word, 0)
            })
        }
        (true, 0) if !word.has(IS_VECTOR) => match word.field(12, 4) {
            0..=8 => Some(update(word, 1 << scale(word), general(word, [D, M]))),
            12 => Some(transfer(at(word, 0), 1 << scale(word), true, general(word, [D]), Ordering::Atomic)),
            _ => None,
        },
        _ => None,
    }
}

fn pair(word: Word) -> Option<Instruction> {
    let scale = match (word.field(30, 2), word.has(IS_VECTOR)) {
        (3, _) => return None,
        (1, false) if !word.has(LOADS) => return None,
        (width, true) => 2 + width,
        (width, false) => 2 + width / 2,
    };
    let offset = word.signed(15, 7) << scale;
    let at_offset = |offset| {
        let both = transfer(at(word, offset), 2 << scale, word.has(LOADS), general(word, [D, A]), Ordering::Plain);
        Instruction { access: both.access.map(|access| Access { is_pair: scale < 4, ..access }), ..both }
    };
    Some(match word.field(23, 2) {
        1 => moving(at_offset(0), at(word, offset)),
        3 => moving(at_offset(offset), at(word, offset)),
        _ => at_offset(offset),
    })
}

/// Exclusive, acquiring and releasing ones, and compare-and-swap.
fn ordered(word: Word) -> Option<Instruction> {
    let (size, is_load) = (1 << word.field(30, 2), word.has(LOADS));
    let exclusive = |size, data| {
        let ordering = if is_load { Ordering::LoadExclusive } else { Ordering::StoreExclusive };
        let instruction = transfer(at(word, 0), size, is_load, data, ordering);
        Instruction { changes: instruction.changes | general(word, [M]), ..instruction }
    };
    Some(match (word.has(23), word.has(21)) {
        _ if word.has(24) => return None,
        (false, false) => exclusive(size, general(word, [D])),
        (false, true) if word.has(31) => exclusive(2 * size, general(word, [D, A])),
        // Each of its two fields names two registers.
        (false, true) => update(word, 8 * size, general(word, [D, M]).wrapping_mul(3)),
        (true, false) => transfer(at(word, 0), size, is_load, general(word, [D]), Ordering::Atomic),
        (true, true) => update(word, size, general(word, [D, M])),
    })
}

/// Vectors that are loaded or stored whole or by one element, perhaps interleaved.
fn structures(word: Word) -> Option<Instruction> {
    let size = if word.has(31) {
        return None;
    } else if word.has(24) {
        let element = match word.field(14, 2) {
            2 => 2 + word.field(10, 1),
            3 => word.field(10, 2),
            small => small,
        };
        (word.field(13, 1) * 2 + word.field(21, 1) + 1) << element
    } else {
        let vectors = match word.field(12, 4) {
            0 | 2 => 4,
            4 | 6 => 3,
            8 | 10 => 2,
            7 => 1,
            _ => return None,
        };
        vectors * (8 << word.field(30, 1))
    };
    let instruction = transfer(at(word, 0), size as usize, word.has(LOADS), 0, Ordering::Plain);
    let index = word.register(M).map(|register| Index { register, extension: Extension::NONE, shift: 0 });
    let step = Address { index, ..at(word, if index.is_some() { 0 } else { size.into() }) };
    Some(if word.has(23) { moving(instruction, step) } else { instruction })
}
