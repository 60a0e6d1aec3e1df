//! The rows of a table's newest version: none is there twice, and none is gone.

use std::collections::{BTreeMap, HashSet};

use arrow::{
    array::RecordBatch,
    row::{RowConverter, SortField},
};
use futures::TryStreamExt;
use weir_dataset::{WriteMode, system};
use weir_lake::{Error, Result};
use weir_ledger::{Action, DeltaTable, DeltaVersion, identities};
use weir_table::read_parts;
use xxhash_rust::xxh3::xxh3_128;

use crate::{books::Books, report::Auditor};

/// A larger table is read several times, each for a share of the hashes, to bound the memory.
const ROWS_AT_ONCE: u64 = 4_000_000;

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
    let definition = dataset.definition(version.commit.note.definition).await?;
    let has_identity = schema.index_of(system::DELIVERY_ID).is_ok();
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
    let rows: u64 = version.files.values().map(|file| file.stats().num_records).sum();
    let shares = u128::from(rows.div_ceil(ROWS_AT_ONCE));
    let (mut counts, mut twice) = (BTreeMap::<String, u64>::new(), BTreeMap::<_, u64>::new());
    for share in 0..shares {
        let mut seen = vec![HashSet::new(); unique.len()];
        let mut batches = read_parts(dataset.store(), parts.clone(), &schema);
        while let Some((place, batch)) = batches.try_next().await? {
            for ((what, columns), seen) in unique.iter().zip(&mut seen) {
                for hash in hashes(&batch, columns)? {
                    if hash % shares == share && !seen.insert(hash) {
                        *twice.entry((place, *what)).or_default() += 1;
                    }
                }
            }
            if share == 0 && has_identity {
                let ids: Vec<&str> = identities(&batch).map(|(delivery, ..)| delivery).collect();
                for alike in ids.chunk_by(|a, b| a == b) {
                    *counts.entry(alike[0].to_owned()).or_default() += alike.len() as u64;
                }
            }
        }
    }
    for ((place, what), rows) in twice {
        auditor.damage(
            &parts[place].key,
            format_args!("{rows} of its rows have the {what} of another row"),
        );
    }

    // A row that was published stays in the table, unless a newer row or a person takes it out.
    let decisions = dataset.decisions.after(0).await?;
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
