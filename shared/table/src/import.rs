//! Finds the files of a Delta table that any engine wrote, in order to load its rows.

use std::collections::BTreeMap;

use bytes::Bytes;
use parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use weir_dataset::ColumnType;
use weir_store::{BoxError, Error, Path, Result, Store, each, keys};

use crate::{Partition, rows, schema};

/// The features that leave a file's rows as they are, or are looked at file by file.
const HARMLESS: [&str; 6] = [
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "vacuumProtocolCheck",
    "columnMapping",
    "deletionVectors",
];

/// The newest version of such a table.
#[derive(Debug)]
pub struct Import {
    /// Its partition columns in order, each with its type if Weir has that.
    pub partition_columns: Vec<(String, Option<ColumnType>)>,
    /// Its files, each with its size and its partition.
    pub files: Vec<(Path, u64, Partition)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Action {
    protocol: Option<Protocol>,
    meta_data: Option<Metadata>,
    add: Option<File>,
    remove: Option<File>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Protocol {
    min_reader_version: u32,
    reader_features: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    schema_string: String,
    partition_columns: Vec<String>,
    configuration: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    path: String,
    size: Option<u64>,
    partition_values: Option<Partition>,
    deletion_vector: Option<serde_json::Value>,
}

/// The part of a checkpoint that those have.
const COLUMNS: [&str; 9] = [
    "protocol.minReaderVersion",
    "protocol.readerFeatures",
    "metaData.schemaString",
    "metaData.partitionColumns",
    "metaData.configuration",
    "add.path",
    "add.size",
    "add.partitionValues",
    "add.deletionVector",
];

impl Import {
    /// That of the table at the root of `store`, which messages call `table`.
    pub async fn read(store: &Store, table: &str) -> Result<Self> {
        let refused = |why: &str| {
            Error::Invalid(format!(
                "{table} is a Delta table that {why}; have its engine write its rows to another \
                 folder, and load that"
            ))
        };
        let log = store.list(&"_delta_log".into()).await?.into_iter().map(|object| object.location);
        let log = newest_version(log.collect()).map_err(|why| refused(&why))?;
        let read = |key: Path| async move {
            let bytes =
                store.get(&key).await?.ok_or_else(|| Error::Missing { key: key.clone() })?.bytes;
            actions(&key, bytes)
                .map_err(|cause| refused(&format!("has an unreadable {key} ({cause})")))
        };
        let (mut protocol, mut metadata, mut files) = (None, None, BTreeMap::new());
        let decoded = |file: &File| percent_decode_str(&file.path).decode_utf8_lossy().into_owned();
        for actions in each(log, read).await? {
            // A file whose rows are deleted leaves and joins in one commit.
            actions
                .iter()
                .flat_map(|it| &it.remove)
                .for_each(|file| _ = files.remove(&decoded(file)));
            for action in actions {
                (protocol, metadata) =
                    (action.protocol.or(protocol), action.meta_data.or(metadata));
                files.extend(action.add.map(|file| (decoded(&file), file)));
            }
        }
        let (protocol, metadata) =
            protocol.zip(metadata).ok_or_else(|| refused("has no columns in its log"))?;
        if let Some(feature) = unreadable(&protocol, &metadata, &files) {
            return Err(refused(&format!("uses {feature}, which Weir cannot read")));
        }
        let file = |(path, file): (String, File)| {
            Ok((
                keys::parse(&path)?,
                file.size.unwrap_or_default(),
                file.partition_values.unwrap_or_default(),
            ))
        };
        let typed = |name: String| (name.clone(), schema::type_of(&metadata.schema_string, &name));
        Ok(Self {
            files: files.into_iter().map(file).collect::<Result<_>>()?,
            partition_columns: metadata.partition_columns.iter().cloned().map(typed).collect(),
        })
    }
}

fn unreadable(
    protocol: &Protocol,
    metadata: &Metadata,
    files: &BTreeMap<String, File>,
) -> Option<String> {
    let mode = metadata
        .configuration
        .as_ref()
        .and_then(|it| it.get("delta.columnMapping.mode")?.as_deref());
    let mut features = protocol.reader_features.iter().flatten();
    let found = match protocol.min_reader_version {
        version @ 4.. => &format!("reader version {version}"),
        _ if mode.is_some_and(|mode| mode != "none") => "columnMapping",
        _ if files.values().any(|file| file.deletion_vector.is_some()) => "deletionVectors",
        _ if files.keys().any(|path| path.starts_with('/') || path.contains(":/")) => {
            "files elsewhere"
        }
        _ if metadata.schema_string.contains(r#""variant""#)
            && protocol.min_reader_version == 3 =>
        {
            "variantType"
        }
        _ => features.find(|it| !HARMLESS.contains(&it.as_str()) && !it.starts_with("variant"))?,
    };
    Some(found.to_owned())
}

/// The keys of a `log` that add up to its newest version: a whole checkpoint, and the commits since.
fn newest_version(log: Vec<Path>) -> Result<Vec<Path>, String> {
    let (mut commits, mut checkpoints) =
        (BTreeMap::new(), BTreeMap::<(u64, usize), Vec<Path>>::new());
    let mut has_newer_checkpoints = false;
    for key in log.into_iter().filter(|key| key.parts().count() == 2) {
        let parts = Vec::from_iter(key.filename().unwrap_or_default().split('.'));
        let Ok(version) = parts[0].parse::<u64>() else { continue };
        match parts[1..] {
            ["json"] => _ = commits.insert(version, key.clone()),
            ["checkpoint", "parquet"] => {
                checkpoints.entry((version, 1)).or_default().push(key.clone())
            }
            ["checkpoint", _, count, "parquet"] if let Ok(count) = count.parse() => {
                checkpoints.entry((version, count)).or_default().push(key.clone());
            }
            ["checkpoint", ..] => has_newer_checkpoints = true,
            _ => {}
        }
    }
    let whole = checkpoints.into_iter().rfind(|((_, count), keys)| keys.len() == *count);
    let (first, mut keys) =
        whole.map_or((0, Vec::new()), |((version, _), keys)| (version + 1, keys));
    for (wanted, (version, key)) in (first..).zip(commits.split_off(&first)) {
        if version != wanted && has_newer_checkpoints {
            return Err("uses v2Checkpoint, which Weir cannot read".into());
        } else if version != wanted {
            return Err(format!("has lost version {wanted} of its log"));
        }
        keys.push(key);
    }
    Ok(keys)
}

fn actions(key: &Path, bytes: Bytes) -> Result<Vec<Action>, BoxError> {
    if key.extension() == Some("json") {
        return Ok(serde_json::Deserializer::from_slice(&bytes)
            .into_iter()
            .collect::<Result<_, _>>()?);
    }
    let (builder, mut actions) = (ParquetRecordBatchReaderBuilder::try_new(bytes)?, Vec::new());
    let wanted = ProjectionMask::columns(builder.parquet_schema(), COLUMNS);
    for batch in builder.with_projection(wanted).build()? {
        actions.extend(rows::from_batch(&batch?)?);
    }
    Ok(actions)
}
