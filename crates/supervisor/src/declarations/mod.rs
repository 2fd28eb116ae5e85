//! Sets each foreign call against its function's definition, and judges what the process then observes.

mod cuts;
mod definitions;
pub mod help;
mod words;

use std::collections::HashMap;
use std::rc::Rc;

use seamsan_report::{Finding, ForeignFunctions, Frame, Kind, Severity, Sources};
use seamsan_signatures::usage::{self, Usage};
use seamsan_signatures::{Difference, Problem, Subject, Weight};
use seamsan_wire::foreign::{Answer, Declaration, Interface, Observation, Request, Sign, Test, Type, extend};
use seamsan_wire::{Cause, Incident, Settings};

use crate::modules::Modules;
use crate::symbols::{Detail, Symbolizer};
use cuts::Cuts;
use definitions::{Definitions, Function};

pub struct Declarations<'a> {
    definitions: Definitions<'a>,
    cuts: Cuts,
    /// The errors that their processes are about to report, by process and number.
    errors: HashMap<(u32, u32), Finding>,
    last_number: u32,
}

/// A problem that a call has had.
struct Case {
    declaration: Rc<Declaration>,
    function: Rc<Function>,
    problem: Problem,
    /// What the problem's watch saw, or the program gave.
    value: u64,
    /// The managed frames of the call. The native ones between them are the interface's and the runtime's.
    callers: Vec<Frame>,
}

impl<'a> Declarations<'a> {
    pub fn new(modules: &'a Modules, settings: &'a Settings) -> Self {
        Self {
            definitions: Definitions::new(modules, settings),
            cuts: Cuts::default(),
            errors: HashMap::new(),
            last_number: 0,
        }
    }

    /// A note comes with the answer. An error waits for its process to report it, which then gets a verdict.
    pub fn answer(&mut self, request: Request, pid: u32, symbolizer: &mut Symbolizer) -> (Answer, Option<Finding>) {
        let Request { declaration, observation } = request;
        let Some(function) = self.definitions.get(declaration.module, declaration.offset) else {
            return (Answer::Watches(Vec::new()), None);
        };
        let problems = problems_of(&declaration, &function);
        let Some(Observation { watch, value, stack }) = observation else {
            let mut watches = Vec::new();
            for problem in problems {
                if !watches.contains(&problem.watch) {
                    watches.push(problem.watch);
                }
            }
            return (Answer::Watches(watches), None);
        };
        let managed = stack.frames.into_iter().filter(|frame| matches!(frame, seamsan_wire::Frame::Managed(_)));
        let callers = symbolizer.stack(&managed.collect::<Vec<_>>(), Detail::Full);
        let (declaration, mut note) = (Rc::new(declaration), None);
        for problem in problems.into_iter().filter(|problem| problem.watch == watch) {
            let given = match problem.subject {
                Subject::Parameter(index) => declaration.arguments.get(index).and_then(|argument| argument.given),
                Subject::Result => None,
            };
            let (declaration, function, callers) = (declaration.clone(), function.clone(), callers.clone());
            let case = Case { declaration, function, problem, value: given.unwrap_or(value), callers };
            match self.judge(case, pid, symbolizer) {
                Some(error) if error.is_error() => {
                    self.last_number = self.last_number.wrapping_add(1);
                    self.errors.insert((pid, self.last_number), error);
                    return (Answer::Error(Some(self.last_number)), None);
                }
                other => note = note.or(other),
            }
        }
        (Answer::Error(None), note)
    }

    fn judge(&mut self, case: Case, pid: u32, symbolizer: &mut Symbolizer) -> Option<Finding> {
        if case.problem.difference == Difference::ComesCut {
            return Some(cuts::finding(self.cuts.leading_to(pid, |cut| cut == case.value)?, case.callers, symbolizer));
        }
        let usage = if case.problem.subject == Subject::Result { case.usage() } else { Usage::Unknown };
        let finding = case.severity(usage).map(|severity| Finding { severity, ..case.finding(symbolizer) });
        let is_cut = case.problem.weight == Weight::IfFollowed || matches!(case.problem.difference, Difference::Cut(_));
        if is_cut && usage != Usage::Ignored {
            self.cuts.add(pid, case);
        }
        finding
    }

