//! The rows of a table's newest version: none is there twice, and none is gone.

use std::collections::BTreeMap;

use arrow::{
    array::RecordBatch,
    row::{RowConverter, SortField},
};
use bytes::{Buf, BufMut};
use futures::TryStreamExt;
use weir_commit::{DeltaTable, DeltaVersion};
use weir_dataset::{WriteMode, system};
use weir_journal::{Action, identities};
use weir_spill::{Sorter, Spill};
use weir_store::{BoxError, Error, Result};
use weir_table::read_parts;
use xxhash_rust::xxh3::xxh3_128;

use crate::{books::Books, report::Auditor};

/// Something that should be true of only one row.
struct Sighting {
    /// Which columns it is about, and the hash of their values.
    about: (u8, u128),
    /// The row's file, and its number among all rows.
    place: u32,
    number: u64,
}

impl Spill for Sighting {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        key.put_u128(self.about.1);
        key.put_u8(self.about.0);
        key.put_u64(self.number);
        value.put_u32(self.place);
        Ok(())
    }

    fn read(mut key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        let (hash, columns, number) = (key.try_get_u128()?, key.try_get_u8()?, key.try_get_u64()?);
        Ok(Self { about: (columns, hash), place: value.try_get_u32()?, number })
    }
}

/// A hash of the values of `columns`, for each row.
pub(crate) fn hashes(batch: &RecordBatch, columns: &[&str]) -> Result<Vec<u128>> {
    let columns: Vec<_> = columns.iter().map(|name| batch[*name].clone()).collect();
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    let rows = RowConverter::new(fields).and_then(|converter| converter.convert_columns(&columns));
    Ok(rows.map_err(Error::internal)?.iter().map(|row| xxh3_128(row.data())).collect())
}

pub(crate) async fn check(
    auditor: &mut Auditor<'_>,
    delta: &DeltaTable,
    version: &DeltaVersion,
    books: &Books,
) -> Result<()> {
    let (dataset, schema) = (auditor.dataset, version.metadata.schema()?);
    let definition = dataset.journal.definition(version.commit.note.definition).await?;
    let has_identity = definition.gold.is_none();
    let identity =
        [system::DELIVERY_ID, system::SOURCE, system::ROW].into_iter().filter(|_| has_identity);
    let mut unique = vec![
        ("key", definition.key.iter().map(String::as_str).collect::<Vec<_>>()),
        ("place in its file", identity.collect()),
    ];
    unique.retain(|(_, columns)| !columns.is_empty());
    if unique.is_empty() {
        return Ok(());
    }
    let is_read = |place: &usize| {
        unique.iter().any(|(_, it)| it.contains(&schema.field(*place).name().as_str()))
    };
    let places: Vec<usize> = (0..schema.fields().len()).filter(is_read).collect();
    let schema = schema.project(&places).map_err(Error::internal)?.into();

    let parts = delta.parts(version)?;
    let (mut counts, mut twice) = (BTreeMap::<String, u64>::new(), BTreeMap::<_, u64>::new());
    let (mut sightings, mut rows) = (Sorter::new(dataset.lake.memory()), 0);
    let mut batches = read_parts(dataset.store(), parts.clone(), &schema);
    while let Some((place, batch)) = batches.try_next().await? {
        for (which, (_, columns)) in (0..).zip(&unique) {
            for (number, hash) in (rows..).zip(hashes(&batch, columns)?) {
                sightings
                    .push(&Sighting { about: (which, hash), place: place as u32, number })
                    .await?;
            }
        }
        rows += batch.num_rows() as u64;
        if has_identity {
            let ids: Vec<&str> = identities(&batch).map(|(delivery, ..)| delivery).collect();
            for alike in ids.chunk_by(|a, b| a == b) {
                *counts.entry(alike[0].to_owned()).or_default() += alike.len() as u64;
            }
        }
    }
    let (mut sightings, mut last) = (sightings.finish().await?.cursor()?, None);
    while let Some(Sighting { about, place, .. }) = sightings.next().await? {
        if last.replace(about) == Some(about) {
            *twice.entry((place as usize, unique[usize::from(about.0)].0)).or_default() += 1;
        }
    }
    for ((place, what), rows) in twice {
        auditor.damage(
            &parts[place].key,
            format_args!("{rows} of its rows have the {what} of another row"),
        );
    }

    // A row that was published stays in the table, unless a newer row or a person takes it out.
    let decisions = dataset.journal.decisions(&*dataset.journal.latest().await?, |_| true).await?;
    let all_stay = definition.write.mode == WriteMode::Append
        && !decisions.iter().any(|(_, decision)| matches!(decision.action, Action::Delete { .. }));
    let mut wrong = Vec::new();
    for (delivery, page) in &books.pages {
        let (found, published) =
            (counts.remove(&delivery.to_string()).unwrap_or(0), page.account.rows.published);
        if found > published || (all_stay && found < published) {
            wrong.push(format!("{found} rows of delivery {delivery}, which published {published}"));
        }
    }
    wrong.extend(
        counts.values().map(|found| format!("{found} rows of a delivery that was never committed")),
    );
    if let Some(first) = wrong.first() {
        let problem =
            format_args!("the table has {first} ({} deliveries disagree in all)", wrong.len());
        auditor.damage(&delta.log.keys().commit(version.version), problem);
    }
    Ok(())
}
