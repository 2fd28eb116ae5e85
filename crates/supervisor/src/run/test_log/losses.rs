//! What one process has lost so far. A leak's verdict must not depend on how the tests were batched into scans.

use std::collections::{BTreeSet, HashMap, HashSet};

use seamsan_wire::LostBlocks;

/// Enough to tell that a site keeps losing blocks.
const KEPT_FOR_A_SITE: usize = 8;

#[derive(Default)]
pub struct Losses {
    by_site: HashMap<u32, Vec<LostBlocks>>,
    /// The epoch and site of each leak that was reported. The scan at exit may meet it again.
    charged: HashSet<(u32, u32)>,
}

impl Losses {
    /// Adds what the same sites have lost before.
    pub fn with_earlier(&mut self, mut lost: Vec<LostBlocks>) -> Vec<LostBlocks> {
        let sites: BTreeSet<_> = lost.iter().map(|lost| lost.site).collect();
        let earlier: Vec<_> = sites.iter().filter_map(|site| self.by_site.get(site)).flatten().map(copy).collect();
        for lost in &lost {
            let kept = self.by_site.entry(lost.site).or_default();
            kept.extend((kept.len() < KEPT_FOR_A_SITE).then(|| copy(lost)));
        }
        lost.extend(earlier);
        lend_whole_stacks(&mut lost);
        lost
    }

    pub fn is_charged(&self, lost: &LostBlocks) -> bool {
        self.charged.contains(&(lost.epoch, lost.site))
    }

    pub fn charge(&mut self, lost: &LostBlocks) {
        self.charged.insert((lost.epoch, lost.site));
    }
}

fn copy(lost: &LostBlocks) -> LostBlocks {
    LostBlocks { sample: lost.sample.clone(), ..*lost }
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
