//! Names a dataset after local files, and drafts its definition from them. This needs no lake.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;
use weir_dataset::{ColumnType, DatasetName, Source};
use weir_reader::{
    InferError, Input, LocalFile, Origin, ReadError, Refusal, field_keys, plain_words,
};
use weir_store::{Error, Result};

use crate::{
    Local,
    local::{folder_name, unreadable},
};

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
    pub files: Vec<Local>,
    /// The `sheet`, `rows` and `members` that a draft is to have.
    pub source: Source,
    /// The types that a draft is to give the columns in the names of folders, where those are known.
    pub partition_types: Vec<(String, ColumnType)>,
}

impl Batch {
    /// All the files for `dataset`; or without one, a batch for each name that the files have.
    ///
    /// Names that differ only in their numbers, such as those of daily files, are one name. The
    /// files of a folder go by its name if they are of one kind.
    pub fn sort(dataset: Option<DatasetName>, paths: &[PathBuf]) -> Result<Vec<Self>> {
        let files = Local::find(paths)?;
        match dataset {
            Some(dataset) => Ok(vec![Self {
                dataset,
                files,
                source: Source::default(),
                partition_types: Vec::new(),
            }]),
            None => by_name(files),
        }
    }

    /// Reads every row of the files, and drafts a dataset file that loads them. This blocks.
    pub fn draft(&self) -> Result<Draft, DraftError> {
        let inputs = self.files.iter().filter(|file| !file.is_marker());
        let inputs = inputs.map(|file| Ok((file.path.display().to_string(), open(file)?)));
        match weir_reader::infer(
            &self.dataset,
            &inputs.collect::<Result<Vec<_>>>()?,
            &self.source,
            &self.partition_types,
        ) {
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
pub(crate) fn open(Local { path: file, name, whole, .. }: &Local) -> Result<Arc<dyn Input>> {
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
            "{} is a manifest and has no rows; leave it out, or load it into a dataset that has \
             `source.manifest: true`",
            file.display()
        )));
    }
    let size = LocalFile::open(file).map_err(|cause| unreadable(file, &cause))?.size();
    let origin = Origin { source: name.clone(), above: String::new(), is_part: whole.is_some() };
    Ok(origin.of(Arc::new(Unopened(file.to_owned(), size))))
}

fn by_name(files: Vec<Local>) -> Result<Vec<Batch>> {
    let lettered = |words: &[String]| -> Vec<String> {
        words.iter().filter(|word| !is_number(word)).cloned().collect()
    };
    let mut groups: Vec<(Vec<String>, Vec<Local>)> = Vec::new();
    let folders = files.chunk_by(|a, b| a.given == b.given).filter(|files| are_alike(files));
    let alike: BTreeSet<PathBuf> = folders.filter_map(|files| files[0].given.clone()).collect();
    for file in files {
        let folder = file.given.as_deref().filter(|given| alike.contains(*given));
        let own = file.path.parent().filter(|_| file.is_part() || file.is_marker());
        let words = match folder.or(file.whole.as_deref()).or(own) {
            Some(folder) => words(folder_name(&Path::new(".").join(folder)).as_ref()),
            None => words(&file.path),
        };
        match groups.iter_mut().find(|(shared, _)| lettered(shared) == lettered(&words)) {
            Some((shared, files)) => {
                shared.retain(|word| words.contains(word));
                files.push(file);
            }
            None => groups.push((words, vec![file])),
        }
    }
    let batch = |(words, files): (Vec<String>, Vec<Local>)| match name(words) {
        Some(dataset) => {
            Ok(Batch { dataset, files, source: Source::default(), partition_types: Vec::new() })
        }
        None => Err(Error::Invalid(format!(
            "no dataset can be named after {}; give a name with --dataset",
            files[0].path.display()
        ))),
    };
    groups.into_iter().map(batch).collect()
}

/// Whether the files of a folder each have most of the fields of the first, going by one
/// of each name.
fn are_alike(files: &[Local]) -> bool {
    let mut names = BTreeSet::new();
    let is_first = |file: &&Local| {
        let mut words = if file.is_part() { Vec::new() } else { words(&file.path) };
        words.retain(|word| !is_number(word));
        file.given.is_some() && names.insert((file.whole.clone(), words))
    };
    let firsts = files.iter().filter(is_first).filter_map(|file| open(file).ok());
    let mut fields = firsts.map(field_keys).filter(|fields| !fields.is_empty());
    let first = fields.next().unwrap_or_default();
    fields.all(|other| (&first & &other).len() * 2 > (&first | &other).len())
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
