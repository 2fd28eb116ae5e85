//! The nodes of trees, in a range of addresses that is mapped as they are needed.

use seamsan_heap::{Density, Region};
use seamsan_stacks::{Node, Nodes, Path};

/// Half a gibibyte of them.
pub const MAX_NODES: u32 = 1 << Path::BITS;

pub struct MappedNodes<const START: usize>(Region);

impl<const START: usize> MappedNodes<START> {
    /// # Safety
    /// Nothing else may use the addresses.
    pub const unsafe fn new() -> Self {
        Self(Region::new())
    }
}

impl<const START: usize> Nodes for MappedNodes<START> {
    fn reserve(&self, count: u32) -> bool {
        count < MAX_NODES && self.0.ensure(START, count as usize * size_of::<Node>(), Density::Dense)
    }

    #[inline(always)]
    fn get(&self, number: u32) -> &Node {
        // A damaged record may name any stack.
        static NONE: Node = Node::new();
        if number as usize >= self.0.mapped() / size_of::<Node>() {
            return &NONE;
        }
        // SAFETY: the node is mapped for good, and holds only atomics, for which zero is valid.
        unsafe { &*(START as *const Node).add(number as usize) }
    }
}
