//! Checks a dataset file, and dry-runs local files under it. This needs no lake.

use std::{path::PathBuf, sync::Arc};

use serde::Serialize;
use weir_dataset::{DatasetName, Definition, Problem};
use weir_lake::{Error, Result};
use weir_reader::Report;

use crate::{
    DatasetFile,
    draft::{open, unreadable},
};

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Checked {
    /// The dataset, unless its file has mistakes.
    pub dataset: Option<DatasetName>,
    /// Whether it is a gold dataset, whose query only a lake can check.
    pub gold: bool,
    /// The mistakes in the dataset file. With any, no other file is read.
    pub mistakes: Vec<Problem>,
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

impl DatasetFile {
    /// Checks this file, and then reads every row of `files` under it. This blocks.
    pub fn check(&self, files: &[PathBuf]) -> Result<Checked> {
        let definition = match Definition::parse(&self.text) {
            Ok(definition) => Arc::new(definition),
            Err(problems) => {
                let mistakes = problems.iter().cloned().collect();
                return Ok(Checked { mistakes, ..Checked::default() });
            }
        };
        let (dataset, gold) = (Some(definition.name.clone()), definition.gold.is_some());
        if gold && !files.is_empty() {
            return Err(Error::Invalid(format!(
                "{} is computed by a query, and takes no files; check them under one of its sources",
                definition.name
            )));
        }
        let check = |file: &PathBuf| {
            let report = weir_reader::check(definition.clone(), open(file)?);
            let report = report.map_err(|cause| unreadable(file, &cause))?;
            Ok(CheckedFile { file: file.clone(), report })
        };
        let files = files.iter().map(check).collect::<Result<_>>()?;
        Ok(Checked { dataset, gold, mistakes: Vec::new(), files })
    }
}
