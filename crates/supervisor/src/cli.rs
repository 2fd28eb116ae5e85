//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use seamsan_report::Kind;
use seamsan_wire::{Fill, Pattern};

/// Tells why a program that mixes languages crashes, leaks or computes wrongly.
#[derive(Parser)]
#[command(name = "seamsan", version, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a command once and check it, with its children
    #[command(after_help = EXIT_STATUSES)]
    Run(RunArguments),
    /// Run a command many times, under stricter and stricter settings, until a bug is pinned to its line
    ///
    /// The command runs again from its start each time, so it must be safe to repeat. Only the first run's output is
    /// shown. The hunt ends with the `seamsan run` command that reproduces what it found.
    #[command(after_help = EXIT_STATUSES)]
    Hunt(HuntArguments),
    /// Print variables under which a process is checked as by `seamsan run`, with no prefix before its command
    ///
    /// Each line is NAME=value, and no value has a space or a quote. The process keeps its id and its exit status.
    Env(EnvArguments),
    /// Merge saved JSON reports and write them in any format
    Report(ReportArguments),
    /// Show what a process under seamsan holds, what has grown and what it has lost; the process goes on
    Snapshot(SnapshotArguments),
    /// Install a Jupyter kernel that runs under seamsan, and shows each finding in its cell
    Kernel(KernelArguments),
    /// Explain a kind of finding, with a small program, its report and the cure
    Explain {
        #[arg(value_parser = PossibleValuesParser::new(Kind::ALL.map(Kind::name)))]
        kind: String,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder, such as ~/.local/share/man/man1
    Man {
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: PathBuf,
    },
}

/// What `malloc` promises. With less, a correct program may fail.
pub const MALLOC_ALIGN: usize = 16;

const EXIT_STATUSES: &str = "Exit status: 23 if any process had an error, else the command's own. \
    125 if seamsan failed or can't check the command, 126 if that can't be run, 127 if it was not found.";

#[derive(Args)]
pub struct RunArguments {
    /// At an error, hold the process until a debugger attaches
    #[arg(long)]
    pub gdb: bool,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct HuntArguments {
    /// Go through all settings up to N times, each with a new seed [default: once, or until the time limit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub repeat: Option<u64>,
    /// Stop hunting after this long, as in 90s or 10m; a run in progress is killed
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub time_limit: Option<Duration>,
    /// Show the command's output in every run
    #[arg(long)]
    pub show_output: bool,
    #[command(flatten)]
    pub target: Target,
}

/// What `run` and `hunt` have in common.
#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    pub checks: Checks,
    #[command(flatten)]
    pub output: OutputOptions,
    #[command(flatten)]
    pub config: ConfigOptions,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", value_hint = ValueHint::CommandWithArguments)]
    #[arg(help_heading = None)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct EnvArguments {
    /// Put seamsan's library into this folder, for other users or machines [default: this user's cache]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub library_dir: Option<PathBuf>,
    #[command(flatten)]
    pub checks: Checks,
    #[command(flatten)]
    pub output: OutputOptions,
    #[command(flatten)]
    pub config: ConfigOptions,
}

#[derive(Args)]
pub struct ReportArguments {
    /// Print only this finding, as Markdown for another project's tracker; the start of its fingerprint will do
    #[arg(long, value_name = "FINGERPRINT")]
    pub issue: Option<String>,
    #[command(flatten)]
    pub output: OutputOptions,
    #[command(flatten)]
    pub config: ConfigOptions,
    /// JSON reports, or folders of them
    #[arg(required = true, value_name = "FILE_OR_DIR", help_heading = None)]
    pub reports: Vec<PathBuf>,
}

#[derive(Args)]
pub struct SnapshotArguments {
    /// The process, or seamsan's own for all of its run
    pub pid: u32,
    #[command(flatten)]
    pub output: OutputOptions,
}

