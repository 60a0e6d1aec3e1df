//! Looks for some people in every object of a lake. It relies on nothing that erasing has found.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arrow::{
    array::{Array, AsArray, RecordBatch, make_array},
    datatypes::DataType,
};
use chrono::{DateTime, Utc};
use futures::{
    StreamExt, TryFutureExt, TryStreamExt,
    stream::{self, BoxStream},
};
use parquet::arrow::parquet_to_arrow_schema;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;
use weir_dataset::{DatasetName, system};
use weir_journal::Rows;
use weir_ledger::{Datasets, Listed, find};
use weir_reader::{Origin, Sought, each_text};
use weir_store::{
    Error, ObjectMeta, Path, Result, Store, blocking, cores, each,
    keys::{self, InTable, TableKeys},
};
use weir_table::{Part, Partition};

use crate::{
    Targets, Unreached,
    bronze::{self, Named, current_definition, mentions},
    records::QUOTING,
    rejects,
    rows::Among,
    target::Target,
};

/// What a search of the lake has found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Search {
    /// When it began.
    pub at: DateTime<Utc>,
    /// How many objects it read.
    pub objects: u64,
    /// Whether it knew the values. By their hashes, it finds them in their own column only.
    pub knew_values: bool,
    /// The same text where it is not one of the people's rows, and so is not erased.
    pub elsewhere: Vec<Mention>,
}

/// Some text that is like an erased value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mention {
    /// The folder of a table, or the key of an object.
    pub place: String,
    /// The column, in a table.
    pub column: Option<String>,
    /// How often. A row counts once for each file that has it.
    pub times: u64,
}

/// What one object has.
#[derive(Default)]
struct Seen {
    /// How it still has the people, if it has.
    remains: Option<&'static str>,
    /// How often each column, or the object as a whole, mentions them otherwise.
    mentions: BTreeMap<Option<String>, u64>,
    /// Whether it is a record, which has no business mentioning them unless some row does.
    is_record: bool,
}

const HAS_ROWS: &str =
    "it still has their rows; erase again, and if it stays, see that it is not locked";
const IN_LANDING: &str = "it has their rows, and Weir removes from landing only what it has loaded and \
                          can tell from a newer file; remove it yourself";
const IN_NAME: &str = "its name has an erased value";
const IN_RECORD: &str = "it has an erased value, such as in the name of a file or of a partition, or in a \
                         dataset file, and Weir cannot change that";

/// What the search knows of a dataset that the people are erased from.
struct Known<'a> {
    target: &'a Target,
    rows: Arc<Rows>,
    named: Named,
}

/// Searches the whole lake, or without the values, the datasets of `targets`.
pub(crate) async fn search(
    datasets: &Datasets,
    targets: &Targets,
) -> Result<(Search, Vec<Unreached>)> {
    let (store, at, mut objects) = (datasets.lake().store(), datasets.lake().now(), Vec::new());
    for zone in keys::zones() {
        objects.extend(
            store.list(&zone).await?.into_iter().map(|it| (owner(&zone, &it.location), it)),
        );
    }
    let mut known = BTreeMap::new();
    for target in &targets.all {
        let (rows, named) =
            (target.erasures().await?.rows.clone().into(), Named::now(&target.dataset).await?);
        known.insert(&target.dataset.name, Known { target, rows, named });
    }
    let (knew_values, known) = (targets.sought.knows_values(), &known);
    let known_of = |name: &Option<DatasetName>| known.get(name.as_ref()?);
    objects.retain(|(name, _)| knew_values || known_of(name).is_some());
    let look = async |(name, object): &(Option<DatasetName>, ObjectMeta)| match Box::pin(look(
        store,
        object,
        known_of(name),
        &targets.sought,
    ))
    .await
    {
        Err(Error::Missing { .. }) => Ok(Seen::default()),
        seen => seen,
    };
    // Out of order, so that a large file holds up no others.
    let looks =
        objects.iter().enumerate().map(|(place, it)| look(it).map_ok(move |it| (place, it)));
    let looks = stream::iter(looks).buffer_unordered(cores() * 2);
    let seen = Vec::from_iter(looks.try_collect::<BTreeMap<_, Seen>>().await?.into_values());

    let has_rows =
        objects.iter().zip(&seen).filter(|(_, it)| !it.is_record && !it.mentions.is_empty());
    let explained = BTreeSet::from_iter(has_rows.map(|((name, _), _)| name));
    let (mut elsewhere, mut unreached) = (BTreeMap::<_, u64>::new(), Vec::new());
    for ((name, ObjectMeta { location: key, .. }), seen) in objects.iter().zip(seen) {
        let is_unexplained =
            seen.is_record && !seen.mentions.is_empty() && !explained.contains(name);
        if let Some(why) = seen.remains.or(is_unexplained.then_some(IN_RECORD)) {
            unreached.push(Unreached { place: key.to_string(), why: why.to_owned() });
            continue;
        }
        for (column, times) in seen.mentions.into_iter().filter(|_| !seen.is_record) {
            let table = key.as_ref().split_once("/run_id=").filter(|_| column.is_some());
            *elsewhere
                .entry((table.map_or(key.as_ref(), |it| it.0).to_owned(), column))
                .or_default() += times;
        }
    }
    let mention = |((place, column), times)| Mention { place, column, times };
    let elsewhere = elsewhere.into_iter().map(mention).collect();
    Ok((Search { at, objects: objects.len() as u64, knew_values, elsewhere }, unreached))
}

