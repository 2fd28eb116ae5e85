//! Holds the other Java threads still, so that none moves a handle between a walk of the heap and the scan after it.

use alloc::vec::Vec;

use super::jni::{Env, Object};
use super::jvmti::{Capability, Jvmti};

/// It holds local references, so it must end within the native call in which it began.
pub struct Suspension(Vec<Object>);

impl Suspension {
    /// None if another agent, such as a debugger, has the sole right to suspend threads.
    pub fn begin(env: Env) -> Option<Self> {
        let jvmti = Jvmti::get();
        let me = jvmti.current_thread()?;
        jvmti.add_capabilities(&[Capability::Suspend])?;
        let (mut suspended, mut references) = (Vec::new(), 0);
        // A thread may start another before its own turn comes.
        loop {
            let (threads, before) = (jvmti.all_threads(), suspended.len());
            references += threads.len();
            env.expect_locals(references + 32);
            let others = threads.into_iter().filter(|&thread| !env.is_same(thread, me));
            suspended.extend(others.filter(|&thread| jvmti.suspend(thread).is_some()));
            if suspended.len() == before {
                return Some(Self(suspended));
            }
        }
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        self.0.iter().for_each(|&thread| Jvmti::get().resume(thread));
    }
}
