//! `seamsan snapshot`: finds the run that a process belongs to, and asks its supervisor.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use seamsan_report::Report;
use seamsan_wire::{Message, Reply, SOCKET_FILE, STATE_FILE};

use crate::cli::SnapshotArguments;
use crate::findings::Filter;
use crate::output::Output;

pub fn command(arguments: &SnapshotArguments) -> Result<ExitCode> {
    let (output, filter, pid) = (Output::prepare(&arguments.output)?, Filter::load(&arguments.output)?, arguments.pid);
    let (folder, is_supervisor) = run_folder(pid)?;
    let mut stream = UnixStream::connect(folder.join(SOCKET_FILE)).context("can't reach the run's seamsan")?;
    stream.write_all(&seamsan_wire::encode(&Message::TakeSnapshot((!is_supervisor).then_some(pid))))?;
    let report = match seamsan_wire::decode(|buffer| stream.read_exact(buffer).is_ok()) {
        Ok(Reply::Report(answer)) => Report::from_json(answer.map_err(|reason| anyhow!(reason))?)?,
        _ => bail!("the run ended before it answered, or belongs to another version of seamsan"),
    };
    crate::write_report(report, &output, filter)
}

/// A watched process has mapped the run's state, and its supervisor has that open.
fn run_folder(pid: u32) -> Result<(PathBuf, bool)> {
    let process = PathBuf::from(format!("/proc/{pid}"));
    let folder_of = |file: &Path| {
        let folder = file.parent().filter(|_| file.ends_with(STATE_FILE))?;
        folder.join(SOCKET_FILE).exists().then(|| folder.to_owned())
    };
    let maps = std::fs::read(process.join("maps")).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => anyhow!("there is no process {pid}"),
        _ => anyhow!("can't look at process {pid}: only its own user can take a snapshot"),
    })?;
    let open = std::fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    let supervised = open.filter_map(|entry| entry.path().read_link().ok()).find_map(|file| folder_of(&file));
    let maps = String::from_utf8_lossy(&maps);
    let joined = || maps.lines().find_map(|line| folder_of(Path::new(&line[line.find('/')?..])));
    let found = supervised.map(|folder| (folder, true)).or_else(|| Some((joined()?, false)));
    found.with_context(|| format!("process {pid} does not run under seamsan, or its run has ended"))
}
