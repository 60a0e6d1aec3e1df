//! Classic checkpoints: a version's whole state in one Parquet file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    basic::Compression,
    file::properties::{EnabledStatistics, WriterProperties},
};
use serde::{Deserialize, Serialize};
use weir_store::BoxError;

use crate::{
    Snapshot,
    action::{Action, PROTOCOL, txns_and_adds},
    rows,
};

/// The content of `_last_checkpoint`. It has no `parts` field, which some readers refuse.
#[derive(Serialize, Deserialize)]
pub(crate) struct LastCheckpoint {
    pub(crate) version: u64,
    pub(crate) size: usize,
}

fn schema() -> SchemaRef {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let field = |name: &str, data_type| Field::new(name, data_type, true);
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let map = |name: &str| {
        Field::new_map(
            name,
            "key_value",
            Field::new("key", Utf8, false),
            field("value", Utf8),
            false,
            true,
        )
    };
    let file = |time: &str, last: Field| {
        let (path, size, change) =
            (field("path", Utf8), field("size", Int64), field("dataChange", Boolean));
        vec![path, map("partitionValues"), size, field(time, Int64), change, last]
    };
    let metadata = vec![
        field("id", Utf8),
        field("name", Utf8),
        field("description", Utf8),
        group("format", vec![field("provider", Utf8), map("options")]),
        field("schemaString", Utf8),
        Field::new_list("partitionColumns", field("element", Utf8), true),
        field("createdTime", Int64),
        map("configuration"),
    ];
    Arc::new(Schema::new(vec![
        group(
            "txn",
            vec![field("appId", Utf8), field("version", Int64), field("lastUpdated", Int64)],
        ),
        group("add", file("modificationTime", field("stats", Utf8))),
        group("remove", file("deletionTimestamp", field("extendedFileMetadata", Boolean))),
        group("metaData", metadata),
        group("protocol", vec![field("minReaderVersion", Int32), field("minWriterVersion", Int32)]),
    ]))
}

pub(crate) fn encode<N>(snapshot: &Snapshot<N>) -> Result<(Bytes, LastCheckpoint), BoxError> {
    let mut actions = vec![Action::default(), Action::default()];
    actions[0].protocol = Some(PROTOCOL);
    actions[1].meta_data = Some(snapshot.metadata.clone());
    actions.extend(txns_and_adds(&snapshot.txns, snapshot.files.values()));
    for remove in snapshot.tombstones() {
        actions.push_mut(Action::default()).remove = Some(remove.clone());
    }

    let schema = schema();
    // Trino skips pages by their indexes, and then loses its place among the nested columns.
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?;
    for actions in actions.chunks(4096) {
        writer.write(&rows::to_batch(&schema, actions)?)?;
    }
    Ok((
        writer.into_inner()?.into(),
        LastCheckpoint { version: snapshot.version, size: actions.len() },
    ))
}

pub(crate) fn decode(parquet: Bytes) -> Result<Vec<Action>, BoxError> {
    let mut actions = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(parquet)?.build()? {
        actions.extend(rows::from_batch(&batch?)?);
    }
    Ok(actions)
}
