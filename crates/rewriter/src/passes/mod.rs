//! Each pass says which probes a function gets. None knows a processor, but for what a probe costs where.

mod bounds;
mod coverage;
mod heap;
mod origins;
mod races;

use seamsan_wire::image::{Base, Purpose, Question};

use crate::Options;
use crate::code::Code;
use crate::instruction::{Body, Registers};
use crate::memory::{Access, Region};
use crate::patches::Plan;
use crate::program::{Function, Program};
use crate::variables::Frame;

pub struct Context<'a> {
    pub code: &'a Code<'a>,
    pub program: &'a Program,
    pub plan: &'a Plan,
    pub function: &'a Function,
    pub body: &'a Body,
    /// For each instruction, what is live before it.
    pub live: &'a [Registers],
}

impl Context<'_> {
    /// Whether control may come to an address from elsewhere than the instruction before.
    fn is_label(&self, at: u32) -> bool {
        let targets = [&self.program.branch_targets, &self.program.open_targets];
        targets.iter().any(|targets| targets[at as usize]) || self.plan.entries[at as usize]
    }

    /// Each access, with the number of its instruction.
    fn accesses(&self) -> impl Iterator<Item = (usize, Access)> {
        let instructions = self.body.instructions.iter().enumerate();
        instructions.flat_map(|(number, instruction)| instruction.accesses().map(move |access| (number, access)))
    }

    /// For a probe that stands right before its one access.
    fn probe(&self, before: usize, access: Access, kind: Kind) -> Probe {
        Probe {
            before,
            members: vec![Member { original: self.body.instructions[before].at, access, lead: 0 }],
            whole: access,
            kind,
        }
    }
}

#[derive(Debug)]
pub struct Probe {
    /// The number of the instruction before which it stands.
    pub before: usize,
    pub kind: Kind,
    /// If it hits, the library is asked about each.
    pub members: Vec<Member>,
    /// An access to all that the members touch.
    pub whole: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Heap,
    /// The block is known to be live, and the access not to start before it.
    HeapLastByte,
    Bounds {
        base: Base,
        origin: i64,
    },
    Stack,
    Race {
        sets_watchpoints: bool,
        is_update: bool,
    },
}

#[derive(Debug)]
pub struct Member {
    /// Where its instruction lies in the module.
    pub original: u32,
    /// Its address counts from the registers as they are at the probe.
    pub access: Access,
    /// As in a [`Question`].
    pub lead: u8,
}

impl Member {
    pub fn question(&self, kind: Kind) -> Question {
        let purpose = match kind {
            Kind::Heap | Kind::HeapLastByte => Purpose::Heap,
            Kind::Bounds { .. } => Purpose::Bounds,
            Kind::Stack => Purpose::Stack,
            Kind::Race { .. } => Purpose::Race,
        };
        let Access { is_read, is_write, is_atomic, is_pair, .. } = self.access;
        Question {
            purpose,
            is_read,
            is_write,
            is_atomic,
            is_update: matches!(kind, Kind::Race { is_update: true, .. }),
            is_pair,
            lead: self.lead,
        }
    }
}

/// Whether an access must run in the copy.
pub fn may_probe(access: &Access, code: &Code, options: Options) -> bool {
    access.region == Region::Unknown
        || options.bounds && access.address.index.is_some()
        || options.races && races::may_be_shared(access, code)
}

/// In the order in which they stand.
pub fn run(context: &Context, frame: Option<&Frame>, options: Options) -> Vec<Probe> {
    let mut probes = heap::probes(context, options);
    if let Some(frame) = frame {
        probes.extend(bounds::probes(context, frame, options));
    }
    if options.races {
        probes.extend(races::probes(context));
    }
    probes.sort_by_key(|probe| (probe.before, probe.members[0].original));
    probes
}
