//! Which of a process's lost blocks were charged to their tests.

use std::collections::{HashMap, HashSet};

use seamsan_wire::LostBlocks;

/// The epoch and site of each leak that was reported. Later scans meet it again.
#[derive(Default)]
pub struct Losses(HashSet<(u32, u32)>);

impl Losses {
    pub fn is_charged(&self, lost: &LostBlocks) -> bool {
        self.0.contains(&(lost.epoch, lost.site))
    }

    pub fn charge(&mut self, lost: &LostBlocks) {
        self.0.insert((lost.epoch, lost.site));
    }
}

/// Blocks with a short stack would otherwise count towards a whole stack of their site, which may be another test's.
pub fn lend_whole_stacks(lost: &mut [LostBlocks]) {
    let mut whole = HashMap::new();
    for lost in lost.iter().filter(|lost| !lost.sample.alloc.short) {
        whole.entry(lost.site).or_insert_with(|| lost.sample.alloc.clone());
    }
    for lost in lost.iter_mut().filter(|lost| lost.sample.alloc.short) {
        if let Some(stack) = whole.get(&lost.site) {
            lost.sample.alloc = stack.clone();
        }
    }
}
