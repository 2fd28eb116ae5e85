//! A finding as data. The core and the runtimes fill it in, and only then are its sentences made.

use std::fmt;

use seamsan_report::{Finding, Kind};

use super::{access, bad_free, unset};
use crate::cli::Checks;
use crate::runtimes;

pub struct Draft {
    /// Without its message and help.
    pub finding: Finding,
    pub(super) event: Event,
    pub actor: Actor,
    pub freer: Freer,
    /// The likely cause and its cure.
    pub cause: Option<String>,
    /// What else the user can do.
    pub hints: Vec<String>,
    /// A crash that freed memory could explain.
    pub is_wild_access: bool,
}

pub(super) enum Event {
    Access,
    /// The access was to a block that is no longer known.
    ForgottenAccess,
    FollowedPoison,
    /// A write that was noticed afterwards.
    Damage,
    BadFree(bad_free::BadFree),
    /// `deed` is the actor's.
    Fault {
        deed: String,
        signal: &'static str,
    },
    /// What the actor did.
    Deed(String),
    /// No code is known to have done it.
    Death {
        how: String,
        signal: &'static str,
    },
    Leak,
    Unset(unset::Use),
    /// No runtime changes this sentence.
    Said(String),
    /// What the process sent does not fit together.
    Senseless,
}

/// Who made the access or the free.
#[derive(Clone, PartialEq, Eq)]
pub enum Actor {
    /// Such as "C code".
    Named(&'static str),
    /// A function of the C library.
    Function(String),
    /// Machine code that no file holds.
    Generated,
    /// A runtime's own code, called by a managed frame.
    Runtime,
    /// A runtime's collector, by its name.
    Collector(&'static str),
}

/// Who had freed the block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freer {
    Program,
    Collector,
    /// What the collector runs for an unreachable owner, such as "a finalizer".
    Cleanup(&'static str),
}

impl fmt::Display for Actor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) | Self::Collector(name) => formatter.write_str(name),
            Self::Function(name) => write!(formatter, "{name}()"),
            Self::Generated => formatter.write_str("compiled code"),
            Self::Runtime => formatter.write_str("the runtime"),
        }
    }
}

impl Draft {
    pub(super) fn new(kind: Kind, event: Event) -> Self {
        Self {
            finding: Finding::new(kind, String::new()),
            event,
            actor: Actor::Named("native code"),
            freer: Freer::Program,
            cause: None,
            hints: Vec::new(),
            is_wild_access: false,
        }
    }

    /// For a runtime that knows better than all the advice so far.
    pub fn advise_only(&mut self, cause: impl Into<String>) {
        (self.cause, self.hints) = (Some(cause.into()), Vec::new());
    }

    /// Lets each runtime have its say, and makes the sentences.
    pub(super) fn finish(mut self, checks: &Checks) -> Finding {
        runtimes::ALL.iter().for_each(|runtime| runtime.explain(&mut self, checks));
        let message = match &self.event {
            Event::Access => access::sentence(&self),
            Event::ForgottenAccess => access::forgotten_sentence(&self),
            Event::FollowedPoison => access::poison_sentence(&self),
            Event::Damage => access::damage_sentence(&self),
            Event::BadFree(call) => bad_free::sentence(&self, call),
            Event::Fault { deed, signal } => Some(format!("{} {deed} ({signal})", self.actor)),
            Event::Deed(deed) => Some(format!("{} {deed}", self.actor)),
            Event::Death { how, signal } => Some(format!("{how} ({signal})")),
            Event::Leak => self.finding.leak_sentence(),
            Event::Unset(how) => unset::sentence(&self, how),
            Event::Said(sentence) => Some(sentence.clone()),
            Event::Senseless => None,
        };
        Finding {
            message: message.unwrap_or_else(|| "a process sent a report that makes no sense".into()),
            help: self.cause.into_iter().chain(self.hints).collect(),
            ..self.finding
        }
    }
}
