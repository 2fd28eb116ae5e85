//! Julia's functions that only answer a question.

use seamsan_host::calls::call_address;
use seamsan_host::modules::Module;

pub struct Query(usize);

impl Query {
    /// # Safety
    /// The function must take nothing, return a C `int` and never throw, and its module must stay loaded.
    pub unsafe fn find(module: &Module, name: &str) -> Option<Self> {
        module.export(name).map(Self)
    }

    pub fn ask(&self) -> u32 {
        // SAFETY: as `find` was promised.
        unsafe { call_address(self.0, []) as u32 }
    }
}
