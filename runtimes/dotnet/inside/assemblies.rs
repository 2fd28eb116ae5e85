//! The assemblies that the runtime has loaded. The supervisor reads their files.

use alloc::{boxed::Box, collections::BTreeMap, string::String, vec::Vec};

use seamsan_host::os::Lock;
use seamsan_host::run::{self, Origin};
use seamsan_host::{decode_slice, encode, stacks};
use serde::de::DeserializeOwned;

use super::info::Info;
use super::request::{Question, RUNTIME_NAME, Request, Survey};

pub struct Assembly {
    /// Only a name, for one that was loaded from memory.
    pub path: String,
    pub has_lines: bool,
    /// Its sources decide that. A build copies the packages' assemblies next to the program's.
    pub is_own: bool,
    native_callers: Vec<u32>,
}

/// By the runtime's number for its module.
static ASSEMBLIES: Lock<BTreeMap<usize, &'static Assembly>> = Lock::new(BTreeMap::new());

pub fn add(info: Info, module: usize) {
    let path = info.path(module).unwrap_or_default();
    let Survey { sources, native_callers } = ask(&path, Question::Survey).unwrap_or_default();
    let is_own = |file: &String| file.starts_with('/') && run::origin_of_source(file.as_bytes()) == Origin::Own;
    let is_named = run::matching_names(path.as_bytes(), run::settings()).map(run::note_named).count() > 0;
    let is_own = is_named || sources.iter().any(is_own);
    if is_own {
        stacks::seek_own_native_frames();
    }
    let assembly = Box::leak(Box::new(Assembly { path, has_lines: !sources.is_empty(), is_own, native_callers }));
    ASSEMBLIES.lock().map(|mut assemblies| assemblies.insert(module, assembly));
}

/// A function's assembly, and its token there.
pub fn of(info: Info, function: usize) -> Option<(&'static Assembly, u32)> {
    let (module, token) = info.function(function)?;
    Some((*ASSEMBLIES.lock()?.get(&module)?, token))
}

pub fn ask<T: DeserializeOwned>(path: &str, question: Question) -> Option<T> {
    if !path.starts_with('/') {
        return None;
    }
    decode_slice(&run::ask(RUNTIME_NAME, encode(&Request { assembly: path.into(), question }))?)
}

impl Assembly {
    pub fn needs_frame(&self, method: u32) -> bool {
        self.is_own && self.native_callers.binary_search(&method).is_ok()
    }
}
