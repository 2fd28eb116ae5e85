//! A process that has the variables of `seamsan env`, and is in no run, starts a supervisor for itself and its children.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use seamsan_platform::loader::LinkMap;
use seamsan_platform::{daemon, environment, memory, os};
use seamsan_wire::{ATTACH_MARK, COMMAND_VARIABLE};

use super::children::Environment;

/// Returns the new run's folder. A process that `has_outlived_run` has no cause to complain.
pub fn start_supervisor(has_outlived_run: bool) -> Option<Vec<u8>> {
    let Some(command) = environment::value(environment::initial(), COMMAND_VARIABLE) else {
        if !has_outlived_run {
            complain("use `seamsan run`, or set all the variables that `seamsan env` prints");
        }
        return None;
    };
    let (pid, library) = (os::pid().to_string(), memory::string_at(LinkMap::own().name()));
    let unwatched = Environment::new(environment::initial(), None, None);
    let folder = daemon::start(&[&command, ATTACH_MARK.as_bytes(), pid.as_bytes(), &library], unwatched.address());
    let folder = folder.filter(|folder| !folder.is_empty());
    if folder.is_none() {
        complain(&format!("{} did not start", String::from_utf8_lossy(&command)));
    }
    folder
}

fn complain(reason: &str) {
    os::write_error(
        format!("seamsan: its library is preloaded, but this process is not checked: {reason}\n").as_bytes(),
    );
}
