//! `weir load`.

use std::{env, path::PathBuf};

use anyhow::Result;
use clap::Args;
use console::style;
use serde::Serialize;
use weir_commands::{Batch, FileFate, Inputs, Loaded, LoadedFile, RejectCount};
use weir_dataset::DatasetName;
use weir_store::IfAbsent;
use weir_worker::Settings;

use crate::{
    choice::Choice,
    commands::{apply, services, status},
    context::{Globals, Signature, environment},
    exit::Exit,
    output::{count, heading, printable, report},
    progress,
};

/// The command that drafts the dataset again names at most this many files.
const NAMED_FILES: usize = 10;
/// A folder may hold thousands.
const LISTED_FILES: usize = 20;

#[derive(Args)]
#[command(after_help = "\
A dataset that is not registered yet is drafted from the files. Without --dataset, each name gets a
dataset of its own, but names that differ only in their numbers share one.
Exits with 3 if a file is refused.")]
pub(crate) struct Load {
    /// The files, folders or Delta tables (by path or URL), in the order in which they are to count
    #[arg(required = true, value_name = "FILE|DIR")]
    files: Vec<PathBuf>,
    /// The dataset for all of them, as domain.dataset [default: named after each file or folder]
    #[arg(long)]
    dataset: Option<DatasetName>,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
struct Outcome {
    datasets: Vec<Loaded>,
}

impl Load {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let source = self.choice.source()?;
        let inputs = inputs(&self.files).await?;
        let batches = Batch::sort(self.dataset, &inputs.paths)
            .map_err(|error| Exit::Mistake.because(error))?;
        let (datasets, bus) = (globals.datasets(IfAbsent::Create)?, globals.bus().await?);
        let commands = weir_commands::Commands::new(datasets.clone(), bus.clone());
        let (asker, mut loads) = (Signature::default().asker(), Vec::new());
        for batch in batches {
            let (source, partition_types) = (source.clone(), inputs.partition_types.clone());
            let work = commands.load(Batch { source, partition_types, ..batch }, &asker);
            let load = progress::shown(datasets.lake().meter(), "reading every row", work).await;
            loads.push(load.map_err(apply::failure)?);
        }
        services::until_idle(&datasets, &bus, Settings::default()).await?;
        let mut outcome = Outcome { datasets: Vec::new() };
        for load in loads {
            let mut loaded = commands.loaded(load).await?;
            // A table stands for its files, which share one fate.
            for LoadedFile { file, .. } in &mut loaded.files {
                *file = inputs.table_of(file).unwrap_or(file).to_owned();
            }
            loaded.files.dedup_by(|next, file| {
                next.file == file.file && inputs.paths.iter().all(|it| *it != file.file)
            });
            outcome.datasets.push(loaded);
        }
        // A folder stands for its files, unless they went to several datasets.
        let paths = if outcome.datasets.len() == 1 { &self.files[..] } else { &[] };
        let printed = report(globals, &outcome, |Outcome { datasets }| {
            datasets
                .iter()
                .map(|loaded| describe(globals, loaded, &self.choice, paths))
                .collect::<Vec<_>>()
                .join("\n")
        });
        let refusal = |loaded: &LoadedFile| match &loaded.fate {
            FileFate::Refused(why) => Some(format!("{} was refused: {why}", loaded.file.display())),
            _ => None,
        };
        let files = outcome.datasets.iter().flat_map(|loaded| &loaded.files);
        let refusals: Vec<_> = files.filter_map(refusal).collect();
        if refusals.is_empty() { printed } else { Err(Exit::Refused.because(refusals.join("\n"))) }
    }
}

/// The files and folders that `given` stands for.
pub(crate) async fn inputs(given: &[PathBuf]) -> Result<Inputs> {
    Inputs::open(given, &Vec::from_iter(environment()))
        .await
        .map_err(|error| Exit::Mistake.because(error))
}