/// The dataset that `key` in `zone` is filed under.
fn owner(zone: &Path, key: &Path) -> Option<DatasetName> {
    let depth = 1 + usize::from(*zone == keys::control());
    Some(keys::dataset_below(&key.parts().take(depth).collect(), key)?.0)
}

async fn look(
    store: &Store,
    object: &ObjectMeta,
    known: Option<&Known<'_>>,
    anywhere: &Sought,
) -> Result<Seen> {
    let (key, sought) = (&object.location, known.map_or(anywhere, |it| &it.target.sought));
    let zone = key.as_ref().split('/').next().unwrap_or_default();
    let is_in_log = key.as_ref().contains("/_delta_log/");
    let mut seen = match (zone, key.extension()) {
        ("landing" | "bronze", _) => Box::pin(in_file(store, object, known, sought)).await?,
        ("control", Some("parquet")) | (_, Some("keys")) => Seen::default(),
        (_, Some("parquet")) if is_in_log => {
            Box::pin(in_checkpoint(store, object, sought, known.is_some())).await?
        }
        (_, Some("parquet")) => {
            Box::pin(in_table(store, object, sought, known.map(|it| &it.rows))).await?
        }
        (_, Some("json")) => in_record(store, key, sought, known.is_some()).await?,
        _ => Seen { is_record: true, ..Box::pin(in_file(store, object, None, sought)).await? },
    };
    let name = percent_decode_str(key.as_ref()).decode_utf8_lossy();
    let is_partition = |folder: &str| {
        folder
            .split_once('=')
            .is_some_and(|(name, value)| sought.in_field(name).is_some_and(|is| is(value)))
    };
    let stems = name.split('/').flat_map(|part| part.match_indices('.').map(|(at, _)| &part[..at]));
    let is_named = stems
        .chain(name.split('/'))
        .any(|it| sought.is_long_in(&it.replace('_', " ")) || sought.is_long_in(it));
    if is_named || known.is_some() && name.split('/').any(is_partition) {
        seen.remains = seen.remains.or(Some(IN_NAME));
    }
    Ok(seen)
}

/// A file as a producer might have written it.
async fn in_file(
    store: &Store,
    object: &ObjectMeta,
    known: Option<&Known<'_>>,
    sought: &Sought,
) -> Result<Seen> {
    let key = &object.location;
    let mentioned = |is_so: bool| Seen {
        mentions: is_so.then_some((None, 1)).into_iter().collect(),
        ..Seen::default()
    };
    let Some(Known { target: Target { dataset, .. }, named, .. }) = known else {
        let input = Listed::fetched(store, object).await?;
        return Ok(mentioned(
            mentions(key, &input, sought).await? || occurs_in_rows(key, input, sought).await?,
        ));
    };
    let mut input = bronze::listed(dataset, object).await?;
    if let Some(fix) = named.cells.get(key) {
        let remains =
            dataset.amendments(fix).await?.iter().any(|it| it.has(sought)).then_some(HAS_ROWS);
        return Ok(Seen { remains, ..mentioned(mentions(key, &input, sought).await?) });
    }
    let landed = keys::below(&dataset.keys.landing(), key);
    if let Some((delivery, source)) = named.files.get(key) {
        input = delivery.origin(source).of(input);
    } else if let Some(name) = landed {
        input =
            Origin { source: keys::split_put(name).1.to_owned(), ..Origin::default() }.of(input);
    }
    let _room = dataset.lake.memory().for_step(object.size).await;
    let finding =
        find((key, &input), &current_definition(dataset).await?, sought, Default::default())
            .await?;
    let is_unread = bronze::is_in_unread_part(&finding, (key, &input), sought).await?;
    let remains = (finding.is_something() || is_unread).then_some(if landed.is_some() {
        IN_LANDING
    } else {
        HAS_ROWS
    });
    Ok(Seen { remains, ..mentioned(finding.occurs_in_rows) })
}

