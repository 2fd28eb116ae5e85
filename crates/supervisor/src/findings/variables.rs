//! Accesses outside a local or a global, and to frames that have returned.

use seamsan_report::{Access, Frame, Kind, Operation, Related};
use seamsan_wire::image::Label;
use seamsan_wire::{Evidence, Overrun};

use super::access::phrase;
use super::draft::{Draft, Event};
use super::{bytes, signed, statements};

/// None unless it is certain.
pub fn draft(overrun: &Overrun, access: Access, stack: &[Frame]) -> Option<Draft> {
    let (kind, place, cause) = match overrun {
        Overrun::Outside { variable, is_local, offset, evidence } => {
            if !is_meant(variable, *is_local, *evidence, stack) {
                return None;
            }
            let kind = if *is_local { Kind::StackBufferOverflow } else { Kind::GlobalBufferOverflow };
            (
                kind,
                whereabouts(variable, *is_local, *offset),
                "check the index or the length against the size of the variable.",
            )
        }
        Overrun::FrameLink => (
            Kind::StackBufferOverflow,
            " past the locals of a function, over what that needs to return".into(),
            "check the index or the length against the array on the stack that it is meant for.",
        ),
        Overrun::DeadFrame => {
            if !is_threads_own(stack) {
                return None;
            }
            let cause = "a local ends with its function. Make it static, or put it on the heap or in the caller.";
            (Kind::UseAfterReturn, " of the frame of a function that had returned".into(), cause)
        }
    };
    let mut draft =
        Draft { cause: Some(cause.into()), ..Draft::new(kind, Event::Deed(format!("{}{place}", phrase(&access)))) };
    draft.finding.access = Some(access);
    if let Overrun::Outside { variable, .. } = overrun {
        draft.finding.related.extend(declaration(variable, stack));
    }
    Some(draft)
}

pub fn access(address: u64, length: u64, write: bool) -> Access {
    Access {
        operation: if write { Operation::Write } else { Operation::Read },
        address,
        offset: None,
        size: Some(length),
    }
}

pub fn declaration(variable: &Label, stack: &[Frame]) -> Option<Related> {
    let ((file, line), user) = (variable.declared.clone()?, stack.first()?);
    let frame = Frame {
        file: Some(file),
        line: Some(line),
        language: user.language.clone(),
        own: user.own,
        module: user.module.clone(),
        ..Frame::default()
    };
    Some(Related { event: format!("`{}` declared", variable.name), frames: vec![frame] })
}

fn whereabouts(variable: &Label, is_local: bool, offset: i64) -> String {
    let what = format!("the {} `{}`", if is_local { "local" } else { "global" }, variable.name);
    let size = bytes(variable.size);
    match u64::try_from(offset).map(|offset| offset.checked_sub(variable.size)) {
        Err(_) => format!(", {} before the start of {what} of {size}", bytes(offset.unsigned_abs())),
        Ok(None) => format!(" from offset {} of {what} of only {size}", signed(offset)),
        Ok(Some(0)) => format!(" just past the end of {what} of {size}"),
        Ok(Some(distance)) => format!(", {} past the end of {what} of {size}", bytes(distance)),
    }
}

fn is_meant(variable: &Label, is_local: bool, evidence: Evidence, stack: &[Frame]) -> bool {
    // Until a local's declaration, its place may hold a larger value that has no name.
    let is_declared = variable.declared.as_ref().is_none_or(|(file, line)| {
        let mut in_file = stack.iter().filter(|frame| frame.file.as_ref() == Some(file)).peekable();
        !is_local || in_file.peek().is_none() || in_file.any(|frame| frame.line >= Some(*line))
    });
    let lines = statements::at_instruction(stack).iter();
    let mut subscripts =
        lines.filter_map(|frame| Some(statements::subscripted(&statements::text_of(frame)?, &frame.language)));
    let name = variable.name.to_lowercase();
    is_declared
        && match evidence {
            Evidence::Adjacent => true,
            Evidence::SameBase | Evidence::Origin { is_in_neighbour: false } => {
                subscripts.any(|names| names.contains(&name))
            }
            Evidence::Origin { is_in_neighbour: true } => subscripts.any(|names| names == [name.clone()]),
        }
}

/// A coroutine's stack may be an array in a frame, with that frame's other locals below it.
fn is_threads_own(stack: &[Frame]) -> bool {
    stack.iter().filter_map(Frame::name).any(|name| ["main", "_start", "start_thread"].contains(&name))
}
