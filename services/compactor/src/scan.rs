//! Reads from files just what is needed to decide where each row belongs.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{Array, AsArray, RecordBatch, UInt32Array},
    compute::take_record_batch,
    datatypes::{Int32Type, SchemaRef},
    row::{RowConverter, Rows, SortField},
};
use futures::TryStreamExt;
use weir_dataset::system;
use weir_lake::{DeliveryId, Error, Result};
use weir_ledger::{
    identities,
    reserve::{MARK, Mark, marks_schema},
};
use weir_table::read_parts;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::run::Run;

/// Where a row is: which of the run's sources, and which row of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Spot {
    pub(crate) source: u32,
    pub(crate) place: u32,
}

/// A row's identity, with its delivery and file as a place in [`Scanner::origins`].
pub(crate) type Identity = (u32, u64);

/// A row without its values.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub(crate) spot: Spot,
    pub(crate) origin: u32,
    pub(crate) row: u64,
    /// A hash of its key, or of its identity in a table that has none.
    pub(crate) key: u128,
    /// Its `order_by` value, as bytes that sort as the values do.
    pub(crate) order: Box<[u8]>,
    pub(crate) mark: Option<Mark>,
}

impl Row {
    pub(crate) fn identity(&self) -> Identity {
        (self.origin, self.row)
    }
}

/// The files that rows came in, numbered.
#[derive(Default)]
pub(crate) struct Origins {
    pub(crate) files: Vec<(DeliveryId, String)>,
    numbers: HashMap<(DeliveryId, String), u32>,
}

impl Origins {
    pub(crate) fn number(&mut self, delivery: DeliveryId, source: &str) -> u32 {
        *self.numbers.entry((delivery, source.to_owned())).or_insert_with(|| {
            self.files.push((delivery, source.to_owned()));
            self.files.len() as u32 - 1
        })
    }

    pub(crate) fn delivery(&self, origin: u32) -> DeliveryId {
        self.files[origin as usize].0
    }
}

