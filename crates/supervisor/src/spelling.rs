//! Writes settings as the options that would give them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use clap::ValueEnum;

use seamsan_wire::Pattern;

use crate::cli::{Checks, FILLS, GuardSide, Leaks, MALLOC_ALIGN, Target};

/// Those of the options that a hunt varies and that are not at their defaults.
pub fn varied_options(checks: &Checks) -> Vec<String> {
    let sites = checks.guard_site.iter().map(|call| quoted(format!("{}+{:#x}", call.module, call.offset)));
    let options = [
        checks.gc_stress.then(|| "--gc-stress".into()),
        checks.races.then(|| "--races".into()),
        checks.thorough.then(|| "--thorough".into()),
        (checks.guard == GuardSide::Before).then(|| "--guard before".into()),
        (checks.align != MALLOC_ALIGN).then(|| format!("--align {}", checks.align)),
        checks.fill.as_ref().and_then(|fill| fill_option(fill.pattern)),
        (checks.seed != 0).then(|| format!("--seed {}", checks.seed)),
    ];
    let modules = checks.instrument.iter().map(|name| format!("--instrument {}", quoted(name)));
    options.into_iter().flatten().chain(sites.map(|site| format!("--guard-site {site}"))).chain(modules).collect()
}

pub fn fill_option(pattern: Pattern) -> Option<String> {
    match pattern {
        Pattern::Noise(seed @ 1..) => Some(format!("--fill noise --seed {seed}")),
        _ => FILLS.into_iter().find(|&(_, named)| named == pattern).map(|(name, _)| format!("--fill {name}")),
    }
}

/// The `seamsan run` command that does what one run did.
pub fn run_command(checks: &Checks, Target { output, config, command, .. }: &Target) -> String {
    let mut words = vec!["seamsan run".to_owned()];
    // What a named file has set is spelled out here, and no other file may add to it.
    words.extend((config.no_config || config.config.is_some()).then(|| "--no-config".into()));
    words.extend(varied_options(checks));
    words.extend(checks.keep_going.then(|| "--keep-going".into()));
    words.extend(checks.on_error.map(|action| format!("--on-error {}", name(action))));
    words.extend(checks.production.then(|| format!("--production --sample-interval {}", checks.sample_interval)));
    words.extend(checks.growth.then(|| "--growth".into()));
    words.extend(checks.guard_method.map(|method| format!("--guard-method {}", name(method))));
    words.extend((checks.leaks != Leaks::Own).then(|| format!("--leaks {}", name(checks.leaks))));
    words.extend(checks.own.iter().map(|own| format!("--own {}", quoted(own))));
    words.extend(output.suppressions.iter().map(|file| format!("--suppressions {}", quoted(file))));
    words.extend(output.baseline.iter().map(|file| format!("--baseline {}", quoted(file))));
    words.push("--".into());
    words.extend(command.iter().map(quoted));
    words.join(" ")
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// A word that the terminal would show differently, such as a script of several lines, is written with escapes.
fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    let plain = word.to_str().filter(|&text| seamsan_report::text::printable(text) == text);
    match plain.and_then(|text| shlex::try_quote(text).ok()) {
        Some(quoted) => quoted.into_owned(),
        None => format!("$'{}'", word.as_bytes().escape_ascii()),
    }
}
