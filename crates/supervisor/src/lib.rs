//! The `seamsan` command. It starts the program with the preload library, serves the processes of the run, and turns
//! what they send into a report. It trusts nothing that they send.
#![deny(unsafe_code)]

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
mod cli;
mod config;
mod declarations;
mod elf;
mod events;
mod explainers;
mod findings;
#[cfg(test)]
mod fuzzing;
mod growth;
mod hunt;
mod instrumenting;
mod ipython;
mod manuals;
mod mapped;
mod modules;
mod output;
mod project;
mod run;
mod runtime;
mod snapshot;
mod spelling;
mod symbols;
mod variables;

#[path = "../../../runtimes/dialects.rs"]
mod dialects;
#[path = "../../../pools/outside.rs"]
mod pools;
#[path = "../../../runtimes/outside.rs"]
mod runtimes;

use std::process::ExitCode;

use seamsan_report::Report;

use cli::Action;
use output::Output;

/// seamsan itself failed, or can't check the program.
const FAILURE_STATUS: u8 = 125;

/// `library` is the preload library's file.
pub fn main(library: &[u8]) -> ExitCode {
    if let Some(status) = instrumenting::worker::run_if_asked() {
        return status;
    }
    let result = variables::attach_if_asked(library).unwrap_or_else(|| act(library));
    result.unwrap_or_else(|error| {
        if let Some(usage) = error.downcast_ref::<clap::Error>() {
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { FAILURE_STATUS } else { 0 });
        }
        output::say(&format!("{error:#}"));
        ExitCode::from(FAILURE_STATUS)
    })
}

fn act(library: &[u8]) -> anyhow::Result<ExitCode> {
    match config::parse_command_line()?.action {
        Action::Run(arguments) => run::command(&arguments, library, None),
        Action::Hunt(arguments) => hunt::command(&arguments, library),
        Action::Env(arguments) => variables::print(&arguments, library),
        Action::Report(arguments) => merge_reports(&arguments),
        Action::Snapshot(arguments) => snapshot::command(&arguments),
        Action::Kernel(arguments) => ipython::install_kernel(&arguments),
        Action::Explain { kind } => manuals::explain(&kind),
        Action::Completions { shell } => manuals::print_completions(shell),
        Action::Man { folder } => manuals::write_man_pages(&folder),
    }
}

fn merge_reports(arguments: &cli::ReportArguments) -> anyhow::Result<ExitCode> {
    let output = Output::prepare(&arguments.output)?;
    let filter = findings::Filter::load(&arguments.output)?;
    let report = Report::load_and_merge(&arguments.reports)?;
    match &arguments.issue {
        Some(fingerprint) => print_issue(&report, fingerprint),
        None => write_report(report, &output, filter),
    }
}

fn print_issue(report: &Report, fingerprint: &str) -> anyhow::Result<ExitCode> {
    let named: Vec<_> = report.findings.iter().filter(|it| it.fingerprint.starts_with(fingerprint)).collect();
    let [finding] = named[..] else {
        let errors = report.errors().map(|error| format!("  {}  {}\n", error.fingerprint, error.message));
        let how_many = if named.is_empty() { "no finding has" } else { "several findings have" };
        output::say(&format!("{how_many} a fingerprint that starts with `{fingerprint}`. The errors are:"));
        errors.for_each(|line| output::print(&(seamsan_report::text::printable(line.trim_end()) + "\n")));
        return Ok(ExitCode::from(FAILURE_STATUS));
    };
    std::io::Write::write_all(&mut std::io::stdout(), seamsan_report::issue(report, finding).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// For a report that is not of a run of this command's own.
fn write_report(mut report: Report, output: &Output, mut filter: findings::Filter) -> anyhow::Result<ExitCode> {
    for finding in &mut report.findings {
        filter.apply(finding);
        finding.labels.extend(output.labels());
    }
    if let Some(mut events) = output.open_events()? {
        report.errors().for_each(|error| events.add_if_changed(error, report.host.as_deref()));
    }
    report.errors().for_each(|finding| output.print_finding(finding));
    output.finish(&report, &filter)?;
    Ok(ExitCode::from(match report.errors().next() {
        Some(_) => seamsan_wire::ERROR_STATUS as u8,
        None if report.failure.is_some() => FAILURE_STATUS,
        None => 0,
    }))
}
