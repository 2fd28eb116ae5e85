//! Settings files. Each setting becomes the option of its name, placed before those of the command line.

mod memcheck;
mod near_misses;

use std::any::TypeId;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, CommandFactory, Parser};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::cli::{Action, Cli, ConfigOptions};

const OWN_FILE: &str = "seamsan.toml";
const PROJECT_FILE: &str = "pyproject.toml";
const NOT_SETTINGS: [&str; 3] = ["config", "no-config", "help"];

struct File {
    path: PathBuf,
    text: String,
}

pub fn parse_command_line() -> Result<Cli> {
    parse(memcheck::translate(std::env::args_os().collect()))
}

pub fn parse(mut words: Vec<OsString>) -> Result<Cli> {
    let cli = Cli::try_parse_from(&words)?;
    let (action, options) = match &cli.action {
        Action::Run(arguments) => ("run", &arguments.target.config),
        Action::Hunt(arguments) => ("hunt", &arguments.target.config),
        Action::Report(arguments) => ("report", &arguments.config),
        // Each process that gets the variables reads the file for itself.
        Action::Env(_)
        | Action::Snapshot(_)
        | Action::Kernel(_)
        | Action::Explain { .. }
        | Action::Completions { .. }
        | Action::Man { .. } => {
            return Ok(cli);
        }
    };
    let file = match &options.config {
        Some(path) => Some(File::read(path.clone())?),
        None if options.no_config => None,
        None => find()?,
    };
    // Merging makes no run whose summary could say so.
    if action == "report" {
        passed_over(options).iter().for_each(|sentence| crate::output::say(sentence));
    }
    let Some(file) = file else { return Ok(cli) };
    words.splice(2..2, file.options(action)?);
    Ok(Cli::try_parse_from(words)?)
}

/// One sentence for each misspelt file or table, whose settings have had no effect.
pub fn passed_over(options: &ConfigOptions) -> Vec<String> {
    match &options.config {
        // A pipe can be read only once.
        Some(path) if path.is_file() => File::read(path.clone()).iter().flat_map(near_misses::tables).collect(),
        None if !options.no_config => folders().iter().flatten().flat_map(|it| near_misses::in_folder(it)).collect(),
        _ => Vec::new(),
    }
}

/// From the working directory up to the root of the repository. Outside one, the folders above are somebody else's.
fn folders() -> Result<Vec<PathBuf>> {
    let directory = std::env::current_dir().context("can't find the working directory")?;
    let levels = directory.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    Ok((0..=levels).map(|level| "../".repeat(level).into()).collect())
}

fn find() -> Result<Option<File>> {
    for folder in folders()? {
        for path in [OWN_FILE, PROJECT_FILE].map(|name| folder.join(name)).into_iter().filter(|path| path.exists()) {
            let file = File::read(path)?;
            // Mistakes in a project file that has nothing for seamsan must not stop it.
            if file.path.ends_with(OWN_FILE) || file.text.contains("seamsan") && file.settings()?.is_some() {
                return Ok(Some(file));
            }
        }
    }
    Ok(None)
}

impl File {
    fn read(path: PathBuf) -> Result<Self> {
        let bytes = std::fs::read(&path).with_context(|| format!("can't read the settings in {}", path.display()))?;
        Ok(Self { text: encoding_rs::UTF_8.decode(&bytes).0.into_owned(), path })
    }

    fn place(&self, offset: usize) -> String {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        format!("{}:{line}", self.path.display())
    }

    /// Any file may have them under `[tool.seamsan]`, and one that is not pyproject.toml at its top.
    fn settings(&self) -> Result<Option<DeTable<'_>>> {
        let located = |error: toml::de::Error| {
            anyhow!("{}: {}", self.place(error.span().map_or(0, |span| span.start)), error.message())
        };
        let top = DeTable::parse(&self.text).map_err(located)?.into_inner();
        let is_project = self.path.ends_with(PROJECT_FILE);
        match top.get("tool").and_then(|tool| tool.get_ref().get("seamsan")).filter(|_| is_project || top.len() == 1) {
            Some(section) => match section.get_ref() {
                DeValue::Table(table) => Ok(Some(table.clone())),
                _ => bail!("{}: tool.seamsan must be a table", self.place(section.span().start)),
            },
            None => Ok((!is_project).then_some(top)),
        }
    }

    /// The settings that apply to an action. The others are checked all the same.
    fn options(&self, action: &str) -> Result<Vec<OsString>> {
        let settings = self.settings()?.with_context(|| format!("{} has no [tool.seamsan]", self.path.display()))?;
        let mut options = Vec::new();
        for (key, value) in &settings {
            let name = key.get_ref().replace('_', "-");
            let words = self.option(&name, value).with_context(|| self.place(key.span().start))?;
            // A merged report must not join those that it was merged from.
            if definition(action, &name).is_some() && (action, name.as_str()) != ("report", "report-dir") {
                options.extend(words);
            }
        }
        Ok(options)
    }

    fn option(&self, name: &str, value: &Spanned<DeValue>) -> Result<Vec<OsString>> {
        let known = ["run", "hunt"].into_iter().find_map(|action| Some((action, definition(action, name)?)));
        let (action, option) = known.with_context(|| {
            format!(
                "`{name}` is not a setting; settings are named like the options of `seamsan run` and `seamsan hunt`"
            )
        })?;
        let values = match (option.get_action(), value.get_ref()) {
            (ArgAction::SetTrue, &DeValue::Boolean(is_on)) => {
                return Ok(is_on.then(|| format!("--{name}").into()).into_iter().collect());
            }
            (ArgAction::SetTrue, _) => bail!("`{name}` must be true or false, without quotes"),
            (ArgAction::Append, DeValue::Array(values)) => values.iter().collect(),
            _ => vec![value],
        };
        let word = |value: &Spanned<DeValue>| {
            let mut word = OsString::from(format!("--{name}="));
            word.push(self.text_of(value.get_ref(), name, &option)?);
            match Cli::try_parse_from(["seamsan".into(), action.into(), word.clone(), "command".into()]) {
                Ok(_) => Ok(word),
                Err(error) => bail!("`{name}` can't be {}: {}", &self.text[value.span()], objection(&error, &option)),
            }
        };
        values.into_iter().map(word).collect()
    }

    fn text_of(&self, value: &DeValue, name: &str, option: &Arg) -> Result<OsString> {
        let text = match value {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())?.to_string(),
            other => bail!("`{name}` takes a string or a whole number, not this {}", other.type_str()),
        };
        ensure!(!text.is_empty(), "`{name}` is empty");
        let is_path = option.get_value_parser().type_id() == TypeId::of::<PathBuf>()
            || matches!(name, "own" | "instrument") && text.contains('/');
        Ok(if is_path { self.path.parent().unwrap_or(Path::new("")).join(text).into() } else { text.into() })
    }
}

fn definition(action: &str, name: &str) -> Option<Arg> {
    let is_it = |option: &&Arg| option.get_long() == Some(name) && !NOT_SETTINGS.contains(&name);
    Cli::command().find_subcommand(action)?.get_arguments().find(is_it).cloned()
}

fn objection(error: &clap::Error, option: &Arg) -> String {
    let choices: Vec<_> =
        option.get_possible_values().iter().map(|choice| format!("{:?}", choice.get_name())).collect();
    error.source().map_or_else(|| format!("it must be one of {}", choices.join(", ")), ToString::to_string)
}
