//! The copies of strings and arrays that JNI lends to native code. The JVM would allocate them among its own blocks,
//! where they have no name, are seldom guarded and are never leaks.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::{Caller, call_address};
use seamsan_host::heap::{self, Call, DEFAULT_ALIGN, Family, Role};
use seamsan_host::modules::Whose;
use seamsan_host::{stacks, thread, with_caller};

use super::jni::{Env, Object, call_slot};
use super::jvmti::Jvmti;

// Slots in JNI's table. Each of the last four starts a run of eight, one for each primitive type.
const STRING_LENGTH: usize = 164;
const GET_CHARS: usize = 165;
const RELEASE_CHARS: usize = 166;
const GET_UTF: usize = 169;
const RELEASE_UTF: usize = 170;
const GET_ELEMENTS: usize = 183;
const RELEASE_ELEMENTS: usize = 191;
const GET_REGION: usize = 199;
const SET_REGION: usize = 207;

const ELEMENT_SIZES: [usize; 8] = [1, 1, 2, 2, 4, 8, 4, 8];
const JNI_COMMIT: i32 = 1;
const JNI_ABORT: i32 = 2;

static UTF: Family =
    Family::new("GetStringUTFChars", "ReleaseStringUTFChars", "a string from GetStringUTFChars", Role::Buffer);
static CHARS: Family =
    Family::new("GetStringChars", "ReleaseStringChars", "a string from GetStringChars", Role::Buffer);
static ELEMENTS: Family =
    Family::new("Get<Type>ArrayElements", "Release<Type>ArrayElements", "JNI's copy of a Java array", Role::Buffer);

static ORIGINALS: [AtomicUsize; GET_REGION] = [const { AtomicUsize::new(0) }; _];

macro_rules! for_each_type {
    ($count:tt => $target:ident) => {
        for_each_type!($count => $target: 0 1 2 3 4 5 6 7)
    };
    ($count:tt => $target:ident: $($type:literal)*) => {
        [$({
            with_caller!(fn shim($count) => $target::<$type>);
            shim as unsafe extern "C" fn()
        }),*]
    };
}

pub fn replace_jni_functions(env: Env) -> Option<()> {
    with_caller!(fn get_chars(3) => on_get_chars);
    with_caller!(fn release_chars(3) => on_release_chars);
    with_caller!(fn get_utf(3) => on_get_utf);
    with_caller!(fn release_utf(3) => on_release_utf);
    let for_strings: [(_, unsafe extern "C" fn()); 4] =
        [(GET_CHARS, get_chars), (RELEASE_CHARS, release_chars), (GET_UTF, get_utf), (RELEASE_UTF, release_utf)];
    let getters = (GET_ELEMENTS..).zip(for_each_type!(3 => on_get_elements));
    let releasers = (RELEASE_ELEMENTS..).zip(for_each_type!(4 => on_release_elements));
    [&UTF, &CHARS, &ELEMENTS].into_iter().for_each(Family::register);
    let table = Jvmti::get().jni_table()?;
    // SAFETY: the table is this agent's copy and has these slots. Each function takes its slot's arguments.
    unsafe {
        for (slot, function) in for_strings.into_iter().chain(getters).chain(releasers) {
            ORIGINALS[slot].store(table.add(slot).replace(function as usize), Relaxed);
        }
        super::global_references::replace_functions(table);
        super::rules::critical::replace_functions(table);
        super::rules::hook_functions(env, table);
        Jvmti::get().set_jni_table(table)
    }
}

/// Passes on a call with the arguments that the program gave for that slot.
fn original(slot: usize, env: Env, object: Object, third: usize, mode: i32) -> usize {
    // SAFETY: as above. Functions without a mode ignore it.
    unsafe { call_address(ORIGINALS[slot].load(Relaxed), [env.address(), object.handle(), third, mode as usize]) }
}

fn is_from_jdk(caller: Caller) -> bool {
    stacks::whose_code_at(caller.cursor().pc) == Whose::Internal
}

/// Anything else is the JVM's, or no block at all, which shows when the JVM frees it.
fn is_lent_here(address: usize) -> bool {
    let is_ours = |family| [&UTF, &CHARS, &ELEMENTS].iter().any(|ours| ours.number() == family);
    heap::find(address).is_some_and(|block| is_ours(block.family))
}

