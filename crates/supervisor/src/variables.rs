//! `seamsan env`, and the supervisor that a process with its variables starts for itself.

use std::any::TypeId;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::parser::ValueSource;
use clap::{CommandFactory, Id};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use seamsan_wire::{ATTACH_MARK, COMMAND_VARIABLE, OPTIONS_VARIABLE};

use crate::cli::{Action, Cli, EnvArguments};
use crate::config;
use crate::findings::Filter;
use crate::run::{self, Attached};

/// What is left passes through a shell, a unit file and YAML unquoted.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/').remove(b'=').remove(b'+');
const SEPARATOR: &str = ",";

pub fn print(arguments: &EnvArguments, library: &[u8]) -> Result<ExitCode> {
    // A mistake must show now, and not in the log of every worker.
    Filter::load(&arguments.output)?;
    run::check_options(&arguments.checks)?;
    let library = run::install_library(library, arguments.library_dir.as_deref())?;
    let options: Vec<_> =
        given_options()?.iter().map(|it| percent_encode(it.as_bytes(), ESCAPED).to_string()).collect();
    let command = std::env::current_exe().context("can't find seamsan's own file")?;
    let variables = [
        ("LD_PRELOAD", library.as_os_str()),
        (COMMAND_VARIABLE, command.as_os_str()),
        (OPTIONS_VARIABLE, options.join(SEPARATOR).as_ref()),
    ]
    .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\n"].concat());
    std::io::stdout().write_all(&variables.concat())?;
    Ok(ExitCode::SUCCESS)
}

/// Those on the command line, each as one word. Paths are made absolute, since the processes start elsewhere.
fn given_options() -> Result<Vec<OsString>> {
    let (command, matches) = (Cli::command(), Cli::command().get_matches());
    let (command, matches) =
        command.find_subcommand("env").zip(matches.subcommand_matches("env")).context("no options")?;
    let is_given = |id: &Id| id != "library_dir" && matches.value_source(id.as_str()) == Some(ValueSource::CommandLine);
    let mut words = Vec::new();
    for option in command.get_arguments().filter(|option| is_given(option.get_id())) {
        let name = format!("--{}", option.get_long().unwrap_or_default());
        if !option.get_action().takes_values() {
            words.push(name.into());
            continue;
        }
        for value in matches.get_raw(option.get_id().as_str()).into_iter().flatten() {
            let is_path = option.get_value_parser().type_id() == TypeId::of::<PathBuf>()
                || matches!(name.as_str(), "--own" | "--instrument") && value.as_bytes().contains(&b'/');
            let value = if is_path { std::path::absolute(value)?.into() } else { value.to_owned() };
            words.push([name.as_ref(), value.as_os_str()].join(OsStr::new("=")));
        }
    }
    Ok(words)
}

/// None unless a process has started this one as its supervisor.
pub fn attach_if_asked(library: &[u8]) -> Option<Result<ExitCode>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).take(4).collect();
    let [mark, pid, preloaded] = &arguments[..] else { return None };
    let pid = pid.to_str()?.parse().ok().filter(|_| mark == ATTACH_MARK)?;
    Some(attach(Attached { pid, library: preloaded.into() }, library))
}

fn attach(process: Attached, library: &[u8]) -> Result<ExitCode> {
    let is_ours = std::fs::read(&process.library).is_ok_and(|preloaded| preloaded == library);
    ensure!(is_ours, "{} is of another version of seamsan; run `seamsan env` again", process.library.display());
    let options = std::env::var(OPTIONS_VARIABLE).unwrap_or_default();
    let options =
        options.split_terminator(SEPARATOR).map(|word| OsString::from_vec(percent_decode(word.as_bytes()).collect()));
    let command = std::fs::read(format!("/proc/{}/cmdline", process.pid)).context("can't read the command in /proc")?;
    let command = command.strip_suffix(&[0]).unwrap_or(&command).split(|&byte| byte == 0);
    let command = command.map(|word| OsStr::from_bytes(word).to_owned());
    let words = ["seamsan".into(), "run".into()].into_iter().chain(options).chain(["--".into()]).chain(command);
    let Action::Run(arguments) = config::parse(words.collect())?.action else {
        bail!("the options are not those of a run")
    };
    run::command(&arguments, library, Some(process))
}