#[derive(Args)]
pub struct KernelArguments {
    /// The interpreter, which needs ipykernel [default: the one next to seamsan, or else on the PATH]
    #[arg(long, value_name = "FILE")]
    pub python: Option<PathBuf>,
    /// The kernel's name in Jupyter; one of that name is replaced
    #[arg(long, default_value = "seamsan")]
    pub name: String,
    /// Install it into this environment, and not for this user
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub prefix: Option<PathBuf>,
    /// Options for `seamsan run`
    #[arg(last = true, value_name = "OPTIONS")]
    pub options: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct ConfigOptions {
    /// Read settings from this file [default: seamsan.toml, or [tool.seamsan] of pyproject.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Read no settings file
    #[arg(long, conflicts_with = "config")]
    pub no_config: bool,
}

#[derive(Args, Clone, PartialEq)]
#[command(next_help_heading = "Checks")]
pub struct Checks {
    /// Check every heap access of this module or package too; `all` takes every one, and `none` not even your own
    #[arg(long, value_name = "NAME")]
    pub instrument: Vec<OsString>,
    /// Watch only a sample of the blocks, which is cheap enough to leave on; a finding never ends the process
    #[arg(long, conflicts_with_all = ["instrument", "races", "thorough", "guard_site", "gc_stress", "fill"])]
    pub production: bool,
    /// With --production, take a sample each time that about so much was allocated
    #[arg(long, value_name = "SIZE", default_value = "8MB", value_parser = parse_interval)]
    pub sample_interval: u64,
    /// Look for data races in instrumented code
    #[arg(long)]
    pub races: bool,
    /// Guard every block that memory allows, and check every pointer into the stack
    #[arg(long)]
    pub thorough: bool,
    /// Guard every block from this call, named by its frame's module and offset, as in libreader.so+0x11a8
    #[arg(long, value_name = "CALL", value_parser = parse_call)]
    pub guard_site: Vec<Call>,
    /// Which side of a block its guard page is on
    #[arg(long, value_name = "SIDE", default_value = "after")]
    pub guard: GuardSide,
    /// Align guarded blocks from malloc to N, so that a read into the padding faults too
    #[arg(long, value_name = "N", default_value = "16", value_parser = parse_alignment)]
    pub align: usize,
    /// How pages are closed [default: madvise from Linux 6.13 on, else mprotect]
    #[arg(long, value_name = "METHOD")]
    pub guard_method: Option<GuardMethod>,
    /// Collect garbage at the moments that expose a missing root, fence, PROTECT or mark
    #[arg(long)]
    pub gc_stress: bool,
    /// Fill all of each new block with `zeros`, `ones`, `junk` or `noise` [default: junk, as far as that is cheap]
    #[arg(long, value_name = "WHAT", value_parser = parse_fill)]
    pub fill: Option<Fill>,
    /// What a process does at an error [default: stop, but continue with --production]
    #[arg(long, value_name = "WHAT", overrides_with = "keep_going")]
    pub on_error: Option<OnError>,
    /// The same as --on-error continue
    #[arg(long, overrides_with = "on_error")]
    pub keep_going: bool,
    /// Which lost blocks are errors
    #[arg(long, value_name = "WHICH", default_value = "own")]
    pub leaks: Leaks,
    /// Memory that keeps growing is an error, whether or not something still points to it
    #[arg(long)]
    pub growth: bool,
    /// Treat this module or folder as your own code, wherever it is installed
    #[arg(long, value_name = "NAME")]
    pub own: Vec<OsString>,
    /// Change which blocks are sampled
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,
    /// Wait this long for children that outlive the command [default: a few seconds, for those that are ending]
    #[arg(long, value_name = "TIME", value_parser = parse_wait)]
    pub wait_children: Option<Duration>,
    /// For a hunt: calls of the functions that hold these places take turns.
    #[arg(skip)]
    pub turns: Vec<Call>,
}

impl Checks {
    pub const ALL_MODULES: &str = "all";
    pub const NO_MODULES: &str = "none";

    /// The values of `--instrument` that count. `none` undoes what stands before it, such as a settings file's.
    pub fn instrumented(&self) -> &[OsString] {
        self.instrument.rsplit(|name| name == Self::NO_MODULES).next().unwrap_or_default()
    }

    pub fn instruments_all(&self) -> bool {
        self.instrumented().iter().any(|name| name == Self::ALL_MODULES)
    }

