//! Opens Netty's pool, by the properties that it reads as it starts. A copy under another package reads them under that.

use alloc::{format, string::String};

use seamsan_host::run;

use super::classes::Class;
use super::jni::{Env, Object};
use super::jvmti::Jvmti;

/// The class through which Netty reads every property, and the one of which its pool is made.
const READER: &[u8] = b"netty/util/internal/SystemPropertyUtil";
const CHUNK: &[u8] = b"netty/buffer/PoolChunk";

const PROPERTIES: [(&str, &str); 3] = [
    ("allocator.type", "unpooled"),
    // A program that names the pooled allocator gets chunks of one page, and any larger buffer a block of its own.
    ("allocator.maxOrder", "0"),
    // Then a buffer has no Cleaner, which would hide that it was never released.
    ("tryReflectionSetAccessible", "true"),
];

pub fn notice_class(env: Env, object: Object, class: &Class) {
    if class.name.ends_with(CHUNK) {
        run::unwatched("the program asked for Netty's pooled allocator, whose buffers of up to 8 KiB went unwatched");
    }
    let Some(package) = class.name.strip_suffix(READER).map(String::from_utf8_lossy) else { return };
    let prefix = package.replace('/', ".") + "netty.";
    let opened = env.with_locals(32, || {
        let [base, netty] = [env.class(c"java/lang/Object")?, object].map(|class| env.module_of(class));
        Jvmti::get().open_package(base, c"java.nio", netty)?;
        for (name, value) in PROPERTIES.map(|(name, value)| (format!("{prefix}{name}"), value)) {
            if !env.has_property(&name) {
                env.set_property(&name, value)?;
            }
        }
        Some(())
    });
    if opened.is_none() {
        run::unwatched("Netty's pool went unwatched, because its properties could not be set");
    }
}