    /// The finding for an incident that a declaration has caused.
    pub fn explain(&mut self, incident: &Incident, pid: u32, symbolizer: &mut Symbolizer) -> Option<Finding> {
        let finding = match incident.cause {
            Cause::Declaration(number) => self.errors.remove(&(pid, number))?,
            _ => self.cuts.explain(incident, pid, symbolizer)?,
        };
        Some(Finding { possible_consequence: incident.after_error, ..finding })
    }

    pub fn coverage(&self) -> ForeignFunctions {
        self.definitions.coverage()
    }
}

fn problems_of(declaration: &Declaration, function: &Function) -> Vec<Problem> {
    let Some(signature) = &function.signature else { return seamsan_signatures::without_definition(declaration) };
    let mut problems = seamsan_signatures::compare(declaration, signature);
    let is_unread = |it: &Problem| matches!(it.subject, Subject::Parameter(index) if function.unread.contains(&index));
    problems.retain(|problem| !is_unread(problem));
    problems
}

impl Case {
    fn severity(&self, usage: Usage) -> Option<Severity> {
        let result = self.function.signature.as_ref().map(|signature| &signature.result.kind);
        let is_text = matches!(result, Some(Type::Pointer(to, _)) if **to == Type::Integer(1, Sign::Character));
        // Nobody writes such a result without wanting it.
        let is_deliberate = matches!(self.declaration.signature.result.kind, Type::Float(_) | Type::Record(_));
        let is_still_true =
            matches!(self.problem.watch.test, Test::Differs { set, sign, .. } if extend(self.value, set, sign) != 0);
        match (self.problem.weight, usage) {
            (Weight::Proven, _) => Some(Severity::Error),
            (Weight::Lead, _) | (_, Usage::Ignored | Usage::Returned) => None,
            (Weight::Suspect, _) => Some(Severity::Note),
            (Weight::IfRead, Usage::Tested) if is_still_true => None,
            (Weight::IfRead, Usage::Unknown) if !is_deliberate => Some(Severity::Note),
            (Weight::IfRead, _) | (Weight::IfUsed, Usage::Used) => Some(Severity::Error),
            (_, Usage::Tested | Usage::Checked) => None,
            (Weight::IfFollowed, Usage::Used) if is_text => Some(Severity::Error),
            (Weight::IfUsed | Weight::IfFollowed, _) => Some(Severity::Note),
        }
    }

    /// What becomes of the result, through the wrappers that return it.
    fn usage(&self) -> Usage {
        let (name, mut sources) = (self.function.name.as_str(), Sources::new(""));
        let mut callees = vec![name, "call", "ccall", "invoke", "invokeExact"];
        for frame in &self.callers {
            let function = frame.function.as_deref().unwrap_or_default();
            let method = function.rsplit(['.', '#']).next().unwrap_or_default();
            let found = sources.locate(frame).map(|(lines, line)| usage::of_call(lines, line, &callees));
            // Interfaces make methods of their own, and Fiddle's have the line of their declaration.
            let is_made = function.contains("$Proxy")
                || method == name && (found.is_none() || self.declaration.interface == Interface::Fiddle);
            match found {
                Some(Usage::Returned) => callees = vec![method],
                None | Some(Usage::Unknown) if is_made => callees.push(method),
                _ if frame.internal => {}
                usage => return usage.unwrap_or(Usage::Unknown),
            }
        }
        Usage::Unknown
    }

    fn finding(&self, symbolizer: &mut Symbolizer) -> Finding {
        let Function { module, offset, line, .. } = *self.function;
        let entry = seamsan_wire::Frame::Native { module, offset, internal: false };
        let definition = symbolizer.stack(&[entry], Detail::Full).pop().unwrap_or_default();
        let function = Some(self.function.name.clone());
        let definition = Frame { function, line: definition.line.and(line).or(definition.line), ..definition };
        let mut finding = Finding::new(Kind::SignatureMismatch, words::sentence(self));
        finding.stacks.access = [definition].into_iter().chain(self.callers.iter().cloned()).collect();
        finding.help = help::lines(self);
        finding
    }
}
