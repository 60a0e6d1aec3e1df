//! Rows to partitioned zstd Parquet, in memory that does not grow with their number.

mod scattered;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::BTreeMap, mem::take};

use arrow::{
    array::RecordBatch,
    buffer::BooleanBuffer,
    compute::concat_batches,
    datatypes::{DataType, Schema, SchemaRef},
    error::ArrowError,
};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use weir_dataset::{Definition, WriteMode};
use weir_store::{CONCURRENT_REQUESTS, Error, Lake, Path, Result, Store, each, keys};

use self::scattered::Scattered;
use crate::{
    Amendment, DataFile, Folders, Pack, Part, Partition,
    amend::Amending,
    conform,
    file::{GroupSize, OpenFile},
    index::{IndexCache, Indexing},
    loose, partition,
    picked::Picked,
    splice::Splicing,
};

/// A partition's rows are encoded as soon as this many bytes of them wait.
const ENCODE_BYTES: usize = 4 << 20;
/// Rows wait as Arrow, over all partitions, until there are at most this many bytes of them.
const WAITING_BYTES: usize = 32 << 20;
const CRUMB_BYTES: usize = 16 << 10;
/// A batch is scattered if it has more partitions than this, and fewer rows than this for each.
const SCATTERED: usize = 16;
/// Rows that wait in more lanes than this, about as many in each, are too few to encode.
const MOST_EVEN_LANES: usize = 128;
/// Unfinished files hold at most this much between them.
const UNFINISHED_BYTES: usize = 128 << 20;
/// One row group holds at most this much. Putting it in its file takes twice as much again.
const GROUP_BYTES: usize = 64 << 20;
/// However little memory there is, a writer takes this much for each of those.
const LEAST_BYTES: usize = 1 << 20;
/// A file that has reached this size takes no more rows.
const FILE_BYTES: u64 = 256 << 20;

/// Each holds a few pieces of its file.
const SPLICES_AT_ONCE: usize = 4;

/// A row group ends at about this many rows. The larger it is, the less its dictionaries weigh.
const GROUP_ROWS: usize = 512 << 10;

const PAGE_ROWS: usize = 20_000;
/// An upsert reads the page of each row that it replaces.
const UPSERT_PAGE_ROWS: usize = 2048;

/// How much one row group may hold.
pub(crate) fn group_size(lake: &Lake) -> GroupSize {
    let bytes = (lake.memory().step_bytes() / 6).clamp(LEAST_BYTES, GROUP_BYTES);
    GroupSize { rows: GROUP_ROWS, bytes, page_rows: PAGE_ROWS }
}

/// Writes rows as `{folder}/{partition}/{stem}-0000.parquet` and so on, keeping their order.
#[derive(Debug)]
pub struct FileWriter {
    lake: Lake,
    place: Place,
    /// That of the rows, once there are any.
    schema: Option<SchemaRef>,
    lanes: BTreeMap<Partition, Lane>,
    /// There is one from the first batch on that is scattered.
    scattered: Option<Scattered>,
    waiting_bytes: usize,
    most_waiting_bytes: usize,
    unfinished_bytes: usize,
    most_unfinished_bytes: usize,
    file_bytes: u64,
    finished: Vec<DataFile>,
}

#[derive(Debug)]
struct Place {
    store: Store,
    folder: Path,
    stem: String,
    partition_columns: Vec<String>,
    folders: Folders,
    /// If it is staging: where a loose file goes, and the columns of which even
    /// that has statistics.
    staging: Option<(Pack, &'static [&'static str])>,
    most_loose_rows: usize,
    indexing: Option<Indexing>,
    field_ids: BTreeMap<String, u32>,
    /// The columns whose values stay out of statistics.
    personal: Vec<(String, DataType)>,
    group_size: GroupSize,
    files: usize,
}

/// The rows of one partition that are not yet in a finished file.
#[derive(Debug, Default)]
struct Lane {
    waiting: Vec<Picked>,
    waiting_bytes: usize,
    file: Option<Box<OpenFile>>,
    /// What that held when it last took rows.
    file_bytes: usize,
}

