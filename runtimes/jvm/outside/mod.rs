//! The JVM's half in the supervisor: finds sources, rewrites classes, and words findings in Java's terms.

mod bytecode;
mod explain;
#[path = "../request.rs"]
mod request;
mod sources;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_report::Frame;

use crate::cli::Checks;
use crate::findings::Draft;
use request::Request;

pub struct Jvm;

/// Frames that only carry a call between the program's Java code and native code.
const BRIDGES: [&str; 9] = [
    "jdk.internal.misc.",
    "sun.misc.Unsafe.",
    "jdk.internal.foreign.",
    "java.lang.foreign.",
    "java.lang.invoke.",
    "jdk.internal.reflect.",
    "jdk.proxy",
    "com.sun.proxy.",
    "com.sun.jna.",
];

const SET_UP: [&str; 3] = ["jdk.internal.loader.", "java.lang.ClassLoader.", "com.sun.jna.NativeLibrary."];

/// One count for each `GradleProcess`.
static GRADLE_PROCESSES: [AtomicU32; 2] = [const { AtomicU32::new(0) }; _];

fn java_method(frame: &Frame) -> Option<&str> {
    let is_java = matches!(frame.language.as_str(), "java" | "kotlin" | "scala" | "groovy" | "clojure");
    frame.function.as_deref().filter(|_| is_java)
}

fn is_in(frame: &Frame, prefixes: &[&str]) -> bool {
    java_method(frame).is_some_and(|method| prefixes.iter().any(|prefix| method.starts_with(prefix)))
}

fn is_native_method(frame: &Frame) -> bool {
    java_method(frame).is_some() && frame.file.as_deref() == Some(request::NATIVE_METHOD)
}

impl crate::runtime::Runtime for Jvm {
    fn name(&self) -> &'static str {
        request::RUNTIME_NAME
    }

    fn answer(&self, request: &[u8]) -> Option<Vec<u8>> {
        match seamsan_wire::decode_slice::<Request<Vec<u8>>>(request)? {
            Request::Source { folder, package, file } => sources::find(&folder, &package, &file),
            Request::Rewrite { edit, class } => bytecode::rewrite(edit, &class),
            Request::CountGradle { process, add_this } => {
                let added = u32::from(add_this);
                Some((GRADLE_PROCESSES[process as usize].fetch_add(added, Relaxed) + added).to_ne_bytes().into())
            }
        }
    }

    /// `Unsafe`'s public face stays in sight, since it names the operation.
    fn is_internal(&self, frame: &Frame) -> bool {
        is_in(frame, &BRIDGES) && !is_in(frame, &["sun.misc.Unsafe."])
    }

    fn is_wrapper(&self, frame: &Frame) -> bool {
        is_in(frame, &BRIDGES) || is_native_method(frame)
    }

    fn is_setup(&self, frame: &Frame) -> bool {
        is_in(frame, &SET_UP) || java_method(frame).is_some_and(|method| method.ends_with(".<clinit>"))
    }

    fn explain(&self, draft: &mut Draft, checks: &Checks) {
        explain::in_java_terms(draft, checks.gc_stress);
    }
}
