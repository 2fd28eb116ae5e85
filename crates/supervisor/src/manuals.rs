//! The manual's sections on findings, and completions and man pages made from the command line's own definition.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::cli::Cli;

const FINDINGS: &str = include_str!("../../../docs/findings.md");

fn section(kind: &str) -> Option<&'static str> {
    FINDINGS.split("\n## ").find(|section| section.lines().next() == Some(kind))
}

pub fn explain(kind: &str) -> Result<ExitCode> {
    let section = section(kind).with_context(|| format!("the manual has no section on {kind}"))?;
    write!(std::io::stdout(), "# {section}").context("can't print the explanation")?;
    Ok(ExitCode::SUCCESS)
}

pub fn print_completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "seamsan", &mut script);
    std::io::stdout().write_all(&script).context("can't print the completions")?;
    Ok(ExitCode::SUCCESS)
}

pub fn write_man_pages(folder: &Path) -> Result<ExitCode> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("can't write the man pages to {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use seamsan_report::Kind;

    #[test]
    fn every_kind_has_a_section_with_its_report() {
        for name in Kind::ALL.map(Kind::name) {
            assert!(super::section(name).is_some_and(|section| section.contains(&format!("[{name}]"))), "{name}");
        }
    }
}