    pub fn instruments_own(&self) -> bool {
        !self.production && self.instrumented().len() == self.instrument.len()
    }

    pub fn on_error(&self) -> OnError {
        self.on_error.unwrap_or(if self.keep_going || self.production { OnError::Continue } else { OnError::Stop })
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Reports")]
pub struct OutputOptions {
    /// Also write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also write the report as SARIF 2.1.0
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Also write the report as Valgrind's XML
    #[arg(long, value_name = "FILE")]
    pub xml: Option<PathBuf>,
    /// Also write the report as text, with the lines of Valgrind's that CTest counts
    #[arg(long, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    /// Also write the report as one HTML page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Also write the memory that is held, by stack, in pprof's format
    #[arg(long, value_name = "FILE")]
    pub pprof: Option<PathBuf>,
    /// Also write the JSON report to a file of its own in this folder
    #[arg(long, value_name = "DIR")]
    pub report_dir: Option<PathBuf>,
    /// Append a line of JSON to this file for each error as it happens, and again as it repeats
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
    /// Put this on the run's findings and events
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_label)]
    pub label: Vec<String>,
    /// Print every frame of each stack
    #[arg(long)]
    pub full_stacks: bool,
    /// Turn the findings that match these rules into notes; seamsan's, LeakSanitizer's or Valgrind's format
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Print a suppression rule for each error
    #[arg(long)]
    pub print_suppressions: bool,
    /// List the suppression rules that matched nothing
    #[arg(long)]
    pub list_unused_suppressions: bool,
    /// Fail only on findings that this JSON report does not have
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
}

/// A place in machine code.
#[derive(Clone, PartialEq)]
pub struct Call {
    pub module: String,
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum GuardSide {
    After,
    Before,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum GuardMethod {
    Madvise,
    Mprotect,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Leaks {
    /// Do not look for leaks
    Off,
    /// Those that your own code allocates, or keeps losing through a library
    Own,
    /// Every lost block
    All,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OnError {
    /// Exit with status 23
    Stop,
    /// Go on
    Continue,
    /// Go on, and throw the finding as an exception in the Python or Java code that made the call
    Raise,
}

fn parse_label(text: &str) -> Result<String, &'static str> {
    text.split_once('=').filter(|(name, _)| !name.is_empty()).map(|_| text.into()).ok_or("it must be NAME=VALUE")
}

fn parse_interval(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|bytes| (1000..=1_000_000_000_000).contains(bytes))
        .ok_or("it must be a size from 1kB to 1TB, such as 2MB")
}

fn parse_alignment(text: &str) -> Result<usize, &'static str> {
    let is_valid = |align: &usize| align.is_power_of_two() && *align <= 4096;
    text.parse().ok().filter(is_valid).ok_or("it must be a power of two from 1 to 4096")
}

pub const FILLS: [(&str, Pattern); 4] =
    [("zeros", Pattern::Zeros), ("ones", Pattern::Ones), ("junk", Pattern::Junk), ("noise", Pattern::Noise(0))];

fn parse_fill(text: &str) -> Result<Fill, &'static str> {
    let (_, pattern) =
        FILLS.into_iter().find(|&(name, _)| name == text).ok_or("it must be zeros, ones, junk or noise")?;
    Ok(Fill { pattern, sites: None, length: usize::MAX })
}

fn parse_call(text: &str) -> Result<Call, &'static str> {
    let parse = |(module, digits): (&str, &str)| {
        Some(Call { module: module.into(), offset: u64::from_str_radix(digits, 16).ok()? })
    };
    text.rsplit_once("+0x").and_then(parse).ok_or("it must be a module and an offset, as in libreader.so+0x11a8")
}

/// A bare number counts seconds.
fn parse_wait(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let time = humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")));
    time.ok().filter(|time| *time <= YEAR).ok_or(NOT_A_TIME)
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    Some(parse_wait(text)?).filter(|time| !time.is_zero()).ok_or(NOT_A_TIME)
}

const NOT_A_TIME: &str = "it must be a time such as 90s, 10m or 2h, up to a year";
