//! The two variables that carry a run into child processes. Where a program has removed them from a child's
//! environment they are put back, and the child removes them again before it looks.

use alloc::vec::Vec;

use seamsan_platform::environment::{self, value, value_in};
use seamsan_platform::memory::pointers_at;
use seamsan_wire::{HIDDEN_MARK, RUN_VARIABLE};

const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

/// The run's folder. It is read from the stack, since the C library may not have set `environ` yet.
pub(super) fn take_run_folder() -> Option<Vec<u8>> {
    let environment = environment::initial();
    let value = value(environment, RUN_VARIABLE)?;
    let Some(folder) = value.strip_prefix(&[HIDDEN_MARK]) else { return Some(value) };
    let preload = self::value(environment, PRELOAD_VARIABLE).unwrap_or_default();
    let theirs = preload.splitn(2, |&byte| byte == b':').nth(1);
    let restored = Environment::new(environment, theirs, None);
    // SAFETY: the new array is no longer than the kernel's, which is writable, and its new string is never freed.
    unsafe { core::ptr::copy(restored.entries.as_ptr(), environment as *mut usize, restored.entries.len()) };
    core::mem::forget(restored);
    Some(folder.to_vec())
}

pub fn names_other_run(environment: usize) -> bool {
    value(environment, RUN_VARIABLE).is_some_and(|run| !run.ends_with(super::folder()))
}

/// An environment with the two variables changed.
pub struct Environment {
    entries: Vec<usize>,
    _strings: Vec<Vec<u8>>,
}

impl Environment {
    pub(super) fn new(original: usize, preload: Option<&[u8]>, run: Option<&[u8]>) -> Self {
        let variables = [(PRELOAD_VARIABLE, preload), (RUN_VARIABLE, run)];
        let entry = |(name, value): (&str, Option<&[u8]>)| Some([name.as_bytes(), b"=", value?, b"\0"].concat());
        let strings: Vec<_> = variables.into_iter().filter_map(entry).collect();
        let kept =
            pointers_at(original).filter(|&entry| variables.iter().all(|(name, _)| value_in(entry, name).is_none()));
        let entries = kept.chain(strings.iter().map(|string| string.as_ptr() as usize)).chain([0]).collect();
        Self { entries, _strings: strings }
    }

    /// The environment for a child that is to be watched or not. None if `original` is right as it is.
    pub fn for_child(original: usize, watched: bool) -> Option<Self> {
        let library = &super::settings().library[..];
        let (preload, run) = (value(original, PRELOAD_VARIABLE), value(original, RUN_VARIABLE));
        // Without a run there is nothing to pass on, and a child of another run is that run's business.
        if library.is_empty() || names_other_run(original) {
            return None;
        }
        let libraries = || preload.as_deref().unwrap_or_default().split(|byte| b": ".contains(byte));
        let is_preloaded = watched && libraries().any(|entry| entry == library);
        if is_preloaded && run.is_some() {
            return None;
        }
        // The child may pass the variables on to other machines, as `srun` does, so they must not be hidden from it.
        if is_preloaded && super::settings().is_attached {
            return Some(Self::new(original, preload.as_deref(), Some(super::folder())));
        }
        let mut others: Vec<_> = libraries().filter(|&entry| !entry.is_empty() && entry != library).collect();
        if !watched {
            return Some(Self::new(original, (!others.is_empty()).then(|| others.join(&b':')).as_deref(), None));
        }
        others.insert(0, library);
        Some(Self::new(original, Some(&others.join(&b':')), Some(&[&[HIDDEN_MARK], super::folder()].concat())))
    }

    pub fn address(&self) -> usize {
        self.entries.as_ptr() as usize
    }

    /// The address of one that other threads may read at any later time.
    pub fn leak(self) -> usize {
        core::mem::ManuallyDrop::new(self).address()
    }
}