impl Lane {
    /// Joins the rows that wait, if they are in pieces so small that their arrays are most of their size.
    fn join_crumbs(&mut self) -> Result<(), ArrowError> {
        if self.waiting.len() > 1 && self.waiting_bytes / self.waiting.len() < CRUMB_BYTES {
            let pieces = self.waiting.iter().map(Picked::batch).collect::<Result<Vec<_>, _>>()?;
            self.waiting = vec![Picked::all(concat_batches(pieces[0].schema_ref(), &pieces)?)];
            self.waiting_bytes = self.waiting[0].held_bytes();
        }
        Ok(())
    }
}

impl FileWriter {
    /// A writer into `folder`, which must be fresh.
    pub fn new(lake: &Lake, folder: Path, stem: &str, partition_columns: Vec<String>) -> Self {
        let step_bytes = lake.memory().step_bytes();
        Self {
            lake: lake.clone(),
            place: Place {
                store: lake.store().clone(),
                folder,
                stem: stem.to_owned(),
                folders: Folders::new(partition_columns.clone()),
                partition_columns,
                staging: None,
                most_loose_rows: lake.threshold(loose::MOST_ROWS as u64) as usize,
                indexing: None,
                field_ids: BTreeMap::new(),
                personal: Vec::new(),
                group_size: group_size(lake),
                files: 0,
            },
            schema: None,
            lanes: BTreeMap::new(),
            scattered: None,
            waiting_bytes: 0,
            unfinished_bytes: 0,
            most_waiting_bytes: (step_bytes / 12).clamp(LEAST_BYTES, WAITING_BYTES),
            most_unfinished_bytes: (step_bytes / 3).clamp(LEAST_BYTES, UNFINISHED_BYTES),
            file_bytes: FILE_BYTES,
            finished: Vec::new(),
        }
    }

    /// The same writer, whose files take rows until they have this size.
    #[must_use]
    pub fn with_file_bytes(self, file_bytes: u64) -> Self {
        Self { file_bytes, ..self }
    }

    /// The same writer, as one of this many that share the memory of a step.
    #[must_use]
    pub fn one_of(mut self, writers: usize) -> Self {
        let group_bytes = &mut self.place.group_size.bytes;
        for bytes in [&mut self.most_waiting_bytes, &mut self.most_unfinished_bytes, group_bytes] {
            *bytes = (*bytes / writers).max(LEAST_BYTES);
        }
        self
    }

    /// The same writer, whose row groups end once they have this many rows.
    #[must_use]
    pub fn with_group_rows(mut self, rows: usize) -> Self {
        self.place.group_size.rows = rows;
        self
    }

    /// The same writer, which gives each large file an [index](crate::index) of these columns.
    #[must_use]
    pub fn with_index(mut self, key_columns: Option<SchemaRef>) -> Self {
        self.place.indexing = key_columns.map(|key_columns| Indexing { key_columns, cache: None });
        self
    }

    /// The same writer, whose columns have the field ids of `definition`, and are personal as it says.
    #[must_use]
    pub fn with_columns(mut self, definition: &Definition) -> Self {
        let (schema, personal) = (definition.table_schema(), definition.personal_columns());
        let personal = personal.into_iter().filter_map(|name| schema.field_with_name(&name).ok());
        self.place.personal =
            personal.map(|it| (it.name().clone(), it.data_type().clone())).collect();
        self.place.field_ids = definition.fields.ids.clone();
        self
    }

    /// The same writer, with the columns and the file size of `definition`, and an index of its key.
    #[must_use]
    pub fn of_table(mut self, definition: &Definition) -> Self {
        if definition.write.mode == WriteMode::Upsert {
            self.place.group_size.page_rows = UPSERT_PAGE_ROWS;
        }
        self.with_columns(definition)
            .with_index(definition.key_schema())
            .with_file_bytes(definition.file_bytes())
    }

    /// The same writer, which leaves in `cache` the keys of each file that is too small for an index.
    #[must_use]
    pub fn with_cache(mut self, cache: &IndexCache) -> Self {
        self.place.indexing.iter_mut().for_each(|indexing| indexing.cache = Some(cache.clone()));
        self
    }