/// Moves the JVM's copy of a string, whose size `measure` gives, into a block of this family.
fn lend_string(
    family: &'static Family,
    get: usize,
    loan: (Env, Object, usize, Caller),
    measure: impl FnOnce(usize) -> usize,
) -> usize {
    let (env, string, is_copy, caller) = loan;
    if is_from_jdk(caller) {
        return original(get, env, string, is_copy, 0);
    }
    let theirs = thread::in_checker(|| original(get, env, string, is_copy, 0));
    if theirs == 0 {
        return 0;
    }
    let size = measure(theirs);
    let ours = Call::new(family, caller).allocate(size, DEFAULT_ALIGN);
    if ours == 0 {
        return theirs;
    }
    // SAFETY: both blocks have this size.
    unsafe { core::ptr::copy_nonoverlapping(theirs as *const u8, ours as *mut u8, size) };
    thread::in_checker(|| original(get + 1, env, string, theirs, 0));
    ours
}

extern "C" fn on_get_utf(env: Env, string: Object, is_copy: usize, caller: Caller) -> usize {
    // SAFETY: the JVM's copy is terminated.
    lend_string(&UTF, GET_UTF, (env, string, is_copy, caller), |text| unsafe { libc::strlen(text as _) } + 1)
}

/// HotSpot terminates these too, though JNI does not promise it.
extern "C" fn on_get_chars(env: Env, string: Object, is_copy: usize, caller: Caller) -> usize {
    // SAFETY: the function takes a string.
    let length = || unsafe { call_slot(env.address(), STRING_LENGTH, [string.handle()]) } as u32 as usize;
    lend_string(&CHARS, GET_CHARS, (env, string, is_copy, caller), |_| 2 * (length() + 1))
}

fn release_string(family: &'static Family, slot: usize, env: Env, string: Object, text: usize, caller: Caller) {
    match is_lent_here(text) {
        true => Call::new(family, caller).free(text),
        false => _ = original(slot, env, string, text, 0),
    }
}

extern "C" fn on_release_utf(env: Env, string: Object, text: usize, caller: Caller) {
    release_string(&UTF, RELEASE_UTF, env, string, text, caller);
}

extern "C" fn on_release_chars(env: Env, string: Object, text: usize, caller: Caller) {
    release_string(&CHARS, RELEASE_CHARS, env, string, text, caller);
}

extern "C" fn on_get_elements<const TYPE: usize>(
    env: Env,
    array: Object,
    is_copy: Option<&mut u8>,
    caller: Caller,
) -> usize {
    // An empty array has no copy, and so needs no release.
    let length = if is_from_jdk(caller) { 0 } else { env.array_length(array) };
    let copy = if length == 0 {
        0
    } else {
        Call::new(&ELEMENTS, caller).allocate(length * ELEMENT_SIZES[TYPE], DEFAULT_ALIGN)
    };
    if copy == 0 {
        return original(
            GET_ELEMENTS + TYPE,
            env,
            array,
            is_copy.map_or(0, |flag| core::ptr::from_mut(flag) as usize),
            0,
        );
    }
    copy_region(GET_REGION + TYPE, env, array, length, copy);
    if let Some(flag) = is_copy {
        *flag = 1;
    }
    copy
}

extern "C" fn on_release_elements<const TYPE: usize>(env: Env, array: Object, copy: usize, mode: i32, caller: Caller) {
    if !is_lent_here(copy) {
        original(RELEASE_ELEMENTS + TYPE, env, array, copy, mode);
        return;
    }
    let block = heap::find(copy).filter(|block| block.is_live() && block.start == copy);
    if block.is_some() && mode != JNI_ABORT {
        // A release is allowed while an exception is pending, but these calls are not.
        env.without_exception(|| copy_region(SET_REGION + TYPE, env, array, env.array_length(array), copy));
    }
    if block.is_none() || mode != JNI_COMMIT {
        Call::new(&ELEMENTS, caller).free(copy);
    }
}

fn copy_region(slot: usize, env: Env, array: Object, length: usize, copy: usize) {
    // SAFETY: the copy was made for the whole of an array of this type. A program that names another array here
    // overruns it as it would the JVM's copy, which is then reported.
    unsafe { call_slot(env.address(), slot, [array.handle(), 0, length, copy]) };
    // Or `-Xcheck:jni` blames the program for not asking.
    env.has_exception();
}
