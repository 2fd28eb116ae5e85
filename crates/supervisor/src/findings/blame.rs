//! The call that has left a count of references wrong.

use seamsan_report::{Finding, Frame, file_name};
use seamsan_wire::Blame;

use crate::symbols::{Detail, Symbolizer};

/// Its words, for a finding that has the culprit's stack.
pub struct Accusation {
    /// Such as "table_name had returned it without a new reference".
    pub sentence: String,
    pub cure: String,
}

pub enum Judgement {
    Culprit(Accusation),
    /// A sentence of help.
    Lead(String),
}

pub fn judge(blame: &Blame, finding: &mut Finding, symbolizer: &mut Symbolizer) -> Option<Judgement> {
    let stack = symbolizer.stack(&blame.stack.frames, Detail::Full);
    let native =
        stack.iter().find(|frame| frame.is_users() && !frame.is_managed()).or(stack.iter().find(|it| !it.inlined))?;
    let (module, deed) = (file_name(native.module.as_deref()?), &blame.deed);
    let Some(cure) = blame.cure.clone() else {
        let name = native.name().map_or_else(|| module.into(), |name| format!("{name} in {module}"));
        return Some(Judgement::Lead(format!("{name} {deed}, and may be what kept it.")));
    };
    let sentence = format!("{} {deed}", Frame::name(native).unwrap_or(module));
    finding.stacks.blame = stack;
    Some(Judgement::Culprit(Accusation { sentence, cure }))
}
