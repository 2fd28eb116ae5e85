//! Foreign calls through Fiddle. Its pointers have no types, so libffi tells all that there is.

use seamsan_host::foreign::{Interface, libffi};
use seamsan_host::hooks::Hook;
use seamsan_host::modules::Module;
use seamsan_host::run;

static BEFORE_LIBFFI: Hook = Hook {
    enter: |call, function| {
        libffi::on_call(Interface::Fiddle, call);
        function
    },
    leave: None,
};

pub fn module_ready(module: &'static Module) {
    if module.file_name() == b"fiddle.so" && !libffi::follow(module, &BEFORE_LIBFFI) {
        run::unwatched("calls through Fiddle were not compared: its libffi was not found");
    }
}
