//! Has each access look for a watchpoint, and each plain write set one now and then. Every race has a write in it.

use super::{Context, Kind, Probe};
use crate::code::Code;
use crate::memory::{Access, Region};

/// How many instructions may lie between the load and the store of one update.
const MAX_UPDATE: usize = 12;

pub fn may_be_shared(access: &Access, code: &Code) -> bool {
    let is_variable = |address: u64| {
        code.segment_at(address).is_some_and(|segment| segment.is_writable) && !code.imports.contains_key(&address)
    };
    match access.region {
        _ if access.is_repeated => false,
        Region::Frame => false,
        Region::Module => access.is_write || is_variable(access.address.offset as u64),
        Region::Unknown => true,
    }
}

pub fn probes(context: &Context) -> Vec<Probe> {
    let probe = |(number, access): (usize, Access)| {
        let sets_watchpoints = access.is_write && !access.is_atomic;
        let is_update = sets_watchpoints && (access.is_read || was_just_read(&access, number, context));
        context.probe(number, access, Kind::Race { sets_watchpoints, is_update })
    };
    context.accesses().filter(|(_, access)| may_be_shared(access, context.code)).map(probe).collect()
}

fn was_just_read(write: &Access, number: usize, context: &Context) -> bool {
    for [earlier, later] in context.body.instructions[..=number].array_windows().rev().take(MAX_UPDATE) {
        if context.is_label(later.at) || !earlier.is_straight() || earlier.changes & write.address.registers() != 0 {
            break;
        }
        if earlier.accesses().any(|read| read.is_read && (read.address, read.size) == (write.address, write.size)) {
            return true;
        }
    }
    false
}

#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod tests {
    use super::*;
    use crate::{Options, testing};

    /// For each access, whether it sets watchpoints and whether it is an update.
    fn roles(lines: &str) -> Vec<(bool, bool)> {
        let role = |probe: &Probe| match probe.kind {
            Kind::Race { sets_watchpoints, is_update } => Some((sets_watchpoints, is_update)),
            _ => None,
        };
        testing::probes(lines, Options { races: true, ..Options::default() }).iter().filter_map(role).collect()
    }

    #[test]
    fn an_update_is_one_instruction_or_a_load_and_a_store() {
        assert_eq!(roles("inc dword ptr [rdi]; mov [rsp], eax"), [(true, true)]);
        assert_eq!(roles("mov eax, [rip + table]; inc eax; mov [rip + table], eax"), [(false, false), (true, true)]);
        assert_eq!(roles("mov rdi, [rdi]; mov [rdi], rax"), [(false, false), (true, false)]);
    }

    #[test]
    fn a_locked_instruction_only_looks() {
        assert_eq!(roles("lock inc dword ptr [rdi]; xchg [rdi], eax"), [(false, false); 2]);
    }
}
