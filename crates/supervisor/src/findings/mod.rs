//! Says in words what a process has sent as facts.

mod access;
pub mod advice;
mod bad_call;
mod bad_free;
mod blame;
mod crash;
mod draft;
mod filter;
mod leak_words;
mod leaks;
pub mod library;
mod races;
mod statements;
mod threads;
pub mod unset;
mod variables;

use seamsan_report::{Block, BlockKind, Finding, Frame, Kind, Stacks, is_string_routine, public_name};
use seamsan_wire::{CallProblem, Cause, Incident, Place};

use crate::cli::Checks;
use crate::modules::Modules;
use crate::runtimes;
use crate::symbols::{Detail, Symbolizer};
use blame::Judgement;
pub use crash::{NULL_PAGES, crash_signal_name, is_stack_end};
use draft::Event;
pub use draft::{Actor, Draft, Freer};
pub use filter::Filter;
pub use leak_words::word_leak;
pub use leaks::{LeakRules, from_leaks};

/// The languages of frames that are always machine code made at run time. `native` is that of an unknown compiler.
const JIT_LANGUAGES: [&str; 3] = ["native", "julia", "numba"];

/// A process that `must_live` is no child that a death test has started. None if a probe has only met correct code.
pub fn from_incident(
    incident: &Incident,
    must_live: bool,
    checks: &Checks,
    symbolizer: &mut Symbolizer,
) -> Option<Finding> {
    let block = match &incident.cause {
        Cause::Signal(seamsan_wire::Signal { place: Place::ClosedFile(mapping), .. }) => Some(&**mapping),
        _ => incident.block.as_ref(),
    };
    let mut resolve = |frames: &[seamsan_wire::Frame]| symbolizer.stack(frames, Detail::Full);
    let mut here = resolve(&incident.stack.frames);
    if let (
        Cause::Range { function, .. }
        | Cause::Variable { function: Some(function), .. }
        | Cause::Call { function, problem: CallProblem::Overlap { .. } },
        Some(caller),
    ) = (&incident.cause, here.iter_mut().find(|it| !it.inlined))
    {
        caller.callee = Some(function.clone());
    }
    let (mut actor, routine) = (actor_of(&here), library_routine(&here));
    here.extend(resolve(&incident.waiting).into_iter().map(|frame| Frame { waiting: true, ..frame }));
    let mut stacks = Stacks {
        alloc: block.map(|block| resolve(&block.alloc.frames)).unwrap_or_default(),
        free: block.and_then(|block| block.free.as_ref()).map(|stack| resolve(&stack.frames)).unwrap_or_default(),
        ..Stacks::default()
    };
    if let Cause::Signal(seamsan_wire::Signal { place: Place::Unmapped { by, .. }, .. }) = &incident.cause {
        stacks.free = resolve(&by.frames);
    }
    if let Cause::Call { problem: CallProblem::Rule { made: Some(made), .. }, .. } = &incident.cause {
        stacks.alloc = resolve(&made.frames);
    }
    if let Cause::Race(race) = &incident.cause {
        stacks.other = resolve(&race.other.frames);
    }
    *(if matches!(incident.cause, Cause::Damage { .. }) { &mut stacks.detected } else { &mut stacks.access }) = here;

    let mut draft = match (&incident.cause, block) {
        (Cause::Signal(signal), Some(block)) if matches!(signal.place, Place::Block) => {
            let draft = access::from_fault(signal, block, routine.is_some());
            actor = routine.unwrap_or(actor);
            draft
        }
        (Cause::Signal(signal), Some(block)) if matches!(signal.place, Place::ClosedFile(_)) => {
            let cause =
                "keep the file mapped for as long as pointers or views into it are used, or copy what they show.";
            Draft { cause: Some(cause.into()), ..access::from_fault(signal, block, routine.is_some()) }
        }
        (Cause::Signal(signal), Some(block)) if matches!(signal.place, Place::Poison) => {
            access::from_poison(block, checks)
        }
        (Cause::Signal(signal), Some(_)) if matches!(signal.place, Place::Junk) => unset::draft(unset::Use::Followed),
        (Cause::Unset { address, length }, Some(block)) => unset::from_read(*address, *length, block),
        (Cause::Call { function, problem }, _) => bad_call::draft(function, problem, &incident.stack, symbolizer),
        (Cause::Variable { function, address, length, write, overrun }, _) => {
            actor = function.clone().map_or(actor, Actor::Function);
            variables::draft(overrun, variables::access(*address, *length, *write), &stacks.access)?
        }
        (Cause::Race(race), _) => races::draft(race, block, &stacks)?,
        (Cause::Signal(signal), _) if matches!(signal.place, Place::Forgotten) => access::from_forgotten(signal),
        (Cause::Signal(signal), _) => {
            actor = crash::called_routine(&stacks.access).unwrap_or(actor);
            crash::from_signal(signal, &stacks.access, must_live, checks)
        }
        (Cause::Range { function, address, length, write }, Some(block)) => {
            actor = Actor::Function(function.clone());
            access::from_range(*address, *length, *write, block)
        }
        (Cause::Access { address, length, write }, Some(block)) => access::from_range(*address, *length, *write, block),
        (Cause::Damage { address }, Some(block)) => {
            let has_generated_code = has_generated_code(&stacks, symbolizer.modules);
            access::from_damage(*address, block, has_generated_code, checks)
        }
        (Cause::Free { address, function, problem }, _) => {
            bad_free::draft(*address, function, *problem, incident, symbolizer.modules)
        }
        (Cause::Declaration(_), _) | (_, None) => Draft::new(Kind::Crash, Event::Senseless),
    };
    let lacks_own_line = |stack: Option<&seamsan_wire::Stack>, frames: &[Frame]| {
        stack.is_some_and(|stack| stack.short) && !frames.iter().any(|frame| frame.own)
    };
    let is_too_short = lacks_own_line(block.map(|block| &block.alloc), &stacks.alloc)
        || lacks_own_line(block.and_then(|block| block.free.as_ref()), &stacks.free);
    if draft.finding.kind == Kind::UseAfterFree
        && draft.finding.access.is_some()
        && !stacks.access.is_empty()
        && let Some(cause) = advice::implicit_free(&stacks)
    {
        draft.cause = Some(cause.into());
    }
    (draft.actor, draft.finding.stacks, draft.finding.block) = (actor, stacks, block.map(block_of));
    draft.finding.possible_consequence = incident.after_error;
    advice::name_the_library(&mut draft);
    if is_too_short && !checks.thorough && draft.finding.kind != Kind::DataRace {
        let hint = "this block came from a busy site, so its stacks are short. --thorough records them whole.";
        draft.hints.push(hint.into());
    }
    advice::admit_small_stack(&mut draft, incident);
    let mut finding = draft.finish(checks);
    if let Some(Judgement::Culprit(it)) =
        incident.blame.as_ref().and_then(|it| blame::judge(it, &mut finding, symbolizer))
    {
        (finding.message, finding.help) = (format!("{}: {}", finding.message, it.sentence), vec![it.cure]);
    }
    let moves = |frame: &Frame| runtimes::ALL.iter().any(|runtime| runtime.moves_between_threads(frame));
    if finding.kind != Kind::DataRace && !finding.stacks.access.iter().any(moves) {
        finding.help.extend(incident.threads.as_ref().map(|it| threads::sentence(it, &incident.cause)));
    }
    Some(finding)
}

