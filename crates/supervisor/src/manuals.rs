//! Shell completions and man pages, made from the command line's own definition.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::cli::Cli;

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