pub(crate) struct Scanner<'a> {
    run: &'a Run<'a>,
    pub(crate) origins: Origins,
    /// Fresh for each run, so that nobody can prepare two keys with one hash.
    seed: u64,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(run: &'a Run<'a>) -> Self {
        Self { run, origins: Origins::default(), seed: run.dataset.lake.random() }
    }

    /// The rows of `sources` that `wanted` picks, in order.
    pub(crate) async fn rows(
        &mut self,
        sources: &[usize],
        wanted: impl Fn(&Row, &Origins) -> bool,
    ) -> Result<Vec<Row>> {
        let definition = &self.run.definition;
        let identity = [system::DELIVERY_ID, system::SOURCE, system::ROW];
        let key: Vec<&str> = if definition.key.is_empty() {
            identity.into()
        } else {
            definition.key.iter().map(String::as_str).collect()
        };
        let order_by = definition.write.order_by.as_deref();
        let schema = self.columns(|name| {
            identity.contains(&name)
                || name == MARK
                || key.contains(&name)
                || order_by == Some(name)
        })?;

        let (mut rows, run) = (Vec::new(), self.run);
        for_each_batch(run, sources, &schema, |first, batch| {
            let keys = encode(batch, &key)?;
            let orders = order_by.map(|column| encode(batch, &[column])).transpose()?;
            let marks = batch[MARK].as_primitive::<Int32Type>();
            let mut last = None;
            for (place, (delivery, source, row)) in identities(batch).enumerate() {
                let origin = match last {
                    Some((file, origin)) if file == (delivery, source) => origin,
                    _ => self.origins.number(
                        delivery.parse().map_err(|bad| {
                            Error::damaged(&run.sources[first.source as usize].part.key, bad)
                        })?,
                        source,
                    ),
                };
                last = Some(((delivery, source), origin));
                let row = Row {
                    spot: Spot { place: first.place + place as u32, ..first },
                    origin,
                    row,
                    key: xxh3_128_with_seed(keys.row(place).data(), self.seed),
                    order: orders
                        .as_ref()
                        .map(|orders| orders.row(place).data().into())
                        .unwrap_or_default(),
                    mark: marks
                        .is_valid(place)
                        .then(|| Mark::from_code(marks.value(place)))
                        .flatten(),
                };
                if wanted(&row, &self.origins) {
                    rows.push(row);
                }
            }
            Ok(())
        })
        .await?;
        Ok(rows)
    }

    /// A hash of all the values of each of these rows, whichever file and delivery they came in.
    pub(crate) async fn values(&self, mut spots: Vec<Spot>) -> Result<HashMap<Spot, u128>> {
        let schema = self.columns(|name| {
            ![system::DELIVERY_ID, system::SOURCE, system::ROW, system::INGESTED_AT].contains(&name)
        })?;
        let columns: Vec<&str> =
            schema.fields().iter().map(|field| field.name().as_str()).collect();
        spots.sort_unstable();
        spots.dedup();
        let mut sources: Vec<usize> = spots.iter().map(|spot| spot.source as usize).collect();
        sources.dedup();

        let (mut hashes, mut rest) = (HashMap::with_capacity(spots.len()), &spots[..]);
        for_each_batch(self.run, &sources, &schema, |first, batch| {
            let end = Spot { place: first.place + batch.num_rows() as u32, ..first };
            let here;
            (here, rest) = rest.split_at(rest.partition_point(|spot| *spot < end));
            let places =
                UInt32Array::from_iter_values(here.iter().map(|spot| spot.place - first.place));
            let values =
                encode(&take_record_batch(batch, &places).map_err(Error::internal)?, &columns)?;
            hashes.extend(
                here.iter()
                    .zip(&values)
                    .map(|(spot, values)| (*spot, xxh3_128_with_seed(values.data(), self.seed))),
            );
            Ok(())
        })
        .await?;
        Ok(hashes)
    }

    fn columns(&self, wanted: impl Fn(&str) -> bool) -> Result<SchemaRef> {
        let all = marks_schema(&self.run.definition);
        let places: Vec<usize> =
            (0..all.fields().len()).filter(|place| wanted(all.field(*place).name())).collect();
        all.project(&places).map(Arc::new).map_err(Error::internal)
    }
}

/// Gives `visit` each batch of `sources` in order, with the spot of its first row.
async fn for_each_batch(
    run: &Run<'_>,
    sources: &[usize],
    schema: &SchemaRef,
    mut visit: impl FnMut(Spot, &RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut batches = batches(run, sources, schema);
    while let Some((first, batch)) = batches.try_next().await? {
        visit(first, &batch)?;
    }
    Ok(())
}

/// The batches of `sources` in order, each with the spot of its first row.
pub(crate) fn batches(
    run: &Run<'_>,
    sources: &[usize],
    schema: &SchemaRef,
) -> impl futures::Stream<Item = Result<(Spot, RecordBatch)>> + Send + Unpin + use<> {
    let parts = sources.iter().map(|source| run.sources[*source].part.clone()).collect();
    let (sources, mut next) = (sources.to_vec(), Spot { source: u32::MAX, place: 0 });
    read_parts(run.dataset.store(), parts, schema).map_ok(move |(part, batch)| {
        let source = sources[part] as u32;
        let first = if next.source == source { next } else { Spot { source, place: 0 } };
        next = Spot { source, place: first.place + batch.num_rows() as u32 };
        (first, batch)
    })
}

/// The values of `columns` as bytes that are equal, and sort, as the values do.
fn encode(batch: &RecordBatch, columns: &[&str]) -> Result<Rows> {
    let columns: Vec<_> = columns.iter().map(|name| batch[*name].clone()).collect();
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    RowConverter::new(fields)
        .and_then(|converter| converter.convert_columns(&columns))
        .map_err(Error::internal)
}
