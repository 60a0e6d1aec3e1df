//! The current rows of a Delta table, laid out in a folder as one delivery.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::TempDir;
use weir_dataset::ColumnType;
use weir_journal::layout::MARKER;
use weir_store::{Error, IfAbsent, Result, Store};
use weir_table::Import;

/// A file is fetched this many bytes at a time.
const PIECE_BYTES: u64 = 8 << 20;

/// What a person named, with each Delta table as a folder that lasts as long as this.
#[derive(Debug, Default)]
pub struct Inputs {
    /// The files and folders.
    pub paths: Vec<PathBuf>,
    /// The columns that those folders have in their names, with the types that the tables give them.
    pub partition_types: Vec<(String, ColumnType)>,
    /// Each such folder, with its table as it was named.
    tables: Vec<(TempDir, PathBuf)>,
}

impl Inputs {
    /// `given` are paths and URLs, and `settings` the environment, for a table in a cloud.
    pub async fn open(given: &[PathBuf], settings: &[(String, String)]) -> Result<Self> {
        let mut inputs = Self::default();
        for path in given {
            let address =
                path.to_str().filter(|it| it.contains("://") || path.join("_delta_log").is_dir());
            let path = match address {
                Some(address) => inputs.import(address, settings).await?,
                None => path.clone(),
            };
            inputs.paths.push(path);
        }
        Ok(inputs)
    }

    /// The table as it was named, if `file` is one of its own.
    pub fn table_of(&self, file: &Path) -> Option<&Path> {
        self.tables.iter().find(|(folder, _)| file.starts_with(folder)).map(|(_, table)| &**table)
    }

    async fn import(&mut self, address: &str, settings: &[(String, String)]) -> Result<PathBuf> {
        // The lake's own zones are no part of it.
        let settings = settings.iter().filter(|(name, _)| !name.starts_with("WEIR_")).cloned();
        let store = Store::connect(address, settings, IfAbsent::Fail)?;
        if store.list(&"_delta_log".into()).await?.is_empty() {
            return Err(Error::Invalid(format!(
                "{} is no Delta table, as it has no _delta_log; copy other files to landing instead",
                store.url()
            )));
        }
        let Import { partition_columns, files } = Import::read(&store, address).await?;
        if files.is_empty() {
            return Err(Error::Invalid(format!("{address} is a Delta table with no rows to load")));
        }
        let failed = |cause| Error::Invalid(format!("cannot copy {address} to TMPDIR: {cause}"));
        let segments = store.url().path_segments().into_iter().flatten().rev();
        let mut names = segments.filter(|name| !name.is_empty() && !name.contains('='));
        let scratch = TempDir::new().map_err(failed)?;
        let root = scratch.path().join(names.next().unwrap_or("table"));
        for (number, (key, size_bytes, partition)) in files.iter().enumerate() {
            let coded = |text: &str| {
                utf8_percent_encode(text, &const { NON_ALPHANUMERIC.remove(b'_').remove(b'-') })
                    .to_string()
            };
            let folder = partition_columns.iter().fold(root.clone(), |folder, (name, _)| {
                let value =
                    partition.get(name).and_then(Option::as_deref).filter(|it| !it.is_empty());
                folder.join(format!(
                    "{}={}",
                    coded(name),
                    coded(value.unwrap_or("__HIVE_DEFAULT_PARTITION__"))
                ))
            });
            fs::create_dir_all(&folder).map_err(failed)?;
            let copy = folder.join(format!("part-{number:05}.parquet"));
            if let Some(local) = store.local_path(key) {
                local.metadata().map_err(|_| Error::Missing { key: key.clone() })?;
                std::os::unix::fs::symlink(local, copy).map_err(failed)?;
                continue;
            }
            let mut copy = fs::File::create(copy).map_err(failed)?;
            for start in (0..*size_bytes).step_by(PIECE_BYTES as usize) {
                let piece =
                    store.exact_range(key, start..(*size_bytes).min(start + PIECE_BYTES)).await?;
                copy.write_all(&piece).map_err(failed)?;
            }
        }
        fs::write(root.join(MARKER), "").map_err(failed)?;
        let typed = partition_columns.into_iter().filter_map(|(name, it)| Some((name, it?)));
        self.partition_types.extend(typed);
        self.tables.push((scratch, address.into()));
        Ok(root)
    }
}
