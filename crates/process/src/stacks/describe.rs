//! Turns a recorded stack into frames for the supervisor, with each group of managed frames in its place.

use alloc::{collections::VecDeque, vec::Vec};

use seamsan_platform::loader;
use seamsan_stacks::{Key, Meaning, Path};
use seamsan_wire::{Frame, Stack};

use super::DEPOT;
use crate::modules::{self, Module, Whose};
use crate::runtimes::{FRAMES, MAX_ACTIVE};

/// The frames that one native frame runs, innermost first.
type Group = Vec<Frame>;

pub fn describe(path: Path) -> Stack {
    let mut stack = Stack { short: super::site_of(path) == path, ..Stack::default() };
    let mut groups: [VecDeque<Group>; MAX_ACTIVE] = Default::default();
    let meanings = |path: Path| DEPOT.keys(path).map(Key::meaning);
    let mut innermost_first: Vec<_> = meanings(path).collect();
    for meaning in meanings(path) {
        match meaning {
            Meaning::NativeChain(chain) => innermost_first = meanings(chain).collect(),
            Meaning::Chain { runtime, path } => groups[runtime] = groups_of(path),
            // A site has its lines in order, whichever runtimes they are from.
            Meaning::Managed { runtime, frame, .. } if stack.short => {
                groups[0].push_front(managed(runtime, frame).collect())
            }
            Meaning::Managed { runtime, .. } if groups[runtime].is_empty() => groups[runtime] = groups_of(path),
            Meaning::Once { module } => {
                stack.once = modules::by_index(module).is_some_and(|module| !module.was_unloaded())
            }
            _ => {}
        }
    }
    if stack.short {
        innermost_first.reverse();
    }
    // A splice follows the native frame that runs its group, which is that group's caller.
    let mut last_native = 0;
    for meaning in innermost_first {
        match meaning {
            Meaning::Native(pc) => {
                last_native = stack.frames.len();
                stack.frames.extend(describe_address(pc.wrapping_sub(1)));
            }
            Meaning::Unloaded { module, offset } => {
                last_native = stack.frames.len();
                stack.frames.extend(modules::by_index(module).map(|module| in_module(module, offset - 1)));
            }
            Meaning::Splice { runtime } => {
                stack.frames.splice(last_native..last_native, groups[runtime].pop_front().unwrap_or_default());
            }
            _ => {}
        }
    }
    stack.frames.extend(groups.into_iter().flatten().flatten());
    stack
}

fn in_module(module: &Module, offset: usize) -> Frame {
    Frame::Native { module: module.id, offset: offset as u64, internal: module.whose == Whose::Internal }
}

pub fn describe_address(address: usize) -> Vec<Frame> {
    if loader::is_own(address) {
        return Vec::new();
    }
    if let Some(frames) = FRAMES.all().find_map(|runtime| runtime.describe_code(address)) {
        return frames.into_iter().map(Frame::Managed).collect();
    }
    let frame = modules::at(address).map(|module| in_module(module, address - module.bias));
    alloc::vec![frame.unwrap_or(Frame::Generated { address: address as u64 })]
}

fn managed(runtime: usize, frame: u64) -> impl Iterator<Item = Frame> {
    FRAMES.get(runtime).into_iter().flat_map(move |runtime| runtime.describe_frame(frame)).map(Frame::Managed)
}

fn groups_of(chain: Path) -> VecDeque<Group> {
    let (mut groups, mut group) = (VecDeque::new(), Group::new());
    for key in DEPOT.keys(chain) {
        if let Meaning::Managed { runtime, frame, ends_group } = key.meaning() {
            group.extend(managed(runtime, frame));
            if ends_group {
                groups.push_back(core::mem::take(&mut group));
            }
        }
    }
    groups.push_back(group);
    groups
}
