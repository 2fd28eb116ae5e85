//! Chooses the classes to change as they load. The supervisor makes the changes.

use alloc::format;
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::{heap, memory, run, thread};

use super::classes::{self, Class};
use super::jni::{Env, Object};
use super::junit;
use super::jvmti::{Event, Jvmti};
use super::request::{Edit, JNA_FUNCTION, JUNIT_NODE, JUNIT_NOTIFIER, JUNIT_RUNNER, LINKER, Request};

const UNSAFE: &CStr = c"jdk/internal/misc/Unsafe";
const ARENA_ALLOCATOR: &[u8] = b"jdk/internal/foreign/SegmentFactories";
const STRING_READER: &[u8] = b"jdk/internal/foreign/StringSupport";
const DOWNCALL_CHECKER: &[u8] = b"jdk/internal/foreign/abi/SharedUtils";

static HAS_JUNIT: AtomicBool = AtomicBool::new(false);

/// While class files are reported, the JVM reads those of its shared archive from disk again, so that is kept short.
pub fn start(env: Env) {
    let jvmti = Jvmti::get();
    jvmti.set_enabled(Event::ClassFileLoad, true);
    if env.class(UNSAFE).and_then(|class| jvmti.retransform(class)).is_none() {
        report_failure(Edit::ExactUnsafeSizes, UNSAFE.to_bytes());
    }
    jvmti.set_enabled(Event::ClassFileLoad, run::settings().gc_stress);
}

/// Some class of the Foreign Function API's is prepared before its allocator is loaded.
pub fn notice_class(class: &Class) {
    if class.name.starts_with(b"java/lang/foreign/") {
        Jvmti::get().set_enabled(Event::ClassFileLoad, true);
    }
}

/// Some other class of JUnit's, or of a build tool's support for it, is loaded before those that are changed. It need
/// not be prepared by then.
pub fn notice_loading(class: Object) {
    let jvmti = Jvmti::get();
    if HAS_JUNIT.load(Relaxed) || jvmti.is_boot_class(class) {
        return;
    }
    let signature = thread::in_checker(|| jvmti.class_signature(class)).unwrap_or_default();
    if signature.starts_with(b"Lcom/sun/jna/") {
        jvmti.set_enabled(Event::ClassFileLoad, true);
    }
    if signature.split(|&byte| byte == b'/').any(|part| part.starts_with(b"junit")) {
        jvmti.set_enabled(Event::ClassFileLoad, true);
        HAS_JUNIT.store(true, Relaxed);
        if junit_edit(&signature[1..signature.len() - 1]).is_some() {
            run::unwatched(junit::NOT_FOLLOWED);
        }
    }
}

fn junit_edit(name: &[u8]) -> Option<Edit> {
    let edits = [
        (JUNIT_NODE, Edit::FollowJunitNodes),
        (JUNIT_NOTIFIER, Edit::FollowJunitNotifier),
        (JUNIT_RUNNER, Edit::FollowJunitRunner),
    ];
    edits.into_iter().find(|(class, _)| class.as_bytes() == name).map(|(_, edit)| edit)
}

fn edit_for(name: &[u8], loader: Object) -> Option<Edit> {
    if let Some(edit) = junit_edit(name) {
        // Tests' classes may allocate before the first test begins.
        heap::expect_to_go_on();
        return Some(edit);
    }
    match name {
        _ if name == UNSAFE.to_bytes() => Some(Edit::ExactUnsafeSizes),
        ARENA_ALLOCATOR => Some(Edit::ExactArenaSizes),
        STRING_READER => Some(Edit::ExactStringReads),
        _ if name == JNA_FUNCTION.as_bytes() => Some(Edit::AnnounceJnaCalls),
        _ if name == LINKER.as_bytes() => Some(Edit::AnnounceLinking),
        _ if !run::settings().gc_stress => None,
        DOWNCALL_CHECKER => Some(Edit::AnnounceDowncalls),
        // The JDK relies on more than the specification promises.
        _ if loader.is_null() || classes::has_jdk_name(name) => None,
        _ => Some(Edit::ClearDeadLocals),
    }
}

fn report_failure(edit: Edit, class: &[u8]) {
    run::unwatched(&match edit {
        Edit::ExactUnsafeSizes | Edit::ExactArenaSizes => "Java's off-heap sizes were rounded up to 8 bytes".into(),
        Edit::ExactStringReads => "MemorySegment.getString may read past a terminator, and be reported for it".into(),
        Edit::AnnounceDowncalls => "--gc-stress did not collect at calls through the Foreign Function API".into(),
        Edit::AnnounceJnaCalls => "what JNA's pointers point to was not compared with C's types".into(),
        Edit::AnnounceLinking => "calls through the Foreign Function API were not compared".into(),
        Edit::FollowJunitNodes | Edit::FollowJunitNotifier | Edit::FollowJunitRunner => junit::NOT_FOLLOWED.into(),
        Edit::ClearDeadLocals => format!("--gc-stress left dead locals alive in {}", class.escape_ascii()),
    });
}

pub extern "C" fn on_class_file(
    _jvmti: usize,
    _env: usize,
    _redefined: Object,
    loader: Object,
    name: *const c_char,
    _domain: Object,
    length: i32,
    bytes: *const u8,
    new_length: &mut i32,
    new_bytes: &mut usize,
) {
    let name = if name.is_null() { b"a class without a name".into() } else { memory::string_at(name as usize) };
    let Some(edit) = edit_for(&name, loader).filter(|_| length > 0) else { return };
    // SAFETY: the JVM passes this many bytes.
    let class = unsafe { core::slice::from_raw_parts(bytes, length as usize) }.to_vec();
    match super::ask(&Request::Rewrite { edit, class }) {
        Some(changed) if changed.is_empty() => {}
        Some(changed) => {
            if let Some(copy) = Jvmti::get().give(&changed) {
                (*new_length, *new_bytes) = (changed.len() as i32, copy);
            }
        }
        None => report_failure(edit, &name),
    }
}
