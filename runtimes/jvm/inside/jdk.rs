//! Tells the JDK's own libraries from the program's.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::modules::{self, Module, Whose, is_system_library};

pub const JVM_LIBRARY: &[u8] = b"libjvm.so";

/// Without `lib` and `.so`. The JDK's files have no version in their names, as a system's `libzip.so.4` has.
const LIBRARIES: &str = "jvm jli java jimage zip nio net verify instrument management management_ext management_agent \
    extnet attach jdwp dt_socket jsig jsvml simdsort syslookup prefs rmi sctp jaas j2gss j2pcsc j2pkcs11 le saproc awt \
    awt_headless awt_xawt jawt fontmanager javajpeg lcms mlib_image jsound splashscreen jvmcicompiler";

static HAS_JVM: AtomicBool = AtomicBool::new(false);
/// `--own` covers the JDK's folder.
static JDK_IS_OWN: AtomicBool = AtomicBool::new(false);

/// Whether a module that has just been loaded, and is not own code, is part of a JDK.
pub fn notice_module(module: &Module) -> bool {
    HAS_JVM.fetch_or(matches!(module.file_name(), JVM_LIBRARY | b"libjli.so"), Relaxed);
    has_jdk_name(module)
}

pub fn notice_jvm(module: &Module) {
    HAS_JVM.store(true, Relaxed);
    JDK_IS_OWN.store(module.whose == Whose::Own, Relaxed);
}

/// A project may well call a library of its own `libnet.so`.
pub fn owns(module: &Module) -> bool {
    (module.whose != Whose::Own || JDK_IS_OWN.load(Relaxed)) && has_jdk_name(module)
}

fn has_jdk_name(module: &Module) -> bool {
    let stem = module.file_name().strip_prefix(b"lib").and_then(|name| name.strip_suffix(b".so"));
    HAS_JVM.load(Relaxed) && stem.is_some_and(|stem| LIBRARIES.split(' ').any(|name| name.as_bytes() == stem))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Jdk,
    /// The C and C++ libraries and this one, which work for whoever calls them.
    System,
    /// Anything else, also code outside all modules.
    Program,
}

pub fn code_at(address: usize) -> Code {
    match modules::known_at(address) {
        Some(module) if owns(module) => Code::Jdk,
        Some(module) if is_system_library(module.file_name()) || modules::is_seamsan(address) => Code::System,
        _ => Code::Program,
    }
}
