//! `GetPrimitiveArrayCritical` gives a pointer into the Java heap, where an overrun hits the next object unseen. For a
//! sample of the calls of instrumented code, a block stands in for the array. The program must not be able to tell.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::{Caller, call_address};
use seamsan_host::heap::{self, Call, DEFAULT_ALIGN, Family, Role};
use seamsan_host::modules::{self, Whose};
use seamsan_host::os::Lock;
use seamsan_host::tables::Table;
use seamsan_host::{thread, with_caller};

use super::super::jni::{Env, Object};
use super::super::jvmti::Jvmti;

/// Slots in JNI's table.
const GET: usize = 222;
const RELEASE: usize = 223;

/// A loan copies the array twice. Each call in the program gets one so often at first, and then one in so many times.
const FIRST_CALLS: u32 = 32;
const INTERVAL: u32 = 256;
/// Programs take large arrays this way to touch a small part of them.
const MAX_SIZE: usize = 16 << 20;

static COPY: Family =
    Family::new("GetPrimitiveArrayCritical", "ReleasePrimitiveArrayCritical", "a critical Java array", Role::Buffer);
static ORIGINALS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];
static LOANS: Lock<Vec<Loan>> = Lock::new(Vec::new());
static OPEN_LOANS: AtomicUsize = AtomicUsize::new(0);
/// For each thread, how many arrays it holds itself. It may call nothing else meanwhile.
static HELD: Table<64> = Table::new();

struct Loan {
    env: usize,
    array: Object,
    copy: usize,
    /// What the array held. Other threads may change its other parts meanwhile, so only what differs is written back.
    before: Vec<u8>,
    /// A thread that takes one array twice gets one copy.
    users: usize,
}

/// # Safety
/// The table must be a copy of JNI's.
pub unsafe fn replace_functions(table: *mut usize) {
    with_caller!(fn get(3) => on_get);
    with_caller!(fn release(4) => on_release);
    COPY.register();
    for (original, (slot, function)) in ORIGINALS.iter().zip([(GET, get as *const ()), (RELEASE, release as *const ())])
    {
        // SAFETY: as the caller promised. Each function takes its slot's arguments.
        original.store(unsafe { table.add(slot).replace(function as usize) }, Relaxed);
    }
}

fn take(env: Env, array: Object, is_copy: usize) -> usize {
    // SAFETY: these are the function's arguments.
    unsafe { call_address(ORIGINALS[0].load(Relaxed), [env.address(), array.handle(), is_copy]) }
}

fn give_back(env: Env, array: Object, elements: usize, mode: usize) {
    // SAFETY: as above.
    unsafe { call_address(ORIGINALS[1].load(Relaxed), [env.address(), array.handle(), elements, mode]) };
}

/// Runs `work` on the array's own bytes.
fn with_elements(env: Env, array: Object, work: impl FnOnce(*mut u8)) -> Option<()> {
    let elements = Some(thread::in_checker(|| take(env, array, 0))).filter(|&it| it != 0)?;
    work(elements as *mut u8);
    thread::in_checker(|| give_back(env, array, elements, 0));
    Some(())
}

fn is_checked(caller: Caller) -> bool {
    modules::known_at(caller.cursor().pc)
        .is_some_and(|it| it.whose == Whose::Own || it.whose == Whose::Library && it.is_chosen)
}

fn is_sampled(caller: Caller) -> bool {
    static COUNTS: Table<64> = Table::new();
    let Some(number) = COUNTS.value(caller.cursor().pc as u64).map(|count| count.fetch_add(1, Relaxed)) else {
        return false;
    };
    number < FIRST_CALLS || number.is_multiple_of(INTERVAL) || heap::is_thorough()
}

fn size_of_array(env: Env, array: Object) -> Option<usize> {
    let signature = thread::in_checker(|| env.with_locals(2, || Jvmti::get().class_signature(env.class_of(array))))?;
    let element = match &*signature {
        b"[Z" | b"[B" => 1,
        b"[C" | b"[S" => 2,
        b"[I" | b"[F" => 4,
        b"[J" | b"[D" => 8,
        _ => return None,
    };
    Some(element * env.array_length(array)).filter(|size| (1..=MAX_SIZE).contains(size))
}

