//! Every stored row and mark without its values, by key, and the spans that follow from them.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use arrow::array::{ArrayRef, AsArray, RecordBatch, TimestampMicrosecondArray, new_null_array};
use bytes::{Buf, BufMut};
use futures::TryStreamExt;
use weir_commit::superseded_files::{Mark, SupersededFiles, marks_schema, some_columns};
use weir_dataset::{WriteMode, system};
use weir_journal::{Delivery, identities};
use weir_ledger::{Links, Snapshot};
use weir_spill::{Sorted, Sorter, Spill};
use weir_store::{BoxError, DeliveryId, Error, Result};
use weir_table::{DataFile, Part, read_parts, rows::sortable};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::spans::{Span, Stored, Timeline};
use crate::source::Source;

/// A row's place in delivery order: its delivery, its file in that, and its place in the file.
type Place = (u32, u32, u64);

struct Event {
    key: u128,
    order: Vec<u8>,
    place: Place,
    mark: Option<Mark>,
    stored: Stored,
    time: Vec<u8>,
}

impl Spill for Event {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        key.put_u128(self.key);
        key.put_slice(&self.order);
        key.put_u32(self.place.0);
        key.put_u32(self.place.1);
        key.put_u64(self.place.2);
        value.put_u8(self.mark.map_or(0, |mark| mark as u8));
        value.put_u128(self.stored.values);
        value.put_u64(self.stored.position);
        value.put_slice(&self.time);
        Ok(())
    }

    fn read(mut key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        let hash = key.try_get_u128()?;
        let (order, mut place) = key.split_at(key.len().saturating_sub(size_of::<Place>()));
        Ok(Self {
            key: hash,
            order: order.into(),
            place: (place.try_get_u32()?, place.try_get_u32()?, place.try_get_u64()?),
            mark: Mark::from_code(value.try_get_u8()?.into()),
            stored: Stored { values: value.try_get_u128()?, position: value.try_get_u64()? },
            time: value.into(),
        })
    }
}

/// The deliveries whose rows are stored, in the order in which they follow each other.
struct Deliveries {
    all: Vec<Arc<Delivery>>,
    places: HashMap<String, u32>,
    /// The time of each, for rows that have none of their own.
    times: Vec<Vec<u8>>,
}

impl Deliveries {
    fn new(all: Vec<Arc<Delivery>>) -> Result<Self> {
        let times = all.iter().map(|delivery| delivery.order.at.timestamp_micros());
        let times = TimestampMicrosecondArray::from_iter_values(times).with_timezone("UTC");
        let places = all.iter().map(|delivery| delivery.id.to_string()).zip(0..).collect();
        Ok(Self { times: as_bytes(Arc::new(times))?, all, places })
    }

    /// The delivery and the file of a [`Place`].
    fn file(&self, delivery: &str, source: &str) -> Result<(u32, u32)> {
        let unknown = || Error::internal(format!("rows of {delivery}, which is not loaded"));
        let place = *self.places.get(delivery).ok_or_else(unknown)?;
        let mut files = self.all[place as usize].files.iter();
        Ok((place, files.position(|file| file.source == source).unwrap_or(0) as u32))
    }
}

fn as_bytes(values: ArrayRef) -> Result<Vec<Vec<u8>>> {
    let batch = RecordBatch::try_from_iter([("", values)]).map_err(Error::internal)?;
    let rows = sortable(&batch, &[""])?;
    Ok((0..batch.num_rows()).map(|row| rows.get(row).to_vec()).collect())
}

/// The versions of every key, by the position of their rows in `parts`.
pub(super) async fn spans(
    source: &Source,
    parts: &[Part],
    stored: &SupersededFiles,
) -> Result<Sorted<Span>> {
    let Source { dataset, definition, .. } = source;
    let parts = [parts, &Vec::from_iter(stored.marks.iter().map(DataFile::part))].concat();
    let time = definition.history_time().unwrap_or(system::INGESTED_AT);
    let time = definition
        .table_schema()
        .field_with_name(time)
        .map_err(Error::internal)?
        .data_type()
        .clone();
    let mut timeline = Timeline::new(as_bytes(new_null_array(&time, 1))?.concat());

    let mut snapshots = None;
    let deliveries = if definition.write.mode == WriteMode::Snapshot {
        let all = dataset.snapshots(definition, &stored.marks).await?;
        let deliveries = Deliveries::new(all.iter().map(|it| it.delivery.clone()).collect())?;
        let links = Links::read(dataset, definition, stored).await?;
        snapshots = Some(Snapshots::new(all, links, &deliveries)?);
        deliveries
    } else {
        Deliveries::new(dataset.journal.deliveries(deliveries_in(source, &parts).await?).await?)?
    };

    let mut events = read(source, parts, &deliveries).await?.cursor()?;
    let (mut spans, mut next) = (Sorter::new(dataset.lake.memory()), events.next().await?);
    while let Some(event) = next {
        next = events.next().await?;
        let ends_key = next.as_ref().is_none_or(|next| next.key != event.key);
        let mut ended = Vec::new();
        match &mut snapshots {
            None => ended
                .extend(timeline.set(&event.time, event.mark.is_none().then_some(event.stored))),
            Some(snapshots) => {
                snapshots.enter(&event);
                if ends_key {
                    ended = snapshots.play(&mut timeline, &deliveries);
                }
            }
        }
        for span in ended.into_iter().chain(ends_key.then(|| timeline.end()).flatten()) {
            spans.push(&span).await?;
        }
    }
    spans.finish().await
}

