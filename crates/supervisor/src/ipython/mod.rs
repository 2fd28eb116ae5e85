//! IPython and Jupyter: the start-up file that shows findings in their cell, and the command that installs a kernel.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

use crate::cli::{Cli, KernelArguments};
use crate::output;

const STARTUP: &str = include_str!("startup.py");
const PROGRAMS: [&str; 5] = ["ipython", "ipython3", "IPython", "ipykernel", "ipykernel_launcher"];

/// Whether the command is IPython or a kernel, or starts kernels.
pub fn is_started_by(command: &[OsString]) -> bool {
    let mut names = command.iter().filter_map(|word| Path::new(word).file_name()?.to_str());
    names.any(|name| PROGRAMS.contains(&name) || name == "jupyter" || name.starts_with("jupyter-"))
}

/// The variables that make IPython run the start-up file, which goes on to the user's own.
pub fn environment(command: &[OsString], run_folder: &Path) -> Result<Vec<(&'static str, OsString)>> {
    if !is_started_by(command) {
        return Ok(Vec::new());
    }
    let path = run_folder.join("startup.py");
    std::fs::write(&path, STARTUP).with_context(|| format!("can't write {}", path.display()))?;
    // A kernel's seamsan may have been started under another, which has done this already.
    let users = ["SEAMSAN_PYTHONSTARTUP", "PYTHONSTARTUP"].into_iter().find_map(std::env::var_os).unwrap_or_default();
    Ok(vec![("PYTHONSTARTUP", path.into()), ("SEAMSAN_PYTHONSTARTUP", users)])
}

pub fn install_kernel(arguments: &KernelArguments) -> Result<ExitCode> {
    let KernelArguments { python, name, prefix, options } = arguments;
    let seamsan = std::env::current_exe().context("can't find the seamsan command")?;
    let python = match python {
        Some(python) => which::which(python).with_context(|| format!("can't find {}", python.display()))?,
        None => default_python(&seamsan)?,
    };
    let text = |path: &Path| path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not in UTF-8"));
    let mut command = vec![text(&seamsan)?, "run".into()];
    command.extend(options.iter().cloned().chain(["--".into(), text(&python)?]));
    command.extend(["-m", "ipykernel_launcher", "-f", "{connection_file}"].map(String::from));
    // Jupyter would only say that the kernel died.
    Cli::try_parse_from(&command)?;
    let description = serde_json::json!({
        "argv": command,
        "display_name": format!("Python ({name})"),
        "language": "python",
        // A signal to the process group would reach the kernel twice, since seamsan passes it on.
        "interrupt_mode": "message",
    });

    // Jupyter knows where its kernels belong, and which names it allows.
    const INSTALL: &str = "import sys, ipykernel, jupyter_client.kernelspec as specs
_, folder, name, prefix = sys.argv
print(specs.KernelSpecManager().install_kernel_spec(folder, name, user=not prefix, prefix=prefix or None))";
    let draft = tempfile::tempdir().context("can't make a temporary folder")?;
    let folder = draft.path().join("kernel");
    std::fs::create_dir(&folder)
        .and_then(|()| std::fs::write(folder.join("kernel.json"), format!("{description:#}\n")))
        .context("can't write the kernel's description")?;
    let done = Command::new(&python)
        .args(["-c", INSTALL])
        .args([folder, name.into(), prefix.clone().unwrap_or_default()])
        .output()
        .with_context(|| format!("can't run {}", python.display()))?;
    let last_line = |bytes: &[u8]| String::from_utf8_lossy(bytes).lines().last().unwrap_or_default().to_owned();
    ensure!(done.status.success(), "{} could not install the kernel: {}", python.display(), last_line(&done.stderr));
    output::say(&format!("installed the kernel \"Python ({name})\" in {}", last_line(&done.stdout)));
    Ok(ExitCode::SUCCESS)
}

/// That of the environment into which seamsan was installed, or else the PATH's.
fn default_python(seamsan: &Path) -> Result<PathBuf> {
    let candidates = [seamsan.with_file_name("python3"), "python3".into(), "python".into()];
    match candidates.iter().find_map(|python| which::which(python).ok()) {
        Some(python) => Ok(python),
        None => bail!("there is no Python next to seamsan or on the PATH; name one with --python"),
    }
}
