//! Counts the rejected rows, and pages through them, without reading their text.
//!
//! A reject record stands unless a later one on the same row follows it, and every such later one
//! has a `previous_state`. So only those are held in memory, and statistics tell which files have
//! any.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
};

use arrow::{
    array::{Array, AsArray, RecordBatch},
    compute::partition,
    datatypes::{Int32Type, Int64Type, SchemaRef},
};
use chrono::NaiveDate;
use futures::TryStreamExt;
use weir_commit::State;
use weir_dataset::{Definition, system};
use weir_store::{DeliveryId, Error, Result, Store, TableNo, each};
use weir_table::{Add, Part};

use crate::{Quarantine, RejectRecord};

/// The columns in which the reject records of one operation on one file agree.
const SHARED: [&str; 4] = [system::DELIVERY_ID, system::SOURCE, "table_no", "version"];

/// The rule that a row broke first, and the column that it broke it in.
pub type FirstReason = (String, Option<String>);

/// Picks among the rejected rows.
#[derive(Clone, Debug)]
pub struct Search {
    /// Where they stand.
    pub state: State,
    /// Their delivery.
    pub delivery: Option<DeliveryId>,
    /// The first day on which they may have been ingested.
    pub since: Option<NaiveDate>,
    /// The last such day.
    pub until: Option<NaiveDate>,
    /// Some text in any of their reasons, in any case.
    pub cause: Option<String>,
    /// Their first reason.
    pub group: Option<FirstReason>,
}

/// The rows that a [`Search`] found: the latest reject records first, and each file's in its order.
#[derive(Debug)]
pub struct Counts {
    /// How many rows have each first reason. [`Search::group`] does not narrow this.
    pub groups: BTreeMap<FirstReason, u64>,
    store: Store,
    parts: Vec<Part>,
    stretches: Vec<Stretch>,
}

/// Rows that were found next to each other, and that one operation decided.
#[derive(Debug)]
struct Stretch {
    version: Reverse<i64>,
    origin: Origin,
    part: usize,
    places: Vec<u32>,
}

/// A file's name and its delivery.
type Origin = (String, String);

/// The row and the version of each reject record that follows another, in order.
type Sequels = HashMap<Origin, Vec<(i64, i64)>>;

impl Quarantine {
    /// Finds the rows that `table` rejected and `search` picks.
    /// Columns go by the names that they have in `definition`.
    pub async fn counts(
        &self,
        table: TableNo,
        definition: Arc<Definition>,
        search: &Search,
    ) -> Result<Counts> {
        let store = &self.store;
        let (history, _) = (self.tables().into_iter())
            .find(|(_, states)| states.contains(&search.state))
            .ok_or_else(|| {
                Error::Invalid(format!("{} rows are not rejected", search.state.name()))
            })?;
        let version = history.latest().await?;
        let (mut parts, mut with_sequels) = (Vec::new(), Vec::new());
        for file in version.files.values().filter(|file| search.may_be_in(file)) {
            let (part, stats) = (file.part(history.keys().root())?, file.stats());
            if stats.null_count.get("previous_state") != Some(&stats.num_records) {
                with_sequels.push(part.clone());
            }
            parts.push(part);
        }

        let scan = Scan { store: store.clone(), table, definition, search: search.clone() };
        let mut sequels = Sequels::new();
        let read = |part| apart(scan.clone().sequels_in(part));
        for (origin, found) in each(with_sequels, read).await?.into_iter().flatten() {
            sequels.entry(origin).or_default().extend(found);
        }
        sequels.values_mut().for_each(|found| found.sort_unstable());

        let sequels = Arc::new(sequels);
        let read = |(number, part)| apart(scan.clone().count(number, part, sequels.clone()));
        let (mut groups, mut stretches) = (BTreeMap::new(), Vec::new());
        for (counted, found) in each(parts.clone().into_iter().enumerate(), read).await? {
            counted.into_iter().for_each(|(group, rows)| *groups.entry(group).or_default() += rows);
            stretches.extend(found);
        }
        stretches.sort_by(|a, b| (a.version, &a.origin).cmp(&(b.version, &b.origin)));
        Ok(Counts { groups, store: store.clone(), parts, stretches })
    }
}

impl Counts {
    /// How many rows were found.
    pub fn rows(&self) -> u64 {
        self.stretches.iter().map(|stretch| stretch.places.len() as u64).sum()
    }

    /// The deliveries that they are of, each with the last version that rejected one of them.
    pub fn deliveries(&self) -> Result<BTreeMap<DeliveryId, u64>> {
        let of = |Stretch { version, origin: (_, delivery), .. }: &Stretch| {
            Ok((delivery.parse().map_err(Error::internal)?, version.0.cast_unsigned()))
        };
        self.stretches.iter().rev().map(of).collect()
    }

    /// The reject records for `take` rows after the first `skip`, each as a batch of one row.
    pub async fn page(&self, skip: usize, take: usize) -> Result<Vec<RecordBatch>> {
        let all = self
            .stretches
            .iter()
            .flat_map(|stretch| stretch.places.iter().map(|place| (stretch.part, *place)));
        let wanted: Vec<_> = all.skip(skip).take(take).collect();
        let mut places = BTreeMap::<usize, BTreeSet<u32>>::new();
        for (part, place) in &wanted {
            places.entry(*part).or_default().insert(*place);
        }
        let read = each(&places, |(part, places)| async move {
            let places = Vec::from_iter(places.iter().copied());
            let batches =
                self.parts[*part].read_at(&self.store, RejectRecord::schema(), &places).await?;
            let batches: Vec<_> = batches.try_collect().await?;
            let rows = batches.iter().flat_map(|it| (0..it.num_rows()).map(|row| it.slice(row, 1)));
            Ok(places.into_iter().map(|place| (*part, place)).zip(rows).collect::<Vec<_>>())
        });
        let mut read: HashMap<_, _> = read.await?.into_iter().flatten().collect();
        Ok(wanted.iter().filter_map(|row| read.remove(row)).collect())
    }
}

