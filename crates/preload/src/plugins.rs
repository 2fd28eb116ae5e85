//! The runtimes and pools that the library is built with.

use alloc::collections::BTreeSet;

use seamsan_checks::thread::Thread;
use seamsan_checks::{instrumenting, production};
use seamsan_host::Plugin;
use seamsan_process::copies;
use seamsan_process::modules::Whose;
use seamsan_process::modules::{self, Module, Observer};
use seamsan_process::stacks;

const PLUGINS: &[&dyn Plugin] = &[
    &seamsan_python::Python,
    &seamsan_jvm::Jvm,
    #[cfg(target_arch = "x86_64")]
    &seamsan_julia::Julia,
    &seamsan_r::R,
    #[cfg(target_arch = "x86_64")]
    &seamsan_node::Node,
    &seamsan_ruby::Ruby,
    &seamsan_native::Native,
    #[cfg(target_arch = "x86_64")]
    &seamsan_go::Go,
    #[cfg(target_arch = "x86_64")]
    &seamsan_dotnet::DotNet,
    &seamsan_others::Others,
    &seamsan_onnxruntime::OnnxRuntime,
    &seamsan_arrow::Arrow,
    &seamsan_allocators::Allocators,
    &seamsan_glib::GLib,
    &seamsan_hdf5::Hdf5,
];

pub fn at_work() -> impl Iterator<Item = &'static dyn Plugin> {
    PLUGINS.iter().copied().filter(|plugin| !production::is_on() || plugin.works_in_production())
}

/// Shows them the new modules. The caller must be free to wait for the loader's lock, as at `dlsym`.
pub fn announce_modules(thread: &Thread) {
    modules::for_each_newly_ready(|module| {
        thread.in_checker(|| at_work().for_each(|plugin| plugin.module_ready(module)))
    });
}

/// Runs what lists new modules, at a time when none of them has run.
pub fn before_constructors(list: impl FnOnce()) {
    let known: BTreeSet<_> = modules::loaded().map(|module| module.index).collect();
    list();
    for module in modules::loaded().filter(|module| !known.contains(&module.index)) {
        at_work().for_each(|plugin| plugin.module_mapped(module));
    }
}

/// Passes on the changes to the table of modules.
pub struct Changes;

impl Observer for Changes {
    fn is_internal(&self, module: &Module) -> bool {
        PLUGINS.iter().any(|plugin| plugin.is_internal(module))
    }

    fn loaded(&self, module: &Module) {
        stacks::module_loaded(module);
    }

    fn listed(&self, module: &'static Module) {
        let is_ordinary = || module.whose != Whose::Internal && !self.is_internal(module);
        let can_be = || PLUGINS.iter().find_map(|plugin| plugin.can_instrument(module)).unwrap_or_else(is_ordinary);
        if module.is_chosen && can_be() {
            instrumenting::start(module);
        }
    }

    fn unloaded(&self, module: &Module) {
        copies::unload(module);
        stacks::module_unloaded(module);
    }
}
