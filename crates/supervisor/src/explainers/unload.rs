//! A call into a library, or an access to its data, after `dlclose` has unloaded it.

use seamsan_report::{Block, BlockKind, Finding, Kind, Operation, Related};

use super::facts::{Facts, Unload};

pub fn explain(facts: &Facts) -> Option<Finding> {
    let Unload { library, addresses, unloaded, target } = facts.unload.as_ref().filter(|_| facts.is_crash())?;
    let operation = facts.failure.access.as_ref()?.operation;
    let message = match (operation, target.name()) {
        (Operation::Execute, Some(name)) => format!("{name}() was called after {library} had been unloaded"),
        (Operation::Execute, None) => format!("code of {library} was run after that had been unloaded"),
        (Operation::Write, _) => format!("data of {library} was written after that had been unloaded"),
        _ => format!("data of {library} was read after that had been unloaded"),
    };
    let mut finding = facts.explained_as(Kind::UseAfterFree, message);
    finding.help = vec![
        "before dlclose, drop all that points into the library: its callbacks, threads, strings, and objects of its classes. \
         Or keep it loaded, with RTLD_NODELETE."
            .into(),
    ];
    finding.block = Some(Block {
        address: addresses.start,
        size: addresses.end.saturating_sub(addresses.start),
        description: format!("the library {}", library.name()),
        kind: BlockKind::Library,
        allocator: "dlopen".into(),
        guarded: true,
    });
    (finding.stacks.alloc, finding.stacks.free) = (library.loaded.clone(), unloaded.clone());
    // The address that was jumped to lies in no module any more.
    if operation == Operation::Execute {
        let callers = finding.stacks.access.iter().skip_while(|frame| frame.module.is_none() && !frame.is_managed());
        finding.stacks.access = callers.cloned().collect();
        finding.related.extend(target.line.map(|_| Related { event: "defined".into(), frames: vec![target.clone()] }));
    }
    Some(finding)
}