fn describe(globals: &Globals, loaded: &Loaded, choice: &Choice, paths: &[PathBuf]) -> String {
    let name = &loaded.dataset;
    let Some(status) = &loaded.status else {
        return format!("No dataset {name} could be drafted, so nothing was landed.\n");
    };
    let draft = loaded.draft.as_ref().map(|draft| {
        section(&format!("Registered {name}, as drafted here"), draft.lines().map(printable))
    });
    let sections = [
        draft,
        Some(section("Landed", landed(&loaded.files))),
        Some(status::dataset(status)),
        (!loaded.rejects.is_empty())
            .then(|| section("Rejected", loaded.rejects.iter().flat_map(reject))),
        Some(section("Next", next(globals, loaded, choice, paths))),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().fold(heading(title) + "\n", |text, line| format!("{text}  {line}\n"))
}

/// A line for each of the first files, and for each later one that was not simply loaded.
fn landed(files: &[LoadedFile]) -> Vec<String> {
    let (first, rest) = files.split_at(files.len().min(LISTED_FILES));
    let (loaded, others): (Vec<_>, Vec<_>) =
        rest.iter().partition(|file| matches!(file.fate, FileFate::Loaded { .. }));
    let more = (!loaded.is_empty())
        .then(|| format!("and {} loaded", count(loaded.len() as u64, "more file")));
    first.iter().chain(others).map(file).chain(more).collect()
}

fn file(LoadedFile { file, fate }: &LoadedFile) -> String {
    let fate = match fate {
        FileFate::Loaded { detected: Some(detected) } => format!("read as {detected}"),
        FileFate::Loaded { detected: None } => "loaded".into(),
        FileFate::Refused(_) => "refused".into(),
        FileFate::Repeated => "the same bytes came before, so nothing more was loaded".into(),
        FileFate::Held => "held".into(),
        FileFate::Waiting => "waits for the rest of its delivery".into(),
        FileFate::Withdrawn => "withdrawn".into(),
    };
    printable(&format!("{}: {fate}", file.display()))
}

fn reject(RejectCount { rule, column, rows, example }: &RejectCount) -> [String; 2] {
    let column = column.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    [format!("{rule}{column}: {}", count(*rows, "row")), format!("  {example}")]
        .map(|line| printable(&line))
}

/// Commands to paste into a shell, each under a comment.
fn next(globals: &Globals, loaded: &Loaded, choice: &Choice, paths: &[PathBuf]) -> Vec<String> {
    let name = &loaded.dataset;
    let lake = globals.lake.as_ref().filter(|lake| env::var("WEIR_LAKE").as_ref() != Ok(lake));
    let lake = lake.map(|lake| format!(" --lake {}", shell_word(lake))).unwrap_or_default();
    let comment = |text| style(format!("# {text}")).dim().to_string();
    let query = |sql: String| format!("weir sql {}{lake}", shell_word(&sql));
    let relation = |suffix| {
        let parts = [name.domain().to_owned(), format!("{}{suffix}", name.dataset())];
        let quote = |part: String| match part.starts_with(char::is_numeric) {
            true => format!("\"{part}\""),
            false => part,
        };
        parts.map(quote).join(".")
    };

    let mut lines =
        vec![comment("Query the table"), query(format!("SELECT * FROM {} LIMIT 10", relation("")))];
    if !loaded.rejects.is_empty() {
        let rejects = relation("__rejects");
        lines.push(comment("See the rejected rows"));
        lines.push(query(format!("SELECT _source, line, reason FROM {rejects}")));
    }
    let is_refused = |file: &LoadedFile| matches!(file.fate, FileFate::Refused(_));
    if loaded.draft.is_some() {
        let read = loaded.files.iter().filter(|file| !is_refused(file));
        let folders = if loaded.files.iter().any(is_refused) { &[] } else { paths };
        let given = |file: &LoadedFile| {
            shell_path(folders.iter().find(|it| file.file.starts_with(it)).unwrap_or(&file.file))
        };
        let mut files: Vec<_> = read.map(given).collect();
        files.dedup();
        files.truncate(NAMED_FILES);
        let yaml = format!("{}.yaml", name.dataset());
        lines.push(comment("Save the draft, edit it, and register your changes"));
        let option = |(name, value)| format!(" --{name}={}", shell_word(value));
        let options: String = choice.given().map(option).collect();
        lines.push(format!("weir infer {}{options} --dataset {name} > {yaml}", files.join(" ")));
        lines.push(format!("weir apply {yaml}{lake}"));
    }
    if !loaded.rejects.is_empty() || loaded.files.iter().any(is_refused) {
        lines.push(comment("Once the definition is changed, try again what was rejected"));
        lines.push(format!("weir quarantine retry {name}{lake} && weir up --until-idle{lake}"));
    }
    lines.push(comment("Load more"));
    lines.push(format!("weir load FILE --dataset {name}{lake}"));
    lines
}

/// A path as one word of a shell command, which no program takes for an option.
fn shell_path(path: &std::path::Path) -> String {
    let path = path.display().to_string();
    shell_word(&if path.starts_with('-') { format!("./{path}") } else { path })
}

/// Text as one word of a shell command. Only a NUL cannot be quoted, and `printable` leaves none.
fn shell_word(text: &str) -> String {
    shlex::try_quote(&printable(text)).unwrap_or_default().into_owned()
}
