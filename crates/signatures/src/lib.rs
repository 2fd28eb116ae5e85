//! Compares how a program declares a foreign function with how that is defined. It needs no process and no file.
//!
//! Only what changes a value counts. Where that depends on the value, a [`Problem`] comes with the test that tells.
#![forbid(unsafe_code)]

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
mod callbacks;
mod calls;
mod layout;
mod places;
mod pointees;
mod results;
pub mod twins;
pub mod usage;

pub use calls::{compare, without_definition};
pub use layout::{Flaw, is_union};
pub use places::Home;
use seamsan_wire::foreign::{Order, Record, Slot, Test, Type, Watch};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub subject: Subject,
    pub difference: Difference,
    pub weight: Weight,
    /// It is a problem only in a call in which this hits.
    pub watch: Watch,
}

/// The part of the definition that a problem is about. Without a definition it is that of the declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Parameter(usize),
    Result,
}

/// From the gravest down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// The wrong value is passed or stored.
    Proven,
    /// The result is wrong, which matters if the program looks at it at all.
    IfRead,
    /// The result is wrong, but it still tells success from failure.
    IfUsed,
    /// A pointer is lost, which matters once what is left of it is followed.
    IfFollowed,
    /// Correct programs do this too.
    Suspect,
    /// It is only something to watch.
    Lead,
}

/// A type in here is the declared one, unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Difference {
    Missing,
    /// The value is not where the other side looks, or its bits mean something else there.
    Class(Type),
    /// The declared integer is narrower, and the value does not survive that.
    Narrow(Type),
    /// On the stack, the rest of a narrower integer's place is left as it was.
    Unfilled(Type),
    /// The declared result is wider, so it includes bits that the function did not set.
    Wide(Type),
    /// An integer of 32 bits or fewer stands for a pointer.
    Cut(Type),
    /// The same for an argument that comes cut already, if it is an address at all.
    ComesCut,
    Pointee {
        declared: Type,
        defined: Type,
    },
    Layout {
        declared: String,
        defined: Box<Record>,
        flaw: Flaw,
    },
    Order(Order),
    /// The parameter is a callback, of which this part differs.
    Callback {
        part: Subject,
        declared: Type,
        defined: Type,
    },
    /// The parameter is a callback whose type is not known yet.
    Unexamined,
}

impl Problem {
    /// One that every call has.
    fn fixed(subject: Subject, difference: Difference, weight: Weight) -> Self {
        let test = if weight == Weight::Suspect { Test::Once } else { Test::Always };
        Self { subject, difference, weight, watch: Watch { slot: Slot::Call, test } }
    }

    fn when(self, slot: Slot, test: Test) -> Self {
        Self { watch: Watch { slot, test }, ..self }
    }
}

/// Where a function expects a parameter, if that is one place.
pub fn home_of(definition: &seamsan_wire::foreign::Signature, parameter: usize) -> Option<Home> {
    match arch::homes(definition).get(parameter)?.as_slice() {
        &[home] => Some(home),
        _ => None,
    }
}