/// The block that stands in for an array on this thread.
fn loan_of(env: Env, array: Object) -> Option<usize> {
    if OPEN_LOANS.load(Relaxed) == 0 {
        return None;
    }
    let lent: Vec<_> =
        LOANS.lock()?.iter().filter(|it| it.env == env.address()).map(|it| (it.array, it.copy)).collect();
    let by_handle = lent.iter().find(|(other, _)| other.handle() == array.handle());
    by_handle.or_else(|| lent.iter().find(|&&(other, _)| env.is_same(other, array))).map(|&(_, copy)| copy)
}

fn lend(env: Env, array: Object, caller: Caller) -> Option<usize> {
    if let Some(copy) = loan_of(env, array) {
        LOANS.lock()?.iter_mut().find(|loan| loan.copy == copy)?.users += 1;
        return Some(copy);
    }
    let holds_none = HELD.value(env.address() as u64)?.load(Relaxed) == 0;
    if !holds_none || array.is_null() || !is_sampled(caller) || env.has_exception() {
        return None;
    }
    let mut before = alloc::vec![0; size_of_array(env, array)?];
    // SAFETY: the array has this many bytes.
    with_elements(env, array, |elements| unsafe { elements.copy_to(before.as_mut_ptr(), before.len()) })?;
    let copy = Some(Call::new(&COPY, caller).allocate(before.len(), DEFAULT_ALIGN)).filter(|&copy| copy != 0)?;
    // SAFETY: the block is new, and has this size.
    unsafe { before.as_ptr().copy_to(copy as *mut u8, before.len()) };
    LOANS.lock()?.push(Loan { env: env.address(), array, copy, before, users: 1 });
    OPEN_LOANS.fetch_add(1, Relaxed);
    Some(copy)
}

extern "C" fn on_get(env: Env, array: Object, is_copy: Option<&mut u8>, caller: Caller) -> usize {
    let is_checked = is_checked(caller);
    if let Some(copy) = is_checked.then(|| lend(env, array, caller)).flatten() {
        // As in HotSpot's own array, every write will count.
        if let Some(flag) = is_copy {
            *flag = 0;
        }
        return copy;
    }
    if let Some(held) = is_checked.then(|| HELD.value(env.address() as u64)).flatten() {
        held.fetch_add(1, Relaxed);
    }
    take(env, array, is_copy.map_or(0, |flag| core::ptr::from_mut(flag) as usize))
}

extern "C" fn on_release(env: Env, array: Object, elements: usize, mode: usize, caller: Caller) {
    // HotSpot goes by the array and ignores the pointer, so programs pass one that they have moved on.
    let Some(start) = loan_of(env, array) else {
        if let Some(held) = HELD.value(env.address() as u64) {
            held.store(held.load(Relaxed).saturating_sub(1), Relaxed);
        }
        return give_back(env, array, elements, mode);
    };
    let Some(mut loans) = LOANS.lock() else { return };
    let Some(index) = loans.iter().position(|loan| loan.copy == start) else { return };
    loans[index].users -= 1;
    if loans[index].users == 0 {
        let Loan { before, .. } = loans.swap_remove(index);
        drop(loans);
        OPEN_LOANS.fetch_sub(1, Relaxed);
        // SAFETY: the block is live and has this size, and so has the array.
        let write_changes = |elements: *mut u8| unsafe {
            let after = core::slice::from_raw_parts(start as *const u8, before.len());
            for (offset, &byte) in after.iter().enumerate().filter(|&(offset, &byte)| byte != before[offset]) {
                elements.add(offset).write(byte);
            }
        };
        env.without_exception(|| _ = with_elements(env, array, write_changes));
        Call::new(&COPY, caller).free(start);
    }
}