async fn occurs_in_rows(
    key: &Path,
    input: Arc<dyn weir_reader::Input>,
    sought: &Sought,
) -> Result<bool> {
    let sought = sought.clone();
    let found = blocking(move || Ok(weir_reader::occurs_in_rows(input, &sought))).await?;
    found.map_err(|cause| weir_ledger::read_failure(key, cause))
}

/// Whether any data file of the table at `root` has the people of `target`, or their `erased` rows.
pub(crate) async fn table_has(target: &Target, erased: &Rows, root: &Path) -> Result<bool> {
    let (store, erased) = (target.dataset.store(), Arc::new(erased.clone()));
    for object in store.list(root).await? {
        if object.location.extension() == Some("parquet")
            && object.location.as_ref().contains("/run_id=")
            && in_table(store, &object, &target.sought, Some(&erased)).await?.remains.is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether any record of the table at `root` has a `sought` value, or mentions one.
pub(crate) async fn records_have(store: &Store, root: &Path, sought: &Sought) -> Result<bool> {
    let keys = TableKeys::at(root.clone());
    let has = async |object: &ObjectMeta| {
        let seen = match keys.parse(&object.location) {
            Some(InTable::Commit(_) | InTable::Manifest(_)) => {
                in_record(store, &object.location, sought, true).await?
            }
            Some(InTable::Checkpoint(_)) => in_checkpoint(store, object, sought, true).await?,
            _ => Seen::default(),
        };
        Ok(seen.remains.is_some() || !seen.mentions.is_empty())
    };
    Ok(each(&store.list(root).await?, has).await?.contains(&true))
}

/// A Parquet file of Weir's. If its dataset has `erased` rows, their column must not have the values.
async fn in_table(
    store: &Store,
    object: &ObjectMeta,
    sought: &Sought,
    erased: Option<&Arc<Rows>>,
) -> Result<Seen> {
    let (mut batches, mut seen) = (batches(store, object).await?, Seen::default());
    while let Some(batch) = batches.try_next().await? {
        let (sought, erased) = (sought.clone(), erased.cloned());
        seen = blocking(move || in_batch(&batch, &sought, erased.as_deref(), seen)).await?;
    }
    Ok(seen)
}

async fn batches(
    store: &Store,
    object: &ObjectMeta,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let part = Part::new(object.location.clone(), object.size, Partition::new());
    let schema =
        parquet_to_arrow_schema(part.footer(store).await?.file_metadata().schema_descr(), None);
    let schema = Arc::new(schema.map_err(|cause| Error::damaged(&part.key, cause))?);
    Ok(part.read(store, &schema).await?.boxed())
}

fn in_batch(
    batch: &RecordBatch,
    sought: &Sought,
    erased: Option<&Rows>,
    mut seen: Seen,
) -> Result<Seen> {
    let has = |name: &str| batch.column_by_name(name).is_some();
    let (has_identity, mut remains) = (has(system::DELIVERY_ID) && has(system::ROW), false);
    let are_rejects = has_identity && has("duplicate_of_row") && has("original");
    if let Some(erased) = erased.filter(|_| has_identity).map(Among::new) {
        // A mark that keeps a snapshot from deleting any key has nothing but its identity.
        let is_bare = |row: usize| {
            let mut own = batch.schema_ref().fields().iter().zip(batch.columns());
            own.all(|(field, values)| field.name().starts_with('_') || values.is_null(row))
        };
        remains = match are_rejects {
            true => rejects::quote(batch, &erased).contains(&true),
            false => erased
                .each(batch)
                .iter()
                .enumerate()
                .any(|(row, is_erased)| *is_erased && !is_bare(row)),
        };
    }
    for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let name = field.name();
        if let Some(is_value) = sought.in_field(name).filter(|_| erased.is_some() && !are_rejects) {
            each_text(values, |_, text| remains |= is_value(text)).map_err(Error::internal)?;
        }
        if sought.knows_values()
            && !(name.starts_with('_') && values.data_type().is_integer())
            && !(are_rejects && name != "original")
        {
            let times = mentions_in(values, sought)?;
            if times > 0 {
                *seen.mentions.entry(Some(name.clone())).or_default() += times;
            }
        }
    }
    Ok(Seen { remains: seen.remains.or(remains.then_some(HAS_ROWS)), ..seen })
}

/// How many of the texts and integers in `values` are or mention a sought one.
fn mentions_in(values: &dyn Array, sought: &Sought) -> Result<u64> {
    let mut times = 0;
    match values.data_type() {
        DataType::Utf8 if !sought.may_be_in(values.as_string::<i32>().value_data()) => {}
        DataType::Int32 | DataType::Int64 if !sought.has_numbers() => {}
        DataType::Utf8 | DataType::Int32 | DataType::Int64 => {
            let count = |_, text: &str| {
                times += u64::from(sought.is(text) || sought.is_mentioned_in(text.as_bytes()))
            };
            each_text(values, count).map_err(Error::internal)?;
        }
        DataType::Binary => {
            times += values
                .as_binary::<i32>()
                .iter()
                .flatten()
                .filter(|it| sought.is_mentioned_in(it))
                .count() as u64
        }
        _ => {
            for child in values.to_data().child_data() {
                times += mentions_in(&make_array(child.clone()), sought)?;
            }
        }
    }
    Ok(times)
}

/// A record, or an entry of a log.
async fn in_record(store: &Store, key: &Path, sought: &Sought, is_target: bool) -> Result<Seen> {
    let bytes = store.get(key).await?.map(|seen| seen.bytes).unwrap_or_default();
    Ok(in_json(&bytes, sought, is_target))
}

/// A checkpoint of a log, whose rows are entries.
async fn in_checkpoint(
    store: &Store,
    object: &ObjectMeta,
    sought: &Sought,
    is_target: bool,
) -> Result<Seen> {
    let mut lines = arrow::json::LineDelimitedWriter::new(Vec::new());
    let mut batches = batches(store, object).await?;
    while let Some(batch) = batches.try_next().await? {
        lines.write(&batch).map_err(Error::internal)?;
    }
    Ok(in_json(&lines.into_inner(), sought, is_target))
}

fn in_json(bytes: &[u8], sought: &Sought, is_target: bool) -> Seen {
    let mut documents =
        serde_json::Deserializer::from_slice(bytes).into_iter::<Value>().map_while(Result::ok);
    let remains = (is_target && documents.any(|it| has_value(&it, sought))).then_some(IN_RECORD);
    let mentions = sought.is_named_in(bytes).then_some((None, 1)).into_iter().collect();
    Seen { remains, mentions, is_record: true }
}

/// Whether it has a value as a bound, a partition or a cell of the column, or in what a person wrote.
fn has_value(value: &Value, sought: &Sought) -> bool {
    const BY_COLUMN: [&str; 5] =
        ["minValues", "maxValues", "partitionValues", "partition", "cells"];
    let is_value = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        sought.in_field(name).is_some_and(|is_value| is_value(&text))
    };
    match value {
        Value::Array(items) => items.iter().any(|item| has_value(item, sought)),
        Value::Object(fields) => fields.iter().any(|(name, value)| match (&**name, value) {
            ("stats", Value::String(json)) => {
                serde_json::from_str(json).is_ok_and(|it| has_value(&it, sought))
            }
            (name, Value::String(text)) => QUOTING.contains(&name) && sought.is_long_in(text),
            (name, Value::Object(columns)) if BY_COLUMN.contains(&name) => {
                columns.iter().any(is_value)
            }
            _ => has_value(value, sought),
        }),
        _ => false,
    }
}
