//! Extension modules that were built for another NumPy than the one that they run on.

use std::path::Path;

use seamsan_report::{Frame, file_name};

use crate::arch::callee::table_index;
use crate::explainers::facts::AbiMismatch;
use crate::findings::library;
use crate::modules::{ModuleFile, Modules};

const CORE: &str = "_multiarray_umath.";

pub fn mismatch(stack: &[Frame], modules: &Modules) -> Option<AbiMismatch> {
    let is_core = |path: &str| file_name(path).starts_with(CORE);
    let numpy = modules.all().into_iter().rfind(|module| is_core(&module.path.to_string_lossy()))?;
    let outside_numpy =
        |frame: &Frame| !frame.inlined && !frame.internal && frame.module.as_deref().is_some_and(|it| !is_core(it));
    let (inner, outer) = stack.split_at(stack.iter().position(outside_numpy)?);
    let caller = outer.first().filter(|_| !inner.iter().any(Frame::is_managed))?;
    let module = modules.at(Path::new(caller.module.as_ref()?))?;
    let has_text = |text: &str| module.inspect(|elf| elf.section_contains(".rodata", text.as_bytes())) == Some(true);
    let described = |built_for: &str, deed, cure: &str| {
        let [module, host] = [&module, &numpy].map(|file| file.path.to_string_lossy().into_owned());
        let packages = [library::package(&module), library::package(&host)];
        Some(AbiMismatch { module, host, built_for: built_for.into(), deed, cure: cure.into(), packages })
    };
    if !has_text("_ARRAY_API") {
        return None;
    }
    let is_in_numpy = inner.iter().any(|frame| frame.module.as_deref().is_some_and(is_core));
    let is_wild_call = !inner.is_empty() && inner.iter().all(|frame| frame.module.is_none());
    let entry = module.inspect(|elf| table_index(elf, caller.offset?))?.filter(|_| is_in_numpy || is_wild_call);
    if let Some((entry, last)) = entry.zip(last_entry(&numpy)).filter(|(entry, last)| entry > last) {
        let deed = format!("it called entry {entry} of NumPy's table of functions, which here ends at {last}.");
        return described(
            "a newer NumPy",
            Some(deed),
            "upgrade NumPy, or pin a version of the module that was built for this one.",
        );
    }
    // NumPy 2 has renamed the package from which a module takes the table, and has changed the layout of a dtype.
    let is_numpy_2 = numpy.path.parent()?.ends_with("_core");
    if is_numpy_2 && has_text("numpy.core") && !has_text("_core") {
        let is_in_wrapper = |frame: &Frame| {
            frame.name().is_some_and(|name| name.contains("pybind11::array") || name.contains("pybind11::dtype"))
        };
        let deed = (is_in_numpy || inner.iter().chain([caller]).any(is_in_wrapper))
            .then(|| "it reads a dtype by the layout of NumPy 1.".into());
        return described(
            "NumPy 1",
            deed,
            "pin numpy<2, or rebuild the module, with pybind11 2.12 or later if it uses that.",
        );
    }
    None
}

/// NumPy installs the header that names each entry of its table.
fn last_entry(numpy: &ModuleFile) -> Option<u64> {
    let header = std::fs::read_to_string(numpy.path.with_file_name("include/numpy/__multiarray_api.h")).ok()?;
    header.split("PyArray_API[").skip(1).filter_map(|rest| rest.split_once(']')?.0.parse().ok()).max()
}
