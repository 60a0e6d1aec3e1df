//! Reads from files just what is needed to decide where each row belongs.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use weir_commit::superseded_files::{MARK, Mark, marks_schema};
use weir_dataset::{Definition, system};
use weir_journal::identities;
use weir_store::{CONCURRENT_REQUESTS, Error, Result, Store, ahead, computing, cores};
use weir_table::{
    Part,
    index::INDEXED_ROWS,
    rows::{Sortable, sortable},
};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::merge::{
    fill,
    positions::{RowPosition, RowPositions},
    row::{Origins, Row},
    run::Run,
};

/// A large file is read in pieces of this many rows, several at once.
const PIECE_ROWS: u32 = 128 << 10;
/// One such piece may be under way for each this many bytes that the step may hold.
const BYTES_PER_PIECE: usize = 48_000_000;

const IDENTITY: [&str; 3] = [system::DELIVERY_ID, system::SOURCE, system::ROW];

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

    /// Begins to read the rows at `positions`.
    pub(crate) fn scan<'s>(
        &self,
        positions: &'s RowPositions,
        with_values: bool,
    ) -> Result<Scan<'s>>
    where
        'a: 's,
    {
        let (run, digest) = (self.run, Arc::new(self.digest(with_values)?));
        let rows = |source: u32| run.sources[source as usize].rows;
        let at_once =
            match positions.sources().any(|source| u64::from(rows(source)) >= INDEXED_ROWS) {
                true => {
                    (run.dataset.lake.memory().step_bytes() / BYTES_PER_PIECE).clamp(1, 2 * cores())
                }
                false => CONCURRENT_REQUESTS,
            };
        let starts =
            |source| (0..rows(source)).step_by(PIECE_ROWS as usize).map(move |at| (source, at));
        let starts: Vec<(u32, u32)> = positions.sources().flat_map(starts).collect();
        let pieces = starts.into_iter().filter_map(move |(source, start)| {
            let mut places = positions.places(source, start..start.saturating_add(PIECE_ROWS));
            let deleted = &run.sources[source as usize].deleted;
            places.retain(|place| !deleted.contains(*place));
            (!places.is_empty()).then_some((source, places))
        });
        let read = move |(source, places): (u32, Vec<u32>)| {
            let part = run.sources[source as usize].part.clone();
            digest.clone().piece(run.dataset.store().clone(), part, source, places)
        };
        Ok(Scan(ahead(at_once, pieces.map(read)).boxed()))
    }

    /// The next few rows of `scan`, in order.
    pub(crate) async fn next(&mut self, scan: &mut Scan<'_>) -> Result<Option<Vec<Row>>> {
        let Some(Piece { mut rows, origins }) = scan.0.try_next().await? else { return Ok(None) };
        let files = origins.files.iter();
        let numbers: Vec<u32> = files.map(|(id, file)| self.origins.number(*id, file)).collect();
        rows.iter_mut().for_each(|row| row.origin = numbers[row.origin as usize]);
        Ok(Some(rows))
    }

    fn digest(&self, with_values: bool) -> Result<Digest> {
        let definition = &self.run.definition;
        let key = match definition.key.is_empty() {
            true => IDENTITY.map(String::from).into(),
            false => definition.key.clone(),
        };
        let order: Vec<String> = definition.write.order_by.clone();
        let all = marks_schema(definition);
        let names = || all.fields().iter().map(|field| field.name());
        let is_value = |name: &&String| {
            with_values
                && !IDENTITY.contains(&name.as_str())
                && *name != system::INGESTED_AT
                && !order.contains(name)
                && !self.run.dropped.contains(name)
        };
        let values: Vec<String> = names().filter(is_value).cloned().collect();
        let filled = (with_values && definition.write.keeps_values()).then(|| definition.clone());
        let is_read = |(_, name): &(usize, &String)| {
            // A row has a cell even for a column that is about to be dropped.
            (filled.is_some() && *name != system::INGESTED_AT)
                || IDENTITY.contains(&name.as_str())
                || *name == MARK
                || [&key, &order, &values].iter().any(|columns| columns.contains(name))
        };
        let read: Vec<usize> = names().enumerate().filter(is_read).map(|(at, _)| at).collect();
        let schema = Arc::new(all.project(&read).map_err(Error::internal)?);
        Ok(Digest { schema, key, order, values, filled, seed: self.seed })
    }
}

/// Rows that are being read.
pub(crate) struct Scan<'a>(BoxStream<'a, Result<Piece>>);

/// Rows of one file, with origins of their own.
#[derive(Default)]
struct Piece {
    rows: Vec<Row>,
    origins: Origins,
}

/// Turns batches into [`Row`]s.
struct Digest {
    schema: SchemaRef,
    key: Vec<String>,
    order: Vec<String>,
    values: Vec<String>,
    /// The definition, if rows are to have their cells.
    filled: Option<Arc<Definition>>,
    seed: u64,
}

impl Digest {
    async fn piece(
        self: Arc<Self>,
        store: Store,
        part: Part,
        source: u32,
        places: Vec<u32>,
    ) -> Result<Piece> {
        let (mut piece, mut rest) = (Piece::default(), &places[..]);
        let miscounted =
            || Error::damaged(&part.key, "it does not have the rows that were written");
        let mut batches = part.read_at(&store, &self.schema, &places).await?;
        while let Some(batch) = batches.try_next().await? {
            let here = rest.split_off(..batch.num_rows()).ok_or_else(miscounted)?;
            let positions: Vec<RowPosition> =
                here.iter().map(|&place| RowPosition { source, place }).collect();
            let (digest, key) = (self.clone(), part.key.clone());
            piece = computing(move || digest.add(piece, &batch, &positions, &key)).await?;
        }
        if rest.is_empty() { Ok(piece) } else { Err(miscounted()) }
    }

    fn add(
        &self,
        mut piece: Piece,
        batch: &RecordBatch,
        positions: &[RowPosition],
        file: &weir_store::Path,
    ) -> Result<Piece> {
        let keys = sortable(batch, &self.key)?;
        let (orders, values) = (sortable(batch, &self.order)?, sortable(batch, &self.values)?);
        let cells = self.filled.as_ref().map(|it| fill::cells(batch, it)).transpose()?;
        let mut cells = cells.into_iter().flatten();
        let mut last = None;
        for (place, ((delivery, source, row), mark)) in
            identities(batch).zip(Mark::each_in(batch)).enumerate()
        {
            let hash = |rows: &Sortable| xxh3_128_with_seed(rows.get(place), self.seed);
            let key = hash(&keys);
            let origin = match last {
                Some((names, origin)) if names == (delivery, source) => origin,
                _ => {
                    let delivery = delivery.parse().map_err(|bad| Error::damaged(file, bad))?;
                    piece.origins.number(delivery, source)
                }
            };
            last = Some(((delivery, source), origin));
            let (position, values, order) =
                (positions[place], hash(&values), orders.get(place).into());
            piece.rows.push(Row {
                position,
                origin,
                row,
                key,
                values,
                order,
                mark,
                cells: cells.next().unwrap_or_default(),
            });
        }
        Ok(piece)
    }
}
