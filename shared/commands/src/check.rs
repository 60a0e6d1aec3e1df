//! Checks dataset files, and dry-runs local files under one. This needs no lake.

use std::{path::PathBuf, sync::Arc};

use object_store::memory::InMemory;
use serde::Serialize;
use weir_dataset::{DatasetName, Definition, Problem};
use weir_ledger::Datasets;
use weir_reader::Report;
use weir_store::{Error, Lake, Result, Store, blocking};

use crate::{
    ApplyError, Asker, Commands, DatasetFile, Local, draft::open, lineage, local::unreadable,
};

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Checked {
    /// The dataset of the first dataset file, unless that has mistakes.
    pub dataset: Option<DatasetName>,
    /// Whether it is a gold dataset. Alone, its query is not checked.
    pub gold: bool,
    /// The mistakes in the first dataset file.
    pub mistakes: Vec<Problem>,
    /// The datasets of the other dataset files.
    pub others: Vec<DatasetName>,
    /// Every mistake in the dataset files and between them, each with its place. With any, no other
    /// file is read.
    pub all_mistakes: Vec<String>,
    /// What loading each file would do.
    pub files: Vec<CheckedFile>,
}

/// What loading one file would do.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CheckedFile {
    /// Its path.
    pub file: PathBuf,
    /// What would become of it and its rows.
    #[serde(flatten)]
    pub report: Report,
}

impl Checked {
    /// Checks dataset files, as `weir apply` would in an empty lake, and then reads every row of
    /// `files` under the one of them that takes files.
    pub async fn of(dataset_files: &[DatasetFile], files: Vec<Local>) -> Result<Self> {
        let (mut checked, mut definitions) = (Self::default(), Vec::new());
        for (place, file) in dataset_files.iter().enumerate() {
            match Definition::parse(&file.text) {
                Ok(definition) if place == 0 => {
                    checked.dataset = Some(definition.name.clone());
                    checked.gold = definition.gold.is_some();
                    definitions.push(definition);
                }
                Ok(definition) => {
                    checked.others.push(definition.name.clone());
                    definitions.push(definition);
                }
                Err(problems) => {
                    checked.mistakes.extend(problems.iter().filter(|_| place == 0).cloned());
                    checked.all_mistakes.extend(lineage::placed(file, &problems));
                }
            }
        }
        if checked.all_mistakes.is_empty() && dataset_files.len() > 1 {
            checked.all_mistakes = Box::pin(mistakes_between(dataset_files)).await?;
        }
        if !checked.all_mistakes.is_empty() || files.is_empty() {
            return Ok(checked);
        }
        let definition = Arc::new(taking_files(definitions)?);
        let check = move |file: &Local| {
            let report = weir_reader::check(definition.clone(), open(file)?);
            let report = report.map_err(|cause| unreadable(&file.path, &cause))?;
            Ok(CheckedFile { file: file.path.clone(), report })
        };
        let files =
            blocking(move || files.iter().filter(|it| !it.is_marker()).map(check).collect());
        Ok(Self { files: files.await?, ..checked })
    }
}

async fn mistakes_between(files: &[DatasetFile]) -> Result<Vec<String>> {
    let url = "memory:///".parse().map_err(Error::internal)?;
    let lake = Lake::new(Store::new(Arc::new(InMemory::new()), url));
    let commands = Commands::new(Datasets::new(lake), weir_bus::in_process());
    match commands.apply(files, &Asker { by: "check".into(), reason: None, dry_run: true }).await {
        Ok(_) => Ok(Vec::new()),
        Err(ApplyError::Mistakes(mistakes)) => Ok(mistakes),
        Err(ApplyError::Lake(error)) => Err(error),
    }
}

/// The one of `definitions` that is no query.
fn taking_files(definitions: Vec<Definition>) -> Result<Definition> {
    let (mut silver, gold): (Vec<_>, Vec<_>) =
        definitions.into_iter().partition(|it| it.gold.is_none());
    let why = match (&silver[..], &gold[..]) {
        ([_], _) => return Ok(silver.remove(0)),
        ([], [first, ..]) => format!(
            "{} is computed by a query, and takes no files; check them under one of its sources",
            first.name
        ),
        _ => "several of these datasets take files; check files under one of them at a time".into(),
    };
    Err(Error::Invalid(why))
}