/// Whether code that no file holds may have touched a block.
fn has_generated_code(stacks: &Stacks, modules: &Modules) -> bool {
    let allocator = stacks.alloc.iter().find(|frame| !frame.internal);
    let is_compiled = |frame: &Frame| frame.module.is_none() && JIT_LANGUAGES.contains(&frame.language.as_str());
    allocator.is_some_and(is_compiled) || runtimes::ALL.iter().any(|runtime| runtime.generates_code(stacks, modules))
}

pub fn block_of(block: &seamsan_wire::Block) -> Block {
    let (description, allocator) = (block.description.clone(), block.allocator.clone());
    let kind = match block.kind {
        seamsan_wire::BlockKind::Plain => BlockKind::Plain,
        seamsan_wire::BlockKind::Object => BlockKind::Object,
        seamsan_wire::BlockKind::NumpyBuffer => BlockKind::NumpyBuffer,
        seamsan_wire::BlockKind::Frame => BlockKind::Frame,
        seamsan_wire::BlockKind::Mapping => BlockKind::Mapping,
    };
    Block { address: block.address, size: block.size, description, kind, allocator, guarded: block.guarded }
}

/// The memory or string function of the C library in which a stack starts, as in `__strlen_avx2`.
fn library_routine(stack: &[Frame]) -> Option<Actor> {
    let frame = stack.first().filter(|frame| frame.is_c_library())?;
    // Without its debug information, only the call to it tells which one it is.
    let called = stack.iter().skip(1).find(|frame| !frame.inlined).and_then(|frame| frame.callee.as_deref());
    let name = frame.function.as_deref().or(called).map(public_name).filter(|name| is_string_routine(name));
    Some(name.map_or(Actor::Named("the C library"), |name| Actor::Function(name.into())))
}

fn actor_of(stack: &[Frame]) -> Actor {
    let Some(frame) = stack.iter().find(|frame| !frame.internal) else { return Actor::Named("native code") };
    match frame.language.as_str() {
        _ if frame.module.is_none() && stack.first() == Some(frame) => Actor::Generated,
        "c" => Actor::Named("C code"),
        "c++" => Actor::Named("C++ code"),
        "rust" => Actor::Named("Rust code"),
        "fortran" => Actor::Named("Fortran code"),
        _ if frame.module.is_none() && stack[0].is_c_library() => Actor::Named("the C library"),
        _ if frame.module.is_none() => Actor::Runtime,
        _ => Actor::Named("native code"),
    }
}

fn bytes(count: u64) -> String {
    seamsan_report::counted(count, "byte")
}

/// An offset, written like every other number.
fn signed(number: i64) -> String {
    format!("{}{}", if number < 0 { "-" } else { "" }, seamsan_report::grouped(number.unsigned_abs()))
}
