//! Where a report goes: standard error, and the files that were asked for.

use std::fs::{self, Permissions};
use std::io::{IsTerminal, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use seamsan_report::text::{self, Style};
use seamsan_report::{Finding, Report};
use tempfile::NamedTempFile;

use crate::cli::OutputOptions;
use crate::events::EventLog;
use crate::findings::Filter;

type Format = fn(&Report) -> Vec<u8>;

pub struct Output {
    style: Style,
    files: Vec<(PathBuf, Format)>,
    options: OutputOptions,
    /// The file in the folder of reports that [`Output::begin`] made.
    file_in_folder: Option<PathBuf>,
}

/// Writes to standard error. If that is closed, the exit status and the files still tell.
pub fn print(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Prints one line of seamsan's own.
pub fn say(sentence: &str) {
    print(&format!("seamsan: {}\n", text::printable(sentence)));
}

impl Output {
    /// Fails if a file could not be written, so that no run is wasted.
    pub fn prepare(options: &OutputOptions) -> Result<Self> {
        let formats: [(_, Format); 6] = [
            (&options.json, |report| Report::to_json(report).into()),
            (&options.sarif, |report| seamsan_report::sarif(report).into()),
            (&options.xml, |report| seamsan_report::valgrind_xml(report).into()),
            (&options.log_file, |report| seamsan_report::valgrind_log(report).into()),
            (&options.html, |report| seamsan_report::html(report).into()),
            (&options.pprof, seamsan_report::pprof),
        ];
        let files: Vec<_> = formats.into_iter().filter_map(|(path, format)| Some((path.clone()?, format))).collect();
        for (path, _) in &files {
            check_writable(path).with_context(|| cannot_write(path))?;
        }
        if let Some(folder) = &options.report_dir {
            fs::create_dir_all(folder).and_then(|()| draft_in(folder)).with_context(|| cannot_write(folder))?;
        }
        let forbids_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
        let style = Style {
            colour: std::io::stderr().is_terminal() && !forbids_colour,
            full_stacks: options.full_stacks,
            directory: std::env::current_dir().context("can't find the working directory")?,
        };
        Ok(Self { style, files, options: options.clone(), file_in_folder: None })
    }

    /// Writes what stands until the run is over, so that a run which is killed leaves no earlier verdict in place.
    pub fn begin(&mut self, unfinished: &Report) -> Result<()> {
        if let Some(folder) = &self.options.report_dir {
            self.file_in_folder = Some(add_to_folder(folder, unfinished).with_context(|| cannot_write(folder))?);
        }
        self.update(unfinished)
    }

    /// Writes the report of a run that goes on.
    pub fn update(&self, unfinished: &Report) -> Result<()> {
        let identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        let baseline = self.options.baseline.as_deref().and_then(identity);
        for (path, format) in &self.files {
            // A stream would get every report, and a baseline that is being renewed must outlast such a run.
            let is_stream =
                is_written_in_place(path) && (!path.is_file() || path.starts_with("/dev") || path.starts_with("/proc"));
            if !is_stream && (baseline.is_none() || identity(path) != baseline) {
                write(path, &format(unfinished)).with_context(|| cannot_write(path))?;
            }
        }
        self.file_in_folder.iter().try_for_each(|path| write(path, unfinished.to_json().as_bytes()))
    }

    pub fn open_events(&self) -> Result<Option<EventLog>> {
        self.options.events.as_deref().map(EventLog::open).transpose()
    }

    pub fn labels(&self) -> impl Iterator<Item = String> {
        self.options.label.iter().cloned()
    }

    pub fn wants_profile(&self) -> bool {
        self.options.pprof.is_some() || self.options.html.is_some()
    }

    /// Whether notes are written anywhere. On the terminal they are only counted.
    pub fn keeps_notes(&self) -> bool {
        !self.files.is_empty() || self.options.report_dir.is_some()
    }

    pub fn print_finding(&self, finding: &Finding) {
        print(&self.render(finding, &self.style));
    }

    /// For a test runner, which may put it in a file.
    pub fn plain_text(&self, finding: &Finding) -> String {
        self.render(finding, &Style { colour: false, ..self.style.clone() })
    }

    fn render(&self, finding: &Finding, style: &Style) -> String {
        let rule = self.options.print_suppressions.then(|| seamsan_report::rule_for(finding) + "\n");
        text::finding(finding, style) + &rule.unwrap_or_default()
    }

    /// Prints the summary and writes every file that can be written.
    pub fn finish(&self, report: &Report, filter: &Filter) -> Result<()> {
        match report.failure.as_ref().filter(|_| report.ending.is_none() && report.merged_runs.is_none()) {
            Some(refusal) => say(refusal),
            None => {
                if self.options.list_unused_suppressions {
                    filter.unused_rules().for_each(|rule| say(&format!("unused suppression: {rule}")));
                }
                print(&text::summary(report, &self.style));
            }
        }
        self.write_files(report)
    }

    pub fn write_files(&self, report: &Report) -> Result<()> {
        let files =
            self.files.iter().map(|(path, format)| write(path, &format(report)).with_context(|| cannot_write(path)));
        let in_folder = self.options.report_dir.iter().map(|folder| {
            match &self.file_in_folder {
                Some(path) => write(path, report.to_json().as_bytes()),
                None => add_to_folder(folder, report).map(drop),
            }
            .with_context(|| cannot_write(folder))
        });
        files.chain(in_folder).collect::<Vec<_>>().into_iter().collect()
    }
}

fn cannot_write(path: &Path) -> String {
    format!("can't write the report to {}", path.display())
}

/// A pipe, a device or a link such as /dev/stdout is written through, and not replaced.
fn is_written_in_place(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file())
}

fn check_writable(path: &Path) -> Result<()> {
    if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        bail!("it is a folder");
    }
    if path.exists() {
        nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).map_err(std::io::Error::from)?;
    }
    if !is_written_in_place(path) {
        draft_in(folder_of(path))?;
    }
    Ok(())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn draft_in(folder: &Path) -> std::io::Result<NamedTempFile> {
    let draft =
        tempfile::Builder::new().prefix(".seamsan-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    // The draft's own name would only confuse.
    draft.map_err(|error| error.kind().into())
}

fn finished_draft(folder: &Path, contents: &[u8]) -> std::io::Result<NamedTempFile> {
    let draft = draft_in(folder)?;
    draft.as_file().write_all(contents)?;
    Ok(draft)
}

/// A reader sees the old file or the whole new one.
fn write(path: &Path, contents: &[u8]) -> Result<()> {
    if is_written_in_place(path) {
        return Ok(fs::write(path, contents)?);
    }
    finished_draft(folder_of(path), contents)?.persist(path).map_err(|error| error.error)?;
    Ok(())
}

/// Hosts and containers that share the folder may repeat each other's names and pids, so the draft's random name stays.
fn add_to_folder(folder: &Path, report: &Report) -> Result<PathBuf> {
    let draft = finished_draft(folder, report.to_json().as_bytes())?;
    let name = draft.path().file_name().unwrap_or_default().to_string_lossy();
    let path = folder.join(format!("{}-{}.json", name.trim_start_matches('.'), std::process::id()));
    draft.persist_noclobber(&path).map_err(|error| error.error)?;
    Ok(path)
}
