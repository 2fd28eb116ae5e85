//! Every recorded stack, as a path in one tree. Stacks that start alike share their nodes.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::key::Key;
use crate::path::Path;
use crate::tree::{MIXER, Node, Nodes, Tree, table_index};

/// The root has a child for every return address and line, so those are spread over this many links.
const ROOT_CHILDREN: usize = 1 << 16;

pub struct Depot<N> {
    tree: Tree<N>,
    root_children: [AtomicU32; ROOT_CHILDREN],
}

impl<N: Nodes> Depot<N> {
    pub const fn new(nodes: N) -> Self {
        Self { tree: Tree::new(nodes), root_children: [const { AtomicU32::new(0) }; _] }
    }

    pub fn used(&self) -> u32 {
        self.tree.used()
    }

    #[inline(always)]
    fn node(&self, path: Path) -> &Node {
        self.tree.nodes.get(path.0)
    }

    /// What the depot's user keeps with a path other than the root.
    #[inline(always)]
    pub fn words(&self, path: Path) -> &[AtomicU32; 2] {
        &self.node(path).words
    }

    /// The last key of a path other than the root.
    #[inline(always)]
    pub fn key(&self, path: Path) -> Key {
        Key::from_bits(self.node(path).key.load(Relaxed))
    }

    /// The path with one more key. None if the depot is full.
    #[inline(always)]
    pub fn child(&self, path: Path, key: Key) -> Option<Path> {
        let link = match path {
            Path::ROOT => &self.root_children[table_index(key.neighbourhood().wrapping_mul(MIXER), ROOT_CHILDREN)],
            _ => &self.node(path).children,
        };
        self.tree.find(link, key.bits(), path.0).map(Path)
    }

    /// As [`Depot::child`], but a full depot leaves the path as it is.
    #[inline(always)]
    pub fn with(&self, path: Path, key: Key) -> Path {
        self.child(path, key).unwrap_or(path)
    }

    pub fn with_all(&self, path: Path, keys: impl IntoIterator<Item = Key>) -> Path {
        keys.into_iter().fold(path, |path, key| self.with(path, key))
    }

    /// The path and each shorter one, but for the root.
    pub fn ancestors(&self, path: Path) -> impl Iterator<Item = Path> {
        let parent = |&path: &Path| (path != Path::ROOT).then(|| Path(self.node(path).parent.load(Relaxed)));
        core::iter::successors(Some(path), parent).filter(|&path| path != Path::ROOT)
    }

    /// From the last to the first.
    pub fn keys(&self, path: Path) -> impl Iterator<Item = Key> {
        self.ancestors(path).map(|path| self.key(path))
    }

    /// Replaces keys in all paths. Those keep their numbers, but are no longer found by their old keys.
    pub fn change_keys(&self, change: impl Fn(Key) -> Option<Key>) {
        for path in (1..=self.used()).map(Path) {
            if let Some(key) = change(self.key(path)) {
                self.node(path).key.store(key.bits(), Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Nodes for Vec<Node> {
        fn reserve(&self, count: u32) -> bool {
            count as usize <= self.len()
        }

        fn get(&self, number: u32) -> &Node {
            &self[number as usize]
        }
    }

    fn depot(nodes: usize) -> Box<Depot<Vec<Node>>> {
        Box::new(Depot::new((0..=nodes).map(|_| Node::default()).collect()))
    }

    fn add(depot: &Depot<Vec<Node>>, addresses: &[usize]) -> Path {
        depot.with_all(Path::ROOT, addresses.iter().map(|&address| Key::native(address)))
    }

    fn addresses(depot: &Depot<Vec<Node>>, path: Path) -> Vec<usize> {
        depot.keys(path).filter_map(Key::return_address).collect()
    }

    #[test]
    fn a_stack_is_stored_once_and_shares_its_callers() {
        let depot = depot(10);
        let [one, other, again] = [&[1, 2, 3], &[1, 2, 4], &[1, 2, 3]].map(|stack| add(&depot, stack));
        assert_eq!((one, depot.used()), (again, 4));
        assert_eq!([one, other].map(|path| addresses(&depot, Path::from_id(path.id()))), [[3, 2, 1], [4, 2, 1]]);
    }

    #[test]
    fn a_full_depot_cuts_new_stacks_short_and_keeps_the_old() {
        let depot = depot(3);
        let old = add(&depot, &[1, 2]);
        assert_eq!(addresses(&depot, add(&depot, &[1, 5, 6, 7])), [5, 1]);
        assert_eq!((add(&depot, &[1, 2]), depot.child(old, Key::native(9))), (old, None));
    }

    #[test]
    fn threads_that_add_the_same_stacks_get_the_same_paths() {
        let depot = depot(50_000);
        let add_all = || (1..5000).map(|callee| add(&depot, &[7, callee, callee % 3 + 1])).collect::<Vec<_>>();
        let paths = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(add_all)).map(|it| it.join().unwrap()));
        assert!(paths.iter().all(|each| *each == paths[0]));
        assert_eq!(addresses(&depot, paths[0][41]), [1, 42, 7]);
    }

    #[test]
    fn code_at_the_address_of_an_unloaded_module_gets_a_path_of_its_own() {
        let depot = depot(10);
        let old = add(&depot, &[1, 0x5010]);
        depot.change_keys(|key| key.return_address().filter(|&pc| pc > 0x5000).map(|pc| Key::unloaded(3, pc - 0x5000)));
        assert_ne!(add(&depot, &[1, 0x5010]), old);
        assert_eq!(depot.key(old).as_unloaded(), Some((3, 0x10)));
    }
}