    /// The same writer, for files that are only on their way. Those of all partitions go in its own
    /// folder. A few rows make one [loose](crate::Part::is_loose) file in `pack`, which has
    /// statistics of only the `bounded` columns.
    #[must_use]
    pub fn staging(mut self, pack: &Pack, bounded: &'static [&'static str]) -> Self {
        self.place.staging = Some((pack.clone(), bounded));
        self
    }

    /// The partitions that have had a row.
    pub fn partitions(&mut self) -> Result<impl ExactSizeIterator<Item = &Partition>> {
        self.split_unsplit()?;
        Ok(self.lanes.keys())
    }

    /// At least how many those are. It is quick, and may lack those of the last few megabytes.
    pub fn least_partitions(&self) -> usize {
        self.lanes.len()
    }

    /// Adds rows. Every batch must have the same schema.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_some(batch, &BooleanBuffer::new_set(batch.num_rows())).await
    }

    /// The same for only the rows that are `kept`.
    pub async fn write_some(&mut self, batch: &RecordBatch, kept: &BooleanBuffer) -> Result<()> {
        if kept.count_set_bits() == 0 {
            return Ok(());
        }
        self.schema.get_or_insert_with(|| batch.schema());
        let full = match self.scattered {
            Some(_) => Box::pin(self.add_scattered(batch, kept)).await?,
            None => self.split(batch, kept)?,
        };
        for partition in full {
            Box::pin(self.encode(&partition)).await?;
        }
        if self.waiting_bytes > self.most_waiting_bytes {
            Box::pin(self.encode_fullest()).await?;
        }
        Ok(())
    }

    /// Gives the `kept` rows to their lanes, and says which of those are then full.
    fn split(&mut self, batch: &RecordBatch, kept: &BooleanBuffer) -> Result<Vec<Partition>> {
        let pieces = partition::split(batch, kept, &self.place.partition_columns);
        let (pieces, mut full) = (pieces.map_err(Error::internal)?, Vec::new());
        if pieces.len() > SCATTERED.max(kept.len() / SCATTERED) {
            self.scattered.get_or_insert_default();
        }
        for (partition, rows) in pieces {
            let (lane, bytes) =
                (self.lanes.entry(partition.clone()).or_default(), rows.held_bytes());
            lane.waiting.push(rows);
            lane.waiting_bytes += bytes;
            self.waiting_bytes += bytes;
            full.extend((lane.waiting_bytes >= ENCODE_BYTES).then_some(partition));
        }
        Ok(full)
    }

    /// Takes in files that were written elsewhere with the same columns, without decoding them.
    pub async fn adopt(&mut self, files: &[&DataFile]) -> Result<()> {
        let keys = files.iter().map(|file| self.place.next_key(&file.partition));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let store = &self.place.store;
        let copy = |(file, key): (&&DataFile, Path)| {
            let file = DataFile::clone(file);
            async move {
                let index = async {
                    let Some(index) = &file.index else { return Ok(None) };
                    match store.copy(index, keys::index_of(&key)).await {
                        // The file does without, as it would if it lost its index later.
                        Err(Error::Missing { .. } | Error::Damaged { .. }) => Ok(None),
                        copied => copied.map(Some),
                    }
                };
                let (stored, index) =
                    futures::try_join!(store.copy(&file.stored, key.clone()), index)?;
                Ok::<_, Error>(DataFile { stored, index, ..file })
            }
        };
        let largest = files.iter().map(|file| file.stored.size_bytes as usize).max().unwrap_or(1);
        let at_once = (self.most_waiting_bytes / largest.max(1)).clamp(1, CONCURRENT_REQUESTS);
        let copies = stream::iter(Vec::from_iter(files.iter().zip(keys).map(copy)));
        self.finished.extend(copies.buffered(at_once).try_collect::<Vec<_>>().await?);
        Ok(())
    }

    /// Takes in files of its table with some rows replaced, this many `at_once`.
    pub async fn amend(&mut self, amendments: &[Amendment], at_once: usize) -> Result<()> {
        let keys = amendments.iter().map(|it| self.place.next_key(&it.file.partition));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let Place { store, field_ids, group_size, .. } = &self.place;
        let amending = &Amending { store, field_ids, group_size: *group_size };
        let files = amendments.iter().zip(keys).map(|(it, key)| amending.file(it, key).boxed());
        let files = stream::iter(Vec::from_iter(files)).buffered(at_once);
        self.finished.extend(files.try_collect::<Vec<_>>().await?);
        Ok(())
    }

    /// Takes in other Parquet files, without decoding them. Each has the columns of `schema` that its
    /// [`Part::partition`] lacks, with the partition columns last, and rows of only one partition. The float columns
    /// `without_nan` keep their bounds.
    pub async fn splice(
        &mut self,
        files: Vec<Part>,
        schema: &SchemaRef,
        without_nan: &[String],
    ) -> Result<()> {
        let Place { store, partition_columns, .. } = &self.place;
        let (store, columns) = (&store.clone(), &partition_columns.clone());
        let (dividing, kept): (Vec<_>, Vec<_>) =
            schema.fields().iter().cloned().partition(|it| columns.contains(it.name()));
        let dividing = &SchemaRef::new(Schema::new(dividing));
        let with_partition = |file: Part| async move {
            let mut partition = Partition::new();
            if file.footer(store).await?.file_metadata().num_rows() == 0 {
                return Ok(None);
            } else if !columns.is_empty() {
                let first = file.read_at(store, dividing, &[0]).await?.try_next().await?;
                let first =
                    first.ok_or_else(|| Error::damaged(&file.key, "it has no first row"))?;
                partition = partition::of_row(&first, 0, columns).map_err(Error::internal)?;
            }
            Ok(Some((file, partition)))
        };
        let files = stream::iter(Vec::from_iter(files.into_iter().map(with_partition)))
            .buffered(SPLICES_AT_ONCE);
        let (files, mut named): (Vec<_>, _) = (files.try_collect().await?, Vec::new());
        for (file, partition) in files.into_iter().flatten() {
            named.push((self.place.next_key(&partition)?, partition, file));
        }
        let (schema, field_ids) = (Schema::new(kept).into(), &self.place.field_ids);
        let splicing = &Splicing { store, schema, field_ids, without_nan };
        let spliced =
            stream::iter(Vec::from_iter(named.iter().map(|(key, partition, file)| {
                splicing.file(file, partition.clone(), key.clone())
            })));
        self.finished.extend(spliced.buffered(SPLICES_AT_ONCE).try_collect::<Vec<_>>().await?);
        Ok(())
    }

    /// Leaves no more than half of what may wait, so that this is seldom needed.
    async fn encode_fullest(&mut self) -> Result<()> {
        self.lanes.values_mut().try_for_each(Lane::join_crumbs).map_err(Error::internal)?;
        self.waiting_bytes = self.lanes.values().map(|lane| lane.waiting_bytes).sum();
        let is_thin = |lane: &Lane| lane.waiting_bytes < self.most_waiting_bytes / MOST_EVEN_LANES;
        if self.waiting_bytes > self.most_waiting_bytes / 2 && self.lanes.values().all(is_thin) {
            return self.begin_sorting().await;
        }
        for partition in self.lanes_by(|lane| lane.waiting_bytes) {
            if self.waiting_bytes <= self.most_waiting_bytes / 2 {
                break;
            }
            self.encode(&partition).await?;
        }
        Ok(())
    }

    /// The partitions that have any `size`, with the greatest first.
    fn lanes_by(&self, size: impl Fn(&Lane) -> usize) -> Vec<Partition> {
        let mut lanes = Vec::from_iter(self.lanes.iter().filter(|(_, lane)| size(lane) > 0));
        lanes.sort_by_cached_key(|(_, lane)| Reverse(size(lane)));
        lanes.into_iter().map(|(partition, _)| partition.clone()).collect()
    }

    async fn encode(&mut self, partition: &Partition) -> Result<()> {
        let Some(lane) = self.lanes.get_mut(partition) else { return Ok(()) };
        self.waiting_bytes -= take(&mut lane.waiting_bytes);
        let mut file = self.place.file_for(partition, lane)?;
        file.add(take(&mut lane.waiting), false).await?;
        self.keep(partition, file, false).await?;
        // One file alone is bounded by its row groups. Were it cut short, a merge would give small
        // files, and those would be merged again without end.
        let is_alone = self.lanes[partition].file_bytes == self.unfinished_bytes;
        if self.unfinished_bytes > self.most_unfinished_bytes && !is_alone {
            Box::pin(self.make_room()).await?;
        }
        Ok(())
    }

    /// Gives `file` back to its lane, unless it is full or `is_ended`.
    async fn keep(
        &mut self,
        partition: &Partition,
        file: Box<OpenFile>,
        is_ended: bool,
    ) -> Result<()> {
        let Some(lane) = self.lanes.get_mut(partition) else { return Ok(()) };
        self.unfinished_bytes -= take(&mut lane.file_bytes);
        if is_ended || file.size_bytes() >= self.file_bytes {
            self.finished.push(file.finish(Vec::new()).await?);
        } else {
            lane.file_bytes = file.held_bytes();
            self.unfinished_bytes += lane.file_bytes;
            lane.file = Some(file);
        }
        Ok(())
    }

    /// Ends row groups, and if that is not enough files, until the rest fit with room to spare.
    async fn make_room(&mut self) -> Result<()> {
        for ends_files in [false, true] {
            for partition in self.lanes_by(|lane| lane.file_bytes) {
                if self.unfinished_bytes <= self.most_unfinished_bytes / 4 * 3 {
                    return Ok(());
                }
                if let Some(mut file) = self.lanes.get_mut(&partition).and_then(|it| it.file.take())
                {
                    file.add(Vec::new(), true).await?;
                    self.keep(&partition, file, ends_files).await?;
                }
            }
        }
        Ok(())
    }

    /// Writes what is left, and gives all the files.
    pub async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.split_unsplit()?;
        let waiting = self.lanes.values().flat_map(|lane| &lane.waiting).map(Picked::len).sum();
        if let (Some((pack, bounded)), Some(schema)) = (&self.place.staging, self.schema.take())
            && self.place.files == 0
            && !self.scattered.as_ref().is_some_and(Scattered::is_sorting)
            && self.waiting_bytes <= loose::MOST_BYTES
            && (..=self.place.most_loose_rows).contains(&waiting)
        {
            let rows = self.waiting(&schema).map_err(Error::internal)?;
            return Ok(vec![Box::pin(pack.add(&rows, bounded)).await?]);
        }
        self.end_files().await
    }

    /// Writes what is left, and gives the files since the last call. Later ones get other names.
    pub async fn end_files(&mut self) -> Result<Vec<DataFile>> {
        Box::pin(self.end_scattered()).await?;
        self.end_lanes().await?;
        for file in self.finished.iter_mut().filter(|_| !self.place.personal.is_empty()) {
            file.widen_bounds(&self.place.personal).map_err(Error::internal)?;
        }
        Ok(take(&mut self.finished))
    }

    async fn end_lanes(&mut self) -> Result<()> {
        (self.waiting_bytes, self.unfinished_bytes) = (0, 0);
        let mut lanes = take(&mut self.lanes)
            .into_iter()
            .filter(|(_, lane)| lane.file.is_some() || !lane.waiting.is_empty())
            .peekable();
        while lanes.peek().is_some() {
            let mut last = Vec::new();
            for (partition, mut lane) in lanes.by_ref().take(CONCURRENT_REQUESTS) {
                last.push((self.place.file_for(&partition, &mut lane)?, lane.waiting));
            }
            self.finished.extend(each(last, |(file, rows)| file.finish(rows)).await?);
        }
        Ok(())
    }

    /// The rows that wait, with the values of their partitions as the table will have them.
    fn waiting(&self, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
        let mut batches = Vec::new();
        for (partition, lane) in &self.lanes {
            for rows in &lane.waiting {
                batches.push(conform(&rows.batch()?, schema, partition)?);
            }
        }
        concat_batches(schema, &batches)
    }

    /// Gives up. Files that are already finished stay, for the janitor.
    pub async fn abandon(self) {
        for file in self.lanes.into_values().filter_map(|lane| lane.file) {
            file.abandon().await;
        }
    }
}

impl Place {
    fn next_key(&mut self, partition: &Partition) -> Result<Path> {
        let folders =
            if self.staging.is_some() { String::new() } else { self.folders.of(partition) };
        self.files += 1;
        keys::join(&self.folder, &format!("{folders}{}-{:04}.parquet", self.stem, self.files - 1))
    }

    /// Takes the lane's open file, or begins one for its waiting rows.
    fn file_for(&mut self, partition: &Partition, lane: &mut Lane) -> Result<Box<OpenFile>> {
        if let Some(file) = lane.file.take() {
            return Ok(file);
        }
        let first = lane.waiting.first().ok_or_else(|| Error::internal("a file for no rows"))?;
        let (key, schema) = (self.next_key(partition)?, first.among.schema());
        let (columns, indexing) = ((schema, &self.field_ids), self.indexing.as_ref());
        OpenFile::new(&self.store, key, partition.clone(), columns, indexing, self.group_size)
            .map(Box::new)
    }
}