async fn deliveries_in(source: &Source, parts: &[Part]) -> Result<BTreeSet<DeliveryId>> {
    let schema = some_columns(&source.definition, &[system::DELIVERY_ID]);
    let (mut batches, mut ids) =
        (read_parts(source.dataset.store(), parts.into(), &schema), BTreeSet::new());
    while let Some((_, batch)) = batches.try_next().await? {
        let mut texts = Vec::from_iter(batch.column(0).as_string::<i32>().iter().flatten());
        texts.dedup();
        ids.extend(texts.into_iter().filter_map(|id| id.parse::<DeliveryId>().ok()));
    }
    Ok(ids)
}

async fn read(source: &Source, parts: Vec<Part>, deliveries: &Deliveries) -> Result<Sorted<Event>> {
    let Source { dataset, definition, .. } = source;
    let (key, order_by) = (&definition.key, &definition.write.order_by);
    let values = definition.history_columns().map(|column| &column.name);
    let values = Vec::from_iter(values.filter(|name| !order_by.contains(name)));
    let (time, seed) = (Vec::from_iter(definition.history_time()), dataset.lake.random());
    let mut batches = read_parts(dataset.store(), parts, &marks_schema(definition));
    let (mut events, mut position) = (Sorter::new(dataset.lake.memory()), 0);
    while let Some((_, batch)) = batches.try_next().await? {
        let (keys, orders) = (sortable(&batch, key)?, sortable(&batch, order_by)?);
        let (values, times) = (sortable(&batch, &values)?, sortable(&batch, &time)?);
        let mut last = None;
        for (at, ((delivery, file, row), mark)) in
            identities(&batch).zip(Mark::each_in(&batch)).enumerate()
        {
            let place = match last {
                Some((names, place)) if names == (delivery, file) => place,
                _ => deliveries.file(delivery, file)?,
            };
            last = Some(((delivery, file), place));
            let stored = Stored { values: xxh3_128_with_seed(values.get(at), seed), position };
            let time =
                if time.is_empty() { &deliveries.times[place.0 as usize] } else { times.get(at) };
            position += 1;
            if matches!(mark, None | Some(Mark::Tombstone | Mark::Kept)) {
                let (key, order) = (xxh3_128_with_seed(keys.get(at), seed), orders.get(at).into());
                let (place, time) = ((place.0, place.1, row), time.into());
                events.push(&Event { key, order, place, mark, stored, time }).await?;
            }
        }
    }
    events.finish().await
}

/// What each snapshot has of the key in hand.
struct Snapshots {
    all: Vec<Snapshot>,
    links: Links,
    /// The delivery and the file of a [`Place`], by the number that `links` has for them.
    places: Vec<(u32, u32)>,
    numbers: HashMap<(u32, u32), u32>,
    /// The last row or tombstone of the key in each.
    rows: Vec<Option<(Place, Option<Stored>)>>,
    /// Whether each has the key in a rejected row, and so leaves it as it was.
    keep: Vec<bool>,
}

impl Snapshots {
    fn new(all: Vec<Snapshot>, links: Links, deliveries: &Deliveries) -> Result<Self> {
        let mut places = vec![(0, 0); links.files().count()];
        for (delivery, source, number) in links.files() {
            places[number as usize] = deliveries.file(&delivery.to_string(), source)?;
        }
        let numbers = places.iter().copied().zip(0..).collect();
        Ok(Self {
            rows: vec![None; all.len()],
            keep: vec![false; all.len()],
            all,
            links,
            places,
            numbers,
        })
    }

    fn enter(&mut self, event: &Event) {
        let (delivery, file, row) = event.place;
        if event.mark == Some(Mark::Kept) {
            return self.keep[delivery as usize] = true;
        }
        let stored = event.mark.is_none().then_some(event.stored);
        let mut put = |place: Place| {
            let last = &mut self.rows[place.0 as usize];
            if last.is_none_or(|(last, _)| last < place) {
                *last = Some((place, stored));
            }
        };
        put(event.place);
        if let Some(number) = self.numbers.get(&(delivery, file)).filter(|_| stored.is_some()) {
            self.links.follow(*number, row, |number, row| {
                let (delivery, file) = self.places[number as usize];
                put((delivery, file, row));
            });
        }
    }

    /// Takes the key through every snapshot, and gives the versions that end on the way.
    fn play(&mut self, timeline: &mut Timeline, deliveries: &Deliveries) -> Vec<Span> {
        let mut ended = Vec::new();
        for (place, snapshot) in self.all.iter().enumerate() {
            let (row, is_kept) = (self.rows[place].take(), std::mem::take(&mut self.keep[place]));
            let time =
                if snapshot.order.is_empty() { &deliveries.times[place] } else { &snapshot.order };
            if row.is_some() || !(is_kept || snapshot.keeps_all) {
                ended.extend(timeline.set(time, row.and_then(|(_, row)| row)));
            }
        }
        ended
    }
}