impl Search {
    fn may_be_in(&self, file: &Add) -> bool {
        let day = file.partition_values.get(Quarantine::PARTITION).cloned().flatten();
        let day = day.and_then(|day| day.parse::<NaiveDate>().ok());
        self.since.is_none_or(|since| day.is_some_and(|day| since <= day))
            && self.until.is_none_or(|until| day.is_some_and(|day| day <= until))
            && self
                .delivery
                .is_none_or(|id| file.stats().may_hold(system::DELIVERY_ID, &id.to_string()))
    }
}

/// A search through the files of one quarantine table.
#[derive(Clone)]
struct Scan {
    store: Store,
    table: TableNo,
    definition: Arc<Definition>,
    search: Search,
}

impl Scan {
    /// The ranges of `batch` that one operation decided, of the table and the delivery that are
    /// wanted.
    fn passes(&self, batch: &RecordBatch) -> Result<Vec<(Origin, i64, Range<usize>)>> {
        let ranges = partition(&SHARED.map(|name| batch[name].clone())).map_err(Error::internal)?;
        let delivery = self.search.delivery.map(|id| id.to_string());
        let wanted = ranges.ranges().into_iter().filter_map(|range| {
            let text = |name: &str| batch[name].as_string::<i32>().value(range.start).to_owned();
            let origin = (text(system::SOURCE), text(system::DELIVERY_ID));
            let table = batch["table_no"].as_primitive::<Int32Type>().value(range.start);
            let version = batch["version"].as_primitive::<Int64Type>().value(range.start);
            (table.cast_unsigned() == self.table.0
                && delivery.as_ref().is_none_or(|id| *id == origin.1))
            .then_some((origin, version, range))
        });
        Ok(wanted.collect())
    }

    async fn sequels_in(self, part: Part) -> Result<Sequels> {
        let mut sequels = Sequels::new();
        let mut batches = part.read(&self.store, &columns(&["previous_state"])?).await?;
        while let Some(batch) = batches.try_next().await? {
            let rows = batch[system::ROW].as_primitive::<Int64Type>();
            let before = batch["previous_state"].as_string::<i32>();
            for (origin, version, range) in self.passes(&batch)? {
                let later =
                    range.filter(|at| before.is_valid(*at)).map(|at| (rows.value(at), version));
                sequels.entry(origin).or_default().extend(later);
            }
        }
        Ok(sequels)
    }

    async fn count(
        self,
        number: usize,
        part: Part,
        sequels: Arc<Sequels>,
    ) -> Result<(BTreeMap<FirstReason, u64>, Vec<Stretch>)> {
        let search = &self.search;
        // Reasons are stored as JSON, so that is how the text to look for must be spelled.
        let cause = search.cause.as_ref().map(|cause| {
            let quoted = serde_json::Value::from(cause.to_lowercase()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        });
        let mut wanted = vec!["state", "rule", "column_name"];
        wanted.extend(cause.is_some().then_some("reasons"));
        let group = search.group.as_ref().map(|(rule, column)| (rule.as_str(), column.as_deref()));

        let (mut groups, mut stretches, mut offset) = (BTreeMap::new(), Vec::new(), 0);
        let mut batches = part.read(&self.store, &columns(&wanted)?).await?;
        while let Some(batch) = batches.try_next().await? {
            let [states, rules, names] =
                ["state", "rule", "column_name"].map(|name| batch[name].as_string::<i32>());
            let rows = batch[system::ROW].as_primitive::<Int64Type>();
            let cause = cause.as_deref().map(|cause| (cause, batch["reasons"].as_string::<i32>()));
            let mut counted = BTreeMap::<(&str, Option<&str>), u64>::new();
            for (origin, version, range) in self.passes(&batch)? {
                let later = sequels.get(&origin).map_or(&[][..], Vec::as_slice);
                let stands = |row: i64| {
                    let next = later.partition_point(|sequel| *sequel <= (row, version));
                    later.get(next).is_none_or(|(next, _)| *next != row)
                };
                let mut places = Vec::new();
                for at in range {
                    if states.value(at) == search.state.name()
                        && stands(rows.value(at))
                        && cause
                            .is_none_or(|(cause, all)| all.value(at).to_lowercase().contains(cause))
                    {
                        let name = || self.definition.current_name(names.value(at));
                        let first = (rules.value(at), names.is_valid(at).then(name));
                        *counted.entry(first).or_default() += 1;
                        places.extend(
                            group.is_none_or(|it| it == first).then_some((offset + at) as u32),
                        );
                    }
                }
                if !places.is_empty() {
                    stretches.push(Stretch {
                        version: Reverse(version),
                        origin,
                        part: number,
                        places,
                    });
                }
            }
            for ((rule, column), rows) in counted {
                *groups.entry((rule.to_owned(), column.map(str::to_owned))).or_default() += rows;
            }
            offset += batch.num_rows();
        }
        Ok((groups, stretches))
    }
}

/// Runs `work` as a task of its own, so that files are decoded on every core.
async fn apart<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(Error::internal)?
}

fn columns(more: &[&str]) -> Result<SchemaRef> {
    let (all, names) = (RejectRecord::schema(), SHARED.iter().chain(&[system::ROW]).chain(more));
    let places = names.map(|name| all.index_of(name)).collect::<Result<Vec<_>, _>>();
    places.and_then(|places| all.project(&places)).map(Arc::new).map_err(Error::internal)
}
