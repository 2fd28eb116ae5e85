//! What the runtimes know of the path to a site's blocks: its names, its variable and its container's limit.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use seamsan_heap::{Block, live_block_at};
use seamsan_platform::arch::ADDRESS_MASK;
use seamsan_platform::memory::peek;
use seamsan_process::modules::{self, Whose};
use seamsan_wire::memory::{Holder, Limit, Link, Root, Variable};

use super::census::site_of;
use crate::families::{Family, Role};
use crate::incidents;
use crate::runtimes::RUNTIMES;

fn is_object(block: &Block) -> bool {
    RUNTIMES.all().any(|runtime| runtime.describe_block(block).is_some())
}

/// Whether a block is an interpreter's and holds no object, as the items of a list.
pub fn is_table(block: &Block) -> bool {
    Family::by_number(block.family).role == Role::Object && !is_object(block)
}

/// The process's containers that have a limit.
pub struct Limits {
    limits: Vec<Limit>,
    /// For the start of each of their blocks, the place in that list.
    by_block: BTreeMap<usize, usize>,
}

impl Limits {
    pub fn find() -> Self {
        let (mut limits, mut by_block) = (Vec::new(), BTreeMap::new());
        for (limit, parts) in RUNTIMES.all().flat_map(|runtime| runtime.limits()) {
            by_block.extend(parts.into_iter().filter_map(live_block_at).map(|block| (block.start, limits.len())));
            limits.push(limit);
        }
        Self { limits, by_block }
    }

    /// Only the first object counts. A limit further up says nothing of it: a cached function may return one list that
    /// grows for ever.
    fn of(&self, path: &[Block]) -> Option<Limit> {
        let container = path.iter().find(|block| self.by_block.contains_key(&block.start) || is_object(block))?;
        self.by_block.get(&container.start).map(|&place| self.limits[place].clone())
    }
}

/// `pointers` lead from a root down. `is_only_block` if the site has just the block to which the last one points, as a
/// string that is appended to.
pub fn describe(pointers: &[usize], is_only_block: bool, limits: &Limits) -> Holder {
    let (mut blocks, mut path) = (Vec::<Block>::new(), Vec::new());
    for (index, &pointer) in pointers.iter().enumerate().rev() {
        let Some(block) = live_block_at(pointer) else { continue };
        // The last block holds each of the site's under a name of its own.
        let has_one_name = is_only_block || index + 1 < pointers.len();
        let name = RUNTIMES.all().find_map(|runtime| runtime.name_of_pointer(&block, pointer)).filter(|_| has_one_name);
        // One link of a chain says as much as all.
        if name.is_some() || blocks.last().is_none_or(|last| site_of(last) != site_of(&block)) {
            path.push(Link { block: incidents::describe_block(&block), name });
        }
        blocks.push(block);
    }
    let limit = limits.of(&blocks);
    if is_only_block && let Some(block) = pointers.last().and_then(|&last| live_block_at(peek(last) & ADDRESS_MASK)) {
        blocks.insert(0, block);
    }
    let variable_of = |block| RUNTIMES.all().find_map(|runtime| runtime.variable_holding(block));
    let root = match (blocks.iter().filter_map(variable_of).min_by_key(Variable::rank), modules::known_at(pointers[0]))
    {
        (Some(variable), _) => Root::Variable(variable),
        (None, Some(module)) if module.whose == Whose::Internal => Root::Internal(module.id),
        (None, Some(module)) => Root::Global { module: module.id, offset: (pointers[0] - module.bias) as u64 },
        (None, None) => Root::Other,
    };
    Holder { path, root, limit }
}
