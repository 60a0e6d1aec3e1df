//! Names a dataset after local files, and drafts its definition from them. This needs no lake.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;
use weir_dataset::{DatasetName, Source};
use weir_lake::{Error, Result};
use weir_reader::{InferError, Input, LocalFile, ReadError, Refusal, plain_words};

/// Endings that say how a file is stored, and not what it holds.
const ENDINGS: [&str; 28] = [
    "csv", "tsv", "tab", "psv", "txt", "dat", "json", "jsonl", "ndjson", "parquet", "pq", "xls",
    "xlsb", "ods", "xlsx", "xlsm", "gz", "gzip", "zst", "zstd", "snappy", "sz", "bz2", "xz", "zip",
    "avro", "xml", "geojson",
];

/// A dataset file that was drafted from data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Draft {
    /// The dataset that it defines.
    pub dataset: DatasetName,
    /// Its text.
    pub text: String,
}

/// Why nothing was drafted.
#[derive(Debug, thiserror::Error)]
pub enum DraftError {
    /// A file is not a table that can be read.
    #[error("{file} was refused: {refusal}")]
    Refused {
        /// Its path.
        file: String,
        /// Why.
        refusal: Refusal,
    },
    /// A file could not be opened.
    #[error(transparent)]
    Failed(#[from] Error),
}

/// Local files that belong to one dataset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The dataset.
    pub dataset: DatasetName,
    /// The files, in the order in which they are to count.
    pub files: Vec<PathBuf>,
    /// The `sheet`, `rows` and `members` that a draft is to have.
    pub source: Source,
}

impl Batch {
    /// All the files for `dataset`; or without one, a batch for each name that the files have.
    ///
    /// Names that differ only in their numbers, such as those of daily files, are one name.
    pub fn sort(dataset: Option<DatasetName>, files: Vec<PathBuf>) -> Result<Vec<Self>> {
        for file in &files {
            LocalFile::open(file).map_err(|cause| unreadable(file, &cause))?;
        }
        match dataset {
            Some(dataset) => Ok(vec![Self { dataset, files, source: Source::default() }]),
            None => by_name(files),
        }
    }

    /// Reads every row of the files, and drafts a dataset file that loads them. This blocks.
    pub fn draft(&self) -> Result<Draft, DraftError> {
        let inputs = self.files.iter().map(|file| Ok((file.display().to_string(), open(file)?)));
        match weir_reader::infer(&self.dataset, &inputs.collect::<Result<Vec<_>>>()?, &self.source)
        {
            Ok(text) => Ok(Draft { dataset: self.dataset.clone(), text }),
            Err(InferError { file, error: ReadError::Refused(refusal) }) => {
                Err(DraftError::Refused { file, refusal })
            }
            Err(InferError { file, error: ReadError::Input(cause) }) => {
                Err(unreadable(file.as_ref(), &cause).into())
            }
        }
    }
}

/// A local file of rows. It is open only while it is read, as a batch may have thousands.
pub(crate) fn open(file: &Path) -> Result<Arc<dyn Input>> {
    struct Unopened(PathBuf, u64);
    impl Input for Unopened {
        fn size(&self) -> u64 {
            self.1
        }

        fn read(&self, range: std::ops::Range<u64>) -> io::Result<bytes::Bytes> {
            LocalFile::open(&self.0)?.read(range)
        }
    }

    if file.to_string_lossy().ends_with(".manifest.json") {
        return Err(Error::Invalid(format!(
            "{} is a manifest and has no rows; leave it out, or load it into a dataset that has `source.manifest: true`",
            file.display()
        )));
    }
    let size = LocalFile::open(file).map_err(|cause| unreadable(file, &cause))?.size();
    Ok(Arc::new(Unopened(file.to_owned(), size)))
}

pub(crate) fn unreadable(file: &Path, cause: &io::Error) -> Error {
    Error::Invalid(format!("cannot read {}: {cause}", file.display()))
}

fn by_name(files: Vec<PathBuf>) -> Result<Vec<Batch>> {
    let lettered = |words: &[String]| -> Vec<String> {
        words.iter().filter(|word| !is_number(word)).cloned().collect()
    };
    let mut groups: Vec<(Vec<String>, Vec<PathBuf>)> = Vec::new();
    for file in files {
        let words = words(&file);
        match groups.iter_mut().find(|(shared, _)| lettered(shared) == lettered(&words)) {
            Some((shared, files)) => {
                shared.retain(|word| words.contains(word));
                files.push(file);
            }
            None => groups.push((words, vec![file])),
        }
    }
    let batch = |(words, files): (Vec<String>, Vec<PathBuf>)| match name(words) {
        Some(dataset) => Ok(Batch { dataset, files, source: Source::default() }),
        None => Err(Error::Invalid(format!(
            "no dataset can be named after {}; give a name with --dataset",
            files[0].display()
        ))),
    };
    groups.into_iter().map(batch).collect()
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

fn words(file: &Path) -> Vec<String> {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut stem = name.as_str();
    while let Some((start, ending)) = stem.rsplit_once('.')
        && ENDINGS.contains(&ending)
    {
        stem = start;
    }
    plain_words(stem)
}

/// A name that needs no quotes in SQL, and so begins with a letter.
fn name(mut words: Vec<String>) -> Option<DatasetName> {
    match words.iter().position(|word| word.starts_with(char::is_alphabetic)) {
        Some(first) => words.rotate_left(first),
        None => words.insert(0, "data".to_owned()),
    }
    words.join("_").parse().ok()
}
