//! Reads from files just what is needed to decide where each row belongs.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::{Int32Type, SchemaRef},
    row::{RowConverter, Rows, SortField},
};
use futures::{StreamExt, TryStreamExt, stream};
use weir_dataset::system;
use weir_lake::{CONCURRENT_REQUESTS, DeliveryId, Error, Result, Store, blocking, cores};
use weir_ledger::{
    identities,
    reserve::{MARK, Mark, marks_schema},
};
use weir_table::{Part, index::INDEXED_ROWS};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::{
    run::Run,
    spots::{Spot, Spots},
};

/// A large file is read in pieces of this many rows, several at once.
const PIECE_ROWS: u32 = 512 << 10;
/// One such piece may be under way for each this many bytes that the step may hold.
const BYTES_PER_PIECE: usize = 128 << 20;

const IDENTITY: [&str; 3] = [system::DELIVERY_ID, system::SOURCE, system::ROW];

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
    /// A hash of all its values, whichever file and delivery they came in; if they were asked for.
    pub(crate) values: u128,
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

/// One of `of` equal parts of all keys.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slice {
    pub(crate) number: u64,
    pub(crate) of: u64,
}

impl Slice {
    pub(crate) const ALL: Self = Self { number: 0, of: 1 };

    fn has(self, key: u128, mark: Option<Mark>) -> bool {
        // These speak of every key.
        matches!(mark, Some(Mark::Snapshot | Mark::AllKept)) || key as u64 % self.of == self.number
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

    /// Gives `visit` those of `spots` whose key is in `slice`, in order.
    pub(crate) async fn scan(
        &mut self,
        spots: &Spots,
        slice: Slice,
        with_values: bool,
        mut visit: impl FnMut(Row, &Origins),
    ) -> Result<()> {
        let (run, digest) = (self.run, Arc::new(self.digest(slice, with_values)?));
        let rows = |source: u32| run.sources[source as usize].rows;
        let at_once = match spots.sources().any(|source| u64::from(rows(source)) >= INDEXED_ROWS) {
            true => {
                (run.dataset.lake.memory().step_bytes() / BYTES_PER_PIECE).clamp(1, 2 * cores())
            }
            false => CONCURRENT_REQUESTS,
        };
        let starts =
            |source| (0..rows(source)).step_by(PIECE_ROWS as usize).map(move |at| (source, at));
        let starts: Vec<(u32, u32)> = spots.sources().flat_map(starts).collect();
        let read = |(source, start): (u32, u32)| {
            let places = spots.places(source, start..start.saturating_add(PIECE_ROWS));
            let part = run.sources[source as usize].part.clone();
            digest.clone().piece(run.dataset.store().clone(), part, source, places)
        };
        let mut pieces = stream::iter(starts).map(read).buffered(at_once);
        while let Some(piece) = pieces.try_next().await? {
            let files = piece.origins.files.iter();
            let numbers: Vec<u32> =
                files.map(|(id, file)| self.origins.number(*id, file)).collect();
            for row in piece.rows {
                visit(Row { origin: numbers[row.origin as usize], ..row }, &self.origins);
            }
        }
        Ok(())
    }

    fn digest(&self, slice: Slice, with_values: bool) -> Result<Digest> {
        let definition = &self.run.definition;
        let key = match definition.key.is_empty() {
            true => IDENTITY.map(String::from).into(),
            false => definition.key.clone(),
        };
        let order: Vec<String> = definition.write.order_by.iter().cloned().collect();
        let all = marks_schema(definition);
        let names = || all.fields().iter().map(|field| field.name());
        let is_value = |name: &&String| {
            with_values && !IDENTITY.contains(&name.as_str()) && *name != system::INGESTED_AT
        };
        let values: Vec<String> = names().filter(is_value).cloned().collect();
        let is_read = |(_, name): &(usize, &String)| {
            IDENTITY.contains(&name.as_str())
                || *name == MARK
                || [&key, &order, &values].iter().any(|columns| columns.contains(name))
        };
        let read: Vec<usize> = names().enumerate().filter(is_read).map(|(at, _)| at).collect();
        let schema = Arc::new(all.project(&read).map_err(Error::internal)?);
        Ok(Digest { schema, key, order, values, slice, seed: self.seed })
    }
}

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
    slice: Slice,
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
        if places.is_empty() {
            return Ok(piece);
        }
        let miscounted =
            || Error::damaged(&part.key, "it does not have the rows that were written");
        let mut batches = part.read_at(&store, &self.schema, &places).await?;
        while let Some(batch) = batches.try_next().await? {
            let here = rest.split_off(..batch.num_rows()).ok_or_else(miscounted)?;
            let spots: Vec<Spot> = here.iter().map(|&place| Spot { source, place }).collect();
            let (digest, key) = (self.clone(), part.key.clone());
            piece = blocking(move || digest.add(piece, &batch, &spots, &key)).await?;
        }
        if rest.is_empty() { Ok(piece) } else { Err(miscounted()) }
    }

    fn add(
        &self,
        mut piece: Piece,
        batch: &RecordBatch,
        spots: &[Spot],
        file: &weir_lake::Path,
    ) -> Result<Piece> {
        let keys = encode(batch, &self.key)?;
        let (orders, values) = (encode(batch, &self.order)?, encode(batch, &self.values)?);
        let marks = batch[MARK].as_primitive::<Int32Type>();
        let mut last = None;
        for (place, (delivery, source, row)) in identities(batch).enumerate() {
            let hash = |rows| xxh3_128_with_seed(bytes(rows, place), self.seed);
            let key = hash(&keys);
            let mark = marks.is_valid(place).then(|| Mark::from_code(marks.value(place))).flatten();
            if !self.slice.has(key, mark) {
                continue;
            }
            let origin = match last {
                Some((names, origin)) if names == (delivery, source) => origin,
                _ => {
                    let delivery = delivery.parse().map_err(|bad| Error::damaged(file, bad))?;
                    piece.origins.number(delivery, source)
                }
            };
            last = Some(((delivery, source), origin));
            let (spot, values, order) = (spots[place], hash(&values), bytes(&orders, place).into());
            piece.rows.push(Row { spot, origin, row, key, values, order, mark });
        }
        Ok(piece)
    }
}

/// The values of `columns`, if there are any, as bytes that are equal and sort as the values do.
fn encode(batch: &RecordBatch, columns: &[String]) -> Result<Option<Rows>> {
    if columns.is_empty() {
        return Ok(None);
    }
    let columns: Vec<_> = columns.iter().map(|name| batch[name.as_str()].clone()).collect();
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    let rows = RowConverter::new(fields).and_then(|converter| converter.convert_columns(&columns));
    rows.map(Some).map_err(Error::internal)
}

fn bytes(rows: &Option<Rows>, place: usize) -> &[u8] {
    rows.as_ref().map_or(&[], |rows| rows.row(place).data())
}
