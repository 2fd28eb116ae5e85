//! What the supervisor knows of single libraries. This file is a module of that crate.

#[path = "openblas/outside.rs"]
mod openblas;

use seamsan_report::Finding;

use crate::runtime::Excuse;

pub const EXCUSES: [fn(&Finding) -> Option<Excuse>; 1] = [openblas::excuse];
